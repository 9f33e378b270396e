//! Priors for the coefficients and the noise. A Gamma is always on the precision 1 / sigma².

use std::collections::HashMap;

use crate::dist::Parameters;
use crate::models::GroupNoise;
use crate::numeric::triangle;
use crate::{Error, Result};

/// A multivariate Normal, prepared in the forms that the updates use.
#[derive(Debug, Clone)]
pub struct Gaussian {
    pub(super) mean: Vec<f64>,
    /// Row-major upper triangular R, with R'R the covariance.
    pub(super) root: Vec<f64>,
    /// The triangle of imaginary rows that carry the same information as this prior.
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
        triangle::decompose(p, &mut packed, f64::INFINITY, &mut scratch);
        let is_positive = |pivot: f64| pivot > 0.0 && pivot.is_finite();
        if let Some(row) = (0..p).find(|&i| !is_positive(packed[triangle::diagonal(p, i)])) {
            return Err(Error::NotPositiveDefinite { row: row + 1 });
        }
        // Column j of U's inverse is a combination of coefficients, independent of the others.
        let mut rows = vec![0.0; triangle::size(p + 1)];
        for j in 0..p {
            scratch.fill(0.0);
            triangle::inverse_column(p, &packed, j, &mut scratch);
            scratch[p] = crate::numeric::dot(&scratch, &mean);
            triangle::add_row(
                p + 1,
                &mut rows,
                0,
                &mut scratch,
                1.0 / packed[triangle::diagonal(p, j)],
            );
        }
        let mut root = vec![0.0; p * p];
        triangle::root(p, &packed, &mut root);
        Ok(Self { mean, root, rows, log_determinant: triangle::log_determinant(p, &packed, p) })
    }

    /// The variance of the combination of its `p` variables that has these `weights`.
    #[inline(always)]
    pub(super) fn variance_of(&self, p: usize, weights: impl Fn(usize) -> f64) -> f64 {
        let loading = |i: usize| (i..p).map(|j| self.root[i * p + j] * weights(j)).sum::<f64>();
        (0..p).map(|i| loading(i).powi(2)).sum()
    }
}

/// A prior for the coefficients and the noise of a linear model.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the variants say what their fields are")]
pub enum Prior {
    /// p(coefficients, sigma²) ∝ 1 / sigma².
    Flat,
    /// Normal coefficients, and a known noise sd.
    KnownNoise { coefficients: Gaussian, sigma: f64 },
    /// Normal coefficients, and noise that each group has its own of.
    ByGroup { coefficients: Gaussian, noise: GroupNoise },
    /// 1 / sigma² ~ Gamma(shape, rate), and Normal coefficients whose covariance sigma² scales.
    Conjugate { coefficients: Gaussian, shape: f64, rate: f64 },
    /// The same, but the coefficients do not depend on sigma².
    Independent { coefficients: Gaussian, shape: f64, rate: f64 },
    /// 1 / sigma² ~ Gamma(shape, rate), and nothing else is unknown.
    KnownCoefficients { coefficients: Vec<f64>, shape: f64, rate: f64 },
}

/// Which variant of [`Prior`] to build.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "they are those of Prior")]
pub enum PriorKind {
    Flat,
    KnownNoise,
    ByGroup,
    Conjugate,
    Independent,
    KnownCoefficients,
}

/// A prior as users give it.
#[derive(Debug, Clone)]
pub struct PriorValues {
    /// Which prior it is.
    pub kind: PriorKind,
    /// Each parameter by name: one value, one for each term, or a row-major matrix.
    pub values: HashMap<String, Vec<f64>>,
}

impl PriorValues {
    /// Prepares the prior for any number of updates.
    pub fn build(&self) -> Result<Prior> {
        let (shape, rate) = (self.one("shape"), self.one("rate"));
        Ok(match self.kind {
            PriorKind::Flat => Prior::Flat,
            PriorKind::KnownNoise => {
                Prior::KnownNoise { coefficients: self.gaussian()?, sigma: self.one("sigma") }
            }
            PriorKind::ByGroup => {
                let noise = GroupNoise::from_fn(|place| self.one(GroupNoise::ALL[place].name));
                Prior::ByGroup { coefficients: self.gaussian()?, noise }
            }
            PriorKind::Conjugate => {
                Prior::Conjugate { coefficients: self.gaussian()?, shape, rate }
            }
            PriorKind::Independent => {
                Prior::Independent { coefficients: self.gaussian()?, shape, rate }
            }
            PriorKind::KnownCoefficients => Prior::KnownCoefficients {
                coefficients: self.all("coefficients").into(),
                shape,
                rate,
            },
        })
    }

    fn all(&self, name: &str) -> &[f64] {
        self.values.get(name).map_or(&[], Vec::as_slice)
    }

    fn one(&self, name: &str) -> f64 {
        self.all(name).first().copied().unwrap_or(f64::NAN)
    }

    /// From `mean`, and one of `cov`, `sd` and `n0`.
    fn gaussian(&self) -> Result<Gaussian> {
        let mean = self.all("mean").to_vec();
        let mut covariance = self.all("cov").to_vec();
        let from_sds = self.all("sd").iter().map(|sd| sd * sd);
        let from_weights = self.all("n0").iter().map(|n0| n0.recip());
        for (term, variance) in from_sds.chain(from_weights).enumerate() {
            covariance.resize(mean.len().pow(2), 0.0);
            covariance[term * (mean.len() + 1)] = variance;
        }
        Gaussian::new(mean, &covariance)
    }
}

impl Prior {
    pub(super) fn terms(&self) -> Option<usize> {
        match self {
            Self::Flat => None,
            Self::KnownNoise { coefficients, .. }
            | Self::ByGroup { coefficients, .. }
            | Self::Conjugate { coefficients, .. }
            | Self::Independent { coefficients, .. } => Some(coefficients.mean.len()),
            Self::KnownCoefficients { coefficients, .. } => Some(coefficients.len()),
        }
    }
}
