//! Results as columns of `f64`, filled in parallel, with one NaN pattern standing for null.

use std::mem::MaybeUninit;

use crate::Result;
use crate::runtime::{parallel, simd};

const NULL_BITS: u64 = 0x7FF8_0000_6E75_6C6C;

/// A missing value. It is a NaN, so test for it before doing arithmetic.
pub const NULL: f64 = f64::from_bits(NULL_BITS);

#[inline(always)]
pub fn is_null(value: f64) -> bool {
    value.to_bits() == NULL_BITS
}

/// What a result must be when some of these inputs are null or not finite.
#[inline(always)]
pub fn filler(values: &[f64]) -> Option<f64> {
    let (mut is_finite, mut is_undefined) = (true, false);
    for &value in values {
        is_finite &= value.is_finite();
        is_undefined |= !value.is_finite() & !is_null(value);
    }
    if is_finite { None } else { Some(if is_undefined { f64::NAN } else { NULL }) }
}

/// One column of a result.
pub struct Output {
    pub values: Vec<f64>,
    /// Noted while the values were in cache, to spare most columns a search for nulls.
    pub is_finite: bool,
}

impl Output {
    /// A bitmap of the values that `is_present`, least significant bit first; `None` if all are.
    pub fn presence(&self, is_present: impl Fn(f64) -> bool) -> Option<Vec<u64>> {
        if self.is_finite {
            return None;
        }
        let mut words = vec![0; self.values.len().div_ceil(64)];
        simd::dispatch(
            #[inline(always)]
            || {
                for (word, values) in words.iter_mut().zip(self.values.chunks(64)) {
                    *word = simd::mask(values, &is_present).to_le();
                }
            },
        );
        let present: usize = words.iter().map(|word| word.count_ones() as usize).sum();
        (present < self.values.len()).then_some(words)
    }
}

impl Output {
    /// The values for an array, which has no nulls: each becomes an ordinary NaN.
    pub fn into_floats(mut self) -> Vec<f64> {
        if !self.is_finite {
            forget_nulls(&mut self.values);
        }
        self.values
    }
}

/// Turns whatever has the pattern of [`NULL`] into an ordinary NaN.
#[inline(always)]
pub(crate) fn forget_nulls(values: &mut [f64]) {
    for value in values {
        *value = if is_null(*value) { f64::NAN } else { *value };
    }
}

pub type Table = Vec<Output>;

/// The part of a column that one task has yet to write.
struct Cursor<'a> {
    rest: &'a mut [MaybeUninit<f64>],
    is_finite: bool,
}

impl Cursor<'_> {
    #[inline(always)]
    fn append(&mut self, values: &[f64]) {
        let own = self.rest.split_off_mut(..values.len()).expect("a task writes only its rows");
        // The rows after these are written next.
        (0..values.len().min(HELD.1)).step_by(8).for_each(|row| simd::prefetch(self.rest, row));
        let mut is_finite = true;
        for (slot, &value) in own.iter_mut().zip(values) {
            slot.write(value);
            is_finite &= value.is_finite();
        }
        self.is_finite &= is_finite;
    }
}

/// The most values in a row that is pushed, and the rows held back at a time.
const HELD: (usize, usize) = (9, 128);

/// One task's rows of a table, written from top to bottom.
pub struct Sink<'a> {
    columns: Vec<Cursor<'a>>,
    /// Rows wait here, since columns that are equally aligned compete for the same cache lines.
    held: [[f64; HELD.1]; HELD.0],
    waiting: usize,
    scratch: Vec<f64>,
}

impl Sink<'_> {
    /// Writes a row; values past the table's width are ignored.
    #[inline(always)]
    pub fn push<const N: usize>(&mut self, values: &[f64; N]) {
        self.hold(self.waiting % HELD.1, values);
        self.waiting += 1;
        if self.waiting == HELD.1 {
            self.flush();
        }
    }

    /// Pushes `row(0)` to `row(rows - 1)`, in a loop that can use SIMD.
    #[inline(always)]
    pub fn push_all<const N: usize>(&mut self, rows: usize, row: impl Fn(usize) -> [f64; N]) {
        self.flush();
        for own in parallel::pieces(0..rows, HELD.1) {
            for offset in 0..own.len().min(HELD.1) {
                self.hold(offset, &row(own.start + offset));
            }
            self.waiting = own.len();
            self.flush();
        }
    }

    #[inline(always)]
    fn hold<const N: usize>(&mut self, row: usize, values: &[f64; N]) {
        const { assert!(N <= HELD.0) };
        for (column, &value) in self.held.iter_mut().zip(values) {
            column[row] = value;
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
    pub fn append<'b>(&mut self, column: impl Fn(usize) -> &'b [f64]) {
        self.flush();
        append(&mut self.columns, column);
    }

    /// Writes `rows` rows, a column at a time.
    #[inline(always)]
    pub fn extend(&mut self, rows: usize, mut fill: impl FnMut(usize, &mut [f64])) {
        self.flush();
        self.scratch.resize(rows, 0.0);
        for (index, column) in self.columns.iter_mut().enumerate() {
            fill(index, &mut self.scratch);
            column.append(&self.scratch);
        }
    }

    /// Writes `rows` rows that hold nothing but `value`.
    pub fn repeat(&mut self, rows: usize, value: f64) {
        self.extend(rows, |_, column| column.fill(value));
    }
}

#[inline(never)]
fn append<'a>(cursors: &mut [Cursor], column: impl Fn(usize) -> &'a [f64]) {
    simd::dispatch(
        #[inline(always)]
        || {
            for (index, cursor) in cursors.iter_mut().enumerate() {
                cursor.append(column(index));
            }
        },
    );
}

/// Builds `width` columns. Each task comes with the number of rows that it writes.
pub fn build<T: Send>(
    width: usize,
    tasks: Vec<(T, usize)>,
    fill: impl Fn(T, &mut Sink) -> Result<()> + Sync,
) -> Result<Table> {
    let height = tasks.iter().map(|(_, rows)| rows).sum();
    crate::runtime::memory::require(height, width, || format!("a result of {height} rows"))?;
    let mut columns: Vec<Vec<f64>> = (0..width).map(|_| Vec::with_capacity(height)).collect();
    let mut rest: Vec<_> = columns.iter_mut().map(Vec::spare_capacity_mut).collect();
    let with_columns = |(task, rows)| {
        let own = rest.iter_mut().map(|rest| rest.split_off_mut(..rows).expect("rows add up"));
        (task, own.map(|rest| Cursor { rest, is_finite: true }).collect())
    };
    let flags = parallel::map(tasks.into_iter().map(with_columns).collect(), |(task, columns)| {
        let held = [[0.0; HELD.1]; HELD.0];
        let mut sink = Sink { columns, held, waiting: 0, scratch: Vec::new() };
        fill(task, &mut sink)?;
        sink.flush();
        assert!(sink.columns.iter().all(|own| own.rest.is_empty()), "a task writes all its rows");
        Ok(sink.columns.iter().map(|own| own.is_finite).collect::<Vec<_>>())
    })?;
    let finish = |(index, mut values): (usize, Vec<f64>)| {
        // SAFETY: the tasks' rows make up `height`, and every cursor has written all of its own.
        unsafe { values.set_len(height) };
        Output { values, is_finite: flags.iter().all(|own| own[index]) }
    };
    Ok(columns.into_iter().enumerate().map(finish).collect())
}
