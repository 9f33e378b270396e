//! Cross-products a row at a time, each into the record of its own group.

use super::Batch;
use crate::numeric::factor;
use crate::runtime::simd::{self, LOOKAHEAD, prefetch_next_block, prefetch_whole};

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
    let ahead = if size_of_val(records) > simd::CACHE_BYTES { ids } else { &[] };
    ahead.iter().take(LOOKAHEAD).for_each(|&id| prefetch_whole(records, id as usize));
    for (row, &id) in ids.iter().enumerate() {
        if let Some(&later) = ahead.get(row + LOOKAHEAD) {
            prefetch_whole(records, later as usize);
        }
        let (origin, sums) = records[id as usize].split_at_mut(M - 1);
        let mut values = [1.0; M];
        if M == 2 || row % 8 == 0 {
            (1..M).for_each(|column| prefetch_next_block(columns[column], row));
        }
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
