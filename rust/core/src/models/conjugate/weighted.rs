//! The statistics of weighted rows, by the corrected two-pass algorithm (Chan, Golub and LeVeque
//! 1983).

use std::ops::Range;

use crate::Result;
use crate::columns::{Column, Nullable, Table};
use crate::runtime::parallel;
use crate::stats::Totals;

/// Rows with their precisions and repeats.
pub struct WeightedRows<'a> {
    /// It is null in each row that is dropped.
    pub response: &'a Column<'a>,
    /// Precisions.
    pub weights: Option<&'a Column<'a>>,
    /// Repeats.
    pub counts: Option<&'a Column<'a>>,
}

impl WeightedRows<'_> {
    /// `n`, `weight`, `total` and `squares` of the rows between each two consecutive `bounds`.
    pub fn totals(&self, bounds: &[usize]) -> Result<Table> {
        let groups = bounds.len() - 1;
        let nanoseconds = 20 + 4 * bounds[groups] / groups.max(1);
        let tasks = parallel::tasks(groups, nanoseconds, 1);
        Table::build(&["n", "weight", "total", "squares"], tasks, |groups, sink| {
            let (first, end) = (bounds[groups.start], bounds[groups.end]);
            let weights = self.weights.map(|column| column.read(first..end));
            let counts = self.counts.map(|column| column.read(first..end));
            let values = Values {
                response: &self.response.read(first..end),
                weights: weights.as_deref().map(Nullable::unchecked),
                counts: counts.as_deref().map(Nullable::unchecked),
            };
            for group in groups {
                let totals = values.totals(bounds[group] - first..bounds[group + 1] - first);
                sink.push([totals.n, totals.weight, totals.total, totals.squares]);
            }
            Ok(())
        })
    }
}

/// The rows of one task.
struct Values<'a> {
    response: &'a [Nullable],
    weights: Option<&'a [f64]>,
    counts: Option<&'a [f64]>,
}

impl Values<'_> {
    fn totals(&self, rows: Range<usize>) -> Totals {
        let [n, weight, total] =
            self.sums(rows.clone(), &|y, weight, count| [count, weight, weight * y]);
        let totals = Totals::from_total(n, weight, total, 0.0);
        let [excess, squares] = self.sums(rows, &|y, weight, _| {
            let gap = y - totals.mean;
            [weight * gap, weight * gap * gap]
        });
        // The gaps would add up to zero but for the rounding of the mean, which is taken out here.
        let squares = if weight == 0.0 { 0.0 } else { squares - excess * (excess / weight) };
        Totals { squares: if squares < 0.0 { 0.0 } else { squares }, ..totals }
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
            Some(terms(self.response[row].get()?, weight * count, count))
        };
        rows.filter_map(of_row).fold([0.0; N], add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns;

    #[test]
    fn long_and_short_groups_have_the_sums_of_a_plain_loop() {
        let response: Vec<_> = (0..1000).map(|row| f64::from(row * 37 % 101)).collect();
        let weights: Vec<_> = (0..1000).map(|row| f64::from(row % 7 + 1)).collect();
        let bounds = [0, 3, 3, 1000];
        let table = WeightedRows {
            response: &columns::Values::F64(&response).into(),
            weights: Some(&columns::Values::F64(&weights).into()),
            counts: None,
        };
        let table = table.totals(&bounds).unwrap();
        for (group, ends) in bounds.windows(2).enumerate() {
            let sum = |term: &dyn Fn(f64) -> f64| -> f64 {
                (ends[0]..ends[1]).map(|row| weights[row] * term(response[row])).sum()
            };
            let mean = sum(&|y| y) / sum(&|_| 1.0);
            let found = |name| table.values(name)[group].or_nan();
            assert_eq!(found("n"), (ends[1] - ends[0]) as f64);
            assert_eq!((found("weight"), found("total")), (sum(&|_| 1.0), sum(&|y| y)));
            let squares = sum(&|y| (y - mean).powi(2));
            assert!((found("squares") - squares).abs() <= 1e-13 * squares);
        }
    }
}
