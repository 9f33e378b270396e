//! Generalised linear models: their kept rows, and those with a family and a prior.

use std::sync::Arc;

use numpy::PyReadonlyArray1;
use polars_bayes_core::answers::{self, NewRows, Prediction};
use polars_bayes_core::columns::{OutputColumn, Table};
use polars_bayes_core::design::Layout;
use polars_bayes_core::models::glm::family::{self, Family};
use polars_bayes_core::models::glm::rows::{Columns, Entry, Grouping, Kept, Place, Placed};
use polars_bayes_core::models::glm::{self as core, DefaultPrior, Prior, RowQuestion};
use polars_bayes_core::posterior;
use polars_core::prelude::*;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::{Error, Result, detached};
use crate::columns::{all_numeric, borrow, borrow_all, column_into_series, exported, floats};
use crate::model::{Model, NewRowsSpec};
use crate::questions::Solved;
use crate::rows::RowsSpec;
use crate::series::{PySeries, unwrapped};

/// The interval whose ends are always checked.
const USUAL_LEVEL: f64 = 0.95;

/// A family and its link, by name.
#[derive(FromPyObject)]
pub struct FamilySpec(String, String);

impl FamilySpec {
    pub fn family(&self) -> PyResult<&'static dyn Family> {
        let Self(name, link) = self;
        let unknown =
            || PyValueError::new_err(format!("there is no family {name} with link {link}"));
        family::named(name, link).ok_or_else(unknown)
    }
}

/// A Normal prior: a covariance, or else the arguments of [`Prior::centred`].
#[derive(FromPyObject)]
pub struct PriorSpec {
    mean: Vec<f64>,
    sds: Vec<f64>,
    centres: Vec<f64>,
    covariance: Option<Vec<f64>>,
}

impl PriorSpec {
    pub fn prior(&self) -> Result<Prior> {
        Ok(match &self.covariance {
            Some(covariance) => Prior::with_covariance(&self.mean, covariance),
            None => Prior::centred(&self.mean, &self.sds, &self.centres),
        }?)
    }
}

/// An [`Entry`]: the predictor that holds its values, whether its column varies, and its place.
type EntrySpec = (Option<usize>, bool, usize);

/// All that kept rows hold.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct Parts {
    width: usize,
    intercept: bool,
    entries: Vec<EntrySpec>,
    predictors: Vec<PySeries>,
    response: Option<PySeries>,
    trials: Option<PySeries>,
    offset: Option<PySeries>,
    counts: Option<PySeries>,
    /// The rows in each group.
    sizes: PySeries,
}

#[pyclass(frozen, module = "polars_bayes._core")]
pub struct KeptRows(pub Arc<Kept>);

#[pymethods]
impl KeptRows {
    /// The inverse of `parts`.
    #[new]
    fn new(py: Python, parts: Parts) -> PyResult<Self> {
        detached(py, || {
            let read = |series: &PySeries| borrow(&series.0).map(|column| column.to_floats());
            let optional = |series: &Option<PySeries>| series.as_ref().map(read).transpose();
            let columns = Columns {
                predictors: parts.predictors.iter().map(read).collect::<Result<_>>()?,
                response: optional(&parts.response)?,
                trials: optional(&parts.trials)?,
                offset: optional(&parts.offset)?,
                counts: optional(&parts.counts)?,
            };
            let entry = |&(values, varies, place): &EntrySpec| Entry {
                values,
                place: if varies { Place::Varying(place) } else { Place::Fixed(place) },
            };
            let layout = Layout { terms: parts.width, intercept: parts.intercept };
            let entries = parts.entries.iter().map(entry).collect();
            let sizes = read(&parts.sizes)?.into_iter().map(|size| size as usize);
            Ok(Self(Arc::new(Kept::from_parts(layout, entries, columns, sizes)?)))
        })
    }

    fn parts(&self) -> Parts {
        let series =
            |values: &Vec<f64>| PySeries(Series::from_vec(PlSmallStr::EMPTY, values.clone()));
        let entry = |entry: &Entry| match entry.place {
            Place::Fixed(column) => (entry.values, false, column),
            Place::Varying(predictor) => (entry.values, true, predictor),
        };
        let (Layout { terms, intercept }, columns) = (self.0.layout(), self.0.columns());
        let sizes: Vec<u64> = self.0.sizes().map(|size| size as u64).collect();
        Parts {
            width: terms,
            intercept,
            entries: self.0.entries().iter().map(entry).collect(),
            predictors: columns.predictors.iter().map(series).collect(),
            response: columns.response.as_ref().map(series),
            trials: columns.trials.as_ref().map(series),
            offset: columns.offset.as_ref().map(series),
            counts: columns.counts.as_ref().map(series),
            sizes: PySeries(Series::from_vec(PlSmallStr::EMPTY, sizes)),
        }
    }

    fn __getnewargs__(&self) -> (Parts,) {
        (self.parts(),)
    }

    /// The usable rows in `columns`, whose responses errors call by their `names`. `groups` gives a
    /// number for each row, and then the group of each number.
    #[staticmethod]
    fn of(
        py: Python,
        spec: RowsSpec,
        columns: Vec<PySeries>,
        groups: Option<(PySeries, PySeries)>,
        family: FamilySpec,
        names: Vec<String>,
    ) -> PyResult<Self> {
        let kind = family.family()?.kind();
        detached(py, || {
            let columns = all_numeric(&unwrapped(columns))?;
            let rows = spec.rows(&borrow_all(&columns)?)?;
            let grouping = match &groups {
                None => Grouping::ONE,
                Some((ids, ranks)) => Grouping {
                    ids: Some(ids.0.u32()?.cont_slice()?),
                    ranks: Some(ranks.0.u32()?.cont_slice()?),
                    groups: ranks.0.len(),
                },
            };
            Ok(Self(Arc::new(Placed::new(&rows, grouping, kind, &names)?.kept.distinct()?)))
        })
    }

    /// Joins `parts` into so many new `groups`, sending each old group to its target.
    #[staticmethod]
    fn joined(
        py: Python,
        parts: Vec<PyRef<Self>>,
        targets: Vec<PyReadonlyArray1<u32>>,
        groups: usize,
    ) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|part| &*part.0).collect();
        let targets: Vec<_> =
            targets.iter().map(|own| own.as_slice()).collect::<std::result::Result<_, _>>()?;
        detached(py, || Ok(Self(Arc::new(Kept::joined(&parts, &targets, groups)?))))
    }

    fn discounted(&self, discount: f64) -> Self {
        Self(Arc::new(self.0.discounted(discount)))
    }

    /// The means, sds and centres of the default prior.
    fn default_prior(&self, py: Python, family: FamilySpec) -> PyResult<[Vec<f64>; 3]> {
        let family = family.family()?;
        let DefaultPrior { mean, sds, centres } =
            detached(py, || Ok(DefaultPrior::of(&self.0, family)?))?;
        Ok([mean, sds, centres])
    }

    #[getter]
    fn rows(&self) -> usize {
        self.0.all().len()
    }
}

/// Kept rows with a family and a prior.
#[derive(Clone)]
#[pyclass(frozen, skip_from_py_object, module = "polars_bayes._core")]
struct Glm {
    glm: core::Glm,
    /// What errors call the responses.
    names: Vec<String>,
}

impl Glm {
    fn answer_rows(&self, rows: &NewRows, level: f64, question: RowQuestion) -> Result<Table> {
        Ok(self.glm.solved(level)?.answer_rows(&rows.rows, rows.groups, &self.names, question)?)
    }
}

impl Solved for Glm {
    fn core(&self) -> Result<impl posterior::Model> {
        Ok(self.glm.solved(USUAL_LEVEL)?)
    }

    fn core_at(&self, level: f64) -> Result<impl posterior::Model> {
        Ok(self.glm.solved(level)?)
    }

    fn predict(&self, rows: &NewRows, prediction: Prediction) -> Result<Table> {
        match prediction {
            Prediction::Interval { level, is_noisy: false } => {
                self.answer_rows(rows, level, RowQuestion::Mean)
            }
            Prediction::Interval { level, .. } => {
                self.answer_rows(rows, level, RowQuestion::Observation)
            }
            Prediction::Residual => self.answer_rows(rows, USUAL_LEVEL, RowQuestion::Residual),
            Prediction::Influence => Err(Error::Type("influence is for linear models".into())),
        }
    }

    fn simulate(
        &self,
        rows: &NewRows,
        draws: usize,
        seed: u64,
        stream_ids: &[u128],
    ) -> Result<Vec<f64>> {
        let model = self.glm.solved(USUAL_LEVEL)?;
        let parameters = answers::parameters(&model, draws, seed, stream_ids)?;
        Ok(model.simulate(&rows.rows, rows.groups, &parameters, seed, stream_ids)?)
    }
}

#[pymethods]
impl Glm {
    #[new]
    fn new(
        py: Python,
        rows: &KeptRows,
        family: FamilySpec,
        prior: PriorSpec,
        dispersion: Option<f64>,
        names: Vec<String>,
    ) -> PyResult<Self> {
        let family = family.family()?;
        detached(py, || {
            Ok(Self {
                glm: core::Glm::new(rows.0.clone(), family, prior.prior()?, dispersion)?,
                names,
            })
        })
    }

    fn model(&self) -> Model {
        Model::new(self.clone())
    }

    /// These groups in this order; a null is a group with no rows.
    fn take(&self, py: Python, groups: PySeries) -> PyResult<Self> {
        detached(py, || {
            Ok(Self { glm: self.glm.take(groups.0.u32()?.iter())?, names: self.names.clone() })
        })
    }

    #[getter]
    fn groups(&self) -> usize {
        self.glm.groups()
    }

    /// The observations in all groups together.
    #[getter]
    fn n(&self) -> f64 {
        (0..self.glm.groups()).map(|group| self.glm.observations(group)).sum()
    }

    /// The observations in each group.
    fn counts(&self) -> PyResult<PySeries> {
        let values = (0..self.glm.groups()).map(|group| self.glm.observations(group).into());
        let column = column_into_series(OutputColumn::new("n", values.collect()));
        Ok(PySeries(column.map_err(Error::from)?))
    }

    /// The name of each group's status, as far as it is known without solving any.
    fn known_statuses(&self) -> PySeries {
        let names = (0..self.glm.groups()).map(|group| self.glm.known_status(group).name());
        PySeries(StringChunked::from_iter_values("status".into(), names).into())
    }

    /// The first group's mode and the row-major inverse of its curvature, if they are found.
    fn mode(&self, py: Python) -> PyResult<Option<(Vec<f64>, Vec<f64>)>> {
        detached(py, || Ok(self.glm.mode()))
    }

    fn pearson_dispersions(&self, py: Python) -> PyResult<PySeries> {
        detached(py, || Ok(PySeries(floats(self.glm.solved(USUAL_LEVEL)?.pearson_dispersions()?))))
    }

    fn predict_link(&self, py: Python, rows: NewRowsSpec, level: f64) -> PyResult<Vec<PySeries>> {
        detached(py, || {
            exported(rows.with_rows(|rows| self.answer_rows(rows, level, RowQuestion::Link))?)
        })
    }

    fn log_densities(&self, py: Python, rows: NewRowsSpec) -> PyResult<Vec<PySeries>> {
        detached(py, || {
            exported(
                rows.with_rows(|rows| {
                    self.answer_rows(rows, USUAL_LEVEL, RowQuestion::LogDensity)
                })?,
            )
        })
    }

    fn left_out(&self, py: Python, rows: NewRowsSpec, level: f64) -> PyResult<Vec<PySeries>> {
        detached(py, || {
            exported(rows.with_rows(|rows| self.answer_rows(rows, level, RowQuestion::LeftOut))?)
        })
    }

    fn averages(
        &self,
        py: Python,
        rows: NewRowsSpec,
        control: Option<NewRowsSpec>,
        level: f64,
    ) -> PyResult<Vec<PySeries>> {
        let averages = |at: &NewRows, control: Option<&NewRows>| {
            let control = control.map(|own| (&own.rows, own.groups));
            Ok(self.glm.solved(level)?.averaged((&at.rows, at.groups), control)?)
        };
        detached(py, || {
            exported(rows.with_rows(|at| match control {
                Some(control) => control.with_rows(|control| averages(at, Some(control))),
                None => averages(at, None),
            })?)
        })
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<KeptRows>()?;
    module.add_class::<Glm>()
}
