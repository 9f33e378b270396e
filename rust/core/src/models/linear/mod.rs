//! The Normal linear model: posteriors from [`Stats`], and every answer drawn from them.

mod aliases;
mod criteria;
mod independent;
mod new_rows;
mod noise;
mod posterior;
mod predict;
mod prior;
mod sampler;
mod simulate;
mod solver;
mod sparse_forms;
mod summary;

pub use new_rows::NewRows;
pub use posterior::Status;
pub use predict::Prediction;
pub use prior::{Gaussian, Prior};
pub use summary::Question;

use std::ops::Range;

use solver::Solver;

use crate::columns::table::{self, Sink, Table};
use crate::runtime::parallel;
use crate::runtime::simd::unrolled;
use crate::stats::Stats;
use crate::{Error, Result};

/// A posterior for each group. None is stored: solving one costs about as much as fetching it.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    stats: &'a Stats,
    prior: &'a Prior,
}

impl<'a> Model<'a> {
    pub fn new(stats: &'a Stats, prior: &'a Prior) -> Result<Self> {
        match prior.terms().is_none_or(|terms| terms == stats.layout().terms) {
            true => Ok(Self { stats, prior }),
            false => Err(Error::Size("the prior and the model differ in their number of terms")),
        }
    }

    pub fn terms(&self) -> usize {
        self.stats.layout().terms
    }

    /// Each group's status.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        let tasks = parallel::pieces(0..self.stats.groups(), parallel::grain(self.cost()));
        let parts = parallel::map(tasks.collect(), |groups| {
            let mut solver = self.solver();
            solver.skip_forms();
            let p = self.terms();
            Ok(unrolled!(p in [1 2] => {
                groups.map(|index| solver.solve(p, self.stats.group(index)).status).collect::<Vec<_>>()
            }))
        })?;
        Ok(parts.concat())
    }

    /// The terms that one group has no estimate of.
    pub fn inestimable_terms(&self, group: usize) -> Vec<usize> {
        let (p, mut solver) = (self.terms(), self.solver());
        let posterior = solver.solve(p, self.stats.group(group));
        (0..p).filter(|&term| posterior.filler_for_term(solver.forms(p), term).is_some()).collect()
    }

    fn solver(&self) -> Solver<'a> {
        Solver::new(self.stats.layout(), self.prior)
    }

    /// A rough cost of solving one group, in nanoseconds.
    fn cost(&self) -> usize {
        let p = self.terms();
        match self.prior {
            Prior::Independent { .. } => 10_000 * p + 10 * p.pow(3),
            _ => 20 + 10 * p * p + p.pow(3),
        }
    }

    /// A table with `rows_each` rows for each group.
    fn table(
        &self,
        width: usize,
        rows_each: usize,
        fill: impl Fn(Range<usize>, &mut Solver, &mut Sink) + Sync,
    ) -> Result<Table> {
        let tasks = parallel::tasks(self.stats.groups(), self.cost() + 20 * rows_each, rows_each);
        table::build(width, tasks, |groups, sink| {
            fill(groups, &mut self.solver(), sink);
            Ok(())
        })
    }
}
