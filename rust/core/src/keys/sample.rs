//! What a sample of the keys tells: how many there are, how dense, and where to split them.

use std::ops::Range;

use super::rows::Keys;
use super::shard::Shard;
use super::word::Word;

/// Inputs with fewer rows are one task, and are not sampled.
pub const MIN_SAMPLED_ROWS: usize = 1 << 14;

/// The most rows in a sample.
const MAX_SIZE: usize = 4096;

/// The rows that are enough if they hold each key several times.
const FIRST_SIZE: usize = 1024;

/// The sorted words of some scattered rows.
pub struct KeySample<W>(Vec<W>);

impl<W: Word> KeySample<W> {
    /// A sample from scattered places among the first `rows` rows, the same ones every time.
    pub fn new(keys: &Keys, rows: usize) -> Self {
        let size = if rows < MIN_SAMPLED_ROWS { 0 } else { (3 * rows.isqrt() / 2).min(MAX_SIZE) };
        let scattered = |draw: usize| {
            let fraction = (draw as u64).hash().hash();
            ((u128::from(fraction) * rows as u128) >> 64) as usize
        };
        let first = size.min(FIRST_SIZE);
        let mut sample = Self::sorted(keys.words_at((0..first).map(scattered)));
        if size > first && sample.groups() > first / 4 {
            sample.0.extend(keys.words_at::<W>((first..size).map(scattered)));
            sample.0.sort_unstable();
        }
        sample
    }

    /// A sample of evenly spaced rows among the first `rows`.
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

    /// Up to `count` shards of the keys, with about as many rows in each.
    pub fn shards(&self, count: usize) -> Vec<Shard<W>> {
        let mut bounds = vec![W::default()];
        bounds.extend((1..count).filter_map(|shard| self.0.get(shard * self.0.len() / count)));
        bounds.dedup();
        let shard =
            |index: usize| Shard { from: bounds[index], until: bounds.get(index + 1).copied() };
        (0..bounds.len()).map(shard).collect()
    }

    /// The words of `shard` that a key table should index directly rather than hash. It is empty if
    /// the words are so spread out that the index would be large beside `groups` and `rows`.
    pub fn window(&self, shard: Shard<W>, groups: usize, rows: usize) -> Range<u128> {
        let limit = (8 * groups).max((rows / 4).min(1 << 22));
        // Zero may be null, which can lie far from all the other words.
        let present = &self.0[self.0.partition_point(|&word| word == W::default())..];
        let (Some(&low), Some(&high)) = (present.first(), present.last()) else { return 0..0 };
        let (low, high): (u128, u128) = (low.into(), high.into());
        if high - low > limit as u128 {
            return 0..0;
        }
        // The least and greatest keys are probably a little beyond those of the sample.
        let margin = (high - low) / 64 + 16;
        let end = shard.until.unwrap_or(W::truncate(u128::MAX)).into();
        let start = low.saturating_sub(margin).max(shard.from.into());
        start..high.saturating_add(margin).min(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Values;
    use crate::testing::Random;

    const ROWS: usize = 100_000;

    fn sample(numbers: &[u64]) -> KeySample<u64> {
        KeySample::new(&Keys::new(&[Values::U64(numbers).into()]).unwrap(), numbers.len())
    }

    #[test]
    fn the_number_of_keys_is_estimated_to_within_half() {
        for groups in [1, 30, 3000] {
            let estimate = sample(&Random::new(1).integers(ROWS, groups)).groups();
            assert!(
                (0.5..1.5).contains(&(estimate as f64 / groups as f64)),
                "{estimate} of {groups}"
            );
        }
    }

    #[test]
    fn each_word_is_in_one_shard_and_the_shards_are_even() {
        let numbers = Random::new(1).integers(ROWS, 5000);
        let shards = sample(&numbers).shards(4);
        for word in (0..5000).chain([u64::MAX]) {
            assert_eq!(shards.iter().filter(|shard| shard.membership()(word)).count(), 1);
        }
        for shard in shards {
            let rows = numbers.iter().filter(|&&word| shard.membership()(word)).count();
            assert!((ROWS / 6..ROWS / 3).contains(&rows));
        }
    }

    #[test]
    fn only_dense_keys_get_a_window() {
        let window = |limit| {
            sample(&Random::new(1).integers(ROWS, limit)).window(Shard::default(), 1000, ROWS)
        };
        assert!(window(1000).contains(&0) && window(1000).contains(&999));
        assert!(window(1 << 40).is_empty());
    }
}
