//! Zellner's g-prior, calibrated on a fit. docs/from-r.md has the formulas.

use crate::numeric::{dot, squares, triangle};
use crate::stats::Stats;

/// How much a g-prior weighs beside the data.
pub enum Strength {
    /// The prior sd of each coefficient.
    Sd(Vec<f64>),
    /// The prior's share of each coefficient's posterior mean.
    Share(Vec<f64>),
    /// Whatever share [`GPriorSettings::prior_rows`] are worth.
    Rows,
}

/// What users choose of a g-prior.
pub struct GPriorSettings {
    /// Its weight.
    pub strength: Strength,
    /// The rows that it is worth. Without them, they follow from the first term's share.
    pub prior_rows: Option<f64>,
    /// sigma², if it is known.
    pub dispersion: Option<f64>,
    /// The prior mean, if it is given.
    pub mean: Option<Vec<f64>>,
    /// Whether, if not, the intercept's is its estimate and not the mean response.
    pub estimates_intercept: bool,
    /// Whether the other terms' are their estimates and not zero.
    pub estimates_effects: bool,
    /// The degrees of freedom that the prior on the noise has besides its rows.
    pub extra_df: f64,
}

/// A calibrated g-prior.
pub struct GPrior {
    /// The mean of the coefficients.
    pub mean: Vec<f64>,
    /// Their row-major covariance.
    pub covariance: Vec<f64>,
    /// That covariance over `dispersion`.
    pub relative_covariance: Vec<f64>,
    /// sigma².
    pub dispersion: f64,
    /// The shape of the Gamma prior on the precision.
    pub shape: f64,
    /// The same, where the coefficients are independent of it.
    pub independent_shape: f64,
    /// The rate of that prior.
    pub rate: f64,
    /// The same, where the coefficients are known.
    pub rate_given_coefficients: f64,
    /// The estimates, each moved toward its mean by its share.
    pub coefficients: Vec<f64>,
    /// The prior's share of each.
    pub shares: Vec<f64>,
    /// The rows that the prior is worth.
    pub prior_rows: f64,
}

/// The least squares fit of one group.
struct LeastSquares {
    p: usize,
    /// The rows of an upper triangular R, with R'R = X'X.
    root: Vec<Vec<f64>>,
    /// The rows of its inverse.
    inverse: Vec<Vec<f64>>,
    estimates: Vec<f64>,
    /// The mean response, if the first term is an intercept.
    mean_response: f64,
    residual_squares: f64,
}

impl LeastSquares {
    fn new(stats: &Stats) -> Self {
        let p = stats.layout().terms;
        let whole = stats.root(0);
        let rows = || whole.chunks_exact(p + 1).take(p);
        let root: Vec<_> = rows().map(|row| row[..p].to_vec()).collect();
        let responses: Vec<_> = rows().map(|row| row[p]).collect();
        let mut inverse = vec![vec![0.0; p]; p];
        for (i, row) in inverse.iter_mut().enumerate() {
            for j in i..p {
                let known: f64 = (i..j).map(|k| row[k] * root[k][j]).sum();
                row[j] = (f64::from(i == j) - known) / root[j][j];
            }
        }
        Self {
            p,
            estimates: inverse.iter().map(|row| dot(row, &responses)).collect(),
            mean_response: responses[0] / root[0][0],
            residual_squares: whole[whole.len() - 1].powi(2),
            root,
            inverse,
        }
    }

    /// gap' (I + BB')⁻¹ gap, where B = R diag(`stretches`) R⁻¹. That is the least sum of squares of
    /// a ridge regression of `gap` on B.
    fn conflict(&self, gap: &[f64], stretches: &[f64]) -> f64 {
        let (p, m) = (self.p, self.p + 1);
        let mut triangle = vec![0.0; triangle::size(m)];
        (0..p).for_each(|i| triangle[triangle::diagonal(m, i)] = 1.0);
        for (root, &gap) in self.root.iter().zip(gap) {
            let entry = |j| (0..p).map(|k| root[k] * stretches[k] * self.inverse[k][j]).sum();
            let mut row: Vec<f64> = (0..p).map(entry).chain([gap]).collect();
            triangle::add_row(m, &mut triangle, 0, &mut row, 1.0);
        }
        triangle[triangle::size(m) - 1]
    }
}

impl GPriorSettings {
    /// The prior for the first group of `stats`, which has no collinear terms and some residual.
    pub fn calibrate(&self, stats: &Stats) -> GPrior {
        let fit = LeastSquares::new(stats);
        let (p, n) = (fit.p, stats.group(0).n);
        let residual_df = n - p as f64;
        let variance = fit.residual_squares / residual_df;
        let shares = self.shares(&fit, n, variance);
        let prior_rows = self.prior_rows.unwrap_or(n * shares[0] / (1.0 - shares[0]));
        let mean = self.mean(&fit, stats.layout().intercept);

        // In the coordinates of the root, the covariance of the estimates is the identity.
        let gaps: Vec<_> = fit.estimates.iter().zip(&mean).map(|(own, mean)| own - mean).collect();
        let gap: Vec<_> = fit.root.iter().map(|row| dot(row, &gaps)).collect();
        let stretches: Vec<_> = shares.iter().map(|share| ((1.0 - share) / share).sqrt()).collect();
        let has_sds = matches!(self.strength, Strength::Sd(_));
        let ratio = self.dispersion.filter(|_| has_sds).map_or(1.0, |known| variance / known);
        let scaled: Vec<_> = stretches.iter().map(|stretch| stretch * ratio.sqrt()).collect();
        let spread = fit.residual_squares + fit.conflict(&gap, &scaled);
        let dispersion = self.dispersion.unwrap_or(spread / residual_df);

        let unit = if has_sds { variance } else { dispersion };
        let entry = |i: usize, j: usize| {
            unit * (stretches[i] * stretches[j]) * dot(&fit.inverse[i], &fit.inverse[j])
        };
        let covariance: Vec<_> = (0..p * p).map(|index| entry(index / p, index % p)).collect();
        let df = prior_rows + self.extra_df;
        let scale = (df + p as f64 - 2.0) / (2.0 * residual_df);
        let shrunk_gap = (prior_rows / (prior_rows + n)).powi(2) * squares(&gap);
        let shrunk = |i: usize| (1.0 - shares[i]) * fit.estimates[i] + shares[i] * mean[i];
        GPrior {
            relative_covariance: covariance.iter().map(|value| value / dispersion).collect(),
            covariance,
            dispersion,
            shape: 0.5 * df,
            independent_shape: 0.5 * (df + p as f64),
            rate: scale * spread,
            rate_given_coefficients: scale * (fit.residual_squares + shrunk_gap),
            coefficients: (0..p).map(shrunk).collect(),
            mean,
            shares,
            prior_rows,
        }
    }

    fn shares(&self, fit: &LeastSquares, n: f64, variance: f64) -> Vec<f64> {
        match &self.strength {
            Strength::Sd(sds) => {
                let variances = fit.inverse.iter().map(|row| variance * squares(row));
                variances.zip(sds).map(|(own, sd)| own / (own + sd * sd)).collect()
            }
            Strength::Share(shares) => shares.clone(),
            Strength::Rows => {
                vec![self.prior_rows.map_or(f64::NAN, |rows| rows / (rows + n)); fit.p]
            }
        }
    }

    fn mean(&self, fit: &LeastSquares, has_intercept: bool) -> Vec<f64> {
        if let Some(mean) = &self.mean {
            return mean.clone();
        }
        let mut mean =
            if self.estimates_effects { fit.estimates.clone() } else { vec![0.0; fit.p] };
        if has_intercept {
            mean[0] = if self.estimates_intercept { fit.estimates[0] } else { fit.mean_response };
        }
        mean
    }
}
