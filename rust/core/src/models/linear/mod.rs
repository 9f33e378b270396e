//! The Normal linear model, solved from its sufficient [`Stats`].

mod criteria;
mod g_prior;
mod independent;
mod independent_noise;
mod law;
mod leaving_out;
mod memo;
mod own_noise;
mod prior;
mod solver;
mod spline;
mod varying_prior;

pub use g_prior::{GPrior, GPriorSettings, Strength};
pub use law::LinearLaw;
pub use memo::Memo;
pub use prior::{Gaussian, Prior, PriorKind, PriorValues};
pub use spline::PiecewiseCubic;
pub use varying_prior::{VaryingValue, summaries_under_varying_prior};

use crate::design::Layout;
use crate::posterior::{Detail, LeavesRowsOut, Likelihood, Model, RowRemover, Solver};
use crate::runtime::random::{self, Rng};
use crate::stats::Stats;
use crate::{Error, Result};
use leaving_out::Remover;
use solver::LinearSolver;

/// A posterior for each group. Solving one usually costs about as much as fetching it, so none is
/// stored without a [`Memo`].
#[derive(Clone, Copy)]
pub struct LinearModel<'a> {
    stats: &'a Stats,
    prior: &'a Prior,
    memo: Option<&'a Memo>,
}

impl<'a> LinearModel<'a> {
    /// The prior must have as many terms as the statistics.
    pub fn new(stats: &'a Stats, prior: &'a Prior) -> Result<Self> {
        if prior.terms().is_some_and(|terms| terms != stats.layout().terms) {
            return Err(Error::Size("the prior and the model differ in their number of terms"));
        }
        Ok(Self { stats, prior, memo: None })
    }

    /// The `memo` must have been made for these groups and this prior.
    pub fn with_memo(self, memo: Option<&'a Memo>) -> Self {
        Self { memo, ..self }
    }
}

impl LeavesRowsOut for LinearModel<'_> {
    fn remover(&self) -> impl RowRemover<LinearLaw> {
        Remover::new(self.stats, LinearSolver::new(self.stats, self.prior, None, Detail::Forms))
    }
}

impl Model for LinearModel<'_> {
    type Law = LinearLaw;
    type Likelihood = NormalLikelihood;

    fn layout(&self) -> Layout {
        self.stats.layout()
    }

    fn groups(&self) -> usize {
        self.stats.groups()
    }

    #[inline(always)]
    fn observations(&self, group: usize) -> f64 {
        self.stats.group(group).n
    }

    fn cost(&self) -> usize {
        let p = self.layout().terms;
        match self.prior {
            Prior::Independent { .. } => 10_000 * p + 10 * p.pow(3),
            _ => 20 + 10 * p * p + p.pow(3),
        }
    }

    fn has_unknown_noise(&self) -> bool {
        !matches!(self.prior, Prior::KnownNoise { .. })
    }

    fn is_spherical(&self) -> bool {
        !matches!(self.prior, Prior::Independent { .. })
    }

    fn may_have_aliases(&self) -> bool {
        matches!(self.prior, Prior::Flat)
    }

    fn solver(&self, detail: Detail) -> impl Solver<Law = LinearLaw> {
        LinearSolver::new(self.stats, self.prior, self.memo, detail)
    }
}

/// y ~ N(linear predictor, sigma² / precision).
pub struct NormalLikelihood;

impl Likelihood for NormalLikelihood {
    #[inline(always)]
    fn residual(response: f64, fitted: f64) -> f64 {
        response - fitted
    }

    #[inline(always)]
    fn draw(
        parameters: impl Iterator<Item = (f64, f64)>,
        precision: f64,
        rng: &mut Rng,
        out: &mut [f64],
    ) {
        random::fill_normal(rng, out);
        let scale = 1.0 / precision.sqrt();
        for (value, (predictor, sigma)) in out.iter_mut().zip(parameters) {
            *value = predictor + sigma * scale * *value;
        }
    }
}
