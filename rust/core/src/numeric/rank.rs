//! The rank of a triangle's terms, and the residual sum of squares that goes with it.

use super::{Real, triangle};

/// A pivot at or below this share of its column's sum of squares marks a collinear term: what is
/// left of it is within 1e-11 of its spread, as in a fit under a flat prior.
const COLLINEAR_SQUARES: f64 = 1e-22;

/// Gives the rank of the first `m - 1` columns, and zeroes the row of each collinear one.
///
/// Rounding can leave such a row with a tiny pivot and huge entries, which together hold a real part
/// of the later columns. That part is added to the rows below, so the last pivot ends as the whole
/// residual sum of squares. The triangle must be measured from its group's own origin.
/// `squares` and `row` are scratch for `m` values each.
#[inline(always)]
pub fn fold_collinear<T: Real>(
    m: usize,
    triangle: &mut [T],
    squares: &mut [f64],
    row: &mut [T],
) -> usize {
    triangle::column_squares(m, triangle, squares);
    let mut rank = 0;
    for i in 0..m - 1 {
        let own = &mut triangle[triangle::row(m, i)];
        let pivot = own[0];
        if pivot.high() > COLLINEAR_SQUARES * squares[i] {
            rank += 1;
            continue;
        }
        row[i..m].copy_from_slice(own);
        own.fill(T::default());
        if pivot.high() != 0.0 {
            triangle::add_row(m, triangle, i + 1, row, pivot);
        }
    }
    rank
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::DoubleDouble;

    fn fold<T: Real>(m: usize, triangle: &mut [T]) -> usize {
        fold_collinear(m, triangle, &mut vec![0.0; m], &mut vec![T::default(); m])
    }

    #[test]
    fn a_triangle_of_full_rank_is_left_alone() {
        let original = [4.0, 2.0, 1.0, 1e-18, 3.0, 5.0];
        let mut triangle = original;
        assert_eq!(fold(3, &mut triangle), 2);
        assert_eq!(triangle, original);
    }

    #[test]
    fn an_empty_triangle_has_no_rank() {
        assert_eq!(fold(3, &mut [0.0; 6]), 0);
    }

    #[test]
    fn a_pivot_of_rounding_noise_returns_what_it_took_from_the_residuals() {
        // The middle row holds 1e-32 * (3e16)² = 9 of the response's squares.
        let original = [4.0, 2.0, 1.0, 1e-32, 3e16, 5.0];
        let mut triangle = original;
        assert_eq!(fold(3, &mut triangle), 1);
        assert_eq!(triangle[..5], [4.0, 2.0, 1.0, 0.0, 0.0]);
        assert!((triangle[5] - 14.0).abs() < 1e-13);

        let mut precise = original.map(DoubleDouble::from);
        assert_eq!(fold(3, &mut precise), 1);
        assert!((precise[5].high() - 14.0).abs() < 1e-13);
    }

    #[test]
    fn a_later_term_gets_back_the_row_that_noise_took() {
        // Two rows of data, so the third term has a pivot only once the second gives its row up.
        let mut triangle = [2.0, 1.0, 0.0, 0.0, 1e-32, 1e16, 2e16, 0.0, 0.0, 0.0];
        assert_eq!(fold(4, &mut triangle), 2);
        assert!((triangle[7] - 1.0).abs() < 1e-14);
        assert!((triangle[8] - 2.0).abs() < 1e-14);
        assert_eq!(triangle[9], 0.0);
    }
}
