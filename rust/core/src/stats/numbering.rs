//! A number for each row's key, with no statistics.

use std::ops::Range;

use super::Block;
use super::index::{Index, Share};
use super::keys::{Keys, Word};
use super::sample::Sample;
use super::scan::{Router, Routes};
use crate::column::Column;
use crate::{Result, parallel};

/// Calls `visit` with the ids of `rows`, some at a time.
fn route<W: Word>(index: &mut Index<W>, rows: Range<usize>, mut visit: impl FnMut(&[u32])) {
    let (mut start, mut routes) = (rows.start, Routes::default());
    while start < rows.end {
        let taken = index.route(start..rows.end.min(start + Block::ROWS), &mut routes);
        visit(&routes.ids[..taken]);
        start += taken;
    }
}

/// Each row's group, numbered in order of appearance, and the first row of each group.
pub fn number_groups(columns: &[Column]) -> Result<(Vec<u32>, Vec<u64>)> {
    fn number<W: Word>(keys: &Keys, rows: usize) -> (Vec<u32>, Vec<u64>) {
        let (sample, all) = (Sample::<W>::new(keys, rows), Share::default());
        let groups = sample.groups().min(rows / 4);
        let mut index = Index::new(keys, all, sample.window(all, groups, rows), groups);
        let mut ids = Vec::with_capacity(rows);
        route(&mut index, 0..rows, |own| ids.extend(own));
        (ids, index.first_rows)
    }
    let (keys, rows) = (Keys::new(columns)?, columns.iter().map(Column::rows).min().unwrap_or(0));
    Ok(if keys.bits() <= 64 { number::<u64>(&keys, rows) } else { number::<u128>(&keys, rows) })
}

/// For each row after the first `known`, the first of those with the same key, or else `known`.
/// The answer comes in pieces.
pub fn look_up(column: &Column, known: usize) -> Result<Vec<Vec<u32>>> {
    fn find<W: Word>(keys: &Keys, rows: Range<usize>) -> Result<Vec<Vec<u32>>> {
        let (known, all) = (rows.start, Share::default());
        let sample = Sample::<W>::whole(keys, known);
        let tasks = parallel::pieces(rows, parallel::grain(8).max(100 * known));
        parallel::map(tasks.collect(), |rows: Range<usize>| {
            let mut index = Index::new(keys, all, sample.window(all, known, rows.len()), known);
            route(&mut index, 0..known, |_| ());
            let firsts = index.first_rows.iter().map(|&row| row as u32);
            let firsts: Vec<u32> = firsts.chain([known as u32]).collect();
            let (mut found, last) = (Vec::with_capacity(rows.len()), firsts.len() - 1);
            route(&mut index, rows, |ids| {
                found.extend(ids.iter().map(|&id| firsts[last.min(id as usize)]));
            });
            Ok(found)
        })
    }
    let (keys, rows) = (Keys::new(std::slice::from_ref(column))?, known..column.rows());
    if keys.bits() <= 64 { find::<u64>(&keys, rows) } else { find::<u128>(&keys, rows) }
}
