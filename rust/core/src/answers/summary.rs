//! What each group's posterior says of its coefficients, its noise and its fit.

use std::ops::Range;

use crate::Result;
use crate::columns::{Nullable, Table};
use crate::dist::{Probability, QuantileCache, Summary};
use crate::posterior::{Detail, Law, Model, Solver, Status};
use crate::runtime::parallel;
use crate::runtime::simd::unrolled;

/// Tasks that write `rows_each` rows for each of their groups.
fn tasks(model: &impl Model, rows_each: usize) -> Vec<(Range<usize>, usize)> {
    parallel::tasks(model.groups(), model.cost() + 20 * rows_each, rows_each)
}

/// `n`, `mean`, `sd`, `lower` and `upper`: a row for each group and term.
pub fn summary(model: &impl Model, level: f64) -> Result<Table> {
    let p = model.layout().terms;
    let interval = Probability::interval(level)?;
    Table::build(&Summary::NAMES_WITH_N, tasks(model, p), |groups, sink| {
        let mut solver = model.solver(Detail::Forms);
        let mut cache = QuantileCache::new(interval);
        let mut components = Vec::new();
        unrolled!(p in [1 2 3 4 5] => for group in groups {
            let solution = solver.solve(p, group);
            let n = Nullable::from(model.observations(group));
            let forms = solver.forms(p);
            for term in 0..p {
                let Summary { mean, sd, lower, upper } = match solution.missing_term(forms, term) {
                    Some(missing) => missing.into(),
                    None => {
                        let form = forms.coefficient(term);
                        solution.law.marginal(form, 0.0, &mut components).summary(&mut cache)
                    }
                };
                sink.push([n, mean, sd, lower, upper]);
            }
        });
        Ok(())
    })
}

/// `mean`, `sd`, `lower` and `upper` of sigma²: a row for each group.
pub fn dispersion(model: &impl Model, level: f64) -> Result<Table> {
    let p = model.layout().terms;
    let interval = Probability::interval(level)?;
    Table::build(&Summary::NAMES, tasks(model, 1), |groups, sink| {
        let mut solver = model.solver(Detail::Noise);
        let mut cache = QuantileCache::new(interval);
        unrolled!(p in [1 2 3] => for group in groups {
            let solution = solver.solve(p, group);
            let summary = match solution.status.missing() {
                Some(missing) => missing.into(),
                None => solution.law.dispersion(&mut cache),
            };
            sink.push(summary.row());
        });
        Ok(())
    })
}

/// `dic`, `pd` and `log_evidence`: a row for each group.
pub fn criteria(model: &impl Model) -> Result<Table> {
    let p = model.layout().terms;
    Table::build(&["dic", "pd", "log_evidence"], tasks(model, 1), |groups, sink| {
        let mut solver = model.solver(Detail::Criteria);
        unrolled!(p in [1 2 3] => for group in groups {
            match solver.criteria(p, group) {
                Ok(found) => sink.push([found.dic, found.pd, found.log_evidence]),
                Err(missing) => sink.push([missing; 3]),
            }
        });
        Ok(())
    })
}

/// The covariance matrices of the coefficients, row-major, one group after another. What does not
/// exist is NaN.
pub fn covariance(model: &impl Model) -> Result<Vec<f64>> {
    let p = model.layout().terms;
    let table = Table::build(&["covariance"], tasks(model, p * p), |groups, sink| {
        let mut solver = model.solver(Detail::Forms);
        for group in groups {
            let solution = solver.solve(p, group);
            let forms = solver.forms(p);
            sink.extend(p * p, |out| {
                if solution.status.missing().is_some() {
                    return out.fill(f64::NAN);
                }
                solution.law.covariance(forms, out);
                for term in (0..p).filter(|&term| solution.missing_term(forms, term).is_some()) {
                    out[term * p..][..p].fill(f64::NAN);
                    out[term..].iter_mut().step_by(p).for_each(|value| *value = f64::NAN);
                }
            });
        }
        Ok(())
    })?;
    Ok(table.into_column().into_floats())
}

/// Each group's status.
pub fn statuses(model: &impl Model) -> Result<Vec<Status>> {
    let p = model.layout().terms;
    let tasks = parallel::pieces(0..model.groups(), parallel::grain(model.cost()));
    let parts = parallel::map(tasks.collect(), |groups| {
        let mut solver = model.solver(Detail::Noise);
        let mut statuses = Vec::with_capacity(groups.len());
        unrolled!(p in [1 2] => for group in groups {
            statuses.push(solver.solve(p, group).status);
        });
        Ok(statuses)
    })?;
    Ok(parts.concat())
}

/// The terms that one group has no estimate of.
pub fn inestimable_terms(model: &impl Model, group: usize) -> Vec<usize> {
    let p = model.layout().terms;
    let mut solver = model.solver(Detail::Forms);
    let solution = solver.solve(p, group);
    (0..p).filter(|&term| solution.missing_term(solver.forms(p), term).is_some()).collect()
}
