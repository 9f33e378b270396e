//! A Normal prior for each group's coefficients: the random-coefficients model, by penalised REML.
//!
//! A group's rows reduce to a triangle R and a vector z, with z ~ N(R mean, sigma² (I + R Λ R')).
//! Coefficients are first transformed so that the pooled design is orthonormal and its fit is zero.

use super::{refuse, require_groups};
use crate::Result;
use crate::keys::Member;
use crate::models::linear::{LinearModel, Prior};
use crate::numeric::minimise::{Evaluation, Reached, bfgs};
use crate::numeric::{add_scaled, dot, factor};
use crate::posterior::{Detail, Model, Solver, Status};
use crate::runtime::parallel;
use crate::runtime::simd::unrolled;
use crate::stats::Stats;

/// A Normal prior for the coefficients of each group.
pub struct LearnedNormal {
    /// The typical value of each coefficient.
    pub mean: Vec<f64>,
    /// Row-major: the covariance between groups, plus that of the learned mean.
    pub covariance: Vec<f64>,
    /// The sd of the noise in a row of weight 1.
    pub sigma: f64,
}

/// The product of row-major `p` by `p` matrices, the second one transposed.
fn times_transpose(p: usize, a: &[f64], b: &[f64]) -> Vec<f64> {
    a.chunks(p).flat_map(|row| b.chunks(p).map(|other| dot(row, other))).collect()
}

fn transpose(p: usize, a: &[f64]) -> Vec<f64> {
    (0..p * p).map(|index| a[index % p * p + index / p]).collect()
}

/// From a factor of width `p + 1`: the coefficients, and a row-major B with BB' their unscaled covariance.
fn least_squares(p: usize, packed: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let (mut column, mut basis) = (vec![0.0; p + 1], vec![0.0; p * p]);
    for j in 0..p {
        factor::inverse_column(p + 1, packed, j, &mut column);
        let scale = packed[factor::diagonal(p + 1, j)].sqrt();
        (0..=j).for_each(|i| basis[i * p + j] = column[i] / scale);
    }
    factor::inverse_column(p + 1, packed, p, &mut column);
    (column[..p].iter().map(|value| -value).collect(), basis)
}

struct Groups {
    p: usize,
    /// For each group, `p` rows of R with z at their end.
    rows: Vec<f64>,
    /// The residual sum of squares within groups, and the observations less `p`.
    within: f64,
    freedom: f64,
    /// The noise variance if it is known, in the units of `rows`.
    variance: Option<f64>,
}

struct Estimate {
    deviance: f64,
    /// Of the deviance in Λ.
    gradient: Vec<f64>,
    mean: Vec<f64>,
    mean_basis: Vec<f64>,
    variance: f64,
}

impl Groups {
    /// Sums what `add` makes of each group's whitened rows and their log determinant.
    fn sum(
        &self,
        root: &[f64],
        size: usize,
        add: impl Fn(usize, &[f64], f64, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let p = self.p;
        let tasks = self.rows.chunks(parallel::grain(20 + 2 * p.pow(3)) * p * (p + 1));
        let parts = parallel::map(tasks.collect(), |groups| {
            let (mut sums, mut scratch) =
                (vec![0.0; size], vec![0.0; factor::size(p) + p * (p + 2)]);
            unrolled!(p in [1 2 3] => for rows in groups.chunks_exact(p * (p + 1)) {
                let (whitened, log_determinant) = whiten(p, root, rows, &mut scratch);
                add(p, whitened, log_determinant, &mut sums);
            });
            Ok(sums)
        })?;
        let mut total = vec![0.0; size];
        parts.iter().for_each(|part| add_scaled(&mut total, 1.0, part));
        Ok(total)
    }

    /// The restricted fit at Λ = `root`' `root`.
    fn estimate(&self, root: &[f64]) -> Result<Estimate> {
        let (p, m) = (self.p, self.p + 1);
        let mut packed = self.sum(
            root,
            factor::size(m) + 1,
            #[inline(always)]
            |p, rows, log_determinant, sums| {
                for row in rows.chunks_exact(p + 1) {
                    (0..=p).for_each(|i| {
                        add_scaled(&mut sums[factor::row(p + 1, i)], row[i], &row[i..])
                    });
                }
                sums[factor::size(p + 1)] += log_determinant;
            },
        )?;
        let log_determinants = packed.pop().unwrap_or_default();
        factor::factorise(m, &mut packed, f64::INFINITY, &mut vec![0.0; m]);
        let (mean, mean_basis) = least_squares(p, &packed);
        let misfit = packed[factor::size(m) - 1] + self.within;
        let (variance, fit) = match self.variance {
            Some(variance) => (variance, packed[factor::size(m) - 1] / variance),
            None => (misfit / self.freedom, self.freedom * (misfit / self.within).ln()),
        };
        // With A = W'W and g = W'(z - W mean), the gradient sums A - A BB' A - gg' / sigma².
        let directions = transpose(p, &mean_basis);
        let mut gradient = self.sum(
            root,
            p * p + p,
            #[inline(always)]
            |p, rows, _, sums| {
                let (sums, image) = sums.split_at_mut(p * p);
                let rows = || rows.chunks_exact(p + 1);
                let mut add_outer = |scale: f64, vector: &[f64]| {
                    (0..p).for_each(|i| {
                        add_scaled(&mut sums[i * p..][..p], scale * vector[i], &vector[..p])
                    });
                };
                rows().for_each(|row| add_outer(1.0, row));
                for direction in directions.chunks_exact(p) {
                    image.fill(0.0);
                    rows().for_each(|row| {
                        add_scaled(&mut image[..p], dot(&row[..p], direction), row)
                    });
                    add_outer(-1.0, image);
                }
                image.fill(0.0);
                rows().for_each(|row| {
                    add_scaled(&mut image[..p], row[p] - dot(&row[..p], &mean), row)
                });
                add_outer(-1.0 / variance, image);
            },
        )?;
        gradient.truncate(p * p);
        let deviance = log_determinants + factor::log_determinant(m, &packed, p) + fit;
        Ok(Estimate { deviance, gradient, mean, mean_basis, variance })
    }
}

/// Multiplies a group's rows by an inverse square root of I + R Λ R', and gives its log determinant.
#[inline(always)]
fn whiten<'a>(p: usize, root: &[f64], rows: &[f64], scratch: &'a mut [f64]) -> (&'a [f64], f64) {
    let m = p + 1;
    let (packed, rest) = scratch.split_at_mut(factor::size(p));
    let (image, whitened) = rest[..p + p * m].split_at_mut(p);
    packed.fill(0.0);
    (0..p).for_each(|i| packed[factor::diagonal(p, i)] = 1.0);
    for direction in root[..p * p].chunks_exact(p) {
        (0..p).for_each(|i| image[i] = dot(&rows[i * m..][..p], direction));
        factor::add_row(p, packed, 0, image, 1.0);
    }
    whitened.copy_from_slice(&rows[..p * m]);
    for i in 0..p {
        let own = &packed[factor::row(p, i)];
        let (row, below) = whitened[i * m..].split_at_mut(m);
        below
            .chunks_exact_mut(m)
            .zip(&own[1..])
            .for_each(|(target, &entry)| add_scaled(target, -entry, row));
        let scale = 1.0 / own[0].sqrt();
        row.iter_mut().for_each(|value| *value *= scale);
    }
    (whitened, factor::log_determinant(p, packed, p))
}

/// `sigma` is the noise sd if it is known. Groups with no rows, or with NaN or infinity, are left out.
pub fn learn_normal(stats: &Stats, sigma: Option<f64>) -> Result<LearnedNormal> {
    let (p, m) = (stats.layout().terms, stats.layout().width());
    let is_usable = |member: &Member| {
        let group = stats.group(member.group as usize);
        group.n > 0.0 && group.undefined_column(m).is_none()
    };
    let members: Vec<_> = (0..stats.groups() as u32)
        .map(|group| Member { part: 0, group })
        .filter(is_usable)
        .collect();
    require_groups(members.len())?;
    let pool = Stats::combine(&[stats], &members, &[0, members.len()])?;
    let model = LinearModel::new(&pool, &Prior::Flat)?;
    let status = model.solver(Detail::Noise).solve(pool.layout().terms, 0).status;
    if !matches!(status, Status::Ok | Status::ExactFit) {
        return refuse(
            "the terms are collinear, or outnumber the rows, even with all groups pooled",
        );
    }
    let pool = pool.group(0);
    let (pooled_fit, mut basis) = least_squares(p, pool.high);
    let count = members.len() as f64;
    basis.iter_mut().for_each(|value| *value *= count.sqrt());

    let (mut rows, mut within, mut spare) =
        (Vec::with_capacity(members.len() * p * m), 0.0, pool.n);
    let (mut packed, mut root, directions) =
        (vec![0.0; factor::size(m)], vec![0.0; m * m], transpose(p, &basis));
    for member in &members {
        stats.group(member.group as usize).load(pool.origin, &mut packed);
        factor::root(m, &packed, &mut root);
        for (i, row) in root.chunks_exact(m).take(p).enumerate() {
            rows.extend(directions.chunks_exact(p).map(|direction| dot(row, direction)));
            rows.push(row[p] - dot(row, &pooled_fit));
            spare -= f64::from(row[i] > 0.0);
        }
        within += packed[factor::size(m) - 1];
    }
    if sigma.is_none() && (spare <= 0.0 || within == 0.0) {
        return refuse("nothing varies within groups, so the noise is unknown; pass se= or sigma=");
    }
    let variance = sigma.map(|sigma| sigma * sigma);
    let between = rows.chunks_exact(m).map(|row| row[p] * row[p]).sum::<f64>() / (count * p as f64);
    let start = (between / variance.unwrap_or(within / spare) - 1.0).max(1.0 / count.sqrt()).sqrt();
    let groups = Groups { p, rows, within, freedom: pool.n - p as f64, variance };
    let root = best_root(&groups, start, count)?;

    let found = groups.estimate(&root)?;
    let mut mean: Vec<f64> =
        basis.chunks(p).zip(&pooled_fit).map(|(row, fit)| fit + dot(row, &found.mean)).collect();
    // Move the intercept from the pool's origin back to zero; the origin is zero if there is none.
    mean[0] += pool.origin[p - 1] - dot(pool.origin, &mean[1..]);
    let (first, others) = basis.split_at_mut(p);
    others.chunks(p).zip(pool.origin).for_each(|(row, origin)| add_scaled(first, -origin, row));
    let mut covariance = vec![0.0; p * p];
    for part in [root, transpose(p, &found.mean_basis)] {
        let loadings = times_transpose(p, &basis, &part);
        add_scaled(&mut covariance, found.variance, &times_transpose(p, &loadings, &loadings));
    }
    Ok(LearnedNormal { mean, covariance, sigma: found.variance.sqrt() })
}

/// The triangular root of the best Λ. It is searched in rounds, each in the coordinates of the last
/// one's result, so that spreads of very different sizes end up equally well scaled.
fn best_root(groups: &Groups, start: f64, count: f64) -> Result<Vec<f64>> {
    const ROUNDS: usize = 25;
    let p = groups.p;
    let cells: Vec<(usize, usize)> = (0..p).flat_map(|i| (i..p).map(move |j| (i, j))).collect();
    let mut base = vec![0.0; p * p];
    (0..p).for_each(|i| base[i * p + i] = start);
    for _ in 0..ROUNDS {
        let columns = transpose(p, &base);
        let step_at = |point: &[f64]| {
            let mut step = vec![0.0; p * p];
            cells
                .iter()
                .zip(point)
                .for_each(|(&(i, j), &x)| step[i * p + j] = if i == j { x.exp() } else { x });
            step
        };
        let deviance = |point: &[f64]| {
            let step = step_at(point);
            let root = times_transpose(p, &step, &columns);
            let found = groups.estimate(&root)?;
            let slopes = times_transpose(p, &times_transpose(p, &root, &found.gradient), &base);
            // The penalty is minus the log determinant of Λ.
            let penalty: f64 =
                cells.iter().zip(point).filter(|((i, j), _)| i == j).map(|(_, x)| -2.0 * x).sum();
            let slope = |&(i, j): &(usize, usize)| match i == j {
                true => 2.0 * slopes[i * p + i] * step[i * p + i] - 2.0,
                false => 2.0 * slopes[i * p + j],
            };
            let gradient = cells.iter().map(slope).collect();
            Ok(Evaluation { value: found.deviance + penalty, gradient })
        };
        let Reached { point, has_converged } = bfgs(deviance, &vec![0.5 / count; cells.len()])?;
        base = times_transpose(p, &step_at(&point), &columns);
        if has_converged {
            return Ok(base);
        }
    }
    refuse(
        "the fit did not converge, because the groups put no bound on the spread of some term; drop the terms that few groups can estimate",
    )
}
