//! Generalised linear models with effects that vary by one grouping.
//!
//! Given the *parameters* (the coefficients, the coordinates of the spreads, and ln φ if that is
//! unknown) the levels are independent, and each is integrated by a `quadrature` of its own. That
//! gives the `density` of the parameters, which is integrated from its `peak`, in `coordinates` in
//! which it is nearly Normal. Answers about a level come from `particles`, drawn at tiers of
//! `nodes` that double in number until two tiers agree. Eight sets of parameters go side by side.

mod averages;
mod coordinates;
mod criteria;
mod density;
mod draws;
mod drift;
mod effects;
mod estimate;
mod fixed;
mod kernels;
mod nodes;
mod odds;
mod particles;
mod peak;
mod problem;
mod quadrature;
mod responses;
mod rows;

pub use problem::Specification;
pub use rows::{gathered, varying_moments};

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use super::Progress;
use super::integration::{Cloud, Evaluation, Peak};
use crate::models::glm::rows::Kept;
use crate::numeric::lanes::{LANES, Lanes};
use crate::{Error, Result};
use coordinates::Coordinates;
use criteria::Assessment;
use nodes::Tiers;
use particles::Topic;
use problem::Problem;

/// The most columns that may vary.
pub const MAX_COLUMNS: usize = 3;

/// The most fixed terms. With more, the density of a proposal would underflow.
pub const MAX_TERMS: usize = 300;

/// The largest sd, over the posterior, of the error that the quadratures leave in the log density.
/// It moves no mean by more than so many sds.
const QUADRATURE_ERROR: f64 = 0.008;

/// The times that the quadratures may be refined and the parameters integrated anew.
const MAX_REFINEMENTS: i32 = 5;

/// The most coordinates that are added to a cloud at once. One that needs more is hopeless.
const MAX_FLOATS: usize = 1 << 24;

/// The sd from which the coordinate of a spread, or ln φ, is far from Normal.
const WIDE: f64 = 0.1;

/// The time that is spent on points whether or not they seem needed.
const SPARE_NANOSECONDS: usize = 100_000_000;

/// The largest share of the points at which the density may fail to be found.
const MOST_FAILURES: f64 = 0.01;

/// A number for each of eight sets of parameters.
type Eight = Lanes<LANES>;

/// One for each varying column, and zeros after them.
type Vector = [Eight; MAX_COLUMNS];

/// By row.
type Matrix = [Vector; MAX_COLUMNS];

const ZEROS: Vector = [Eight::ZERO; MAX_COLUMNS];

/// The posterior of a generalised multilevel model.
pub struct Generalised {
    problem: Problem,
    coordinates: Coordinates,
    /// Its points are in those coordinates.
    cloud: Cloud,
    tiers: Tiers,
    /// The tier from which each topic's answers are taken, once that is known.
    first_tiers: Mutex<HashMap<Topic, usize>>,
    /// For each tier, once they are needed.
    deviates: Vec<OnceLock<Vec<Eight>>>,
    assessment: OnceLock<Assessment>,
}

impl Generalised {
    /// `kept` are finite rows from [`gathered`], with a group for each level.
    pub fn new(kept: Arc<Kept>, specification: Specification, progress: Progress) -> Result<Self> {
        let mut problem = Problem::new(kept, specification)?;
        let mut peak = peak::rough(&mut problem, progress)?;
        let mut probes = vec![peak.probes(&problem)];
        for refinement in 0..MAX_REFINEMENTS {
            let total_error = 12.0 * QUADRATURE_ERROR * 0.2f64.powi(refinement);
            problem.refine(&probes, total_error / problem.levels() as f64)?;
            peak = peak.climbed(&mut problem, 1, progress)?;
            let (coordinates, start) = Coordinates::new(&mut problem, &peak)?;
            let cloud = integrated(&problem, &coordinates, &start, progress)?;
            let tiers = Tiers::new(&problem, &coordinates, &cloud)?;
            probes = tiers.typical(&problem);
            if problem.quadrature_error(&probes)? <= QUADRATURE_ERROR {
                let (first_tiers, assessment) = Default::default();
                let deviates = vec![OnceLock::new(); tiers.top() + 1];
                return Ok(Self {
                    problem,
                    coordinates,
                    cloud,
                    tiers,
                    first_tiers,
                    deviates,
                    assessment,
                });
            }
        }
        Err(not_converged())
    }
}

/// The cloud of the parameters, in these `coordinates`.
fn integrated(
    problem: &Problem,
    coordinates: &Coordinates,
    start: &Peak,
    progress: Progress,
) -> Result<Cloud> {
    let (mut tried, mut failed) = (0, 0);
    let evaluate = &mut |points: &[f64]| {
        if points.len() > MAX_FLOATS {
            return Err(not_converged());
        }
        let values = coordinates.log_densities(problem, points, progress)?;
        tried += values.len();
        failed += values.iter().filter(|own| own.is_infinite()).count();
        let evaluation = |log_density| Evaluation { log_density, log_scale: 0.0 };
        Ok(values.into_iter().map(evaluation).collect())
    };
    // A few points can miss the tail of a wide spread, and so hide what the proposal has wrong there.
    let is_wide = (problem.terms()..problem.dimensions())
        .any(|axis| start.covariance[(axis, axis)] > WIDE * WIDE);
    let cost = problem.cost() / LANES;
    let fewest = (SPARE_NANOSECONDS / cost).clamp(if is_wide { 256 } else { 16 }, 8192);
    let cloud = Cloud::around(evaluate, start, cost, fewest, f64::INFINITY)?;
    // A point at which some level has no mode counts for nothing, which is right only far out.
    (failed as f64 <= MOST_FAILURES * tried as f64).then_some(cloud).ok_or_else(not_converged)
}

fn not_converged() -> Error {
    Error::Model(
        "the posterior could not be integrated to the stated accuracy; use a narrower prior, fewer \
         terms or a smaller spread"
            .into(),
    )
}
