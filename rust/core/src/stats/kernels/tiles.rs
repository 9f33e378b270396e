//! Cross-products of a dense batch that belongs to one group, with SIMD along the rows.

use pulp::{Simd, WithSimd};

use super::Batch;
use crate::design::{Block, Layout};
use crate::numeric::{DoubleDouble, Real, factor, sum_in_lanes};
use crate::runtime::simd::{convert, stream};

/// Columns are padded with zeros to whole vectors of the widest kind.
const LANES: usize = 8;

/// The centred columns of a batch, and the same times their weights.
pub struct Tiles {
    layout: Layout,
    buffer: Vec<f64>,
}

impl Tiles {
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

    /// Splits the batch's record into its origin, set from the first row it sees, and its sums.
    #[inline(always)]
    fn open<'a, T: Real>(
        &self,
        records: &'a mut [T],
        batch: &Batch,
    ) -> (impl Fn(usize) -> f64 + use<'a, T>, &'a mut [T]) {
        let stride = self.layout.stride();
        let record = &mut records[batch.ids[0] as usize * stride..][..stride];
        let (origin, sums) = record.split_at_mut(self.layout.terms);
        if self.layout.intercept && !batch.has_origins && sums[0].high() == 0.0 {
            convert(&batch.entries[1..], origin, |entry| T::from(entry.values[0]));
        }
        (move |column: usize| column.checked_sub(1).map_or(0.0, |index| origin[index].high()), sums)
    }

    #[inline(always)]
    pub fn add(&mut self, records: &mut [f64], batch: &Batch) {
        let (m, rows) = (self.layout.width(), batch.ids.len());
        let (origin_of, sums) = self.open(records, batch);
        let is_plain_mean = m == 2 && self.layout.intercept && batch.weights.is_none();
        let ([plain, weighted], stride) = self.split(rows);
        if is_plain_mean {
            let (centred, origin) = (&mut plain[..rows], origin_of(1));
            stream(batch.entries[1].values, centred, |value, _| value - origin);
            sums[0] += rows as f64;
            sums[1] += sum_in_lanes(centred, centred, |value, _| value);
            sums[2] += sum_in_lanes(centred, centred, |a, b| a * b);
            return;
        }
        for (column, entry) in batch.entries.iter().enumerate() {
            let (origin, own) = (origin_of(column), column * stride..(column + 1) * stride);
            let (centred, padding) = plain[own.clone()].split_at_mut(rows);
            stream(entry.values, centred, |value, _| value - origin);
            padding.fill(0.0);
            if let Some(weights) = batch.weights {
                let (products, padding) = weighted[own].split_at_mut(rows);
                for (product, (value, weight)) in
                    products.iter_mut().zip(centred.iter().zip(weights))
                {
                    *product = value * weight;
                }
                padding.fill(0.0);
            }
        }
        let left = if batch.weights.is_some() { &*weighted } else { &*plain };
        crate::runtime::simd::arch().dispatch(Products { m, stride, left, right: plain, sums });
    }

    #[inline(always)]
    pub fn add_precisely(&mut self, records: &mut [DoubleDouble], batch: &Batch) {
        let (m, rows) = (self.layout.width(), batch.ids.len());
        let (origin_of, sums) = self.open(records, batch);
        let ([high, low, left_high, left_low], stride) = self.split(rows);
        for (column, entry) in batch.entries.iter().enumerate() {
            let (origin, start) = (origin_of(column), column * stride);
            let mut parts =
                [&mut *high, low, left_high, left_low].map(|part| &mut part[start..][..stride]);
            parts.iter_mut().for_each(|part| part[rows..].fill(0.0));
            let [high, low, left_high, left_low] = parts.map(|part| &mut part[..rows]);
            for (row, &value) in entry.values[..rows].iter().enumerate() {
                let centred = DoubleDouble::sum(value, -origin);
                let left = batch.weights.map_or(centred, |all| centred * all[row].into());
                (high[row], low[row], left_high[row], left_low[row]) =
                    (centred.high, centred.low, left.high, left.low);
            }
        }
        for i in 0..m {
            for (sum, j) in sums[factor::row(m, i)].iter_mut().zip(i..) {
                let (left, right) = (i * stride..(i + 1) * stride - LANES, j * stride..);
                *sum = *sum
                    + precise_dot(
                        [&left_high[left.clone()], &left_low[left]],
                        [&high[right.clone()], &low[right]],
                    );
            }
        }
    }
}

/// A dot product of high and low parts (Ogita, Rump and Oishi 2005), lane by lane.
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

/// Adds the upper triangle of left' * right to `sums`.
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
                        sums[factor::diagonal(m, i) + j - i] += simd.reduce_sum_f64s(lanes);
                    }
                }
            }
        }
    }
}
