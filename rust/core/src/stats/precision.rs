//! When `f64` is not enough, and double-double is used instead.

use crate::numeric::triangle;
use crate::runtime::cancel;

/// Whether an `f64` triangle has lost so many digits to cancellation that it must be redone.
/// `scratch` holds `2 * m` values.
#[inline(always)]
pub fn is_ill_conditioned(m: usize, triangle: &[f64], scratch: &mut [f64]) -> bool {
    // How many times larger than a pivot the squares that cancelled to leave it may be. That keeps
    // about 11 digits: of the coefficients for a term, and of the standard errors for the response.
    const TERM_LIMIT: f64 = 2e4;
    const RESPONSE_LIMIT: f64 = 1e5;
    let (squares, inverse) = scratch.split_at_mut(m);
    triangle::column_squares(m, triangle, squares);
    for j in 1..m {
        if cancel::is_requested_at_width(j) {
            break;
        }
        let pivot = triangle[triangle::diagonal(m, j)];
        triangle::inverse_column(m, triangle, j, inverse);
        let limit = if j + 1 == m { RESPONSE_LIMIT } else { TERM_LIMIT };
        if pivot > 0.0 && triangle::cancelled(&inverse[..=j], squares) / limit > pivot {
            return true;
        }
    }
    false
}

/// Work of up to this many multiplications is done in double-double outright.
pub const SMALL_WORK: usize = 1 << 16;

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn a_column_that_earlier_ones_nearly_explain_is_ill_conditioned() {
        let is_ill = |term_pivot, response_pivot| {
            is_ill_conditioned(3, &[1.0, 1.0, 1.0, term_pivot, 0.0, response_pivot], &mut [0.0; 6])
        };
        assert!(!is_ill(1e-3, 1e-4));
        assert!(is_ill(1e-5, 1.0));
        assert!(is_ill(1.0, 1e-6));
    }
}
