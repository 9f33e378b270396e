//! Cross-products of any block, in either precision, at a cost that grows with its nonzero entries.
//!
//! It works an entry at a time, and then a pair of entries at a time, so that the inner loops are
//! short and most can use SIMD.

use super::RowBlock;
use crate::design::{Block, Entry, Layout, Place};
use crate::numeric::{Real, sum_in_lanes, triangle};
use crate::runtime::simd::convert;

/// The place in a record of the origin from which `entry` is measured, if it has one.
#[inline(always)]
fn origin_of(layout: Layout, entry: &Entry) -> Option<usize> {
    match entry.place {
        Place::Fixed(column @ 1..) if layout.intercept => Some(column - 1),
        _ => None,
    }
}

/// The place in a record of the sum for columns `i` and `j`, or [`Block::NOWHERE`] if either is
/// that.
#[inline(always)]
fn position(m: usize, i: u32, j: u32) -> u32 {
    let (low, high) = (i.min(j), i.max(j));
    let row = m - 1 + triangle::diagonal(m, (low as usize).min(m));
    if high == Block::NOWHERE { high } else { row as u32 + (high - low) }
}

/// Makes `row` of the block the origin of a record.
#[inline(always)]
pub fn set_origin<T: Real>(layout: Layout, record: &mut [T], block: &RowBlock, row: usize) {
    for entry in block.entries {
        if let Some(origin) = origin_of(layout, entry) {
            record[origin] = T::from(entry.values[row]);
        }
    }
}

/// Sets the origin of each new group, and adds to the intercept's own sum, which tells what is new.
#[inline(always)]
fn open_groups<T: Real>(layout: Layout, records: &mut [T], block: &RowBlock, starts: &[usize]) {
    let weights = block.weights.unwrap_or(block.entries[0].values);
    for (row, &start) in starts.iter().enumerate() {
        if !block.has_origins && records[start + layout.terms].high() == 0.0 {
            set_origin(layout, &mut records[start..], block, row);
        }
        if !block.is_one_group {
            records[start + layout.terms] = records[start + layout.terms] + T::from(weights[row]);
        }
    }
}

/// Fills `centred` with each entry's values in turn, measured from the origins of their groups.
#[inline(always)]
fn centre<T: Real>(
    layout: Layout,
    records: &[T],
    block: &RowBlock,
    starts: &[usize],
    centred: &mut Vec<T>,
) {
    let rows = block.ids.len();
    centred.resize(rows * block.entries.len(), T::default());
    for (entry, out) in block.entries.iter().zip(centred.chunks_exact_mut(rows)) {
        match origin_of(layout, entry) {
            None => convert(entry.values, out, T::from),
            Some(origin) if block.is_one_group => {
                let origin = records[starts[0] + origin];
                convert(entry.values, out, |value| T::from(value) - origin);
            }
            Some(origin) => {
                for (out, (&value, start)) in out.iter_mut().zip(entry.values.iter().zip(starts)) {
                    *out = T::from(value) - records[start + origin];
                }
            }
        }
    }
}

/// Adds `block` to `records`, but for the products that `margins` takes, if it is given.
/// `centred` is scratch.
#[inline(always)]
pub fn add<T: Real>(
    layout: Layout,
    records: &mut [T],
    block: &RowBlock,
    centred: &mut Vec<T>,
    mut margins: Option<&mut Margins<T>>,
) {
    let m = layout.width();
    let stride = layout.stride();
    let rows = block.ids.len();
    let ids = if block.is_one_group { &block.ids[..1] } else { block.ids };
    // Where each row's record starts.
    let starts: &[usize] = &ids.iter().map(|&id| id as usize * stride).collect::<Vec<_>>();
    if layout.intercept {
        open_groups(layout, records, block, starts);
    }
    centre(layout, records, block, starts, centred);
    let entries = || block.entries.iter().zip(centred.chunks_exact(rows));
    let mut weighted = vec![T::default(); block.weights.map_or(0, <[f64]>::len)];
    let positions = &mut [0; Block::ROWS][..rows];
    for (index, (first, own)) in entries().enumerate() {
        let mut left = own;
        if let Some(weights) = block.weights {
            for (out, (&value, &weight)) in weighted.iter_mut().zip(left.iter().zip(weights)) {
                *out = value * T::from(weight);
            }
            left = &weighted;
        }
        if let (Some(margins), Place::Varying(columns)) = (&mut margins, first.place) {
            margins.add(m, columns, left, own, entries());
        }
        // The intercept's product with itself may have been added by `open_groups`.
        let added = usize::from(layout.intercept && !block.is_one_group);
        for (other, (second, right)) in entries().enumerate().skip(index.max(added)) {
            match (first.place, second.place) {
                (Place::Fixed(i), Place::Fixed(j)) if block.is_one_group => {
                    let sum = &mut records[starts[0] + position(m, i as u32, j as u32) as usize];
                    *sum = *sum + sum_in_lanes(left, right, |a, b| a * b);
                    continue;
                }
                (Place::Fixed(i), Place::Fixed(j)) => {
                    positions.fill(position(m, i as u32, j as u32))
                }
                // The margins have taken these two kinds of product.
                (Place::Varying(_), Place::Varying(_)) if margins.is_some() && other == index => {
                    continue;
                }
                (Place::Fixed(_), _) | (_, Place::Fixed(_)) if margins.is_some() => continue,
                (Place::Fixed(i), Place::Varying(others))
                | (Place::Varying(others), Place::Fixed(i)) => {
                    convert(others, positions, |j| position(m, i as u32, j));
                }
                (Place::Varying(columns), Place::Varying(others)) => {
                    for (out, (&i, &j)) in positions.iter_mut().zip(columns.iter().zip(others)) {
                        *out = position(m, i, j);
                    }
                }
            }
            let products = positions.iter().zip(left.iter().zip(right));
            if block.is_one_group {
                let record = &mut records[starts[0]..][..stride];
                for (&position, (&a, &b)) in products {
                    add_at(record, position, a * b);
                }
            } else {
                for (&start, (&position, (&a, &b))) in starts.iter().zip(products) {
                    add_at(&mut records[start..][..stride], position, a * b);
                }
            }
        }
    }
}

/// Adds `product` to the sum at `position`, unless that is [`Block::NOWHERE`].
#[inline(always)]
fn add_at<T: Real>(record: &mut [T], position: u32, product: T) {
    if let Some(sum) = record.get_mut(position as usize) {
        *sum = *sum + product;
    }
}

/// Each dummy column's products with itself and the fixed columns, when all rows are one group.
/// They are summed side by side, where a row touches one cache line, and join the record last.
#[derive(Default)]
pub struct Margins<T> {
    /// The design columns of the fixed entries.
    fixed: Vec<u32>,
    /// `m` sums for each four partners: one for each design column, and a last that collects the
    /// baseline levels and is ignored.
    sums: Vec<[T; 4]>,
    /// Scratch for the rows of one block.
    products: Vec<[T; 4]>,
}

impl<T: Real> Margins<T> {
    /// Adds the products of one varying entry, given its design `columns` and its `weighted`
    /// values, with itself (`own`) and with the fixed ones among `entries`.
    #[inline(always)]
    fn add<'a>(
        &mut self,
        m: usize,
        columns: &[u32],
        weighted: &[T],
        own: &'a [T],
        entries: impl Iterator<Item = (&'a Entry<'a>, &'a [T])>,
    ) where
        T: 'a,
    {
        let rows = columns.len();
        let mut partners = vec![own];
        self.fixed.clear();
        for (entry, centred) in entries {
            if let Place::Fixed(column) = entry.place {
                self.fixed.push(column as u32);
                partners.push(centred);
            }
        }
        self.sums.resize(partners.len().div_ceil(4) * m, [T::default(); 4]);
        self.products.resize(Block::ROWS, [T::default(); 4]);
        for (four, sums) in partners.chunks(4).zip(self.sums.chunks_exact_mut(m)) {
            let [a, b, c, d] = [0, 1, 2, 3].map(|lane| &four[lane.min(four.len() - 1)][..rows]);
            let products = &mut self.products[..rows];
            for (row, (out, &weighted)) in products.iter_mut().zip(weighted).enumerate() {
                *out = [weighted * a[row], weighted * b[row], weighted * c[row], weighted * d[row]];
            }
            for (&column, products) in columns.iter().zip(&*products) {
                let sum = &mut sums[(column as usize).min(m - 1)];
                *sum = [0, 1, 2, 3].map(|lane| sum[lane] + products[lane]);
            }
        }
    }

    /// Adds the margins to the one group's `record`.
    pub fn join(self, m: usize, record: &mut [T]) {
        for (four, sums) in self.sums.chunks_exact(m).enumerate() {
            for (sums, column) in sums[..m - 1].iter().zip(0..) {
                let partners = [&column].into_iter().chain(&self.fixed).skip(4 * four);
                for (&sum, &partner) in sums.iter().zip(partners) {
                    add_at(record, position(m, column, partner), sum);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::DoubleDouble;
    use crate::stats::testing::{Shape, Table};

    fn check<T: Real>(groups: u64, mut margins: Option<Margins<T>>, shape: Shape) {
        let table = Table::new(shape, 600);
        let layout = table.layout();
        let mut scratch = Vec::new();
        let mut records = table.sum_blocks(groups, false, |records, block| {
            add(layout, records, block, &mut scratch, margins.as_mut())
        });
        margins.unwrap_or_default().join(layout.width(), &mut records);
        table.assert_sums(groups, &records);
    }

    #[test]
    fn both_precisions_match_a_plain_loop() {
        for shape in Shape::examples() {
            for groups in [1, 5] {
                check::<f64>(groups, None, shape);
                check::<DoubleDouble>(groups, None, shape);
            }
        }
    }

    #[test]
    fn margins_match_a_plain_loop_for_any_number_of_partners() {
        for numeric in 0..7 {
            for (intercept, is_weighted) in [(true, false), (true, true), (false, false)] {
                let shape = Shape { intercept, numeric, factors: 2, levels: 4, is_weighted };
                check::<f64>(1, Some(Margins::default()), shape);
            }
        }
    }
}
