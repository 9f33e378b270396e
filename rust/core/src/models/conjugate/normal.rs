//! The mean of Normal rows.

use super::Conjugate;
use crate::dist::{Normal, NormalGamma, parameters};
use crate::stats::Totals;

/// The average of two means with weights 1 and `odds`, as a step from the heavier one.
#[inline(always)]
pub(super) fn blend(prior: f64, data: f64, odds: f64) -> f64 {
    if odds < 1.0 {
        prior + (data - prior) * (odds / (1.0 + odds))
    } else {
        data + (prior - data) / (1.0 + odds)
    }
}

/// y ~ N(mean, `sigma`² / weight).
#[derive(Clone, Copy)]
pub struct KnownNoise {
    /// One that was estimated from equal values is zero; that group alone has no posterior.
    pub sigma: f64,
}

parameters!(KnownNoise { sigma: NonNegative });

impl Conjugate<KnownNoise> for Normal {
    type Posterior = Self;

    #[inline(always)]
    fn update(self, KnownNoise { sigma }: KnownNoise, data: &Totals) -> Option<Self> {
        if data.weight == 0.0 {
            return Some(self);
        }
        // Ratios, not precisions, so that no square of an extreme scale overflows.
        let odds = data.weight * (self.sd / sigma).powi(2);
        let sd = if odds < 1.0 {
            self.sd / (1.0 + odds).sqrt()
        } else {
            sigma / (data.weight * (1.0 + 1.0 / odds)).sqrt()
        };
        (sigma > 0.0).then_some(Self { mean: blend(self.mean, data.mean, odds), sd })
    }
}

/// y ~ N(mean, sigma² / weight), where the prior covers sigma too.
#[derive(Clone, Copy)]
pub struct UnknownNoise;

parameters!(UnknownNoise {});

/// p(mean, sigma²) ∝ 1 / sigma², whose intervals are the classical t intervals.
#[derive(Clone, Copy)]
pub struct Flat;

parameters!(Flat {});

impl Conjugate<UnknownNoise> for Flat {
    type Posterior = NormalGamma;

    #[inline(always)]
    fn update(self, _: UnknownNoise, data: &Totals) -> Option<NormalGamma> {
        (data.n > 1.0).then_some(NormalGamma {
            location: data.mean,
            n0: data.weight,
            shape: 0.5 * (data.n - 1.0),
            rate: if data.is_constant() { 0.0 } else { 0.5 * data.squares },
        })
    }
}

/// A [`NormalGamma`] as a prior, whose location users call its mean.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "they are those of NormalGamma")]
pub struct NormalGammaPrior {
    pub mean: f64,
    pub n0: f64,
    pub shape: f64,
    pub rate: f64,
}

// A flat posterior of equal values has a rate of zero, and may be the next prior.
parameters!(NormalGammaPrior { mean: Real, n0: Positive, shape: Positive, rate: NonNegative });

impl Conjugate<UnknownNoise> for NormalGammaPrior {
    type Posterior = NormalGamma;

    #[inline(always)]
    fn update(self, _: UnknownNoise, data: &Totals) -> Option<NormalGamma> {
        let Self { mean, n0, shape, rate } = self;
        let gap = data.mean - mean;
        let conflict = n0 * (data.weight / (n0 + data.weight)) * gap * gap;
        // More of the same value must not pass for a spread. A plain sum of n equal values can be
        // off by n roundings, and so can each of the two means.
        let rounding = f64::EPSILON * (2.0 * shape + data.n + 16.0) * mean.abs();
        let stays_constant = (rate == 0.0) & data.is_constant() & (gap.abs() <= rounding);
        Some(NormalGamma {
            location: blend(mean, data.mean, data.weight / n0),
            n0: n0 + data.weight,
            shape: shape + 0.5 * data.n,
            rate: if stays_constant { 0.0 } else { rate + 0.5 * (data.squares + conflict) },
        })
    }
}
