//! Calls into the core, and the one place where its errors become Python's or Polars'.

use polars::prelude::PolarsError;
use polars_bayes_core::Error as CoreError;
use polars_bayes_core::runtime::{cancel, memory, simd};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

pub enum Error {
    Core(CoreError),
    Polars(PolarsError),
    Type(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<CoreError> for Error {
    fn from(error: CoreError) -> Self {
        Self::Core(error)
    }
}

impl From<PolarsError> for Error {
    fn from(error: PolarsError) -> Self {
        Self::Polars(error)
    }
}

impl From<Error> for PolarsError {
    fn from(error: Error) -> Self {
        match error {
            Error::Core(error) => Self::ComputeError(error.to_string().into()),
            Error::Type(message) => Self::ComputeError(message.into()),
            Error::Polars(error) => error,
        }
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Core(error) => PyValueError::new_err(error.to_string()),
            Error::Type(message) => PyTypeError::new_err(message),
            Error::Polars(error) => pyo3_polars::error::PyPolarsErr::from(error).into(),
        }
    }
}

/// Runs `work` without the interpreter lock, and stops it on Ctrl-C.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let has_signal =
        || Python::attach(|py| py.check_signals().map_err(|error| error.restore(py)).is_err());
    py.detach(|| cancel::interruptible(has_signal, work))
        .map_err(|error| PyErr::take(py).unwrap_or_else(|| error.into()))
}

/// The bytes of memory that this machine, or its container, has.
#[pyfunction]
pub fn total_memory() -> u64 {
    memory::total()
}

/// The SIMD instructions in use.
#[pyfunction]
pub fn instruction_set() -> &'static str {
    simd::name()
}
