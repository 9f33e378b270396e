//! Questions about columns, which need no fit.

use polars_bayes_core::answers::decisions::{Ranking, TopSize};
use polars_bayes_core::answers::{self, Comparison};
use polars_bayes_core::keys::stream_ids;
use pyo3::prelude::*;

use crate::call::detached;
use crate::columns::{borrow, borrow_all, exported, floats};
use crate::posterior_column::{PosteriorSeries, kind_of};
use crate::series::{PySeries, unwrapped};

/// What `compare` is asked, as in [`Comparison`].
#[derive(FromPyObject)]
pub struct CompareOptions {
    lower_is_better: bool,
    level: f64,
    is_relative: bool,
    margin: Option<f64>,
}

/// A whole number of groups, or else a share of them.
#[derive(FromPyObject)]
pub enum Top {
    Count(usize),
    Share(f64),
}

/// The arms of a segment are the rows of `column` from one of the `bounds` up to the next.
#[pyfunction]
pub fn compare(
    py: Python,
    column: PySeries,
    bounds: Vec<usize>,
    is_control: Vec<bool>,
    options: CompareOptions,
) -> PyResult<Vec<PySeries>> {
    let CompareOptions { lower_is_better, level, is_relative, margin } = options;
    detached(py, || {
        let arms = PosteriorSeries::new(&column.0)?.borrow()?.read(0..column.0.len())?;
        let comparison = Comparison {
            arms: &arms,
            bounds: &bounds,
            is_control: &is_control,
            lower_is_better,
            level,
            is_relative,
            margin,
        };
        exported(comparison.run()?)
    })
}

/// The groups of a segment are the rows of `column` from one of the `bounds` up to the next.
#[pyfunction]
pub fn rank(
    py: Python,
    column: PySeries,
    bounds: Vec<usize>,
    top: Top,
    lower_is_better: bool,
    level: f64,
) -> PyResult<Vec<PySeries>> {
    let top = match top {
        Top::Count(count) => TopSize::Count(count),
        Top::Share(share) => TopSize::Share(share),
    };
    detached(py, || {
        let groups = PosteriorSeries::new(&column.0)?.borrow()?.read(0..column.0.len())?;
        exported(Ranking { groups: &groups, bounds: &bounds, top, lower_is_better, level }.run()?)
    })
}

/// Raises unless `column` holds posteriors.
#[pyfunction]
pub fn require_posteriors(column: PySeries) -> PyResult<()> {
    kind_of(column.0.name(), column.0.dtype())?;
    Ok(())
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
        let posteriors = PosteriorSeries::new(&column.0)?;
        let stream_ids = stream_ids(&borrow_all(&unwrapped(keys))?, column.0.len())?;
        let drawn = answers::sample_column(&posteriors.borrow()?, draws, seed, &stream_ids)?;
        Ok(PySeries(floats(drawn)))
    })
}

/// How far apart the intervals of the prior and of the data are.
#[pyfunction]
pub fn conflict_ratios(
    py: Python,
    prior_lower: PySeries,
    prior_upper: PySeries,
    data_lower: PySeries,
    data_upper: PySeries,
) -> PyResult<PySeries> {
    detached(py, || {
        let ends = [
            borrow(&prior_lower.0)?,
            borrow(&prior_upper.0)?,
            borrow(&data_lower.0)?,
            borrow(&data_upper.0)?,
        ];
        Ok(PySeries(floats(answers::conflict_ratios(&ends)?)))
    })
}

/// The probability of each model in each group, from a column of log evidence for each model.
#[pyfunction]
pub fn model_probabilities(py: Python, log_evidences: Vec<PySeries>) -> PyResult<Vec<PySeries>> {
    detached(py, || {
        exported(answers::model_probabilities(&borrow_all(&unwrapped(log_evidences))?)?)
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(compare, module)?)?;
    module.add_function(wrap_pyfunction!(conflict_ratios, module)?)?;
    module.add_function(wrap_pyfunction!(model_probabilities, module)?)?;
    module.add_function(wrap_pyfunction!(rank, module)?)?;
    module.add_function(wrap_pyfunction!(require_posteriors, module)?)?;
    module.add_function(wrap_pyfunction!(sample_column, module)?)
}
