//! The posterior of the tail given the spreads, which is Normal given sigma too.

use faer::Mat;

use super::dense::{self, Four, LANES, Packed};
use super::density::Eliminated;
use super::elimination::{LevelPrior, add_dense_priors};
use super::equations::Equations;
use super::integration::not_converged;
use super::leading::Tail;
use crate::Result;
use crate::numeric::dot;
use crate::numeric::lanes::Lanes;

/// That posterior at four values of the spreads. Variances are relative to sigma².
pub struct Conditional {
    /// For each grouping.
    pub priors: Vec<LevelPrior>,
    /// Of each variable. That of the response is -1, so that it is subtracted.
    pub mean: Vec<Four>,
    /// Among the variables other than the response.
    pub covariance: Packed,
    /// In each lane.
    pub eliminated: Vec<Eliminated>,
}

impl Conditional {
    /// Under these `priors`, of which those of the large groupings left this `tail`.
    pub fn new(equations: Equations, priors: Vec<LevelPrior>, mut tail: Tail) -> Result<Self> {
        let (plan, count) = (equations.plan, equations.plan.tail() - 1);
        let is_trailing = |grouping| !plan.is_leading(grouping);
        tail.log_determinant +=
            add_dense_priors(plan, equations.levels, &priors, is_trailing, &mut tail.matrix);
        let (mut matrices, mut eliminated, mut mean) =
            (Vec::new(), Vec::new(), vec![Lanes::splat(-1.0); count + 1]);
        for lane in 0..LANES {
            let mut matrix = tail.matrix.lane(lane, count + 1);
            let log_determinant =
                tail.log_determinant.0[lane] + dense::eliminate(&mut matrix, count)?;
            if !log_determinant.is_finite() {
                return Err(not_converged());
            }
            eliminated.push(Eliminated { log_determinant, misfit: matrix[(count, count)] });
            let slopes = dense::regression(&matrix, count);
            mean.iter_mut().zip(slopes.col_as_slice(0)).for_each(|(mean, &own)| mean.0[lane] = own);
            dense::invert(&mut matrix, count)?;
            matrices.push(matrix);
        }
        let inverses: Vec<_> =
            matrices.iter().map(|own| own.submatrix(0, 0, count, count)).collect();
        Ok(Self { priors, mean, covariance: Packed::of_lanes(&inverses), eliminated })
    }

    /// The mean of the `p` latent variables in one lane, and their covariance.
    pub fn latents(&self, p: usize, lane: usize) -> (Vec<f64>, Mat<f64>) {
        let first = self.covariance.size - p;
        let mean = self.mean[first..][..p].iter().map(|own| own.0[lane]).collect();
        (mean, Mat::from_fn(p, p, |i, j| self.covariance.entry(first + i, first + j).0[lane]))
    }

    /// Gives them another `mean` and `covariance`, and keeps how the effects depend on them.
    pub fn replace_latents(
        &mut self,
        lane: usize,
        mean: &[f64],
        covariance: &Mat<f64>,
    ) -> Result<()> {
        let (p, size) = (mean.len(), self.covariance.size);
        let (old_mean, old) = self.latents(p, lane);
        let change = covariance - &old;
        let root = dense::cholesky(old)?.ok_or_else(not_converged)?;
        let regression = |variable: usize| {
            let mut slopes: Vec<_> =
                (size - p..size).map(|own| self.covariance.entry(variable, own).0[lane]).collect();
            dense::solve_lower(&root, &mut slopes);
            dense::solve_upper(&root, &mut slopes);
            slopes
        };
        let slopes: Vec<_> = (0..size).map(regression).collect();
        for (i, own) in slopes.iter().enumerate() {
            self.mean[i].0[lane] += dot(own, mean) - dot(own, &old_mean);
            let moved: Vec<_> = (0..p).map(|j| dot(change.col_as_slice(j), own)).collect();
            for (entry, other) in self.covariance.row_mut(i).iter_mut().zip(&slopes).skip(i) {
                entry.0[lane] += dot(&moved, other);
            }
        }
        Ok(())
    }
}
