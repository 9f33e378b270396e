//! Priors that come from data.

use std::collections::HashMap;

use polars_bayes_core::models::linear::{GPriorSettings, Strength};
use polars_bayes_core::models::pooling::{
    self, BetaDispersion, CountSums, GammaDispersion, LearnedBeta, LearnedGamma, Noise,
    NoiseByGroup,
};
use pyo3::prelude::*;

use crate::call::{Result, detached};
use crate::columns::borrow;
use crate::series::PySeries;
use crate::stats::Stats;

/// Numbers by the names that priors give them.
type Parameters = HashMap<&'static str, f64>;

/// The covariance is row-major.
#[derive(IntoPyObject)]
pub struct LearnedNormal {
    mean: Vec<f64>,
    covariance: Vec<f64>,
    sigma: f64,
    /// `sigma_df`, `skew` and `growth`, or nothing if all groups share `sigma`.
    noise: Parameters,
}

#[pyfunction]
pub fn learn_normal(
    py: Python,
    stats: &Stats,
    sigma: Option<f64>,
    by_group: bool,
) -> PyResult<LearnedNormal> {
    let noise = sigma.map_or(if by_group { Noise::ByGroup } else { Noise::Shared }, Noise::Known);
    let pooling::LearnedNormal { mean, covariance, sigma, by_group } =
        detached(py, || Ok(pooling::learn_normal(&stats.0, noise)?))?;
    let mut noise = Parameters::new();
    if let Some(NoiseByGroup { sigma_df, skew, growth }) = by_group {
        noise.extend([("sigma_df", sigma_df), ("skew", skew), ("growth", growth)]);
    }
    Ok(LearnedNormal { mean, covariance, sigma, noise })
}

/// The fields of [`CountSums`], with a row for each group.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct CountSeries {
    rows: PySeries,
    events: PySeries,
    sizes: PySeries,
    squared_sizes: PySeries,
    squared_events_over_sizes: PySeries,
}

impl CountSeries {
    fn learn<T>(&self, learn: fn(&CountSums) -> polars_bayes_core::Result<T>) -> Result<T> {
        let read = |series: &PySeries| borrow(&series.0).map(|column| column.to_floats());
        Ok(learn(&CountSums {
            rows: &read(&self.rows)?,
            events: &read(&self.events)?,
            sizes: &read(&self.sizes)?,
            squared_sizes: &read(&self.squared_sizes)?,
            squared_events_over_sizes: &read(&self.squared_events_over_sizes)?,
        })?)
    }
}

/// `alpha` and `beta`, and for overdispersed rows also `dispersion` and `row_size`.
#[pyfunction]
pub fn learn_beta(py: Python, sums: CountSeries) -> PyResult<Parameters> {
    let LearnedBeta { prior, overdispersion } = detached(py, || sums.learn(pooling::learn_beta))?;
    let mut parameters = Parameters::from([("alpha", prior.alpha), ("beta", prior.beta)]);
    if let Some(BetaDispersion { dispersion, row_size }) = overdispersion {
        parameters.extend([("dispersion", dispersion), ("row_size", row_size)]);
    }
    Ok(parameters)
}

/// `shape` and `rate`, and for overdispersed rows also `dispersion`, `burst` and `row_size`.
#[pyfunction]
pub fn learn_gamma(py: Python, sums: CountSeries) -> PyResult<Parameters> {
    let LearnedGamma { prior, overdispersion } = detached(py, || sums.learn(pooling::learn_gamma))?;
    let mut parameters = Parameters::from([("shape", prior.shape), ("rate", prior.rate)]);
    if let Some(GammaDispersion { dispersion, burst, row_size }) = overdispersion {
        parameters.extend([("dispersion", dispersion), ("burst", burst), ("row_size", row_size)]);
    }
    Ok(parameters)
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
