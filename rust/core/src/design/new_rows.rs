//! Rows put to a model after it is fitted, read a block at a time.

use std::ops::Range;

use super::{Block, Design, Entry, Layout, Rows, Selection, SizeBuffers};
use crate::columns::{Missing, Nullable};
use crate::runtime::{parallel, simd};
use crate::{Error, Result};

/// Rows to predict, simulate or diagnose.
pub struct NewRows<'a> {
    /// Their response is needed for residuals; a null there leaves the fitted value standing.
    pub rows: Rows<'a>,
    /// Each row's group; the first when absent.
    pub groups: Option<&'a [u32]>,
}

/// One new row.
pub struct Row<'a> {
    /// What its answers must be, if it has a null or a value that is not finite.
    pub missing: Option<Missing>,
    /// Its place among all the rows.
    pub index: usize,
    pub group: usize,
    /// The value of each term.
    pub terms: &'a [f64],
    pub offset: f64,
    /// Its noise has variance sigma² over this.
    pub precision: f64,
    /// Zero if there is none.
    pub response: Nullable,
}

/// The fields of [`Row`], for a block of rows.
pub struct NewBlock<'a> {
    pub range: Range<usize>,
    pub groups: Option<&'a [u32]>,
    pub entries: Vec<Entry<'a>>,
    is_sparse: bool,
    pub offsets: &'a [f64],
    pub precisions: &'a [f64],
    pub responses: &'a [Nullable],
    /// [`Row::missing`] in a form that suits SIMD: null, NaN, or else zero.
    pub marks: &'a [Nullable],
}

impl NewRows<'_> {
    pub(crate) fn design(&self) -> &Design<'_> {
        &self.rows.design
    }

    pub(crate) fn check(&self, layout: Layout, groups: usize) -> Result<()> {
        let design = self.design();
        let fits = design.layout() == layout
            && self.groups.map_or(groups > 0, |ids| {
                ids.len() == design.rows() && ids.iter().all(|&id| (id as usize) < groups)
            });
        fits.then_some(()).ok_or(Error::Size("the new rows do not fit the model"))
    }

    /// Visits the blocks of `range`; `dense` ones have an entry for each term.
    #[inline(always)]
    pub(crate) fn for_each_block(
        &self,
        range: Range<usize>,
        dense: bool,
        mut visit: impl FnMut(&NewBlock),
    ) -> Result<()> {
        let Rows { design, offset, sizes, .. } = &self.rows;
        let response = self.rows.responses.first();
        let usable = self.rows.usable(false);
        let mut buffers = Block::new(design, dense);
        let [mut scratch, mut own_offsets, mut precisions] = [[1.0; Block::ROWS]; 3];
        let mut marks = [Nullable::default(); Block::ROWS];
        let mut size_buffers: SizeBuffers = [[0.0; Block::ROWS]; 3];
        let (mut own_responses, mut positions) = (Vec::new(), Vec::new());
        for range in parallel::pieces(range, Block::ROWS) {
            let rows = range.len();
            let dropped = usable.dropped(range.clone(), &mut scratch);
            let whole = Selection { range: range.clone(), positions: None };
            let entries = buffers.load(design, &whole);
            let offsets = offset.as_ref().map(|all| whole.read(all, &mut own_offsets));
            let responses = response.map(|all| all.read_with(range.clone(), &mut own_responses));
            let marks = &mut marks[..rows];
            marks.fill(Nullable::default());
            for values in entries.iter().map(|entry| entry.values).chain(offsets) {
                simd::update_prefetching(values, marks, |value, mark| {
                    if value.is_finite() { mark } else { Missing::NaN.into() }
                });
            }
            if !sizes.is_empty() {
                // A dropped row may hold anything, so only the others are read and checked.
                positions.clear();
                positions.extend((0..rows as u16).filter(|&row| !dropped.contains(row.into())));
                let kept = Selection { range: range.clone(), positions: Some(&positions) };
                let found = sizes.read(&kept, &mut size_buffers)?.precisions.unwrap_or_default();
                for (row, &precision) in positions.iter().map(|&row| usize::from(row)).zip(found) {
                    precisions[row] = precision;
                    if !precision.is_finite() {
                        // Infinity stands for a sigma of zero.
                        let missing = if precision.is_nan() { Missing::NaN } else { Missing::Null };
                        marks[row] = missing.into();
                    }
                }
            }
            dropped.for_each(|row| marks[row] = Nullable::NULL);
            visit(&NewBlock {
                groups: self.groups.map(|ids| &ids[range.clone()]),
                range,
                entries,
                is_sparse: !design.is_dense(),
                offsets: offsets.unwrap_or(&ZEROS[..rows]),
                precisions: &precisions[..rows],
                responses: responses.unwrap_or(Nullable::slice(&ZEROS[..rows])),
                marks,
            });
        }
        Ok(())
    }
}

static ZEROS: [f64; Block::ROWS] = [0.0; Block::ROWS];

impl NewBlock<'_> {
    /// Calls `visit` with each row of `p` terms.
    #[inline(always)]
    pub fn for_each_row(&self, p: usize, mut visit: impl FnMut(&Row)) {
        // Dense rows are laid out all at once. Sparse ones take turns in one row, and clear it.
        let step = if self.is_sparse { 0 } else { p };
        let (mut matrix, mut nonzero) = (vec![0.0; p + step * self.range.len()], Vec::new());
        for entry in self.entries.iter().filter(|_| !self.is_sparse) {
            for (row, (terms, &value)) in matrix.chunks_exact_mut(p).zip(entry.values).enumerate() {
                if let Some(column) = entry.column(row) {
                    terms[column] = value;
                }
            }
        }
        for (row, index) in self.range.clone().enumerate() {
            if self.is_sparse {
                nonzero.drain(..).for_each(|column| matrix[column] = 0.0);
                for entry in &self.entries {
                    if let Some(column) = entry.column(row) {
                        matrix[column] = entry.values[row];
                        nonzero.push(column);
                    }
                }
            }
            visit(&Row {
                missing: self.marks[row].finite().err(),
                index,
                group: self.groups.map_or(0, |ids| ids[row] as usize),
                terms: &matrix[row * step..][..p],
                offset: self.offsets[row],
                precision: self.precisions[row],
                response: self.responses[row],
            });
        }
    }
}
