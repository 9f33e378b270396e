//! Groups that are runs of rows: the lists of an aggregation, and keys that are already in order.

use std::borrow::Cow;
use std::ops::Range;

use super::Stats;
use super::kernels::Kernel;
use super::pass::Router;
use super::scan::scan;
use crate::design::Rows;
use crate::keys::{LONG_RUN, Member, Routes};
use crate::runtime::parallel;
use crate::{Error, Result};

/// The groups between consecutive boundaries.
struct Segments<'a> {
    bounds: &'a [usize],
}

/// One thread's work: some whole groups, or a piece of one that is too long.
struct Task<'a> {
    first_group: usize,
    bounds: Cow<'a, [usize]>,
}

impl Router for Segments<'_> {
    fn route(&mut self, rows: Range<usize>, routes: &mut Routes) -> usize {
        let first = self.bounds.partition_point(|&start| start <= rows.start) - 1;
        let is_long = |id: usize| self.bounds[id + 1] - self.bounds[id] >= LONG_RUN;
        routes.is_one_group = is_long(first) || self.bounds[first + 1] >= rows.end;
        if routes.is_one_group {
            routes.count = self.bounds[first + 1].min(rows.end) - rows.start;
            routes.ids.fill(first as u32);
            return routes.count;
        }
        // Short groups share a block. Each one's id is put at its first row, and then carried down.
        routes.ids.fill(0);
        let mut next = first + 1;
        while self.bounds[next] < rows.end && !is_long(next) {
            routes.ids[self.bounds[next] - rows.start] = next as u32;
            next += 1;
        }
        routes.count = self.bounds[next].min(rows.end) - rows.start;
        let mut current = first as u32;
        for id in &mut routes.ids[..routes.count] {
            current = current.max(*id);
            *id = current;
        }
        routes.count
    }

    fn groups(&self) -> usize {
        self.bounds.len() - 1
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
        let groups = bounds.len() - 1;
        rows.design.layout.require_memory(groups)?;
        let mut tasks = tasks(rows, bounds);
        let mut members = Vec::with_capacity(groups);
        let mut member_bounds = vec![0; groups + 1];
        for (task, part) in tasks.iter().zip(0..) {
            for group in 0..task.bounds.len() - 1 {
                members.push(Member { part, group: group as u32 });
                member_bounds[task.first_group + group + 1] = members.len();
            }
        }
        // Even with no groups, there must be a part to take the layout from.
        if tasks.is_empty() {
            tasks.push(Task { first_group: 0, bounds: bounds.into() });
        }
        let parts = parallel::map(tasks, |Task { bounds, .. }| {
            scan(rows, bounds[0]..bounds[bounds.len() - 1], &mut Segments { bounds: &bounds })
        })?;
        Self::combine(&parts.iter().collect::<Vec<_>>(), &members, &member_bounds)
    }
}

/// Cuts the groups between `bounds` into tasks of about equal cost.
fn tasks<'a>(rows: &Rows, bounds: &'a [usize]) -> Vec<Task<'a>> {
    let groups = bounds.len() - 1;
    let group_cost = rows.design.layout.width().pow(3);
    let most_rows = (parallel::grain(1) + 10 * group_cost) / Kernel::choose(rows, false).cost(rows);
    let mut tasks = Vec::new();
    let mut first_group = 0;
    while first_group < groups {
        let reach = &bounds[first_group..=groups.min(first_group + parallel::grain(group_cost))];
        let whole_groups = reach.partition_point(|&end| end <= reach[0] + most_rows) - 1;
        if whole_groups > 0 {
            tasks.push(Task { first_group, bounds: reach[..=whole_groups].into() });
        } else {
            for piece in parallel::pieces(reach[0]..reach[1], most_rows.max(rows.design.rows / 64))
            {
                tasks.push(Task { first_group, bounds: vec![piece.start, piece.end].into() });
            }
        }
        first_group += whole_groups.max(1);
    }
    tasks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::testing::{Shape, Table};
    use crate::testing::Random;

    /// Checks groups of these `sizes`, which start a few rows in, and gives the number of tasks.
    fn check(shape: Shape, sizes: &[u64]) -> usize {
        let mut bounds = vec![3];
        for &size in sizes {
            bounds.push(bounds[bounds.len() - 1] + size as usize);
        }
        let table = Table::new(shape, bounds[sizes.len()] + 2);
        let stats = Stats::by_segment(&table.rows(), &bounds).unwrap();
        assert_eq!(stats.groups(), sizes.len());
        for (group, own) in bounds.windows(2).enumerate() {
            table.assert_group(&stats, group, own[0]..own[1]);
        }
        tasks(&table.rows(), &bounds).len()
    }

    #[test]
    fn empty_short_and_long_segments_match_plain_sums() {
        let long = LONG_RUN as u64;
        for shape in Shape::examples() {
            check(shape, &[]);
            check(shape, &[0, 0]);
            check(shape, &[0, 1, 2, 0, 0, long - 1, long, 3, 700, 0, 90, 90, 90, 90, 90, 90, 1, 0]);
        }
    }

    #[test]
    fn many_groups_and_very_long_ones_are_cut_into_tasks() {
        assert!(check(Shape::numeric(3), &Random::new(1).integers(5000, 8)) > 2);
        assert!(check(Shape::numeric(3), &[5, 60_000, 0, 7]) > 3);
    }

    #[test]
    fn bounds_that_do_not_fit_are_refused() {
        let table = Table::new(Shape::numeric(1), 10);
        for bounds in [&[][..], &[0, 11], &[0, 5, 4]] {
            assert!(Stats::by_segment(&table.rows(), bounds).is_err());
        }
    }
}
