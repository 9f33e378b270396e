//! A cross-product matrix as U'DU, with U unit upper triangular: QR without square roots.
//!
//! Both are packed by rows into one triangle of width `m`, with D on the diagonal. Read another
//! way, a triangle is `m` weighted rows (row i of U, with weight D_i) that stand for all the data.

use std::ops::Range;

use super::Real;
use crate::runtime::cancel;

/// The number of values in a packed triangle of width `m`.
#[inline(always)]
pub const fn size(m: usize) -> usize {
    m * (m + 1) / 2
}

/// The position of the diagonal element of row `i`.
#[inline(always)]
pub const fn diagonal(m: usize, i: usize) -> usize {
    i * (2 * m + 1 - i) / 2
}

/// The positions of row `i`, from its diagonal on.
#[inline(always)]
pub const fn row(m: usize, i: usize) -> Range<usize> {
    diagonal(m, i)..diagonal(m, i) + m - i
}

/// What [`decompose`] set to zero.
#[derive(Default)]
pub struct Discarded {
    /// Whether a pivot within the rank was lost in rounding.
    pub lost_pivot: bool,
    /// Whether anything discarded was too large to be rounding error in double-double.
    has_data: bool,
}

/// Turns a packed symmetric matrix of at most `rank` into its triangle. `scratch` holds `m` values.
/// A row beyond the rank, or whose pivot is lost in rounding, becomes zero.
#[inline(always)]
pub fn decompose<T: Real>(
    m: usize,
    matrix: &mut [T],
    mut rank: f64,
    scratch: &mut [f64],
) -> Discarded {
    let mut discarded = Discarded::default();
    for i in 0..m {
        scratch[i] = matrix[diagonal(m, i)].high();
    }
    for i in 0..m {
        if cancel::is_requested_at_width(m - i) {
            break;
        }
        let (own, mut below) = matrix[diagonal(m, i)..].split_at_mut(m - i);
        let pivot = own[0];
        if rank < 1.0 || pivot.high() <= T::NOISE * scratch[i] {
            discarded.lost_pivot |= rank >= 1.0 && scratch[i] != 0.0;
            for (element, squares) in own.iter().zip(&scratch[i..]) {
                discarded.has_data |=
                    element.high().abs() > 1e-13 * scratch[i].sqrt() * squares.sqrt();
            }
            own.fill(T::default());
            continue;
        }
        rank -= 1.0;
        for j in 1..m - i {
            let (target, rest) = below.split_at_mut(m - i - j);
            below = rest;
            let multiplier = own[j] / pivot;
            if multiplier.high() != 0.0 {
                for (target, &source) in target.iter_mut().zip(&own[j..]) {
                    *target = *target - multiplier * source;
                }
            }
            own[j] = multiplier;
        }
    }
    discarded
}

/// [`decompose`], made sure to multiply back out to `matrix`. `original` is more scratch.
///
/// A pivot that is mostly rounding noise can take more from later columns than they hold, or use up
/// the rank, and what is then set to zero is real. A tiny ridge on the diagonal prevents both.
#[inline(always)]
pub fn decompose_faithfully<T: Real>(
    m: usize,
    matrix: &mut [T],
    rank: f64,
    original: &mut Vec<T>,
    scratch: &mut [f64],
) {
    original.clear();
    original.extend_from_slice(matrix);
    for ridge in [0.0, 1.0, 1e2, 1e4, 1e6] {
        matrix.copy_from_slice(original);
        for own in (0..m).map(|i| diagonal(m, i)) {
            matrix[own] = matrix[own] + T::from(ridge * T::NOISE * matrix[own].high());
        }
        let rank = if ridge == 0.0 { rank } else { f64::INFINITY };
        if !decompose(m, matrix, rank, scratch).has_data {
            return;
        }
    }
}

/// Adds one weighted row by Gentleman's (1973) rotations. Its `values` are taken as zero before
/// `first`, and are overwritten.
#[inline(always)]
pub fn add_row<T: Real>(
    m: usize,
    triangle: &mut [T],
    first: usize,
    values: &mut [T],
    mut weight: T,
) {
    // How far `weight` has shrunk since the values were last rescaled.
    let mut shrunk = 1.0;
    for i in first..m {
        let lead = values[i];
        let gain = weight * lead * lead;
        if gain.high() == 0.0 {
            continue;
        }
        let own = &mut triangle[row(m, i)];
        let pivot = own[0] + gain;
        let keep = own[0] / pivot;
        let take = weight * lead / pivot;
        own[0] = pivot;
        for (element, value) in own[1..].iter_mut().zip(&mut values[i + 1..m]) {
            let rest = *value - lead * *element;
            *element = keep * *element + take * *value;
            // Left alone, rounding noise would make ever smaller pivots, until one underflowed.
            let is_noise = rest.high().abs() < T::NOISE * value.high().abs();
            *value = if is_noise { T::default() } else { rest };
        }
        if keep.high() == 0.0 {
            return;
        }
        // Past a tiny pivot the weight shrinks as the values grow. A few of those
        // would underflow it, so the values take the shrinkage over.
        if shrunk * keep.high() < 1e-30 {
            let scale = T::from(shrunk.sqrt() * keep.high().sqrt());
            values[i + 1..m].iter_mut().for_each(|value| *value = *value * scale);
            weight = weight * (keep / scale / scale);
            shrunk = 1.0;
        } else {
            weight = weight * keep;
            shrunk *= keep.high();
        }
    }
}

/// Adds all the rows of `other`; `scratch` holds `m` values.
#[inline(always)]
pub fn add_triangle<T: Real, S: Copy + Into<T>>(
    m: usize,
    triangle: &mut [T],
    other: &[S],
    scratch: &mut [T],
) {
    for i in 0..m {
        if cancel::is_requested_at_width(m - i) {
            break;
        }
        let source = &other[row(m, i)];
        for (value, &element) in scratch[i..m].iter_mut().zip(source) {
            *value = element.into();
        }
        let weight = std::mem::replace(&mut scratch[i], T::from(1.0));
        add_row(m, triangle, i, scratch, weight);
    }
}

/// Column `j` of the inverse of U, down to its diagonal: minus the coefficients of column `j`
/// regressed on those before it, and then 1.
#[inline(always)]
pub fn inverse_column<T: Real>(m: usize, triangle: &[T], j: usize, out: &mut [T]) {
    out[j] = T::from(1.0);
    for i in (0..j).rev() {
        // Long rows go in lanes, which need not wait for each other.
        let (elements, last_elements) = triangle[row(m, i)][1..=j - i].as_chunks::<8>();
        let (known, last_known) = out[i + 1..=j].as_chunks::<8>();
        let mut sum = T::default();
        if !elements.is_empty() {
            let mut lanes = [T::default(); 8];
            for (elements, known) in elements.iter().zip(known) {
                for lane in 0..8 {
                    lanes[lane] = lanes[lane] - elements[lane] * known[lane];
                }
            }
            let half: [T; 4] = std::array::from_fn(|lane| lanes[lane] + lanes[lane + 4]);
            sum = (half[0] + half[2]) + (half[1] + half[3]);
        }
        out[i] = last_elements
            .iter()
            .zip(last_known)
            .fold(sum, |sum, (&element, &value)| sum - element * value);
    }
}

/// The diagonal of U'DU: each column's sum of squares.
#[inline(always)]
pub fn column_squares<T: Real>(m: usize, triangle: &[T], out: &mut [f64]) {
    out[..m].fill(0.0);
    for i in 0..m {
        let own = &triangle[row(m, i)];
        out[i] += own[0].high();
        for (sum, element) in out[i + 1..m].iter_mut().zip(&own[1..]) {
            *sum += own[0].high() * element.high() * element.high();
        }
    }
}

/// The sum of squares that cancels to leave a pivot, given the pivot's [`inverse_column`] and the
/// [`column_squares`]. Its ratio to the pivot tells how many digits were lost.
#[inline(always)]
pub fn cancelled<T: Real>(inverse: &[T], squares: &[f64]) -> f64 {
    let terms = inverse.iter().zip(squares);
    terms.fold(0.0, |sum, (element, square)| sum + element.high() * square * element.high())
}

/// The residual sum of squares of the last column at these coefficients for the others.
pub fn residual_squares<T: Real>(m: usize, triangle: &[T], coefficients: &[T]) -> f64 {
    let squares = (0..m - 1).map(|i| {
        let own = &triangle[row(m, i)];
        let terms = own[1..].iter().zip(&coefficients[i + 1..m - 1]);
        let residual = terms.fold(own[m - 1 - i] - coefficients[i], |sum, (&u, &b)| sum - u * b);
        own[0].high() * residual.high() * residual.high()
    });
    squares.sum::<f64>() + triangle[size(m) - 1].high()
}

/// The upper triangular square root of U'DU, as a full row-major matrix.
pub fn root<T: Real>(m: usize, triangle: &[T], out: &mut [f64]) {
    out.fill(0.0);
    for i in 0..m {
        let own = &triangle[row(m, i)];
        let scale = own[0].high().sqrt();
        out[i * m + i] = scale;
        for (value, element) in out[i * m + i + 1..].iter_mut().zip(&own[1..]) {
            *value = scale * element.high();
        }
    }
}

/// The log determinant of the first `count` rows and columns of U'DU.
pub fn log_determinant<T: Real>(m: usize, triangle: &[T], count: usize) -> f64 {
    (0..count).map(|i| triangle[diagonal(m, i)].high().ln()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::{DoubleDouble, dot};
    use crate::testing::{Random, assert_close};

    /// The packed cross-products of `rows`, which are `m` values each.
    fn cross_products<T: Real>(m: usize, rows: &[f64]) -> Vec<T> {
        let sum = |i: usize, j: usize| {
            rows.chunks(m).fold(T::default(), |sum, row| sum + T::from(row[i]) * T::from(row[j]))
        };
        (0..m).flat_map(|i| (i..m).map(move |j| sum(i, j))).collect()
    }

    fn triangle_of<T: Real>(m: usize, rows: &[f64]) -> Vec<T> {
        let mut triangle = cross_products(m, rows);
        decompose(m, &mut triangle, (rows.len() / m) as f64, &mut vec![0.0; m]);
        triangle
    }

    fn assert_stands_for<T: Real>(m: usize, triangle: &[T], rows: &[f64]) {
        let mut square_root = vec![0.0; m * m];
        root(m, triangle, &mut square_root);
        let found = cross_products::<f64>(m, &square_root);
        for (found, expected) in found.into_iter().zip(cross_products::<f64>(m, rows)) {
            assert_close(found, expected, 1e-11);
        }
    }

    fn check_every_route<T: Real>() {
        for (m, count) in [(1, 4), (2, 1), (5, 3), (5, 40), (50, 140)] {
            let rows = Random::new(1).normals(m * count);
            assert_stands_for(m, &triangle_of::<T>(m, &rows), &rows);

            let mut rotated = vec![T::default(); size(m)];
            for row in rows.chunks(m) {
                let mut halved: Vec<_> = row.iter().map(|value| T::from(value / 2.0)).collect();
                add_row(m, &mut rotated, 0, &mut halved, T::from(4.0));
            }
            assert_stands_for(m, &rotated, &rows);

            let (first, second) = rows.split_at(count / 2 * m);
            let mut merged = triangle_of::<T>(m, first);
            add_triangle(m, &mut merged, &triangle_of::<T>(m, second), &mut vec![T::default(); m]);
            assert_stands_for(m, &merged, &rows);
        }
    }

    #[test]
    fn decomposing_rotating_and_merging_keep_the_cross_products() {
        check_every_route::<f64>();
        check_every_route::<DoubleDouble>();
    }

    #[test]
    fn a_repeated_column_loses_its_pivot() {
        let mut matrix = cross_products::<f64>(2, &[1.0, 1.0, 2.0, 2.0]);
        assert!(decompose(2, &mut matrix, 2.0, &mut [0.0; 2]).lost_pivot);
        assert_eq!(matrix, [5.0, 1.0, 0.0]);
    }

    #[test]
    fn data_beyond_the_stated_rank_are_not_discarded() {
        let rows = Random::new(2).normals(3 * 2);
        let mut matrix = cross_products::<DoubleDouble>(3, &rows);
        decompose_faithfully(3, &mut matrix, 1.0, &mut Vec::new(), &mut [0.0; 3]);
        assert_stands_for(3, &matrix, &rows);
    }

    #[test]
    fn a_row_keeps_its_weight_past_tiny_pivots() {
        let mut triangle = [1e-200, 0.0, 0.0, 1e-200, 0.0, 0.0];
        add_row(3, &mut triangle, 0, &mut [1.0, 1.0, 1.0], 1.0);
        // The residual variance of the last column, given the others, is half of 1e-200.
        assert_close(triangle[diagonal(3, 2)] / 1e-200, 0.5, 1e-14);
    }

    #[test]
    fn regressions_read_from_a_triangle_match_the_rows() {
        for m in [2, 9, 20] {
            let rows = Random::new(3).normals(m * 60);
            let triangle = triangle_of::<f64>(m, &rows);
            let squares_along = |direction: &[f64]| {
                rows.chunks(m).map(|row| dot(row, direction).powi(2)).sum::<f64>()
            };
            let mut inverse = vec![0.0; m];
            let mut log_pivots = 0.0;
            for j in 0..m {
                inverse_column(m, &triangle, j, &mut inverse);
                log_pivots += squares_along(&inverse[..=j]).ln();
                assert_close(log_determinant(m, &triangle, j + 1), log_pivots, 1e-11);
            }

            let mut direction = Random::new(4).normals(m);
            direction[m - 1] = -1.0;
            assert_close(
                residual_squares(m, &triangle, &direction[..m - 1]),
                squares_along(&direction),
                1e-10,
            );

            let mut squares = vec![0.0; m];
            column_squares(m, &triangle, &mut squares);
            for (j, &found) in squares.iter().enumerate() {
                assert_close(found, rows.chunks(m).map(|row| row[j] * row[j]).sum(), 1e-11);
            }
        }
    }
}
