//! A few hundred rows at a time, converted to `f64` in buffers that stay in cache.

use std::ops::Range;

use super::{Design, Term};
use crate::columns::Column;
use crate::runtime::simd::{self, convert};

/// Which design column an entry is in.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// The same column in every row.
    Fixed(usize),
    /// One column per row; [`Block::NOWHERE`] for a baseline level.
    Varying(&'a [u32]),
}

/// What one term puts in each row of a block: a value, and the design column that it is in.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// The value in each row.
    pub values: &'a [f64],
    /// The column of each value.
    pub place: Place<'a>,
}

impl Entry<'_> {
    /// The design column that `row` has its value in; `None` for a baseline level.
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
    /// At most a block of rows.
    pub range: Range<usize>,
    /// In ascending order, counted from the start of `range`.
    pub positions: Option<&'a [u16]>,
}

impl Selection<'_> {
    /// The number of rows selected.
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
    /// The most rows that it holds.
    capacity: usize,
    /// Whether factors are spelled out as dummy columns, making every entry [`Place::Fixed`].
    dense: bool,
    ones: Vec<f64>,
    /// `capacity` values for each term, and then for each column if dummies are spelled out.
    values: Vec<f64>,
    /// For each factor, `capacity` design columns.
    columns: Vec<u32>,
    /// For each factor, the design column of each cell.
    cell_columns: Vec<Vec<u32>>,
}

impl Block {
    /// The most rows in a block.
    pub const ROWS: usize = simd::BLOCK_ROWS;
    /// Stands for the column of a cell that has none. Unlike an `Option`, it suits SIMD.
    pub const NOWHERE: u32 = u32::MAX;

    /// Buffers for `design`. If `dense`, each dummy column is an entry of its own.
    pub fn new(design: &Design, dense: bool) -> Self {
        let capacity = design.rows.clamp(1, Self::ROWS);
        let columns_of =
            |term: &Term| term.columns.iter().map(|own| own.unwrap_or(Self::NOWHERE)).collect();
        let cell_columns: Vec<_> =
            design.terms.iter().filter(|term| term.cells.is_some()).map(columns_of).collect();
        let factors = cell_columns.len();
        let dummies = if dense && factors > 0 { design.layout.terms } else { 0 };
        Self {
            capacity,
            dense,
            ones: vec![1.0; capacity],
            values: vec![0.0; capacity * (design.terms.len() + dummies)],
            columns: vec![0; capacity * factors],
            cell_columns,
        }
    }

    /// The entries of the selected rows; in column order if the block is dense.
    #[inline(always)]
    pub fn load<'a>(&'a mut self, design: &Design<'a>, selection: &Selection) -> Vec<Entry<'a>> {
        let count = selection.count();
        let ones = &self.ones[..count];
        let (buffers, dummies) = self.values.split_at_mut(self.capacity * design.terms.len());
        let mut column_buffers =
            self.columns.chunks_exact_mut(self.capacity).zip(&self.cell_columns);
        let mut entries = Vec::with_capacity(design.entries() + 1);
        if design.layout.intercept {
            entries.push(Entry { values: ones, place: Place::Fixed(0) });
        }
        for (term, buffer) in design.terms.iter().zip(buffers.chunks_exact_mut(self.capacity)) {
            let factor =
                term.cells.as_ref().and_then(|cells| Some((cells, column_buffers.next()?)));
            let place = match factor {
                None => Place::Fixed(term.columns[0].unwrap_or_default() as usize),
                Some((cells, (columns, column_of_cell))) => {
                    let cells = selection.read(cells, buffer);
                    // Adding 2^52 leaves a whole number in the low bits, faster than a cast.
                    let index_of = |cell: f64| (cell + (1u64 << 52) as f64).to_bits() as u32;
                    convert(cells, columns, index_of);
                    for column in &mut columns[..count] {
                        *column = *column_of_cell.get(*column as usize).unwrap_or(&Self::NOWHERE);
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
        // Each factor is spread over its dummy columns.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Values;
    use crate::design::Layout;
    use crate::testing::{Random, Stored};

    #[test]
    fn entries_spell_out_the_selected_rows() {
        let numbers = Random::new(1).normals(1000);
        let cells = Random::new(2).integers(1000, 3);
        let chunked = Stored::new(&cells.iter().copied().map(Some).collect::<Vec<_>>());
        let slopes = Term {
            values: Some(Values::F64(&numbers).into()),
            cells: Some(chunked.column(77, Values::U64)),
            columns: vec![None, Some(3), Some(1)],
        };
        let terms = vec![slopes, Term::numeric(Values::U64(&cells).into(), 2)];
        let design = Design::new(Layout { terms: 4, intercept: true }, 1000, terms).unwrap();
        for dense in [false, true] {
            let mut block = Block::new(&design, dense);
            for positions in [None, Some(&[0, 3, 4, 200, 511][..])] {
                let selection = Selection { range: 300..300 + Block::ROWS, positions };
                let entries = block.load(&design, &selection);
                assert_eq!(entries.len(), if dense { 4 } else { 3 });
                for index in 0..selection.count() {
                    let mut found = [0.0; 4];
                    for entry in &entries {
                        if let Some(column) = entry.column(index) {
                            found[column] += entry.values[index];
                        }
                    }
                    let row = 300 + positions.map_or(index, |all| all[index].into());
                    let slope = |cell| if cells[row] == cell { numbers[row] } else { 0.0 };
                    assert_eq!(found, [1.0, slope(2), cells[row] as f64, slope(1)]);
                }
            }
        }
    }
}
