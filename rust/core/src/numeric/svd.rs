//! One-sided Jacobi rotations, which find even the small singular values to full relative accuracy.

use super::dot;
use crate::runtime::cancel;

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
                let (aa, bb, ab) = (dot(&a[..p], a), dot(&b[..p], b), dot(&a[..p], b));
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
