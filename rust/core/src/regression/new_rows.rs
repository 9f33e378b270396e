//! Rows put to a model after it is fitted, read a block at a time.

use std::ops::Range;

use super::Model;
use crate::column::Column;
use crate::domain::Domain;
use crate::stats::{Block, Design, Entry, Selection};
use crate::table::{NULL, is_null};
use crate::{Error, Result, parallel, simd};

pub struct NewRows<'a> {
    pub design: Design<'a>,
    /// Each row's group; the first when absent.
    pub groups: Option<&'a [u32]>,
    pub offset: Option<Column<'a>>,
    /// Needed for residuals; a null here leaves the row's fitted value standing.
    pub response: Option<Column<'a>>,
    /// Precisions of new observations, with the name that errors give them.
    pub weights: Option<(String, Column<'a>)>,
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
        let (rows, groups) = (self.design.rows(), model.stats.groups());
        let weights = self.weights.iter().map(|(_, column)| column);
        let mut columns = self.offset.iter().chain(&self.response).chain(weights);
        let fits = self.design.layout() == model.stats.layout()
            && columns.all(|column| column.rows() == rows)
            && self.groups.map_or(groups > 0, |ids| {
                ids.len() == rows && ids.iter().all(|&id| (id as usize) < groups)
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
        let mut buffers = Block::new(&self.design, dense);
        let (ones, mut fillers) = ([1.0; Block::ROWS], [0.0; Block::ROWS]);
        let mut converted: [Vec<f64>; 3] = Default::default();
        for range in parallel::pieces(range, Block::ROWS) {
            let (rows, selection) =
                (range.len(), Selection { range: range.clone(), positions: None });
            let entries = buffers.load(&self.design, &selection);
            let [offsets, responses, weights] = &mut converted;
            let offsets = self.offset.as_ref().map(|all| all.read_with(range.clone(), offsets));
            let responses =
                self.response.as_ref().map(|all| all.read_with(range.clone(), responses));
            let weights = self.weights.as_ref().map(|(name, all)| {
                let weights = all.read_with(range.clone(), weights);
                Domain::NonNegative.check(name, weights).map(|()| weights)
            });
            let weights = weights.transpose()?;
            let fillers = &mut fillers[..rows];
            fillers.fill(0.0);
            let extras = || offsets.into_iter().chain(weights);
            for values in entries.iter().map(|entry| entry.values).chain(extras()) {
                mark(fillers, values, f64::NAN, |value| !value.is_finite());
            }
            for values in extras() {
                mark(fillers, values, NULL, is_null);
            }
            mark(fillers, weights.unwrap_or_default(), NULL, |weight| weight == 0.0);
            for column in self.design.sources() {
                column.for_each_null(range.clone(), |row| fillers[row] = NULL);
            }
            visit(&NewBlock {
                groups: self.groups.map(|ids| &ids[range.clone()]),
                range,
                entries,
                is_sparse: !self.design.is_dense(),
                offsets: offsets.unwrap_or(&ZEROS[..rows]),
                weights: weights.unwrap_or(&ones[..rows]),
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
