//! The mergeable sufficient statistics of a linear model, for any number of groups.
//!
//! A group's record is an origin and then the [`factor`] of its rows (terms, then response) measured
//! from that origin. The origin is a heavy row of the data itself, so a huge offset costs no digits.
//! Cross-products are summed in `f64`; a group that proves ill-conditioned is summed again in
//! double-double, and keeps its low-order parts through every later merge.

mod combine;
mod footprint;
mod grouped;
mod kernels;
mod scan;
mod segments;
mod sums;
mod totals;

pub use footprint::Footprint;
pub use totals::Totals;

use crate::design::Layout;
use crate::numeric::{DoubleDouble, Real, factor};
use crate::runtime::memory;
use crate::{Error, Result};

impl Layout {
    /// The length of a record: an origin for each column but the first, then the factor.
    #[inline(always)]
    pub const fn stride(self) -> usize {
        self.terms + factor::size(self.width())
    }

    /// The most values that a group takes while it is summed or merged: in both precisions, or as
    /// parts beside their total.
    const fn peak_floats(self) -> usize {
        4 * self.stride()
    }

    /// Refuses more `groups` than memory can hold.
    fn require_memory(self, groups: usize) -> Result<()> {
        let describe = || format!("{groups} groups of {} terms", self.terms);
        memory::require(groups, self.peak_floats(), describe)
    }
}

/// What a factor does not tell: the observations, and the sum of the logs of their weights.
pub type Tally = [f64; 2];

#[derive(Debug, Clone)]
pub struct Stats {
    layout: Layout,
    records: Vec<f64>,
    /// Absent when rows are unweighted and the intercept counts them.
    tallies: Option<Vec<Tally>>,
    low: LowParts,
    /// Of the rows summed; zero once groups are read back from their parts.
    footprint: Footprint,
}

/// The low-order parts of the factors of the groups kept in double-double, in group order.
#[derive(Debug, Clone, Default)]
pub struct LowParts {
    pub groups: Vec<u32>,
    pub values: Vec<f64>,
}

impl LowParts {
    /// Stores `factor` as the next precise group: its high parts in `high`, its low parts here.
    fn split(&mut self, group: usize, factor: &[DoubleDouble], high: &mut [f64]) {
        self.groups.push(group as u32);
        self.values.extend(factor.iter().map(|entry| entry.low));
        crate::runtime::simd::convert(factor, high, |entry| entry.high);
    }
}

/// One group's statistics.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub n: f64,
    pub log_weights: f64,
    /// For columns 1 and up; all zero without an intercept.
    pub origin: &'a [f64],
    pub high: &'a [f64],
    pub low: Option<&'a [f64]>,
}

impl Group<'_> {
    /// The first column that holds NaN or infinity, or whose squares overflow.
    #[inline(always)]
    pub fn undefined_column(&self, m: usize) -> Option<usize> {
        (0..m).find(|&i| !self.high[factor::diagonal(m, i)].is_finite())
    }

    /// Copies the factor of the rows as measured from `origin`.
    #[inline(always)]
    pub(crate) fn load<T: Real>(&self, origin: &[f64], out: &mut [T]) {
        match self.low {
            None => crate::runtime::simd::convert(self.high, out, T::from),
            Some(low) => {
                for (entry, (&high, &low)) in out.iter_mut().zip(self.high.iter().zip(low)) {
                    *entry = T::from_parts(high, low);
                }
            }
        }
        // The intercept's row holds the column means, and nothing else depends on the origin.
        for (mean, (&own, &new)) in out[1..].iter_mut().zip(self.origin.iter().zip(origin)) {
            *mean = *mean + (T::from(own) - T::from(new));
        }
    }
}

impl Stats {
    /// Reassembles statistics from what [`Self::records`], [`Self::group`] and [`Self::low`] gave.
    pub fn from_parts(
        layout: Layout,
        records: Vec<f64>,
        tallies: Vec<Tally>,
        low: LowParts,
    ) -> Result<Self> {
        let m = layout.width();
        let fits = layout.terms > 0
            && records.len() == tallies.len() * layout.stride()
            && low.values.len() == low.groups.len() * factor::size(m)
            && low.groups.is_sorted_by(|a, b| a < b)
            && low.groups.last().is_none_or(|&last| (last as usize) < tallies.len());
        let stats =
            Self { layout, records, tallies: Some(tallies), low, footprint: Footprint::default() };
        let is_negative = |group: Group| {
            group.n < 0.0 || (0..m).any(|i| group.high[factor::diagonal(m, i)] < 0.0)
        };
        match fits && !(0..stats.groups()).any(|index| is_negative(stats.group(index))) {
            true => Ok(stats),
            false => Err(Error::Size("these are not the statistics of this model")),
        }
    }

    /// Statistics of an intercept-only model from ready-made summaries.
    pub fn from_summaries(summaries: &[Totals]) -> Self {
        let record = |group: &Totals| [group.mean, group.weight, 0.0, group.squares];
        Self {
            layout: Layout { terms: 1, intercept: true },
            records: summaries.iter().flat_map(record).collect(),
            tallies: Some(summaries.iter().map(|group| [group.n, 0.0]).collect()),
            low: LowParts::default(),
            footprint: Footprint::default(),
        }
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn groups(&self) -> usize {
        self.records.len() / self.layout.stride()
    }

    pub fn records(&self) -> &[f64] {
        &self.records
    }

    pub fn footprint(&self) -> Footprint {
        self.footprint
    }

    pub fn low(&self) -> &LowParts {
        &self.low
    }

    #[inline(always)]
    pub fn group(&self, index: usize) -> Group<'_> {
        let (stride, size) = (self.layout.stride(), factor::size(self.layout.width()));
        let (origin, high) = self.records[index * stride..][..stride].split_at(self.layout.terms);
        let [n, log_weights] = self.tallies.as_ref().map_or([high[0], 0.0], |all| all[index]);
        let precise = self.low.groups.binary_search(&(index as u32)).ok();
        let low = precise.map(|position| &self.low.values[position * size..][..size]);
        Group { n, log_weights, origin, high, low }
    }

    /// A row-major upper triangular R with R'R equal to one group's weighted cross-products.
    pub fn root(&self, index: usize) -> Vec<f64> {
        let m = self.layout.width();
        let mut packed = vec![DoubleDouble::default(); factor::size(m)];
        self.group(index).load(&vec![0.0; m - 1], &mut packed);
        let mut root = vec![0.0; m * m];
        factor::root(m, &packed, &mut root);
        root
    }
}

/// Whether an `f64` factor has lost so many digits to cancellation that it must be redone.
/// `scratch` holds `2 * m` values.
#[inline(always)]
fn is_ill_conditioned(m: usize, packed: &[f64], scratch: &mut [f64]) -> bool {
    // About 11 digits are kept: of coefficients at the first limit, of standard errors at the second.
    const TERM_LIMIT: f64 = 2e4;
    const RESPONSE_LIMIT: f64 = 1e5;
    let (squares, inverse) = scratch.split_at_mut(m);
    factor::column_squares(m, packed, squares);
    for j in 1..m {
        if crate::runtime::cancel::is_requested_at_width(j) {
            break;
        }
        let pivot = packed[factor::diagonal(m, j)];
        factor::inverse_column(m, packed, j, inverse);
        let limit = if j + 1 == m { RESPONSE_LIMIT } else { TERM_LIMIT };
        if pivot > 0.0 && factor::cancelled(&inverse[..=j], squares) / limit > pivot {
            return true;
        }
    }
    false
}

/// Work of up to this many multiplications is done in double-double outright.
const SMALL_WORK: usize = 1 << 16;
