//! Generalised linear models with a Normal prior: binomial, Poisson, Gamma and negative binomial.
//!
//! There is no closed form, so each group goes to the cheapest method that can vouch for itself:
//! a series about the mode ([`expansion`]) if it has many rows, a [`grid`] if it has few
//! terms, and otherwise weighted points.
//! A group's [`Brief`] is worked out once and kept. An [`Inquiry`] answers all that goes beyond it.

mod averages;
mod brief;
mod criteria;
mod density;
mod expansion;
pub mod family;
mod folding;
mod gram;
mod grid;
mod inquiry;
mod law;
mod memory;
mod mode;
pub mod predictive;
pub mod prior;
mod profile;
mod responses;
pub mod rows;
pub(crate) mod shape;

use std::sync::Arc;

pub use law::{GlmModel, LinearPredictor};
pub use prior::{DefaultPrior, Prior};
pub use responses::RowQuestion;

use crate::posterior::Status;
use crate::runtime::parallel;
use crate::{Error, Result};
use brief::Brief;
use family::Family;
use grid::QuickGrids;
use inquiry::Inquiry;
use memory::Memory;
use rows::{Group, Kept};

/// A group with no more rows goes to a quick grid at once, if it suits one.
const SMALL: usize = 150;

/// A group with no more rows goes to one if its series is not accurate.
const MIDDLING: usize = 4096;

/// One posterior, yet to be solved.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub rows: Group<'a>,
    pub family: &'a dyn Family,
    pub prior: &'a Prior,
    /// φ, if it is known.
    pub dispersion: Option<f64>,
}

/// Why a group has no posterior.
#[derive(Clone)]
pub(crate) struct Failure {
    status: Status,
    /// The coefficients of an exact fit.
    estimates: Box<[f64]>,
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self { status, estimates: Box::default() }
    }
}

/// What every choice of groups from one fit shares.
struct Whole {
    kept: Arc<Kept>,
    family: &'static dyn Family,
    prior: Prior,
    dispersion: Option<f64>,
    memory: Memory,
}

/// A GLM for each of some groups. Each is solved when it is first asked about.
#[derive(Clone)]
pub struct Glm {
    whole: Arc<Whole>,
    /// The group of the kept rows that each stands for, if not that of the same number.
    chosen: Option<Vec<u32>>,
}

impl Glm {
    /// Without a `dispersion`, φ is unknown if the family has one, and otherwise 1.
    pub fn new(
        kept: Arc<Kept>,
        family: &'static dyn Family,
        prior: Prior,
        dispersion: Option<f64>,
    ) -> Result<Self> {
        let (groups, p) = (kept.groups(), kept.layout().terms);
        if prior.mean.len() != p {
            return Err(Error::Size("the prior and the model differ in their number of terms"));
        }
        crate::runtime::memory::require(groups, brief::floats(p), || {
            format!("{groups} groups of {p} terms")
        })?;
        // A pass over many rows holds a matrix for each of its parts, and more of them if it is wide.
        let largest = kept.sizes().max().unwrap_or_default();
        let matrices =
            48 + (largest / rows::BLOCK).min(largest.saturating_mul(p * p) / 500_000_000);
        crate::runtime::memory::require(matrices, p * p, || {
            format!("{largest} rows of {p} terms")
        })?;
        let dispersion = dispersion.or((!family.kind().has_dispersion()).then_some(1.0));
        let whole = Whole { kept, family, prior, dispersion, memory: Memory::new(groups) };
        Ok(Self { whole: Arc::new(whole), chosen: None })
    }

    /// These groups in this order, which share what is solved with this. `None` has no rows.
    pub fn take(&self, groups: impl Iterator<Item = Option<u32>>) -> Result<Self> {
        let source = |group: Option<u32>| match group {
            None => Ok(self.whole.kept.groups() as u32),
            Some(group) if (group as usize) < self.groups() => {
                Ok(self.source(group as usize) as u32)
            }
            Some(_) => Err(Error::Size("the model has no such group")),
        };
        Ok(Self {
            whole: self.whole.clone(),
            chosen: Some(groups.map(source).collect::<Result<_>>()?),
        })
    }

    /// The number of groups.
    pub fn groups(&self) -> usize {
        self.chosen.as_ref().map_or(self.whole.kept.groups(), Vec::len)
    }

    /// The observations in a group.
    pub fn observations(&self, group: usize) -> f64 {
        self.problem(group).rows.observations()
    }

    /// A group's status if it is solved, and otherwise only whether it holds NaN or infinity.
    pub fn known_status(&self, group: usize) -> Status {
        if self.slot(group).is_solved() {
            return self.brief(group).map_or_else(|failure| failure.status, |_| Status::Ok);
        }
        self.problem(group).rows.first_not_finite().map_or(Status::Ok, Status::NotFinite)
    }

    /// Solves the groups that are not solved yet. Quantiles are checked as far out as the ends of
    /// the interval at `level`.
    pub fn solved(&self, level: f64) -> Result<GlmModel<'_>> {
        let model = GlmModel::new(self, level)?;
        let unsolved: Vec<usize> =
            (0..self.groups()).filter(|&group| !self.slot(group).is_solved()).collect();
        // Grids take small groups several at a time, so a task has enough of those to fill them.
        let rows: usize = unsolved.iter().map(|&group| self.problem(group).rows.len()).sum();
        let fewest = if rows <= SMALL * unsolved.len() { 8 } else { 1 };
        let size = unsolved.len().div_ceil(16 * parallel::threads()).clamp(fewest, 2048);
        parallel::map(unsolved.chunks(size).collect(), |groups| self.solve(groups))?;
        Ok(model)
    }

    fn solve(&self, groups: &[usize]) -> Result<()> {
        let mut quick = QuickGrids::default();
        for &group in groups {
            let problem = self.problem(group);
            if quick.offer(group, problem, SMALL) {
                continue;
            }
            let is_put_off = || quick.offer(group, problem, MIDDLING);
            if let Some(solved) = problem.solve_unless(is_put_off).transpose() {
                self.slot(group).settle(solved)?;
            }
        }
        quick.solve(|group, brief| self.slot(group).keep(brief))?;
        let rest = groups.iter().filter(|&&group| !self.slot(group).is_solved());
        parallel::map(rest.collect(), |&group| self.slot(group).solve(&self.problem(group)))
            .map(drop)
    }

    /// The first group's mode at a dispersion, with the row-major inverse of its curvature there.
    pub fn mode(&self) -> Option<(Vec<f64>, Vec<f64>)> {
        let problem = self.problem(0);
        let dispersion = family::Dispersion::new(problem.dispersion?);
        // A second search takes the curvature at the mode itself, and not a step before it.
        let first = problem.mode(dispersion, None)?.ellipsoid;
        let found = problem.mode(dispersion, Some(&first.centre))?.ellipsoid;
        let mut covariance = vec![0.0; found.centre.len().pow(2)];
        found.write_covariance(found.centre.len(), &mut covariance);
        Some((found.centre.into(), covariance))
    }

    #[inline]
    fn source(&self, group: usize) -> usize {
        self.chosen.as_ref().map_or(group, |chosen| chosen[group] as usize)
    }

    #[inline]
    fn problem(&self, group: usize) -> Problem<'_> {
        let Whole { kept, family, prior, dispersion, .. } = &*self.whole;
        Problem {
            rows: kept.group(self.source(group)),
            family: *family,
            prior,
            dispersion: *dispersion,
        }
    }

    #[inline]
    fn slot(&self, group: usize) -> memory::Slot<'_> {
        self.whole.memory.slot(self.source(group))
    }

    /// That of a group that is solved.
    #[inline]
    fn brief(&self, group: usize) -> std::result::Result<&Brief, &Failure> {
        self.slot(group).brief()
    }

    /// The way to ask more of a group that is solved.
    #[inline]
    fn inquiry(&self, group: usize) -> std::result::Result<Inquiry<'_>, &Failure> {
        Ok(Inquiry::new(self.problem(group), self.slot(group), self.brief(group)?))
    }
}
