//! The core's rule for which rows are used, as a Boolean Series.

use polars_arrow::array::BooleanArray;
use polars_arrow::bitmap::Bitmap;
use polars_bayes_core::design::Usable;
use polars_core::prelude::*;
use pyo3::prelude::*;

use crate::call::detached;
use crate::columns::{all_numeric, borrow_all};
use crate::series::{PySeries, unwrapped};

/// Whether each row is used, given its weights and counts and all its `others` columns.
#[pyfunction]
pub fn usable_rows(
    py: Python,
    others: Vec<PySeries>,
    multipliers: Vec<PySeries>,
) -> PyResult<PySeries> {
    detached(py, || {
        let others = all_numeric(&unwrapped(others))?;
        let multipliers = all_numeric(&unwrapped(multipliers))?;
        let rows = others.first().map_or(0, |column| column.len());
        let mask =
            match Usable::new(&borrow_all(&others)?, &borrow_all(&multipliers)?).bitmap(rows)? {
                Some(bytes) => Bitmap::from_u8_vec(bytes, rows),
                None => Bitmap::new_with_value(true, rows),
            };
        Ok(PySeries(BooleanChunked::from(BooleanArray::from(mask)).into()))
    })
}
