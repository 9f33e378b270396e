//! Statistics with a prior, as a Python object that answers questions in Series.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use polars_bayes_core::columns::table::Table;
use polars_bayes_core::keys::stream_ids;
use polars_bayes_core::models::conjugate::SUMMARY_FIELDS;
use polars_bayes_core::models::linear::{self, NewRows, Prediction, Question, Status};
use polars_core::prelude::{NewChunkedArray, Series, StringChunked};
use pyo3::prelude::*;

use crate::call::{Result, detached};
use crate::columns::{all_numeric, borrow_all, exported};
use crate::prior::RegressionPrior;
use crate::rows::RowsSpec;
use crate::series::{PySeries, unwrapped};
use crate::stats::Stats;

#[pyclass(frozen, module = "polars_bayes._core")]
pub struct Model {
    stats: Py<Stats>,
    prior: Py<RegressionPrior>,
}

/// Linear combinations: their weights, row after row, and a point for each.
#[derive(FromPyObject)]
pub struct Combinations<'py>(PyReadonlyArray1<'py, f64>, Vec<f64>);

/// New rows: their description, their columns, their number and the group of each.
#[derive(FromPyObject)]
pub struct NewRowsSpec(RowsSpec, Vec<PySeries>, usize, Option<PySeries>);

impl NewRowsSpec {
    fn with_rows<T>(
        self,
        work: impl FnOnce(&NewRows) -> polars_bayes_core::Result<T>,
    ) -> Result<T> {
        let Self(spec, series, rows, groups) = self;
        let (series, groups) =
            (all_numeric(&unwrapped(series))?, groups.map(|groups| groups.0.rechunk()));
        let columns = borrow_all(&series)?;
        Ok(work(&NewRows {
            rows: spec.rows_of_height(&columns, rows)?,
            groups: groups.as_ref().map(|groups| groups.u32()?.cont_slice()).transpose()?,
        })?)
    }
}

impl Model {
    fn core(&self) -> Result<linear::Model<'_>> {
        Ok(linear::Model::new(&self.stats.get().0, &self.prior.get().0)?)
    }

    fn stream_ids(&self, keys: &[Series]) -> Result<Vec<u128>> {
        Ok(stream_ids(&borrow_all(keys)?, self.stats.get().0.groups())?)
    }

    fn table(
        &self,
        py: Python,
        names: &[&str],
        ask: impl FnOnce(linear::Model) -> polars_bayes_core::Result<Table> + Send,
    ) -> PyResult<Vec<PySeries>> {
        detached(py, || exported(ask(self.core()?)?, names))
    }

    fn for_combinations(
        &self,
        py: Python,
        Combinations(weights, points): &Combinations,
        question: Question,
        names: &[&str],
    ) -> PyResult<Vec<PySeries>> {
        let weights = weights.as_slice()?;
        self.table(py, names, |model| model.combinations(weights, points, question))
    }

    fn for_rows(
        &self,
        py: Python,
        rows: NewRowsSpec,
        prediction: Prediction,
        names: &[&str],
    ) -> PyResult<Vec<PySeries>> {
        detached(py, || {
            let model = self.core()?;
            exported(rows.with_rows(|rows| model.predict(rows, prediction))?, names)
        })
    }
}

#[pymethods]
impl Model {
    #[new]
    fn new(stats: Py<Stats>, prior: Py<RegressionPrior>) -> Self {
        Self { stats, prior }
    }

    /// The name of each group's status.
    fn statuses(&self, py: Python) -> PyResult<PySeries> {
        detached(py, || {
            let statuses = self.core()?.statuses()?;
            let names = statuses.iter().map(|status| status.name());
            Ok(PySeries(StringChunked::from_iter_values("status".into(), names).into()))
        })
    }

    /// The name of the first group's status, and the column that it blames or else zero.
    fn diagnosis(&self, py: Python) -> PyResult<(&'static str, usize)> {
        detached(py, || {
            Ok(match self.core()?.statuses()?[0] {
                status @ (Status::Collinear(column) | Status::NotFinite(column)) => {
                    (status.name(), column)
                }
                status => (status.name(), 0),
            })
        })
    }

    /// The terms that the first group has no estimate of.
    fn inestimable_terms(&self, py: Python) -> PyResult<Vec<usize>> {
        detached(py, || Ok(self.core()?.inestimable_terms(0)))
    }

    fn summary(&self, py: Python, level: f64) -> PyResult<Vec<PySeries>> {
        self.table(py, &SUMMARY_FIELDS, |model| model.summary(level))
    }

    fn dispersion(&self, py: Python, level: f64) -> PyResult<Vec<PySeries>> {
        self.table(py, &SUMMARY_FIELDS[1..], |model| model.dispersion(level))
    }

    fn criteria(&self, py: Python) -> PyResult<Vec<PySeries>> {
        self.table(py, &["dic", "pd", "log_evidence"], |model| model.criteria())
    }

    fn densities(&self, py: Python, forms: Combinations) -> PyResult<Vec<PySeries>> {
        self.for_combinations(py, &forms, Question::Density, &["density"])
    }

    /// With a `level`, the summary of each combination follows its two tails.
    #[pyo3(signature = (forms, level=None))]
    fn tails(
        &self,
        py: Python,
        forms: Combinations,
        level: Option<f64>,
    ) -> PyResult<Vec<PySeries>> {
        let question = level.map_or(Question::Tails, |level| Question::TailsAndInterval { level });
        let names = [&["prob_below", "prob_above"], &SUMMARY_FIELDS[1..]].concat();
        self.for_combinations(py, &forms, question, &names)
    }

    fn covariance<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(detached(py, || Ok(self.core()?.covariance()?))?.into_pyarray(py))
    }

    fn sample(
        &self,
        py: Python,
        draws: usize,
        seed: u64,
        keys: Vec<PySeries>,
    ) -> PyResult<Vec<PySeries>> {
        detached(py, || {
            let table = self.core()?.sample(draws, seed, &self.stream_ids(&unwrapped(keys))?)?;
            let names = vec![""; table.len()];
            exported(table, &names)
        })
    }

    fn predict(
        &self,
        py: Python,
        rows: NewRowsSpec,
        level: f64,
        is_noisy: bool,
    ) -> PyResult<Vec<PySeries>> {
        self.for_rows(py, rows, Prediction::Interval { level, is_noisy }, &SUMMARY_FIELDS[1..])
    }

    fn residuals(&self, py: Python, rows: NewRowsSpec) -> PyResult<Vec<PySeries>> {
        self.for_rows(py, rows, Prediction::Residual, &["residual"])
    }

    fn influence(&self, py: Python, rows: NewRowsSpec) -> PyResult<Vec<PySeries>> {
        let names = ["residual", "fitted", "std_residual", "leverage", "cooks_distance"];
        self.for_rows(py, rows, Prediction::Influence, &names)
    }

    fn simulate<'py>(
        &self,
        py: Python<'py>,
        rows: NewRowsSpec,
        draws: usize,
        seed: u64,
        keys: Vec<PySeries>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let simulate = || {
            let (model, stream_ids) = (self.core()?, self.stream_ids(&unwrapped(keys))?);
            rows.with_rows(|rows| model.simulate(rows, draws, seed, &stream_ids))
        };
        Ok(detached(py, simulate)?.into_pyarray(py))
    }
}
