//! Cross-products of a dense block that belongs to one group, with SIMD along the rows.

use pulp::{Simd, WithSimd};

use super::RowBlock;
use crate::design::{Block, Layout};
use crate::numeric::{DoubleDouble, Real, sum_in_lanes, triangle};
use crate::runtime::simd::{arch, convert, update_prefetching};

/// Columns are padded with zeros to whole vectors of the widest kind.
const LANES: usize = 8;

/// Space for *tiles*: copies of a block, column by column, centred and perhaps weighted.
pub struct Tiles {
    layout: Layout,
    buffer: Vec<f64>,
}

impl Tiles {
    /// Space that grows when it is first used.
    pub fn new(layout: Layout) -> Self {
        Self { layout, buffer: Vec::new() }
    }

    /// `PARTS` aligned tiles for `rows` rows, and the distance between their columns.
    #[inline(always)]
    fn split<const PARTS: usize>(&mut self, rows: usize) -> ([&mut [f64]; PARTS], usize) {
        debug_assert!(rows <= Block::ROWS);
        // One spare vector keeps the columns from sharing cache sets.
        let stride = rows.next_multiple_of(LANES) + LANES;
        let size = self.layout.width() * stride;
        if self.buffer.len() < PARTS * size + LANES {
            self.buffer.resize(PARTS * size + LANES, 0.0);
        }
        let start = self.buffer.as_ptr().align_offset(64).min(LANES);
        let mut rest = &mut self.buffer[start..];
        (std::array::from_fn(|_| rest.split_off_mut(..size).unwrap_or_default()), stride)
    }

    /// Opens the block's record, whose origin is set from the first row that it sees. It gives a
    /// function from a column to its origin, and the sums.
    #[inline(always)]
    fn open<'a, T: Real>(
        &self,
        records: &'a mut [T],
        block: &RowBlock,
    ) -> (impl Fn(usize) -> f64 + use<'a, T>, &'a mut [T]) {
        let stride = self.layout.stride();
        let record = &mut records[block.ids[0] as usize * stride..][..stride];
        let (origin, sums) = record.split_at_mut(self.layout.terms);
        if self.layout.intercept && !block.has_origins && sums[0].high() == 0.0 {
            convert(&block.entries[1..], origin, |entry| T::from(entry.values[0]));
        }
        (move |column: usize| column.checked_sub(1).map_or(0.0, |index| origin[index].high()), sums)
    }

    /// Adds `block` to its group's record.
    #[inline(always)]
    pub fn add(&mut self, records: &mut [f64], block: &RowBlock) {
        let m = self.layout.width();
        let rows = block.ids.len();
        let (origin_of, sums) = self.open(records, block);
        let is_plain_mean = m == 2 && self.layout.intercept && block.weights.is_none();
        let ([plain, weighted], stride) = self.split(rows);
        if is_plain_mean {
            let centred = &mut plain[..rows];
            let origin = origin_of(1);
            update_prefetching(block.entries[1].values, centred, |value, _| value - origin);
            sums[0] += rows as f64;
            sums[1] += sum_in_lanes(centred, centred, |value, _| value);
            sums[2] += sum_in_lanes(centred, centred, |a, b| a * b);
            return;
        }
        for (column, entry) in block.entries.iter().enumerate() {
            let origin = origin_of(column);
            let own = column * stride..(column + 1) * stride;
            let (centred, padding) = plain[own.clone()].split_at_mut(rows);
            update_prefetching(entry.values, centred, |value, _| value - origin);
            padding.fill(0.0);
            if let Some(weights) = block.weights {
                let (products, padding) = weighted[own].split_at_mut(rows);
                for (product, (value, weight)) in
                    products.iter_mut().zip(centred.iter().zip(weights))
                {
                    *product = value * weight;
                }
                padding.fill(0.0);
            }
        }
        let left = if block.weights.is_some() { &*weighted } else { &*plain };
        arch().dispatch(Products { m, stride, left, right: plain, sums });
    }

    /// [`Self::add`] in double-double.
    #[inline(always)]
    pub fn add_precisely(&mut self, records: &mut [DoubleDouble], block: &RowBlock) {
        let m = self.layout.width();
        let rows = block.ids.len();
        let (origin_of, sums) = self.open(records, block);
        let ([high, low, left_high, left_low], stride) = self.split(rows);
        for (column, entry) in block.entries.iter().enumerate() {
            let origin = origin_of(column);
            let start = column * stride;
            let mut parts =
                [&mut *high, low, left_high, left_low].map(|part| &mut part[start..][..stride]);
            parts.iter_mut().for_each(|part| part[rows..].fill(0.0));
            let [high, low, left_high, left_low] = parts.map(|part| &mut part[..rows]);
            for (row, &value) in entry.values[..rows].iter().enumerate() {
                let centred = DoubleDouble::sum(value, -origin);
                let left = block.weights.map_or(centred, |all| centred * all[row].into());
                (high[row], low[row]) = (centred.high, centred.low);
                (left_high[row], left_low[row]) = (left.high, left.low);
            }
        }
        for i in 0..m {
            for (sum, j) in sums[triangle::row(m, i)].iter_mut().zip(i..) {
                let left = i * stride..(i + 1) * stride - LANES;
                let right = j * stride..;
                *sum = *sum
                    + precise_dot(
                        [&left_high[left.clone()], &left_low[left]],
                        [&high[right.clone()], &low[right]],
                    );
            }
        }
    }
}

/// The dot product of two vectors, each given as its high and its low parts, lane by lane (Ogita,
/// Rump and Oishi 2005).
#[inline(always)]
fn precise_dot(left: [&[f64]; 2], right: [&[f64]; 2]) -> DoubleDouble {
    let [left, right] = [left, right].map(|parts| {
        let [high, low] = parts.map(|part| part.as_chunks::<LANES>().0);
        high.iter().zip(low)
    });
    let (mut high, mut low) = ([0.0; LANES], [0.0; LANES]);
    for (a, b) in left.zip(right) {
        for lane in 0..LANES {
            let a = DoubleDouble::from_parts(a.0[lane], a.1[lane]);
            let product = a.loose_product(DoubleDouble::from_parts(b.0[lane], b.1[lane]));
            let sum = DoubleDouble::sum(high[lane], product.high);
            high[lane] = sum.high;
            low[lane] += sum.low + product.low;
        }
    }
    (0..LANES)
        .fold(DoubleDouble::default(), |sum, lane| sum + DoubleDouble::sum(high[lane], low[lane]))
}

/// Adds the upper half of left' * right to `sums`.
struct Products<'a> {
    m: usize,
    stride: usize,
    left: &'a [f64],
    right: &'a [f64],
    sums: &'a mut [f64],
}

impl WithSimd for Products<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.m {
            2 => self.in_squares::<S, 2>(simd),
            4 | 7.. if S::REGISTER_COUNT >= 32 => self.in_squares::<S, 4>(simd),
            _ => self.in_squares::<S, 3>(simd),
        }
    }
}

impl<'a> Products<'a> {
    /// Works in squares of `N` by `N` sums that stay in registers.
    #[inline(always)]
    fn in_squares<S: Simd, const N: usize>(self, simd: S) {
        let Self { m, stride, left, right, sums } = self;
        let length = (stride - LANES) / S::F64_LANES;
        // A square that overhangs the matrix repeats its last column.
        let column = |tile: &'a [f64], index: usize| {
            &S::as_simd_f64s(&tile[index.min(m - 1) * stride..]).0[..length]
        };
        for top in (0..m).step_by(N) {
            for first in (top..m).step_by(N) {
                let a: [_; N] = std::array::from_fn(|i| column(left, top + i));
                let b: [_; N] = std::array::from_fn(|j| column(right, first + j));
                let mut square = [[simd.splat_f64s(0.0); N]; N];
                for step in 0..length {
                    for i in 0..N {
                        for j in 0..N {
                            square[i][j] =
                                simd.mul_add_e_f64s(a[i][step], b[j][step], square[i][j]);
                        }
                    }
                }
                for (i, lanes) in (top..m).zip(square) {
                    for (j, lanes) in (first..m).zip(lanes).filter(|&(j, _)| j >= i) {
                        sums[triangle::diagonal(m, i) + j - i] += simd.reduce_sum_f64s(lanes);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::testing::{Shape, Table};

    #[test]
    fn both_precisions_match_a_plain_loop() {
        let widths = [0, 1, 3, 4, 7].map(Shape::numeric);
        for shape in Shape::examples().chain(widths) {
            for rows in [1, LANES + 1, Block::ROWS + 13] {
                let table = Table::new(shape, rows);
                let mut tiles = Tiles::new(table.layout());
                table.assert_sums(
                    1,
                    &table.sum_blocks(1, true, |sums, block| tiles.add(sums, block)),
                );
                table.assert_sums(
                    1,
                    &table.sum_blocks(1, true, |sums, block| tiles.add_precisely(sums, block)),
                );
            }
        }
    }

    #[test]
    fn products_without_simd_match_a_plain_loop() {
        let (m, stride) = (5, 2 * LANES);
        let tile: Vec<_> = (0..m * stride).map(|value| value as f64).collect();
        let mut sums = vec![0.0; triangle::size(m)];
        pulp::Arch::Scalar.dispatch(Products {
            m,
            stride,
            left: &tile,
            right: &tile,
            sums: &mut sums,
        });
        let product = |i: usize, j: usize| {
            crate::numeric::dot(&tile[i * stride..][..LANES], &tile[j * stride..])
        };
        assert!((0..m).flat_map(|i| (i..m).map(move |j| product(i, j))).eq(sums));
    }
}
