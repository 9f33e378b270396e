//! A Normal mean under p(mean, sigma²) ∝ 1 / sigma², whose intervals are the classical t intervals.

use super::{Conjugate, NormalGamma, Parameter, Parameters};
use crate::dist::Marginal;
use crate::stats::Totals;

pub struct Flat;

impl Conjugate for Flat {
    fn name(&self) -> &'static str {
        "flat"
    }

    fn prior(&self) -> &'static [Parameter] {
        &[]
    }

    fn posterior(&self) -> &'static [Parameter] {
        NormalGamma.posterior()
    }

    #[inline(always)]
    fn update(&self, _prior: &[f64], data: &Totals) -> Option<Parameters> {
        let rate = if data.is_constant() { 0.0 } else { 0.5 * data.squares };
        (data.n > 1.0).then_some([data.mean, data.weight, 0.5 * (data.n - 1.0), rate])
    }

    #[inline(always)]
    fn is_degenerate(&self, parameters: &Parameters) -> bool {
        NormalGamma.is_degenerate(parameters)
    }

    #[inline(always)]
    fn marginal(&self, parameters: &Parameters) -> Marginal {
        NormalGamma.marginal(parameters)
    }
}
