//! The joint distribution of one group's latent variables and noise.

use super::Forms;
use crate::dist::{Component, Distribution, Marginal, Mixture, QuantileCache, Summary};
use crate::runtime::random::Rng;

/// What a model knows of a group beyond its [`Forms`]. A `form` is a location and then loadings.
pub trait Law: Send + Sync {
    /// False after an exact fit, which has estimates and nothing else.
    fn is_proper(&self) -> bool;

    /// The distribution of `form` plus independent noise of variance `extra` times sigma². A
    /// mixture keeps its parts in `components`.
    fn marginal<'a>(
        &self,
        form: &[f64],
        extra: f64,
        components: &'a mut Vec<Component>,
    ) -> FormMarginal<'a>;

    /// sigma² over the variance of one latent variable, if those are spherical about zero. A form
    /// then matters only by its location and the length of its loadings.
    fn spherical_noise(&self) -> Option<f64>;

    /// The distribution of one latent variable, if every marginal is a shifted and stretched copy
    /// of it; `with_noise`, also those that have extra noise.
    fn unit_marginal(&self, with_noise: bool) -> Option<Marginal>;

    /// The centre of `form`, and its variance given sigma as a share of sigma².
    fn centre_and_leverage(&self, form: &[f64]) -> (f64, f64);

    /// The mean square by which residuals are standardised.
    fn residual_variance(&self) -> f64;

    /// Writes the row-major covariance of the coefficients, with NaN where it does not exist.
    fn covariance(&self, forms: Forms, out: &mut [f64]);

    /// The summary of sigma².
    fn dispersion(&self, cache: &mut QuantileCache) -> Summary;

    /// What draws from it, once it is known to be proper.
    fn sampler(&self) -> impl LatentSampler;
}

/// Draws independently from a [`Law`].
pub trait LatentSampler {
    /// Writes a draw of sigma to each place of `sigmas`, and as many draws of each latent variable
    /// in turn to `latents`.
    fn draw(&self, rng: &mut Rng, latents: &mut [f64], sigmas: &mut [f64]);
}

/// The distribution of a linear form.
pub enum FormMarginal<'a> {
    /// In closed form.
    Simple(Marginal),
    /// A mixture over sigma.
    Mixture(Mixture<'a>),
    /// Of a kind that only its model knows.
    Other(Box<dyn Distribution + 'a>),
    /// An estimate with no distribution around it.
    Estimate(f64),
}

impl FormMarginal<'_> {
    /// Its moments, and the interval that `cache` holds.
    #[inline(always)]
    pub fn summary(&self, cache: &mut QuantileCache) -> Summary {
        match self {
            Self::Simple(marginal) => cache.summary(marginal),
            Self::Mixture(mixture) => cache.summary(mixture),
            Self::Other(other) => cache.summary(&**other),
            Self::Estimate(estimate) => Summary::of_estimate(*estimate),
        }
    }

    /// The distribution, if there is one.
    pub fn distribution(&self) -> Option<&dyn Distribution> {
        match self {
            Self::Simple(marginal) => Some(marginal),
            Self::Mixture(mixture) => Some(mixture),
            Self::Other(other) => Some(&**other),
            Self::Estimate(_) => None,
        }
    }
}
