//! The one rule for which rows are used: a null in any column drops its row, and so does a weight
//! or count of zero. NaN does not: it marks the row's group.

use std::ops::Range;

use crate::Result;
use crate::columns::Column;
use crate::runtime::parallel;
use crate::runtime::simd::{self, BLOCK_ROWS};

/// The columns that decide whether a row is used.
pub struct Usable<'a> {
    with_nulls: Vec<&'a Column<'a>>,
    multipliers: Vec<&'a Column<'a>>,
}

/// A bit for each row of a block, set if the row is dropped; the first is the least significant.
#[derive(Default)]
pub struct Dropped([u64; BLOCK_ROWS / 64]);

impl Dropped {
    /// Whether no row is dropped.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    /// Whether the row at `position` in the block is dropped.
    #[inline(always)]
    pub fn contains(&self, position: usize) -> bool {
        self.0[position % BLOCK_ROWS / 64] >> (position % 64) & 1 == 1
    }

    /// Calls `visit` with the position of each dropped row.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        for (index, mut word) in self.0.into_iter().enumerate() {
            while word != 0 {
                visit(64 * index + word.trailing_zeros() as usize);
                word &= word - 1;
            }
        }
    }
}

impl<'a> Usable<'a> {
    /// `multipliers` are the weights and counts, and `others` all the other columns of a row.
    pub fn new(
        others: impl IntoIterator<Item = &'a Column<'a>>,
        multipliers: impl IntoIterator<Item = &'a Column<'a>>,
    ) -> Self {
        let multipliers: Vec<_> = multipliers.into_iter().collect();
        let mut with_nulls: Vec<_> = others.into_iter().collect();
        with_nulls.extend(&multipliers);
        with_nulls.retain(|column| column.has_nulls());
        Self { with_nulls, multipliers }
    }

    /// Whether any row might be dropped.
    pub fn may_drop(&self) -> bool {
        !self.with_nulls.is_empty() || !self.multipliers.is_empty()
    }

    /// The rows that are dropped among `rows`, which are at most a block. `buffer` is scratch.
    #[inline(always)]
    pub fn dropped(&self, rows: Range<usize>, buffer: &mut [f64; BLOCK_ROWS]) -> Dropped {
        let mut dropped = Dropped::default();
        for column in &self.with_nulls {
            column.for_each_null_word(rows.clone(), |start, nulls| {
                // These bits may straddle two words of the result.
                let index = start / 64;
                let spread = u128::from(nulls) << (start % 64);
                dropped.0[index] |= spread as u64;
                if let Some(next) = dropped.0.get_mut(index + 1) {
                    *next |= (spread >> 64) as u64;
                }
            });
        }
        for column in &self.multipliers {
            let values = match column.borrow(rows.clone()) {
                Some(values) => values,
                None => {
                    column.copy(rows.clone(), buffer);
                    &buffer[..rows.len()]
                }
            };
            for (word, values) in dropped.0.iter_mut().zip(values.chunks(64)) {
                *word |= simd::mask(values, |value| value == 0.0);
            }
        }
        dropped
    }

    /// An Arrow bitmap of the usable ones among the first `rows`; `None` if they all are.
    pub fn bitmap(&self, rows: usize) -> Result<Option<Vec<u8>>> {
        const BLOCK_BYTES: usize = BLOCK_ROWS / 8;
        if !self.may_drop() {
            return Ok(None);
        }
        let mut bytes = vec![0; rows.div_ceil(BLOCK_ROWS) * BLOCK_BYTES];
        let grain = parallel::grain(1).next_multiple_of(BLOCK_ROWS);
        let tasks = bytes.chunks_mut(grain / 8).zip(parallel::pieces(0..rows, grain));
        let are_whole = parallel::map(tasks.collect(), |(bytes, rows): (&mut [u8], _)| {
            let mut buffer = [0.0; BLOCK_ROWS];
            let mut is_whole = true;
            for (out, rows) in bytes.chunks_mut(BLOCK_BYTES).zip(parallel::pieces(rows, BLOCK_ROWS))
            {
                let dropped = simd::dispatch(
                    #[inline(always)]
                    || self.dropped(rows, &mut buffer),
                );
                is_whole &= dropped.is_empty();
                out.copy_from_slice(dropped.0.map(|word| (!word).to_le_bytes()).as_flattened());
            }
            Ok(is_whole)
        })?;
        Ok(are_whole.contains(&false).then_some(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Values;
    use crate::testing::{Random, Stored};

    #[test]
    fn nulls_and_zero_weights_drop_rows_at_any_chunk_and_bit_offset() {
        for (rows, chunk_rows) in
            [(700, 1), (1500, 57), (1500, 513), (parallel::grain(1) + 999, 100_003)]
        {
            let picks = |seed| Random::new(seed).integers(rows, 4).into_iter();
            let values: Vec<_> = picks(1).map(|pick| pick.checked_sub(1)).collect();
            let choices = [None, Some(-0.0), Some(f64::NAN), Some(2.0)];
            let weights: Vec<_> = picks(2).map(|pick| choices[pick as usize]).collect();
            let (stored_values, stored_weights) = (Stored::new(&values), Stored::new(&weights));
            let others = [stored_values.column(chunk_rows, Values::U64)];
            let multipliers = [stored_weights.column(chunk_rows + 2, Values::F64)];
            let usable = Usable::new(&others, &multipliers);
            let is_used = |row: usize| {
                values[row].is_some() && weights[row].is_some_and(|weight| weight != 0.0)
            };

            let bitmap = usable.bitmap(rows).unwrap().unwrap();
            assert!((0..rows).all(|row| (bitmap[row / 8] >> (row % 8) & 1 == 1) == is_used(row)));

            let mut dropped = Vec::new();
            usable
                .dropped(13..500, &mut [0.0; BLOCK_ROWS])
                .for_each(|position| dropped.push(13 + position));
            assert!((13..500).filter(|&row| !is_used(row)).eq(dropped));
        }
    }

    #[test]
    fn there_is_no_bitmap_when_every_row_is_used() {
        let ones = Stored::new(&[Some(1.0); 700]);
        let columns = [ones.column(300, Values::F64)];
        assert_eq!(Usable::new(&columns, &columns).bitmap(700), Ok(None));
    }
}
