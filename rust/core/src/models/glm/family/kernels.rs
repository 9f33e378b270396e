//! A likelihood's formulas as SIMD loops, over rows at one point or over points at one row.

use super::{Dispersion, Likelihood, Response};
use crate::numeric::elementary::{exp, ln, select};
use crate::posterior::integration::{Batch, POINTS};
use crate::runtime::simd::{self, BLOCK_ROWS};

/// The responses of up to a block of rows.
#[derive(Clone, Copy)]
pub struct Responses<'a> {
    /// y.
    pub values: &'a [f64],
    /// One, unless the family is binomial.
    pub trials: &'a [f64],
    /// How many times each row was observed.
    pub counts: &'a [f64],
}

impl Responses<'_> {
    /// The same, in a form that tells the compiler that each slice has so many `rows`.
    #[inline(always)]
    fn first(self, rows: usize) -> Self {
        Self {
            values: &self.values[..rows],
            trials: &self.trials[..rows],
            counts: &self.counts[..rows],
        }
    }

    #[inline(always)]
    fn at(self, row: usize) -> Response {
        response(self.values[row], self.trials[row])
    }
}

/// A row's response, with its log.
#[inline(always)]
pub fn response(value: f64, trials: f64) -> Response {
    Response { value, log: ln(select(value < 1e-300, 1e-300, value)), trials }
}

/// φ at each point of a batch.
#[derive(Clone, Copy)]
pub struct Dispersions {
    /// 1 / φ.
    pub inverses: Batch,
    /// ln φ.
    pub logs: Batch,
}

impl Dispersions {
    /// The same at every point.
    pub fn splat(dispersion: Dispersion) -> Self {
        Self { inverses: Batch::splat(dispersion.inverse), logs: Batch::splat(dispersion.log) }
    }

    /// From ln φ.
    pub fn from_logs(logs: Batch) -> Self {
        let inverses = simd::dispatch(
            #[inline(always)]
            || {
                Batch::from_fn(
                    #[inline(always)]
                    |lane| exp(-logs.0[lane]),
                )
            },
        );
        Self { inverses, logs }
    }

    /// That at one point.
    #[inline(always)]
    pub fn at(&self, lane: usize) -> Dispersion {
        Dispersion { inverse: self.inverses.0[lane], log: self.logs.0[lane] }
    }
}

/// Each row's log-likelihood kernel and its derivatives by η, times its count.
pub struct Derivatives {
    /// The kernel itself.
    pub values: [f64; BLOCK_ROWS],
    /// The first.
    pub slopes: [f64; BLOCK_ROWS],
    /// Minus the second, which is never negative.
    pub curvatures: [f64; BLOCK_ROWS],
    /// The third.
    pub thirds: [f64; BLOCK_ROWS],
    /// The fourth.
    pub fourths: [f64; BLOCK_ROWS],
}

impl Default for Derivatives {
    fn default() -> Self {
        let zeros = [0.0; BLOCK_ROWS];
        Self { values: zeros, slopes: zeros, curvatures: zeros, thirds: zeros, fourths: zeros }
    }
}

/// The loops of a [`Likelihood`]. Each takes at most a block of rows, and an η or a batch of them for
/// each row.
pub trait Kernels: Sync {
    /// The kernel of one row, counted once.
    fn kernel_of_row(&self, eta: f64, y: f64, trials: f64, dispersion: Dispersion) -> f64;

    /// The mean response at one η, per trial.
    fn mean_of_row(&self, eta: f64) -> f64;

    /// Replaces each η by its mean response.
    fn to_means(&self, etas: &mut [Batch]);

    /// Writes an η for each row from which to start a search.
    fn start(&self, rows: Responses, etas: &mut [f64]);

    /// Writes the values, slopes and curvatures.
    fn differentiate(
        &self,
        rows: Responses,
        etas: &[f64],
        dispersion: Dispersion,
        out: &mut Derivatives,
    );

    /// Writes all but the values.
    fn expand(&self, rows: Responses, etas: &[f64], dispersion: Dispersion, out: &mut Derivatives);

    /// The sum over rows of the kernels, at each point.
    fn total(&self, rows: Responses, etas: &[Batch], dispersions: &Dispersions) -> Batch;

    /// Replaces each η by its row's slope there.
    fn to_slopes(&self, rows: Responses, etas: &mut [Batch], dispersions: &Dispersions);
}

/// What a kernel and its derivatives are multiplied by.
#[inline(always)]
fn weight<L: Likelihood>(count: f64, dispersion: Dispersion) -> f64 {
    if L::IS_SCALED { count * dispersion.inverse } else { count }
}

impl<L: Likelihood> Kernels for L {
    fn kernel_of_row(&self, eta: f64, y: f64, trials: f64, dispersion: Dispersion) -> f64 {
        simd::dispatch(
            #[inline(always)]
            || weight::<L>(1.0, dispersion) * L::kernel(eta, response(y, trials), dispersion),
        )
    }

    fn mean_of_row(&self, eta: f64) -> f64 {
        simd::dispatch(
            #[inline(always)]
            || L::mean(eta),
        )
    }

    fn to_means(&self, etas: &mut [Batch]) {
        simd::dispatch(
            #[inline(always)]
            || {
                for batch in etas {
                    for eta in &mut batch.0 {
                        *eta = L::mean(*eta);
                    }
                }
            },
        );
    }

    fn start(&self, rows: Responses, etas: &mut [f64]) {
        simd::dispatch(
            #[inline(always)]
            || {
                let rows = rows.first(etas.len());
                for (row, eta) in etas.iter_mut().enumerate() {
                    *eta = L::start(rows.at(row));
                }
            },
        );
    }

    fn differentiate(
        &self,
        rows: Responses,
        etas: &[f64],
        dispersion: Dispersion,
        out: &mut Derivatives,
    ) {
        simd::dispatch(
            #[inline(always)]
            || {
                let count = etas.len().min(BLOCK_ROWS);
                let rows = rows.first(count);
                for (row, &eta) in etas[..count].iter().enumerate() {
                    let (y, weight) = (rows.at(row), weight::<L>(rows.counts[row], dispersion));
                    let [slope, second, ..] = L::derivatives(eta, y, dispersion);
                    out.values[row] = weight * L::kernel(eta, y, dispersion);
                    out.slopes[row] = weight * slope;
                    out.curvatures[row] = -weight * second;
                }
            },
        );
    }

    fn expand(&self, rows: Responses, etas: &[f64], dispersion: Dispersion, out: &mut Derivatives) {
        simd::dispatch(
            #[inline(always)]
            || {
                let count = etas.len().min(BLOCK_ROWS);
                let rows = rows.first(count);
                for (row, &eta) in etas[..count].iter().enumerate() {
                    let weight = weight::<L>(rows.counts[row], dispersion);
                    let [slope, second, third, fourth] =
                        L::derivatives(eta, rows.at(row), dispersion);
                    out.slopes[row] = weight * slope;
                    out.curvatures[row] = -weight * second;
                    out.thirds[row] = weight * third;
                    out.fourths[row] = weight * fourth;
                }
            },
        );
    }

    fn total(&self, rows: Responses, etas: &[Batch], dispersions: &Dispersions) -> Batch {
        simd::dispatch(
            #[inline(always)]
            || {
                let (mut sums, mut products) = (Batch::ZERO, Batch::ONE);
                for (row, etas) in etas.iter().enumerate() {
                    let (y, count) = (rows.at(row), rows.counts[row]);
                    if L::IS_FACTORED && count == 1.0 && y.trials == 1.0 {
                        for lane in 0..POINTS {
                            let (term, factor) = L::factored(etas.0[lane], y);
                            sums.0[lane] += term;
                            products.0[lane] *= factor;
                        }
                    } else {
                        for lane in 0..POINTS {
                            let kernel = L::kernel(etas.0[lane], y, dispersions.at(lane));
                            sums.0[lane] = count.mul_add(kernel, sums.0[lane]);
                        }
                    }
                }
                for lane in 0..POINTS {
                    let logs = if L::IS_FACTORED { ln(products.0[lane]) } else { 0.0 };
                    sums.0[lane] = weight::<L>(sums.0[lane] - logs, dispersions.at(lane));
                }
                sums
            },
        )
    }

    fn to_slopes(&self, rows: Responses, etas: &mut [Batch], dispersions: &Dispersions) {
        simd::dispatch(
            #[inline(always)]
            || {
                for (row, etas) in etas.iter_mut().enumerate() {
                    let (y, count) = (rows.at(row), rows.counts[row]);
                    for lane in 0..POINTS {
                        let dispersion = dispersions.at(lane);
                        let [slope, ..] = L::derivatives(etas.0[lane], y, dispersion);
                        etas.0[lane] = weight::<L>(count, dispersion) * slope;
                    }
                }
            },
        );
    }
}
