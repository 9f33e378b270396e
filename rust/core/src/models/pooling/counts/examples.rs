//! Rows of counts for the tests.

use super::CountSums;

/// Owns the [`CountSums`] of some rows.
#[derive(Default)]
pub struct Rows {
    /// In the order of the fields of [`CountSums`].
    columns: [Vec<f64>; 5],
}

impl Rows {
    /// From each group's rows, which are events and then size.
    pub fn of_groups(groups: impl IntoIterator<Item: IntoIterator<Item = [f64; 2]>>) -> Self {
        let mut all = Self::default();
        for rows in groups {
            let mut sums = [0.0; 5];
            for [events, size] in rows.into_iter().filter(|&[_, size]| size > 0.0) {
                let terms = [1.0, events, size, size * size, events * events / size];
                crate::numeric::add_scaled(&mut sums, 1.0, &terms);
            }
            for (column, sum) in all.columns.iter_mut().zip(sums) {
                column.push(sum);
            }
        }
        all
    }

    /// One row to a group.
    pub fn of_totals(events: &[f64], sizes: &[f64]) -> Self {
        Self::of_groups(events.iter().zip(sizes).map(|(&events, &size)| [[events, size]]))
    }

    /// 60 groups of 1 to 6 rows, whose sizes are 1 to 20 times `unit`.
    /// `events` takes the numbers of the group and of the row, and the size in units.
    pub fn uneven(unit: f64, events: impl Fn(usize, usize, f64) -> f64) -> Self {
        let mut numbers = 0..;
        Self::of_groups((0..60).map(|group| {
            let row = |row: usize| {
                let size = (1 + 7 * row % 20) as f64;
                [events(group, row, size), size * unit]
            };
            numbers.by_ref().take(1 + group % 6).map(row).collect::<Vec<_>>()
        }))
    }

    pub fn sums(&self) -> CountSums<'_> {
        let [rows, events, sizes, squared_sizes, squared_events_over_sizes] = &self.columns;
        CountSums { rows, events, sizes, squared_sizes, squared_events_over_sizes }
    }
}
