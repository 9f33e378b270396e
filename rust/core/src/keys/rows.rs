//! Each row's key as one word: the key itself where it fits, and otherwise a hash of it.

use std::ops::Range;

use super::column::KeyColumn;
use super::shard::Shard;
use super::values::KeyValues;
use super::word::Word;
use crate::columns::{Ahead, Column};
use crate::runtime::simd::BLOCK_ROWS;
use crate::{Error, Result};

/// The columns that together make each row's key.
pub struct Keys<'a> {
    pub(super) columns: Vec<KeyColumn<'a>>,
    /// The width of a whole key in bits, if a word can hold it.
    bits: Option<u32>,
    /// The column with the widest words.
    pub widest: &'a Column<'a>,
}

impl<'a> Keys<'a> {
    /// The keys that `columns` make. There must be at least one, and all of the same length.
    pub fn new(columns: &'a [Column<'a>]) -> Result<Self> {
        if columns.is_empty() || columns.iter().any(|column| column.rows() != columns[0].rows()) {
            return Err(Error::Size("the key columns differ in length"));
        }
        let is_alone = columns.len() == 1;
        let columns = columns.iter().map(|column| KeyColumn::new(column, is_alone));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let bits = columns.iter().map(|column| column.bits).sum();
        let fits = bits <= u128::BITS && !columns.iter().any(|column| column.has_long_text);
        let widest = columns.iter().max_by_key(|column| column.bits).expect("there is one").column;
        Ok(Self { columns, bits: fits.then_some(bits), widest })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.columns[0].column.rows()
    }

    /// Whether words are equal and ordered exactly as their keys are. If not, they are hashes.
    pub fn is_exact(&self) -> bool {
        self.bits.is_some()
    }

    /// Whether the words must be `u128` rather than `u64`.
    pub fn needs_wide_words(&self) -> bool {
        self.bits.is_some_and(|bits| bits > u64::BITS)
    }

    /// Writes the exact words of `rows` to `out`; `scratch` is as long.
    #[inline(always)]
    pub fn pack<W: Word>(&self, rows: Range<usize>, out: &mut [W], scratch: &mut [W]) {
        for (index, column) in self.columns.iter().enumerate() {
            column.read_words(rows.clone(), if index == 0 { &mut *out } else { &mut *scratch });
            // A shift that is known to pass the middle of a wide word, or not to, is much cheaper.
            let pairs = out.iter_mut().zip(&scratch[..rows.len()]);
            let bits = column.bits % u64::BITS;
            if index > 0 && column.bits < u64::BITS {
                pairs.for_each(|(word, &next)| *word = *word << bits | next);
            } else if index > 0 {
                pairs.for_each(|(word, &next)| *word = *word << (u64::BITS + bits) | next);
            }
        }
    }

    /// The words of scattered `rows`.
    pub fn words_at<W: Word>(&self, rows: impl Iterator<Item = usize>) -> Vec<W> {
        let mut block = KeyBlock::new(self);
        let rows: Vec<_> = rows.collect();
        let word = |(index, &row): (usize, &usize)| {
            if let Some(&later) = rows.get(index + 16) {
                self.columns.iter().for_each(|key| key.column.starting_at(later).fetch(0));
            }
            block.read(self, row..row + 1);
            block.words[0]
        };
        rows.iter().enumerate().map(word).collect()
    }
}

/// The keys of up to a block of consecutive rows.
pub struct KeyBlock<'a, W> {
    /// The first row.
    pub start: usize,
    count: usize,
    words: Vec<W>,
    /// Where [`Self::keep`] puts its words.
    pub scratch: Vec<W>,
    /// The keys themselves, which are read only if words are not exact.
    pub values: KeyValues<'a>,
    /// Later rows of the widest key column, for a loop over this block to prefetch.
    pub ahead: Ahead<'a>,
}

impl<'a, W: Word> KeyBlock<'a, W> {
    /// An empty block with room for rows of `keys`.
    pub fn new(keys: &Keys<'a>) -> Self {
        let words = vec![W::default(); keys.rows().min(BLOCK_ROWS)];
        let (values, ahead) = (KeyValues::new(keys), keys.widest.starting_at(0));
        Self { start: 0, count: 0, scratch: words.clone(), words, values, ahead }
    }

    /// Replaces the block by the keys of `rows`.
    #[inline(always)]
    pub fn read(&mut self, keys: &Keys<'a>, rows: Range<usize>) {
        self.start = rows.start;
        self.count = rows.len();
        self.ahead = keys.widest.ahead_of(&rows);
        if keys.is_exact() {
            keys.pack(rows, &mut self.words, &mut self.scratch);
        } else {
            self.values.read(keys, rows);
            self.values.hash(&mut self.words[..self.count]);
        }
    }

    /// The word of each row.
    #[inline(always)]
    pub fn words(&self) -> &[W] {
        &self.words[..self.count]
    }

    /// Copies the words in `shard` to the start of `scratch`, writes their positions, and gives their
    /// number. Every word is written, with no branch, and one outside is overwritten by the next.
    #[inline(always)]
    pub fn keep(&mut self, shard: Shard<W>, positions: &mut [u16; BLOCK_ROWS]) -> usize {
        let is_member = shard.membership();
        let (ahead, scratch) = (self.ahead, &mut self.scratch[..]);
        let mut count = 0;
        for (step, words) in self.words[..self.count].chunks(Ahead::STEP).enumerate() {
            ahead.fetch_wide(step);
            for (position, &word) in (step * Ahead::STEP..).zip(words) {
                scratch[count] = word;
                positions[count % BLOCK_ROWS] = position as u16;
                count += usize::from(is_member(word));
            }
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Values;

    #[test]
    fn columns_are_packed_into_as_few_bits_as_their_values_need() {
        let columns = [Values::I64(&[-5, -4, -5]).into(), Values::U32(&[100, 103, 107]).into()];
        let keys = Keys::new(&columns).unwrap();
        assert_eq!(keys.bits, Some(4));
        assert_eq!(keys.words_at::<u64>(0..3), [0b0_000, 0b1_011, 0b0_111]);
    }

    #[test]
    fn wider_keys_take_wide_words_and_then_hashes() {
        let columns = vec![Column::from(Values::U64(&[0, u64::MAX])); 3];
        for (count, is_exact, is_wide) in [(1, true, false), (2, true, true), (3, false, false)] {
            let keys = Keys::new(&columns[..count]).unwrap();
            assert_eq!((keys.is_exact(), keys.needs_wide_words()), (is_exact, is_wide));
        }
    }

    #[test]
    fn columns_of_different_lengths_are_refused() {
        assert!(Keys::new(&[Values::U8(&[1]).into(), Values::U8(&[1, 2]).into()]).is_err());
    }
}
