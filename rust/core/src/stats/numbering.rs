//! A number for each row's key, with no statistics.

use std::ops::Range;

use super::Block;
use super::index::{Index, Share};
use super::keys::{Keys, Word};
use super::sample::Sample;
use super::scan::{Router, Routes};
use crate::column::{Column, convert};
use crate::{Result, parallel};

/// Calls `visit` with the ids of `rows`, some at a time, and their place among those rows.
fn route<W: Word>(index: &mut Index<W>, rows: Range<usize>, mut visit: impl FnMut(usize, &[u32])) {
    let (mut start, mut routes) = (rows.start, Routes::default());
    while start < rows.end {
        let taken = index.route(start..rows.end.min(start + Block::ROWS), &mut routes);
        visit(start - rows.start, &routes.ids[..taken]);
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
        route(&mut index, 0..rows, |_, own| ids.extend(own));
        (ids, index.first_rows)
    }
    let (keys, rows) = (Keys::new(columns)?, columns.iter().map(Column::rows).min().unwrap_or(0));
    Ok(if keys.bits() <= 64 { number::<u64>(&keys, rows) } else { number::<u128>(&keys, rows) })
}

/// For each row after the first `known`, the first of those with the same key, or else `known`.
pub fn look_up(column: &Column, known: usize) -> Result<Vec<u32>> {
    fn find<W: Word>(keys: &Keys, known: usize, out: &mut [u32]) -> Result<()> {
        let (sample, all) = (Sample::<W>::whole(keys, known), Share::default());
        let size = parallel::grain(2).max(100 * known);
        let rows = parallel::pieces(known..known + out.len(), size);
        parallel::map(out.chunks_mut(size).zip(rows).collect(), |(out, rows): (&mut [u32], _)| {
            let mut index = Index::new(keys, all, sample.window(all, known, out.len()), known);
            route(&mut index, 0..known, |_, _| ());
            let firsts = index.first_rows.iter().map(|&row| row as u32);
            let firsts: Vec<u32> = firsts.chain([known as u32]).collect();
            route(&mut index, rows, |start, ids| {
                convert(ids, &mut out[start..], |id| firsts[(id as usize).min(firsts.len() - 1)]);
            });
            Ok(())
        })
        .map(drop)
    }
    let (keys, mut out) =
        (Keys::new(std::slice::from_ref(column))?, vec![0; column.rows() - known]);
    let find = if keys.bits() <= 64 { find::<u64> } else { find::<u128> };
    find(&keys, known, &mut out).map(|()| out)
}
