//! Integrates and draws from a log density in any dimension, and measures its own error.
//!
//! A [`Cloud`] of weighted points stands for the density. They are Sobol points from a heavy-tailed
//! [`Proposal`] that is fitted to it. Where no ellipsoid fits well, as with many skewed terms, they
//! come from Hamiltonian [`Chains`] instead. Either way they fall into independent replicates, whose
//! disagreement is the error, and points are added until it is small enough. Nothing is seeded by
//! the caller, so every run gives the same result.

mod annealing;
mod chains;
mod cloud;
mod estimate;
mod grid;
mod proposal;
mod sampler;

pub use chains::Chains;
pub use cloud::{Cloud, Source};
pub use estimate::{Estimate, Moments, ORDINARY_REACH};
pub use grid::grid_radius;
pub use proposal::Proposal;
pub use sampler::Sampler;

use crate::numeric::lanes::Lanes;
use crate::numeric::{Upper, add_scaled, dot, length};
use crate::runtime::{cancel, parallel};

/// The points that are evaluated together.
pub const POINTS: usize = 32;

/// One number for each of [`POINTS`] points. A slice of these holds their coordinates.
pub type Batch = Lanes<POINTS>;

/// The independent copies of every calculation.
const REPLICATES: usize = 16;

/// The largest errors that an answer may have.
pub mod limits {
    /// Of a mean, in sds.
    pub const MEAN: f64 = 0.03;
    /// Of an sd, as a share of it.
    pub const SD: f64 = 0.03;
    /// Of the end of an interval, in sds.
    pub const END: f64 = 0.1;
    /// Of the log of an integral.
    pub const LOG_EVIDENCE: f64 = 0.05;

    /// Work goes on until each standard error is this share of its limit.
    pub const AIM: f64 = 0.2;
    /// Where work must stop, this share will do. It is what 10,000 independent draws give.
    pub const ENOUGH: f64 = 1.0 / 3.0;
}

/// The log of a density with one mode, up to a constant.
pub trait LogDensity: Sync {
    /// The number of coordinates.
    fn dimensions(&self) -> usize;

    /// The nanoseconds that one batch takes, roughly.
    fn cost(&self) -> usize;

    /// Its value at `points`, which may be minus infinity. If `gradient` is given, it is filled too;
    /// an inexact one costs time but no accuracy.
    fn evaluate(&self, points: &[Batch], gradient: Option<&mut [Batch]>) -> Batch;

    /// The gradient alone, for a density that finds it cheaper without the value.
    fn differentiate(&self, points: &[Batch], gradient: &mut [Batch]) {
        self.evaluate(points, Some(gradient));
    }

    /// Turns `points` into the parameters that are of interest, if those are other coordinates.
    ///
    /// A density may dwell on a tail that rules some answer. It then gives the log of the weight
    /// that undoes that, which is at most zero.
    fn report(&self, _points: &mut [Batch]) -> Batch {
        Batch::ZERO
    }
}

/// A centre, and a root W of a covariance WW'.
#[derive(Debug, Clone)]
pub struct Ellipsoid {
    /// The mean, or a guess at it.
    pub centre: Box<[f64]>,
    /// W.
    pub root: Upper,
}

impl Ellipsoid {
    /// Replaces standard coordinates z by `centre` + Wz.
    #[inline(always)]
    pub fn place(&self, points: &mut [Batch]) {
        self.root.apply_lanes(points);
        for (coordinate, &centre) in points.iter_mut().zip(&self.centre) {
            *coordinate += Batch::splat(centre);
        }
    }

    /// The mean and sd of the combination of the first coordinates with these `weights`.
    pub fn moments_of(&self, weights: &[f64]) -> (f64, f64) {
        let mut loadings = weights.to_vec();
        loadings.resize(self.centre.len(), 0.0);
        self.root.apply_transposed(&mut loadings);
        (dot(weights, &self.centre), length(&loadings))
    }

    /// Writes the row-major covariance of the first `count` coordinates.
    pub fn write_covariance(&self, count: usize, out: &mut [f64]) {
        for (place, entry) in out.iter_mut().enumerate() {
            let (row, column) = (place / count, place % count);
            let (i, j) = (row.min(column), row.max(column));
            *entry = dot(&self.root.row(i)[j - i..], self.root.row(j));
        }
    }

    /// The mean and covariance of a mixture, whose weights sum to one.
    pub fn of_mixture(parts: &[(f64, &Self)]) -> Option<Self> {
        let (_, main) = parts.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        let (d, inverse) = (main.centre.len(), main.root.inverse());
        let (mut centre, mut squares) = (vec![0.0; d], Upper::diagonal(d, 0.0));
        for &(weight, part) in parts {
            let mut gap = part.centre.clone();
            add_scaled(&mut gap, -1.0, &main.centre);
            inverse.apply(&mut gap);
            let root = inverse.times(&part.root);
            add_scaled(&mut centre, weight, &gap);
            let square =
                |i: usize, j: usize| dot(&root.row(i)[j - i..], root.row(j)) + gap[i] * gap[j];
            squares.add_scaled(weight, &Upper::from_fn(d, square));
        }
        squares.add_scaled(-1.0, &Upper::from_fn(d, |i, j| centre[i] * centre[j]));
        Some(
            main.around(&Self { centre: centre.into(), root: squares.reverse_cholesky(0.0).ok()? }),
        )
    }

    /// The ellipsoid that is `inner` in the standard coordinates of this one.
    fn around(&self, inner: &Self) -> Self {
        let mut centre = inner.centre.clone();
        self.root.apply(&mut centre);
        add_scaled(&mut centre, 1.0, &self.centre);
        Self { centre, root: self.root.times(&inner.root) }
    }
}

/// Calls `work` with each item and its number, on several threads if each takes enough
/// `nanoseconds`. `None` if it was interrupted.
fn for_each<T: Send>(
    items: impl Iterator<Item = T>,
    nanoseconds: usize,
    work: impl Fn(usize, T) + Sync,
) -> Option<()> {
    let mut items = items.enumerate().peekable();
    let mut tasks: Vec<Vec<_>> = Vec::new();
    while items.peek().is_some() {
        tasks.push(items.by_ref().take(parallel::grain(nanoseconds)).collect());
    }
    let run = |task: Vec<(usize, T)>| {
        task.into_iter().for_each(|(number, item)| work(number, item));
        cancel::check()
    };
    parallel::map(tasks, run).ok().map(drop)
}

/// The standard error of the mean of the replicates' `values`.
fn standard_error(values: [f64; REPLICATES]) -> f64 {
    let count = REPLICATES as f64;
    let mean = values.iter().sum::<f64>() / count;
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count * (count - 1.0)))
        .sqrt()
}

/// The greatest of `errors`, of which NaN counts as infinite.
pub fn worst(errors: impl IntoIterator<Item = f64>) -> f64 {
    errors
        .into_iter()
        .fold(0.0, |most, own| if own.is_nan() { f64::INFINITY } else { own.max(most) })
}

#[cfg(test)]
mod tests;
