//! Sums a batch of rows into [`CrossProducts`].

use std::ops::Range;

use super::cells::{Cells, KeyLevels};
use super::grouping::Moments;
use super::products::{CrossProducts, Pair, Structure};
use crate::design::{Block, Design, Entry, Layout, Place, Rows, Selection, SizeBuffers};
use crate::numeric::{add_scaled, sum_in_lanes};
use crate::runtime::simd::{self, unrolled};
use crate::runtime::{cancel, parallel};
use crate::{Error, Result};

/// How many rows ahead a cell is fetched.
const LOOKAHEAD: usize = 16;

/// Rows of a multilevel model, all of them usable.
pub struct Batch<'a> {
    /// The fixed terms, the response and the sizes.
    pub rows: Rows<'a>,
    /// For each grouping, the columns of each of its terms.
    pub varying: Vec<Vec<Rows<'a>>>,
    /// For each key.
    pub keys: Vec<KeyLevels<'a>>,
}

/// Reads the varying columns of one grouping, a block of rows at a time.
pub(super) struct VaryingReader<'a> {
    terms: &'a [Rows<'a>],
    blocks: Vec<Block>,
    columns: usize,
    values: Vec<f64>,
}

impl<'a> VaryingReader<'a> {
    pub fn new(terms: &'a [Rows<'a>]) -> Self {
        let columns = terms.iter().map(|term| term.design.layout().terms).sum();
        let blocks = terms.iter().map(|term| Block::new(&term.design, true)).collect();
        Self { terms, blocks, columns, values: vec![0.0; columns * Block::ROWS] }
    }

    /// The values in `range`, row-major, each less its column's entry in `centres` if there is one.
    #[inline(always)]
    pub fn read(&mut self, range: Range<usize>, centres: &[f64]) -> &[f64] {
        let values = &mut self.values[..range.len() * self.columns];
        let selection = Selection { range, positions: None };
        let mut column = 0;
        for (term, block) in self.terms.iter().zip(&mut self.blocks) {
            for entry in block.load(&term.design, &selection) {
                let centre = centres.get(column).copied().unwrap_or_default();
                for (row, value) in values.chunks_exact_mut(self.columns).zip(entry.values) {
                    row[column] = value - centre;
                }
                column += 1;
            }
        }
        values
    }
}

impl Batch<'_> {
    fn blocks(&self) -> impl Iterator<Item = Selection<'static>> + use<> {
        let ranges = parallel::pieces(0..self.rows.design.rows(), Block::ROWS);
        ranges.map(|range| Selection { range, positions: None })
    }

    /// The cross-products of these rows, under a model of this `structure`.
    pub fn cross_products(&self, structure: Structure) -> Result<CrossProducts> {
        let height = self.rows.design.rows();
        let is_valid = |key: &KeyLevels| {
            key.ids.len() == height && key.ids.iter().all(|&id| (id as usize) < key.count)
        };
        if self.keys.len() != structure.keys() || !self.keys.iter().all(is_valid) {
            return Err(Error::Size("each row needs a level of each key"));
        }
        let (n, sigma_squares) = self.totals()?;
        let moments =
            parallel::map(self.varying.iter().collect(), |terms| Ok(self.moments(terms, n)))?;
        let centres_of = |(grouping, moments): (&super::Grouping, &Vec<Moments>)| {
            let anchors = grouping.anchors().into_iter().zip(moments);
            anchors.map(|(anchor, own)| anchor.map_or(0.0, |_| own.mean)).collect()
        };
        let centres: Vec<Vec<f64>> =
            structure.groupings.iter().zip(&moments).map(centres_of).collect();
        let tables =
            parallel::map(structure.pairs(), |pair| self.table(&structure, pair, &centres))?;
        let levels = self.keys.iter().map(|key| key.count).collect();
        Ok(CrossProducts { structure, levels, n, sigma_squares, moments, tables })
    }

    /// How many times each row of a block was observed.
    fn counts<'b>(&'b self, block: &Selection, buffer: &'b mut [f64; Block::ROWS]) -> &'b [f64] {
        match &self.rows.sizes.counts {
            Some(counts) => block.read(&counts.column, buffer),
            None => &[1.0; Block::ROWS][..block.count()],
        }
    }

    /// [`CrossProducts::n`] and [`CrossProducts::sigma_squares`].
    fn totals(&self) -> Result<(f64, f64)> {
        let (mut n, mut sigma_squares) = (0.0, 0.0);
        let [mut own_counts, mut own_sigmas] = [[0.0; Block::ROWS]; 2];
        for block in self.blocks() {
            let counts = self.counts(&block, &mut own_counts);
            n += sum_in_lanes(counts, counts, |count, _| count);
            if let Some(sigma) = &self.rows.sizes.sigma {
                let sigmas = block.read(&sigma.column, &mut own_sigmas);
                sigma_squares += counts
                    .iter()
                    .zip(sigmas)
                    .map(|(count, sigma)| count * sigma * sigma)
                    .sum::<f64>();
            }
        }
        Ok((n, if self.rows.sizes.sigma.is_some() { sigma_squares } else { n }))
    }

    /// Of each column of one grouping's `terms`, over `n` observations.
    fn moments(&self, terms: &[Rows], n: f64) -> Vec<Moments> {
        let of_term = |term: &Design| {
            let Layout { terms: columns, intercept } = term.layout();
            let mut moments = vec![Moments { mean: 1.0, squares: 0.0 }; columns];
            if n == 0.0 || columns == usize::from(intercept) {
                return moments;
            }
            let (mut buffers, mut own_counts) = (Block::new(term, true), [0.0; Block::ROWS]);
            let mut seen = 0.0;
            for block in self.blocks() {
                let counts = self.counts(&block, &mut own_counts);
                let added = sum_in_lanes(counts, counts, |count, _| count);
                for (entry, total) in
                    buffers.load(term, &block).iter().zip(&mut moments).skip(intercept.into())
                {
                    let (values, first) = (entry.values, entry.values[0]);
                    let mean = first
                        + sum_in_lanes(counts, values, |count, x| count * (x - first)) / added;
                    let squares =
                        sum_in_lanes(counts, values, |count, x| count * (x - mean) * (x - mean));
                    let (gap, share) = (mean - total.mean, added / (seen + added));
                    total.mean = if seen == 0.0 { mean } else { total.mean + share * gap };
                    total.squares += squares + seen * share * gap * gap;
                }
                seen += added;
            }
            moments
        };
        terms.iter().flat_map(|term| of_term(&term.design)).collect()
    }

    /// The table of a `pair`, with the varying columns measured from their `centres`.
    fn table(&self, structure: &Structure, pair: Pair, centres: &[Vec<f64>]) -> Result<Cells> {
        let keys: Vec<_> = structure.keys_of(pair).iter().map(|&key| self.keys[key]).collect();
        let (length, width) = (structure.row_length(pair), structure.width(pair));
        let (mut table, cells) = Cells::for_rows(&keys, width)?;
        let [mut left, mut right] =
            [pair.first, pair.second].map(|own| VaryingReader::new(&self.varying[own]));
        let (k, varying) = (left.columns, right.columns);
        let mut fixed = (pair.first == pair.second).then(|| FixedReader::new(&self.rows));
        let mut size_buffers: SizeBuffers = [[0.0; Block::ROWS]; 3];
        // For each row of a block, the values that each of the first grouping's columns multiplies.
        let mut factors = vec![0.0; length * Block::ROWS];

        for block in self.blocks() {
            cancel::check()?;
            let factors = &mut factors[..length * block.count()];
            let left = left.read(block.range.clone(), &centres[pair.first]);
            let right = if fixed.is_some() {
                left
            } else {
                right.read(block.range.clone(), &centres[pair.second])
            };
            for (row, values) in factors.chunks_exact_mut(length).zip(right.chunks_exact(varying)) {
                unrolled!(varying in [1 2] => row[..varying].copy_from_slice(&values[..varying]));
            }
            if let Some(fixed) = &mut fixed {
                fixed.read(&block, factors, length)?;
            }
            let sizes = self.rows.sizes.read(&block, &mut size_buffers)?;
            let (sums, cells) = (&mut table.sums[..], &cells[block.range.start..]);
            let has_count = fixed.is_some();
            simd::dispatch(
                #[inline(always)]
                || {
                    unrolled!(length in [1 3 4 5] => for (row, factors) in factors.chunks_exact(length).enumerate() {
                        if let Some(&later) = cells.get(row + LOOKAHEAD) {
                            (0..width.min(32)).step_by(7).for_each(|at| simd::prefetch(sums, later as usize * width + at));
                        }
                        let count = sizes.counts.map_or(1.0, |all| all[row]);
                        let weight = count * sizes.precisions.map_or(1.0, |all| all[row]);
                        let cell = &mut sums[cells[row] as usize * width..][..width];
                        for (column, value) in left[row * k..][..k].iter().enumerate() {
                            add_scaled(&mut cell[column * length..][..length], weight * value, factors);
                        }
                        if has_count {
                            cell[width - 1] += count;
                        }
                    })
                },
            );
        }
        if let Some(fixed) = fixed {
            for cell in table.sums.chunks_exact_mut(width) {
                cell.chunks_exact_mut(length)
                    .for_each(|row| fixed.restore_origin(&mut row[varying..]));
            }
        }
        Ok(table)
    }
}

/// Reads the fixed terms and the response. With an intercept they are measured from the first row,
/// so that a long sum loses nothing to a large offset.
struct FixedReader<'a> {
    rows: &'a Rows<'a>,
    block: Block,
    origin: Vec<f64>,
}

impl<'a> FixedReader<'a> {
    fn new(rows: &'a Rows<'a>) -> Self {
        let origin = vec![0.0; rows.design.layout().width()];
        Self { rows, block: Block::new(&rows.design, false), origin }
    }

    /// Writes them to the end of each row of `out`, whose rows are `length` long.
    fn read(&mut self, selection: &Selection, out: &mut [f64], length: usize) -> Result<()> {
        let design = &self.rows.design;
        let start = length - self.origin.len();
        let sets_origin = selection.range.start == 0 && design.layout().intercept;
        let mut buffer = [0.0; Block::ROWS];
        let responses = selection.read(self.rows.only_response()?, &mut buffer);
        let response = Entry { values: responses, place: Place::Fixed(design.layout().terms) };
        let entries = self.block.load(design, selection);
        if entries.len() < design.layout().terms
            || entries.iter().any(|own| matches!(own.place, Place::Varying(_)))
        {
            out.chunks_exact_mut(length).for_each(|row| row[start..].fill(0.0));
        }
        for entry in entries.iter().chain([&response]) {
            let rows = out.chunks_exact_mut(length).zip(entry.values);
            if let Place::Fixed(column) = entry.place {
                if sets_origin && column > 0 {
                    self.origin[column] = entry.values[0];
                }
                let origin = self.origin[column];
                rows.for_each(|(row, value)| row[start + column] = value - origin);
                continue;
            }
            for (index, (row, &value)) in rows.enumerate() {
                if let Some(column) = entry.column(index) {
                    row[start + column] = value;
                }
            }
        }
        if let Some(offset) = &self.rows.offset {
            for (row, offset) in
                out.chunks_exact_mut(length).zip(selection.read(offset, &mut buffer))
            {
                row[length - 1] -= offset;
            }
        }
        Ok(())
    }

    /// Turns sums of products with the columns as they were read into those with their own values.
    fn restore_origin(&self, sums: &mut [f64]) {
        let total = sums[0];
        add_scaled(sums, total, &self.origin);
    }
}
