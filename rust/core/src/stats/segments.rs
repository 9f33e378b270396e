//! Groups that are runs of rows: the lists of an aggregation, and keys that are already in order.

use std::borrow::Cow;
use std::ops::Range;

use super::keys::{Keys, Word};
use super::scan::{Kernel, LONG_RUN, Router, Routes, scan};
use super::{Block, Member, Rows, Stats};
use crate::{Error, Result, parallel, simd};

/// The boundaries of the runs of equal keys, if the keys ascend.
///
/// Every key is read. Polars' flag for sorted columns would spare that, but anyone can set it.
pub fn ascending_runs<W: Word>(keys: &Keys, rows: usize) -> Result<Option<Vec<usize>>> {
    if !(0..rows).step_by(rows.div_ceil(64)).map(|row| keys.word::<W>(row)).is_sorted() {
        return Ok(None);
    }
    let tasks = parallel::pieces(1..rows, parallel::grain(1)).collect();
    let parts = parallel::map(tasks, |own| {
        Ok(simd::dispatch(
            #[inline(always)]
            || run_starts::<W>(keys, own),
        ))
    })?;
    let all = [Some(vec![0])].into_iter().chain(parts).chain([Some(vec![rows])]);
    Ok(all.collect::<Option<Vec<_>>>().map(|parts| parts.concat()))
}

/// The rows whose key is above the one before; `None` as soon as one is below it.
#[inline(always)]
fn run_starts<W: Word>(keys: &Keys, rows: Range<usize>) -> Option<Vec<usize>> {
    let [mut words, mut scratch] = [[W::default(); Block::ROWS + 1]; 2];
    let mut starts = Vec::new();
    for own in parallel::pieces(rows, Block::ROWS) {
        keys.read(own.start - 1..own.end, &mut words, &mut scratch);
        for (start, after) in own.clone().step_by(64).zip(words[1..=own.len()].chunks(64)) {
            let before = &words[start - own.start..];
            let mut is_level = true;
            for &word in after {
                is_level &= word == before[0];
            }
            if is_level {
                continue;
            }
            let mut changes = 0u64;
            for (offset, (word, before)) in after.iter().zip(before).enumerate() {
                changes |= u64::from(word != before) << (offset % 64);
            }
            while changes != 0 {
                let offset = changes.trailing_zeros() as usize;
                if after[offset] < before[offset] {
                    return None;
                }
                starts.push(start + offset);
                changes &= changes - 1;
            }
        }
    }
    Some(starts)
}

/// The groups between consecutive boundaries.
struct Segments<'a>(&'a [usize]);

impl Router for Segments<'_> {
    fn route(&mut self, rows: Range<usize>, routes: &mut Routes) -> usize {
        let first = self.0.partition_point(|&start| start <= rows.start) - 1;
        let is_long = |id: usize| self.0[id + 1] - self.0[id] >= LONG_RUN;
        routes.is_one_group = is_long(first) || self.0[first + 1] >= rows.end;
        if routes.is_one_group {
            routes.count = self.0[first + 1].min(rows.end) - rows.start;
            routes.ids.fill(first as u32);
            return routes.count;
        }
        // Each start is marked, and then carried down its rows.
        routes.ids.fill(0);
        let mut next = first + 1;
        while self.0[next] < rows.end && !is_long(next) {
            routes.ids[self.0[next] - rows.start] = next as u32;
            next += 1;
        }
        routes.count = self.0[next].min(rows.end) - rows.start;
        let mut current = first as u32;
        for id in &mut routes.ids[..routes.count] {
            current = current.max(*id);
            *id = current;
        }
        routes.count
    }

    fn groups(&self) -> usize {
        self.0.len() - 1
    }

    fn is_ungrouped(&self) -> bool {
        self.groups() == 1
    }
}

impl Stats {
    /// One group for each run of rows between consecutive `bounds`.
    pub fn by_segment(rows: &Rows, bounds: &[usize]) -> Result<Self> {
        if !bounds.is_sorted() || bounds.last().is_none_or(|&end| end > rows.design.rows) {
            return Err(Error::Size("the segments do not fit the rows"));
        }
        let (groups, m) = (bounds.len() - 1, rows.design.layout.width());
        let size = (parallel::grain(1) + 10 * m.pow(3)) / Kernel::choose(rows, false).cost(rows);
        // A task is a first group and boundaries: whole groups, or a piece of one that is too long.
        let (mut tasks, mut first) = (Vec::<(usize, Cow<[usize]>)>::new(), 0);
        while first < groups {
            let reach = &bounds[first..=groups.min(first + parallel::grain(m.pow(3)))];
            let whole = reach.partition_point(|&end| end <= reach[0] + size) - 1;
            if whole > 0 {
                tasks.push((first, reach[..=whole].into()));
            } else {
                let pieces = parallel::pieces(reach[0]..reach[1], size.max(rows.design.rows / 64));
                tasks.extend(pieces.map(|own| (first, vec![own.start, own.end].into())));
            }
            first += whole.max(1);
        }
        let (mut members, mut ends) = (Vec::with_capacity(groups), vec![0; groups + 1]);
        for ((first, own), part) in tasks.iter().zip(0..) {
            for group in 0..own.len() - 1 {
                members.push(Member { part, group: group as u32 });
                ends[first + group + 1] = members.len();
            }
        }
        if tasks.is_empty() {
            tasks.push((0, bounds.into()));
        }
        let parts = parallel::map(tasks, |(_, own)| {
            scan(rows, own[0]..own[own.len() - 1], &mut Segments(&own))
        })?;
        Self::combine(&parts.iter().collect::<Vec<_>>(), &members, &ends)
    }
}
