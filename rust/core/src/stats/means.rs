//! `y ~ 1` by group with no weights, which is common enough to go through the leaner accumulators.

use super::accumulators::Spread;
use super::measures::{collect, for_each_group};
use super::precision::SMALL_WORK;
use super::{Footprint, LowParts, Measure, Observations, Others, Statistic, Stats};
use crate::Result;
use crate::columns::{CheckedColumn, Domain};
use crate::design::Rows;
use crate::keys::Keys;
use crate::runtime::parallel;

impl Stats {
    /// Whether `rows` are of that model, and too many to sum in double-double outright.
    pub(super) fn are_plain_means(rows: &Rows) -> bool {
        let layout = rows.design.layout;
        let is_mean = layout.intercept && layout.terms == 1 && rows.offset.is_none();
        is_mean && rows.sizes.is_empty() && rows.design.rows * layout.width().pow(2) > SMALL_WORK
    }

    /// [`Self::by_key`] for such rows.
    pub(super) fn means_by_key(rows: &Rows, keys: &Keys) -> Result<(Self, Vec<u64>)> {
        let column = rows.only_response()?.clone();
        let inputs = &[CheckedColumn { label: "", domain: Domain::Real, column }];
        let measure = Measure {
            observations: Observations { inputs, others: Others::Multipliers, has_counts: false },
            statistic: Statistic::of::<Spread>(),
            has_footprint: true,
        };
        let collected = collect(&[measure], keys)?;
        let parts: Vec<_> = collected.parts.iter().map(|part| &part[0]).collect();

        let groups = collected.first_rows.len();
        let mut records = vec![[0.0; 4]; groups];
        let size = parallel::grain(collected.group_cost());
        let tasks = records.chunks_mut(size).zip(parallel::pieces(0..groups, size));
        parallel::map(tasks.collect(), |(records, groups): (&mut [_], _)| {
            let mut records = records.iter_mut();
            for_each_group::<Spread>(
                &parts,
                &collected.membership,
                groups,
                #[inline(always)]
                |total| *records.next().expect("each group has a record") = total.record(),
            );
            Ok(())
        })?;
        let stats = Self {
            layout: rows.design.layout,
            records: records.into_flattened(),
            tallies: None,
            low: LowParts::default(),
            footprint: parts
                .iter()
                .map(|part| part.footprint)
                .fold(Footprint::default(), Footprint::join),
        };
        Ok((stats, collected.first_rows))
    }
}

impl Spread {
    /// The origin, and then the triangle of the intercept and the response.
    #[inline(always)]
    fn record(&self) -> [f64; 4] {
        let mean = self.sum / self.n().max(1.0);
        if self.squares.is_finite() {
            [self.origin, self.n(), mean, (self.squares - self.sum * mean).max(0.0)]
        } else {
            [0.0, self.n(), 0.0, self.squares]
        }
    }
}
