//! The distributions that posteriors take, with tails and quantiles good to the last few digits.

mod beta;
mod cache;
mod cells;
mod curve;
mod gamma;
mod inverse_gamma;
mod marginal;
mod mixture;
mod normal;
mod normal_gamma;
mod parameters;
mod posterior;
mod probability;
mod quantile;
mod student;
mod tabulated;

pub use beta::Beta;
pub(crate) use cache::with_few_digits;
pub use cache::{QuantileCache, Shapes, Summary};
pub(crate) use cells::degree_seven;
pub(crate) use curve::{Axis, Curve, Precision, standard_normal};
pub use gamma::Gamma;
pub use inverse_gamma::InverseGamma;
pub use marginal::Marginal;
pub use mixture::{Component, Mixture};
pub use normal::Normal;
pub use normal_gamma::NormalGamma;
pub(crate) use parameters::parameters;
pub use parameters::{Parameter, Parameters};
pub use posterior::Posterior;
pub use probability::{Probability, Tails};
pub use student::StudentT;
pub use tabulated::Tabulated;

use crate::runtime::random::Rng;

/// A continuous distribution.
pub trait Distribution {
    /// Infinite if it diverges, and `None` if it is undefined.
    fn mean(&self) -> Option<f64>;

    /// The standard deviation, likewise.
    fn sd(&self) -> Option<f64>;

    /// The probabilities on each side of `x`.
    fn tails(&self, x: f64) -> Tails;

    /// The probability density at `x`.
    fn density(&self, x: f64) -> f64;

    /// What [`Self::standard_quantile`] depends on, if it is worth caching.
    fn shapes(&self) -> Option<Shapes>;

    /// The quantile before location and scale are applied, which is the expensive part. It is
    /// `None` if the search for it fails.
    fn standard_quantile(&self, probability: Probability) -> Option<f64>;

    /// Applies the location and scale to a standard value.
    #[inline(always)]
    fn rescale(&self, standard: f64) -> f64 {
        standard
    }

    /// The value with this `probability` below it.
    #[inline(always)]
    fn quantile(&self, probability: Probability) -> Option<f64> {
        self.standard_quantile(probability).map(|standard| self.rescale(standard))
    }
}

/// Fills `out` from `source`, or with NaN if its parameters were refused.
fn fill<D: rand_distr::Distribution<f64>, E>(
    source: Result<D, E>,
    rng: &mut Rng,
    out: &mut [f64],
    transform: impl Fn(f64) -> f64,
) {
    match source {
        Ok(source) => out.fill_with(|| transform(source.sample(rng))),
        Err(_) => out.fill(f64::NAN),
    }
}
