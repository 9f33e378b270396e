//! Each row's response against its prediction, made with the row or without it.

use std::ops::Range;

use super::log_density::LogDensity;
use crate::answers::NewRows;
use crate::answers::predict::{Solved, solve_all};
use crate::columns::{Missing, Nullable, Sink, Table};
use crate::design::Row;
use crate::dist::{Probability, QuantileCache, Summary};
use crate::posterior::{FittedRow, Forms, Law, LeavesRowsOut, Model, RowRemover};
use crate::runtime::parallel;
use crate::runtime::simd::unrolled;

/// A row that has a response, in a group that has an estimate of its mean.
struct Scored<'a, L> {
    row: &'a Row<'a>,
    law: &'a L,
    /// That of its mean. Neither this nor the response includes the offset.
    form: &'a [f64],
    response: f64,
}

/// The `log_density` of each row's response under the posterior predictive distribution.
pub fn log_densities<M: Model>(model: &M, rows: &NewRows) -> crate::Result<Table> {
    rows.check(model.layout(), model.groups())?;
    let solved = solve_all(model, None, true)?;
    Table::build(&["log_density"], tasks(model, rows), |range, sink| {
        let (mut log_density, mut components) = (LogDensity::new(), Vec::new());
        answer_each(
            &solved,
            rows,
            range,
            sink,
            #[inline(always)]
            |Scored { row, law, form, response }| {
                let marginal = law.marginal(form, 1.0 / row.precision, &mut components);
                Some([log_density.at(&marginal, response).into()])
            },
        )
    })
}

/// `mean`, `lower`, `upper` and `log_density` of each fitted row, as the others predict it.
pub fn left_out<M: LeavesRowsOut>(model: &M, rows: &NewRows, level: f64) -> crate::Result<Table> {
    rows.check(model.layout(), model.groups())?;
    let interval = Probability::interval(level)?;
    let solved = solve_all(model, None, true)?;
    let counts = rows.rows.sizes.counts.as_ref().map(|counts| counts.column.to_floats());
    let names = ["mean", "lower", "upper", "log_density"];
    Table::build(&names, tasks(model, rows), |range, sink| {
        let (mut remover, mut cache) = (model.remover(), QuantileCache::new(interval));
        let (mut log_density, mut components) = (LogDensity::new(), Vec::new());
        answer_each(
            &solved,
            rows,
            range,
            sink,
            #[inline(always)]
            |Scored { row, law, form, response }| {
                let count = counts.as_ref().map_or(1.0, |counts| counts[row.index].min(1.0));
                let Row { group, terms, precision, .. } = *row;
                let fitted = FittedRow { group, terms, form, response, precision, count };
                let marginal = remover.predicted(law, &fitted, &mut components)?;
                let Summary { mean, lower, upper, .. } = marginal.summary(&mut cache);
                let shifted = |value: Nullable| value.map(|value| value + row.offset);
                let log_density = log_density.at(&marginal, response).into();
                Some([shifted(mean), shifted(lower), shifted(upper), log_density])
            },
        )
    })
}

fn tasks(model: &impl Model, rows: &NewRows) -> Vec<(Range<usize>, usize)> {
    let design = rows.design();
    let closed_form = 50 + design.entries() * design.layout().terms;
    let cost = if model.is_spherical() { closed_form } else { 100 * closed_form };
    parallel::tasks(design.rows(), cost, 1)
}

/// Writes the `answers` for each row of `range` that can be scored, and null or NaN for the others.
#[inline(always)]
fn answer_each<L: Law, const N: usize>(
    solved: &Solved<L>,
    rows: &NewRows,
    range: Range<usize>,
    sink: &mut Sink,
    mut answers: impl FnMut(Scored<L>) -> Option<[Nullable; N]>,
) -> crate::Result<()> {
    let p = rows.design().layout().terms;
    let mut form = vec![0.0; p + 1];
    rows.for_each_block(range, false, |block| {
        block.for_each_row(
            p,
            #[inline(always)]
            |row| {
                let found = scored(solved, row, &mut form).map(&mut answers);
                sink.push(match found {
                    Ok(answers) => answers.unwrap_or([Nullable::NULL; N]),
                    Err(missing) => [missing.into(); N],
                });
            },
        );
    })
}

#[inline(always)]
fn scored<'a, L: Law>(
    solved: &'a Solved<L>,
    row: &'a Row<'a>,
    form: &'a mut [f64],
) -> Result<Scored<'a, L>, Missing> {
    let (p, solution) = (row.terms.len(), &solved.groups[row.group].solution);
    let null_response = row.response.is_null().then_some(Missing::Null);
    if let Some(missing) = null_response.or(row.missing).or(solution.status.missing()) {
        return Err(missing);
    }
    let response = row.response.finite()? - row.offset;
    let size = Forms::size(p);
    let forms = Forms { p, values: &solved.forms[row.group * size..][..size] };
    unrolled!(p in [1 2 3 4 5] => Forms { p, ..forms }.combine(row.terms, &mut form[..=p]));
    match solution.missing(forms, row.terms, form) {
        Some(missing) => Err(missing),
        None => Ok(Scored { row, law: &solution.law, form, response }),
    }
}
