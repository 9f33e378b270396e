//! Noise that differs from group to group, with each group's pooled toward the rest.
//!
//! The intervals that follow are calibrated to cover in quiet and noisy groups alike; they are not
//! the exact posterior of one model. docs/models.md has the formulas.

use crate::dist::{InverseGamma, parameters, with_few_digits};

/// With so many degrees of freedom a t is Normal.
const MAX_DF: f64 = 1e16;

/// The share of `sigma_df` that intervals rely on. With all of it they would cover on average, but
/// too seldom in the noisiest groups.
const RELIED_SHARE: f64 = 1.0 / 3.0;

/// Rows whose variance is under this share of the typical one are equal, and tell nothing of noise.
const CONSTANT_VARIANCE: f64 = 1e-12;

/// A group's noise variance is `sigma_df` `sigma`² / χ²(`sigma_df`).
#[derive(Debug, Clone, Copy)]
pub struct GroupNoise {
    /// The typical sd of a row.
    pub sigma: f64,
    /// The fewer, the more the groups differ.
    pub sigma_df: f64,
    /// The skewness of the rows within groups.
    pub skew: f64,
    /// The share of the prior's variance that grows with a group's noise variance.
    pub growth: f64,
}

parameters!(GroupNoise { sigma: Positive, sigma_df: Positive, skew: Real, growth: Proportion });

/// What is known of one group's noise. Variances are in units of the typical one.
pub(super) struct PooledNoise {
    prior: GroupNoise,
    /// The sum of squares of the group's residuals.
    squares: f64,
    /// Their degrees of freedom.
    own_df: f64,
    /// The degrees of freedom that intervals rely on.
    relied_df: f64,
    /// The variance that goes with those.
    relied_variance: f64,
}

impl GroupNoise {
    /// Pools a group's residual sum of `squares`, which has `df` degrees of freedom.
    #[inline(always)]
    pub(super) fn pooled(self, squares: f64, df: f64) -> PooledNoise {
        let squares = squares / self.sigma / self.sigma;
        let own_df = if squares > CONSTANT_VARIANCE * df { df.max(0.0) } else { 0.0 };
        let borrowed = RELIED_SHARE * self.sigma_df;
        let relied_df = borrowed + own_df;
        let relied_variance = (borrowed + squares) / relied_df;
        PooledNoise { prior: self, squares, own_df, relied_df, relied_variance }
    }
}

impl PooledNoise {
    /// The posterior of the noise variance, in the units of the rows.
    #[inline(always)]
    pub fn variance(&self) -> InverseGamma {
        let GroupNoise { sigma, sigma_df, .. } = self.prior;
        let rate = 0.5 * (sigma_df + self.squares) * sigma * sigma;
        InverseGamma { shape: 0.5 * (sigma_df + self.own_df), rate }
    }

    /// What the prior's variance is multiplied by in this group.
    #[inline(always)]
    pub fn stretch(&self) -> f64 {
        let GroupNoise { sigma_df, growth, .. } = self.prior;
        1.0 + growth * ((sigma_df + self.squares) / (sigma_df + self.own_df) - 1.0)
    }

    /// The variance by which rows are weighed against the prior in a slope. It is widened for the
    /// chance that the group only seems quiet.
    #[inline(always)]
    pub fn slope_variance(&self) -> f64 {
        self.relied_variance * (1.0 + 1.0 / self.relied_df)
    }

    /// The same in the group's mean, where skewed rows make that chance greater.
    #[inline(always)]
    pub fn mean_variance(&self) -> f64 {
        self.relied_variance * (1.0 + (1.0 + self.prior.skew.powi(2)) / self.relied_df)
    }

    /// Among skewed rows a high mean comes with high noise, and so is shrunk more than a low one.
    /// This much, times the prior's share of the estimate, takes that bias out of a mean of `n` rows
    /// with this total `weight`.
    #[inline(always)]
    pub fn skew_correction(&self, n: f64, weight: f64) -> f64 {
        let GroupNoise { sigma, skew, .. } = self.prior;
        let error = sigma * (self.relied_variance / (n.max(1.0) * weight)).sqrt();
        skew * (self.own_df / self.relied_df) * error
    }

    /// The degrees of freedom of an estimate that owes this `share` to the group's own rows.
    #[inline(always)]
    pub fn df(&self, share: f64) -> f64 {
        rounded_df(self.relied_df.max(3.0) / share.max(0.0))
    }
}

/// `df` to within 2%, so that groups share their quantiles.
#[inline(always)]
pub(super) fn rounded_df(df: f64) -> f64 {
    if df > MAX_DF { MAX_DF } else { with_few_digits(df, 5) }
}
