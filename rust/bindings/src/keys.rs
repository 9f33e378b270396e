//! Numbering, finding and ordering keys.

use polars_arrow::bitmap::Bitmap;
use polars_bayes_core::columns::Column;
use polars_bayes_core::keys::{self, Numbering};
use polars_core::prelude::*;
use pyo3::prelude::*;

use crate::call::detached;
use crate::columns::borrow_all;
use crate::series::{PySeries, unwrapped};

#[derive(IntoPyObject)]
pub struct Numbers {
    /// The number of each row's key.
    ids: PySeries,
    /// The first row that has each number.
    first_rows: PySeries,
}

fn numbered(
    py: Python,
    columns: Vec<PySeries>,
    number: fn(&[Column]) -> polars_bayes_core::Result<Numbering>,
) -> PyResult<Numbers> {
    detached(py, || {
        let Numbering { ids, first_rows } = number(&borrow_all(&unwrapped(columns))?)?;
        Ok(Numbers {
            ids: PySeries(Series::from_vec(PlSmallStr::EMPTY, ids)),
            first_rows: PySeries(Series::from_vec(PlSmallStr::EMPTY, first_rows)),
        })
    })
}

/// Numbers the keys in order of appearance.
#[pyfunction]
pub fn number_keys(py: Python, columns: Vec<PySeries>) -> PyResult<Numbers> {
    numbered(py, columns, keys::number)
}

/// Numbers the keys in ascending order.
#[pyfunction]
pub fn distinct_keys(py: Python, columns: Vec<PySeries>) -> PyResult<Numbers> {
    numbered(py, columns, keys::distinct)
}

/// For each row after the first `known`, the first of those with the same key, or else null.
#[pyfunction]
pub fn find_keys(py: Python, columns: Vec<PySeries>, known: usize) -> PyResult<PySeries> {
    detached(py, || {
        let rows = keys::find(&borrow_all(&unwrapped(columns))?, known)?;
        let is_found = || rows.iter().map(|&row| row != u32::MAX).collect::<Bitmap>();
        let validity = rows.contains(&u32::MAX).then(is_found);
        Ok(PySeries(UInt32Chunked::from_vec_validity(PlSmallStr::EMPTY, rows, validity).into()))
    })
}
