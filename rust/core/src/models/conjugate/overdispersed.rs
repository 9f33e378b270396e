//! Proportions and rates whose rows vary more than a Binomial or a Poisson allows.
//!
//! Here [`Totals::squares`] is the sum of the squares of the rows' trials or exposures, since the
//! excess grows with the size of a row.

use super::{Binomial, Conjugate, Predictive};
use crate::dist::{Beta, Gamma, parameters, with_few_digits};
use crate::stats::Totals;

/// A row of t trials has variance t p (1 - p) (1 + `dispersion` (t - 1)).
#[derive(Clone, Copy)]
pub struct OverdispersedBinomial {
    /// The correlation between the trials of one row.
    pub dispersion: f64,
}

parameters!(OverdispersedBinomial { dispersion: Proportion });

impl Conjugate<OverdispersedBinomial> for Beta {
    type Posterior = Self;
    const IS_NORMAL: bool = false;

    /// The trials count for fewer by the design effect (Kish 1965).
    #[inline(always)]
    fn update(self, likelihood: OverdispersedBinomial, data: &Totals) -> Option<Self> {
        let row_size = if data.weight == 0.0 { 1.0 } else { data.squares / data.weight };
        let effect = 1.0 + likelihood.dispersion * (row_size - 1.0).max(0.0);
        let (weight, total) = (data.weight / effect, data.total / effect);
        self.update(Binomial, &Totals { weight, total, ..*data })
    }

    /// The beta-binomial whose trials are correlated both by their row and by the unknown proportion.
    #[inline(always)]
    fn predict(
        self,
        likelihood: OverdispersedBinomial,
        data: &Totals,
        trials: f64,
    ) -> Option<Predictive> {
        let Self { alpha, beta } = self.update(likelihood, data)?;
        // Rows that are all or nothing are the limit of small shapes.
        let independence = (1.0 - likelihood.dispersion).max(f64::EPSILON);
        let share = independence / (1.0 + likelihood.dispersion * (alpha + beta));
        let proportion = Self { alpha: share * alpha, beta: share * beta };
        Some(Predictive::BetaBinomial { proportion, trials })
    }
}

/// A row with mean m has variance (1 + `burst`) m + `dispersion` m².
#[derive(Clone, Copy)]
pub struct OverdispersedPoisson {
    /// The squared coefficient of variation of the rows' own rates.
    pub dispersion: f64,
    /// The excess that comes of events in clumps.
    pub burst: f64,
}

parameters!(OverdispersedPoisson { dispersion: NonNegative, burst: NonNegative });

impl Conjugate<OverdispersedPoisson> for Gamma {
    type Posterior = Self;
    const IS_NORMAL: bool = false;

    /// The group's total is taken as negative binomial. The result is the Gamma with the curvature
    /// that the posterior of the log rate has at its mode, moved for that posterior's skew.
    #[inline(always)]
    fn update(self, likelihood: OverdispersedPoisson, data: &Totals) -> Option<Self> {
        let events = data.total / (1.0 + likelihood.burst);
        let exposure = data.weight / (1.0 + likelihood.burst);
        if likelihood.dispersion == 0.0 || data.weight == 0.0 {
            return Some(Self { shape: self.shape + events, rate: self.rate + exposure });
        }
        let total_dispersion = likelihood.dispersion * (data.squares / data.weight / data.weight);

        // The mode is the positive root of a x² + b x - c, in a form that does not cancel.
        let a = self.rate * total_dispersion * exposure;
        let b = self.rate + exposure - self.shape * total_dispersion * exposure;
        let c = self.shape + events;
        let root = (b * b + 4.0 * a * c).sqrt();
        let mode = if b > 0.0 { 2.0 * c / (b + root) } else { (root - b) / (2.0 * a) };

        let excess = total_dispersion * exposure * mode;
        let information =
            (1.0 + total_dispersion * events) * exposure * mode / (1.0 + excess).powi(2);
        let curvature = self.rate * mode + information;
        let mean = mode * (information * excess / ((1.0 + excess) * curvature * curvature)).exp();
        // This moves the sd by under 0.1%, and lets groups share their quantiles.
        let shape = with_few_digits(curvature, 8);
        Some(Self { shape, rate: shape / mean })
    }

    /// The negative binomial with the mean and variance of such a row.
    #[inline(always)]
    fn predict(
        self,
        likelihood: OverdispersedPoisson,
        data: &Totals,
        exposure: f64,
    ) -> Option<Predictive> {
        let Self { shape, rate } = self.update(likelihood, data)?;
        let mean = exposure * shape / rate;
        // The variance beyond a Poisson's, over the mean.
        let excess = likelihood.burst
            + mean * (likelihood.dispersion + (1.0 + likelihood.dispersion) / shape);
        Some(Predictive::NegativeBinomial(Self { shape: mean / excess, rate: 1.0 / excess }))
    }
}
