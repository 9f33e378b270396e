//! Each group's R and z, in coordinates where the mean of R'R is I and the pooled fit is zero.

use super::{LearnedNormal, WorkingPrior};
use crate::Result;
use crate::keys::Member;
use crate::models::linear::{LinearModel, Prior};
use crate::models::pooling::sums::sum_over;
use crate::models::pooling::{refuse, require_groups};
use crate::numeric::lanes::{LANES, Lanes};
use crate::numeric::rank::fold_collinear;
use crate::numeric::square::Square;
use crate::numeric::{add_scaled, dot, triangle};
use crate::posterior::{Detail, Model, Solver, Status};
use crate::runtime::parallel;
use crate::runtime::simd::{self, unrolled};
use crate::stats::{Group, Stats};

/// The usable groups, ready for many passes.
pub struct Groups {
    /// The number of terms.
    pub p: usize,
    /// Whether term 0 is an intercept, so that row 0 of a group holds its means.
    pub has_intercept: bool,
    /// Batches of [`batch_size`] values, with a group in each lane and zeros in the lanes left over.
    /// A batch holds the rows of R, each from its diagonal on and with its entry of z at the end.
    pub batches: Vec<Lanes>,
    /// What each group's own least squares leaves.
    pub residuals: Vec<Residuals>,
    /// The rows of all groups.
    pub n: f64,
    /// The total of [`Residuals::spare`].
    pub spare: f64,
    /// The total of [`Residuals::squares`].
    pub within: f64,
    /// The sum of the squares of every z.
    pub between: f64,
    /// The way back to the coefficients of the formula.
    pub coordinates: Coordinates,
}

/// What one group's own least squares leaves.
#[derive(Clone, Copy, Default)]
pub struct Residuals {
    /// The group's rows.
    pub n: f64,
    /// Its rows less the rank of its terms.
    pub spare: f64,
    /// The residual sum of squares.
    pub squares: f64,
}

/// The values in a batch: a triangle of width `p + 1`, without its last pivot.
#[inline(always)]
pub const fn batch_size(p: usize) -> usize {
    triangle::size(p + 1) - 1
}

/// How many batches make a task for one thread.
pub fn batches_per_task(p: usize) -> usize {
    parallel::grain(LANES * (4 + p * p + p.pow(3) / 8)).max(4)
}

impl Groups {
    /// Leaves out groups with no rows, or with NaN or infinity.
    pub fn new(stats: &Stats) -> Result<Self> {
        let p = stats.layout().terms;
        let is_usable = |member: &Member| {
            let group = stats.group(member.group as usize);
            group.n > 0.0 && group.undefined_column(p + 1).is_none()
        };
        let all = (0..stats.groups() as u32).map(|group| Member { part: 0, group });
        let members: Vec<_> = all.filter(is_usable).collect();
        require_groups(members.len())?;

        let pool = pooled(stats, &members)?;
        let status =
            LinearModel::new(&pool, &Prior::Flat)?.solver(Detail::Noise).solve(p, 0).status;
        if !matches!(status, Status::Ok | Status::ExactFit) {
            return refuse(
                "the terms are collinear, or outnumber the rows, even with all groups pooled",
            );
        }
        let pool = pool.group(0);
        let coordinates = Coordinates::new(p, pool, members.len());

        let mut batches = vec![Lanes::ZERO; members.len().div_ceil(LANES) * batch_size(p)];
        let mut residuals = vec![Residuals::default(); members.len()];
        let step = batches_per_task(p);
        let tasks = members
            .chunks(step * LANES)
            .zip(batches.chunks_mut(step * batch_size(p)))
            .zip(residuals.chunks_mut(step * LANES));
        parallel::map(tasks.collect(), |((members, batches), residuals)| {
            simd::dispatch(
                #[inline(always)]
                || unrolled!(p in [1 2] => coordinates.fill(p, stats, members, batches, residuals)),
            );
            Ok(())
        })?;

        let [spare, within] = sum_over(&residuals, |group| [group.spare, group.squares])?;
        Ok(Self {
            p,
            has_intercept: stats.layout().intercept,
            batches,
            residuals,
            n: pool.n,
            spare,
            within,
            between: pool.high[triangle::diagonal(p + 1, p)] - within,
            coordinates,
        })
    }

    /// The number of groups.
    pub fn count(&self) -> f64 {
        self.residuals.len() as f64
    }

    /// The noise variance, if all groups share one.
    pub fn pooled_variance(&self) -> f64 {
        self.within / self.spare
    }

    /// Whether one group holds all the information on some combination of the coefficients.
    pub fn has_sole_source(&self) -> bool {
        let p = self.p;
        // The groups' R'R add up to the number of groups, times I.
        let all = self.count() * (1.0 - 1e-9);
        let is_sole_source = |batch: &[Lanes], lane: usize| {
            let row = |i: usize| &batch[triangle::row(p + 1, i)][..p - i];
            let trace: f64 = (0..p).flat_map(row).map(|entry| entry.0[lane].powi(2)).sum();
            if trace < all {
                return false;
            }
            let root = Square::from_fn(p, |i, j| if j < i { 0.0 } else { row(i)[j - i].0[lane] });
            root.transposed().times(&root).eigen().is_some_and(|eigen| eigen.values[0] >= all)
        };
        let mut batches = self.batches.chunks_exact(batch_size(p));
        batches.any(|batch| (0..LANES).any(|lane| is_sole_source(batch, lane)))
    }
}

/// All `members` as one group. They are merged in parts first, which threads can share.
fn pooled(stats: &Stats, members: &[Member]) -> Result<Stats> {
    let part_size = parallel::grain(4 * stats.layout().width().pow(2)).max(256);
    let mut bounds: Vec<usize> = (0..members.len()).step_by(part_size).collect();
    bounds.push(members.len());
    let parts = Stats::combine(&[stats], members, &bounds)?;
    Stats::regroup(&[&parts], &[&vec![0; parts.groups()]], 1)
}

/// The fit of the last column of a triangle to the others.
pub struct LeastSquares {
    /// One for each term.
    pub coefficients: Vec<f64>,
    /// The upper triangular B for which BB' is the inverse of the terms' cross-products: the
    /// covariance of the coefficients, in units of the noise variance.
    pub error_root: Square,
}

impl LeastSquares {
    /// From a `triangle` of width `p + 1`.
    pub fn new(p: usize, triangle: &[f64]) -> Self {
        let mut column = vec![0.0; p + 1];
        let mut error_root = Square::diagonal(p, 0.0);
        for j in 0..p {
            triangle::inverse_column(p + 1, triangle, j, &mut column);
            let scale = triangle[triangle::diagonal(p + 1, j)].sqrt();
            for i in 0..=j {
                error_root[(i, j)] = column[i] / scale;
            }
        }
        triangle::inverse_column(p + 1, triangle, p, &mut column);
        Self { coefficients: column[..p].iter().map(|value| -value).collect(), error_root }
    }
}

/// The coefficients, for rows measured from `origin`, are `pooled_fit` + `basis` × the working ones.
pub struct Coordinates {
    /// For columns 1 and up; all zero without an intercept.
    origin: Vec<f64>,
    pooled_fit: Vec<f64>,
    /// Upper triangular, so that R stays so, and working coefficient 0 moves the intercept alone.
    basis: Square,
}

impl Coordinates {
    fn new(p: usize, pool: Group, groups: usize) -> Self {
        let fit = LeastSquares::new(p, pool.high);
        Self {
            origin: pool.origin.to_vec(),
            pooled_fit: fit.coefficients,
            basis: fit.error_root.scaled((groups as f64).sqrt()),
        }
    }

    /// Writes the `batches` and `residuals` of some `members`.
    #[inline(always)]
    fn fill(
        &self,
        p: usize,
        stats: &Stats,
        members: &[Member],
        batches: &mut [Lanes],
        residuals: &mut [Residuals],
    ) {
        let m = p + 1;
        let mut triangle = vec![0.0; triangle::size(m)];
        let mut squares = vec![0.0; m];
        let mut row = vec![0.0; m];
        for (index, (member, residuals)) in members.iter().zip(residuals).enumerate() {
            let group = stats.group(member.group as usize);
            triangle.copy_from_slice(&group.high[..triangle::size(m)]);
            let rank = fold_collinear(m, &mut triangle, &mut squares, &mut row);
            *residuals = Residuals {
                n: group.n,
                spare: (group.n - rank as f64).max(0.0),
                squares: triangle[triangle::diagonal(m, p)],
            };

            // The intercept's row holds the column means, and nothing else depends on the origin.
            for ((mean, own), common) in
                triangle[1..m].iter_mut().zip(group.origin).zip(&self.origin)
            {
                *mean += own - common;
            }
            let batch = &mut batches[index / LANES * batch_size(p)..];
            for i in 0..p {
                let own = &mut triangle[triangle::row(m, i)];
                let scale = std::mem::replace(&mut own[0], 1.0).sqrt();
                row[i..p].fill(0.0);
                for k in i..p {
                    add_scaled(&mut row[k..p], own[k - i], &self.basis.row(k)[k..p]);
                }
                row[p] = own[p - i] - dot(own, &self.pooled_fit[i..p]);
                for (slot, value) in batch[triangle::row(m, i)].iter_mut().zip(&row[i..m]) {
                    slot.0[index % LANES] = scale * value;
                }
            }
        }
    }

    /// `prior` for the coefficients of the formula, with one noise `variance` for all groups.
    pub fn restore(&self, prior: &WorkingPrior, variance: f64) -> LearnedNormal {
        let p = self.pooled_fit.len();
        let sigma = variance.sqrt();
        let in_basis =
            |working: &[f64]| self.basis.rows().map(|row| dot(row, working)).collect::<Vec<_>>();

        // Each intercept moves from the pool's origin back to zero.
        let mut mean = in_basis(&prior.mean);
        add_scaled(&mut mean, 1.0, &self.pooled_fit);
        mean[0] += self.origin[p - 1] - dot(&self.origin, &mean[1..]);
        let mut covariance = vec![0.0; p * p];
        for working in &prior.loadings {
            let mut loading: Vec<f64> =
                in_basis(working).iter().map(|entry| sigma * entry).collect();
            loading[0] -= dot(&self.origin, &loading[1..]);
            for (row, &entry) in covariance.chunks_exact_mut(p).zip(&loading) {
                add_scaled(row, entry, &loading);
            }
        }
        LearnedNormal { mean, covariance, sigma, by_group: None }
    }
}
