//! A solved multilevel model, as a Python object.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use polars_bayes_core::columns::Table;
use polars_bayes_core::design::NewRows;
use polars_bayes_core::models::multilevel::{self as core, Effect, PlacedRows, Placement};
use polars_bayes_core::{Error as CoreError, posterior};
use polars_core::prelude::Series;
use pyo3::prelude::*;

use super::products::{CrossProducts, varying_designs};
use crate::call::{Result, detached};
use crate::columns::{all_numeric, borrow_all, exported};
use crate::model::Model;
use crate::prior::RegressionPrior;
use crate::questions::Solved;
use crate::rows::RowsSpec;
use crate::series::PySeries;
use crate::stats::Stats;

#[pyclass(frozen, module = "polars_bayes._core")]
pub struct Multilevel(Arc<core::Multilevel>);

impl Solved for Multilevel {
    fn core(&self) -> Result<impl posterior::Model> {
        Ok(&*self.0)
    }
}

/// New rows. The specs refer to the `columns` by position.
#[derive(FromPyObject)]
pub struct PlacedSpec<'py> {
    spec: RowsSpec,
    varying: Vec<Vec<RowsSpec>>,
    columns: Vec<PySeries>,
    height: usize,
    /// The ids and levels of each [`Placement`].
    keys: Vec<(PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, u32>)>,
}

/// The same, without the interpreter.
pub struct Placed<'a> {
    spec: &'a RowsSpec,
    varying: &'a [Vec<RowsSpec>],
    columns: Vec<Series>,
    height: usize,
    keys: Vec<Placement<'a>>,
}

impl PlacedSpec<'_> {
    pub fn read(&self) -> PyResult<Placed<'_>> {
        let Self { spec, varying, height, .. } = self;
        let columns = all_numeric(self.columns.iter().map(|own| &own.0))?;
        let keys = self.keys.iter().map(|(ids, levels)| {
            Ok(Placement { ids: ids.as_slice()?, levels: levels.as_slice()? })
        });
        Ok(Placed { spec, varying, columns, height: *height, keys: keys.collect::<PyResult<_>>()? })
    }
}

impl Placed<'_> {
    pub fn rows(&self) -> Result<PlacedRows<'_>> {
        let columns = borrow_all(&self.columns)?;
        Ok(PlacedRows {
            rows: NewRows { rows: self.spec.rows_of_height(&columns, self.height)?, groups: None },
            varying: varying_designs(self.varying, &columns, self.height)?,
            keys: self.keys.clone(),
        })
    }
}

type Answer = polars_bayes_core::Result<Table>;

pub fn table(py: Python, ask: impl FnOnce() -> Answer + Send) -> PyResult<Vec<PySeries>> {
    detached(py, || exported(ask()?))
}

pub fn row_table(
    py: Python,
    rows: PlacedSpec,
    ask: impl FnOnce(&PlacedRows) -> Answer + Send,
) -> PyResult<Vec<PySeries>> {
    let placed = rows.read()?;
    detached(py, || exported(ask(&placed.rows()?)?))
}

#[pymethods]
impl Multilevel {
    /// `progress` is called with each number of times that the model has been solved.
    #[new]
    fn new(
        py: Python,
        products: &CrossProducts,
        stats: &Stats,
        prior: &RegressionPrior,
        spread: f64,
        progress: Py<PyAny>,
    ) -> PyResult<Self> {
        let report = |count: usize| {
            Python::attach(|py| {
                progress.call1(py, (count,)).map(drop).map_err(|error| error.restore(py))
            })
            .map_err(|()| CoreError::Interrupted)
        };
        detached(py, || {
            Ok(Self(Arc::new(core::Multilevel::new(
                products.0.clone(),
                stats.0.clone(),
                &prior.0,
                spread,
                &report,
            )?)))
        })
    }

    /// The fixed effects and the noise.
    fn fixed(&self) -> Model {
        Model::new(Self(self.0.clone()))
    }

    fn spreads(&self, py: Python, level: f64) -> PyResult<Vec<PySeries>> {
        table(py, || self.0.spreads(level))
    }

    /// Each of the `effects` is a column of the grouping, and any fixed term to add to it.
    fn effects(
        &self,
        py: Python,
        grouping: usize,
        effects: Vec<(usize, Option<usize>)>,
        level: f64,
    ) -> PyResult<Vec<PySeries>> {
        let effects: Vec<_> =
            effects.into_iter().map(|(column, fixed)| Effect { column, fixed }).collect();
        table(py, || self.0.effects(grouping, &effects, level))
    }

    fn effect_posterior(
        &self,
        py: Python,
        grouping: usize,
        effect: (usize, Option<usize>),
        level: f64,
    ) -> PyResult<Vec<PySeries>> {
        let (column, fixed) = effect;
        table(py, || self.0.effect_posterior(grouping, Effect { column, fixed }, level))
    }

    fn sample_effects(
        &self,
        py: Python,
        grouping: usize,
        draws: usize,
        seed: u64,
    ) -> PyResult<Vec<PySeries>> {
        table(py, || self.0.sample_effects(grouping, draws, seed))
    }

    fn noise_by_level(&self, py: Python, level: f64) -> PyResult<Vec<PySeries>> {
        table(py, || self.0.noise_by_level(level))
    }

    fn predict(
        &self,
        py: Python,
        rows: PlacedSpec,
        level: f64,
        is_noisy: bool,
    ) -> PyResult<Vec<PySeries>> {
        row_table(py, rows, |rows| self.0.predict(rows, level, is_noisy))
    }

    fn residuals(&self, py: Python, rows: PlacedSpec) -> PyResult<Vec<PySeries>> {
        row_table(py, rows, |rows| self.0.residuals(rows))
    }

    fn log_densities(&self, py: Python, rows: PlacedSpec) -> PyResult<Vec<PySeries>> {
        row_table(py, rows, |rows| self.0.log_densities(rows))
    }

    fn left_out(&self, py: Python, rows: PlacedSpec, level: f64) -> PyResult<Vec<PySeries>> {
        row_table(py, rows, |rows| self.0.left_out(rows, level))
    }

    fn averaged(
        &self,
        py: Python,
        rows: PlacedSpec,
        control: Option<PlacedSpec>,
        level: f64,
    ) -> PyResult<Vec<PySeries>> {
        let (rows, control) = (rows.read()?, control.as_ref().map(PlacedSpec::read).transpose()?);
        detached(py, || {
            let control = control.as_ref().map(Placed::rows).transpose()?;
            exported(self.0.averaged(&rows.rows()?, control.as_ref(), level)?)
        })
    }

    fn simulate<'py>(
        &self,
        py: Python<'py>,
        rows: PlacedSpec,
        draws: usize,
        seed: u64,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let placed = rows.read()?;
        Ok(detached(py, || Ok(self.0.simulate(&placed.rows()?, draws, seed)?))?.into_pyarray(py))
    }
}
