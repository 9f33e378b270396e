//! The statistics of all rows as one group, or by key.

use std::ops::Range;

use super::Stats;
use super::division::{Costs, Division, Scanned};
use super::kernels::Kernel;
use super::pass::Router;
use super::scan::scan;
use crate::columns::{Column, Values};
use crate::design::Rows;
use crate::keys::{self, Keys, MIN_SAMPLED_ROWS, Member, Numbering, Routes, Word, with_word};
use crate::runtime::{memory, parallel};
use crate::{Error, Result};

fn costs(rows: &Rows, kernel: Kernel) -> Costs {
    let group = 60 + rows.design.layout.width().pow(3) / 2;
    Costs { row: kernel.cost(rows), group, has_spare_groups: false }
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

impl Stats {
    /// All rows as one group.
    pub fn of(rows: &Rows) -> Result<Self> {
        let stripes = costs(rows, Kernel::choose(rows, true)).stripes(rows.design.rows, 1);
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
        Self::by_keys(rows, &Keys::new(columns)?)
    }

    fn by_keys(rows: &Rows, keys: &Keys) -> Result<(Self, Vec<u64>)> {
        if keys.rows() != rows.design.rows {
            return Err(Error::Size("the keys do not fit the rows"));
        }
        if Self::are_plain_means(rows) {
            return Self::means_by_key(rows, keys);
        }
        with_word!(keys, W => by_word::<W>(rows, keys))
    }

    /// [`Self::by_key`] for each of several models of the same rows.
    ///
    /// The keys are read once and replaced by their ranks, where that saves time: narrow keys cost
    /// no more to read than ranks do, and ranking takes only one thread.
    pub fn each_by_key(models: &[Rows], columns: &[Column]) -> Result<(Vec<Self>, Vec<u64>)> {
        const FEW_MODELS: usize = 3;
        let keys = Keys::new(columns)?;
        if models.len() <= FEW_MODELS || keys.is_exact() && !keys.needs_wide_words() {
            let each = models.iter().map(|rows| Self::by_keys(rows, &keys));
            let (all, mut first_rows): (Vec<_>, Vec<_>) = each.collect::<Result<_>>()?;
            return Ok((all, first_rows.pop().unwrap_or_default()));
        }
        let Numbering { ids, first_rows } = keys::rank(columns)?;
        let ranks = [Values::U32(&ids).into()];
        let all = models.iter().map(|rows| Ok(Self::by_key(rows, &ranks)?.0));
        Ok((all.collect::<Result<_>>()?, first_rows))
    }
}

/// [`Stats::by_key`], once the width of the words is chosen.
fn by_word<W: Word>(rows: &Rows, keys: &Keys) -> Result<(Stats, Vec<u64>)> {
    let scattered = match Division::<W>::of(keys)? {
        Division::Scattered(scattered) => scattered,
        Division::Runs(bounds) => {
            let first_rows = bounds[..bounds.len() - 1].iter().map(|&row| row as u64).collect();
            return Ok((Stats::by_segment(rows, &bounds)?, first_rows));
        }
    };
    // A sample can miss many rare keys, so they are counted if the groups come near to not fitting.
    let layout = rows.design.layout;
    let plausible = rows.design.rows.min(MIN_SAMPLED_ROWS + 16 * scattered.sample.groups());
    if !memory::can_hold(plausible, layout.peak_floats()) {
        layout.require_memory(keys::count(keys))?;
    }
    let costs = costs(rows, Kernel::choose(rows, false));
    combined(scattered.scan(costs, &|stripe, router| scan(rows, stripe, router))?)
}

fn combined(Scanned { parts, merged }: Scanned<Stats>) -> Result<(Stats, Vec<u64>)> {
    let stats = Stats::combine(&parts.iter().collect::<Vec<_>>(), &merged.members, &merged.bounds)?;
    Ok((stats, merged.first_rows))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::design::Block;
    use crate::keys::KeySample;
    use crate::stats::division::Scattered;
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
        assert!(costs(&rows, Kernel::Tiles).stripes(110_000, 1).len() > 1);
        table.assert_group(&Stats::of(&rows).unwrap(), 0, 0..110_000);

        assert!(costs(&rows, Kernel::Unrolled).stripes(110_000, 20).len() > 1);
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
        let (scattered, rows) = (Scattered { keys: &keys, sample }, table.rows());
        for stripe_rows in [count, 14 * Block::ROWS] {
            let stripes: Vec<_> = parallel::pieces(0..count, stripe_rows).collect();
            let [whole, sharded] = [1, 3].map(|shards| {
                let scan = |stripe, router: &mut dyn Router| scan(&rows, stripe, router);
                combined(scattered.scan_each(&stripes, shards, false, &scan).unwrap()).unwrap()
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
