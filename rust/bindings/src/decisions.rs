//! Frame-level calls that need no fit: learning a prior, comparing arms and drawing from a column.

use polars_bayes_core::answers::compare::Comparison;
use polars_bayes_core::columns::table;
use polars_bayes_core::keys::stream_ids;
use polars_bayes_core::models::pooling;
use polars_bayes_core::runtime::random::{self, Purpose};
use pyo3::prelude::*;

use crate::call::detached;
use crate::columns::{borrow, borrow_all, exported, floats};
use crate::distribution::PosteriorColumn;
use crate::series::{PySeries, unwrapped};
use crate::stats::Stats;

/// The mean, the row-major covariance and sigma.
#[pyfunction]
pub fn learn_normal(
    py: Python,
    stats: &Stats,
    sigma: Option<f64>,
) -> PyResult<(Vec<f64>, Vec<f64>, f64)> {
    let learned = detached(py, || Ok(pooling::learn_normal(&stats.0, sigma)?))?;
    Ok((learned.mean, learned.covariance, learned.sigma))
}

/// Alpha and beta if the sizes are trials, or else shape and rate.
#[pyfunction]
pub fn learn_counts(
    py: Python,
    events: PySeries,
    sizes: PySeries,
    are_trials: bool,
) -> PyResult<(f64, f64)> {
    detached(py, || {
        let rows = 0..events.0.len();
        let (events, sizes) = (borrow(&events.0)?.read(rows.clone()), borrow(&sizes.0)?.read(rows));
        Ok(match are_trials {
            true => pooling::learn_beta(&events, &sizes).map(|prior| (prior.alpha, prior.beta)),
            false => pooling::learn_gamma(&events, &sizes).map(|prior| (prior.shape, prior.rate)),
        }?)
    })
}

#[pyfunction]
pub fn compare(
    py: Python,
    column: PySeries,
    bounds: Vec<usize>,
    is_control: Vec<bool>,
    lower_is_better: bool,
    level: f64,
) -> PyResult<Vec<PySeries>> {
    detached(py, || {
        let arms = PosteriorColumn::new(&column.0)?.reader()?(0..column.0.len())?;
        let comparison = Comparison {
            arms: &arms,
            bounds: &bounds,
            is_control: &is_control,
            lower_is_better,
            level,
        };
        exported(
            comparison.run()?,
            &["prob_best", "expected_loss", "prob_beats_control", "mean", "lower", "upper"],
        )
    })
}

/// `draws` values for each row of a posterior column, from the stream of that row's keys.
#[pyfunction]
pub fn sample_column(
    py: Python,
    column: PySeries,
    draws: usize,
    seed: u64,
    keys: Vec<PySeries>,
) -> PyResult<PySeries> {
    detached(py, || {
        let (posteriors, rows) = (PosteriorColumn::new(&column.0)?, column.0.len());
        let (read, stream_ids) =
            (posteriors.reader()?, stream_ids(&borrow_all(&unwrapped(keys))?, rows)?);
        let mut table = table::build(1, random::shares(rows, draws, 100, 15), |share, sink| {
            for (entry, &stream_id) in
                read(share.groups.clone())?.iter().zip(&stream_ids[share.groups.clone()])
            {
                for (block, size) in share.blocks() {
                    sink.extend(size, |_, out| match entry {
                        Ok(marginal) => marginal.draw(
                            &mut random::stream(seed, Purpose::Parameters, stream_id, block),
                            out,
                        ),
                        Err(filler) => out.fill(*filler),
                    });
                }
            }
            Ok(())
        })?;
        Ok(PySeries(floats(table.remove(0))))
    })
}
