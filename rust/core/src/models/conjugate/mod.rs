//! Models of one mean, proportion or rate, whose posteriors have closed forms.
//!
//! A new one is an impl of [`Conjugate`] and a line in [`Family::named`].

mod aggregates;
mod batch;
mod counts;
mod family;
mod normal;
mod overdispersed;
mod predictive;
mod rows;
mod running;
mod weighted;

pub use aggregates::{Aggregates, Centre, Covariances, Spread};
pub use counts::{Binomial, GammaResponse, Poisson};
pub use family::{Family, ParameterSource};
pub use normal::{Flat, KnownNoise, NormalGammaPrior, UnknownNoise};
pub use overdispersed::{OverdispersedBinomial, OverdispersedPoisson};
pub use predictive::Predictive;
pub use rows::RowChecks;
pub use running::{Readings, Times};
pub use weighted::WeightedRows;

use crate::dist::Parameters;
use crate::posterior::OneParameter;
use crate::stats::Totals;

/// A prior whose posterior under the likelihood `L` has a closed form.
pub trait Conjugate<L: Parameters>: Parameters {
    /// The form of that posterior.
    type Posterior: OneParameter;

    /// Whether rows are Normal, and so are summed up by a weighted mean rather than by totals.
    const IS_NORMAL: bool;

    /// The posterior, or `None` if it is improper. Inputs are within their domains; if one is not
    /// finite, the result is not used.
    fn update(self, likelihood: L, data: &Totals) -> Option<Self::Posterior>;

    /// The distribution of one more row after `data`, if there is one. Its `size` is its weight,
    /// trials or exposure, and is positive.
    fn predict(self, likelihood: L, data: &Totals, size: f64) -> Option<Predictive>;
}
