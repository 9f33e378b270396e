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

/// A bitmap of the values that are not null, least significant bit first; `None` if all are.
pub fn presence(values: &[f64]) -> Option<Vec<u8>> {
    crate::simd::dispatch(
        #[inline(always)]
        || {
            let mut has_nulls = false;
            for &value in values {
                has_nulls |= is_null(value);
            }
            let byte = |eight: &[f64]| {
                eight.iter().rev().fold(0, |byte, &value| byte << 1 | u8::from(!is_null(value)))
            };
            has_nulls.then(|| values.chunks(8).map(byte).collect())
        },
    )
}

pub type Table = Vec<Vec<f64>>;

/// The most values in a row that is pushed, and the rows held back at a time.
const HELD: (usize, usize) = (16, 64);

/// One task's rows of a table, written from top to bottom.
pub struct Sink<'a> {
    columns: Vec<&'a mut [f64]>,
    /// Rows wait here, since columns that are equally aligned compete for the same cache lines.
    held: [[f64; HELD.1]; HELD.0],
    waiting: usize,
}

impl Sink<'_> {
    /// Writes a row; values past the table's width are ignored.
    #[inline(always)]
    pub fn push<const N: usize>(&mut self, values: &[f64; N]) {
        const { assert!(N <= HELD.0) };
        for (column, &value) in self.held.iter_mut().zip(values) {
            column[self.waiting % HELD.1] = value;
        }
        self.waiting += 1;
        if self.waiting == HELD.1 {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let rows = std::mem::take(&mut self.waiting);
        for (column, held) in self.columns.iter_mut().zip(&self.held) {
            column.split_off_mut(..rows).unwrap_or_default().copy_from_slice(&held[..rows]);
        }
    }

    /// Writes `rows` rows, a column at a time.
    #[inline(always)]
    pub fn extend(&mut self, rows: usize, mut fill: impl FnMut(usize, &mut [f64])) {
        if self.waiting > 0 {
            self.flush();
        }
        for (index, column) in self.columns.iter_mut().enumerate() {
            fill(index, column.split_off_mut(..rows).unwrap_or_default());
        }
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
    let with_columns = |(task, rows)| {
        (task, rest.iter_mut().flat_map(|column| column.split_off_mut(..rows)).collect())
    };
    parallel::map(tasks.into_iter().map(with_columns).collect(), |(task, columns)| {
        let mut sink = Sink { columns, held: [[0.0; HELD.1]; HELD.0], waiting: 0 };
        fill(task, &mut sink).map(|()| sink.flush())
    })?;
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
