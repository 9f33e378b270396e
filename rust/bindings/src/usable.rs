//! The core's rule for which rows are used, as a bitmap.

use polars_arrow::array::BooleanArray;
use polars_arrow::bitmap::Bitmap;
use polars_bayes_core::design::Usable;
use polars_core::prelude::*;
use pyo3::prelude::*;

use crate::call::{Result, detached};
use crate::columns::{all_numeric, borrow_all};
use crate::series::{PySeries, unwrapped};

/// The usable ones among `rows`, or `None` if they all are. Every column is numeric.
pub fn usable_bitmap(
    others: &[Series],
    multipliers: &[Series],
    rows: usize,
) -> Result<Option<Bitmap>> {
    let (others, multipliers) = (borrow_all(others)?, borrow_all(multipliers)?);
    let bytes = Usable::new(&others, &multipliers).bitmap(rows)?;
    Ok(bytes.map(|bytes| Bitmap::from_u8_vec(bytes, rows)))
}

/// Whether each row is used, given its weights and counts and all its `others` columns.
#[pyfunction]
pub fn usable_rows(
    py: Python,
    others: Vec<PySeries>,
    multipliers: Vec<PySeries>,
) -> PyResult<PySeries> {
    detached(py, || {
        let others = all_numeric(&unwrapped(others))?;
        let rows = others.first().map_or(0, |column| column.len());
        let bitmap = usable_bitmap(&others, &all_numeric(&unwrapped(multipliers))?, rows)?;
        let mask = bitmap.unwrap_or_else(|| Bitmap::new_with_value(true, rows));
        Ok(PySeries(BooleanChunked::from(BooleanArray::from(mask)).into()))
    })
}
