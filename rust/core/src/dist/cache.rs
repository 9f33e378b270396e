//! Quantiles remembered by shape: a million small groups have few distinct counts between them.

use std::cell::Cell;

use super::{Distribution, Probability};

const SET_BITS: u32 = 14;

/// The shapes, the two probabilities, and their standard quantiles.
type Entry = [[f64; 2]; 3];

/// The entries that share a hash, latest first.
type Set = [Entry; 4];

thread_local! {
    /// Kept between calls, because Polars hands the plugin one query in many small batches.
    static SPARE: Cell<Vec<Set>> = const { Cell::new(Vec::new()) };
}

/// Two fixed quantiles of many distributions, in a cache. The two may be the same.
pub struct Describer {
    probabilities: [Probability; 2],
    entries: Vec<Set>,
}

impl Describer {
    pub fn new(probabilities: [Probability; 2]) -> Self {
        let spare = SPARE.take();
        let entries = if spare.is_empty() { vec![Set::default(); 1 << SET_BITS] } else { spare };
        Self { probabilities, entries }
    }

    /// The quantiles before [`Distribution::rescale`].
    #[inline(always)]
    pub fn standard_quantiles(&mut self, distribution: &impl Distribution) -> [f64; 2] {
        let [first, second] = self.probabilities;
        let Some(shapes) = distribution.shapes() else {
            return [distribution.standard_quantile(first), distribution.standard_quantile(second)];
        };
        let bits = shapes[0].to_bits().rotate_left(32) ^ shapes[1].to_bits().rotate_left(12);
        let hash = (bits ^ first.tails.below.to_bits()).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let set = &mut self.entries[(hash >> (64 - SET_BITS)) as usize];
        let asked = [first.tails.below, second.tails.below];
        for entry in &*set {
            if entry[0] == shapes && entry[1] == asked {
                return entry[2];
            }
        }
        let low = distribution.standard_quantile(first);
        let high =
            if first.tails == second.tails { low } else { distribution.standard_quantile(second) };
        *set = [[shapes, asked, [low, high]], set[0], set[1], set[2]];
        [low, high]
    }

    #[inline(always)]
    pub fn quantiles(&mut self, distribution: &impl Distribution) -> [f64; 2] {
        let [first, second] = self.standard_quantiles(distribution);
        [distribution.rescale(first), distribution.rescale(second)]
    }

    /// The mean, the sd and the two quantiles.
    #[inline(always)]
    pub fn describe(&mut self, distribution: &impl Distribution) -> [f64; 4] {
        let [lower, upper] = self.quantiles(distribution);
        [distribution.mean(), distribution.sd(), lower, upper]
    }
}

impl Drop for Describer {
    fn drop(&mut self) {
        SPARE.set(std::mem::take(&mut self.entries));
    }
}
