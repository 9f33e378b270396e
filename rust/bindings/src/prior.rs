//! Python's description of a regression prior.

use std::collections::HashMap;

use polars_bayes_core::models::linear::{Prior, PriorKind, PriorValues};
use pyo3::prelude::*;
use serde::Deserialize;

use crate::call::{Error, Result, detached};

/// Each parameter as a list: one value, one per term, or a row-major matrix.
#[derive(Deserialize, FromPyObject)]
#[pyo3(from_item_all)]
pub struct PriorSpec {
    kind: String,
    values: HashMap<String, Vec<f64>>,
}

impl PriorSpec {
    pub fn values(&self) -> Result<PriorValues> {
        let kind = match self.kind.as_str() {
            "flat" => PriorKind::Flat,
            "normal_normal" => PriorKind::KnownNoise,
            "normal_by_group" => PriorKind::ByGroup,
            "normal_gamma" => PriorKind::Conjugate,
            "independent" => PriorKind::Independent,
            "known_coefficients" => PriorKind::KnownCoefficients,
            other => {
                return Err(Error::Type(format!("no prior for a regression is named {other}")));
            }
        };
        Ok(PriorValues { kind, values: self.values.clone() })
    }
}

/// A prior, decomposed once for any number of fits.
#[pyclass(frozen, module = "polars_bayes._core")]
pub struct RegressionPrior(pub Prior);

#[pymethods]
impl RegressionPrior {
    #[new]
    fn new(py: Python, spec: PriorSpec) -> PyResult<Self> {
        detached(py, || Ok(Self(spec.values()?.build()?)))
    }
}
