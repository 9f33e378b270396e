//! A rate of events: count ~ Poisson(exposure * r), r ~ Gamma(shape, rate).

use super::{Conjugate, Parameter, Parameters};
use crate::columns::Domain;
use crate::dist::{Gamma, Marginal};
use crate::stats::Totals;

pub struct GammaPoisson;

impl Conjugate for GammaPoisson {
    fn name(&self) -> &'static str {
        "gamma_poisson"
    }

    fn prior(&self) -> &'static [Parameter] {
        &[("shape", Domain::Positive), ("rate", Domain::Positive)]
    }

    fn posterior(&self) -> &'static [Parameter] {
        self.prior()
    }

    #[inline(always)]
    fn update(&self, prior: &[f64], data: &Totals) -> Option<Parameters> {
        Some([prior[0] + data.total, prior[1] + data.weight, 0.0, 0.0])
    }

    #[inline(always)]
    fn marginal(&self, parameters: &Parameters) -> Marginal {
        Marginal::Gamma(Gamma { shape: parameters[0], rate: parameters[1] })
    }
}
