//! Cross-products a row at a time, each into the record of its own group.

use super::block::{Entry, Place};
use super::scan::Batch;
use crate::linalg::{Real, factor};
use crate::simd::prefetch;

/// The widest model with a kernel of its own.
pub const MAX_UNROLLED: usize = 12;

/// How many rows ahead a record is fetched.
const LOOKAHEAD: usize = 16;

/// Records of up to this many values stay in cache, and are not prefetched.
const CACHED: usize = 1 << 16;

/// Adds a dense batch whose first column is the intercept.
#[inline(always)]
pub fn add_dense(records: &mut [f64], batch: &Batch) {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match (batch.entries.len(), batch.weights) {
                $(
                    ($width, None) => add_unrolled::<$width>(records, batch, |_| 1.0),
                    ($width, Some(all)) => add_unrolled::<$width>(records, batch, |row| all[row]),
                )*
                _ => unreachable!("wider models take the general kernel"),
            }
        };
    }
    by_width!(2 3 4 5 6 7 8 9 10 11 12);
}

#[inline(always)]
fn add_unrolled<const M: usize>(
    records: &mut [f64],
    batch: &Batch,
    weight_of: impl Fn(usize) -> f64,
) {
    let stride = M - 1 + factor::size(M);
    let ids = batch.ids;
    let columns: [&[f64]; M] =
        std::array::from_fn(|column| &batch.entries[column].values[..ids.len()]);
    let is_large = records.len() > CACHED;
    for (row, &id) in ids.iter().enumerate() {
        if is_large && let Some(&later) = ids.get(row + LOOKAHEAD) {
            for line in (0..stride).step_by(8) {
                prefetch(records, later as usize * stride + line);
            }
        }
        let (origin, sums) = records[id as usize * stride..][..stride].split_at_mut(M - 1);
        let mut values = [1.0; M];
        let is_first = sums[0] == 0.0;
        for column in 1..M {
            let value = columns[column][row];
            if is_first {
                origin[column - 1] = value;
            }
            values[column] = value - origin[column - 1];
        }
        let weight = weight_of(row);
        let mut position = 0;
        for i in 0..M {
            let weighted = weight * values[i];
            for value in &values[i..] {
                sums[position] += weighted * value;
                position += 1;
            }
        }
    }
}

/// Adds any batch, in either precision, at a cost that grows with its nonzero entries alone.
#[inline(always)]
pub fn add_sparse<T: Real>(layout: super::Layout, records: &mut [T], batch: &Batch) {
    let (m, stride) = (layout.width(), layout.stride());
    let mut nonzero: Vec<(usize, T)> = Vec::with_capacity(batch.entries.len());
    for (row, &id) in batch.ids.iter().enumerate() {
        let (origin, sums) = records[id as usize * stride..][..stride].split_at_mut(m - 1);
        let is_first = sums[0].high() == 0.0;
        nonzero.clear();
        for entry @ Entry { values, place } in batch.entries {
            let Some(column) = entry.column(row) else { continue };
            let mut value = T::from(values[row]);
            if layout.intercept && matches!(place, Place::Fixed(1..)) {
                if is_first {
                    origin[column - 1] = value;
                }
                value = value - origin[column - 1];
            }
            nonzero.push((column, value));
        }
        let weight = batch.weights.map(|all| T::from(all[row]));
        for (index, &(i, left)) in nonzero.iter().enumerate() {
            let weighted = weight.map_or(left, |weight| weight * left);
            for &(j, right) in &nonzero[index..] {
                let sum = &mut sums[factor::diagonal(m, i.min(j)) + i.abs_diff(j)];
                *sum = *sum + weighted * right;
            }
        }
    }
}
