//! `y ~ 1` by group with no weights, which is common enough to go through the leaner accumulators.

use super::accumulators::{Accumulator, Spread};
use super::division::Scanned;
use super::measures::{collect, for_each_group};
use super::precision::{RESPONSE_LIMIT, SMALL_WORK};
use super::{Footprint, LowParts, Measure, Observations, Others, Statistic, Stats};
use crate::Result;
use crate::columns::{CheckedColumn, Domain};
use crate::design::Rows;
use crate::keys::Keys;
use crate::runtime::parallel;

impl Stats {
    /// [`Self::by_key`], unless `rows` are of another model or need more digits than `f64` has.
    pub(super) fn means_by_key(rows: &Rows, keys: &Keys) -> Result<Option<(Self, Vec<u64>)>> {
        let layout = rows.design.layout;
        let is_plain_mean =
            layout.intercept && layout.terms == 1 && rows.sizes.is_empty() && rows.offset.is_none();
        if !is_plain_mean || keys.rows() * layout.width().pow(2) <= SMALL_WORK {
            return Ok(None);
        }
        let column = rows.only_response()?.clone();
        let inputs = &[CheckedColumn { label: "", domain: Domain::Real, column }];
        let measure = Measure {
            observations: Observations { inputs, others: Others::Multipliers, has_counts: false },
            statistic: Statistic::of::<Spread>(),
            has_footprint: true,
        };
        let Scanned { parts, merged } = collect(&[measure], keys)?;
        let parts: Vec<_> = parts.iter().map(|part| &part[0]).collect();

        let mut records = vec![[0.0; 4]; merged.groups()];
        let size = parallel::grain(5 * merged.members_per_group());
        let tasks = records.chunks_mut(size).zip(parallel::pieces(0..merged.groups(), size));
        let are_sound = parallel::map(tasks.collect(), |(records, groups): (&mut [_], _)| {
            let mut records = records.iter_mut();
            let mut is_sound = true;
            for_each_group::<Spread>(
                &parts,
                &merged,
                groups,
                #[inline(always)]
                |&(mut total), rest| {
                    is_sound &= !total.has_cancelled();
                    for part in rest {
                        is_sound &= !part.has_cancelled();
                        total.merge(part);
                    }
                    *records.next().expect("each group has a record") = total.record();
                },
            );
            Ok(is_sound)
        })?;
        let stats = Self {
            layout,
            records: records.into_flattened(),
            tallies: None,
            low: LowParts::default(),
            footprint: parts
                .iter()
                .map(|part| part.footprint)
                .fold(Footprint::default(), Footprint::join),
        };
        Ok((!are_sound.contains(&false)).then_some((stats, merged.first_rows)))
    }
}

impl Spread {
    /// Whether the origin lies so far out that centring the squares loses too many digits.
    #[inline(always)]
    fn has_cancelled(&self) -> bool {
        self.squares / RESPONSE_LIMIT > self.squares - self.sum * (self.sum / self.n)
    }

    /// The origin, and then the triangle of the intercept and the response.
    #[inline(always)]
    fn record(&self) -> [f64; 4] {
        let mean = self.sum / self.n.max(1.0);
        if self.squares.is_finite() {
            [self.origin, self.n, mean, self.squares - self.sum * mean]
        } else {
            [0.0, self.n, 0.0, self.squares]
        }
    }
}
