//! Divides the work of reading rows by group among threads.
//!
//! Rows are cut into stripes, whose number depends on the data alone. When many groups would make
//! stripes costly to merge, threads split the keys into shards instead, and each group is still
//! summed in row order. So results are the same to the last bit for any thread count and chunking.

use std::ops::Range;

use super::pass::Router;
use crate::Result;
use crate::keys::{
    self, KeySample, KeyTable, Keys, MIN_SAMPLED_ROWS, Merged, Routes, Word, ascending_runs,
};
use crate::runtime::parallel;
use crate::runtime::simd::BLOCK_ROWS;

const MAX_STRIPES: usize = 64;

/// What the work costs. Times are rough, and in nanoseconds.
#[derive(Clone, Copy)]
pub struct Costs {
    /// To add a row.
    pub row: usize,
    /// To finish a group of one stripe, and merge it with the others.
    pub group: usize,
    /// Whether a group is so small that some may be kept for keys that never come.
    pub has_spare_groups: bool,
}

impl Costs {
    /// As many stripes of so many `rows` as keep finishing and merging them to a tenth of the work.
    pub fn stripes(self, rows: usize, groups: usize) -> Vec<Range<usize>> {
        let overhead = 10_000 + groups * self.group;
        // A second stripe is worth more: it spares each of two threads from reading every row.
        let least = if groups > 1 && rows > 2 * overhead { 2 } else { 1 };
        let stripes = (rows * self.row / (10 * overhead)).clamp(least, MAX_STRIPES);
        // A power of two divides evenly among the usual numbers of threads.
        let size = rows.div_ceil(1 << stripes.ilog2()).max(1).next_multiple_of(BLOCK_ROWS);
        (0..rows.max(1)).step_by(size).map(|start| start..rows.min(start + size)).collect()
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
        self.groups().max(self.expected() + self.expected() / 2)
    }
}

/// How the keys lie among the rows.
pub enum Division<'a, W> {
    /// They ascend, and change at these bounds.
    Runs(Vec<usize>),
    /// In any other way.
    Scattered(Scattered<'a, W>),
}

impl<'a, W: Word> Division<'a, W> {
    /// Looks at `keys`.
    pub fn of(keys: &'a Keys<'a>) -> Result<Self> {
        if keys.rows() >= MIN_SAMPLED_ROWS
            && let Some(bounds) = ascending_runs::<W>(keys, keys.rows())?
        {
            return Ok(Self::Runs(bounds));
        }
        Ok(Self::Scattered(Scattered { keys, sample: KeySample::new(keys, keys.rows()) }))
    }
}

/// Keys that must be looked up row by row.
pub struct Scattered<'a, W> {
    /// All of them.
    pub keys: &'a Keys<'a>,
    /// Some of them.
    pub sample: KeySample<W>,
}

/// What each task made of its rows, and which groups of those parts belong together.
pub struct Scanned<P> {
    pub parts: Vec<P>,
    pub merged: Merged,
}

/// Reads a range of rows, for the groups that a router finds there.
pub type Scan<'a, P> = dyn Fn(Range<usize>, &mut dyn Router) -> Result<P> + Sync + 'a;

impl<W: Word> Scattered<'_, W> {
    fn expected_groups(&self) -> usize {
        self.sample.groups().min(self.keys.rows() / 4)
    }

    /// Calls `scan` for each stripe and shard that these `costs` call for.
    pub fn scan<P: Send>(&self, costs: Costs, scan: &Scan<P>) -> Result<Scanned<P>> {
        let rows = self.keys.rows();
        let stripes = if rows < MIN_SAMPLED_ROWS {
            std::iter::once(0..rows).collect()
        } else {
            costs.stripes(rows, self.expected_groups())
        };
        let shards = parallel::threads().div_ceil(stripes.len());
        self.scan_each(&stripes, shards, costs.has_spare_groups, scan)
    }

    /// Calls `scan` for each of `stripes` in each of up to so many `shards`.
    pub fn scan_each<P: Send>(
        &self,
        stripes: &[Range<usize>],
        shards: usize,
        has_spare_groups: bool,
        scan: &Scan<P>,
    ) -> Result<Scanned<P>> {
        let groups = self.expected_groups();
        let shards = self.sample.shards(shards);
        let tasks = shards
            .iter()
            .flat_map(|&shard| stripes.iter().map(move |stripe| (shard, stripe.clone())));
        let parts = parallel::map(tasks.collect(), |(shard, stripe)| {
            let window = self.sample.window(shard, groups, stripe.len());
            let mut table = KeyTable::new(self.keys, shard, window, groups / shards.len());
            if has_spare_groups {
                table = table.numbering_by_place();
            }
            Ok((scan(stripe, &mut table)?, table.finish()))
        })?;
        let (parts, tables): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        Ok(Scanned { parts, merged: keys::merge(&tables, stripes.len())? })
    }
}
