//! Splits the work of summing rows among threads.
//!
//! Rows are cut into stripes, whose number depends on the data alone. When many groups would make
//! stripes costly to merge, threads split the keys into shards instead, and each group is still
//! summed in row order. So results are the same to the last bit for any thread count and chunking.

use std::ops::Range;

use super::Stats;
use super::kernels::Kernel;
use super::pass::Router;
use super::scan::scan;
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
    let count = rows.design.rows;
    let m = rows.design.layout.width();
    // The nanoseconds that each stripe adds.
    let overhead = 10_000 + groups * (60 + m.pow(3) / 2);
    let stripes = (count * kernel.cost(rows) / (10 * overhead)).clamp(1, MAX_STRIPES);
    // A power of two divides evenly among the usual numbers of threads.
    let size = count.div_ceil(1 << stripes.ilog2()).max(1).next_multiple_of(Block::ROWS);
    (0..count.max(1)).step_by(size).map(|start| start..count.min(start + size)).collect()
}

/// Sends every row to group zero.
struct Ungrouped;

impl Router for Ungrouped {
    fn route(&mut self, rows: Range<usize>, routes: &mut Routes) -> usize {
        routes.count = rows.len();
        routes.is_one_group = true;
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

/// [`Stats::by_key`], once the width of the words is chosen.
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
    let stripes = if rows.design.rows < MIN_SAMPLED_ROWS {
        std::iter::once(0..rows.design.rows).collect()
    } else {
        stripes(rows, Kernel::choose(rows, false), groups)
    };
    let shards = parallel::threads().div_ceil(stripes.len());
    scan_and_merge(rows, keys, &sample, groups, &stripes, shards)
}

/// Sums each stripe of the rows for each of up to `shards` shards of the keys, of which there are
/// about `groups`, and merges the results.
fn scan_and_merge<W: Word>(
    rows: &Rows,
    keys: &Keys,
    sample: &KeySample<W>,
    groups: usize,
    stripes: &[Range<usize>],
    shards: usize,
) -> Result<(Stats, Vec<u64>)> {
    let shards = sample.shards(shards);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Values;
    use crate::stats::testing::{Shape, Table};
    use crate::testing::{Random, long_texts, rows_by_key};

    fn assert_grouped(table: &Table, numbers: &[u64], (stats, first_rows): &(Stats, Vec<u64>)) {
        let groups = rows_by_key(numbers);
        assert_eq!(stats.groups(), groups.len());
        for (group, rows) in groups.into_iter().enumerate() {
            assert_eq!(first_rows[group], rows[0] as u64);
            table.assert_group(stats, group, rows);
        }
    }

    #[test]
    fn every_kind_of_model_matches_plain_sums() {
        for shape in Shape::examples() {
            for (count, run) in [(0, 1), (30, 1), (1300, 1), (1300, 200)] {
                let table = Table::new(shape, count);
                table.assert_group(&Stats::of(&table.rows()).unwrap(), 0, 0..count);
                let numbers: Vec<_> = (0..count as u64).map(|row| 2 - row / run % 3).collect();
                let found = Stats::by_key(&table.rows(), &[Values::U64(&numbers).into()]).unwrap();
                assert_grouped(&table, &numbers, &found);
            }
        }
    }

    #[test]
    fn large_inputs_are_striped_unless_their_keys_ascend() {
        let table = Table::new(Shape::numeric(2), 110_000);
        let rows = table.rows();
        assert!(stripes(&rows, Kernel::Tiles, 1).len() > 1);
        table.assert_group(&Stats::of(&rows).unwrap(), 0, 0..110_000);

        assert!(stripes(&rows, Kernel::Unrolled, 20).len() > 1);
        let scattered = Random::new(1).integers(110_000, 20);
        let ascending = (0..110_000).map(|row| row / 700).collect();
        for numbers in [scattered, ascending] {
            let found = Stats::by_key(&rows, &[Values::U64(&numbers).into()]).unwrap();
            assert_grouped(&table, &numbers, &found);
        }
    }

    /// Checks that any number of shards gives the right statistics, the same to the last bit.
    fn check_shards<W: Word>(numbers: &[u64], column: Column) {
        let count = numbers.len();
        let table = Table::new(Shape { is_weighted: true, ..Shape::numeric(1) }, count);
        let columns = [column];
        let keys = Keys::new(&columns).unwrap();
        let sample = KeySample::<W>::new(&keys, count);
        assert_eq!(sample.shards(3).len(), 3);
        for stripe_rows in [count, 14 * Block::ROWS] {
            let stripes: Vec<_> = parallel::pieces(0..count, stripe_rows).collect();
            let [whole, sharded] = [1, 3].map(|shards| {
                scan_and_merge(&table.rows(), &keys, &sample, sample.groups(), &stripes, shards)
                    .unwrap()
            });
            assert_grouped(&table, numbers, &sharded);
            assert!(whole.0.records == sharded.0.records);
            assert_eq!(whole.0.footprint, sharded.0.footprint);
        }
    }

    #[test]
    fn sharding_the_keys_changes_nothing() {
        let mut numbers = Random::new(1).integers(MIN_SAMPLED_ROWS, 3000);
        numbers[1000..2000].fill(7);
        check_shards::<u64>(&numbers, Values::U64(&numbers).into());
        check_shards::<u64>(&numbers, long_texts(&numbers).text_column());
    }

    #[test]
    fn keys_whose_hashes_collide_stay_apart_across_stripes_and_shards() {
        let numbers = Random::new(1).integers(MIN_SAMPLED_ROWS, 200);
        check_shards::<u8>(&numbers, long_texts(&numbers).text_column());
    }
}
