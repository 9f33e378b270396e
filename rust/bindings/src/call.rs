//! Calls into the core, and the one place where its errors become Python's or Polars'.

use std::fmt::{Display, Formatter};

use polars_bayes_core::Error as CoreError;
use polars_bayes_core::runtime::{cancel, memory, simd};
use polars_core::prelude::PolarsError;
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

impl Display for Error {
    fn fmt(&self, formatter: &mut Formatter) -> std::fmt::Result {
        match self {
            Self::Core(error) => error.fmt(formatter),
            Self::Polars(error) => error.fmt(formatter),
            Self::Type(message) => message.fmt(formatter),
        }
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Core(_) | Error::Polars(_) => PyValueError::new_err(error.to_string()),
            Error::Type(message) => PyTypeError::new_err(message),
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
