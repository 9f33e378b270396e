//! A Series as an argument or result of a Python function, passed without a copy.

use std::mem::ManuallyDrop;

use polars_core::prelude::Series;
use polars_ffi::version_0::{SeriesExport, export_series, import_series};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

use crate::call::Error;

/// A `polars.Series`.
pub struct PySeries(pub Series);

impl<'a, 'py> FromPyObject<'a, 'py> for PySeries {
    type Error = PyErr;

    fn extract(object: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        let mut export = SeriesExport::empty();
        let address = (&raw mut export).expose_provenance();
        object.getattr(intern!(py, "_s"))?.call_method1(intern!(py, "_export"), (address,))?;
        // SAFETY: Polars has just filled `export`, and nothing else holds it.
        Ok(Self(unsafe { import_series(export) }.map_err(Error::from)?))
    }
}

impl<'py> IntoPyObject<'py> for PySeries {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let class = CLASS.import(py, "polars", "Series")?;
        // Polars takes the export over, and releases it.
        let export = ManuallyDrop::new(export_series(&self.0));
        class.call_method1(intern!(py, "_import"), ((&raw const export).expose_provenance(),))
    }
}

/// The Series inside each of `series`.
pub fn unwrapped(series: Vec<PySeries>) -> Vec<Series> {
    series.into_iter().map(|own| own.0).collect()
}
