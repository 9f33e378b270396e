//! A generalised multilevel model, as a Python object with the methods of a linear one.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use polars_bayes_core::design::Layout;
use polars_bayes_core::models::glm::{RowQuestion, rows};
use polars_bayes_core::models::multilevel::generalised::{self as core, Specification};
use polars_bayes_core::models::multilevel::{Effect, Grouping};
use polars_bayes_core::{Error as CoreError, posterior};
use pyo3::prelude::*;

use super::fit::{Placed, PlacedSpec, row_table, table};
use super::products::varying_designs;
use crate::call::{Result, detached};
use crate::columns::{all_numeric, borrow_all, exported};
use crate::glm::{FamilySpec, KeptRows, PriorSpec};
use crate::model::Model;
use crate::questions::Solved;
use crate::rows::RowsSpec;
use crate::series::{PySeries, unwrapped};

/// The level of an interval that is not reported.
const ANY_LEVEL: f64 = 0.95;

#[pyclass(frozen, module = "polars_bayes._core")]
pub struct Generalised(Arc<core::Generalised>);

impl Solved for Generalised {
    fn core(&self) -> Result<impl posterior::Model> {
        Ok(&*self.0)
    }
}

/// The number of columns of each varying term, and whether the first is an intercept.
#[derive(FromPyObject)]
pub struct TermsSpec(Vec<(usize, bool)>);

impl From<TermsSpec> for Grouping {
    fn from(TermsSpec(terms): TermsSpec) -> Self {
        let terms = terms.into_iter().map(|(terms, intercept)| Layout { terms, intercept });
        Self { name: String::new(), terms: terms.collect() }
    }
}

/// The fields of a [`Specification`].
#[derive(FromPyObject)]
pub struct ModelSpec {
    family: FamilySpec,
    prior: PriorSpec,
    dispersion: Option<f64>,
    terms: TermsSpec,
    spread: f64,
    names: Vec<String>,
}

impl Generalised {
    fn answer_rows(
        &self,
        py: Python,
        rows: PlacedSpec,
        level: f64,
        question: RowQuestion,
    ) -> PyResult<Vec<PySeries>> {
        row_table(py, rows, |rows| self.0.answer_rows(rows, level, question))
    }
}

#[pymethods]
impl Generalised {
    /// The rows in `columns`, of which none has a null, with those of the `varying` terms. `levels`
    /// has each row's, and their number. Errors call the responses by their `names`.
    #[staticmethod]
    fn gathered(
        py: Python,
        spec: RowsSpec,
        varying: Vec<RowsSpec>,
        columns: Vec<PySeries>,
        levels: (PyReadonlyArray1<u32>, usize),
        family: FamilySpec,
        names: Vec<String>,
    ) -> PyResult<KeptRows> {
        let kind = family.family()?.kind();
        let levels =
            rows::Grouping { ids: Some(levels.0.as_slice()?), ranks: None, groups: levels.1 };
        detached(py, || {
            let columns = all_numeric(&unwrapped(columns))?;
            let borrowed = borrow_all(&columns)?;
            let varying = varying_designs(&[varying], &borrowed, columns[0].len())?;
            let placed = core::gathered(&spec.rows(&borrowed)?, &varying[0], levels, kind, &names)?;
            Ok(KeptRows(Arc::new(placed.kept.distinct()?)))
        })
    }

    /// The observations in `rows`, the first of a GLM's columns that is not finite, and the mean
    /// and sum of squares of each varying column.
    #[staticmethod]
    fn survey(rows: &KeptRows, terms: TermsSpec) -> (f64, Option<usize>, Vec<[f64; 2]>) {
        let (all, moments) = (rows.0.all(), core::varying_moments(&rows.0, &terms.into()));
        let moments = moments.iter().map(|own| [own.mean, own.squares]).collect();
        (all.observations(), all.first_not_finite(), moments)
    }

    /// `progress` is called with each number of times that the levels have been integrated.
    #[new]
    fn new(py: Python, rows: &KeptRows, model: ModelSpec, progress: Py<PyAny>) -> PyResult<Self> {
        let report = |count: usize| {
            Python::attach(|py| {
                progress.call1(py, (count,)).map(drop).map_err(|error| error.restore(py))
            })
            .map_err(|()| CoreError::Interrupted)
        };
        let ModelSpec { family, prior, dispersion, terms, spread, names } = model;
        let (family, grouping) = (family.family()?, terms.into());
        detached(py, || {
            let prior = prior.prior()?;
            let specification =
                Specification { family, prior, dispersion, grouping, spread, names };
            Ok(Self(Arc::new(core::Generalised::new(rows.0.clone(), specification, &report)?)))
        })
    }

    /// The fixed effects and the dispersion.
    fn fixed(&self) -> Model {
        Model::new(Self(self.0.clone()))
    }

    fn spreads(&self, py: Python, level: f64) -> PyResult<Vec<PySeries>> {
        table(py, || self.0.spreads(level))
    }

    fn pearson_dispersion(&self, py: Python) -> PyResult<Option<f64>> {
        detached(py, || Ok(self.0.pearson_dispersion()?))
    }

    fn effects(
        &self,
        py: Python,
        _grouping: usize,
        effects: Vec<(usize, Option<usize>)>,
        level: f64,
    ) -> PyResult<Vec<PySeries>> {
        let effects: Vec<_> =
            effects.into_iter().map(|(column, fixed)| Effect { column, fixed }).collect();
        table(py, || self.0.effects(&effects, level))
    }

    fn effect_posterior(
        &self,
        py: Python,
        _grouping: usize,
        effect: (usize, Option<usize>),
        level: f64,
    ) -> PyResult<Vec<PySeries>> {
        let (column, fixed) = effect;
        table(py, || self.0.effect_posterior(Effect { column, fixed }, level))
    }

    fn sample_effects(
        &self,
        py: Python,
        _grouping: usize,
        draws: usize,
        seed: u64,
    ) -> PyResult<Vec<PySeries>> {
        table(py, || self.0.sample_effects(draws, seed))
    }

    fn predict(
        &self,
        py: Python,
        rows: PlacedSpec,
        level: f64,
        is_noisy: bool,
    ) -> PyResult<Vec<PySeries>> {
        let question = if is_noisy { RowQuestion::Observation } else { RowQuestion::Mean };
        self.answer_rows(py, rows, level, question)
    }

    fn predict_link(&self, py: Python, rows: PlacedSpec, level: f64) -> PyResult<Vec<PySeries>> {
        self.answer_rows(py, rows, level, RowQuestion::Link)
    }

    fn residuals(&self, py: Python, rows: PlacedSpec) -> PyResult<Vec<PySeries>> {
        self.answer_rows(py, rows, ANY_LEVEL, RowQuestion::Residual)
    }

    fn log_densities(&self, py: Python, rows: PlacedSpec) -> PyResult<Vec<PySeries>> {
        self.answer_rows(py, rows, ANY_LEVEL, RowQuestion::LogDensity)
    }

    fn left_out(&self, py: Python, rows: PlacedSpec, level: f64) -> PyResult<Vec<PySeries>> {
        self.answer_rows(py, rows, level, RowQuestion::LeftOut)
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
