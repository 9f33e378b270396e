//! The cross-products of a multilevel model, as a Python object.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use polars_bayes_core::columns::Column;
use polars_bayes_core::design::{Layout, Rows};
use polars_bayes_core::models::multilevel::{
    self as core, Batch, Cells, Grouping, KeyLevels, Moments, Structure,
};
use pyo3::prelude::*;

use crate::call::{Error, Result, detached};
use crate::columns::{all_numeric, borrow_all};
use crate::rows::RowsSpec;
use crate::series::{PySeries, unwrapped};

#[pyclass(frozen, module = "polars_bayes._core")]
pub struct CrossProducts(pub Arc<core::CrossProducts>);

/// A number of columns, and whether the first is an intercept.
type LayoutSpec = (usize, bool);

#[derive(FromPyObject)]
pub struct StructureSpec {
    fixed: LayoutSpec,
    /// Each with its name and its terms.
    groupings: Vec<(String, Vec<LayoutSpec>)>,
    noise: Option<usize>,
}

impl From<StructureSpec> for Structure {
    fn from(spec: StructureSpec) -> Self {
        let layout = |(terms, intercept)| Layout { terms, intercept };
        let grouping = |(name, terms): (_, Vec<_>)| Grouping {
            name,
            terms: terms.into_iter().map(layout).collect(),
        };
        Self {
            fixed: layout(spec.fixed),
            groupings: spec.groupings.into_iter().map(grouping).collect(),
            noise: spec.noise,
        }
    }
}

/// The sums that are not by cell.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct Totals {
    levels: Vec<usize>,
    n: f64,
    sigma_squares: f64,
    /// The mean and sum of squares of each column of each grouping.
    moments: Vec<Vec<[f64; 2]>>,
}

/// The level of every cell for each of a table's keys, and its row-major sums.
type TableSpec<'py> = (Vec<PyReadonlyArray1<'py, u32>>, PyReadonlyArray1<'py, f64>);

type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// The design of each term of each grouping, in `columns` of this `height`.
pub fn varying_designs<'a>(
    specs: &[Vec<RowsSpec>],
    columns: &[Column<'a>],
    height: usize,
) -> Result<Vec<Vec<Rows<'a>>>> {
    let design = |spec: &RowsSpec| spec.rows_of_height(columns, height);
    specs.iter().map(|terms| terms.iter().map(design).collect()).collect()
}

#[pymethods]
impl CrossProducts {
    #[new]
    fn new(structure: StructureSpec, totals: Totals, tables: Vec<TableSpec>) -> PyResult<Self> {
        let Totals { levels, n, sigma_squares, moments } = totals;
        let of_grouping = |own: Vec<[f64; 2]>| {
            own.into_iter().map(|[mean, squares]| Moments { mean, squares }).collect()
        };
        let moments = moments.into_iter().map(of_grouping).collect();
        let cells = |(levels, sums): &TableSpec| Cells {
            levels: levels.iter().map(|own| own.as_array().to_vec()).collect(),
            sums: sums.as_array().to_vec(),
        };
        let tables = tables.iter().map(cells).collect();
        let products = core::CrossProducts {
            structure: structure.into(),
            levels,
            n,
            sigma_squares,
            moments,
            tables,
        };
        Ok(Self(Arc::new(products.checked().map_err(Error::from)?)))
    }

    fn totals(&self) -> Totals {
        let core::CrossProducts { levels, n, sigma_squares, moments, .. } = &*self.0;
        let moments = moments
            .iter()
            .map(|own| own.iter().map(|own| [own.mean, own.squares]).collect())
            .collect();
        Totals { levels: levels.clone(), n: *n, sigma_squares: *sigma_squares, moments }
    }

    fn tables<'py>(&self, py: Python<'py>) -> Vec<(Vec<Array<'py, u32>>, Array<'py, f64>)> {
        let levels =
            |table: &Cells| table.levels.iter().map(|own| PyArray1::from_slice(py, own)).collect();
        self.0
            .tables
            .iter()
            .map(|table| (levels(table), PyArray1::from_slice(py, &table.sums)))
            .collect()
    }

    /// Of rows that are all usable. Each of the `keys` is the level of every row, and their number.
    #[staticmethod]
    fn of(
        py: Python,
        structure: StructureSpec,
        spec: RowsSpec,
        varying: Vec<Vec<RowsSpec>>,
        columns: Vec<PySeries>,
        keys: Vec<(PyReadonlyArray1<u32>, usize)>,
    ) -> PyResult<Self> {
        let keys = keys
            .iter()
            .map(|(ids, count)| Ok(KeyLevels { ids: ids.as_slice()?, count: *count }))
            .collect::<PyResult<Vec<_>>>()?;
        let columns = unwrapped(columns);
        detached(py, || {
            let columns = all_numeric(&columns)?;
            let borrowed = borrow_all(&columns)?;
            let varying = varying_designs(&varying, &borrowed, columns[0].len())?;
            let batch = Batch { rows: spec.rows(&borrowed)?, varying, keys };
            Ok(Self(Arc::new(batch.cross_products(structure.into())?)))
        })
    }

    #[staticmethod]
    fn merged(
        py: Python,
        parts: Vec<PyRef<Self>>,
        targets: Vec<Vec<PyReadonlyArray1<u32>>>,
        levels: Vec<usize>,
    ) -> PyResult<Self> {
        let parts: Vec<_> = parts.iter().map(|part| &*part.0).collect();
        let slices = targets.iter().map(|key| key.iter().map(PyReadonlyArray1::as_slice).collect());
        let targets = slices.collect::<std::result::Result<Vec<Vec<_>>, _>>()?;
        detached(py, || Ok(Self(Arc::new(core::CrossProducts::merged(&parts, &targets, levels)?))))
    }

    fn discounted(&self, share: f64) -> Self {
        Self(Arc::new(self.0.discounted(share)))
    }

    /// The most observations in any level of a grouping.
    fn most_observations(&self, grouping: usize) -> f64 {
        self.0.observations(grouping).into_iter().fold(0.0, f64::max)
    }

    #[getter]
    fn cells(&self) -> usize {
        self.0.tables.iter().map(Cells::count).sum()
    }
}
