//! The Beta distribution, worked in the logit, where it is log-concave for every shape.

use cdflib::special::internal::beta_rcomp;
use cdflib::special::{beta_log, try_beta_inc};

use super::quantile::{Local, POWER_LAW, log_concave_quantile, power_law};
use super::{Distribution, Probability, Shapes, Tails, fill, parameters};
use crate::runtime::random::Rng;

/// The density on 0 to 1 that is proportional to x^(`alpha` - 1) (1 - x)^(`beta` - 1).
#[derive(Debug, Clone, Copy)]
pub struct Beta {
    /// The successes that it is worth.
    pub alpha: f64,
    /// The failures.
    pub beta: f64,
}

parameters!(Beta { alpha: Positive, beta: Positive });

impl Beta {
    /// A proportion and its complement, from its logit.
    pub(crate) fn from_logit(logit: f64) -> (f64, f64) {
        let odds = (-logit.abs()).exp();
        let (large, small) = (1.0 / (1.0 + odds), odds / (1.0 + odds));
        if logit > 0.0 { (large, small) } else { (small, large) }
    }

    /// The tails at `x`, whose `complement` 1 - x is given so that it loses no digits.
    pub(super) fn tails_at(&self, x: f64, complement: f64) -> Tails {
        try_beta_inc(self.alpha, self.beta, x, complement)
            .map_or(Tails::NAN, |(below, above)| Tails::new(below, above))
    }

    /// The distribution of the logit.
    pub(crate) fn local(&self, logit: f64) -> Local {
        let Self { alpha, beta } = *self;
        if logit < POWER_LAW && beta < 1e240 {
            return power_law(alpha, beta_log(alpha, beta), logit);
        }
        if logit > -POWER_LAW && alpha < 1e240 {
            let mirror = power_law(beta, beta_log(alpha, beta), -logit);
            return Local {
                tails: mirror.tails.flipped(),
                log_slopes: [-beta, 0.0, 0.0],
                ..mirror
            };
        }
        let (x, y) = Self::from_logit(logit);
        let curvature = -(alpha + beta) * x * y;
        Local {
            tails: self.tails_at(x, y),
            density: beta_rcomp(alpha, beta, x, y),
            log_slopes: [alpha * y - beta * x, curvature, curvature * (y - x)],
        }
    }

    /// The density of the logit.
    pub(crate) fn logit_density(&self, logit: f64) -> f64 {
        if logit.abs() > -POWER_LAW {
            return self.local(logit).density;
        }
        let (x, y) = Self::from_logit(logit);
        beta_rcomp(self.alpha, self.beta, x, y)
    }

    /// The logit of the quantile.
    pub(crate) fn logit_quantile(&self, probability: Probability) -> Option<f64> {
        // Abramowitz and Stegun 26.5.22.
        let (alpha, beta, z) = (self.alpha.max(1.0), self.beta.max(1.0), probability.deviate);
        let (a, b) = (1.0 / (2.0 * alpha - 1.0), 1.0 / (2.0 * beta - 1.0));
        let (h, lambda) = (2.0 / (a + b), (z * z - 3.0) / 6.0);
        let skew = (b - a) * (lambda + 5.0 / 6.0 - (a + b) / 3.0);
        let start = (alpha / beta).ln() + 2.0 * (z * (h + lambda).sqrt() / h + skew);
        self.logit_quantile_from(probability.tails, start)
    }

    /// The same, searching from `start`.
    pub(super) fn logit_quantile_from(&self, target: Tails, mut start: f64) -> Option<f64> {
        let Self { alpha, beta } = *self;
        if alpha.min(beta) < 2.0 {
            // The power laws of the two tails bound the root, and are close to it far out.
            let log_beta = beta_log(alpha, beta);
            let least = ((target.below * alpha).ln() + log_beta) / alpha;
            let most = -((target.above * beta).ln() + log_beta) / beta;
            start = if least + beta.ln_1p() < -2.0 {
                least
            } else if most - alpha.ln_1p() > 2.0 {
                most
            } else {
                start.max(least).min(most)
            };
        }
        log_concave_quantile(|logit| self.local(logit), target, start)
    }

    /// The highest point of the density, if there is a single one.
    pub fn mode(&self) -> Option<f64> {
        match (self.alpha - 1.0, self.beta - 1.0) {
            (a, b) if a > 0.0 && b > 0.0 => Some(a / (a + b)),
            (a, b) if a < b && b >= 0.0 => Some(0.0),
            (a, b) if a > b && a >= 0.0 => Some(1.0),
            _ => None,
        }
    }

    /// Fills `out` with independent draws.
    pub fn draw(&self, rng: &mut Rng, out: &mut [f64]) {
        fill(rand_distr::Beta::new(self.alpha, self.beta), rng, out, |x| x);
    }
}

impl Distribution for Beta {
    #[inline(always)]
    fn mean(&self) -> Option<f64> {
        Some(self.alpha / (self.alpha + self.beta))
    }

    #[inline(always)]
    fn sd(&self) -> Option<f64> {
        let total = self.alpha + self.beta;
        Some((self.alpha / total * (self.beta / total) / (total + 1.0)).sqrt())
    }

    fn tails(&self, x: f64) -> Tails {
        let x = x.clamp(0.0, 1.0);
        self.tails_at(x, 1.0 - x)
    }

    fn density(&self, x: f64) -> f64 {
        if x > 0.0 && x < 1.0 {
            beta_rcomp(self.alpha, self.beta, x, 1.0 - x) / (x * (1.0 - x))
        } else {
            0.0
        }
    }

    #[inline(always)]
    fn shapes(&self) -> Option<Shapes> {
        Some(Shapes::Beta { alpha: self.alpha, beta: self.beta })
    }

    fn standard_quantile(&self, probability: Probability) -> Option<f64> {
        self.logit_quantile(probability).map(|logit| Self::from_logit(logit).0)
    }
}
