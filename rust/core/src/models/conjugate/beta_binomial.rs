//! A proportion: successes ~ Binomial(trials, p), p ~ Beta(alpha, beta).

use super::{Conjugate, Parameter, Parameters};
use crate::columns::Domain;
use crate::dist::{Beta, Marginal};
use crate::stats::Totals;

pub struct BetaBinomial;

impl Conjugate for BetaBinomial {
    fn name(&self) -> &'static str {
        "beta_binomial"
    }

    fn prior(&self) -> &'static [Parameter] {
        &[("alpha", Domain::Positive), ("beta", Domain::Positive)]
    }

    fn posterior(&self) -> &'static [Parameter] {
        self.prior()
    }

    #[inline(always)]
    fn update(&self, prior: &[f64], data: &Totals) -> Option<Parameters> {
        Some([prior[0] + data.total, prior[1] + (data.weight - data.total), 0.0, 0.0])
    }

    #[inline(always)]
    fn marginal(&self, parameters: &Parameters) -> Marginal {
        Marginal::Beta(Beta { alpha: parameters[0], beta: parameters[1] })
    }
}
