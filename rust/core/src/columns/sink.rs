//! Where one task writes its rows of a table.

use std::mem::MaybeUninit;

use super::Nullable;
use crate::runtime::{parallel, simd};

/// The most values in a row that is pushed.
const MAX_WIDTH: usize = 9;

/// The rows held back at a time.
const HELD_ROWS: usize = 128;

/// The part of a column that one task has yet to write.
pub(super) struct Cursor<'a> {
    pub rest: &'a mut [MaybeUninit<Nullable>],
    /// Whether everything written so far is.
    pub is_finite: bool,
}

impl Cursor<'_> {
    #[inline(always)]
    fn append(&mut self, values: &[Nullable]) {
        let own = self.rest.split_off_mut(..values.len()).expect("a task writes only its rows");
        // The rows after these are written next.
        for row in (0..values.len().min(HELD_ROWS)).step_by(8) {
            simd::prefetch(self.rest, row);
        }
        let mut is_finite = true;
        for (slot, &value) in own.iter_mut().zip(values) {
            slot.write(value);
            is_finite &= value.is_finite();
        }
        self.is_finite &= is_finite;
    }
}

/// One task's rows of a table, written from top to bottom.
pub struct Sink<'a> {
    columns: Vec<Cursor<'a>>,
    /// Rows wait here, since columns that are equally aligned compete for the same cache lines.
    held: [[Nullable; HELD_ROWS]; MAX_WIDTH],
    waiting: usize,
    scratch: Vec<Nullable>,
}

impl<'a> Sink<'a> {
    pub(super) fn new(columns: Vec<Cursor<'a>>) -> Self {
        Self { columns, held: bytemuck::Zeroable::zeroed(), waiting: 0, scratch: Vec::new() }
    }

    /// Writes what is held back, and gives the cursors.
    pub(super) fn finish(mut self) -> Vec<Cursor<'a>> {
        self.flush();
        self.columns
    }

    /// Writes a row; values past the table's width are ignored.
    #[inline(always)]
    pub fn push<const N: usize>(&mut self, values: [impl Into<Nullable>; N]) {
        self.hold(self.waiting % HELD_ROWS, values);
        self.waiting += 1;
        if self.waiting == HELD_ROWS {
            self.flush();
        }
    }

    /// Pushes `row(0)` to `row(rows - 1)`, in a loop that can use SIMD.
    #[inline(always)]
    pub fn push_all<const N: usize>(&mut self, rows: usize, row: impl Fn(usize) -> [Nullable; N]) {
        self.flush();
        for own in parallel::pieces(0..rows, HELD_ROWS) {
            for offset in 0..own.len().min(HELD_ROWS) {
                self.hold(offset, row(own.start + offset));
            }
            self.waiting = own.len();
            self.flush();
        }
    }

    #[inline(always)]
    fn hold<const N: usize>(&mut self, row: usize, values: [impl Into<Nullable>; N]) {
        const { assert!(N <= MAX_WIDTH) };
        for (column, value) in self.held.iter_mut().zip(values) {
            column[row] = value.into();
        }
    }

    #[inline(always)]
    fn flush(&mut self) {
        if self.waiting > 0 {
            let rows = std::mem::take(&mut self.waiting);
            append(&mut self.columns, |column| &self.held[column][..rows]);
        }
    }

    /// Writes rows that are given as a slice for each column.
    #[inline(always)]
    pub fn append<'b>(&mut self, column: impl Fn(usize) -> &'b [Nullable]) {
        self.flush();
        append(&mut self.columns, column);
    }

    /// Writes `rows` rows to a table of one column. `fill` is given a buffer for them.
    #[inline(always)]
    pub fn extend(&mut self, rows: usize, fill: impl FnOnce(&mut [f64])) {
        self.flush();
        self.scratch.resize(rows, Nullable::default());
        fill(bytemuck::cast_slice_mut(&mut self.scratch));
        self.columns[0].append(&self.scratch);
    }

    /// Writes `rows` rows that hold nothing but `value`.
    pub fn repeat(&mut self, rows: usize, value: impl Into<Nullable>) {
        self.flush();
        self.scratch.clear();
        self.scratch.resize(rows, value.into());
        append(&mut self.columns, |_| &self.scratch);
    }
}

#[inline(never)]
fn append<'a>(cursors: &mut [Cursor], column: impl Fn(usize) -> &'a [Nullable]) {
    simd::dispatch(
        #[inline(always)]
        || {
            for (index, cursor) in cursors.iter_mut().enumerate() {
                cursor.append(column(index));
            }
        },
    );
}
