//! Groups that are runs of rows: the lists of an aggregation, and keys that are already in order.

use std::borrow::Cow;
use std::ops::Range;

use super::Stats;
use super::kernels::Kernel;
use super::scan::{Router, scan};
use crate::design::Rows;
use crate::keys::{LONG_RUN, Member, Routes};
use crate::runtime::parallel;
use crate::{Error, Result};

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
        rows.design.layout.require_memory(groups)?;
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
