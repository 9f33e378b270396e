//! The statistics of any number of single responses by group, from one reading of the keys.

use std::ops::Range;

use super::accumulators::{
    Accumulator, Events, Extremes, MOST_FIELDS, Ratio, Spread, Total, WeightedTotal,
};
use super::collector::{self, Block, Collector, Records, Targets};
use super::division::{Costs, Division, Scanned};
use super::pass::Router;
use super::{Moments, Observations};
use crate::columns::{Column, Nullable, Sink, Table};
use crate::keys::{Keys, Member, Merged, Routes, Word, with_word};
use crate::runtime::simd::{self, BLOCK_ROWS, prefetch};
use crate::runtime::{cancel, parallel};
use crate::{Error, Result};

/// An [`Accumulator`] that is chosen at run time.
#[derive(Clone, Copy)]
pub struct Statistic {
    /// The names of its fields.
    pub names: &'static [&'static str],
    pub(super) bytes: usize,
    pub(super) add: fn(&mut Records, usize, Targets, Block),
    write: fn(&[&Records], &Membership, Range<usize>, &mut Sink),
    regroup: fn(&[Column], &[u32], usize) -> Result<Table>,
}

/// Which accumulators, of which parts of the work, make up each group.
pub(super) enum Membership {
    /// Those that are listed.
    Listed { members: Vec<Member>, bounds: Vec<usize> },
    /// Each part has one range of the groups, whose first may be the last of the part before.
    Ranges(Vec<Range<usize>>),
}

/// What is gathered from all the rows.
pub(super) struct Collected {
    /// For each part of the work, the records of every measure.
    pub parts: Vec<Vec<Records>>,
    pub membership: Membership,
    /// The first row of each group.
    pub first_rows: Vec<u64>,
}

impl Collected {
    /// Roughly the nanoseconds that it takes to merge one group's accumulators.
    pub fn group_cost(&self) -> usize {
        match &self.membership {
            Membership::Listed { members, bounds } => 5 + 10 * members.len() / bounds.len(),
            Membership::Ranges(_) => 5,
        }
    }
}

/// One response, and what to keep of it.
pub struct Measure<'a> {
    /// Its rows.
    pub observations: Observations<'a>,
    /// What each group keeps.
    pub statistic: Statistic,
    /// Whether the rows' checksum is wanted too.
    pub has_footprint: bool,
}

impl Statistic {
    /// The one that Python calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "total" => Self::of::<Total>(),
            "weighted_total" => Self::of::<WeightedTotal>(),
            "events" => Self::of::<Events>(),
            "spread" => Self::of::<Spread>(),
            "weighted_spread" => Self::of::<Moments>(),
            "ratio" => Self::of::<Ratio>(),
            "extremes" => Self::of::<Extremes>(),
            _ => return None,
        })
    }

    pub(super) fn of<A: Accumulator>() -> Self {
        Self {
            names: A::NAMES,
            bytes: size_of::<A>(),
            add: collector::add::<A>,
            write: write::<A>,
            regroup: regroup::<A>,
        }
    }

    /// Merges the rows of a table of its `fields` into so many `groups`, each row into its target.
    pub fn regrouped(&self, fields: &[Column], targets: &[u32], groups: usize) -> Result<Table> {
        let fits = fields.len() == self.names.len()
            && fields.iter().all(|field| field.rows() == targets.len())
            && targets.iter().all(|&target| (target as usize) < groups);
        if !fits {
            return Err(Error::Size("the targets do not fit the groups"));
        }
        (self.regroup)(fields, targets, groups)
    }
}

/// A table for each of `measures`, with a row for each distinct key in ascending order; and the
/// first row that holds each key.
pub fn measure_by_key(measures: &[Measure], keys: &[Column]) -> Result<(Vec<Table>, Vec<u64>)> {
    let collected = collect(measures, &Keys::new(keys)?)?;
    let table = |(index, measure): (usize, &Measure)| {
        let parts: Vec<_> = collected.parts.iter().map(|part| &part[index]).collect();
        let tasks = parallel::tasks(collected.first_rows.len(), collected.group_cost(), 1);
        Table::build(measure.statistic.names, tasks, |groups, sink| {
            (measure.statistic.write)(&parts, &collected.membership, groups, sink);
            Ok(())
        })
    };
    let tables = measures.iter().enumerate().map(table).collect::<Result<_>>()?;
    Ok((tables, collected.first_rows))
}

/// Reads the keys and every measure.
pub(super) fn collect(measures: &[Measure], keys: &Keys) -> Result<Collected> {
    let mut inputs = measures.iter().flat_map(|measure| measure.observations.inputs);
    if inputs.any(|input| input.column.rows() != keys.rows()) {
        return Err(Error::Size("the keys do not fit the rows"));
    }
    with_word!(keys, W => collect_by_word::<W>(measures, keys))
}

fn collect_by_word<W: Word>(measures: &[Measure], keys: &Keys) -> Result<Collected> {
    const COSTS: Costs = Costs { row: 2, group: 40, has_spare_groups: true };
    match Division::<W>::of(keys)? {
        Division::Runs(bounds) => collect_runs(measures, bounds),
        Division::Scattered(scattered) => {
            let Scanned { parts, merged: Merged { members, bounds, first_rows } } = scattered
                .scan(COSTS, &|rows, router| collect_routed(measures, keys, rows, router))?;
            Ok(Collected { parts, membership: Membership::Listed { members, bounds }, first_rows })
        }
    }
}

fn collect_routed(
    measures: &[Measure],
    keys: &Keys,
    rows: Range<usize>,
    router: &mut dyn Router,
) -> Result<Vec<Records>> {
    let expected = router.expected_groups();
    let mut collectors: Vec<_> =
        measures.iter().map(|own| Collector::new(own, Some(keys.widest), expected)).collect();
    let mut routes = Routes::default();
    let mut start = rows.start;
    for blocks in 1usize.. {
        if start == rows.end {
            break;
        }
        if blocks % 256 == 0 {
            cancel::check()?;
        }
        let end = start + router.route(start..rows.end.min(start + BLOCK_ROWS), &mut routes);
        for collector in &mut collectors {
            simd::dispatch(
                #[inline(always)]
                || collector.add_routed(start..end, &routes, router.groups()),
            )?;
        }
        start = end;
    }
    Ok(collectors.into_iter().map(|collector| collector.records).collect())
}

/// The same for the groups between consecutive `bounds`, none of which is empty.
fn collect_runs(measures: &[Measure], mut bounds: Vec<usize>) -> Result<Collected> {
    let rows = bounds[bounds.len() - 1];
    let size = parallel::grain(1).max(rows / 64).next_multiple_of(BLOCK_ROWS);
    let groups_of = |rows: &Range<usize>| {
        bounds.partition_point(|&start| start <= rows.start) - 1
            ..bounds.partition_point(|&start| start < rows.end)
    };
    let tasks: Vec<_> =
        parallel::pieces(0..rows, size).map(|rows| (groups_of(&rows), rows)).collect();
    let membership = Membership::Ranges(tasks.iter().map(|(groups, _)| groups.clone()).collect());
    let parts = parallel::map(tasks, |(groups, rows)| {
        let mut collectors: Vec<_> =
            measures.iter().map(|own| Collector::new(own, None, groups.len())).collect();
        let later_starts = &bounds[groups.start + 1..groups.end];
        let mut first = 0;
        let mut ends = Vec::new();
        for rows in parallel::pieces(rows, BLOCK_ROWS) {
            let inside = later_starts[first..].iter().take_while(|&&start| start < rows.end);
            ends.clear();
            ends.extend(inside.map(|start| (start - rows.start) as u16));
            for collector in &mut collectors {
                simd::dispatch(
                    #[inline(always)]
                    || collector.add_runs(rows.clone(), first, &ends),
                )?;
            }
            first += ends.len();
        }
        Ok(collectors.into_iter().map(|collector| collector.records).collect())
    })?;
    bounds.pop();
    let first_rows = bounds.into_iter().map(|row| row as u64).collect();
    Ok(Collected { parts, membership, first_rows })
}

/// Calls `visit` with the accumulator of each of `groups` in turn.
#[inline(always)]
pub(super) fn for_each_group<A: Accumulator>(
    parts: &[&Records],
    membership: &Membership,
    groups: Range<usize>,
    mut visit: impl FnMut(A),
) {
    const LOOKAHEAD: usize = 24;
    let parts: Vec<_> = parts.iter().map(|part| part.all::<A>()).collect();
    let read = |part: usize, place: usize| parts[part][place];
    match membership {
        Membership::Listed { members, bounds } => {
            for own in bounds[groups.start..=groups.end].windows(2) {
                if let Some(later) = members.get(own[0] + LOOKAHEAD) {
                    prefetch(parts[later.part as usize], later.group as usize);
                }
                let first = members[own[0]];
                let mut total = read(first.part as usize, first.group as usize);
                for member in &members[own[0] + 1..own[1]] {
                    total.merge(&read(member.part as usize, member.group as usize));
                }
                visit(total);
            }
        }
        Membership::Ranges(ranges) => {
            let mut part = ranges.partition_point(|range| range.end <= groups.start);
            for group in groups {
                part += usize::from(group == ranges[part].end);
                let mut total = read(part, group - ranges[part].start);
                while ranges.get(part + 1).is_some_and(|next| next.start == group) {
                    part += 1;
                    total.merge(&read(part, 0));
                }
                visit(total);
            }
        }
    }
}

fn write<A: Accumulator>(
    parts: &[&Records],
    membership: &Membership,
    groups: Range<usize>,
    sink: &mut Sink,
) {
    for_each_group::<A>(
        parts,
        membership,
        groups,
        #[inline(always)]
        |total| sink.push(total.fields()),
    );
}

fn regroup<A: Accumulator>(fields: &[Column], targets: &[u32], groups: usize) -> Result<Table> {
    let mut totals = vec![A::default(); groups];
    let mut buffers = Vec::new();
    for rows in parallel::pieces(0..targets.len(), BLOCK_ROWS) {
        let columns = Column::read_all(fields, &rows, &mut buffers);
        for (row, &target) in targets[rows].iter().enumerate() {
            let field =
                |place: usize| columns.get(place).map_or(0.0, |own| Nullable::or_nan(own[row]));
            totals[target as usize]
                .merge(&A::from_fields(std::array::from_fn::<_, MOST_FIELDS, _>(field)));
        }
    }
    Table::build(A::NAMES, parallel::tasks(groups, 5, 1), |groups, sink| {
        totals[groups].iter().for_each(|total| sink.push(total.fields()));
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::{CheckedColumn, Domain, Values};
    use crate::stats::Others;
    use crate::testing::{Random, Stored, assert_close, rows_by_key};

    #[test]
    fn each_response_drops_only_its_own_nulls_however_the_keys_come() {
        for (rows, groups, is_sorted) in [
            (0, 1, false),
            (900, 7, false),
            (300_000, 5, true),
            (60_000, 20_000, true),
            (60_000, 9000, false),
        ] {
            let mut keys = Random::new(1).integers(rows, groups);
            if is_sorted {
                keys.sort_unstable();
            }
            let values = [2, 3].map(|seed| -> Vec<_> {
                Random::new(seed)
                    .integers(rows, 4)
                    .into_iter()
                    .map(|pick| pick.checked_sub(1))
                    .collect()
            });
            let stored = values.each_ref().map(|own| Stored::new(own));
            let inputs = stored.each_ref().map(|own| {
                [CheckedColumn {
                    label: "y",
                    domain: Domain::Whole,
                    column: own.column(777, Values::U64),
                }]
            });
            let measures = inputs.each_ref().map(|inputs| Measure {
                observations: Observations {
                    inputs,
                    others: Others::Multipliers,
                    has_counts: false,
                },
                statistic: Statistic::of::<Spread>(),
                has_footprint: false,
            });
            let (tables, first_rows) =
                measure_by_key(&measures, &[Values::U64(&keys).into()]).unwrap();
            for (group, rows) in rows_by_key(&keys).into_iter().enumerate() {
                assert_eq!(first_rows[group], rows[0] as u64);
                for (table, values) in tables.iter().zip(&values) {
                    let own: Vec<_> = rows.iter().filter_map(|&row| values[row]).collect();
                    let [n, mean] = ["n", "mean"].map(|name| table.values(name)[group].or_nan());
                    assert_eq!(n, own.len() as f64);
                    assert_close(n * mean, own.iter().sum::<u64>() as f64, 1e-12 * n);
                }
            }
        }
    }
}
