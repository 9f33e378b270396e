//! Sorts keys, and finds the runs of equal ones.

use std::ops::Range;

use super::Numbering;
use super::values::{ColumnValues, KeyValues};
use super::words::{Keys, Word, with_word};
use crate::Result;
use crate::columns::Column;

/// A list of keys in ascending order. Equal keys keep the order that they had.
pub struct Sorted {
    /// The places of the keys in the list.
    pub order: Vec<u32>,
    /// Where each run of equal keys starts in `order`, and then where the last one ends.
    pub bounds: Vec<usize>,
}

impl Sorted {
    /// Sorts exact words. Stretches that are already in order cost little.
    pub fn of_words<W: Word>(words: impl Iterator<Item = W>) -> Self {
        let mut pairs: Vec<(W, u32)> = words.zip(0..).collect();
        pairs.sort_by_key(|&(word, _)| word);
        let starts = (0..pairs.len()).filter(|&at| at == 0 || pairs[at].0 != pairs[at - 1].0);
        Self {
            bounds: starts.chain([pairs.len()]).collect(),
            order: pairs.iter().map(|&(_, place)| place).collect(),
        }
    }

    /// Sorts `count` keys by their first piece, then each tie by its next piece, and so on. That
    /// is several times faster than comparing strings.
    pub fn of_values(values: &KeyValues, count: usize) -> Self {
        let mut pairs: Vec<(Piece, u32)> = (0..count as u32).map(|at| ([0; 2], at)).collect();
        let mut starts_run = vec![false; count];
        let mut ties = vec![Tie { range: 0..count, column: 0, offset: 0 }];
        while let Some(Tie { range, column, offset }) = ties.pop() {
            let mut start = range.start;
            let tied = &mut pairs[range];
            let own = &values.columns[column];
            for (piece, place) in tied.iter_mut() {
                *piece = read_piece(own, *place as usize, offset);
            }
            tied.sort_unstable_by_key(|&([high, low], place)| (u128::join(low, high), place));
            for run in tied.chunk_by(|a, b| a.0 == b.0) {
                starts_run[start] = true;
                let range = start..start + run.len();
                start = range.end;
                let goes_on = matches!(own, ColumnValues::Text(_)) && run[0].0[1] as u8 == GOES_ON;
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

/// A number that sorts as part of a key does: its high half, and then its low half.
type Piece = [u64; 2];

/// A piece of text is this many bytes, padded with zeros, and then a byte that tells how it ends:
/// 0 for null, 1 plus its length if the text ends here, and otherwise [`GOES_ON`].
const PIECE_BYTES: usize = 15;
const GOES_ON: u8 = PIECE_BYTES as u8 + 2;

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
    [high, low]
}

/// Numbers the keys in ascending order.
pub fn distinct(columns: &[Column]) -> Result<Numbering> {
    let keys = Keys::new(columns)?;
    let rows = keys.rows();
    let Sorted { order, bounds } = if keys.is_exact() {
        with_word!(keys, W => {
            let mut words = vec![W::default(); rows];
            keys.pack(0..rows, &mut words, &mut vec![W::default(); rows]);
            Sorted::of_words(words.into_iter())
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
