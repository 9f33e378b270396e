//! The mean of Normal rows.

use super::{Conjugate, Predictive};
use crate::dist::{Normal, NormalGamma, StudentT, parameters};
use crate::models::GroupNoise;
use crate::posterior::OneParameter;
use crate::stats::Totals;

/// The average of two means with weights 1 and `odds`, as a step from the heavier one.
#[inline(always)]
fn blend(prior: f64, data: f64, odds: f64) -> f64 {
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
    const IS_NORMAL: bool = true;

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

    #[inline(always)]
    fn predict(self, noise: KnownNoise, data: &Totals, weight: f64) -> Option<Predictive> {
        let Self { mean, sd } = self.update(noise, data)?;
        let sd = sd.hypot(noise.sigma / weight.sqrt());
        (noise.sigma > 0.0).then_some(Predictive::Normal(Self { mean, sd }))
    }
}

impl Conjugate<GroupNoise> for Normal {
    type Posterior = StudentT;
    const IS_NORMAL: bool = true;

    #[inline(always)]
    fn update(self, noise: GroupNoise, data: &Totals) -> Option<StudentT> {
        let pooled = noise.pooled(data.squares, data.n - 1.0);
        let prior = Self { sd: self.sd * pooled.stretch().sqrt(), ..self };
        let sigma = noise.sigma * pooled.mean_variance().sqrt();
        let odds = data.weight * (prior.sd / sigma).powi(2);
        let mean = data.mean + pooled.skew_correction(data.n, data.weight) / (1.0 + odds);
        let Self { mean: location, sd: scale } =
            prior.update(KnownNoise { sigma }, &Totals { mean, ..*data })?;
        Some(StudentT { df: pooled.df(1.0 / (1.0 + 1.0 / odds)), location, scale })
    }

    #[inline(always)]
    fn predict(self, noise: GroupNoise, data: &Totals, weight: f64) -> Option<Predictive> {
        let StudentT { location, scale, .. } = self.update(noise, data)?;
        let variance = noise.pooled(data.squares, data.n - 1.0).variance();
        let scale = (scale * scale + variance.rate / (variance.shape * weight)).sqrt();
        Some(Predictive::StudentT(StudentT { df: 2.0 * variance.shape, location, scale }))
    }
}

/// y ~ N(mean, sigma² / weight), where the prior covers sigma too.
#[derive(Clone, Copy)]
pub struct UnknownNoise;

parameters!(UnknownNoise {});

/// The distribution of a row of this `weight`, unless equal rows have shown no noise.
#[inline(always)]
fn next_row(posterior: NormalGamma, weight: f64) -> Option<Predictive> {
    let NormalGamma { location, n0, shape, rate } = posterior;
    let scale = (rate / shape * (1.0 / weight + 1.0 / n0)).sqrt();
    let student = StudentT { df: 2.0 * shape, location, scale };
    (!posterior.is_degenerate()).then_some(Predictive::StudentT(student))
}

/// The distribution of the numerator of a ratio's next row, given its `denominator`. Every row is
/// as noisy about the ratio times its denominator.
pub(super) fn next_of_ratio(data: &Totals, denominator: f64) -> Option<Predictive> {
    let ratio = Flat.update(UnknownNoise, data).filter(|own| !own.is_degenerate())?.of_mean();
    let noise = data.weight / data.n.sqrt();
    let (location, scale) = (ratio.location * denominator, ratio.scale * noise.hypot(denominator));
    Some(Predictive::StudentT(StudentT { location, scale, ..ratio }))
}

/// p(mean, sigma²) ∝ 1 / sigma², whose intervals are the classical t intervals.
#[derive(Clone, Copy)]
pub struct Flat;

parameters!(Flat {});

impl Conjugate<UnknownNoise> for Flat {
    type Posterior = NormalGamma;
    const IS_NORMAL: bool = true;

    #[inline(always)]
    fn update(self, _: UnknownNoise, data: &Totals) -> Option<NormalGamma> {
        (data.n > 1.0).then_some(NormalGamma {
            location: data.mean,
            n0: data.weight,
            shape: 0.5 * (data.n - 1.0),
            rate: if data.is_constant() { 0.0 } else { 0.5 * data.squares },
        })
    }

    #[inline(always)]
    fn predict(self, noise: UnknownNoise, data: &Totals, weight: f64) -> Option<Predictive> {
        next_row(self.update(noise, data)?, weight)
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
    const IS_NORMAL: bool = true;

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

    #[inline(always)]
    fn predict(self, noise: UnknownNoise, data: &Totals, weight: f64) -> Option<Predictive> {
        next_row(self.update(noise, data)?, weight)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values come from an implementation in NumPy.
    #[test]
    fn a_group_with_its_own_noise_has_the_known_posterior() {
        let noise = GroupNoise { sigma: 2.0, sigma_df: 6.0, skew: 2.0, growth: 0.25 };
        for (n, squares, location, scale, df) in [
            (0.0, 0.0, 1.0, 2.0, 1e16),
            (1.0, 0.0, 1.666_666_67, 1.763_834_21, 13.5),
            (2.0, 2.0, 2.559_150_56, 1.444_059_58, 6.375),
            (10.0, 0.0, 3.222_222_22, 1.018_350_15, 4.0),
            (10.0, 90.0, 3.453_337_42, 1.012_342_14, 14.0),
        ] {
            let data = Totals::from_mean(n, n, 4.0, squares);
            let found = Normal { mean: 1.0, sd: 2.0 }.update(noise, &data).unwrap();
            assert!((found.location - location).abs() < 1e-8, "{found:?}");
            assert!((found.scale - scale).abs() < 1e-8, "{found:?}");
            assert_eq!(found.df, df);
        }
    }
}
