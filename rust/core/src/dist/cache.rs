//! Quantiles remembered by shape: a million small groups have few distinct counts between them.

use std::cell::Cell;

use super::{Distribution, Probability};
use crate::columns::{Missing, Nullable};

/// The cache has two to this power sets.
const SET_BITS: u32 = 14;

/// The parameters of a distribution other than its location and scale.
#[derive(Debug, Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "they are named as in their distributions")]
pub enum Shapes {
    Beta { alpha: f64, beta: f64 },
    Gamma { shape: f64 },
    InverseGamma { shape: f64 },
    StudentT { df: f64 },
}

impl Shapes {
    /// Two words that differ whenever the shapes do. Shapes are positive, so the bits of a small
    /// integer, which are those of a float near zero, tell a kind with one shape from a Beta.
    #[inline(always)]
    fn words(self) -> [u64; 2] {
        match self {
            Self::Beta { alpha, beta } => [alpha.to_bits(), beta.to_bits()],
            Self::Gamma { shape } => [shape.to_bits(), 1],
            Self::InverseGamma { shape } => [shape.to_bits(), 2],
            Self::StudentT { df } => [df.to_bits(), 3],
        }
    }
}

/// A positive `shape` rounded to so many `bits` after its first, so that few such need quantiles.
#[inline(always)]
pub(crate) fn with_few_digits(shape: f64, bits: u32) -> f64 {
    let dropped = f64::MANTISSA_DIGITS - 1 - bits;
    f64::from_bits(shape.to_bits().wrapping_add(1 << (dropped - 1)) >> dropped << dropped)
}

/// The centre, spread and interval of a distribution.
#[derive(Debug, Clone, Copy)]
pub struct Summary {
    /// Infinite if it diverges, and null if it is undefined.
    pub mean: Nullable,
    /// The standard deviation, likewise.
    pub sd: Nullable,
    /// The lower end of the interval.
    pub lower: Nullable,
    /// Its upper end.
    pub upper: Nullable,
}

impl Summary {
    /// The names of the columns of [`Self::row`].
    pub const NAMES: [&'static str; 4] = ["mean", "sd", "lower", "upper"];

    /// The same, after the number of observations.
    pub const NAMES_WITH_N: [&'static str; 5] = ["n", "mean", "sd", "lower", "upper"];

    /// The fields in order.
    #[inline(always)]
    pub fn row(self) -> [Nullable; 4] {
        [self.mean, self.sd, self.lower, self.upper]
    }

    /// An estimate with no distribution around it.
    #[inline(always)]
    pub fn of_estimate(estimate: f64) -> Self {
        Self { mean: estimate.into(), ..Missing::Null.into() }
    }
}

impl From<Missing> for Summary {
    #[inline(always)]
    fn from(missing: Missing) -> Self {
        let value = missing.into();
        Self { mean: value, sd: value, lower: value, upper: value }
    }
}

#[derive(Clone, Copy, Default)]
struct Remembered {
    shapes: [u64; 2],
    probabilities: [f64; 2],
    quantiles: [Nullable; 2],
}

/// The entries that share a hash, latest first.
type Set = [Remembered; 4];

thread_local! {
    /// Kept between calls, because Polars hands the plugin one query in many small batches.
    static SPARE: Cell<Vec<Set>> = const { Cell::new(Vec::new()) };
}

/// Two fixed quantiles of many distributions. The two may be the same.
pub struct QuantileCache {
    probabilities: [Probability; 2],
    sets: Vec<Set>,
}

impl QuantileCache {
    /// A cache for these two `probabilities`, which starts with what this thread has seen.
    pub fn new(probabilities: [Probability; 2]) -> Self {
        let spare = SPARE.take();
        let sets = if spare.is_empty() { vec![Set::default(); 1 << SET_BITS] } else { spare };
        Self { probabilities, sets }
    }

    /// The two probabilities.
    pub fn probabilities(&self) -> [Probability; 2] {
        self.probabilities
    }

    /// The quantiles before [`Distribution::rescale`].
    #[inline(always)]
    pub fn standard_quantiles(
        &mut self,
        distribution: &(impl Distribution + ?Sized),
    ) -> [Nullable; 2] {
        let [first, second] = self.probabilities;
        let quantile = |probability| Nullable::from(distribution.standard_quantile(probability));
        let Some(shapes) = distribution.shapes().map(Shapes::words) else {
            return [quantile(first), quantile(second)];
        };
        let probabilities = [first.tails.below, second.tails.below];
        let bits = shapes[0].rotate_left(32) ^ shapes[1].rotate_left(12);
        let hash = (bits ^ probabilities[0].to_bits()).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let set = &mut self.sets[(hash >> (64 - SET_BITS)) as usize];
        for entry in &*set {
            if entry.shapes == shapes && entry.probabilities == probabilities {
                return entry.quantiles;
            }
        }
        let low = quantile(first);
        let quantiles = [low, if first.tails == second.tails { low } else { quantile(second) }];
        *set = [Remembered { shapes, probabilities, quantiles }, set[0], set[1], set[2]];
        quantiles
    }

    /// The moments of `distribution`, and the two quantiles as its interval.
    #[inline(always)]
    pub fn summary(&mut self, distribution: &(impl Distribution + ?Sized)) -> Summary {
        let [lower, upper] = self.standard_quantiles(distribution);
        Summary {
            mean: distribution.mean().into(),
            sd: distribution.sd().into(),
            lower: lower.map(|standard| distribution.rescale(standard)),
            upper: upper.map(|standard| distribution.rescale(standard)),
        }
    }
}

impl Drop for QuantileCache {
    fn drop(&mut self) {
        SPARE.set(std::mem::take(&mut self.sets));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dist::{Beta, Gamma, Marginal, StudentT};

    #[test]
    fn remembered_quantiles_are_those_of_their_own_kind_shapes_and_level() {
        for level in [0.9, 0.5, 0.9] {
            let interval = Probability::interval(level).unwrap();
            let mut cache = QuantileCache::new(interval);
            for shape in (0..2000).map(|index| f64::from(index % 700 + 1)) {
                for marginal in [
                    Marginal::Beta(Beta { alpha: shape, beta: 1.0 }),
                    Marginal::Gamma(Gamma { shape, rate: 2.0 }),
                    Marginal::StudentT(StudentT { df: shape, location: 1.0, scale: 3.0 }),
                ] {
                    let Summary { lower, upper, .. } = cache.summary(&marginal);
                    let expected = interval.map(|end| marginal.quantile(end));
                    assert_eq!([lower.get(), upper.get()], expected);
                }
            }
        }
    }
}
