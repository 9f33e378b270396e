//! Proportions and rates, where the totals add to the prior's parameters.

use super::{Conjugate, Predictive};
use crate::dist::{Beta, Gamma, parameters};
use crate::stats::Totals;

/// Successes ~ Binomial(trials, proportion).
#[derive(Clone, Copy)]
pub struct Binomial;

parameters!(Binomial {});

impl Conjugate<Binomial> for Beta {
    type Posterior = Self;
    const IS_NORMAL: bool = false;

    #[inline(always)]
    fn update(self, _: Binomial, data: &Totals) -> Option<Self> {
        let failures = data.weight - data.total;
        Some(Self { alpha: self.alpha + data.total, beta: self.beta + failures })
    }

    #[inline(always)]
    fn predict(self, likelihood: Binomial, data: &Totals, trials: f64) -> Option<Predictive> {
        Some(Predictive::BetaBinomial { proportion: self.update(likelihood, data)?, trials })
    }
}

/// Events ~ Poisson(exposure × rate).
#[derive(Clone, Copy)]
pub struct Poisson;

parameters!(Poisson {});

impl Conjugate<Poisson> for Gamma {
    type Posterior = Self;
    const IS_NORMAL: bool = false;

    #[inline(always)]
    fn update(self, _: Poisson, data: &Totals) -> Option<Self> {
        Some(Self { shape: self.shape + data.total, rate: self.rate + data.weight })
    }

    #[inline(always)]
    fn predict(self, likelihood: Poisson, data: &Totals, exposure: f64) -> Option<Predictive> {
        let Self { shape, rate } = self.update(likelihood, data)?;
        Some(Predictive::NegativeBinomial(Self { shape, rate: rate / exposure }))
    }
}

/// y ~ Gamma(exposure × `response_shape`, rate).
#[derive(Clone, Copy)]
pub struct GammaResponse {
    /// The known shape of one unit of exposure.
    pub response_shape: f64,
}

parameters!(GammaResponse { response_shape: Positive });

impl Conjugate<GammaResponse> for Gamma {
    type Posterior = Self;
    const IS_NORMAL: bool = false;

    #[inline(always)]
    fn update(self, likelihood: GammaResponse, data: &Totals) -> Option<Self> {
        let shape = self.shape + likelihood.response_shape * data.weight;
        Some(Self { shape, rate: self.rate + data.total })
    }

    #[inline(always)]
    fn predict(
        self,
        likelihood: GammaResponse,
        data: &Totals,
        exposure: f64,
    ) -> Option<Predictive> {
        let shape = likelihood.response_shape * exposure;
        Some(Predictive::CompoundGamma { shape, rate: self.update(likelihood, data)? })
    }
}
