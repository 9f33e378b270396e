//! The mergeable sufficient statistics of a linear model, for any number of groups.
//!
//! A group's *record* is an origin, and then the *triangle* of its rows (terms, then response)
//! measured from that origin: their cross-products as U'DU, packed. The origin is a heavy row of
//! the data, so a huge offset costs no digits. Cross-products are summed in `f64`; a group that
//! proves ill-conditioned is summed again in double-double, and keeps its low-order parts through
//! every later merge.

mod accumulators;
mod collector;
mod combine;
mod discount;
mod division;
mod footprint;
mod grouped;
mod kernels;
mod means;
mod measures;
mod moments;
mod observations;
mod pass;
mod precision;
mod record;
mod scan;
mod segments;
mod sums;
#[cfg(test)]
mod testing;
mod totals;

pub(crate) use accumulators::{Accumulator, Events, Extremes, Ratio};
pub use footprint::Footprint;
pub use measures::{Measure, Statistic, measure_by_key};
pub(crate) use moments::Moments;
pub use observations::{Observations, Others};
use record::Tally;
pub use record::{Group, LowParts};
pub use totals::Totals;

use crate::design::Layout;
use crate::numeric::{DoubleDouble, triangle};
use crate::{Error, Result};

/// The statistics of some groups, which are numbered from zero.
#[derive(Debug, Clone)]
pub struct Stats {
    layout: Layout,
    records: Vec<f64>,
    /// Absent when rows are unweighted and the intercept counts them.
    tallies: Option<Vec<Tally>>,
    low: LowParts,
    /// The checksum of the rows summed. It is zero after [`Self::from_parts`].
    footprint: Footprint,
}

impl Stats {
    /// Reassembles statistics from their [`Self::records`] and [`Self::low`] parts. `tallies` has
    /// each group's [`Group::n`] and [`Group::log_weights`], as they are saved.
    pub fn from_parts(
        layout: Layout,
        records: Vec<f64>,
        tallies: Vec<[f64; 2]>,
        low: LowParts,
    ) -> Result<Self> {
        let m = layout.width();
        let fits = layout.terms > 0
            && records.len() == tallies.len() * layout.stride()
            && low.values.len() == low.groups.len() * triangle::size(m)
            && low.groups.is_sorted_by(|a, b| a < b)
            && low.groups.last().is_none_or(|&last| (last as usize) < tallies.len());
        let tallies =
            tallies.into_iter().map(|[n, log_weights]| Tally { n, log_weights }).collect();
        let stats =
            Self { layout, records, tallies: Some(tallies), low, footprint: Footprint::default() };
        let is_negative = |group: Group| {
            group.n < 0.0 || (0..m).any(|i| group.high[triangle::diagonal(m, i)] < 0.0)
        };
        if !fits || (0..stats.groups()).any(|index| is_negative(stats.group(index))) {
            return Err(Error::Size("these are not the statistics of this model"));
        }
        Ok(stats)
    }

    /// Statistics of an intercept-only model from ready-made summaries.
    pub fn from_summaries(summaries: &[Totals]) -> Self {
        // The origin is the mean, so the triangle is diagonal: the weight, and then the squares.
        let record = |group: &Totals| [group.mean, group.weight, 0.0, group.squares];
        Self {
            layout: Layout { terms: 1, intercept: true },
            records: summaries.iter().flat_map(record).collect(),
            tallies: Some(summaries.iter().map(|group| Tally::unweighted(group.n)).collect()),
            low: LowParts::default(),
            footprint: Footprint::default(),
        }
    }

    /// The columns of the model.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The number of groups.
    pub fn groups(&self) -> usize {
        self.records.len() / self.layout.stride()
    }

    /// Each group's record in turn, [`Layout::stride`] values apiece.
    pub fn records(&self) -> &[f64] {
        &self.records
    }

    /// The checksum of the rows that were summed.
    pub fn footprint(&self) -> Footprint {
        self.footprint
    }

    /// The extra digits of the groups kept in double-double.
    pub fn low(&self) -> &LowParts {
        &self.low
    }

    /// The statistics of group number `index`.
    #[inline(always)]
    pub fn group(&self, index: usize) -> Group<'_> {
        let stride = self.layout.stride();
        let size = triangle::size(self.layout.width());
        let (origin, high) = self.records[index * stride..][..stride].split_at(self.layout.terms);
        let Tally { n, log_weights } =
            self.tallies.as_ref().map_or(Tally::unweighted(high[0]), |all| all[index]);
        let precise = self.low.groups.binary_search(&(index as u32)).ok();
        let low = precise.map(|position| &self.low.values[position * size..][..size]);
        Group { n, log_weights, origin, high, low }
    }

    /// A row-major upper triangular R with R'R equal to one group's weighted cross-products.
    pub fn root(&self, index: usize) -> Vec<f64> {
        let m = self.layout.width();
        let mut packed = vec![DoubleDouble::default(); triangle::size(m)];
        self.group(index).load(&vec![0.0; m - 1], &mut packed);
        let mut root = vec![0.0; m * m];
        triangle::root(m, &packed, &mut root);
        root
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::testing::{Shape, Table};

    #[test]
    fn statistics_are_reassembled_only_from_parts_that_fit() {
        let table = Table::new(Shape { is_weighted: true, ..Shape::numeric(2) }, 50);
        let stats = Stats::of(&table.rows()).unwrap();
        let tally = [stats.group(0).n, stats.group(0).log_weights];
        let reassemble = |tallies| {
            Stats::from_parts(stats.layout(), stats.records().into(), tallies, stats.low().clone())
        };
        table.assert_group(&reassemble(vec![tally]).unwrap(), 0, 0..50);
        assert!(reassemble(vec![tally; 2]).is_err());
        assert!(reassemble(vec![[-1.0, 0.0]]).is_err());
    }
}
