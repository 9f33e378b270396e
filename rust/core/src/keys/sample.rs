//! What a sample of the keys tells: how many there are, how dense, and where to split them.

use std::ops::Range;

use super::table::Share;
use super::words::{Keys, Word};

/// Inputs with fewer rows are one task, and are not sampled.
pub const MIN_SAMPLED_ROWS: usize = 1 << 14;

const MAX_SIZE: usize = 4096;

/// The sorted words of some scattered rows.
pub struct Sample<W>(Vec<W>);

impl<W: Word> Sample<W> {
    pub fn new(keys: &Keys, rows: usize) -> Self {
        let size = if rows < MIN_SAMPLED_ROWS { 0 } else { (3 * rows.isqrt() / 2).min(MAX_SIZE) };
        let scattered = |draw: usize| {
            let fraction = (draw as u64).hash().hash();
            ((u128::from(fraction) * rows as u128) >> 64) as usize
        };
        Self::sorted(keys.words_at((0..size).map(scattered)))
    }

    /// Evenly spaced ones among the first `rows` rows.
    pub fn evenly(keys: &Keys, rows: usize) -> Self {
        Self::sorted(keys.words_at((0..rows).step_by(rows.div_ceil(MAX_SIZE).max(1))))
    }

    fn sorted(mut words: Vec<W>) -> Self {
        words.sort_unstable();
        Self(words)
    }

    /// Chao's estimate of the number of distinct keys, from those seen once and twice.
    pub fn groups(&self) -> usize {
        let runs = || self.0.chunk_by(|a, b| a == b);
        let seen = |times: usize| runs().filter(|run| run.len() == times).count();
        runs().count() + seen(1).pow(2) / (2 * (seen(2) + 1))
    }

    /// Up to `count` shares of the keys, with about as many rows in each.
    pub fn shares(&self, count: usize) -> Vec<Share<W>> {
        let mut bounds = vec![W::default()];
        bounds.extend((1..count).filter_map(|share| self.0.get(share * self.0.len() / count)));
        bounds.dedup();
        let share =
            |index: usize| Share { from: bounds[index], until: bounds.get(index + 1).copied() };
        (0..bounds.len()).map(share).collect()
    }

    /// The words of `share` to look up by table: none if it would be large beside the work.
    pub fn window(&self, share: Share<W>, groups: usize, rows: usize) -> Range<u128> {
        let limit = (8 * groups).max((rows / 4).min(1 << 22));
        let present = &self.0[self.0.partition_point(|&word| word == W::default())..];
        let (Some(&low), Some(&high)) = (present.first(), present.last()) else { return 0..0 };
        let (low, high): (u128, u128) = (low.into(), high.into());
        if high - low > limit as u128 {
            return 0..0;
        }
        let margin = (high - low) / 64 + 16;
        let end = share.until.unwrap_or(W::truncate(u128::MAX)).into();
        low.saturating_sub(margin).max(share.from.into())..high.saturating_add(margin).min(end)
    }
}
