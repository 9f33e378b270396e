//! Splits the work of summing rows among threads.
//!
//! Rows are cut into stripes, whose number depends on the data alone. When many groups would make
//! stripes costly to merge, threads split the keys instead, and each group is still summed in row
//! order. So results are the same to the last bit for any thread count and any chunking.

use std::ops::Range;

use super::index::Index;
use super::keys::{Keys, Word};
use super::sample::{MIN_SAMPLED_ROWS, Sample};
use super::scan::{Kernel, Router, Routes, scan};
use super::segments::ascending_runs;
use super::{Block, Member, Rows, Stats};
use crate::column::Column;
use crate::{Error, Result, parallel};

const MAX_STRIPES: usize = 64;

/// As many stripes as keep finishing and merging them to a tenth of the work.
fn stripes(rows: &Rows, kernel: Kernel, groups: usize) -> Vec<Range<usize>> {
    let (count, m) = (rows.design.rows, rows.design.layout.width());
    let overhead = 10_000 + groups * (60 + m.pow(3) / 2);
    let stripes = (count * kernel.cost(rows) / (10 * overhead)).clamp(1, MAX_STRIPES);
    let size = count.div_ceil(1 << stripes.ilog2()).max(1).next_multiple_of(Block::ROWS);
    (0..count.max(1)).step_by(size).map(|start| start..count.min(start + size)).collect()
}

struct Ungrouped;

impl Router for Ungrouped {
    fn route(&mut self, rows: Range<usize>, routes: &mut Routes) -> usize {
        (routes.count, routes.is_one_group) = (rows.len(), true);
        rows.len()
    }

    fn groups(&self) -> usize {
        1
    }

    fn is_ungrouped(&self) -> bool {
        true
    }
}

impl Stats {
    /// All rows as one group.
    pub fn of(rows: &Rows) -> Result<Self> {
        let stripes = stripes(rows, Kernel::choose(rows, true), 1);
        let mut parts = parallel::map(stripes, |stripe| scan(rows, stripe, &mut Ungrouped))?;
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let members: Vec<_> =
            (0..parts.len() as u32).map(|part| Member { part, group: 0 }).collect();
        Self::combine(&parts.iter().collect::<Vec<_>>(), &members, &[0, members.len()])
    }

    /// One group for each distinct key, and the first row of each. Numeric keys come out sorted.
    pub fn by_key(rows: &Rows, columns: &[Column]) -> Result<(Self, Vec<u64>)> {
        if columns.is_empty() || columns.iter().any(|key| key.rows() != rows.design.rows) {
            return Err(Error::Size("the keys do not fit the rows"));
        }
        let keys = Keys::new(columns)?;
        if keys.bits() <= 64 { by_word::<u64>(rows, &keys) } else { by_word::<u128>(rows, &keys) }
    }
}

fn by_word<W: Word>(rows: &Rows, keys: &Keys) -> Result<(Stats, Vec<u64>)> {
    if rows.design.rows >= MIN_SAMPLED_ROWS
        && let Some(bounds) = ascending_runs::<W>(keys, rows.design.rows)?
    {
        let first_rows = bounds[..bounds.len() - 1].iter().map(|&row| row as u64).collect();
        return Ok((Stats::by_segment(rows, &bounds)?, first_rows));
    }
    let sample = Sample::<W>::new(keys, rows.design.rows);
    let groups = sample.groups().min(rows.design.rows / 4);
    let stripes = match rows.design.rows < MIN_SAMPLED_ROWS {
        true => std::iter::once(0..rows.design.rows).collect(),
        false => stripes(rows, Kernel::choose(rows, false), groups),
    };
    let shares = sample.shares(parallel::threads().div_ceil(stripes.len()));
    let tasks =
        shares.iter().flat_map(|&share| stripes.iter().map(move |stripe| (share, stripe.clone())));
    let parts = parallel::map(tasks.collect(), |(share, stripe)| {
        let mut index = Index::new(
            keys,
            share,
            sample.window(share, groups, stripe.len()),
            groups / shares.len(),
        );
        Ok((scan(rows, stripe, &mut index)?, index.finish()))
    })?;

    // Each share's groups in key order, and each group's members in row order.
    let plans = parallel::map(parallel::pieces(0..parts.len(), stripes.len()).collect(), |own| {
        let mut found = Vec::with_capacity(own.clone().map(|part| parts[part].0.groups()).sum());
        for part in own {
            let (order, _) = &parts[part].1;
            found.extend(
                order.iter().map(|&(word, group)| (word, Member { part: part as u32, group })),
            );
        }
        if stripes.len() > 1 {
            found.sort_by_key(|&(word, _)| word);
        }
        let first_row = |member: Member| parts[member.part as usize].1.1[member.group as usize];
        let runs = found.chunk_by(|a, b| a.0 == b.0).map(|run| (run.len(), first_row(run[0].1)));
        let (sizes, first_rows): (Vec<_>, Vec<_>) = runs.unzip();
        Ok((found.iter().map(|&(_, member)| member).collect::<Vec<_>>(), sizes, first_rows))
    })?;
    let (mut members, mut bounds, mut first_rows) = (Vec::new(), vec![0], Vec::new());
    for (own, sizes, rows) in plans {
        let mut end = members.len();
        bounds.extend(sizes.iter().map(|size| {
            end += size;
            end
        }));
        members.extend(own);
        first_rows.extend(rows);
    }
    let parts: Vec<_> = parts.iter().map(|(stats, _)| stats).collect();
    Ok((Stats::combine(&parts, &members, &bounds)?, first_rows))
}
