//! NumPy in, NumPy out.

use numpy::ndarray::ArrayView2;
use numpy::{PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use polars_bayes_core::answers;
use polars_bayes_core::columns::Values;
use polars_bayes_core::design::{Design, Layout, Rows, Sizes, Term};
use polars_bayes_core::models::linear::LinearModel;
use polars_bayes_core::posterior::Status;
use polars_bayes_core::stats::Stats;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::detached;
use crate::prior::RegressionPrior;

/// The columns of a matrix that is contiguous in either order.
fn columns<'a>(matrix: ArrayView2<'a, f64>) -> Option<impl Iterator<Item = Values<'a>>> {
    let ((rows, width), values) = (matrix.dim(), matrix.to_slice_memory_order()?);
    let is_row_major = matrix.is_standard_layout() && width > 1 && rows > 0;
    Some((0..width).map(move |column| {
        if is_row_major {
            Values::Strided { values: &values[column..], step: width }
        } else {
            Values::F64(&values[column * rows..][..rows])
        }
    }))
}

/// An array of `draws` rows of coefficients.
#[pyfunction]
pub fn rlmb<'py>(
    x: PyReadonlyArray2<'py, f64>,
    y: PyReadonlyArray1<f64>,
    prior: &RegressionPrior,
    draws: usize,
    seed: u64,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (py, matrix, y) = (x.py(), x.as_array(), y.as_slice()?);
    let p = matrix.ncols();
    let columns = columns(matrix).ok_or_else(|| PyValueError::new_err("x must be contiguous"))?;
    let terms =
        columns.enumerate().map(|(column, values)| Term::numeric(values.into(), column)).collect();
    let out = PyArray2::zeros(py, [draws, p], false);
    let mut writer = out.readwrite();
    let values = writer.as_slice_mut()?;
    let status = detached(py, || {
        let design = Design::new(Layout { terms: p, intercept: false }, y.len(), terms)?;
        let stats =
            Stats::of(&Rows::new(design, vec![Values::F64(y).into()], None, Sizes::default())?)?;
        let model = LinearModel::new(&stats, &prior.0)?;
        let status = answers::statuses(&model)?[0];
        if status == Status::Ok {
            answers::sample_into(&model, values, p, seed, &[0])?;
        }
        Ok(status)
    })?;
    Err(PyValueError::new_err(match status {
        Status::Ok => return Ok(out),
        Status::NoRows | Status::TooFewRows => {
            format!("a flat prior needs more rows than the {p} columns of x, got {}", y.len())
        }
        Status::Collinear(column) => format!(
            "column {column} of x is collinear with those before it; drop it or use a proper prior"
        ),
        Status::NotFinite(column) if column == p => "y holds NaN or infinity".to_owned(),
        Status::NotFinite(column) => format!("column {column} of x holds NaN or infinity"),
        Status::ExactFit => {
            "x fits y exactly, so the flat prior has no posterior; use a proper prior".to_owned()
        }
        other => format!("there is no posterior: {}", other.name()),
    }))
}
