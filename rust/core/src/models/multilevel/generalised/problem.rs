//! A model with its rows, and sets of its parameters.

use std::ops::Range;
use std::sync::Arc;

use super::super::grouping::{Grouping, Standardisation};
use super::kernels::{self, Dispersions, Kernels};
use super::rows::{self, Observation};
use super::{Eight, MAX_COLUMNS, MAX_TERMS, Matrix, ZEROS};
use crate::models::glm::family::{self, Family};
use crate::models::glm::prior::log_dispersion_prior;
use crate::models::glm::rows::{Group, Kept};
use crate::models::glm::{self, Prior};
use crate::numeric::lanes::{LANES, Lanes};
use crate::posterior::integration::Batch;
use crate::runtime::{memory, simd};
use crate::{Error, Result};

/// The fewest rows in a run of levels that are worked on together.
const RUN_ROWS: usize = 512;

/// What a model is, beside its rows.
pub struct Specification {
    /// With its link.
    pub family: &'static dyn Family,
    /// Of the coefficients.
    pub prior: Prior,
    /// Without one, φ is unknown if the family has one, and otherwise 1.
    pub dispersion: Option<f64>,
    /// The varying terms.
    pub grouping: Grouping,
    /// The scale of the prior on each sd.
    pub spread: f64,
    /// What errors call the responses.
    pub names: Vec<String>,
}

/// How one level is integrated.
#[derive(Clone, Copy, Default)]
pub struct Plan {
    /// The effects from which the search for their mode starts.
    pub start: [f64; MAX_COLUMNS],
    /// The largest size of each standardised column.
    pub reach: [f64; MAX_COLUMNS],
    /// Which of the quadratures it takes.
    pub rung: usize,
}

/// One level.
#[derive(Clone, Copy)]
pub struct Level<'a> {
    pub design: Group<'a>,
    pub rows: &'a [Observation],
    pub plan: Plan,
}

/// A posterior, yet to be integrated.
pub struct Problem {
    /// Its `dispersion` is absent only if that is unknown.
    pub specification: Specification,
    pub kept: Arc<Kept>,
    pub kernels: &'static dyn Kernels,
    pub scales: Standardisation,
    /// The number of varying columns.
    pub columns: usize,
    pub observations: Vec<Observation>,
    pub plans: Vec<Plan>,
    /// Consecutive levels.
    pub runs: Vec<Range<usize>>,
    /// What the part of the likelihood that depends on φ alone needs.
    tally: Vec<(f64, f64)>,
}

/// Eight sets of parameters.
#[derive(Clone)]
pub struct Points {
    /// The coefficients, the coordinates of the spreads, and ln φ if that is unknown.
    pub values: Vec<Eight>,
    /// The lower triangular L for which LL' is the covariance of a level's effects.
    pub root: Matrix,
    pub dispersions: Dispersions,
}

impl Problem {
    pub fn new(kept: Arc<Kept>, mut specification: Specification) -> Result<Self> {
        let Specification { family, grouping, prior, spread, dispersion, .. } = &mut specification;
        let (all, columns) = (kept.all(), grouping.columns());
        if prior.mean.len() != all.terms() || all.terms() > MAX_TERMS || columns > MAX_COLUMNS {
            return Err(Error::Size("the prior or the varying terms do not fit the model"));
        }
        memory::require(all.len(), 8, || format!("{} rows", all.len()))?;
        *dispersion = dispersion.or((!family.kind().has_dispersion()).then_some(1.0));
        let moments = rows::varying_moments(&kept, grouping);
        let scales = Standardisation::new(grouping, &moments, all.observations(), *spread);
        let observations = rows::observations(&kept, grouping, &scales);

        let (mut plans, mut runs) = (Vec::new(), Vec::new());
        let (mut first_level, mut first_row, mut end) = (0, 0, 0);
        for size in kept.sizes() {
            let mut plan = Plan { rung: 1, ..Plan::default() };
            for row in &observations[end..end + size] {
                plan.reach = std::array::from_fn(|own| plan.reach[own].max(row.varying[own].abs()));
            }
            plans.push(plan);
            end += size;
            if end >= first_row + RUN_ROWS || plans.len() == kept.groups() {
                runs.push(first_level..plans.len());
                (first_level, first_row) = (plans.len(), end);
            }
        }
        let (kernels, tally) = (kernels::of(family.kind(), &grouping.terms), Vec::new());
        let mut problem = Self {
            specification,
            kept,
            kernels,
            scales,
            columns,
            observations,
            plans,
            runs,
            tally,
        };
        problem.tally = problem.without_effects().tally();
        Ok(problem)
    }

    /// The GLM of all the rows.
    pub fn without_effects(&self) -> glm::Problem<'_> {
        let Specification { family, prior, dispersion, .. } = &self.specification;
        glm::Problem { rows: self.kept.all(), family: *family, prior, dispersion: *dispersion }
    }

    /// The number of fixed terms.
    pub fn terms(&self) -> usize {
        self.kept.layout().terms
    }

    /// The number of parameters.
    pub fn dimensions(&self) -> usize {
        let Specification { grouping, dispersion, .. } = &self.specification;
        self.terms() + grouping.coordinates() + usize::from(dispersion.is_none())
    }

    pub fn levels(&self) -> usize {
        self.plans.len()
    }

    /// A level; past the last, one that has no rows.
    #[inline(always)]
    pub fn level(&self, level: usize) -> Level<'_> {
        let design = self.kept.group(level.min(self.levels()));
        let rows = &self.observations[design.start()..][..design.len()];
        Level { design, rows, plan: self.plans.get(level).copied().unwrap_or_default() }
    }

    /// What the log-likelihood is divided by: φ in a quasi family, and otherwise 1.
    pub fn divisor(&self) -> f64 {
        let Specification { family, dispersion, .. } = &self.specification;
        dispersion.filter(|_| !family.kind().has_dispersion()).unwrap_or(1.0)
    }

    /// Up to eight row-major sets of parameters. Spare lanes repeat them.
    pub fn points_of(&self, rows: &[f64]) -> Points {
        let d = self.dimensions();
        let value = |axis: usize| Eight::from_fn(|lane| rows[lane * d % rows.len() + axis]);
        self.points((0..d).map(value).collect())
    }

    pub fn points(&self, values: Vec<Eight>) -> Points {
        let (k, mut root) = (self.columns, [ZEROS; MAX_COLUMNS]);
        for lane in 0..LANES {
            let own = self.root_at(&lane_of(&values[self.terms()..], lane));
            (0..k * k).for_each(|entry| root[entry / k][entry % k].0[lane] = own[entry]);
        }
        let known = self.specification.dispersion.map(|own| Eight::splat(own.ln()));
        let logs = known.unwrap_or(values[values.len() - 1]);
        let inverses = Lanes(logs.0.map(|log| (-log).exp()));
        Points { values, root, dispersions: Dispersions { inverses, logs } }
    }

    /// The row-major L at these `coordinates` of the spreads.
    pub fn root_at(&self, coordinates: &[f64]) -> [f64; MAX_COLUMNS * MAX_COLUMNS] {
        let mut root = [0.0; MAX_COLUMNS * MAX_COLUMNS];
        self.specification.grouping.root(coordinates, &mut root);
        root
    }

    /// The part of the log-likelihood that depends on φ alone.
    pub fn dispersion_terms(&self, points: &Points) -> Eight {
        if self.tally.is_empty() {
            return Eight::ZERO;
        }
        let logs = Batch::from_fn(|lane| points.dispersions.logs.0[lane % LANES]);
        let dispersions = family::Dispersions::from_logs(logs);
        let terms = self.specification.family.dispersion_terms(&self.tally, &dispersions);
        Eight::from_fn(|lane| terms.0[lane])
    }

    /// The log of the prior density, but for the grouping's constant.
    pub fn log_prior(&self, points: &Points) -> Eight {
        /// Beyond this the prior alone leaves nothing, and powers of a scale would overflow.
        const EXTREME: f64 = 60.0;
        let Specification { prior, grouping, dispersion, .. } = &self.specification;
        let (coefficients, others) = points.values.split_at(self.terms());
        let gap = |(&own, &mean): (&Eight, &f64)| own - Eight::splat(mean);
        let mut gaps: Vec<Eight> = coefficients.iter().zip(&prior.mean).map(gap).collect();
        simd::dispatch(
            #[inline(always)]
            || prior.root.apply_lanes(&mut gaps),
        );
        let squares = Lanes::dot(&gaps, &gaps);
        Eight::from_fn(|lane| {
            let own = lane_of(others, lane);
            if own.iter().any(|value| value.abs() > EXTREME) {
                return f64::NEG_INFINITY;
            }
            let unknown = || log_dispersion_prior(own[own.len() - 1]);
            prior.log_peak - 0.5 * squares.0[lane]
                + grouping.log_prior(&own)
                + dispersion.map_or_else(unknown, |_| 0.0)
        })
    }
}

/// One lane of each of the `values`.
pub fn lane_of(values: &[Eight], lane: usize) -> Vec<f64> {
    values.iter().map(|own| own.0[lane]).collect()
}
