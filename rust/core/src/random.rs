//! Random streams. A draw depends on the seed, its group's key and its position, and on nothing else.

use std::ops::Range;

use chacha20::ChaCha8Rng;
use rand::SeedableRng;

use crate::{parallel, table};

/// Draws per stream. Changing it changes every seeded result.
pub const BLOCK: usize = 1024;

pub type Rng = ChaCha8Rng;

/// What a stream is for, so that one seed can serve both without correlating them.
#[derive(Clone, Copy)]
pub enum Purpose {
    Parameters,
    Noise,
}

/// The generator for block number `block` of the group whose key has this `digest`.
pub fn stream(seed: u64, purpose: Purpose, digest: u128, block: usize) -> Rng {
    let mut key = [0; 32];
    key[..8].copy_from_slice(&seed.to_le_bytes());
    key[8] = purpose as u8;
    key[16..].copy_from_slice(&digest.to_le_bytes());
    let mut rng = Rng::from_seed(key);
    rng.set_stream(block as u64);
    rng
}

/// A share of the draws: the same run of whole blocks for each of some groups.
pub struct Share {
    pub groups: Range<usize>,
    pub draws: Range<usize>,
}

impl Share {
    /// Each block's number and size.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        parallel::pieces(self.draws.clone(), BLOCK).map(|draws| (draws.start / BLOCK, draws.len()))
    }
}

/// Shares in output order, with their row counts, given the nanoseconds a group and a draw take.
pub fn shares(
    groups: usize,
    draws: usize,
    per_group: usize,
    per_draw: usize,
) -> Vec<(Share, usize)> {
    let most = parallel::grain(per_draw).max(4 * per_group / per_draw).next_multiple_of(BLOCK);
    if draws <= most {
        let tasks = table::tasks(groups, per_group + draws * per_draw, draws).into_iter();
        return tasks.map(|(groups, rows)| (Share { groups, draws: 0..draws }, rows)).collect();
    }
    let shares_of = |group: usize| {
        parallel::pieces(0..draws, most).map(move |draws| {
            let rows = draws.len();
            (Share { groups: group..group + 1, draws }, rows)
        })
    };
    (0..groups).flat_map(shares_of).collect()
}
