//! Numbers keys, and finds them among known ones.

use std::ops::Range;

use super::sample::Sample;
use super::table::{KeyTable, Routes, Share};
use super::words::{KeyBlock, Keys, Word, with_word};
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

/// Inserts every key, and calls `visit` with the ids. It gives the first row of each.
fn insert_all(keys: &Keys, visit: impl FnMut(&[u32])) -> Vec<u64> {
    let rows = keys.rows();
    with_word!(keys, W => {
        let sample = Sample::<W>::new(keys, rows);
        let groups = sample.groups().min(rows / 4);
        let window = sample.window(Share::default(), groups, rows);
        let mut table = KeyTable::<W>::new(keys, Share::default(), window, groups);
        insert(&mut table, 0..rows, visit);
        table.into_first_rows()
    })
}

/// Numbers the keys in order of appearance.
pub fn number(columns: &[Column]) -> Result<Numbering> {
    let keys = Keys::new(columns)?;
    let mut ids = Vec::with_capacity(keys.rows());
    let first_rows = insert_all(&keys, |own| ids.extend(own));
    Ok(Numbering { ids, first_rows })
}

/// The number of distinct keys.
pub fn count(keys: &Keys) -> usize {
    insert_all(keys, |_| ()).len()
}

/// For each row after the first `known`, the first of those with the same key, or else `u32::MAX`.
pub fn find(columns: &[Column], known: usize) -> Result<Vec<u32>> {
    let keys = Keys::new(columns)?;
    with_word!(keys, W => find_by_word::<W>(&keys, known))
}

fn find_by_word<W: Word>(keys: &Keys, known: usize) -> Result<Vec<u32>> {
    let window = Sample::<W>::evenly(keys, known).window(Share::default(), known, keys.rows());
    let mut table = KeyTable::<W>::new(keys, Share::default(), window, known);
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
            // Distinct keys are numbered by their rows already.
            if first_rows.len() < known {
                for id in ids {
                    *id = first_rows.get(*id as usize).map_or(u32::MAX, |&row| row as u32);
                }
            }
        }
        Ok(())
    })?;
    Ok(found)
}
