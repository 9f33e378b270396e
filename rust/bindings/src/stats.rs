//! The sufficient statistics of a fit, as a Python object.

use std::collections::HashMap;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use polars_bayes_core::columns::table::Output;
use polars_bayes_core::design::Layout;
use polars_bayes_core::stats::{self as core, Footprint, LowParts, Totals};
use polars_core::prelude::*;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::call::{Error, detached};
use crate::columns::{all_numeric, borrow, borrow_all, exported};
use crate::rows::RowsSpec;
use crate::series::{PySeries, unwrapped};

#[pyclass(frozen, module = "polars_bayes._core")]
pub struct Stats(pub core::Stats);

#[pymethods]
impl Stats {
    /// The inverse of `parts`.
    #[new]
    fn new(
        layout: (usize, bool),
        records: &[u8],
        tallies: &[u8],
        precise: &[u8],
        low: &[u8],
    ) -> PyResult<Self> {
        use bytemuck::pod_collect_to_vec as values;
        let layout = Layout { terms: layout.0, intercept: layout.1 };
        let low = LowParts { groups: values(precise), values: values(low) };
        Ok(Self(
            core::Stats::from_parts(layout, values(records), values(tallies), low)
                .map_err(Error::from)?,
        ))
    }

    /// The bytes of the records, each group's tally, the groups with low parts, and those parts.
    fn parts<'py>(&self, py: Python<'py>) -> [Bound<'py, PyBytes>; 4] {
        use bytemuck::cast_slice as bytes;
        let groups = (0..self.0.groups()).map(|index| self.0.group(index));
        let tallies: Vec<_> = groups.map(|group| [group.n, group.log_weights]).collect();
        let LowParts { groups, values } = self.0.low();
        [bytes(self.0.records()), bytes(&tallies), bytes(groups), bytes(values)]
            .map(|part| PyBytes::new(py, part))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let (layout, [records, tallies, precise, low]) = (self.0.layout(), self.parts(py));
        ((layout.terms, layout.intercept), records, tallies, precise, low).into_pyobject(py)
    }

    /// The statistics of each distinct key, with the first row that holds it.
    #[staticmethod]
    fn of(
        py: Python,
        spec: RowsSpec,
        columns: Vec<PySeries>,
        keys: Vec<PySeries>,
    ) -> PyResult<(Self, PySeries)> {
        let (columns, keys) = (unwrapped(columns), unwrapped(keys));
        detached(py, || {
            let columns = all_numeric(&columns)?;
            let rows = spec.rows(&borrow_all(&columns)?)?;
            let (stats, first_rows) = match keys.is_empty() {
                true => (core::Stats::of(&rows)?, Vec::new()),
                false => core::Stats::by_key(&rows, &borrow_all(&keys)?)?,
            };
            Ok((Self(stats), PySeries(Series::from_vec(PlSmallStr::EMPTY, first_rows))))
        })
    }

    /// One group for each row of an aggregated table.
    #[staticmethod]
    fn of_summaries(py: Python, n: PySeries, mean: PySeries, squares: PySeries) -> PyResult<Self> {
        detached(py, || {
            let read = |series| borrow(series).map(|column| column.read(0..column.rows()));
            let (n, mean, squares) = (read(&n.0)?, read(&mean.0)?, read(&squares.0)?);
            let rows = n.iter().zip(mean.iter().zip(squares.iter()));
            let summaries: Vec<_> = rows
                .map(|(&n, (&mean, &squares))| Totals::from_mean(n, n, mean, squares))
                .collect();
            Ok(Self(core::Stats::from_summaries(&summaries)))
        })
    }

    /// Merges `parts` into `groups` new groups, sending each old group to its target.
    #[staticmethod]
    fn regroup(
        py: Python,
        parts: Vec<PyRef<Self>>,
        targets: Vec<PyReadonlyArray1<u32>>,
        groups: usize,
    ) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|part| &part.0).collect();
        let targets =
            targets.iter().map(PyReadonlyArray1::as_slice).collect::<Result<Vec<_>, _>>()?;
        detached(py, || Ok(Self(core::Stats::regroup(&parts, &targets, groups)?)))
    }

    /// These groups in this order; a null is a group with no rows.
    fn take(&self, py: Python, groups: PySeries) -> PyResult<Self> {
        detached(py, || Ok(Self(self.0.take(groups.0.u32()?.iter())?)))
    }

    /// An upper triangular square root of the first group's cross-products, row-major.
    fn root<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.0.root(0).into_pyarray(py)
    }

    /// The sums of the footprint, by name.
    fn footprint(&self) -> HashMap<&'static str, u64> {
        let Footprint { responses, dropped, positions, squared_positions } = self.0.footprint();
        HashMap::from([
            ("responses", responses),
            ("dropped", dropped),
            ("positions", positions),
            ("squared_positions", squared_positions),
        ])
    }

    /// The observations in each group.
    fn counts(&self) -> PyResult<PySeries> {
        let values: Vec<_> = (0..self.0.groups()).map(|index| self.0.group(index).n).collect();
        let table = vec![Output { values, is_finite: false }];
        Ok(exported(table, &["n"])?.remove(0))
    }

    /// The observations in all groups together.
    #[getter]
    fn n(&self) -> f64 {
        (0..self.0.groups()).map(|index| self.0.group(index).n).filter(|n| n.is_finite()).sum()
    }

    #[getter]
    fn groups(&self) -> usize {
        self.0.groups()
    }
}
