//! The sufficient statistics of a fit, as a Python object.

use std::collections::HashMap;

use numpy::PyReadonlyArray1;
use polars_bayes_core::columns::OutputColumn;
use polars_bayes_core::design::Layout;
use polars_bayes_core::stats::{self as core, Footprint, LowParts, Totals};
use polars_core::prelude::*;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::call::{Error, detached};
use crate::columns::{all_numeric, borrow, borrow_all, column_into_series};
use crate::rows::RowsSpec;
use crate::series::{PySeries, unwrapped};

#[pyclass(frozen, module = "polars_bayes._core")]
pub struct Stats(pub core::Stats);

/// All that statistics hold, as bytes. docs/saved-fits.md gives their meaning.
#[derive(IntoPyObject)]
struct Parts<'py> {
    records: Bound<'py, PyBytes>,
    /// Each group's n and the sum of the logs of its weights.
    tallies: Bound<'py, PyBytes>,
    precise_groups: Bound<'py, PyBytes>,
    low_parts: Bound<'py, PyBytes>,
}

/// The statistics of each distinct key, and the first row that holds it.
#[derive(IntoPyObject)]
struct Summarised {
    stats: Stats,
    first_rows: PySeries,
}

#[pymethods]
impl Stats {
    /// The inverse of `parts`.
    #[new]
    fn new(
        terms: usize,
        intercept: bool,
        records: &[u8],
        tallies: &[u8],
        precise_groups: &[u8],
        low_parts: &[u8],
    ) -> PyResult<Self> {
        use bytemuck::pod_collect_to_vec as values;
        let layout = Layout { terms, intercept };
        let low = LowParts { groups: values(precise_groups), values: values(low_parts) };
        let stats = core::Stats::from_parts(layout, values(records), values(tallies), low);
        Ok(Self(stats.map_err(Error::from)?))
    }

    fn parts<'py>(&self, py: Python<'py>) -> Parts<'py> {
        use bytemuck::cast_slice as bytes;
        let groups = (0..self.0.groups()).map(|index| self.0.group(index));
        let tallies: Vec<_> = groups.map(|group| [group.n, group.log_weights]).collect();
        let LowParts { groups, values } = self.0.low();
        Parts {
            records: PyBytes::new(py, bytes(self.0.records())),
            tallies: PyBytes::new(py, bytes(&tallies)),
            precise_groups: PyBytes::new(py, bytes(groups)),
            low_parts: PyBytes::new(py, bytes(values)),
        }
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let Layout { terms, intercept } = self.0.layout();
        let Parts { records, tallies, precise_groups, low_parts } = self.parts(py);
        (terms, intercept, records, tallies, precise_groups, low_parts).into_pyobject(py)
    }

    #[staticmethod]
    fn of(
        py: Python,
        spec: RowsSpec,
        columns: Vec<PySeries>,
        keys: Vec<PySeries>,
    ) -> PyResult<Summarised> {
        let (columns, keys) = (unwrapped(columns), unwrapped(keys));
        detached(py, || {
            let columns = all_numeric(&columns)?;
            let rows = spec.rows(&borrow_all(&columns)?)?;
            let (stats, first_rows) = if keys.is_empty() {
                (core::Stats::of(&rows)?, Vec::new())
            } else {
                core::Stats::by_key(&rows, &borrow_all(&keys)?)?
            };
            let first_rows = PySeries(Series::from_vec(PlSmallStr::EMPTY, first_rows));
            Ok(Summarised { stats: Self(stats), first_rows })
        })
    }

    /// The same for several models of the same rows, which read the keys once.
    #[staticmethod]
    fn of_each(
        py: Python,
        specs: Vec<RowsSpec>,
        columns: Vec<PySeries>,
        keys: Vec<PySeries>,
    ) -> PyResult<(Vec<Self>, PySeries)> {
        let (columns, keys) = (unwrapped(columns), unwrapped(keys));
        detached(py, || {
            let columns = all_numeric(&columns)?;
            let columns = borrow_all(&columns)?;
            let models = specs.iter().map(|spec| spec.rows(&columns));
            let models = models.collect::<Result<Vec<_>, _>>()?;
            let (all, first_rows) = if keys.is_empty() {
                (models.iter().map(core::Stats::of).collect::<Result<_, _>>()?, Vec::new())
            } else {
                core::Stats::each_by_key(&models, &borrow_all(&keys)?)?
            };
            let first_rows = PySeries(Series::from_vec(PlSmallStr::EMPTY, first_rows));
            Ok((all.into_iter().map(Self).collect(), first_rows))
        })
    }

    /// One group for each row of an aggregated table.
    #[staticmethod]
    fn of_summaries(py: Python, n: PySeries, mean: PySeries, squares: PySeries) -> PyResult<Self> {
        detached(py, || {
            let read = |series: &PySeries| borrow(&series.0).map(|column| column.to_floats());
            let (n, mean, squares) = (read(&n)?, read(&mean)?, read(&squares)?);
            let totals = |row| Totals::from_mean(n[row], n[row], mean[row], squares[row]);
            let summaries: Vec<_> = (0..n.len()).map(totals).collect();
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

    /// The same rows, with each one's count multiplied by `share`.
    fn discounted(&self, py: Python, share: f64) -> PyResult<Self> {
        detached(py, || Ok(Self(self.0.discounted(share)?)))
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
        let values = (0..self.0.groups()).map(|index| self.0.group(index).n.into()).collect();
        Ok(PySeries(column_into_series(OutputColumn::new("n", values)).map_err(Error::from)?))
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
