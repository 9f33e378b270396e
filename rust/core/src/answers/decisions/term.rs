//! One coefficient of a fit, as a posterior column with a row for each group.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::columns::{Missing, Nullable, Sink, Table};
use crate::dist::{Marginal, Normal, Probability, QuantileCache, StudentT, Summary};
use crate::posterior::{ColumnKind, Detail, FormMarginal, Law, Model, Solver};
use crate::runtime::parallel;
use crate::{Error, Result};

/// The kinds of column that a coefficient can have.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Normal,
    StudentT,
    Any,
}

impl Shape {
    fn of(marginal: &FormMarginal) -> Option<Self> {
        match marginal {
            FormMarginal::Estimate(_) => None,
            FormMarginal::Simple(Marginal::Normal(_)) => Some(Self::Normal),
            FormMarginal::Simple(Marginal::StudentT(_)) => Some(Self::StudentT),
            _ => Some(Self::Any),
        }
    }

    fn kind(self) -> ColumnKind {
        match self {
            Self::Normal => ColumnKind::of::<Normal>(),
            Self::StudentT => ColumnKind::of::<StudentT>(),
            Self::Any => ColumnKind::TABULATED,
        }
    }

    /// Writes a row that has at most an estimate.
    fn push_missing(self, sink: &mut Sink, n: f64, summary: Summary, missing: Missing) {
        let Summary { mean, sd, lower, upper } = summary;
        let none = missing.into();
        match self {
            Self::Any => ColumnKind::push_quantiles(sink, n, summary, Err(missing)),
            _ => sink.push([n.into(), mean, sd, lower, upper, none, none, none]),
        }
    }

    /// Writes a row, whose `marginal` must be of this shape unless that is [`Self::Any`].
    #[inline(always)]
    fn push(self, sink: &mut Sink, n: f64, marginal: &FormMarginal, cache: &mut QuantileCache) {
        match (self, marginal, marginal.distribution()) {
            (_, _, None) => self.push_missing(sink, n, marginal.summary(cache), Missing::Null),
            (Self::Any, _, Some(distribution)) => {
                ColumnKind::push_distribution(sink, n, distribution, cache)
            }
            (_, &FormMarginal::Simple(Marginal::StudentT(t)), _) => {
                let Summary { mean, sd, lower, upper } = cache.summary(&t);
                let [n, location, scale, df] = [n, t.location, t.scale, t.df].map(Nullable::from);
                sink.push([n, mean, sd, lower, upper, location, scale, df]);
            }
            _ => {
                let Summary { mean, sd, lower, upper } = marginal.summary(cache);
                sink.push([n.into(), mean, sd, lower, upper]);
            }
        }
    }
}

/// The fields of the posterior column of coefficient `term`: Normal or t if every group's posterior
/// is, and tabulated otherwise.
pub fn term_posterior(model: &impl Model, term: usize, level: f64) -> Result<Table> {
    if term >= model.layout().terms {
        return Err(Error::Size("the model has no such term"));
    }
    let interval = Probability::interval(level)?;
    let mut shape = first_shape(model, term).unwrap_or(Shape::StudentT);
    loop {
        match column_of_shape(model, term, interval, shape)? {
            Some(table) => return Ok(table),
            None => shape = Shape::Any,
        }
    }
}

/// The shape in the first group that has a posterior.
fn first_shape(model: &impl Model, term: usize) -> Option<Shape> {
    let p = model.layout().terms;
    let mut solver = model.solver(Detail::Forms);
    (0..model.groups()).find_map(|group| {
        let solution = solver.solve(p, group);
        let forms = solver.forms(p);
        if solution.missing_term(forms, term).is_some() {
            return None;
        }
        Shape::of(&solution.law.marginal(forms.coefficient(term), 0.0, &mut Vec::new()))
    })
}

/// The column, unless some group's posterior has another `shape`.
fn column_of_shape(
    model: &impl Model,
    term: usize,
    interval: [Probability; 2],
    shape: Shape,
) -> Result<Option<Table>> {
    let p = model.layout().terms;
    let has_others = AtomicBool::new(false);
    let cost = model.cost() + if shape == Shape::Any { 5000 } else { 20 };
    let tasks = parallel::tasks(model.groups(), cost, 1);
    let table = Table::build(&shape.kind().fields(), tasks, |groups, sink| {
        let mut solver = model.solver(Detail::Forms);
        let mut cache = QuantileCache::new(interval);
        let mut components = Vec::new();
        for group in groups {
            let solution = solver.solve(p, group);
            let (forms, n) = (solver.forms(p), model.observations(group));
            if let Some(missing) = solution.missing_term(forms, term) {
                shape.push_missing(sink, n, missing.into(), missing);
                continue;
            }
            let marginal = solution.law.marginal(forms.coefficient(term), 0.0, &mut components);
            if shape != Shape::Any && Shape::of(&marginal).is_some_and(|own| own != shape) {
                has_others.store(true, Ordering::Relaxed);
                shape.push_missing(sink, n, Missing::Null.into(), Missing::Null);
                continue;
            }
            shape.push(sink, n, &marginal, &mut cache);
        }
        Ok(())
    })?;
    Ok((!has_others.into_inner()).then_some(table))
}
