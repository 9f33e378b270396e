//! What any solved model offers, and all that the answers know of it.
//!
//! A group's coefficients are linear [`Forms`] in some *latent* variables: each is a location plus
//! loadings on them. A [`Law`] gives the joint distribution of those variables and the noise.
//! A model with one parameter has a [`PosteriorColumn`] instead, with a distribution in each row.

mod aliases;
mod column;
mod forms;
pub(crate) mod integration;
mod law;
mod leaving_out;
mod solution;
mod status;

pub use aliases::Aliases;
pub use column::{ColumnKind, MaybeMarginal, OneParameter, PosteriorColumn};
pub use forms::Forms;
pub use law::{FormMarginal, LatentSampler, Law};
pub use leaving_out::{FittedRow, LeavesRowsOut, RowRemover};
pub use solution::Solution;
pub use status::Status;

use crate::columns::Missing;
use crate::design::Layout;
use crate::runtime::random::Rng;

/// A regression with a posterior for each of its groups.
pub trait Model: Sync {
    /// The distribution of one group's latent variables and noise.
    type Law: Law;

    /// How a response depends on its linear predictor.
    type Likelihood: Likelihood;

    /// The terms, and whether the first is an intercept.
    fn layout(&self) -> Layout;

    /// The number of groups.
    fn groups(&self) -> usize;

    /// The observations in a group.
    fn observations(&self, group: usize) -> f64;

    /// A rough cost of solving one group, in nanoseconds.
    fn cost(&self) -> usize;

    /// Whether draws include sigma.
    fn has_unknown_noise(&self) -> bool;

    /// Whether [`Law::spherical_noise`] is known for every group that has a posterior.
    fn is_spherical(&self) -> bool;

    /// Whether any group could have [`Aliases`].
    fn may_have_aliases(&self) -> bool;

    /// Does once the work that every task of a sample would otherwise repeat, and gives the
    /// nanoseconds that a draw of the latent variables takes, if that is much.
    fn prepare_draws(&self) -> crate::Result<usize> {
        Ok(0)
    }

    /// Buffers with which one thread solves groups.
    fn solver(&self, detail: Detail) -> impl Solver<Law = Self::Law>;
}

/// How much of each posterior is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Everything.
    Forms,
    /// The status and the noise; [`Solver::forms`] then means nothing.
    Noise,
    /// Whatever [`Solver::criteria`] needs.
    Criteria,
}

/// Solves group after group. Each method takes the number of terms `p`, so that a caller can pass
/// a constant and have the loops unrolled.
pub trait Solver {
    /// As in [`Model`].
    type Law: Law;

    /// The posterior of a group.
    fn solve(&mut self, p: usize, group: usize) -> Solution<Self::Law>;

    /// The forms of the group last solved.
    fn forms(&self, p: usize) -> Forms<'_>;

    /// How well the model fits a group.
    fn criteria(&mut self, p: usize, group: usize) -> Result<Criteria, Missing>;
}

/// Measures by which models of the same rows are compared.
#[derive(Clone, Default)]
pub struct Criteria {
    /// The deviance information criterion (Spiegelhalter et al. 2002): the mean deviance plus `pd`.
    pub dic: Option<f64>,
    /// The effective number of parameters: the mean deviance less the deviance at the means.
    pub pd: Option<f64>,
    /// The log marginal likelihood, if the prior is proper.
    pub log_evidence: Option<f64>,
}

/// The distribution of a response given its linear predictor, whatever the prior.
pub trait Likelihood {
    /// What is left of a `response` after its `fitted` value.
    fn residual(response: f64, fitted: f64) -> f64;

    /// Draws a response of this `precision` into each place of `out`. `parameters` gives each
    /// draw's linear predictor and sigma.
    fn draw(
        parameters: impl Iterator<Item = (f64, f64)>,
        precision: f64,
        rng: &mut Rng,
        out: &mut [f64],
    );
}
