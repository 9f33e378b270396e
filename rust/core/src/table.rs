//! Results as columns of `f64`, filled in parallel, with one NaN pattern standing for null.

use std::ops::Range;

use crate::{Result, parallel};

const NULL_BITS: u64 = 0x7FF8_0000_6E75_6C6C;

/// A missing value. It is a NaN, so test for it before doing arithmetic.
pub const NULL: f64 = f64::from_bits(NULL_BITS);

#[inline(always)]
pub fn is_null(value: f64) -> bool {
    value.to_bits() == NULL_BITS
}

pub type Table = Vec<Vec<f64>>;

/// One task's rows of a table, written from top to bottom.
pub struct Sink<'a> {
    columns: Vec<&'a mut [f64]>,
    row: usize,
}

impl Sink<'_> {
    /// Writes a row; values past the table's width are ignored.
    #[inline(always)]
    pub fn push(&mut self, values: &[f64]) {
        for (column, &value) in self.columns.iter_mut().zip(values) {
            column[self.row] = value;
        }
        self.row += 1;
    }

    /// Writes `rows` rows, a column at a time.
    #[inline(always)]
    pub fn extend(&mut self, rows: usize, mut fill: impl FnMut(usize, &mut [f64])) {
        for (index, column) in self.columns.iter_mut().enumerate() {
            fill(index, &mut column[self.row..self.row + rows]);
        }
        self.row += rows;
    }

    /// Writes `rows` rows that hold nothing but `value`.
    pub fn repeat(&mut self, rows: usize, value: f64) {
        self.extend(rows, |_, column| column.fill(value));
    }
}

/// Builds `width` columns. Each task comes with the number of rows that it writes.
pub fn build<T: Send>(
    width: usize,
    tasks: Vec<(T, usize)>,
    fill: impl Fn(T, &mut Sink) -> Result<()> + Sync,
) -> Result<Table> {
    let height = tasks.iter().map(|(_, rows)| rows).sum();
    let mut table: Table = (0..width).map(|_| vec![0.0; height]).collect();
    let mut rest: Vec<&mut [f64]> = table.iter_mut().map(Vec::as_mut_slice).collect();
    let with_sink = |(task, rows)| {
        let heads = rest.iter_mut().flat_map(|column| column.split_off_mut(..rows));
        (task, Sink { columns: heads.collect(), row: 0 })
    };
    let tasks = tasks.into_iter().map(with_sink).collect();
    parallel::map(tasks, |(task, mut sink)| fill(task, &mut sink))?;
    Ok(table)
}

/// Tasks for `items` of about `nanoseconds` and `rows_each` output rows apiece.
pub fn tasks(items: usize, nanoseconds: usize, rows_each: usize) -> Vec<(Range<usize>, usize)> {
    // Long tasks get more out of their caches; 32 a thread still balance.
    let share = (items / (32 * parallel::threads())).min(64 * parallel::grain(nanoseconds));
    parallel::pieces(0..items, parallel::grain(nanoseconds).max(share))
        .map(|range| (range.clone(), range.len() * rows_each))
        .collect()
}
