//! Running cross-products, and their conversion into triangles.

use super::precision::is_ill_conditioned;
use super::{Footprint, LowParts, Stats, Tally};
use crate::Result;
use crate::design::{Layout, Rows};
use crate::numeric::{DoubleDouble, Real, triangle};
use crate::runtime::memory;
use crate::runtime::simd::{self, unrolled};

/// A running [`Tally`]. The sum of the logs of the weights is `log + ln(product)`, so that most
/// rows cost a multiplication rather than a logarithm.
#[derive(Clone, Copy)]
struct Counter {
    n: f64,
    log: f64,
    product: f64,
}

impl Counter {
    const EMPTY: Self = Self { n: 0.0, log: 0.0, product: 1.0 };

    #[inline(always)]
    fn add(&mut self, weight: f64, count: f64) {
        self.n += count;
        let product = self.product * weight;
        if count == 1.0 && (1e-200..1e200).contains(&product) {
            self.product = product;
        } else if weight != 1.0 {
            self.log += count * weight.ln();
            self.log += std::mem::replace(&mut self.product, 1.0).ln();
        }
    }
}

/// The statistics from a pass in `f64`.
pub struct FirstPass {
    pub stats: Stats,
    /// The groups that must be summed again in double-double, in ascending order.
    pub doubtful: Vec<u32>,
}

/// Records laid out as in [`Stats`], but holding cross-products where it holds triangles.
pub struct Sums<T> {
    pub layout: Layout,
    pub records: Vec<T>,
    pub footprint: Footprint,
    /// One for each group, unless the intercept's sum counts the rows.
    counters: Option<Vec<Counter>>,
    /// Whether observations are rows, and so bound the rank.
    n_is_rows: bool,
}

impl<T: Real> Sums<T> {
    /// Sums of no groups yet, with room for `expected_groups` if memory allows.
    pub fn new(rows: &Rows, expected_groups: usize) -> Self {
        let layout = rows.design.layout;
        let needs_counters = !layout.intercept || !rows.sizes.is_empty();
        let fits = memory::can_hold(expected_groups, layout.peak_floats());
        let reserved = if fits { expected_groups } else { 0 };
        Self {
            layout,
            records: Vec::with_capacity(reserved * layout.stride()),
            footprint: Footprint::default(),
            counters: needs_counters.then(Vec::new),
            n_is_rows: rows.sizes.counts.is_none(),
        }
    }

    /// Adds empty groups until there are `groups`.
    pub fn grow(&mut self, groups: usize) -> Result<()> {
        if groups * self.layout.stride() > self.records.capacity() {
            self.layout.require_memory(groups)?;
        }
        self.records.resize(groups * self.layout.stride(), T::default());
        if let Some(counters) = &mut self.counters {
            counters.resize(groups, Counter::EMPTY);
        }
        Ok(())
    }

    /// Tallies rows, if the intercept does not.
    #[inline(always)]
    pub fn count(
        &mut self,
        ids: &[u32],
        is_one_group: bool,
        weights: Option<&[f64]>,
        counts: Option<&[f64]>,
    ) {
        let Some(counters) = &mut self.counters else { return };
        if is_one_group && weights.or(counts).is_none() {
            counters[ids[0] as usize].n += ids.len() as f64;
            return;
        }
        for (row, &id) in ids.iter().enumerate() {
            let at = |all: Option<&[f64]>| all.map_or(1.0, |all| all[row]);
            counters[id as usize].add(at(weights), at(counts));
        }
    }

    /// Calls `decompose` with each finite group, its sums, the most their rank can be, and scratch.
    #[inline(always)]
    fn decompose_each(
        &mut self,
        m: usize,
        mut decompose: impl FnMut(usize, &mut [T], f64, &mut [f64]),
    ) {
        let mut scratch = vec![0.0; 2 * m];
        for (group, record) in self.records.chunks_exact_mut(m - 1 + triangle::size(m)).enumerate()
        {
            let (origin, sums) = record.split_at_mut(m - 1);
            let n = self.counters.as_ref().map_or(sums[0].high(), |all| all[group].n);
            if (0..m).all(|i| sums[triangle::diagonal(m, i)].high().is_finite()) {
                let rank = if self.n_is_rows { n } else { f64::INFINITY };
                decompose(group, sums, rank, &mut scratch);
            } else {
                // Only the diagonal is kept: it counts the rows and tells which column is to blame.
                origin.fill(T::default());
                (0..m).for_each(|i| sums[triangle::row(m, i)][1..].fill(T::default()));
            }
        }
    }

    fn tallies(&self) -> Option<Vec<Tally>> {
        let tally = |counter: &Counter| Tally {
            n: counter.n,
            log_weights: counter.log + counter.product.ln(),
        };
        self.counters.as_ref().map(|counters| counters.iter().map(tally).collect())
    }
}

impl Sums<f64> {
    /// Turns each group's sums into its triangle, and lists those that lost too many digits.
    #[inline(always)]
    fn find_doubtful(&mut self, m: usize, doubtful: &mut Vec<u32>) {
        self.decompose_each(
            m,
            #[inline(always)]
            |group, packed, rank, scratch| {
                let lost = triangle::decompose(m, packed, rank, scratch).lost_pivot;
                if lost || is_ill_conditioned(m, packed, scratch) {
                    doubtful.push(group as u32);
                }
            },
        );
    }

    /// Turns the sums into statistics.
    pub fn finish(mut self) -> FirstPass {
        let mut doubtful = Vec::new();
        let m = self.layout.width();
        simd::dispatch(
            #[inline(always)]
            || unrolled!(m in [2 3 4 5 6] => self.find_doubtful(m, &mut doubtful)),
        );
        let tallies = self.tallies();
        let Self { layout, records, footprint, .. } = self;
        let stats = Stats { layout, records, tallies, low: LowParts::default(), footprint };
        FirstPass { stats, doubtful }
    }
}

impl Sums<DoubleDouble> {
    /// Turns the sums into statistics. If there was an `earlier` pass, they replace its doubtful
    /// groups.
    pub fn finish(mut self, earlier: Option<FirstPass>) -> Stats {
        let layout = self.layout;
        let stride = layout.stride();
        simd::dispatch(
            #[inline(always)]
            || {
                let m = layout.width();
                let mut original = Vec::new();
                self.decompose_each(
                    m,
                    #[inline(always)]
                    |_, sums, rank, scratch| {
                        triangle::decompose_faithfully(m, sums, rank, &mut original, scratch);
                    },
                );
            },
        );
        let FirstPass { mut stats, doubtful } = earlier.unwrap_or_else(|| {
            let stats = Stats {
                layout,
                records: vec![0.0; self.records.len()],
                tallies: self.tallies(),
                low: LowParts::default(),
                footprint: self.footprint,
            };
            FirstPass { doubtful: (0..stats.groups() as u32).collect(), stats }
        });
        for (record, group) in self.records.chunks_exact(stride).zip(doubtful) {
            let target = &mut stats.records[group as usize * stride..][..stride];
            let (origin, high) = target.split_at_mut(layout.terms);
            simd::convert(record, origin, Real::high);
            stats.low.split(group as usize, &record[layout.terms..], high);
        }
        stats
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Random, assert_close};

    #[test]
    fn a_counter_sums_logs_whose_product_would_overflow() {
        let logs: Vec<_> = Random::new(1).normals(2000).iter().map(|value| 100.0 * value).collect();
        let mut counter = Counter::EMPTY;
        let mut expected = Tally::default();
        for (row, &log) in logs.iter().enumerate() {
            let count = if row % 50 == 0 { 2.5 } else { 1.0 };
            counter.add(log.exp(), count);
            expected.n += count;
            expected.log_weights += count * log;
        }
        assert_eq!(counter.n, expected.n);
        assert_close(counter.log + counter.product.ln(), expected.log_weights, 1e-9);
    }

    #[test]
    fn finishing_tells_sound_doubtful_and_undefined_groups_apart() {
        let sound = [7.0, 2.0, 1.0, 1.0];
        let cancelling = [7.0, 2.0, 2e4, 2e8 + 1.0];
        let undefined = [7.0, 2.0, f64::NAN, f64::INFINITY];
        let sums = Sums {
            layout: Layout { terms: 1, intercept: true },
            records: [sound, cancelling, undefined].concat(),
            footprint: Footprint::default(),
            counters: None,
            n_is_rows: true,
        };
        let FirstPass { stats, doubtful } = sums.finish();
        assert_eq!(doubtful, [1]);
        assert_eq!(stats.group(0).high, [2.0, 0.5, 0.5]);
        assert_eq!(stats.group(2).high, [2.0, 0.0, f64::INFINITY]);
    }
}
