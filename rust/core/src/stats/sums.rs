//! Running cross-products, and their conversion into factors.

use super::{Footprint, LowParts, Stats, is_ill_conditioned};
use crate::Result;
use crate::design::{Layout, Rows};
use crate::numeric::{DoubleDouble, Real, factor};
use crate::runtime::memory;
use crate::runtime::simd::{self, unrolled};

/// Observations, and a sum of logs kept as a running product so that a row rarely needs a log.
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

/// Records laid out as in [`Stats`], but holding cross-products where it holds factors.
pub struct Sums<T> {
    pub layout: Layout,
    pub records: Vec<T>,
    pub footprint: Footprint,
    counters: Option<Vec<Counter>>,
    /// Whether observations are rows, and so bound the rank.
    n_is_rows: bool,
}

impl<T: Real> Sums<T> {
    pub fn new(rows: &Rows, expected_groups: usize) -> Self {
        let layout = rows.design.layout;
        let counted = !layout.intercept || !rows.sizes.is_empty();
        let fits = memory::can_hold(expected_groups, layout.peak_floats());
        let reserved = if fits { expected_groups } else { 0 };
        Self {
            layout,
            records: Vec::with_capacity(reserved * layout.stride()),
            footprint: Footprint::default(),
            counters: counted.then(Vec::new),
            n_is_rows: rows.sizes.counts.is_none(),
        }
    }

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

    /// Calls `factorise` with each finite group, its sums, the most their rank can be, and scratch.
    #[inline(always)]
    fn for_each(&mut self, m: usize, mut factorise: impl FnMut(usize, &mut [T], f64, &mut [f64])) {
        let mut scratch = vec![0.0; 2 * m];
        for (group, record) in self.records.chunks_exact_mut(m - 1 + factor::size(m)).enumerate() {
            let (origin, sums) = record.split_at_mut(m - 1);
            let n = self.counters.as_ref().map_or(sums[0].high(), |all| all[group].n);
            if (0..m).all(|i| sums[factor::diagonal(m, i)].high().is_finite()) {
                let rank = if self.n_is_rows { n } else { f64::INFINITY };
                factorise(group, sums, rank, &mut scratch);
            } else {
                // Only the diagonal is kept: it counts the rows and tells which column is to blame.
                origin.fill(T::default());
                (0..m).for_each(|i| sums[factor::row(m, i)][1..].fill(T::default()));
            }
        }
    }

    fn tallies(&self) -> Option<Vec<super::Tally>> {
        let tally = |counter: &Counter| [counter.n, counter.log + counter.product.ln()];
        self.counters.as_ref().map(|counters| counters.iter().map(tally).collect())
    }
}

impl Sums<f64> {
    #[inline(always)]
    fn find_doubtful(&mut self, m: usize, doubtful: &mut Vec<u32>) {
        self.for_each(
            m,
            #[inline(always)]
            |group, packed, rank, scratch| {
                let lost = factor::factorise(m, packed, rank, scratch).has_pivot;
                if lost || is_ill_conditioned(m, packed, scratch) {
                    doubtful.push(group as u32);
                }
            },
        );
    }

    /// The statistics, and the groups among them that need double-double.
    pub fn finish(mut self) -> (Stats, Vec<u32>) {
        let mut doubtful = Vec::new();
        let m = self.layout.width();
        simd::dispatch(
            #[inline(always)]
            || unrolled!(m in [2 3 4 5 6] => self.find_doubtful(m, &mut doubtful)),
        );
        let (layout, tallies, low) = (self.layout, self.tallies(), LowParts::default());
        (Stats { layout, records: self.records, tallies, low, footprint: self.footprint }, doubtful)
    }
}

impl Sums<DoubleDouble> {
    /// Replaces the `groups` of `stats`, in ascending order, by these; with no `stats`, all are new.
    pub fn finish(mut self, earlier: Option<(Stats, Vec<u32>)>) -> Stats {
        let (layout, stride) = (self.layout, self.layout.stride());
        simd::dispatch(
            #[inline(always)]
            || {
                let (m, mut original) = (layout.width(), Vec::new());
                self.for_each(
                    m,
                    #[inline(always)]
                    |_, sums, rank, scratch| {
                        factor::factorise_faithfully(m, sums, rank, &mut original, scratch);
                    },
                );
            },
        );
        let (mut stats, groups) = earlier.unwrap_or_else(|| {
            let records = vec![0.0; self.records.len()];
            let groups = (0..(records.len() / stride) as u32).collect();
            (
                Stats {
                    layout,
                    records,
                    tallies: self.tallies(),
                    low: LowParts::default(),
                    footprint: self.footprint,
                },
                groups,
            )
        });
        for (record, group) in self.records.chunks_exact(stride).zip(groups) {
            let target = &mut stats.records[group as usize * stride..][..stride];
            let (origin, high) = target.split_at_mut(layout.terms);
            crate::runtime::simd::convert(record, origin, Real::high);
            stats.low.split(group as usize, &record[layout.terms..], high);
        }
        stats
    }
}
