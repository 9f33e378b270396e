//! Random streams. A draw depends only on the seed, its group's key and its position.

use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use xxhash_rust::xxh3::xxh3_128;

use crate::runtime::parallel;

/// Draws per stream. Changing it changes every seeded result.
pub const DRAWS_PER_STREAM: usize = 1024;

/// The generator: xoshiro256++ is portable, and several times cheaper than ChaCha to start and run.
pub type Rng = Xoshiro256PlusPlus;

/// What a stream is for, so that one seed can serve both without correlating them.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// Draws of a model's parameters.
    Parameters,
    /// Draws of new observations, given those parameters.
    Noise,
}

/// The generator for block number `block` of the group whose key has this `stream_id`.
pub fn stream(seed: u64, purpose: Purpose, stream_id: u128, block: usize) -> Rng {
    let seed_half = |which: u64| {
        let key = [
            seed,
            2 * purpose as u64 + which,
            stream_id as u64,
            (stream_id >> 64) as u64,
            block as u64,
        ];
        xxh3_128(bytemuck::bytes_of(&key.map(u64::to_le))).to_le_bytes()
    };
    Rng::from_seed(bytemuck::cast([seed_half(0), seed_half(1)]))
}

/// Fills `out` with standard Normal draws.
#[inline(never)]
pub fn fill_normal(rng: &mut Rng, out: &mut [f64]) {
    let mut local = Local(rng.clone());
    out.fill_with(|| local.sample(rand_distr::StandardNormal));
    *rng = local.0;
}

/// A generator type that only [`fill_normal`] uses, so that the compiler inlines the sampler there
/// and keeps the state in registers.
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

/// One task's part of the draws: the same run of whole blocks for each of some groups.
pub struct DrawTask {
    /// The groups to draw for.
    pub groups: Range<usize>,
    /// The positions of the draws within each group. It starts at a multiple of [`DRAWS_PER_STREAM`].
    pub draws: Range<usize>,
}

impl DrawTask {
    /// Each block's number and size.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        parallel::pieces(self.draws.clone(), DRAWS_PER_STREAM)
            .map(|draws| (draws.start / DRAWS_PER_STREAM, draws.len()))
    }
}

/// Shares in output order, with their row counts, given the nanoseconds a group and a draw take.
pub fn draw_tasks(
    groups: usize,
    draws: usize,
    per_group: usize,
    per_draw: usize,
) -> Vec<(DrawTask, usize)> {
    let most_draws =
        parallel::grain(per_draw).max(4 * per_group / per_draw).next_multiple_of(DRAWS_PER_STREAM);
    if draws <= most_draws {
        let tasks = parallel::tasks(groups, per_group + draws * per_draw, draws).into_iter();
        return tasks.map(|(groups, rows)| (DrawTask { groups, draws: 0..draws }, rows)).collect();
    }
    let shares_of = |group: usize| {
        parallel::pieces(0..draws, most_draws).map(move |draws| {
            let rows = draws.len();
            (DrawTask { groups: group..group + 1, draws }, rows)
        })
    };
    (0..groups).flat_map(shares_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    fn first_draws(mut rng: Rng) -> [f64; 5] {
        let mut draws = [0.0; 5];
        fill_normal(&mut rng, &mut draws[..2]);
        fill_normal(&mut rng, &mut draws[2..]);
        draws
    }

    #[test]
    fn filling_draws_as_the_library_does() {
        let mut rng = stream(1, Purpose::Noise, 2, 3);
        let filled = first_draws(rng.clone());
        assert_eq!(filled, [(); 5].map(|()| rng.sample::<f64, _>(rand_distr::StandardNormal)));
    }

    #[test]
    fn every_argument_changes_the_stream() {
        let others = [
            stream(1, Purpose::Noise, 0, 0),
            stream(0, Purpose::Parameters, 0, 0),
            stream(0, Purpose::Noise, 1, 0),
            stream(0, Purpose::Noise, 1 << 64, 0),
            stream(0, Purpose::Noise, 0, 1),
        ];
        assert!(!others.map(first_draws).contains(&first_draws(stream(0, Purpose::Noise, 0, 0))));
    }

    #[test]
    fn shares_cover_every_block_in_order() {
        for (groups, draws) in [(5000, 3), (3, 50_000)] {
            let mut found = Vec::new();
            for (task, rows) in draw_tasks(groups, draws, 100, 20) {
                assert_eq!(rows, task.groups.len() * task.draws.len());
                for group in task.groups.clone() {
                    found.extend(task.blocks().map(|(block, size)| (group, block, size)));
                }
            }
            let blocks_of = |group| {
                (0..draws.div_ceil(DRAWS_PER_STREAM)).map(move |block| {
                    (group, block, DRAWS_PER_STREAM.min(draws - block * DRAWS_PER_STREAM))
                })
            };
            assert_eq!(found, (0..groups).flat_map(blocks_of).collect::<Vec<_>>());
        }
    }
}
