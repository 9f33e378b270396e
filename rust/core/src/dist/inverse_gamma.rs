//! The distribution of a variance whose reciprocal is Gamma.

use super::gamma::standard_tails;
use super::{Distribution, Gamma, Probability, Shapes, Tails};

/// The density above 0 that is proportional to x^(-`shape` - 1) exp(-`rate` / x).
#[derive(Debug, Clone, Copy)]
pub struct InverseGamma {
    /// Half the degrees of freedom.
    pub shape: f64,
    /// Half the sum of squares.
    pub rate: f64,
}

impl InverseGamma {
    fn reciprocal(&self) -> Gamma {
        Gamma { shape: self.shape, rate: self.rate }
    }
}

impl Distribution for InverseGamma {
    #[inline(always)]
    fn mean(&self) -> Option<f64> {
        Some(self.rescale(1.0 / (self.shape - 1.0).max(0.0)))
    }

    #[inline(always)]
    fn sd(&self) -> Option<f64> {
        Some(self.rescale(1.0 / ((self.shape - 1.0).max(0.0) * (self.shape - 2.0).max(0.0).sqrt())))
    }

    fn tails(&self, x: f64) -> Tails {
        if x > 0.0 {
            standard_tails(self.shape, self.rate / x).flipped()
        } else {
            Tails::NONE_BELOW
        }
    }

    fn density(&self, x: f64) -> f64 {
        self.reciprocal().density(1.0 / x) / (x * x)
    }

    #[inline(always)]
    fn shapes(&self) -> Option<Shapes> {
        Some(Shapes::InverseGamma { shape: self.shape })
    }

    fn standard_quantile(&self, probability: Probability) -> Option<f64> {
        self.reciprocal().log_quantile(probability.flipped()).map(|log| (-log).exp())
    }

    #[inline(always)]
    fn rescale(&self, standard: f64) -> f64 {
        self.rate * standard
    }
}
