//! Joins sets of kept rows, and merges the equal rows of a group into one with their total count.

use std::ops::Range;

use super::{Columns, Kept, bounds_of};
use crate::columns::{Column, Values};
use crate::keys::{self, Numbering};
use crate::runtime::{memory, parallel};
use crate::{Error, Result};

/// The rows that are looked at to judge whether merging would pay.
const PROBE_ROWS: usize = 4096;

/// The fewest rows that one task merges.
const TASK_ROWS: usize = 1 << 14;

/// Picks one of a part's columns, if it has it.
type Pick<'a> = dyn Fn(&Columns<Vec<f64>>) -> Option<&Vec<f64>> + 'a;

impl Kept {
    /// The rows of all `parts` in so many new `groups`, with each old group sent to its target.
    pub fn joined(parts: &[&Self], targets: &[&[u32]], groups: usize) -> Result<Self> {
        let first = parts.first().ok_or(Error::Size("there is nothing to join"))?;
        let fits = |(part, targets): (&&Self, &&[u32])| {
            (part.layout, &part.entries) == (first.layout, &first.entries)
                && targets.len() == part.groups()
                && targets.iter().all(|&target| (target as usize) < groups)
        };
        if parts.len() != targets.len() || !parts.iter().zip(targets).all(fits) {
            return Err(Error::Size("the rows are of different models"));
        }
        let mut sizes = vec![0; groups];
        for (part, targets) in parts.iter().zip(targets) {
            part.sizes().zip(*targets).for_each(|(size, &target)| sizes[target as usize] += size);
        }
        let bounds = bounds_of(sizes.into_iter());
        let rows = bounds[groups];
        memory::require(rows, first.columns.iter().count(), || format!("{rows} kept rows"))?;

        let join = |pick: &Pick, absent: f64| {
            parts.iter().find_map(|part| pick(&part.columns))?;
            let (mut values, mut next) = (vec![absent; rows], bounds.clone());
            for (part, targets) in parts.iter().zip(targets) {
                for (ends, &target) in part.bounds.windows(2).zip(*targets) {
                    let (start, size) = (&mut next[target as usize], ends[1] - ends[0]);
                    if let Some(column) = pick(&part.columns) {
                        values[*start..][..size].copy_from_slice(&column[ends[0]..ends[1]]);
                    }
                    *start += size;
                }
            }
            Some(values)
        };
        let predictor = |index: usize| join(&|own| own.predictors.get(index), 0.0);
        let columns = Columns {
            predictors: (0..first.columns.predictors.len()).filter_map(predictor).collect(),
            response: join(&|own| own.response.as_ref(), 0.0),
            trials: join(&|own| own.trials.as_ref(), 1.0),
            offset: join(&|own| own.offset.as_ref(), 0.0),
            counts: join(&|own| own.counts.as_ref(), 1.0),
        };
        let is_finite = parts.iter().all(|part| part.is_finite);
        Self { layout: first.layout, entries: first.entries.clone(), columns, bounds, is_finite }
            .distinct()
    }

    /// The same rows with the equal ones merged, unless the first show that few are.
    pub fn distinct(self) -> Result<Self> {
        let rows = self.all().len();
        let probed = rows.min(PROBE_ROWS);
        if probed < 2 {
            return Ok(self);
        }
        // A few repeats at the start of a large group promise many more.
        let wanted = if self.bounds[1] >= probed { 0.01 } else { 0.15 };
        let repeats = probed - self.numbered(0..probed)?.first_rows.len();
        if (repeats as f64) < wanted * probed as f64 {
            return Ok(self);
        }

        let mut cuts = vec![0];
        for &bound in &self.bounds {
            if bound >= rows.min(cuts[cuts.len() - 1] + TASK_ROWS) && bound > cuts[cuts.len() - 1] {
                cuts.push(bound);
            }
        }
        let parts = parallel::map(
            cuts.windows(2).map(|ends| ends[0]..ends[1]).collect(),
            |rows: Range<usize>| {
                let Numbering { ids, first_rows } = self.numbered(rows.clone())?;
                let mut counts = vec![0.0; first_rows.len()];
                for (row, id) in rows.clone().zip(ids) {
                    counts[id as usize] += self.columns.counts.as_ref().map_or(1.0, |own| own[row]);
                }
                let firsts: Vec<usize> =
                    first_rows.iter().map(|&row| rows.start + row as usize).collect();
                Ok((firsts, counts))
            },
        )?;
        let (firsts, counts): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let firsts = firsts.concat();
        let mut kept = self.taken(&firsts);
        kept.columns.counts = Some(counts.concat());
        Ok(kept)
    }

    /// These `rows`, which are in order, in their groups.
    pub(super) fn taken(&self, rows: &[usize]) -> Self {
        let bound = |&bound: &usize| rows.partition_point(|&row| row < bound);
        self.picked(rows, self.bounds.iter().map(bound).collect())
    }

    /// These `rows`, in groups with these `bounds`.
    pub(super) fn picked(&self, rows: &[usize], bounds: Vec<usize>) -> Self {
        let take = |column: &Vec<f64>| rows.iter().map(|&row| column[row]).collect();
        let columns = self.columns.filled(self.columns.iter().map(take).collect());
        Self {
            layout: self.layout,
            entries: self.entries.clone(),
            columns,
            bounds,
            is_finite: self.is_finite,
        }
    }

    /// Numbers some `rows` in order of appearance, by their group and all but their counts.
    fn numbered(&self, rows: Range<usize>) -> Result<Numbering> {
        let mut group = self.bounds.partition_point(|&bound| bound <= rows.start);
        let group_of = |row: usize| {
            while self.bounds[group] <= row {
                group += 1;
            }
            group as u32
        };
        let groups: Vec<u32> = rows.clone().map(group_of).collect();
        let compared = self.columns.iter().count() - usize::from(self.columns.counts.is_some());
        let values = self.columns.iter().take(compared).map(|own| Values::F64(&own[rows.clone()]));
        let columns: Vec<Column> = values.chain([Values::U32(&groups)]).map(Column::from).collect();
        keys::number(&columns)
    }
}
