//! Python's description of a regression prior.

use std::collections::HashMap;

use polars_bayes_core::models::linear::{Gaussian, Prior};
use polars_bayes_core::{Error, Result};
use pyo3::prelude::*;
use serde::Deserialize;

/// Each parameter as a list: one value, one per term, or a row-major matrix.
#[derive(Clone, Deserialize, FromPyObject)]
#[pyo3(from_item_all)]
pub struct PriorSpec {
    kind: String,
    pub values: HashMap<String, Vec<f64>>,
}

impl PriorSpec {
    pub fn build(&self) -> Result<Prior> {
        let all = |name: &str| self.values.get(name).cloned().unwrap_or_default();
        let one = |name: &str| {
            self.values.get(name).and_then(|values| values.first().copied()).unwrap_or(f64::NAN)
        };
        let gaussian = || {
            let (mean, mut covariance) = (all("mean"), all("cov"));
            let variances = all("sd")
                .into_iter()
                .map(|sd| sd * sd)
                .chain(all("n0").into_iter().map(f64::recip));
            for (term, variance) in variances.enumerate() {
                covariance.resize(mean.len().pow(2), 0.0);
                covariance[term * (mean.len() + 1)] = variance;
            }
            Gaussian::new(mean, &covariance)
        };
        let (shape, rate) = (one("shape"), one("rate"));
        Ok(match self.kind.as_str() {
            "flat" => Prior::Flat,
            "normal_normal" => Prior::KnownNoise { coefficients: gaussian()?, sigma: one("sigma") },
            "normal_gamma" => Prior::Conjugate { coefficients: gaussian()?, shape, rate },
            "independent" => Prior::Independent { coefficients: gaussian()?, shape, rate },
            "known_coefficients" => {
                Prior::KnownCoefficients { coefficients: all("coefficients"), shape, rate }
            }
            _ => return Err(Error::Size("no such prior for a regression")),
        })
    }
}

/// A prior, factored once for any number of fits.
#[pyclass(frozen, module = "polars_bayes._core")]
pub struct RegressionPrior(pub Prior);

#[pymethods]
impl RegressionPrior {
    #[new]
    fn new(py: Python, spec: PriorSpec) -> PyResult<Self> {
        crate::call::detached(py, || Ok(Self(spec.build()?)))
    }
}
