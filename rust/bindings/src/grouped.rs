//! Posteriors by group, from the keys of our own kernel.

use numpy::PyReadonlyArray1;
use polars_bayes_core::stats::{Measure, Statistic, measure_by_key};
use polars_core::prelude::*;
use pyo3::prelude::*;
use serde::Deserialize;

use crate::call::{Error, Result, detached};
use crate::columns::{all_numeric, borrow_all, floats};
use crate::plugin::{self, Input, OthersName, checked_columns, unpickled};
use crate::series::{PySeries, unwrapped};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(measure_groups, module)?)?;
    module.add_function(wrap_pyfunction!(regroup_measure, module)?)?;
    module.add_function(wrap_pyfunction!(posteriors_of_groups, module)?)
}

/// Python's description of a [`Measure`].
#[derive(Deserialize)]
struct MeasureSpec {
    statistic: String,
    inputs: Vec<Input>,
    others: OthersName,
    has_counts: bool,
}

/// The fields of each measure for each distinct key, and the first row that holds that key.
#[derive(IntoPyObject)]
struct Measured {
    tables: Vec<Vec<PySeries>>,
    first_rows: PySeries,
}

fn statistic(name: &str) -> Result<Statistic> {
    Statistic::named(name).ok_or_else(|| Error::Type(format!("no statistic is named {name}")))
}

fn fields(table: polars_bayes_core::columns::Table) -> Vec<PySeries> {
    table.columns.into_iter().map(floats).map(PySeries).collect()
}

/// Gathers the pickled `measures`, each from its own list of `columns`.
#[pyfunction]
fn measure_groups(
    py: Python,
    measures: &[u8],
    columns: Vec<Vec<PySeries>>,
    keys: Vec<PySeries>,
) -> PyResult<Measured> {
    detached(py, || {
        let specs: Vec<MeasureSpec> = unpickled(measures)?;
        let mut series = Vec::new();
        for (spec, own) in specs.iter().zip(columns) {
            let own = unwrapped(own);
            for (input, column) in spec.inputs.iter().zip(&own) {
                input.require(column.dtype())?;
            }
            series.push(all_numeric(&own)?);
        }
        let inputs =
            series.iter().zip(&specs).map(|(own, spec)| checked_columns(own, &spec.inputs));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let mut measures = Vec::new();
        for (spec, inputs) in specs.iter().zip(&inputs) {
            measures.push(Measure {
                observations: spec.others.observations(inputs, spec.has_counts),
                statistic: statistic(&spec.statistic)?,
                has_footprint: false,
            });
        }
        let (tables, first_rows) = measure_by_key(&measures, &borrow_all(&unwrapped(keys))?)?;
        Ok(Measured {
            tables: tables.into_iter().map(fields).collect(),
            first_rows: PySeries(Series::from_vec(PlSmallStr::EMPTY, first_rows)),
        })
    })
}

/// Merges the rows of a statistic's `table` into so many `groups`, each into its target.
#[pyfunction]
fn regroup_measure(
    py: Python,
    name: &str,
    table: Vec<PySeries>,
    targets: PyReadonlyArray1<u32>,
    groups: usize,
) -> PyResult<Vec<PySeries>> {
    let targets = targets.as_slice()?;
    detached(py, || {
        Ok(fields(statistic(name)?.regrouped(&borrow_all(&unwrapped(table))?, targets, groups)?))
    })
}

/// The plugin's `posterior`, given its pickled `arguments`.
#[pyfunction]
fn posteriors_of_groups(py: Python, arguments: &[u8], inputs: Vec<PySeries>) -> PyResult<PySeries> {
    detached(py, || Ok(PySeries(plugin::posterior(arguments, &unwrapped(inputs))?)))
}
