//! Draws from the posterior predictive distribution.

use super::{NewRows, Prediction, predict, sample_into, statuses};
use crate::Result;
use crate::columns::{OutputColumn, Table};
use crate::numeric::dot;
use crate::posterior::{Likelihood, Model, Status};
use crate::runtime::parallel;
use crate::runtime::random::{self, Purpose};

/// `draws` simulated responses for each new row, row after row, with NaN for a row that has no
/// prediction. Draw k of every row shares the parameters that [`sample`](super::sample) gives as
/// its draw k.
pub fn simulate<M: Model>(
    model: &M,
    rows: &NewRows,
    draws: usize,
    seed: u64,
    stream_ids: &[u128],
) -> Result<Vec<f64>> {
    rows.check(model.layout(), model.groups())?;
    let p = model.layout().terms;
    let width = p + 1;
    let parameters = parameters(model, draws, seed, stream_ids)?;
    let estimates = estimates_if_collinear(model, rows)?;
    let is_estimable =
        |row: usize| estimates.as_ref().is_none_or(|all| all.values()[row].is_finite());
    let tasks = parallel::tasks(rows.design().rows(), 100 + draws * (3 + p), draws);
    let table = Table::build(&["response"], tasks, |range, sink| {
        rows.for_each_block(range, false, |block| {
            block.for_each_row(p, |row| {
                if row.missing.is_some() || !is_estimable(row.index) {
                    return sink.repeat(draws, f64::NAN);
                }
                let own = parameters[row.group * draws * width..].chunks_exact(width);
                let predictors = own.map(|draw| (row.offset + dot(row.terms, draw), draw[p]));
                let mut rng =
                    random::stream(seed, Purpose::Noise, stream_ids[row.group], row.index);
                sink.extend(draws, |out| {
                    M::Likelihood::draw(predictors, row.precision, &mut rng, out)
                });
            });
        })
    })?;
    Ok(table.into_column().into_floats())
}

/// Each group's `draws` in turn, of which each is the coefficients and then sigma.
pub fn parameters(
    model: &impl Model,
    draws: usize,
    seed: u64,
    stream_ids: &[u128],
) -> Result<Vec<f64>> {
    let width = model.layout().terms + 1;
    let mut parameters = vec![0.0; model.groups() * draws * width];
    sample_into(model, &mut parameters, width, seed, stream_ids)?;
    Ok(parameters)
}

/// If any group has collinear terms, a value for each row that is null where it has no estimate.
fn estimates_if_collinear(model: &impl Model, rows: &NewRows) -> Result<Option<OutputColumn>> {
    let is_collinear = |status: &Status| matches!(status, Status::Collinear(_));
    if !model.may_have_aliases() || !statuses(model)?.iter().any(is_collinear) {
        return Ok(None);
    }
    Ok(Some(predict(model, rows, Prediction::Residual)?.into_column()))
}
