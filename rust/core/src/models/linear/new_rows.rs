//! Rows put to a model after it is fitted, read a block at a time.

use std::ops::Range;

use super::Model;
use crate::columns::table::NULL;
use crate::design::{Block, Entry, Rows, Selection, SizeBuffers};
use crate::runtime::{parallel, simd};
use crate::{Error, Result};

pub struct NewRows<'a> {
    /// Their response is needed for residuals; a null there leaves the fitted value standing.
    pub rows: Rows<'a>,
    /// Each row's group; the first when absent.
    pub groups: Option<&'a [u32]>,
}

pub struct Row<'a> {
    /// The null or NaN that its answers must be, or else zero.
    pub filler: f64,
    pub index: usize,
    pub group: usize,
    pub terms: &'a [f64],
    pub offset: f64,
    pub weight: f64,
    pub response: f64,
}

pub struct NewBlock<'a> {
    pub range: Range<usize>,
    pub groups: Option<&'a [u32]>,
    pub entries: Vec<Entry<'a>>,
    is_sparse: bool,
    pub offsets: &'a [f64],
    pub weights: &'a [f64],
    pub responses: &'a [f64],
    pub fillers: &'a [f64],
}

impl NewRows<'_> {
    pub(super) fn check(&self, model: &Model) -> Result<()> {
        let (design, groups) = (&self.rows.design, model.stats.groups());
        let fits = design.layout() == model.stats.layout()
            && self.groups.map_or(groups > 0, |ids| {
                ids.len() == design.rows() && ids.iter().all(|&id| (id as usize) < groups)
            });
        fits.then_some(()).ok_or(Error::Size("the new rows do not fit the model"))
    }

    /// Visits the blocks of `range`; `dense` ones have an entry for each term.
    #[inline(always)]
    pub(super) fn for_each_block(
        &self,
        range: Range<usize>,
        dense: bool,
        mut visit: impl FnMut(&NewBlock),
    ) -> Result<()> {
        let Rows { design, response, offset, sizes } = &self.rows;
        let usable = self.rows.usable(false);
        let mut buffers = Block::new(design, dense);
        let [mut fillers, mut own_offsets, mut weights] = [[1.0; Block::ROWS]; 3];
        let mut size_buffers: SizeBuffers = [[0.0; Block::ROWS]; 3];
        let (mut own_responses, mut positions) = (Vec::new(), Vec::new());
        for range in parallel::pieces(range, Block::ROWS) {
            let rows = range.len();
            let dropped = usable.dropped(range.clone(), &mut fillers);
            let whole = Selection { range: range.clone(), positions: None };
            let entries = buffers.load(design, &whole);
            let offsets = offset.as_ref().map(|all| whole.read(all, &mut own_offsets));
            let responses =
                response.as_ref().map(|all| all.read_with(range.clone(), &mut own_responses));
            let fillers = &mut fillers[..rows];
            fillers.fill(0.0);
            for values in entries.iter().map(|entry| entry.values).chain(offsets) {
                mark(fillers, values, f64::NAN, |value| !value.is_finite());
            }
            if !sizes.is_empty() {
                // A dropped row may hold anything, so only the others are read and checked.
                positions.clear();
                positions.extend((0..rows as u16).filter(|&row| !dropped.contains(row.into())));
                let kept = Selection { range: range.clone(), positions: Some(&positions) };
                let precisions = sizes.read(&kept, &mut size_buffers)?.precisions;
                for (&row, &precision) in positions.iter().zip(precisions.unwrap_or_default()) {
                    weights[usize::from(row)] = precision;
                    if !precision.is_finite() {
                        // Infinity stands for a sigma of zero.
                        fillers[usize::from(row)] =
                            if precision.is_nan() { f64::NAN } else { NULL };
                    }
                }
            }
            dropped.for_each(|row| fillers[row] = NULL);
            visit(&NewBlock {
                groups: self.groups.map(|ids| &ids[range.clone()]),
                range,
                entries,
                is_sparse: !design.is_dense(),
                offsets: offsets.unwrap_or(&ZEROS[..rows]),
                weights: &weights[..rows],
                responses: responses.unwrap_or(&ZEROS[..rows]),
                fillers,
            });
        }
        Ok(())
    }
}

static ZEROS: [f64; Block::ROWS] = [0.0; Block::ROWS];

/// Sets to `filler` the entries of `fillers` whose value passes `test`.
#[inline(always)]
fn mark(fillers: &mut [f64], values: &[f64], filler: f64, test: impl Fn(f64) -> bool) {
    simd::stream(values, fillers, |value, own| if test(value) { filler } else { own });
}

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
                filler: self.fillers[row],
                index,
                group: self.groups.map_or(0, |ids| ids[row] as usize),
                terms: &matrix[row * step..][..p],
                offset: self.offsets[row],
                weight: self.weights[row],
                response: self.responses[row],
            });
        }
    }
}
