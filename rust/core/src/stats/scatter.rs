//! Cross-products a row at a time, each into the record of its own group.

use super::Layout;
use super::block::{Entry, Place};
use super::scan::Batch;
use crate::linalg::{Real, factor};
use crate::simd::{self, prefetch};

/// The widest model with a kernel of its own.
pub const MAX_UNROLLED: usize = 12;

/// Adds a dense batch whose first column is the intercept.
pub fn add_dense(records: &mut [f64], batch: &Batch) {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match batch.entries.len() {
                $($width => add_unrolled::<$width, { $width - 1 + factor::size($width) }>(records, batch),)*
                _ => unreachable!("wider models take the general kernel"),
            }
        };
    }
    by_width!(2 3 4 5 6 7 8 9 10 11 12);
}

fn add_unrolled<const M: usize, const STRIDE: usize>(records: &mut [f64], batch: &Batch) {
    if size_of_val(records) > simd::CACHE_BYTES {
        for &id in batch.ids {
            // A record that is not a power of two long may straddle one more cache line.
            let last = (!STRIDE.is_power_of_two()).then_some(STRIDE - 1);
            (0..STRIDE)
                .step_by(8)
                .chain(last)
                .for_each(|offset| prefetch(records, id as usize * STRIDE + offset));
        }
    }
    let records = records.as_chunks_mut::<STRIDE>().0;
    match batch.weights.map(|all| &all[..batch.ids.len()]) {
        None => simd::dispatch(
            #[inline(always)]
            || add_rows::<M, STRIDE>(records, batch, |_| 1.0),
        ),
        Some(all) => simd::dispatch(
            #[inline(always)]
            || add_rows::<M, STRIDE>(records, batch, |row| all[row]),
        ),
    }
}

#[inline(always)]
fn add_rows<const M: usize, const STRIDE: usize>(
    records: &mut [[f64; STRIDE]],
    batch: &Batch,
    weight_of: impl Fn(usize) -> f64,
) {
    let ids = batch.ids;
    let mut columns = [&[][..]; M];
    for (column, entry) in columns.iter_mut().zip(&batch.entries[..M]) {
        *column = &entry.values[..ids.len()];
    }
    for (row, &id) in ids.iter().enumerate() {
        let (origin, sums) = records[id as usize].split_at_mut(M - 1);
        let mut values = [1.0; M];
        (1..M).for_each(|column| values[column] = columns[column][row]);
        if sums[0].to_bits() == 0 {
            origin.copy_from_slice(&values[1..]);
        }
        (1..M).for_each(|column| values[column] -= origin[column - 1]);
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
///
/// It works an entry at a time, and then a pair of entries at a time, so that the inner loops are
/// short; each sum still gets its rows in order.
#[inline(always)]
pub fn add_sparse<T: Real>(layout: Layout, records: &mut [T], batch: &Batch) {
    let (m, stride, rows) = (layout.width(), layout.stride(), batch.ids.len());
    let starts: Vec<usize> = batch.ids.iter().map(|&id| id as usize * stride).collect();
    let shifted = |entry: &Entry| match entry.place {
        Place::Fixed(column @ 1..) if layout.intercept => Some(column - 1),
        _ => None,
    };
    // The intercept's own sum comes first, since it tells which rows are the first of their group.
    for (row, &start) in starts.iter().enumerate().filter(|_| layout.intercept) {
        if records[start + m - 1].high() == 0.0 {
            for (entry, origin) in
                batch.entries.iter().filter_map(|entry| Some((entry, shifted(entry)?)))
            {
                records[start + origin] = T::from(entry.values[row]);
            }
        }
        let total = &mut records[start + m - 1];
        *total = *total + T::from(batch.weights.map_or(1.0, |all| all[row]));
    }
    let mut centred = Vec::with_capacity(rows * batch.entries.len());
    for entry in batch.entries {
        let values = entry.values.iter().map(|&value| T::from(value));
        match shifted(entry) {
            Some(origin) => {
                centred.extend(values.zip(&starts).map(|(x, start)| x - records[start + origin]))
            }
            None => centred.extend(values),
        }
    }
    let entries = || batch.entries.iter().zip(centred.chunks_exact(rows));
    let (mut weighted, position) =
        (Vec::new(), |i: usize, j: usize| m - 1 + factor::diagonal(m, i.min(j)) + i.abs_diff(j));
    for (index, (first, mut left)) in entries().enumerate() {
        if let Some(weights) = batch.weights {
            weighted.clear();
            weighted.extend(left.iter().zip(weights).map(|(&x, &weight)| x * T::from(weight)));
            left = &weighted;
        }
        for (second, right) in entries().skip(index.max(usize::from(layout.intercept))) {
            let products = starts.iter().zip(left.iter().zip(right).map(|(&a, &b)| a * b));
            if let (Place::Fixed(i), Place::Fixed(j)) = (first.place, second.place) {
                let sums = &mut records[position(i, j)..];
                match batch.is_one_group {
                    true => {
                        sums[starts[0]] =
                            products.fold(sums[starts[0]], |sum, (_, product)| sum + product)
                    }
                    false => {
                        products.for_each(|(&start, product)| sums[start] = sums[start] + product)
                    }
                }
                continue;
            }
            for (row, (start, product)) in products.enumerate() {
                if let (Some(i), Some(j)) = (first.column(row), second.column(row)) {
                    let sum = &mut records[start + position(i, j)];
                    *sum = *sum + product;
                }
            }
        }
    }
}
