//! Numbering, finding and ordering keys.

use polars::prelude::*;
use polars_arrow::array::PrimitiveArray;
use polars_arrow::bitmap::Bitmap;
use polars_bayes_core::stats as core;
use pyo3::prelude::*;
use pyo3_polars::PySeries;

use crate::call::detached;
use crate::columns::{borrow, borrow_all, unwrapped};

/// Each row's group, numbered in order of appearance, and the first row of each group.
#[pyfunction]
pub fn number_groups(py: Python, keys: Vec<PySeries>) -> PyResult<(PySeries, PySeries)> {
    detached(py, || {
        let (ids, first_rows) = core::number_groups(&borrow_all(&unwrapped(keys))?)?;
        let name = || PlSmallStr::EMPTY;
        Ok((
            PySeries(Series::from_vec(name(), ids)),
            PySeries(Series::from_vec(name(), first_rows)),
        ))
    })
}

/// The order that sorts a String column, nulls first.
#[pyfunction]
pub fn text_order(py: Python, key: PySeries) -> PyResult<PySeries> {
    detached(py, || {
        Ok(PySeries(Series::from_vec(PlSmallStr::EMPTY, core::text_order(&borrow(&key.0)?))))
    })
}

/// Each value's position among `levels` of the same dtype; null if it is null, or is no level.
#[pyfunction]
pub fn positions(py: Python, values: PySeries, levels: PySeries) -> PyResult<PySeries> {
    detached(py, || {
        let (known, mut all) = (levels.0.len(), levels.0);
        let mut pieces = core::look_up(&borrow(all.append(&values.0)?)?, known)?;
        // Even an empty Series must have a chunk.
        pieces.resize(pieces.len().max(1), Vec::new());
        let seen = pieces.iter().any(|own| own.contains(&(known as u32))).then(|| {
            pieces.iter().flatten().map(|&position| position != known as u32).collect::<Bitmap>()
        });
        let validity = values.0.rechunk_validity().into_iter().chain(seen).reduce(|a, b| &a & &b);
        let chunks = pieces.into_iter().map(PrimitiveArray::from_vec);
        let positions = UInt32Chunked::from_chunk_iter(PlSmallStr::EMPTY, chunks);
        Ok(PySeries(positions.with_validity(validity).into_series()))
    })
}
