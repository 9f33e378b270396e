//! One-parameter conjugate models. A new family is a file here and an entry in [`FAMILIES`].

mod batch;
mod beta_binomial;
mod flat;
mod gamma_gamma;
mod gamma_poisson;
mod normal_gamma;
mod normal_normal;
mod weighted;

pub use batch::{Batch, Spread};
pub use beta_binomial::BetaBinomial;
pub use flat::Flat;
pub use gamma_gamma::GammaGamma;
pub use gamma_poisson::GammaPoisson;
pub use normal_gamma::NormalGamma;
pub use normal_normal::NormalNormal;
pub use weighted::WeightedRows;

use crate::columns::Domain;
use crate::columns::table::Sink;
use crate::dist::{Describer, Marginal};
use crate::stats::Totals;

pub const FAMILIES: [&dyn Conjugate; 6] =
    [&NormalGamma, &Flat, &BetaBinomial, &GammaPoisson, &GammaGamma, &NormalNormal];

/// A posterior's own parameters, in the order of [`Conjugate::posterior`]; the rest are zero.
pub type Parameters = [f64; 4];

/// A parameter's name and the values it may take.
pub type Parameter = (&'static str, Domain);

/// A prior and a likelihood whose posterior has a closed form.
pub trait Conjugate: Sync {
    fn name(&self) -> &'static str;

    fn prior(&self) -> &'static [Parameter];

    /// Any that are also in [`SUMMARY_FIELDS`] come last.
    fn posterior(&self) -> &'static [Parameter];

    /// The posterior, or `None` if it is improper. Inputs are within their domains; if one is not
    /// finite, the result is not used.
    fn update(&self, prior: &[f64], data: &Totals) -> Option<Parameters>;

    /// The distribution of the mean, proportion or rate.
    fn marginal(&self, parameters: &Parameters) -> Marginal;

    /// Whether these parameters give an estimate but no distribution, as those of equal rows do.
    #[inline(always)]
    fn is_degenerate(&self, _parameters: &Parameters) -> bool {
        false
    }

    /// Pushes a row for each group: [`SUMMARY_FIELDS`], and then the posterior's parameters.
    fn describe(&self, batch: &Batch, describer: &mut Describer, sink: &mut Sink) {
        crate::runtime::simd::dispatch(
            #[inline(always)]
            || batch.describe(self, describer, sink),
        );
    }
}

pub fn family_named(name: &str) -> Option<&'static dyn Conjugate> {
    FAMILIES.into_iter().find(|family| family.name() == name)
}

/// The family whose posterior column has exactly these fields.
pub fn family_with_fields(fields: &[&str]) -> Option<&'static dyn Conjugate> {
    let is_own = |name: &str| !SUMMARY_FIELDS.contains(&name);
    FAMILIES.into_iter().find(|family| {
        let names = || family.posterior().iter().map(|(name, _)| *name);
        names().chain(SUMMARY_FIELDS).all(|name| fields.contains(&name))
            && fields.iter().all(|field| !is_own(field) || names().any(|name| name == *field))
    })
}

/// The fields that every posterior column starts with.
pub const SUMMARY_FIELDS: [&str; 5] = ["n", "mean", "sd", "lower", "upper"];
