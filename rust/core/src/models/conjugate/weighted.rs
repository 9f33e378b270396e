//! The statistics of weighted rows, by the corrected two-pass algorithm (Chan, Golub and LeVeque 1983).

use std::ops::Range;

use crate::columns::table::is_null;
use crate::stats::Totals;

/// Rows with their precisions and repeats. A row that is dropped has a null response.
pub struct WeightedRows<'a> {
    pub response: &'a [f64],
    pub weights: Option<&'a [f64]>,
    pub counts: Option<&'a [f64]>,
}

impl WeightedRows<'_> {
    /// The statistics of one group, which is a run of rows.
    pub fn summary(&self, rows: Range<usize>) -> Totals {
        let [n, weight, total] =
            self.sums(rows.clone(), &|y, weight, count| [count, weight, weight * y]);
        let summary = Totals::from_total(n, weight, total, 0.0);
        let [excess, squares] = self.sums(rows, &|y, weight, _| {
            let gap = y - summary.mean;
            [weight * gap, weight * gap * gap]
        });
        // The gaps would add up to zero but for the rounding of the mean, which is taken out here.
        let squares = if weight == 0.0 { 0.0 } else { squares - excess * (excess / weight) };
        Totals { squares: if squares < 0.0 { 0.0 } else { squares }, ..summary }
    }

    /// Sums `terms(y, weight times count, count)` pairwise, so that long groups lose no digits.
    fn sums<const N: usize>(
        &self,
        rows: Range<usize>,
        terms: &impl Fn(f64, f64, f64) -> [f64; N],
    ) -> [f64; N] {
        const BLOCK: usize = 64;
        let add = |a: [f64; N], b: [f64; N]| std::array::from_fn(|index| a[index] + b[index]);
        if rows.len() > BLOCK {
            let middle = rows.start + rows.len() / 2;
            return add(self.sums(rows.start..middle, terms), self.sums(middle..rows.end, terms));
        }
        let of_row = |row: usize| {
            let count = self.counts.map_or(1.0, |all| all[row]);
            let weight = self.weights.map_or(1.0, |all| all[row]);
            terms(self.response[row], weight * count, count)
        };
        rows.filter(|&row| !is_null(self.response[row])).map(of_row).fold([0.0; N], add)
    }
}
