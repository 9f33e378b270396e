//! The values of keys that are too long for a word, kept so that they can be compared.

use std::ops::Range;

use super::rows::Keys;
use super::word::Word;
use super::{UNKNOWN, text};
use crate::runtime::simd::{CACHE_BYTES, prefetch};

/// One key column, for some rows.
#[derive(Clone)]
pub enum ColumnValues<'a> {
    /// Numbers or short text, each as the word of this column alone.
    Words(Vec<u128>),
    /// Text of any length, borrowed from the column; `None` is null.
    Text(Vec<Option<&'a [u8]>>),
}

/// A list of keys, column by column.
#[derive(Clone)]
pub struct KeyValues<'a> {
    /// The values of each key column.
    pub columns: Vec<ColumnValues<'a>>,
}

impl<'a> KeyValues<'a> {
    /// An empty list for rows of `keys`.
    pub fn new(keys: &Keys) -> Self {
        let columns = keys.columns.iter().map(|column| {
            if column.has_long_text {
                ColumnValues::Text(Vec::new())
            } else {
                ColumnValues::Words(Vec::new())
            }
        });
        Self { columns: columns.collect() }
    }

    /// Replaces the list by the keys of `rows`.
    #[inline(always)]
    pub fn read(&mut self, keys: &Keys<'a>, rows: Range<usize>) {
        for (values, column) in self.columns.iter_mut().zip(&keys.columns) {
            match values {
                ColumnValues::Words(words) => {
                    words.resize(rows.len(), 0);
                    column.read_words(rows.clone(), words);
                }
                ColumnValues::Text(texts) => {
                    texts.resize(rows.len(), None);
                    column.read_text(rows.clone(), texts);
                }
            }
        }
    }

    /// Writes a hash of each key.
    #[inline(always)]
    pub fn hash<W: Word>(&self, out: &mut [W]) {
        let mix = |word: &mut W, hash: u64| {
            *word = W::truncate((word.split().0.rotate_left(23) ^ hash).into());
        };
        out.fill(W::default());
        for values in &self.columns {
            match values {
                ColumnValues::Words(words) => {
                    for (word, own) in out.iter_mut().zip(words) {
                        mix(word, own.hash());
                    }
                }
                ColumnValues::Text(texts) => {
                    for (word, own) in out.iter_mut().zip(texts) {
                        mix(word, text::hash(own.unwrap_or_default()));
                    }
                }
            }
        }
    }

    /// Appends the keys at `places` in `other`.
    pub fn extend(&mut self, other: &Self, places: Range<usize>) {
        for pair in self.columns.iter_mut().zip(&other.columns) {
            match pair {
                (ColumnValues::Words(own), ColumnValues::Words(new)) => {
                    own.extend(&new[places.clone()]);
                }
                (ColumnValues::Text(own), ColumnValues::Text(new)) => {
                    own.extend(&new[places.clone()]);
                }
                _ => unreachable!("both lists are of the same keys"),
            }
        }
    }

    /// Checks guesses: `ids[i]` claims to be the place in this list of the key at `place(i)` in
    /// `other`. A wrong one becomes [`UNKNOWN`].
    #[inline(always)]
    pub fn confirm(&self, ids: &mut [u32], other: &Self, place: impl Fn(usize) -> usize) {
        for pair in self.columns.iter().zip(&other.columns) {
            match pair {
                (ColumnValues::Words(own), ColumnValues::Words(new)) => {
                    confirm_column(own, ids, |known, index| *known == new[place(index)]);
                }
                (ColumnValues::Text(own), ColumnValues::Text(new)) => {
                    if size_of_val(&own[..]) > CACHE_BYTES / 4 {
                        prefetch_text(own, ids);
                    }
                    confirm_column(
                        own,
                        ids,
                        #[inline(always)]
                        |&known, index| match (known, new[place(index)]) {
                            (Some(known), Some(new)) => text::are_equal(known, new),
                            (known, new) => known.is_none() && new.is_none(),
                        },
                    );
                }
                _ => unreachable!("both lists are of the same keys"),
            }
        }
    }
}

#[inline(always)]
fn confirm_column<T>(known: &[T], ids: &mut [u32], is_right: impl Fn(&T, usize) -> bool) {
    for (index, id) in ids.iter_mut().enumerate() {
        match known.get(*id as usize) {
            Some(value) if is_right(value, index) => {}
            _ => *id = UNKNOWN,
        }
    }
}

/// Asks for the bytes of the `known` texts at `ids`. Reaching each takes two cache misses, and in a
/// loop of their own those of many rows overlap.
#[inline(always)]
fn prefetch_text(known: &[Option<&[u8]>], ids: &[u32]) {
    for &id in ids {
        if let Some(Some(text)) = known.get(id as usize) {
            prefetch(text, 0);
            prefetch(text, text.len().saturating_sub(1));
        }
    }
}
