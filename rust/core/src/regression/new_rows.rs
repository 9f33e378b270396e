//! Rows put to a model after it is fitted, read a block at a time.

use std::ops::Range;

use super::Model;
use crate::column::Column;
use crate::domain::Domain;
use crate::linalg::add_scaled;
use crate::stats::{Block, Design, Entry, Selection};
use crate::table::{NULL, is_null};
use crate::{Error, Result, parallel};

pub struct NewRows<'a> {
    pub design: Design<'a>,
    /// Each row's group; the first when absent.
    pub groups: Option<&'a [u32]>,
    pub offset: Option<Column<'a>>,
    /// Precisions of new observations, with the name that errors give them.
    pub weights: Option<(String, Column<'a>)>,
}

/// A row with no null in it.
pub struct Row<'a> {
    pub index: usize,
    pub group: usize,
    pub terms: &'a [f64],
    pub offset: f64,
    pub weight: f64,
}

pub struct NewBlock<'a> {
    pub range: Range<usize>,
    groups: Option<&'a [u32]>,
    pub entries: Vec<Entry<'a>>,
    pub offsets: [f64; Block::ROWS],
    pub weights: [f64; Block::ROWS],
    /// The null or NaN that a row's answers must be, or else zero.
    pub fillers: [f64; Block::ROWS],
}

impl NewRows<'_> {
    pub(super) fn check(&self, model: &Model) -> Result<()> {
        let (rows, groups) = (self.design.rows(), model.stats.groups());
        let mut columns = self.offset.iter().chain(self.weights.iter().map(|(_, column)| column));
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
        for range in parallel::pieces(range, Block::ROWS) {
            let mut block = NewBlock {
                entries: buffers
                    .load(&self.design, &Selection { range: range.clone(), positions: None }),
                range: range.clone(),
                groups: self.groups,
                offsets: [0.0; Block::ROWS],
                weights: [1.0; Block::ROWS],
                fillers: [0.0; Block::ROWS],
            };
            let NewBlock { entries, offsets, weights, fillers, .. } = &mut block;
            if let Some(column) = &self.offset {
                offsets[..range.len()].copy_from_slice(&column.read(range.clone()));
            }
            if let Some((name, column)) = &self.weights {
                weights[..range.len()].copy_from_slice(&column.read(range.clone()));
                Domain::NonNegative.check(name, weights)?;
            }
            // Zero times a value is NaN unless the value is finite.
            for entry in entries {
                add_scaled(fillers, 0.0, entry.values);
            }
            for row in 0..Block::ROWS {
                let is_missing =
                    is_null(offsets[row]) | is_null(weights[row]) | (weights[row] == 0.0);
                let is_undefined =
                    (fillers[row] + 0.0 * offsets[row] + 0.0 * weights[row]).is_nan();
                fillers[row] = if is_missing {
                    NULL
                } else if is_undefined {
                    f64::NAN
                } else {
                    0.0
                };
            }
            for column in self.design.sources() {
                column.for_each_null(range.clone(), |row| fillers[row] = NULL);
            }
            visit(&block);
        }
        Ok(())
    }
}

impl NewBlock<'_> {
    /// Calls `visit` with each row of `p` terms, or with its filler.
    #[inline(always)]
    pub fn for_each_row(&self, p: usize, mut visit: impl FnMut(std::result::Result<Row, f64>)) {
        let mut matrix = vec![0.0; p * self.range.len()];
        for entry in &self.entries {
            for (row, (terms, &value)) in matrix.chunks_exact_mut(p).zip(entry.values).enumerate() {
                if let Some(column) = entry.column(row) {
                    terms[column] = value;
                }
            }
        }
        for row in 0..self.range.len().min(Block::ROWS) {
            let (index, terms) = (self.range.start + row, &matrix[row * p..][..p]);
            let group = self.groups.map_or(0, |ids| ids[index] as usize);
            visit(match self.fillers[row] {
                0.0 => Ok(Row {
                    index,
                    group,
                    terms,
                    offset: self.offsets[row],
                    weight: self.weights[row],
                }),
                filler => Err(filler),
            });
        }
    }
}
