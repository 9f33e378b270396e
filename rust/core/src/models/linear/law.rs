//! The posterior of the noise, which also sets the distribution of the latent variables.

use std::sync::Arc;

use super::independent::IndependentPosterior;
use super::independent_noise::Envelope;
use crate::columns::Missing;
use crate::dist::{
    Component, Distribution, Gamma, InverseGamma, Marginal, Normal, QuantileCache, StudentT,
    Summary,
};
use crate::models::group_noise::rounded_df;
use crate::numeric::{dot, length, squares};
use crate::posterior::{FormMarginal, Forms, LatentSampler, Law};
use crate::runtime::random::{self, Rng};

/// The posterior of sigma², and of the latent variables given it.
#[derive(Clone)]
pub enum Noise {
    /// They are standard Normal.
    Known { sigma: f64 },
    /// They are multivariate t, whatever sigma² is.
    ByGroup(OwnNoise),
    /// They are Normal with variance sigma².
    Conjugate(InverseGamma),
    /// They are Normal, each with a mean and variance that depend on sigma².
    Independent(Arc<IndependentPosterior>),
    /// The fit is exact, so sigma² has no proper posterior.
    Improper,
}

/// The posterior of a group that has its own noise.
#[derive(Clone)]
pub struct OwnNoise {
    /// That of the latent variables.
    pub df: f64,
    /// sigma².
    pub variance: InverseGamma,
    /// The variance by which the group's mean was weighed against the prior.
    pub mean_variance: f64,
}

impl OwnNoise {
    /// The variance of one latent variable.
    #[inline(always)]
    pub fn latent_variance(&self) -> f64 {
        self.df / (self.df - 2.0)
    }

    /// A form whose loadings have the length `spread`, plus noise of variance `extra` times sigma².
    /// The reciprocal of the degrees of freedom is the average of those of the two parts.
    #[inline(always)]
    fn marginal(&self, location: f64, spread: f64, extra: f64) -> StudentT {
        if extra == 0.0 {
            return StudentT { df: self.df, location, scale: spread };
        }
        let InverseGamma { shape, rate } = self.variance;
        let scale = length(&[spread, (rate / shape * extra).sqrt()]);
        let share = (spread / scale).powi(2);
        let df = rounded_df(1.0 / (share / self.df + (1.0 - share) / (2.0 * shape)));
        StudentT { df, location, scale }
    }
}

/// One group's [`Law`] under the linear model.
#[derive(Clone)]
pub struct LinearLaw {
    pub(super) noise: Noise,
    pub(super) residual_variance: f64,
}

impl Law for LinearLaw {
    #[inline(always)]
    fn is_proper(&self) -> bool {
        !matches!(self.noise, Noise::Improper)
    }

    #[inline(always)]
    fn marginal<'a>(
        &self,
        form: &[f64],
        extra: f64,
        components: &'a mut Vec<Component>,
    ) -> FormMarginal<'a> {
        let location = form[0];
        let spread = |noise: f64| {
            let own = length(&form[1..]);
            if extra == 0.0 { own } else { length(&[own, (noise * extra).sqrt()]) }
        };
        match &self.noise {
            Noise::Known { sigma } => {
                let normal = Normal { mean: location, sd: spread(sigma * sigma) };
                FormMarginal::Simple(Marginal::Normal(normal))
            }
            Noise::ByGroup(noise) => {
                let student = noise.marginal(location, length(&form[1..]), extra);
                FormMarginal::Simple(Marginal::StudentT(student))
            }
            Noise::Conjugate(InverseGamma { shape, rate }) => {
                let scale = (rate / shape).sqrt() * spread(1.0);
                let student = StudentT { df: 2.0 * shape, location, scale };
                FormMarginal::Simple(Marginal::StudentT(student))
            }
            Noise::Independent(posterior) => {
                FormMarginal::Mixture(posterior.mixture(form, extra, components))
            }
            Noise::Improper => FormMarginal::Estimate(location),
        }
    }

    #[inline(always)]
    fn spherical_noise(&self) -> Option<f64> {
        match self.noise {
            Noise::Known { sigma } => Some(sigma * sigma),
            Noise::ByGroup(OwnNoise { mean_variance, .. }) => Some(mean_variance),
            Noise::Conjugate(_) | Noise::Improper => Some(1.0),
            Noise::Independent(_) => None,
        }
    }

    #[inline(always)]
    fn unit_marginal(&self, with_noise: bool) -> Option<Marginal> {
        if with_noise && matches!(self.noise, Noise::ByGroup(_)) {
            return None;
        }
        self.spherical_noise()?;
        match self.marginal(&[0.0, 1.0], 0.0, &mut Vec::new()) {
            FormMarginal::Simple(marginal) => Some(marginal),
            _ => None,
        }
    }

    #[inline(always)]
    fn centre_and_leverage(&self, form: &[f64]) -> (f64, f64) {
        match &self.noise {
            Noise::Known { sigma } => (form[0], (length(&form[1..]) / sigma).powi(2)),
            Noise::ByGroup(noise) => (form[0], squares(&form[1..]) / noise.mean_variance),
            Noise::Conjugate(_) | Noise::Improper => (form[0], squares(&form[1..])),
            Noise::Independent(posterior) => posterior.centre_and_leverage(form),
        }
    }

    #[inline(always)]
    fn residual_variance(&self) -> f64 {
        self.residual_variance
    }

    fn covariance(&self, forms: Forms, out: &mut [f64]) {
        let latent_variance = match &self.noise {
            Noise::Known { .. } => 1.0,
            Noise::ByGroup(noise) => noise.latent_variance(),
            Noise::Conjugate(noise) if noise.shape > 0.5 => noise.mean().unwrap_or(f64::NAN),
            Noise::Conjugate(_) | Noise::Improper => f64::NAN,
            Noise::Independent(posterior) => return posterior.covariance(forms, out),
        };
        for (index, value) in out.iter_mut().enumerate() {
            let (i, j) = (index / forms.p, index % forms.p);
            let product = dot(&forms.coefficient(i)[1..], &forms.coefficient(j)[1..]);
            *value = match latent_variance {
                // Where variances diverge, covariances do not exist.
                f64::INFINITY if i != j => f64::NAN,
                // A coefficient that is known stays known, whatever the noise.
                _ if product == 0.0 && !latent_variance.is_nan() => 0.0,
                _ => latent_variance * product,
            };
        }
    }

    #[inline(always)]
    fn dispersion(&self, cache: &mut QuantileCache) -> Summary {
        match &self.noise {
            Noise::Known { sigma } => cache.summary(&Normal { mean: sigma * sigma, sd: 0.0 }),
            Noise::Conjugate(variance) | Noise::ByGroup(OwnNoise { variance, .. }) => {
                cache.summary(variance)
            }
            Noise::Independent(posterior) => posterior.noise_summary(cache),
            Noise::Improper => Missing::Null.into(),
        }
    }

    fn sampler(&self) -> impl LatentSampler {
        let envelope = match &self.noise {
            Noise::Independent(posterior) => Envelope::new(posterior),
            _ => None,
        };
        Sampler { noise: &self.noise, envelope }
    }
}

/// No fused multiply-add is used, so that every processor rounds alike.
struct Sampler<'a> {
    noise: &'a Noise,
    /// Under the independent prior, unless sigma² is plainly inverse Gamma.
    envelope: Option<Envelope<'a>>,
}

impl LatentSampler for Sampler<'_> {
    #[inline(always)]
    fn draw(&self, rng: &mut Rng, latents: &mut [f64], sigmas: &mut [f64]) {
        let count = sigmas.len();
        random::fill_normal(rng, latents);
        match self.noise {
            Noise::Known { sigma } => sigmas.fill(*sigma),
            Noise::ByGroup(OwnNoise { df, variance, .. }) => {
                draw_sds(InverseGamma { shape: 0.5 * df, rate: 0.5 * df }, rng, sigmas);
                scale_each(latents, sigmas);
                draw_sds(*variance, rng, sigmas);
            }
            Noise::Conjugate(variance) => {
                draw_sds(*variance, rng, sigmas);
                scale_each(latents, sigmas);
            }
            Noise::Independent(posterior) => {
                let shape = posterior.shape;
                match &self.envelope {
                    None => draw_variances(InverseGamma { shape, rate: shape }, rng, sigmas),
                    Some(envelope) => sigmas.fill_with(|| envelope.draw(rng)),
                }
                for (latent, direction) in
                    latents.chunks_exact_mut(count).zip(&posterior.directions)
                {
                    for (value, &variance) in latent.iter_mut().zip(&*sigmas) {
                        let (mean, share) = direction.given(variance.clamp(1e-300, 1e300));
                        *value = mean + share.sqrt() * *value;
                    }
                }
                sigmas.iter_mut().for_each(|value| *value = (*value * posterior.unit).sqrt());
            }
            Noise::Improper => unreachable!("an exact fit has no draws"),
        }
    }
}

#[inline(always)]
fn draw_variances(InverseGamma { shape, rate }: InverseGamma, rng: &mut Rng, out: &mut [f64]) {
    Gamma { shape, rate: 1.0 }.draw(rng, out);
    out.iter_mut().for_each(|value| *value = rate / *value);
}

#[inline(always)]
fn draw_sds(variance: InverseGamma, rng: &mut Rng, out: &mut [f64]) {
    draw_variances(variance, rng, out);
    out.iter_mut().for_each(|value| *value = value.sqrt());
}

/// Multiplies each draw of every latent variable by that draw's scale.
#[inline(always)]
fn scale_each(latents: &mut [f64], scales: &[f64]) {
    for latent in latents.chunks_exact_mut(scales.len()) {
        latent.iter_mut().zip(scales).for_each(|(value, scale)| *value *= scale);
    }
}
