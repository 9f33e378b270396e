//! Priors for the coefficients and the noise. A Gamma is always on the precision 1 / sigma².

use crate::numeric::factor;
use crate::{Error, Result};

/// A multivariate Normal, prepared in the forms that the updates use.
#[derive(Debug, Clone)]
pub struct Gaussian {
    pub(super) mean: Vec<f64>,
    /// Row-major upper triangular R, with R'R the covariance.
    pub(super) root: Vec<f64>,
    /// The factor of imaginary rows that carry the same information as this prior.
    pub(super) rows: Vec<f64>,
    pub(super) log_determinant: f64,
}

impl Gaussian {
    /// `covariance` is row-major and symmetric.
    pub fn new(mean: Vec<f64>, covariance: &[f64]) -> Result<Self> {
        let p = mean.len();
        if p == 0 || covariance.len() != p * p {
            return Err(Error::Size("the prior's mean and covariance differ in size"));
        }
        let mut packed: Vec<f64> =
            (0..p).flat_map(|i| &covariance[i * p + i..(i + 1) * p]).copied().collect();
        let mut scratch = vec![0.0; p + 1];
        factor::factorise(p, &mut packed, f64::INFINITY, &mut scratch);
        let is_positive = |pivot: f64| pivot > 0.0 && pivot.is_finite();
        if let Some(row) = (0..p).find(|&i| !is_positive(packed[factor::diagonal(p, i)])) {
            return Err(Error::NotPositiveDefinite { row: row + 1 });
        }
        // Column j of U's inverse is a combination of coefficients, independent of the others.
        let mut rows = vec![0.0; factor::size(p + 1)];
        for j in 0..p {
            scratch.fill(0.0);
            factor::inverse_column(p, &packed, j, &mut scratch);
            scratch[p] = crate::numeric::dot(&scratch, &mean);
            factor::add_row(
                p + 1,
                &mut rows,
                0,
                &mut scratch,
                1.0 / packed[factor::diagonal(p, j)],
            );
        }
        let mut root = vec![0.0; p * p];
        factor::root(p, &packed, &mut root);
        Ok(Self { mean, root, rows, log_determinant: factor::log_determinant(p, &packed, p) })
    }
}

#[derive(Debug, Clone)]
pub enum Prior {
    /// p(coefficients, sigma²) ∝ 1 / sigma².
    Flat,
    KnownNoise {
        coefficients: Gaussian,
        sigma: f64,
    },
    /// The coefficients' covariance is scaled by sigma².
    Conjugate {
        coefficients: Gaussian,
        shape: f64,
        rate: f64,
    },
    Independent {
        coefficients: Gaussian,
        shape: f64,
        rate: f64,
    },
    KnownCoefficients {
        coefficients: Vec<f64>,
        shape: f64,
        rate: f64,
    },
}

impl Prior {
    pub(super) fn terms(&self) -> Option<usize> {
        match self {
            Self::Flat => None,
            Self::KnownNoise { coefficients, .. }
            | Self::Conjugate { coefficients, .. }
            | Self::Independent { coefficients, .. } => Some(coefficients.mean.len()),
            Self::KnownCoefficients { coefficients, .. } => Some(coefficients.len()),
        }
    }
}
