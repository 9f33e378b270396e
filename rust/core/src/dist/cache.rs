//! Quantiles remembered by shape: a million small groups have few distinct counts between them.

use super::{Distribution, Probability};
use crate::column::convert;

/// `N` fixed quantiles of many distributions of one family, in a direct-mapped cache.
pub struct QuantileCache<const N: usize> {
    probabilities: [Probability; N],
    entries: Vec<([f64; 2], [f64; N])>,
}

impl<const N: usize> QuantileCache<N> {
    /// A cache sized for about `uses` look-ups.
    pub fn new(probabilities: [Probability; N], uses: usize) -> Self {
        let slots = (uses / 2).next_power_of_two().min(4096);
        Self { probabilities, entries: vec![([f64::NAN; 2], [0.0; N]); slots] }
    }

    #[inline(always)]
    pub fn quantiles(&mut self, distribution: &impl Distribution) -> [f64; N] {
        let mut found = [0.0; N];
        let Some(shapes) = distribution.shapes() else {
            convert(
                &self.probabilities,
                &mut found,
                #[inline(always)]
                |p| distribution.quantile(p),
            );
            return found;
        };
        let bits = shapes[0].to_bits().rotate_left(32) ^ shapes[1].to_bits().rotate_left(12);
        let hash = (bits.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 52) as usize;
        let slot = hash & (self.entries.len() - 1);
        let entry = &mut self.entries[slot];
        if entry.0 != shapes {
            *entry = (shapes, self.probabilities.map(|p| distribution.standard_quantile(p)));
        }
        convert(
            &entry.1,
            &mut found,
            #[inline(always)]
            |standard| distribution.rescale(standard),
        );
        found
    }
}

/// Summarises distributions by an interval.
pub type Describer = QuantileCache<2>;

impl Describer {
    /// The mean, sd, lower end and upper end.
    #[inline(always)]
    pub fn describe(&mut self, distribution: &impl Distribution) -> [f64; 4] {
        let [lower, upper] = self.quantiles(distribution);
        [distribution.mean(), distribution.sd(), lower, upper]
    }
}
