//! A few hundred rows at a time, converted to `f64` in buffers that stay in cache.

use std::ops::Range;

use super::{Design, Term};
use crate::columns::Column;
use crate::runtime::simd::{self, convert};

/// Which design column an entry is in.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Fixed(usize),
    /// One column per row; [`Block::NOWHERE`] for a baseline level.
    Varying(&'a [u32]),
}

/// One entry of each row.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub values: &'a [f64],
    pub place: Place<'a>,
}

impl Entry<'_> {
    #[inline(always)]
    pub fn column(&self, row: usize) -> Option<usize> {
        match self.place {
            Place::Fixed(column) => Some(column),
            Place::Varying(columns) => {
                (columns[row] != Block::NOWHERE).then(|| columns[row] as usize)
            }
        }
    }
}

/// Some rows of a range: all of them, or those at `positions`.
#[derive(Clone)]
pub struct Selection<'a> {
    pub range: Range<usize>,
    pub positions: Option<&'a [u16]>,
}

impl Selection<'_> {
    pub fn count(&self) -> usize {
        self.positions.map_or(self.range.len(), <[u16]>::len)
    }

    /// The selected values of `column`, borrowed if possible and otherwise put in `buffer`.
    #[inline(always)]
    pub fn read<'a>(&self, column: &Column<'a>, buffer: &'a mut [f64]) -> &'a [f64] {
        match (column.borrow(self.range.clone()), self.positions) {
            (Some(values), None) => return values,
            (Some(values), Some(positions)) => convert(positions, buffer, |at| {
                simd::prefetch_next_block(values, at.into());
                values[usize::from(at)]
            }),
            (None, positions) => {
                column.copy(self.range.clone(), buffer);
                for (row, &at) in positions.unwrap_or_default().iter().enumerate() {
                    buffer[row] = buffer[at as usize];
                }
            }
        }
        &buffer[..self.count()]
    }
}

/// Buffers for the entries of a design.
pub struct Block {
    capacity: usize,
    /// Whether factors are spelled out as dummy columns, making every entry [`Place::Fixed`].
    dense: bool,
    ones: Vec<f64>,
    values: Vec<f64>,
    columns: Vec<u32>,
    /// For each factor, the column of each cell.
    tables: Vec<Vec<u32>>,
}

impl Block {
    pub const ROWS: usize = simd::BLOCK_ROWS;
    pub const NOWHERE: u32 = u32::MAX;

    pub fn new(design: &Design, dense: bool) -> Self {
        let capacity = design.rows.clamp(1, Self::ROWS);
        let table =
            |term: &Term| term.columns.iter().map(|own| own.unwrap_or(Self::NOWHERE)).collect();
        let tables: Vec<_> =
            design.terms.iter().filter(|term| term.cells.is_some()).map(table).collect();
        let factors = tables.len();
        let dummies = if dense && factors > 0 { design.layout.terms } else { 0 };
        Self {
            capacity,
            dense,
            ones: vec![1.0; capacity],
            values: vec![0.0; capacity * (design.terms.len() + dummies)],
            columns: vec![0; capacity * factors],
            tables,
        }
    }

    /// The entries of the selected rows; in column order if the block is dense.
    #[inline(always)]
    pub fn load<'a>(&'a mut self, design: &Design<'a>, selection: &Selection) -> Vec<Entry<'a>> {
        let count = selection.count();
        let ones = &self.ones[..count];
        let (buffers, dummies) = self.values.split_at_mut(self.capacity * design.terms.len());
        let mut column_buffers = self.columns.chunks_exact_mut(self.capacity).zip(&self.tables);
        let mut entries = Vec::with_capacity(design.entries() + 1);
        if design.layout.intercept {
            entries.push(Entry { values: ones, place: Place::Fixed(0) });
        }
        for (term, buffer) in design.terms.iter().zip(buffers.chunks_exact_mut(self.capacity)) {
            let place =
                match term.cells.as_ref().and_then(|cells| Some((cells, column_buffers.next()?))) {
                    None => Place::Fixed(term.columns[0].unwrap_or_default() as usize),
                    Some((cells, (columns, table))) => {
                        let cells = selection.read(cells, buffer);
                        // Adding 2^52 leaves a whole number in the low bits, faster than a cast.
                        let index_of = |cell: f64| (cell + (1u64 << 52) as f64).to_bits() as u32;
                        convert(cells, columns, index_of);
                        for column in &mut columns[..count] {
                            *column = *table.get(*column as usize).unwrap_or(&Self::NOWHERE);
                        }
                        Place::Varying(&columns[..count])
                    }
                };
            let values = match &term.values {
                Some(values) => selection.read(values, buffer),
                None => ones,
            };
            entries.push(Entry { values, place });
        }
        if !self.dense {
            return entries;
        }
        dummies.fill(0.0);
        let mut dense = vec![None; design.layout.terms];
        for entry in &entries {
            if let Place::Fixed(column) = entry.place {
                dense[column] = Some(entry.values);
                continue;
            }
            for (row, &value) in entry.values.iter().enumerate() {
                if let Some(column) = entry.column(row) {
                    dummies[column * self.capacity + row] = value;
                }
            }
        }
        let dummies = &*dummies;
        entries.clear();
        entries.extend(dense.into_iter().enumerate().map(|(column, values)| Entry {
            values: values.unwrap_or_else(|| &dummies[column * self.capacity..][..count]),
            place: Place::Fixed(column),
        }));
        entries
    }
}
