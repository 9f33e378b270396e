//! The forms of rows whose terms are mostly zero, at a cost that does not grow with the terms.

use super::posterior::Forms;
use crate::linalg::{SAFE_SQUARES, add_scaled, sum_in_lanes};
use crate::simd;

/// A variance below this share of what was summed to find it has lost too many digits.
const CANCELLATION: f64 = 1e-3;

/// What one group's [`Forms`] need beside them.
pub struct SparseForms {
    /// The terms with an origin, which count even in a row where they are zero.
    shifted: Vec<usize>,
    /// The dot product of each two forms' loadings; empty if there are too few rows to pay for it.
    products: Vec<f64>,
}

impl SparseForms {
    /// With `rows` rows to answer for, whose loadings matter only by their length.
    pub fn new(forms: Forms, rows: usize) -> Self {
        let m = if 4 * rows > forms.p * forms.p { forms.p + 1 } else { 0 };
        let mut products = vec![0.0; m * m];
        simd::dispatch(
            #[inline(always)]
            || {
                for i in 0..m {
                    for j in 0..=i {
                        let (a, b) = (&forms.coefficient(i)[1..], &forms.coefficient(j)[1..]);
                        products[i * m + j] = sum_in_lanes(a, b, |a, b| a * b);
                        products[j * m + i] = products[i * m + j];
                    }
                }
            },
        );
        let shifted = (1..forms.p).filter(|&term| forms.origin()[term] != 0.0).collect();
        Self { shifted, products }
    }

    /// [`Forms::combine`] for `weights` that are zero but at `nonzero`. It gives the values written:
    /// just two if one loading can stand for all. `parts` is scratch.
    #[inline(always)]
    pub fn combine(
        &self,
        forms: Forms,
        (weights, nonzero): (&[f64], &[usize]),
        parts: &mut Vec<(usize, f64)>,
        out: &mut [f64],
    ) -> usize {
        parts.clear();
        parts.push((forms.p, weights[0]));
        for &term in &self.shifted {
            parts.push((term, forms.share(weights, term)));
        }
        for &term in nonzero {
            if term > 0 && forms.origin()[term] == 0.0 {
                parts.push((term, weights[term]));
            }
        }
        let length = if out.len() > 1 { self.length(forms.p, parts) } else { None };
        if length.is_none() && out.len() > 1 {
            out.fill(0.0);
            for &(own, share) in &*parts {
                add_scaled(out, share, forms.coefficient(own));
            }
            return out.len();
        }
        out[0] = 0.0;
        for &(own, share) in &*parts {
            out[0] += share * forms.coefficient(own)[0];
        }
        length.map_or(1, |length| {
            out[1] = length;
            2
        })
    }

    #[inline(always)]
    fn length(&self, p: usize, parts: &[(usize, f64)]) -> Option<f64> {
        let (mut squares, mut crosses) = (0.0, 0.0);
        for (index, &(i, a)) in parts.iter().enumerate() {
            let products = self.products.get(i * (p + 1)..(i + 1) * (p + 1))?;
            squares += a * a * products[i];
            for &(j, b) in &parts[..index] {
                crosses += a * b * products[j];
            }
        }
        let variance = squares + 2.0 * crosses;
        (variance > CANCELLATION * squares && SAFE_SQUARES.contains(&variance))
            .then(|| variance.sqrt())
    }
}
