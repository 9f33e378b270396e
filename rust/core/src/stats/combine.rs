//! Merges and reorders groups: the one step behind threads, batches, updates and clusters.

use super::precision::{SMALL_WORK, is_ill_conditioned};
use super::{Footprint, Group, LowParts, Stats, Tally};
use crate::keys::Member;
use crate::numeric::{DoubleDouble, Real, triangle};
use crate::runtime::parallel;
use crate::runtime::simd::{self, prefetch, unrolled};
use crate::{Error, Result};

/// How many members ahead a record is fetched.
const LOOKAHEAD: usize = 16;

/// Adds triangles in one precision.
struct Merger<T> {
    total: Vec<T>,
    next: Vec<T>,
    row: Vec<T>,
}

impl<T: Real> Merger<T> {
    fn new(m: usize) -> Self {
        let zeros = |size| vec![T::default(); size];
        Self { total: zeros(triangle::size(m)), next: zeros(triangle::size(m)), row: zeros(m) }
    }

    /// The triangle of all `groups`, measured from `origin`.
    #[inline(always)]
    fn merge(&mut self, m: usize, groups: &[Group], origin: &[f64]) -> &[T] {
        groups[0].load(origin, &mut self.total);
        for group in &groups[1..] {
            group.load(origin, &mut self.next);
            triangle::add_triangle(m, &mut self.total, &self.next, &mut self.row);
        }
        &self.total
    }
}

/// The first group's origin, unless that group is so light that it may lie far from the mean.
#[inline(always)]
fn heavy_origin<'a>(groups: &[Group<'a>]) -> &'a [f64] {
    const LIGHT: f64 = 1e-3;
    let heaviest = groups.iter().map(|group| group.high[0]).fold(0.0, f64::max);
    groups.iter().find(|group| group.high[0] >= LIGHT * heaviest).unwrap_or(&groups[0]).origin
}

/// One task's part of the result.
struct Destination<'a> {
    first_group: usize,
    records: &'a mut [f64],
    tallies: Option<&'a mut [Tally]>,
}

impl Stats {
    /// New groups, each the union of the `members` between consecutive `bounds`. A member is a
    /// group of one of the `parts`.
    pub fn combine(parts: &[&Self], members: &[Member], bounds: &[usize]) -> Result<Self> {
        let layout = match parts {
            [first, rest @ ..] if rest.iter().all(|part| part.layout == first.layout) => {
                first.layout
            }
            _ => return Err(Error::Size("the statistics are of different models")),
        };
        let groups = bounds.len() - 1;
        let stride = layout.stride();
        let m = layout.width();
        layout.require_memory(groups)?;
        let mut records = vec![0.0; groups * stride];
        let is_tallied = parts.iter().any(|part| part.tallies.is_some());
        let mut tallies = is_tallied.then(|| vec![Tally::default(); groups]);
        let merges_per_group = (members.len() / groups.max(1)).saturating_sub(1);
        let groups_per_task = parallel::grain(stride + merges_per_group * m.pow(3));
        let mut tally_chunks = tallies.as_mut().map(|all| all.chunks_mut(groups_per_task));
        let tasks =
            records.chunks_mut(groups_per_task * stride).enumerate().map(|(task, records)| {
                Destination {
                    first_group: task * groups_per_task,
                    records,
                    tallies: tally_chunks.as_mut().and_then(Iterator::next),
                }
            });
        let pieces = parallel::map(tasks.collect(), |destination| {
            Ok(unrolled!(m in [2 3 6] => merge_groups(m, parts, members, bounds, destination)))
        })?;
        let mut low = LowParts::default();
        for piece in pieces {
            low.groups.extend(piece.groups);
            low.values.extend(piece.values);
        }
        let footprint =
            parts.iter().map(|part| part.footprint).fold(Footprint::default(), Footprint::join);
        Ok(Self { layout, records, tallies, low, footprint })
    }

    /// `groups` new groups, where `targets[k][i]` is the one that group `i` of `parts[k]` joins.
    pub fn regroup(parts: &[&Self], targets: &[&[u32]], groups: usize) -> Result<Self> {
        let fits = |(part, targets): (&&Self, &&[u32])| {
            part.groups() == targets.len()
                && targets.iter().all(|&target| (target as usize) < groups)
        };
        if parts.len() != targets.len() || !parts.iter().zip(targets).all(fits) {
            return Err(Error::Size("the targets do not fit the groups"));
        }
        // A counting sort. The count of group g goes in `bounds[g + 2]`, so that summing leaves its
        // start in `bounds[g + 1]`, and placing its members moves that on to its end.
        let mut bounds = vec![0; groups + 2];
        for &target in targets.iter().copied().flatten() {
            bounds[target as usize + 2] += 1;
        }
        for index in 2..bounds.len() {
            bounds[index] += bounds[index - 1];
        }
        let mut members = vec![Member { part: 0, group: 0 }; bounds[groups + 1]];
        for (targets, part) in targets.iter().zip(0..) {
            for (&target, group) in targets.iter().zip(0..) {
                members[bounds[target as usize + 1]] = Member { part, group };
                bounds[target as usize + 1] += 1;
            }
        }
        Self::combine(parts, &members, &bounds[..=groups])
    }

    /// The given groups, in that order; `None` is a group with no rows.
    pub fn take(&self, groups: impl Iterator<Item = Option<u32>>) -> Result<Self> {
        let mut members = Vec::new();
        let mut bounds = vec![0];
        for group in groups {
            members.extend(group.map(|group| Member { part: 0, group }));
            bounds.push(members.len());
        }
        if members.iter().any(|member| member.group as usize >= self.groups()) {
            return Err(Error::Size("no such group"));
        }
        Self::combine(&[self], &members, &bounds)
    }
}

/// Writes the groups that `destination` covers, and gives the low parts of those that needed them.
#[inline(always)]
fn merge_groups(
    m: usize,
    parts: &[&Stats],
    members: &[Member],
    bounds: &[usize],
    mut destination: Destination,
) -> LowParts {
    let stride = m - 1 + triangle::size(m);
    let is_small = members.len() * m.pow(3) <= SMALL_WORK;
    let mut fast = Merger::<f64>::new(m);
    let mut precise = Merger::<DoubleDouble>::new(m);
    let mut groups = Vec::new();
    let mut scratch = vec![0.0; 2 * m];
    let mut low = LowParts::default();
    for (offset, record) in destination.records.chunks_exact_mut(stride).enumerate() {
        let index = destination.first_group + offset;
        if let Some(later) = members.get(bounds[index] + LOOKAHEAD) {
            prefetch(&parts[later.part as usize].records, later.group as usize * stride);
        }
        groups.clear();
        let mut tally = Tally::default();
        for member in &members[bounds[index]..bounds[index + 1]] {
            let group = parts[member.part as usize].group(member.group as usize);
            tally.n += group.n;
            tally.log_weights += group.log_weights;
            if group.n != 0.0 {
                groups.push(group);
            }
        }
        if let Some(tallies) = &mut destination.tallies {
            tallies[offset] = tally;
        }
        let (origin, high) = record.split_at_mut(m - 1);
        match &groups[..] {
            [] => {}
            [only] => {
                origin.copy_from_slice(only.origin);
                high.copy_from_slice(only.high);
                if let Some(values) = only.low {
                    low.groups.push(index as u32);
                    low.values.extend(values);
                }
            }
            // Only the diagonal is kept: it counts the rows and tells which column is to blame.
            _ if groups.iter().any(|group| group.undefined_column(m).is_some()) => {
                for position in (0..m).map(|i| triangle::diagonal(m, i)) {
                    high[position] = groups.iter().map(|group| group.high[position]).sum();
                }
            }
            _ => {
                origin.copy_from_slice(heavy_origin(&groups));
                if !is_small && groups.iter().all(|group| group.low.is_none()) {
                    high.copy_from_slice(fast.merge(m, &groups, origin));
                    if !is_ill_conditioned(m, high, &mut scratch) {
                        continue;
                    }
                }
                simd::dispatch(
                    #[inline(always)]
                    || low.split(index, precise.merge(m, &groups, origin), high),
                );
            }
        }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::testing::{Shape, Table};
    use crate::testing::{Random, assert_close};

    /// A group for every `size` rows of `range`.
    fn in_groups(table: &Table, range: std::ops::Range<usize>, size: usize) -> Stats {
        let bounds: Vec<_> = (range.start..=range.end).step_by(size).collect();
        Stats::by_segment(&table.rows(), &bounds).unwrap()
    }

    #[test]
    fn regrouping_matches_plain_sums() {
        let many_tasks = (Shape::numeric(4), 18_000, 1500);
        for (shape, rows, groups) in
            Shape::examples().map(|shape| (shape, 60, 7)).chain([many_tasks])
        {
            let table = Table::new(shape, rows);
            let parts = [0..rows / 2, rows / 2..rows].map(|range| in_groups(&table, range, 6));
            let targets: Vec<_> = Random::new(1)
                .integers(rows / 6, groups)
                .iter()
                .map(|&target| target as u32)
                .collect();
            let (first, second) = targets.split_at(rows / 12);
            let merged =
                Stats::regroup(&parts.each_ref(), &[first, second], groups as usize).unwrap();
            let mut rows_of = vec![Vec::new(); groups as usize];
            (0..rows).for_each(|row| rows_of[targets[row / 6] as usize].push(row));
            for (group, own) in rows_of.into_iter().enumerate() {
                table.assert_group(&merged, group, own);
            }
        }
    }

    #[test]
    fn parts_far_apart_are_merged_in_double_double() {
        // Each part is well conditioned, but together they lie almost on a line.
        let mut table = Table::new(Shape::numeric(1), 30_000);
        for row in 0..30_000 {
            table.numeric[0][row] += (row / 10) as f64 * 1e3;
            table.response[row] += (row / 10) as f64 * 1e3;
        }
        let parts = in_groups(&table, 0..30_000, 10);
        let sound: Vec<_> = (0..3000).filter(|group| !parts.low.groups.contains(group)).collect();
        let members: Vec<_> = sound.iter().map(|&group| Member { part: 0, group }).collect();
        assert!(members.len() * 27 > SMALL_WORK);
        let merged = Stats::combine(&[&parts], &members, &[0, members.len()]).unwrap();
        assert_eq!(merged.low.groups, [0]);
        assert_close(merged.group(0).high[5] / merged.group(0).n, 2.0, 0.1);
    }

    #[test]
    fn an_undefined_member_marks_only_its_own_group() {
        let mut table = Table::new(Shape::numeric(1), 40);
        table.response[3] = f64::NAN;
        let merged = Stats::regroup(&[&in_groups(&table, 0..40, 10)], &[&[0, 0, 1, 1]], 2).unwrap();
        assert_eq!((merged.group(0).n, merged.group(0).undefined_column(3)), (20.0, Some(2)));
        table.assert_group(&merged, 1, 20..40);
    }

    #[test]
    fn groups_are_taken_in_any_order() {
        let table = Table::new(Shape::numeric(1), 20);
        let stats = in_groups(&table, 0..20, 10);
        let taken = stats.take([Some(1), None, Some(0)].into_iter()).unwrap();
        for (group, rows) in [10..20, 0..0, 0..10].into_iter().enumerate() {
            table.assert_group(&taken, group, rows);
        }
        assert!(stats.take([Some(2)].into_iter()).is_err());
    }
}
