//! The distribution of a variance whose reciprocal is Gamma.

use super::gamma::standard_tails;
use super::{Distribution, Gamma, Probability, Tails};
use crate::columns::table::NULL;

/// A `rate` of zero, as after an exact fit, is a point mass at zero.
#[derive(Debug, Clone, Copy)]
pub struct InverseGamma {
    pub shape: f64,
    pub rate: f64,
}

impl InverseGamma {
    fn reciprocal(&self) -> Gamma {
        Gamma { shape: self.shape, rate: self.rate }
    }

    /// `standard` times the rate, where a point mass keeps even a divergent moment at zero.
    #[inline(always)]
    fn scaled(&self, standard: f64) -> f64 {
        if self.rate == 0.0 { 0.0 } else { self.rate * standard }
    }
}

impl Distribution for InverseGamma {
    #[inline(always)]
    fn mean(&self) -> f64 {
        self.scaled(1.0 / (self.shape - 1.0).max(0.0))
    }

    #[inline(always)]
    fn sd(&self) -> f64 {
        self.scaled(1.0 / ((self.shape - 1.0).max(0.0) * (self.shape - 2.0).max(0.0).sqrt()))
    }

    fn tails(&self, x: f64) -> Tails {
        match x > 0.0 {
            true => standard_tails(self.shape, self.rate / x).flipped(),
            false => Tails::NONE_BELOW,
        }
    }

    fn density(&self, x: f64) -> f64 {
        self.reciprocal().density(1.0 / x) / (x * x)
    }

    #[inline(always)]
    fn shapes(&self) -> Option<[f64; 2]> {
        Some([self.shape, -2.0])
    }

    fn standard_quantile(&self, probability: Probability) -> f64 {
        self.reciprocal().log_quantile(probability.flipped()).map_or(NULL, |log| (-log).exp())
    }

    #[inline(always)]
    fn rescale(&self, standard: f64) -> f64 {
        self.scaled(standard)
    }
}
