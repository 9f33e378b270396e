//! Numbers keys, and finds them among known ones.

use std::ops::Range;

use super::UNKNOWN;
use super::merge::{Merged, merge};
use super::routes::Routes;
use super::rows::{KeyBlock, Keys};
use super::sample::KeySample;
use super::shard::Shard;
use super::table::KeyTable;
use super::word::{Word, with_word};
use crate::Result;
use crate::columns::Column;
use crate::runtime::parallel;
use crate::runtime::simd::{self, BLOCK_ROWS};

/// A number for each distinct key.
pub struct Numbering {
    /// The number of each row's key.
    pub ids: Vec<u32>,
    /// The first row that holds each number's key.
    pub first_rows: Vec<u64>,
}

/// Inserts the keys of `rows`, and calls `visit` with their ids, some at a time.
fn insert<W: Word>(table: &mut KeyTable<W>, rows: Range<usize>, mut visit: impl FnMut(&[u32])) {
    let mut routes = Routes::default();
    let mut start = rows.start;
    while start < rows.end {
        let taken = table.insert(start..rows.end.min(start + BLOCK_ROWS), &mut routes);
        visit(&routes.ids[..taken]);
        start += taken;
    }
}

/// An empty table of the size and kind that a sample of `keys` calls for.
fn table_for<'a, W: Word>(keys: &'a Keys) -> KeyTable<'a, W> {
    let rows = keys.rows();
    let sample = KeySample::<W>::new(keys, rows);
    let groups = sample.groups().min(rows / 4);
    let window = sample.window(Shard::default(), groups, rows);
    KeyTable::new(keys, Shard::default(), window, groups)
}

/// Inserts every key, and calls `visit` with the ids. It gives the first row of each.
fn insert_all(keys: &Keys, visit: impl FnMut(&[u32])) -> Vec<u64> {
    with_word!(keys, W => {
        let mut table = table_for::<W>(keys);
        insert(&mut table, 0..keys.rows(), visit);
        table.into_first_rows()
    })
}

/// Numbers keys in order of appearance, some rows at a time.
pub struct Numberer<'a>(Box<Extend<'a>>);

type Extend<'a> = dyn FnMut(Range<usize>, &mut Vec<u32>) -> usize + Send + 'a;

impl<'a> Numberer<'a> {
    /// One that has seen none of `keys`.
    pub fn new(keys: &'a Keys) -> Self {
        with_word!(keys, W => {
            let mut table = table_for::<W>(keys);
            Self(Box::new(move |rows, ids| {
                insert(&mut table, rows, |own| ids.extend(own));
                table.first_rows().len()
            }))
        })
    }

    /// Appends the number of each of `rows` to `ids`, and gives how many keys there are so far.
    pub fn extend(&mut self, rows: Range<usize>, ids: &mut Vec<u32>) -> usize {
        self.0(rows, ids)
    }
}

/// Numbers the keys in order of appearance.
pub fn number(columns: &[Column]) -> Result<Numbering> {
    let keys = Keys::new(columns)?;
    let mut ids = Vec::with_capacity(keys.rows());
    let first_rows = insert_all(&keys, |own| ids.extend(own));
    Ok(Numbering { ids, first_rows })
}

/// Numbers the keys in ascending order. Where most are repeats, it is faster than sorting them all.
pub fn rank(columns: &[Column]) -> Result<Numbering> {
    let keys = Keys::new(columns)?;
    let mut ids = Vec::with_capacity(keys.rows());
    let Merged { members, first_rows, .. } = with_word!(keys, W => {
        let mut table = table_for::<W>(&keys);
        insert(&mut table, 0..keys.rows(), |own| ids.extend(own));
        merge(&[table.finish()], 1)?
    });
    let mut ranks = vec![0; members.len()];
    for (member, rank) in members.iter().zip(0..) {
        ranks[member.group as usize] = rank;
    }
    ids.iter_mut().for_each(|id: &mut u32| *id = ranks[*id as usize]);
    Ok(Numbering { ids, first_rows })
}

/// The number of distinct keys.
pub fn count(keys: &Keys) -> usize {
    insert_all(keys, |_| ()).len()
}

/// Looks up the keys of the later rows among those of the first `known` rows. For each later row it
/// gives the first known row with the same key, or else `u32::MAX`.
pub fn find(columns: &[Column], known: usize) -> Result<Vec<u32>> {
    let keys = Keys::new(columns)?;
    with_word!(keys, W => find_by_word::<W>(&keys, known))
}

fn find_by_word<W: Word>(keys: &Keys, known: usize) -> Result<Vec<u32>> {
    let window = KeySample::<W>::evenly(keys, known).window(Shard::default(), known, keys.rows());
    let mut table = KeyTable::<W>::new(keys, Shard::default(), window, known);
    insert(&mut table, 0..known, |_| ());
    let first_rows = table.first_rows();

    let mut found = vec![0; keys.rows() - known];
    let grain = parallel::grain(4).next_multiple_of(BLOCK_ROWS);
    let tasks = found.chunks_mut(grain).zip(parallel::pieces(known..keys.rows(), grain));
    parallel::map(tasks.collect(), |(found, rows): (&mut [u32], _)| {
        let mut block = KeyBlock::new(keys);
        for (ids, rows) in found.chunks_mut(BLOCK_ROWS).zip(parallel::pieces(rows, BLOCK_ROWS)) {
            simd::dispatch(
                #[inline(always)]
                || {
                    block.read(keys, rows);
                    table.find(&block, ids);
                },
            );
            // If the known keys are all distinct, each id is its row already.
            if first_rows.len() < known {
                for id in ids {
                    *id = first_rows.get(*id as usize).map_or(UNKNOWN, |&row| row as u32);
                }
            }
        }
        Ok(())
    })?;
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Values;
    use crate::testing::{
        COLLIDING_TEXTS, Random, Stored, ids_by_appearance, long_texts, rows_by_key,
    };

    /// Checks `number` and `find` on `columns`, whose keys are equal where `numbers` are.
    fn check(columns: &[Column], numbers: &[u64]) {
        assert!(number(columns).unwrap().ids == ids_by_appearance(numbers));
        let known = numbers.len() / 6;
        let groups = rows_by_key(numbers);
        let mut expected = vec![UNKNOWN; numbers.len()];
        for rows in groups.iter().filter(|rows| rows[0] < known) {
            rows.iter().for_each(|&row| expected[row] = rows[0] as u32);
        }
        assert!(find(columns, known).unwrap() == expected[known..]);
        assert_eq!(count(&Keys::new(columns).unwrap()), groups.len());
    }

    #[test]
    fn keys_of_every_kind_are_numbered_and_found_as_a_map_would() {
        for (rows, groups) in [(0, 1), (1, 1), (3000, 700), (3000, 1 << 60), (80_000, 20_000)] {
            let numbers = Random::new(1).integers(rows, groups);
            let scattered: Vec<_> = numbers.iter().map(|number| number.reverse_bits()).collect();
            check(&[Values::U64(&numbers).into()], &numbers);
            check(&vec![Values::U64(&scattered).into(); 2], &numbers);
            check(&[long_texts(&numbers).text_column()], &numbers);
        }
    }

    #[test]
    fn null_and_texts_made_to_collide_are_keys_of_their_own() {
        let choices = [None, Some(""), Some(COLLIDING_TEXTS[0]), Some(COLLIDING_TEXTS[1])];
        let numbers = Random::new(1).integers(100, 4);
        let texts: Vec<_> = numbers.iter().map(|&pick| choices[pick as usize]).collect();
        check(&[Stored::texts(&texts).text_column()], &numbers);
    }
}
