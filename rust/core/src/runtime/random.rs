//! Random streams. A draw depends on the seed, its group's key and its position, and on nothing else.

use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use xxhash_rust::xxh3::xxh3_128;

use crate::runtime::parallel;

/// Draws per stream. Changing it changes every seeded result.
pub const BLOCK: usize = 1024;

/// Portable, and several times cheaper than ChaCha to start and to run.
pub type Rng = Xoshiro256PlusPlus;

/// What a stream is for, so that one seed can serve both without correlating them.
#[derive(Clone, Copy)]
pub enum Purpose {
    Parameters,
    Noise,
}

/// The generator for block number `block` of the group whose key has this `stream_id`.
pub fn stream(seed: u64, purpose: Purpose, stream_id: u128, block: usize) -> Rng {
    let half = |which: u64| {
        let key = [
            seed,
            2 * purpose as u64 + which,
            stream_id as u64,
            (stream_id >> 64) as u64,
            block as u64,
        ];
        xxh3_128(bytemuck::bytes_of(&key.map(u64::to_le))).to_le_bytes()
    };
    Rng::from_seed(bytemuck::cast([half(0), half(1)]))
}

/// Fills `out` with standard Normal draws.
#[inline(never)]
pub fn fill_normal(rng: &mut Rng, out: &mut [f64]) {
    let mut local = Local(rng.clone());
    out.fill_with(|| local.sample(rand_distr::StandardNormal));
    *rng = local.0;
}

/// A type with one use, so that the sampler is inlined there and the state stays in registers.
struct Local(Rng);

impl rand::TryRng for Local {
    type Error = std::convert::Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Self::Error> {
        self.0.try_next_u32()
    }

    #[inline(always)]
    fn try_next_u64(&mut self) -> Result<u64, Self::Error> {
        self.0.try_next_u64()
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Self::Error> {
        self.0.try_fill_bytes(bytes)
    }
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
        let tasks = parallel::tasks(groups, per_group + draws * per_draw, draws).into_iter();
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
