//! A solved model of any kind, as a Python object that answers questions in named Series.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use polars_bayes_core::answers::{NewRows, Prediction, Question};
use polars_bayes_core::columns::Table;
use polars_bayes_core::keys::stream_ids;
use polars_bayes_core::posterior::Status;
use polars_core::prelude::{NewChunkedArray, StringChunked};
use pyo3::prelude::*;

use crate::call::{Result, detached};
use crate::columns::{all_numeric, borrow_all, exported};
use crate::questions::{Questions, Solved};
use crate::rows::RowsSpec;
use crate::series::{PySeries, unwrapped};

#[pyclass(frozen, module = "polars_bayes._core")]
pub struct Model(Box<dyn Questions>);

/// Linear combinations: their weights, row after row, and a point for each.
#[derive(FromPyObject)]
pub struct Combinations<'py> {
    weights: PyReadonlyArray1<'py, f64>,
    points: Vec<f64>,
}

/// Rows to put to a model. `spec` refers to the `columns` by position.
#[derive(FromPyObject)]
pub struct NewRowsSpec {
    spec: RowsSpec,
    columns: Vec<PySeries>,
    height: usize,
    /// Each row's group in the model, if there are several.
    groups: Option<PySeries>,
}

/// A status, and the column of the statistics that it blames or else zero.
#[derive(IntoPyObject)]
struct Diagnosis {
    status: &'static str,
    column: usize,
}

impl NewRowsSpec {
    pub fn with_rows<T>(self, work: impl FnOnce(&NewRows) -> Result<T>) -> Result<T> {
        let series = all_numeric(&unwrapped(self.columns))?;
        let groups = self.groups.map(|groups| groups.0.rechunk());
        work(&NewRows {
            rows: self.spec.rows_of_height(&borrow_all(&series)?, self.height)?,
            groups: groups.as_ref().map(|groups| groups.u32()?.cont_slice()).transpose()?,
        })
    }
}

impl Model {
    pub fn new(solved: impl Solved) -> Self {
        Self(Box::new(solved))
    }

    fn stream_ids(&self, keys: Vec<PySeries>) -> Result<Vec<u128>> {
        Ok(stream_ids(&borrow_all(&unwrapped(keys))?, self.0.groups()?)?)
    }

    fn table(
        &self,
        py: Python,
        ask: impl FnOnce(&dyn Questions) -> Result<Table> + Send,
    ) -> PyResult<Vec<PySeries>> {
        detached(py, || exported(ask(&*self.0)?))
    }

    fn for_combinations(
        &self,
        py: Python,
        combinations: &Combinations,
        question: Question,
    ) -> PyResult<Vec<PySeries>> {
        let (weights, points) = (combinations.weights.as_slice()?, &combinations.points);
        self.table(py, |model| model.combinations(weights, points, question))
    }

    fn for_rows(
        &self,
        py: Python,
        rows: NewRowsSpec,
        prediction: Prediction,
    ) -> PyResult<Vec<PySeries>> {
        self.table(py, |model| rows.with_rows(|rows| model.predict(rows, prediction)))
    }
}

#[pymethods]
impl Model {
    /// The name of each group's status.
    fn statuses(&self, py: Python) -> PyResult<PySeries> {
        detached(py, || {
            let statuses = self.0.statuses()?;
            let names = statuses.iter().map(|status| status.name());
            Ok(PySeries(StringChunked::from_iter_values("status".into(), names).into()))
        })
    }

    /// That of the first group.
    fn diagnosis(&self, py: Python) -> PyResult<Diagnosis> {
        detached(py, || {
            let status = self.0.statuses()?[0];
            let column = match status {
                Status::Collinear(column) | Status::NotFinite(column) => column,
                _ => 0,
            };
            Ok(Diagnosis { status: status.name(), column })
        })
    }

    /// The terms that the first group has no estimate of.
    fn inestimable_terms(&self, py: Python) -> PyResult<Vec<usize>> {
        detached(py, || self.0.inestimable_terms())
    }

    fn summary(&self, py: Python, level: f64) -> PyResult<Vec<PySeries>> {
        self.table(py, |model| model.summary(level))
    }

    /// The fields of a posterior column.
    fn term_posterior(&self, py: Python, term: usize, level: f64) -> PyResult<Vec<PySeries>> {
        self.table(py, |model| model.term_posterior(term, level))
    }

    fn dispersion(&self, py: Python, level: f64) -> PyResult<Vec<PySeries>> {
        self.table(py, |model| model.dispersion(level))
    }

    fn criteria(&self, py: Python) -> PyResult<Vec<PySeries>> {
        self.table(py, |model| model.criteria())
    }

    fn densities(&self, py: Python, combinations: Combinations) -> PyResult<Vec<PySeries>> {
        self.for_combinations(py, &combinations, Question::Density)
    }

    /// With a `level`, the summary of each combination follows its two tails.
    #[pyo3(signature = (combinations, level=None))]
    fn tails(
        &self,
        py: Python,
        combinations: Combinations,
        level: Option<f64>,
    ) -> PyResult<Vec<PySeries>> {
        let question = level.map_or(Question::Tails, |level| Question::TailsAndInterval { level });
        self.for_combinations(py, &combinations, question)
    }

    fn covariance<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(detached(py, || self.0.covariance())?.into_pyarray(py))
    }

    fn sample(
        &self,
        py: Python,
        draws: usize,
        seed: u64,
        keys: Vec<PySeries>,
    ) -> PyResult<Vec<PySeries>> {
        self.table(py, |model| model.sample(draws, seed, &self.stream_ids(keys)?))
    }

    fn predict(
        &self,
        py: Python,
        rows: NewRowsSpec,
        level: f64,
        is_noisy: bool,
    ) -> PyResult<Vec<PySeries>> {
        self.for_rows(py, rows, Prediction::Interval { level, is_noisy })
    }

    fn residuals(&self, py: Python, rows: NewRowsSpec) -> PyResult<Vec<PySeries>> {
        self.for_rows(py, rows, Prediction::Residual)
    }

    fn influence(&self, py: Python, rows: NewRowsSpec) -> PyResult<Vec<PySeries>> {
        self.for_rows(py, rows, Prediction::Influence)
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
            let stream_ids = self.stream_ids(keys)?;
            rows.with_rows(|rows| self.0.simulate(rows, draws, seed, &stream_ids))
        };
        Ok(detached(py, simulate)?.into_pyarray(py))
    }
}
