//! The penalised restricted likelihood of Λ, with its gradient, in two passes over the groups.
//!
//! Both passes whiten each group: they multiply its R and z by an inverse square root of
//! I + R Λ R'. The whitened R is called W, and A = W'W is the group's information about the mean.

use super::groups::{Groups, LeastSquares, batch_size, batches_per_task};
use crate::Result;
use crate::numeric::lanes::{Lanes, LogSum};
use crate::numeric::square::Square;
use crate::numeric::{add_scaled, triangle};
use crate::runtime::parallel;
use crate::runtime::simd::{self, unrolled};

/// The groups, with what is assumed of their noise.
pub struct Likelihood<'a> {
    /// The data.
    pub groups: &'a Groups,
    /// The noise variance, if it is known.
    pub variance: Option<f64>,
    /// For each batch, what its groups' rows are multiplied by to give them all the same noise.
    scales: Option<&'a [Lanes]>,
}

/// The best mean at one Λ.
pub struct MeanFit {
    /// The mean and its uncertainty.
    pub mean: LeastSquares,
    /// The triangle of every group's whitened rows together.
    triangle: Vec<f64>,
    /// The sum of the log determinants of I + R Λ R'.
    log_determinants: f64,
}

/// The fit at one Λ.
pub struct Estimate {
    /// The upper triangular K with Λ = KK'.
    pub root: Square,
    /// Minus twice the restricted log likelihood, less ln det Λ as the penalty, up to a constant.
    /// NaN where rounding leaves it undefined.
    pub deviance: f64,
    /// Of the deviance in Λ, without the penalty.
    pub gradient: Square,
    /// The best mean and its uncertainty.
    pub mean: LeastSquares,
    /// The inverse of the mean's `error_root`.
    pub information_root: Square,
    /// The noise variance: the known one, or else the best.
    pub variance: f64,
}

impl<'a> Likelihood<'a> {
    /// See the fields of the same names.
    pub fn new(groups: &'a Groups, variance: Option<f64>, scales: Option<&'a [Lanes]>) -> Self {
        Self { groups, variance, scales }
    }

    /// The first pass, at Λ = `root` `root`'. The root must be upper triangular.
    pub fn fit_mean(&self, root: &Square) -> Result<MeanFit> {
        let p = self.groups.p;
        let (mut triangle, log_determinants) = self.sum(
            root,
            triangle::size(p + 1),
            #[inline(always)]
            |p, whitened, _, sums| {
                for i in 0..p {
                    let lower_rows = &mut sums[triangle::diagonal(p + 1, i)..];
                    add_outer_product(lower_rows, &whitened[triangle::row(p + 1, i)]);
                }
            },
        )?;
        triangle::decompose(p + 1, &mut triangle, f64::INFINITY, &mut vec![0.0; p + 1]);
        Ok(MeanFit { mean: LeastSquares::new(p, &triangle), triangle, log_determinants })
    }

    /// Both passes, at Λ = `root` `root`'.
    pub fn estimate(&self, root: Square) -> Result<Estimate> {
        let p = self.groups.p;
        let root = root.into_upper_root();
        let MeanFit { mean, triangle, log_determinants } = self.fit_mean(&root)?;
        let directions = mean.error_root.transposed();
        let (sums, _) = self.sum(
            &root,
            2 * triangle::size(p) + 1,
            #[inline(always)]
            |p, whitened, scratch, sums| {
                add_gradient_terms(p, whitened, &mean.coefficients, &directions, scratch, sums);
            },
        )?;
        let (corrections, rest) = sums.split_at(triangle::size(p));
        let (scores, misfit) = (&rest[..triangle::size(p)], rest[triangle::size(p)]);

        let freedom = self.groups.n - p as f64;
        let within = self.groups.within;
        let variance = self.variance.unwrap_or((misfit + within) / freedom);
        let fit = match self.variance {
            Some(variance) => misfit / variance,
            None => freedom * (misfit / within).ln_1p(),
        };
        let penalty: f64 = (0..p).map(|i| -2.0 * root[(i, i)].abs().ln()).sum();
        let deviance =
            log_determinants + triangle::log_determinant(p + 1, &triangle, p) + fit + penalty;

        let mut full_root = vec![0.0; (p + 1) * (p + 1)];
        triangle::root(p + 1, &triangle, &mut full_root);
        let information_root = Square::from_fn(p, |i, j| full_root[i * (p + 1) + j]);
        let information = information_root.transposed().times(&information_root);
        let gradient = Square::from_fn(p, |i, j| {
            let position = triangle::diagonal(p, i.min(j)) + i.abs_diff(j);
            information[(i, j)] - corrections[position] - scores[position] / variance
        });
        let deviance = if deviance.is_finite() { deviance } else { f64::NAN };
        Ok(Estimate { root, deviance, gradient, mean, information_root, variance })
    }

    /// One pass. `add` takes `p`, a whitened batch, a batch of scratch, and `size` sums to add to.
    /// Gives those sums, and then that of the log determinants of I + R Λ R'.
    fn sum(
        &self,
        root: &Square,
        size: usize,
        add: impl Fn(usize, &[Lanes], &mut [Lanes], &mut [Lanes]) + Sync,
    ) -> Result<(Vec<f64>, f64)> {
        let p = self.groups.p;
        let columns = root.transposed();
        let step = batches_per_task(p);
        let tasks = self.groups.batches.chunks(step * batch_size(p)).enumerate();
        let parts = parallel::map(tasks.collect(), |(task, batches)| {
            let scales = self.scales.map(|scales| &scales[task * step..]);
            let mut sums = vec![Lanes::ZERO; size];
            let mut whitened = vec![Lanes::ZERO; batch_size(p)];
            let mut scratch = vec![Lanes::ZERO; batch_size(p)];
            let mut log_roots = LogSum::EMPTY;
            simd::dispatch(
                #[inline(always)]
                || {
                    unrolled!(p in [1 2 3] => {
                        let whitened = &mut whitened[..batch_size(p)];
                        let scratch = &mut scratch[..batch_size(p)];
                        for (index, batch) in batches.chunks_exact(batch_size(p)).enumerate() {
                            let scale = scales.map_or(Lanes::ONE, |scales| scales[index]);
                            for (target, &value) in whitened.iter_mut().zip(batch) {
                                *target = scale * value;
                            }
                            whiten(p, &columns, whitened, scratch, &mut log_roots);
                            add(p, whitened, scratch, &mut sums);
                        }
                    })
                },
            );
            let sums: Vec<f64> = sums.into_iter().map(Lanes::sum).collect();
            Ok((sums, 2.0 * log_roots.total().sum()))
        })?;

        let mut totals = vec![0.0; size];
        let mut log_determinants = 0.0;
        for (sums, logs) in parts {
            add_scaled(&mut totals, 1.0, &sums);
            log_determinants += logs;
        }
        Ok((totals, log_determinants))
    }
}

/// Whitens `batch` in place, and adds half the log determinant of I + R Λ R' to `log_roots`.
/// `columns` has those of Λ's root K as its rows.
///
/// Forming I + R Λ R' would lose the identity beside a large Λ. Instead, Householder reflections
/// turn [I, RK] into a triangular root of it. Going from the last row up keeps RK and W triangular.
#[inline(always)]
fn whiten(
    p: usize,
    columns: &Square,
    batch: &mut [Lanes],
    images: &mut [Lanes],
    log_roots: &mut LogSum,
) {
    let m = p + 1;
    for i in 0..p {
        let row = &batch[triangle::row(m, i)];
        for (j, image) in (i..p).zip(&mut images[triangle::row(m, i)]) {
            *image = Lanes::dot_shared(row, &columns.row(j)[i..=j]);
        }
    }
    for j in (0..p).rev() {
        let (images_above, image) = images.split_at_mut(triangle::diagonal(m, j));
        let (rows_above, row) = batch.split_at_mut(triangle::diagonal(m, j));
        let image = &image[..p - j];
        let row = &mut row[..m - j];

        let length = (Lanes::ONE + Lanes::dot(image, image)).sqrt();
        log_roots.add(length);
        let shrink = Lanes::ONE / length;
        for value in row.iter_mut() {
            *value = *value * shrink;
        }
        if j == 0 {
            break;
        }
        let reflect = Lanes::ONE / (Lanes::ONE + length);
        for i in 0..j {
            let column_j = triangle::diagonal(m, i) + j - i;
            let other_image = &mut images_above[column_j..][..p - j];
            let overlap = Lanes::ZERO - Lanes::dot(image, other_image) * shrink;
            Lanes::add_scaled(other_image, overlap * reflect, image);
            Lanes::add_scaled(&mut rows_above[column_j..][..m - j], overlap, row);
        }
    }
}

/// The gradient sums A - A BB' A - gg' / σ² over groups, where BB' is the mean's covariance and
/// g = W'(z - W mean). This adds A BB' A, then gg', then the squares of z - W mean to `sums`.
/// `directions` has the columns of B as its rows.
#[inline(always)]
fn add_gradient_terms(
    p: usize,
    whitened: &[Lanes],
    mean: &[f64],
    directions: &Square,
    scratch: &mut [Lanes],
    sums: &mut [Lanes],
) {
    let (corrections, rest) = sums.split_at_mut(triangle::size(p));
    let (scores, misfit) = rest.split_at_mut(triangle::size(p));
    let vector = &mut scratch[..p];
    for j in 0..p {
        vector.fill(Lanes::ZERO);
        for i in 0..=j {
            let row = &whitened[triangle::row(p + 1, i)];
            let along = Lanes::dot_shared(row, &directions.row(j)[i..=j]);
            Lanes::add_scaled(&mut vector[i..], along, row);
        }
        add_outer_product(corrections, vector);
    }

    vector.fill(Lanes::ZERO);
    for i in 0..p {
        let row = &whitened[triangle::row(p + 1, i)];
        let residual = row[p - i] - Lanes::dot_shared(row, &mean[i..p]);
        misfit[0] += residual * residual;
        Lanes::add_scaled(&mut vector[i..], residual, row);
    }
    add_outer_product(scores, vector);
}

/// Adds the upper half of `vector` `vector`' to `sums`, which is packed by rows.
#[inline(always)]
fn add_outer_product(sums: &mut [Lanes], vector: &[Lanes]) {
    for i in 0..vector.len() {
        Lanes::add_scaled(&mut sums[triangle::row(vector.len(), i)], vector[i], &vector[i..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::pooling::normal::examples::{Table, assert_all_close};
    use crate::numeric::lanes::LANES;

    #[test]
    fn the_gradient_matches_finite_differences() {
        const STEP: f64 = 1e-5;
        for (p, count) in [(1, 20_003), (2, 21), (3, 21), (6, 1_001)] {
            let groups = Groups::new(&Table::uneven(count, p).stats()).unwrap();
            let scale =
                |batch: usize| Lanes(std::array::from_fn(|lane| 0.5 + ((batch + lane) % 3) as f64));
            let scales: Vec<Lanes> = (0..count.div_ceil(LANES)).map(scale).collect();
            let root = Square::from_fn(p, |i, j| if i == j { 1.0 } else { 0.2 * (i as f64 - 1.5) });
            for (variance, scales) in [(None, None), (Some(2.0), Some(&scales[..]))] {
                let likelihood = Likelihood::new(&groups, variance, scales);
                let unpenalised = |i: usize, j: usize, step: f64| {
                    let mut moved = root.clone();
                    moved[(i, j)] += step;
                    let found = likelihood.estimate(moved).unwrap();
                    let logs: f64 = (0..p).map(|k| found.root[(k, k)].abs().ln()).sum();
                    found.deviance + 2.0 * logs
                };
                let slopes = likelihood.estimate(root.clone()).unwrap().gradient.times(&root);
                for (i, j) in (0..p * p).map(|index| (index / p, index % p)) {
                    let rise = unpenalised(i, j, STEP) - unpenalised(i, j, -STEP);
                    assert_all_close(&[rise / (2.0 * STEP)], &[2.0 * slopes[(i, j)]], 1e-5);
                }
            }
        }
    }

    #[test]
    fn whitening_keeps_the_noise_beside_a_huge_spread() {
        // R = I and Λ = 1e20 (1, 1)(1, 1)', so z = (1, -1) is pure noise.
        let mut batch = [1.0, 0.0, 1.0, 1.0, -1.0].map(Lanes::splat);
        let columns = Square::from_fn(2, |column, _| if column == 1 { 1e10 } else { 0.0 });
        let mut log_roots = LogSum::EMPTY;
        whiten(2, &columns, &mut batch, &mut [Lanes::ZERO; 5], &mut log_roots);
        let squares = batch[2] * batch[2] + batch[4] * batch[4];
        assert_all_close(&squares.0, &[2.0; LANES], 1e-9);
        assert_all_close(&log_roots.total().0, &[0.5 * 2e20_f64.ln(); LANES], 1e-9);
    }
}
