//! Cross-products a row at a time, each into the record of its own group.

use super::RowBlock;
use crate::numeric::triangle;
use crate::runtime::simd::{self, LOOKAHEAD, prefetch_next_block, prefetch_whole};

/// The widest model with a kernel of its own.
pub const MAX_UNROLLED: usize = 12;

/// Adds a dense block whose first column is the intercept.
pub fn add_dense(records: &mut [f64], block: &RowBlock) {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match block.entries.len() {
                $($width => add_unrolled::<$width, { $width - 1 + triangle::size($width) }>(records, block),)*
                _ => unreachable!("wider models take the general kernel"),
            }
        };
    }
    by_width!(2 3 4 5 6 7 8 9 10 11 12);
}

/// [`add_dense`] for `M` columns, whose records are `STRIDE` long.
fn add_unrolled<const M: usize, const STRIDE: usize>(records: &mut [f64], block: &RowBlock) {
    let records = records.as_chunks_mut::<STRIDE>().0;
    match block.weights.map(|all| &all[..block.ids.len()]) {
        None => simd::dispatch(
            #[inline(always)]
            || add_rows::<M, STRIDE>(records, block, |_| 1.0),
        ),
        Some(all) => simd::dispatch(
            #[inline(always)]
            || add_rows::<M, STRIDE>(records, block, |row| all[row]),
        ),
    }
}

#[inline(always)]
fn add_rows<const M: usize, const STRIDE: usize>(
    records: &mut [[f64; STRIDE]],
    block: &RowBlock,
    weight_of: impl Fn(usize) -> f64,
) {
    let ids = block.ids;
    let mut columns = [&[][..]; M];
    for (column, entry) in columns.iter_mut().zip(&block.entries[..M]) {
        *column = &entry.values[..ids.len()];
    }
    // Records are prefetched only if they do not all fit in the cache.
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
        // A group with no weight yet takes this row as its origin.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::testing::{Shape, Table};

    #[test]
    fn every_width_matches_a_plain_loop() {
        for numeric in 0..=MAX_UNROLLED - 2 {
            for is_weighted in [false, true] {
                let table = Table::new(Shape { is_weighted, ..Shape::numeric(numeric) }, 600);
                table.assert_sums(5, &table.sum_blocks(5, true, add_dense));
            }
        }
    }

    #[test]
    fn records_too_many_for_the_cache_match_a_plain_loop() {
        let table = Table::new(Shape::numeric(1), 20_000);
        let records = table.sum_blocks(10_000, true, add_dense);
        assert!(size_of_val(&records[..]) > simd::CACHE_BYTES);
        table.assert_sums(10_000, &records);
    }
}
