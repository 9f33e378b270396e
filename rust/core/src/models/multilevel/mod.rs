//! Multilevel linear models, with the spreads of their group effects integrated out.
//!
//! Rows are summed once into [`CrossProducts`]. Given the spreads, the model is the conjugate
//! update: a `plan` says in which order to eliminate the effects from its `system` of equations,
//! and that gives the `density` of the spreads. Their `integration` yields a cloud of points, which
//! describes them, and a few `nodes`, over which every other answer is a `mixture` of t's.

mod baseline;
mod cells;
mod combination;
mod conditional;
mod conflict;
mod criteria;
mod dense;
mod density;
mod draws;
mod effects;
mod elimination;
mod equations;
mod fixed;
mod gather;
pub mod generalised;
mod grouping;
mod integration;
mod leading;
mod mixture;
mod nodes;
mod noise;
mod plan;
mod products;
mod residuals;
mod rows;
mod spreads;
mod system;
mod tilting;

pub use cells::{Cells, KeyLevels};
pub use combination::UNSEEN;
pub use effects::Effect;
pub use equations::MAX_SPREADS;
pub use gather::Batch;
pub use grouping::{Grouping, Moments, Spread};
pub use products::{CrossProducts, Pair, Structure};
pub use rows::{PlacedRows, Placement};

use std::sync::{Arc, OnceLock};

use faer::Mat;

use crate::Result;
use crate::models::linear::Prior;
use crate::posterior::Criteria;
use crate::stats::Stats;
use combination::Evaluator;
use density::Density;
use equations::{Equations, Parts};
use integration::Cloud;
use nodes::Nodes;
use noise::LevelNoise;
use system::{System, Weighting};

/// Is told on the calling thread that the model has been solved so many more times, and may stop it.
pub type Progress<'a> = &'a dyn Fn(usize) -> Result<()>;

/// The posterior of a multilevel model.
pub struct Multilevel {
    parts: Parts,
    /// Its rows are weighted by the noise of their level.
    system: System,
    cloud: Cloud,
    nodes: Nodes,
    noise: Option<LevelNoise>,
    criteria: OnceLock<Criteria>,
    /// For each node, the Cholesky factor of the covariance of the latent variables.
    latent_roots: OnceLock<Vec<Mat<f64>>>,
}

impl Multilevel {
    /// `stats` are those of the fixed terms, with a group for each level of the noise or else just
    /// one. Each sd's prior has the scale `spread` times sigma.
    pub fn new(
        products: Arc<CrossProducts>,
        stats: Stats,
        prior: &Prior,
        spread: f64,
        progress: Progress,
    ) -> Result<Self> {
        let parts = Parts::new(products, stats, prior, spread)?;
        let weights = vec![Weighting::by(1.0); parts.stats.groups()];
        let shared = Self::solve(parts, &weights, progress)?;
        match shared.parts.products.structure.noise {
            Some(key) => shared.with_noise_by(key, progress),
            None => Ok(shared),
        }
    }

    /// The posterior when the rows of each level of the noise have its entry in `weights`.
    fn solve(parts: Parts, weights: &[Weighting], progress: Progress) -> Result<Self> {
        let system = parts.system(weights);
        let equations = parts.equations(&system);
        let mut density = Density::new(&parts, equations, progress);
        let evaluate = &mut |points: &[f64]| density.evaluate(points);
        let rough = parts.rough_spreads();
        let explained = |error| conflict::explained(error, &rough);
        let cloud = Cloud::new(evaluate, rough.clone(), parts.cost, equations.sigma.df())
            .map_err(explained)?;
        conflict::require_one_peak(evaluate, &cloud, &rough)?;
        let nodes = Nodes::choose(&parts, equations, &cloud, progress).map_err(explained)?;
        Ok(Self {
            parts,
            system,
            cloud,
            nodes,
            noise: None,
            criteria: OnceLock::new(),
            latent_roots: OnceLock::new(),
        })
    }

    fn equations(&self) -> Equations<'_> {
        self.parts.equations(&self.system)
    }

    fn evaluator(&self) -> Evaluator<'_> {
        Evaluator::new(self.equations(), &self.nodes.leadings, &self.nodes.conditionals)
    }

    /// A rough cost of one combination's summary, in nanoseconds.
    fn combination_cost(&self) -> usize {
        self.nodes.weights.len() * (15 + self.parts.plan.reach().pow(2) / 8)
    }
}
