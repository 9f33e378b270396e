//! The linear model: statistics with a prior.

use std::sync::Arc;

use polars_bayes_core::answers::{NewRows, scoring};
use polars_bayes_core::models::linear::{LinearModel, Memo, PiecewiseCubic};
use polars_bayes_core::posterior;
use polars_core::prelude::{ChunkApply, IntoSeries};
use pyo3::prelude::*;

use crate::call::{Error, Result, detached};
use crate::columns::exported;
use crate::model::{Model, NewRowsSpec};
use crate::prior::RegressionPrior;
use crate::questions::Solved;
use crate::series::PySeries;
use crate::stats::Stats;

struct Parts {
    stats: Py<Stats>,
    prior: Py<RegressionPrior>,
    memo: Option<Memo>,
}

impl Parts {
    fn linear(&self) -> Result<LinearModel<'_>> {
        let model = LinearModel::new(&self.stats.get().0, &self.prior.get().0)?;
        Ok(model.with_memo(self.memo.as_ref()))
    }
}

impl Solved for Arc<Parts> {
    fn core(&self) -> Result<impl posterior::Model> {
        self.linear()
    }
}

/// Answers the questions that are the linear model's own.
#[pyclass(frozen, module = "polars_bayes._core")]
pub struct Linear(Arc<Parts>);

#[pyfunction]
pub fn linear_model(stats: Py<Stats>, prior: Py<RegressionPrior>) -> Linear {
    let memo = Memo::new(&stats.get().0, &prior.get().0);
    Linear(Arc::new(Parts { stats, prior, memo }))
}

#[pymethods]
impl Linear {
    /// What answers the questions that all models share.
    fn model(&self) -> Model {
        Model::new(Arc::clone(&self.0))
    }

    /// The model of `stats`, which are these `groups` of this one. Neither solves a group again
    /// that the other has kept.
    fn subset(&self, py: Python, stats: Py<Stats>, groups: PySeries) -> PyResult<Self> {
        let prior = self.0.prior.clone_ref(py);
        let groups = groups.0.u32().map_err(Error::from)?;
        let own = Memo::new(&stats.get().0, &prior.get().0);
        let memo = own.map(|own| self.0.memo.as_ref().map_or(own, |all| all.take(groups.iter())));
        Ok(Self(Arc::new(Parts { stats, prior, memo })))
    }

    fn log_densities(&self, py: Python, rows: NewRowsSpec) -> PyResult<Vec<PySeries>> {
        let answer = |rows: &NewRows| exported(scoring::log_densities(&self.0.linear()?, rows)?);
        detached(py, || rows.with_rows(answer))
    }

    fn left_out(&self, py: Python, rows: NewRowsSpec, level: f64) -> PyResult<Vec<PySeries>> {
        let answer = |rows: &NewRows| exported(scoring::left_out(&self.0.linear()?, rows, level)?);
        detached(py, || rows.with_rows(answer))
    }

    fn averages(
        &self,
        py: Python,
        rows: NewRowsSpec,
        control: Option<NewRowsSpec>,
        level: f64,
    ) -> PyResult<Vec<PySeries>> {
        let answer = |rows: &NewRows, control: Option<&NewRows>| {
            exported(scoring::averages(&self.0.linear()?, rows, control, level)?)
        };
        detached(py, || {
            rows.with_rows(|rows| match control {
                Some(control) => control.with_rows(|control| answer(rows, Some(control))),
                None => answer(rows, None),
            })
        })
    }
}

/// One column of a spline basis at the Float64 values `x`.
#[pyfunction]
fn piecewise_cubic(
    py: Python,
    breaks: Vec<f64>,
    pieces: Vec<[f64; 4]>,
    x: PySeries,
) -> PyResult<PySeries> {
    detached(py, || {
        let cubic = PiecewiseCubic::new(breaks, pieces)?;
        Ok(PySeries(x.0.f64()?.apply_values(|x| cubic.at(x)).into_series()))
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(piecewise_cubic, module)?)
}
