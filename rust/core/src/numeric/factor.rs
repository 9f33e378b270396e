//! A cross-product matrix as U'DU, with U unit upper triangular: QR without square roots.
//!
//! Both are packed by rows into one triangle of width `m`, with D on the diagonal. Read another
//! way, a factor is `m` weighted rows (row i of U, with weight D_i) that stand for all the data.

use std::ops::Range;

use super::Real;
use crate::runtime::cancel;

#[inline(always)]
pub const fn size(m: usize) -> usize {
    m * (m + 1) / 2
}

/// The position of the diagonal entry of row `i`.
#[inline(always)]
pub const fn diagonal(m: usize, i: usize) -> usize {
    i * (2 * m + 1 - i) / 2
}

/// The positions of row `i`, from its diagonal on.
#[inline(always)]
pub const fn row(m: usize, i: usize) -> Range<usize> {
    diagonal(m, i)..diagonal(m, i) + m - i
}

/// What [`factorise`] set to zero.
#[derive(Default)]
pub struct Discarded {
    /// A pivot within the rank, which was lost in rounding.
    pub has_pivot: bool,
    /// Something too large to be rounding in double-double.
    has_data: bool,
}

/// Factors a packed symmetric matrix of at most `rank` in place; `scratch` holds `m` values.
/// A row beyond the rank, or whose pivot is lost in rounding, becomes zero.
#[inline(always)]
pub fn factorise<T: Real>(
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
            discarded.has_pivot |= rank >= 1.0 && scratch[i] != 0.0;
            for (entry, squares) in own.iter().zip(&scratch[i..]) {
                discarded.has_data |=
                    entry.high().abs() > 1e-13 * scratch[i].sqrt() * squares.sqrt();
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

/// [`factorise`], made sure to multiply back out to `matrix`. `original` is more scratch.
///
/// A pivot that is mostly rounding noise can take more from later columns than they hold, or use up
/// the rank, and what is then set to zero is real. A trace added to the diagonal prevents both.
#[inline(always)]
pub fn factorise_faithfully<T: Real>(
    m: usize,
    matrix: &mut [T],
    rank: f64,
    original: &mut Vec<T>,
    scratch: &mut [f64],
) {
    original.clear();
    original.extend_from_slice(matrix);
    for trace in [0.0, 1.0, 1e2, 1e4, 1e6] {
        matrix.copy_from_slice(original);
        for own in (0..m).map(|i| diagonal(m, i)) {
            matrix[own] = matrix[own] + T::from(trace * T::NOISE * matrix[own].high());
        }
        let rank = if trace == 0.0 { rank } else { f64::INFINITY };
        if !factorise(m, matrix, rank, scratch).has_data {
            return;
        }
    }
}

/// Adds one weighted row, zero before `first`, by Gentleman's (1973) rotations. It is overwritten.
#[inline(always)]
pub fn add_row<T: Real>(m: usize, factor: &mut [T], first: usize, values: &mut [T], mut weight: T) {
    let mut shrunk = 1.0;
    for i in first..m {
        let lead = values[i];
        let gain = weight * lead * lead;
        if gain.high() == 0.0 {
            continue;
        }
        let own = &mut factor[row(m, i)];
        let pivot = own[0] + gain;
        let (keep, take) = (own[0] / pivot, weight * lead / pivot);
        own[0] = pivot;
        for (entry, value) in own[1..].iter_mut().zip(&mut values[i + 1..m]) {
            let rest = *value - lead * *entry;
            *entry = keep * *entry + take * *value;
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
            (weight, shrunk) = (weight * (keep / scale / scale), 1.0);
        } else {
            (weight, shrunk) = (weight * keep, shrunk * keep.high());
        }
    }
}

/// Adds all the rows of `other`; `scratch` holds `m` values.
#[inline(always)]
pub fn add_factor<T: Real, S: Copy + Into<T>>(
    m: usize,
    factor: &mut [T],
    other: &[S],
    scratch: &mut [T],
) {
    for i in 0..m {
        if cancel::is_requested_at_width(m - i) {
            break;
        }
        let source = &other[row(m, i)];
        for (value, &entry) in scratch[i..m].iter_mut().zip(source) {
            *value = entry.into();
        }
        let weight = std::mem::replace(&mut scratch[i], T::from(1.0));
        add_row(m, factor, i, scratch, weight);
    }
}

/// Column `j` of the inverse of U, down to its diagonal: minus the coefficients of column `j`
/// regressed on those before it, and then 1.
#[inline(always)]
pub fn inverse_column<T: Real>(m: usize, factor: &[T], j: usize, out: &mut [T]) {
    out[j] = T::from(1.0);
    for i in (0..j).rev() {
        let (entries, known) = (&factor[row(m, i)][1..=j - i], &out[i + 1..=j]);
        // Long rows go in lanes, which need not wait for each other.
        let ((entries, last_entries), (known, last_known)) =
            (entries.as_chunks::<8>(), known.as_chunks::<8>());
        let mut sum = T::default();
        if !entries.is_empty() {
            let mut lanes = [T::default(); 8];
            for (entries, known) in entries.iter().zip(known) {
                for lane in 0..8 {
                    lanes[lane] = lanes[lane] - entries[lane] * known[lane];
                }
            }
            let half: [T; 4] = std::array::from_fn(|lane| lanes[lane] + lanes[lane + 4]);
            sum = (half[0] + half[2]) + (half[1] + half[3]);
        }
        out[i] = last_entries
            .iter()
            .zip(last_known)
            .fold(sum, |sum, (&entry, &value)| sum - entry * value);
    }
}

/// The diagonal of U'DU: each column's sum of squares.
#[inline(always)]
pub fn column_squares<T: Real>(m: usize, factor: &[T], out: &mut [f64]) {
    out[..m].fill(0.0);
    for i in 0..m {
        let own = &factor[row(m, i)];
        out[i] += own[0].high();
        for (sum, entry) in out[i + 1..m].iter_mut().zip(&own[1..]) {
            *sum += own[0].high() * entry.high() * entry.high();
        }
    }
}

/// The sum of squares that cancels to leave a pivot, given its [`inverse_column`].
#[inline(always)]
pub fn cancelled<T: Real>(inverse: &[T], squares: &[f64]) -> f64 {
    let terms = inverse.iter().zip(squares);
    terms.fold(0.0, |sum, (entry, square)| sum + entry.high() * square * entry.high())
}

/// The residual sum of squares of the last column at these coefficients for the others.
pub fn residual_squares<T: Real>(m: usize, factor: &[T], coefficients: &[T]) -> f64 {
    let squares = (0..m - 1).map(|i| {
        let own = &factor[row(m, i)];
        let terms = own[1..].iter().zip(&coefficients[i + 1..m - 1]);
        let residual = terms.fold(own[m - 1 - i] - coefficients[i], |sum, (&u, &b)| sum - u * b);
        own[0].high() * residual.high() * residual.high()
    });
    squares.sum::<f64>() + factor[size(m) - 1].high()
}

/// The upper triangular square root of U'DU, as a full row-major matrix.
pub fn root<T: Real>(m: usize, factor: &[T], out: &mut [f64]) {
    out.fill(0.0);
    for i in 0..m {
        let own = &factor[row(m, i)];
        let scale = own[0].high().sqrt();
        out[i * m + i] = scale;
        for (value, entry) in out[i * m + i + 1..].iter_mut().zip(&own[1..]) {
            *value = scale * entry.high();
        }
    }
}

/// The log determinant of the first `count` rows and columns of U'DU.
pub fn log_determinant<T: Real>(m: usize, factor: &[T], count: usize) -> f64 {
    (0..count).map(|i| factor[diagonal(m, i)].high().ln()).sum()
}
