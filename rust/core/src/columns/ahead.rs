//! Prefetching a column a little at a time, from a loop that does other work meanwhile.

use std::ops::Range;

use super::column::match_values;
use super::{Column, Values};
use crate::runtime::simd::{BLOCK_ROWS, prefetch};

/// The memory of a block of rows that will soon be read.
#[derive(Clone, Copy)]
pub(crate) struct Ahead<'a> {
    bytes: &'a [u8],
    /// The bytes of [`Self::STEP`] rows.
    stride: usize,
}

impl Ahead<'_> {
    /// The rows that one call of [`Self::fetch`] asks for.
    pub const STEP: usize = 8;

    /// Asks for the rows of this `step`, if each takes up to eight bytes.
    #[inline(always)]
    pub fn fetch(self, step: usize) {
        prefetch(self.bytes, step * self.stride);
    }

    /// The same for rows of up to sixteen.
    #[inline(always)]
    pub fn fetch_wide(self, step: usize) {
        self.fetch(step);
        prefetch(self.bytes, step * self.stride + self.stride / 2);
    }
}

impl<'a> Column<'a> {
    /// The rows two blocks after `rows`. Copying a block asks for the whole of the next one at once,
    /// and would wait for memory if that were not there already.
    #[inline(always)]
    pub(crate) fn ahead_of(&self, rows: &Range<usize>) -> Ahead<'a> {
        self.starting_at(rows.start + 2 * BLOCK_ROWS)
    }

    /// The rows from `row` on, which may be past the end.
    #[inline(always)]
    pub(crate) fn starting_at(&self, row: usize) -> Ahead<'a> {
        fn of<T: bytemuck::Pod>(values: &[T]) -> Ahead<'_> {
            Ahead { bytes: bytemuck::cast_slice(values), stride: Ahead::STEP * size_of::<T>() }
        }
        // A prefetch of no valid address can be slow, so the fallback is a real one.
        let idle = Ahead { bytes: &[0], stride: 0 };
        let Some((chunk, own, _)) = self.pieces(row..row + 1).next() else { return idle };
        match_values!(&chunk.values, values => of(&values[own]),
            Values::F64(values) => of(&values[own]),
            Values::F32(values) => of(&values[own]),
            Values::Text { views, .. } => of(&views[own]),
            Values::Bits { .. } | Values::Strided { .. } => idle,
        )
    }
}
