//! Sorts keys, and finds the runs of equal ones.

use std::ops::Range;

use super::Numbering;
use super::rows::Keys;
use super::values::{ColumnValues, KeyValues};
use super::word::{Word, with_word};
use crate::Result;
use crate::columns::Column;
use crate::runtime::parallel;
use crate::runtime::simd::BLOCK_ROWS;

/// A list of keys in ascending order. Equal keys keep the order that they had.
pub struct Sorted {
    /// The places of the keys in the list.
    pub order: Vec<u32>,
    /// Where each run of equal keys starts in `order`, and then where the last one ends.
    pub bounds: Vec<usize>,
}

impl Sorted {
    /// Sorts exact words. Stretches that are already in order cost little.
    pub fn of_words<W: Word>(words: &[W]) -> Result<Self> {
        let place_bits = usize::BITS - words.len().leading_zeros();
        let greatest: u128 = words.iter().max().map_or(0, |&word| word.into());
        let places = words.iter().zip(0u32..);
        // A word and its place sort fastest as one integer.
        if greatest.leading_zeros() >= place_bits {
            let packed = places.map(|(&word, place)| word.into() << place_bits | u128::from(place));
            let low_bits = (1 << place_bits) - 1;
            Self::of_items(packed.collect(), |item| (item >> place_bits, (item & low_bits) as u32))
        } else {
            Self::of_items(places.map(|(&word, place)| (word.into(), place)).collect(), |pair| pair)
        }
    }

    /// Sorts distinct `items`, each of which can be `split` into a word and a place.
    fn of_items<T: Copy + Ord + Send>(
        mut items: Vec<T>,
        split: impl Fn(T) -> (u128, u32),
    ) -> Result<Self> {
        const FEW_RUNS: usize = 64;
        let mut descents = items.windows(2).filter(|pair| pair[0] > pair[1]);
        if descents.nth(FEW_RUNS).is_some() {
            let size = items.len().div_ceil(parallel::threads()).max(parallel::grain(20));
            parallel::map(items.chunks_mut(size).collect(), |part| {
                part.sort_unstable();
                Ok(())
            })?;
        }
        // This sort finds the runs, and only merges them.
        items.sort();
        let word = |at: usize| split(items[at]).0;
        let mut bounds = Vec::with_capacity(items.len() + 1);
        bounds.extend((0..items.len()).filter(|&at| at == 0 || word(at) != word(at - 1)));
        bounds.push(items.len());
        Ok(Self { bounds, order: items.iter().map(|&item| split(item).1).collect() })
    }

    /// Sorts `count` keys by their first piece, then each tie by its next piece, and so on. That
    /// is several times faster than comparing strings.
    pub fn of_values(values: &KeyValues, count: usize) -> Self {
        let mut pairs: Vec<(Piece, u32)> =
            (0..count as u32).map(|at| (Piece::default(), at)).collect();
        let mut starts_run = vec![false; count];
        let mut ties = vec![Tie { range: 0..count, column: 0, offset: 0 }];
        while let Some(Tie { range, column, offset }) = ties.pop() {
            let mut start = range.start;
            let tied = &mut pairs[range];
            let own = &values.columns[column];
            for (piece, place) in tied.iter_mut() {
                *piece = read_piece(own, *place as usize, offset);
            }
            tied.sort_unstable_by_key(|&(Piece { high, low }, place)| {
                (u128::join(low, high), place)
            });
            for run in tied.chunk_by(|a, b| a.0 == b.0) {
                starts_run[start] = true;
                let range = start..start + run.len();
                start = range.end;
                let (piece, _) = run[0];
                let goes_on = matches!(own, ColumnValues::Text(_)) && piece.text_goes_on();
                if run.len() > 1 && goes_on {
                    ties.push(Tie { range, column, offset: offset + PIECE_BYTES });
                } else if run.len() > 1 && column + 1 < values.columns.len() {
                    ties.push(Tie { range, column: column + 1, offset: 0 });
                }
            }
        }
        Self {
            bounds: (0..count).filter(|&at| starts_run[at]).chain([count]).collect(),
            order: pairs.iter().map(|&(_, place)| place).collect(),
        }
    }
}

/// Keys that agree on every earlier column, and on `offset` bytes of this one.
struct Tie {
    range: Range<usize>,
    column: usize,
    offset: usize,
}

/// A 128-bit number that sorts as part of a key does. Halves need less padding than a `u128`.
#[derive(Clone, Copy, Default, PartialEq)]
struct Piece {
    high: u64,
    low: u64,
}

impl Piece {
    /// For a piece of text, whether more of the text follows it.
    fn text_goes_on(self) -> bool {
        self.low as u8 == GOES_ON
    }
}

/// A piece of text is this many bytes, padded with zeros, and then a byte that tells how it ends:
/// 0 for null, 1 plus its length if the text ends here, and otherwise [`GOES_ON`].
const PIECE_BYTES: usize = 15;
const GOES_ON: u8 = PIECE_BYTES as u8 + 2;

/// The piece of the key at `place` that starts `offset` bytes into this column.
fn read_piece(values: &ColumnValues, place: usize, offset: usize) -> Piece {
    let number = match values {
        ColumnValues::Words(words) => words[place],
        ColumnValues::Text(texts) => texts[place].map_or(0, |text| {
            let rest = &text[offset..];
            let length = rest.len().min(PIECE_BYTES);
            let mut bytes = [0; PIECE_BYTES + 1];
            bytes[..length].copy_from_slice(&rest[..length]);
            bytes[PIECE_BYTES] = if rest.len() > length { GOES_ON } else { length as u8 + 1 };
            u128::from_be_bytes(bytes)
        }),
    };
    let (low, high) = number.split();
    Piece { high, low }
}

/// Numbers the keys in ascending order.
pub fn distinct(columns: &[Column]) -> Result<Numbering> {
    let keys = Keys::new(columns)?;
    let rows = keys.rows();
    let Sorted { order, bounds } = if keys.is_exact() {
        with_word!(keys, W => {
            let mut words = vec![W::default(); rows];
            let mut scratch = [W::default(); BLOCK_ROWS];
            for rows in parallel::pieces(0..rows, BLOCK_ROWS) {
                keys.pack(rows.clone(), &mut words[rows], &mut scratch);
            }
            Sorted::of_words(&words)?
        })
    } else {
        let mut values = KeyValues::new(&keys);
        values.read(&keys, 0..rows);
        Sorted::of_values(&values, rows)
    };
    let mut ids = vec![0; rows];
    for (run, id) in bounds.windows(2).zip(0..) {
        for &row in &order[run[0]..run[1]] {
            ids[row as usize] = id;
        }
    }
    let first_rows = bounds.windows(2).map(|run| order[run[0]].into()).collect();
    Ok(Numbering { ids, first_rows })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Values;
    use crate::testing::{Random, Stored, rows_by_key};

    fn assert_ordered_as<K: Ord>(columns: &[Column], keys: &[K]) {
        let Numbering { ids, first_rows } = distinct(columns).unwrap();
        let groups = rows_by_key(keys);
        assert_eq!(first_rows.len(), groups.len());
        for (id, rows) in groups.iter().enumerate() {
            assert_eq!(first_rows[id], rows[0] as u64);
            assert!(rows.iter().all(|&row| ids[row] as usize == id));
        }
    }

    #[test]
    fn numbers_are_ordered_in_words_of_any_width_and_beyond() {
        let choices = [i64::MIN, -1, 0, i64::MAX];
        let values = [1, 2, 3].map(|seed| {
            let picks = Random::new(seed).integers(500, 4);
            picks.into_iter().map(|pick| choices[pick as usize]).collect::<Vec<_>>()
        });
        let columns = values.each_ref().map(|column| Column::from(Values::I64(column)));
        for count in 1..=3 {
            let key =
                |row: usize| values[..count].iter().map(|column| column[row]).collect::<Vec<_>>();
            assert_ordered_as(&columns[..count], &(0..500).map(key).collect::<Vec<_>>());
        }
    }

    #[test]
    fn long_texts_are_ordered_wherever_they_differ_or_end() {
        let endings = ["", "\0", "b", "é"];
        let text = |pick: u64| {
            (pick > 0).then(|| "a".repeat(pick as usize / 4) + endings[pick as usize % 4])
        };
        let texts: Vec<_> = Random::new(1).integers(3000, 200).into_iter().map(text).collect();
        let numbers = Random::new(2).integers(3000, 3);
        let stored = Stored::texts(&texts);
        let columns = [stored.text_column(), Values::U64(&numbers).into()];
        assert_ordered_as(&columns, &texts.iter().zip(&numbers).collect::<Vec<_>>());
    }
}
