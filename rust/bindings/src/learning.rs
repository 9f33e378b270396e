//! Priors that come from data.

use std::collections::HashMap;

use polars_bayes_core::models::linear::{GPriorSettings, Strength};
use polars_bayes_core::models::pooling;
use pyo3::prelude::*;

use crate::call::detached;
use crate::columns::borrow;
use crate::series::PySeries;
use crate::stats::Stats;

/// The covariance is row-major.
#[derive(IntoPyObject)]
pub struct LearnedNormal {
    mean: Vec<f64>,
    covariance: Vec<f64>,
    sigma: f64,
}

#[pyfunction]
pub fn learn_normal(py: Python, stats: &Stats, sigma: Option<f64>) -> PyResult<LearnedNormal> {
    let pooling::LearnedNormal { mean, covariance, sigma } =
        detached(py, || Ok(pooling::learn_normal(&stats.0, sigma)?))?;
    Ok(LearnedNormal { mean, covariance, sigma })
}

/// `alpha` and `beta` if the sizes are trials, or else `shape` and `rate`.
#[pyfunction]
pub fn learn_counts(
    py: Python,
    events: PySeries,
    sizes: PySeries,
    are_trials: bool,
) -> PyResult<HashMap<&'static str, f64>> {
    detached(py, || {
        let (events, sizes) = (borrow(&events.0)?.to_floats(), borrow(&sizes.0)?.to_floats());
        Ok(HashMap::from(if are_trials {
            let prior = pooling::learn_beta(&events, &sizes)?;
            [("alpha", prior.alpha), ("beta", prior.beta)]
        } else {
            let prior = pooling::learn_gamma(&events, &sizes)?;
            [("shape", prior.shape), ("rate", prior.rate)]
        }))
    })
}

/// The arguments of `prior_setup`, checked. The strength is `sd`, else `pwt`, else `n_prior`.
#[derive(FromPyObject)]
pub struct GPriorArguments {
    sd: Option<Vec<f64>>,
    pwt: Option<Vec<f64>>,
    n_prior: Option<f64>,
    dispersion: Option<f64>,
    mu: Option<Vec<f64>>,
    estimates_intercept: bool,
    estimates_effects: bool,
    k: f64,
}

/// A g-prior, under the names that glmbayes gives its numbers. Matrices are row-major.
#[derive(IntoPyObject)]
pub struct GPrior {
    mu: Vec<f64>,
    #[pyo3(item("Sigma"))]
    covariance: Vec<f64>,
    #[pyo3(item("Sigma_0"))]
    relative_covariance: Vec<f64>,
    dispersion: f64,
    shape: f64,
    #[pyo3(item("shape_ING"))]
    independent_shape: f64,
    rate: f64,
    rate_gamma: f64,
    coefficients: Vec<f64>,
    pwt: Vec<f64>,
    n_prior: f64,
}

#[pyfunction]
pub fn g_prior(py: Python, stats: &Stats, arguments: GPriorArguments) -> PyResult<GPrior> {
    let strength = arguments.sd.map(Strength::Sd).or(arguments.pwt.map(Strength::Share));
    let settings = GPriorSettings {
        strength: strength.unwrap_or(Strength::Rows),
        prior_rows: arguments.n_prior,
        dispersion: arguments.dispersion,
        mean: arguments.mu,
        estimates_intercept: arguments.estimates_intercept,
        estimates_effects: arguments.estimates_effects,
        extra_df: arguments.k,
    };
    let prior = detached(py, || Ok(settings.calibrate(&stats.0)))?;
    Ok(GPrior {
        mu: prior.mean,
        covariance: prior.covariance,
        relative_covariance: prior.relative_covariance,
        dispersion: prior.dispersion,
        shape: prior.shape,
        independent_shape: prior.independent_shape,
        rate: prior.rate,
        rate_gamma: prior.rate_given_coefficients,
        coefficients: prior.coefficients,
        pwt: prior.shares,
        n_prior: prior.prior_rows,
    })
}
