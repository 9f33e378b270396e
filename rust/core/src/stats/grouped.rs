//! Splits the work of summing rows among threads.
//!
//! Rows are cut into stripes, whose number depends on the data alone. When many groups would make
//! stripes costly to merge, threads split the keys instead, and each group is still summed in row
//! order. So results are the same to the last bit for any thread count and any chunking.

use std::ops::Range;

use super::Stats;
use super::kernels::Kernel;
use super::scan::{Router, scan};
use crate::columns::Column;
use crate::design::{Block, Rows};
use crate::keys::{
    self, KeySample, KeyTable, Keys, MIN_SAMPLED_ROWS, Member, Routes, Word, ascending_runs,
    with_word,
};
use crate::runtime::{memory, parallel};
use crate::{Error, Result};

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

impl<W: Word> Router for KeyTable<'_, W> {
    fn route(&mut self, rows: Range<usize>, routes: &mut Routes) -> usize {
        self.insert(rows, routes)
    }

    fn groups(&self) -> usize {
        self.first_rows().len()
    }

    fn expected_groups(&self) -> usize {
        self.expected() + self.expected() / 2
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

    /// One group for each distinct key, in ascending order, and the first row of each.
    pub fn by_key(rows: &Rows, columns: &[Column]) -> Result<(Self, Vec<u64>)> {
        let keys = Keys::new(columns)?;
        if keys.rows() != rows.design.rows {
            return Err(Error::Size("the keys do not fit the rows"));
        }
        with_word!(keys, W => by_word::<W>(rows, &keys))
    }
}

fn by_word<W: Word>(rows: &Rows, keys: &Keys) -> Result<(Stats, Vec<u64>)> {
    if rows.design.rows >= MIN_SAMPLED_ROWS
        && let Some(bounds) = ascending_runs::<W>(keys, rows.design.rows)?
    {
        let first_rows = bounds[..bounds.len() - 1].iter().map(|&row| row as u64).collect();
        return Ok((Stats::by_segment(rows, &bounds)?, first_rows));
    }
    let sample = KeySample::<W>::new(keys, rows.design.rows);
    // A sample can miss many rare keys, so they are counted if the groups come near to not fitting.
    let layout = rows.design.layout;
    let plausible = rows.design.rows.min(MIN_SAMPLED_ROWS + 16 * sample.groups());
    if !memory::can_hold(plausible, layout.peak_floats()) {
        layout.require_memory(keys::count(keys))?;
    }
    let groups = sample.groups().min(rows.design.rows / 4);
    let stripes = match rows.design.rows < MIN_SAMPLED_ROWS {
        true => std::iter::once(0..rows.design.rows).collect(),
        false => stripes(rows, Kernel::choose(rows, false), groups),
    };
    let shards = sample.shards(parallel::threads().div_ceil(stripes.len()));
    let tasks =
        shards.iter().flat_map(|&shard| stripes.iter().map(move |stripe| (shard, stripe.clone())));
    let parts = parallel::map(tasks.collect(), |(shard, stripe)| {
        let window = sample.window(shard, groups, stripe.len());
        let mut table = KeyTable::new(keys, shard, window, groups / shards.len());
        Ok((scan(rows, stripe, &mut table)?, table.finish()))
    })?;
    let (parts, tables): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    let merged = keys::merge(&tables, stripes.len())?;
    let stats = Stats::combine(&parts.iter().collect::<Vec<_>>(), &merged.members, &merged.bounds)?;
    Ok((stats, merged.first_rows))
}
