//! A Normal mean with unknown noise: 1 / sigma² ~ Gamma(shape, rate), mean ~ N(m, sigma² / n0).

use super::normal_normal::blend;
use super::{Conjugate, Parameter, Parameters};
use crate::columns::Domain;
use crate::dist::{Marginal, StudentT};
use crate::stats::Totals;

pub struct NormalGamma;

impl Conjugate for NormalGamma {
    fn name(&self) -> &'static str {
        "normal_gamma"
    }

    fn prior(&self) -> &'static [Parameter] {
        // A flat posterior of equal values has a rate of zero, and may be the next prior.
        &[
            ("mean", Domain::Real),
            ("n0", Domain::Positive),
            ("shape", Domain::Positive),
            ("rate", Domain::NonNegative),
        ]
    }

    fn posterior(&self) -> &'static [Parameter] {
        &[
            ("location", Domain::Real),
            ("n0", Domain::Positive),
            ("shape", Domain::Positive),
            ("rate", Domain::NonNegative),
        ]
    }

    #[inline(always)]
    fn update(&self, prior: &[f64], data: &Totals) -> Option<Parameters> {
        let (mean, n0, shape, rate) = (prior[0], prior[1], prior[2], prior[3]);
        let gap = data.mean - mean;
        let conflict = n0 * (data.weight / (n0 + data.weight)) * gap * gap;
        // More of the same value must not pass for a spread. A plain sum of n equal values can be
        // off by n roundings, and so can each of the two means.
        let rounding = f64::EPSILON * (2.0 * shape + data.n + 16.0) * mean.abs();
        let stays_constant = (rate == 0.0) & data.is_constant() & (gap.abs() <= rounding);
        Some([
            blend(mean, data.mean, data.weight / n0),
            n0 + data.weight,
            shape + 0.5 * data.n,
            if stays_constant { 0.0 } else { rate + 0.5 * (data.squares + conflict) },
        ])
    }

    #[inline(always)]
    fn is_degenerate(&self, parameters: &Parameters) -> bool {
        let [.., rate] = *parameters;
        rate == 0.0
    }

    #[inline(always)]
    fn marginal(&self, parameters: &Parameters) -> Marginal {
        let [location, n0, shape, rate] = *parameters;
        let scale = (rate / shape).sqrt() / n0.sqrt();
        Marginal::StudentT(StudentT { df: 2.0 * shape, location, scale })
    }
}
