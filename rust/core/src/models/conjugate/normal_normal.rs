//! A Normal mean with known noise: y ~ N(mu, sigma²), mu ~ N(mean, sd²). Precisions add.

use super::{Conjugate, Parameter, Parameters};
use crate::columns::Domain;
use crate::dist::{Marginal, Normal};
use crate::stats::Totals;

/// The average of two means with weights 1 and `odds`, as a step from the heavier one.
#[inline(always)]
pub(super) fn blend(prior: f64, data: f64, odds: f64) -> f64 {
    match odds < 1.0 {
        true => prior + (data - prior) * (odds / (1.0 + odds)),
        false => data + (prior - data) / (1.0 + odds),
    }
}

pub struct NormalNormal;

impl Conjugate for NormalNormal {
    fn name(&self) -> &'static str {
        "normal_normal"
    }

    fn prior(&self) -> &'static [Parameter] {
        // A sigma estimated from equal values is zero; that group alone has no posterior.
        &[("mean", Domain::Real), ("sd", Domain::Positive), ("sigma", Domain::NonNegative)]
    }

    fn posterior(&self) -> &'static [Parameter] {
        &[("mean", Domain::Real), ("sd", Domain::Positive)]
    }

    #[inline(always)]
    fn update(&self, prior: &[f64], data: &Totals) -> Option<Parameters> {
        let (mean, sd, sigma) = (prior[0], prior[1], prior[2]);
        if data.weight == 0.0 {
            return Some([mean, sd, 0.0, 0.0]);
        }
        // Ratios, not precisions, so that no square of an extreme scale overflows.
        let odds = data.weight * (sd / sigma).powi(2);
        let sd = match odds < 1.0 {
            true => sd / (1.0 + odds).sqrt(),
            false => sigma / (data.weight * (1.0 + 1.0 / odds)).sqrt(),
        };
        (sigma > 0.0).then_some([blend(mean, data.mean, odds), sd, 0.0, 0.0])
    }

    #[inline(always)]
    fn marginal(&self, parameters: &Parameters) -> Marginal {
        Marginal::Normal(Normal { mean: parameters[0], sd: parameters[1] })
    }
}
