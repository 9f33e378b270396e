//! The Normal linear model, solved from its sufficient [`Stats`].

mod criteria;
mod g_prior;
mod independent;
mod independent_noise;
mod law;
mod own_noise;
mod prior;
mod solver;
mod varying_prior;

pub use g_prior::{GPrior, GPriorSettings, Strength};
pub use law::LinearLaw;
pub use prior::{Gaussian, Prior, PriorKind, PriorValues};
pub use varying_prior::{VaryingValue, summaries_under_varying_prior};

use crate::design::Layout;
use crate::posterior::{Detail, Likelihood, Model, Solver};
use crate::runtime::random::{self, Rng};
use crate::stats::Stats;
use crate::{Error, Result};
use solver::LinearSolver;

/// A posterior for each group. None is stored: solving one costs about as much as fetching it.
#[derive(Clone, Copy)]
pub struct LinearModel<'a> {
    stats: &'a Stats,
    prior: &'a Prior,
}

impl<'a> LinearModel<'a> {
    /// The prior must have as many terms as the statistics.
    pub fn new(stats: &'a Stats, prior: &'a Prior) -> Result<Self> {
        if prior.terms().is_some_and(|terms| terms != stats.layout().terms) {
            return Err(Error::Size("the prior and the model differ in their number of terms"));
        }
        Ok(Self { stats, prior })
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
        LinearSolver::new(self.stats, self.prior, detail)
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
