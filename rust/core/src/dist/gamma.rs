//! The Gamma distribution, worked in the log, where it is log-concave for every shape.

use cdflib::special::internal::rcomp;
use cdflib::special::{gamma_log, try_gamma_inc};

use super::quantile::{Local, POWER_LAW, log_concave_quantile, power_law};
use super::{Distribution, Normal, Probability, Shapes, Tails, fill, parameters};
use crate::runtime::random::Rng;

/// The density above 0 that is proportional to x^(`shape` - 1) exp(-`rate` x).
#[derive(Debug, Clone, Copy)]
pub struct Gamma {
    /// The events that it is worth.
    pub shape: f64,
    /// The exposure.
    pub rate: f64,
}

parameters!(Gamma { shape: Positive, rate: Positive });

/// The tails at unit rate.
pub(super) fn standard_tails(shape: f64, x: f64) -> Tails {
    if x <= 0.0 {
        return Tails::NONE_BELOW;
    }
    if x > 1e300 {
        return Tails::NONE_ABOVE;
    }
    // CDFLIB declines only shapes so large that the distribution is Normal to the last digit.
    try_gamma_inc(shape, x).map_or_else(
        |_| Normal { mean: shape, sd: shape.sqrt() }.tails(x),
        |(below, above)| Tails::new(below, above),
    )
}

impl Gamma {
    /// The distribution of the log at unit rate.
    pub(crate) fn local(&self, log: f64) -> Local {
        if log < POWER_LAW {
            return power_law(self.shape, gamma_log(self.shape), log);
        }
        let x = log.min(700.0).exp();
        Local {
            tails: standard_tails(self.shape, x),
            density: rcomp(self.shape, x),
            log_slopes: [self.shape - x, -x, -x],
        }
    }

    /// The density of the log at unit rate.
    pub(crate) fn density_of_log(&self, log: f64) -> f64 {
        if log < POWER_LAW {
            self.local(log).density
        } else {
            rcomp(self.shape, log.min(700.0).exp())
        }
    }

    /// The log of the quantile at unit rate.
    pub(crate) fn log_quantile(&self, probability: Probability) -> Option<f64> {
        // Wilson and Hilferty's cube, or the lower tail's power law where that is larger.
        let shape = self.shape;
        let base = 1.0 - 1.0 / (9.0 * shape) + probability.deviate / (3.0 * shape.sqrt());
        let mut start = (shape * base * base * base).ln();
        if base < 0.7 {
            start = start.max((probability.tails.below.ln() + gamma_log(shape + 1.0)) / shape);
        }
        log_concave_quantile(|log| self.local(log), probability.tails, start)
    }

    /// The highest point of the density, if there is a single one.
    pub fn mode(&self) -> Option<f64> {
        Some((self.shape - 1.0).max(0.0) / self.rate)
    }

    /// Fills `out` with independent draws.
    pub fn draw(&self, rng: &mut Rng, out: &mut [f64]) {
        fill(rand_distr::Gamma::new(self.shape, 1.0), rng, out, |x| self.rescale(x));
    }
}

impl Distribution for Gamma {
    #[inline(always)]
    fn mean(&self) -> Option<f64> {
        Some(self.shape / self.rate)
    }

    #[inline(always)]
    fn sd(&self) -> Option<f64> {
        Some(self.shape.sqrt() / self.rate)
    }

    fn tails(&self, x: f64) -> Tails {
        standard_tails(self.shape, x * self.rate)
    }

    fn density(&self, x: f64) -> f64 {
        if x > 0.0 && (x * self.rate).is_finite() {
            rcomp(self.shape, x * self.rate) / x
        } else {
            0.0
        }
    }

    #[inline(always)]
    fn shapes(&self) -> Option<Shapes> {
        Some(Shapes::Gamma { shape: self.shape })
    }

    fn standard_quantile(&self, probability: Probability) -> Option<f64> {
        self.log_quantile(probability).map(f64::exp)
    }

    #[inline(always)]
    fn rescale(&self, standard: f64) -> f64 {
        standard / self.rate
    }
}
