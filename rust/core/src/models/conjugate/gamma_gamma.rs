//! The rate of a Gamma response: y ~ Gamma(exposure * response_shape, r), r ~ Gamma(shape, rate).

use super::{Conjugate, GammaPoisson, Parameter, Parameters};
use crate::columns::Domain;
use crate::dist::Marginal;
use crate::stats::Totals;

pub struct GammaGamma;

impl Conjugate for GammaGamma {
    fn name(&self) -> &'static str {
        "gamma_gamma"
    }

    fn prior(&self) -> &'static [Parameter] {
        &[
            ("shape", Domain::Positive),
            ("rate", Domain::Positive),
            ("response_shape", Domain::Positive),
        ]
    }

    fn posterior(&self) -> &'static [Parameter] {
        GammaPoisson.posterior()
    }

    #[inline(always)]
    fn update(&self, prior: &[f64], data: &Totals) -> Option<Parameters> {
        Some([prior[0] + prior[2] * data.weight, prior[1] + data.total, 0.0, 0.0])
    }

    #[inline(always)]
    fn marginal(&self, parameters: &Parameters) -> Marginal {
        GammaPoisson.marginal(parameters)
    }
}
