//! One-sided Jacobi rotations, which find even the small singular values to full relative accuracy.

use super::dot;
use crate::runtime::cancel;

/// A sweep rotates every pair of rows once.
const MAX_SWEEPS: usize = 60;

/// Rotates pairs of rows until their first `p` entries are mutually orthogonal.
/// Rows are `stride` long, and the entries past the first `p` ride along. It gives `None` if they
/// do not settle.
pub fn orthogonalise_rows(p: usize, stride: usize, rows: &mut [f64]) -> Option<()> {
    let mut is_good_enough = false;
    for _ in 0..MAX_SWEEPS {
        let mut settled = true;
        is_good_enough = true;
        for i in 1..p {
            if cancel::is_requested_at_width(i) {
                return None;
            }
            let (above, rest) = rows.split_at_mut(i * stride);
            let b = &mut rest[..stride];
            for a in above.chunks_exact_mut(stride) {
                let aa = dot(&a[..p], a);
                let bb = dot(&b[..p], b);
                let ab = dot(&a[..p], b);
                let ratio = (bb - aa) / (2.0 * ab);
                if ab.abs() <= 1e-15 * aa.sqrt() * bb.sqrt() || !ratio.is_finite() {
                    continue;
                }
                settled = false;
                // Rounding may keep a pair turning, as may a row of noise that has underflowed.
                is_good_enough &=
                    ab.abs() <= 1e-12 * aa.sqrt() * bb.sqrt() || !aa.min(bb).is_normal();
                let tangent = ratio.signum() / (ratio.abs() + ratio.hypot(1.0));
                let cosine = 1.0 / (1.0 + tangent * tangent).sqrt();
                for (a, b) in a.iter_mut().zip(b.iter_mut()) {
                    (*a, *b) = (cosine * (*a - tangent * *b), cosine * (*b + tangent * *a));
                }
            }
        }
        if settled {
            return Some(());
        }
    }
    is_good_enough.then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Random, assert_close};

    #[test]
    fn rows_become_orthogonal_and_keep_their_cross_products() {
        for p in [1, 2, 7, 50] {
            let stride = p + 2;
            let before = Random::new(1).normals(p * stride);
            let mut after = before.clone();
            orthogonalise_rows(p, stride, &mut after).unwrap();
            let product = |rows: &[f64], i: usize, j: usize| {
                rows.chunks(stride).map(|row| row[i] * row[j]).sum::<f64>()
            };
            for (i, j) in (0..stride).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                assert_close(product(&after, i, j), product(&before, i, j), 1e-11);
                if j < i && i < p {
                    assert_close(dot(&after[i * stride..][..p], &after[j * stride..]), 0.0, 1e-12);
                }
            }
        }
    }

    #[test]
    fn a_tiny_singular_value_keeps_its_digits() {
        let mut rows = [1.0, 1.0, 1e-40, 3e-40];
        orthogonalise_rows(2, 2, &mut rows).unwrap();
        // The product of the singular values is the determinant.
        assert_close(rows[0].hypot(rows[1]) * rows[2].hypot(rows[3]), 2e-40, 1e-54);
    }
}
