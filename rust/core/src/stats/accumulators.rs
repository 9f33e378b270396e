//! What a group of one mean, proportion or rate keeps of its rows: the least that a prior needs.

use bytemuck::{Pod, Zeroable};

use super::Moments;
use crate::numeric::sum_in_lanes;

/// The most statistics that an [`Accumulator`] gives.
pub const MOST_FIELDS: usize = 6;

/// An accumulator's statistics, followed by zeros.
pub type Fields = [f64; MOST_FIELDS];

/// A row's response, and then up to two values that say more about it, or else ones.
pub type Row = [f64; 3];

/// The statistics of one group. All zeros, the default, are those of no rows.
pub trait Accumulator: Pod + Default + Send + Sync {
    /// The names of its statistics.
    const NAMES: &'static [&'static str];

    /// Takes in one row.
    fn add(&mut self, row: Row);

    /// Takes in the rows that `columns` hold, which are all as long.
    #[inline(always)]
    fn add_all(&mut self, [first, second, third]: [&[f64]; 3]) {
        // A copy can stay in registers.
        let mut own = *self;
        for ((&first, &second), &third) in first.iter().zip(second).zip(third) {
            own.add([first, second, third]);
        }
        *self = own;
    }

    /// Takes in the rows of `other`.
    fn merge(&mut self, other: &Self);

    /// Its statistics, in the order of [`Self::NAMES`].
    fn fields(&self) -> Fields;

    /// The inverse of [`Self::fields`].
    fn from_fields(fields: Fields) -> Self;
}

/// A run of fewer rows than this is not worth SIMD.
const FEW_ROWS: usize = 32;

/// The number and total of unweighted rows.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Total {
    n: f64,
    total: f64,
}

impl Accumulator for Total {
    const NAMES: &'static [&'static str] = &["n", "total"];

    #[inline(always)]
    fn add(&mut self, [value, ..]: Row) {
        self.merge(&Self { n: 1.0, total: value });
    }

    #[inline(always)]
    fn add_all(&mut self, [values, ..]: [&[f64]; 3]) {
        let total = if values.len() < FEW_ROWS {
            values.iter().sum()
        } else {
            sum_in_lanes(values, values, |value, _| value)
        };
        self.merge(&Self { n: values.len() as f64, total });
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        self.n += other.n;
        self.total += other.total;
    }

    #[inline(always)]
    fn fields(&self) -> Fields {
        [self.n, self.total, 0.0, 0.0, 0.0, 0.0]
    }

    fn from_fields([n, total, ..]: Fields) -> Self {
        Self { n, total }
    }
}

/// The same for rows that hold a value, its weight and its repeats.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct WeightedTotal(Events);

impl Accumulator for WeightedTotal {
    const NAMES: &'static [&'static str] = &["n", "weight", "total"];

    #[inline(always)]
    fn add(&mut self, [value, weight, count]: Row) {
        self.0.add([weight * value, weight, count]);
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }

    #[inline(always)]
    fn fields(&self) -> Fields {
        self.0.fields()
    }

    fn from_fields(fields: Fields) -> Self {
        Self(Events::from_fields(fields))
    }
}

/// The totals of rows that hold events, their trials or exposure, and the row's repeats.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(32))]
pub struct Events([f64; 4]);

impl Events {
    /// Makes every row count `share` times as much.
    #[inline(always)]
    pub fn discount(&mut self, share: f64) {
        self.0.iter_mut().for_each(|sum| *sum *= share);
    }
}

impl Accumulator for Events {
    const NAMES: &'static [&'static str] = &["n", "weight", "total", "squared_sizes"];

    #[inline(always)]
    fn add(&mut self, [events, size, count]: Row) {
        self.merge(&Self([count, count * size, count * events, count * size * size]));
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(sum, more)| *sum += more);
    }

    #[inline(always)]
    fn fields(&self) -> Fields {
        let [n, weight, total, squared_sizes] = self.0;
        [n, weight, total, squared_sizes, 0.0, 0.0]
    }

    fn from_fields([n, weight, total, squared_sizes, ..]: Fields) -> Self {
        Self([n, weight, total, squared_sizes])
    }
}

/// The sums of unweighted rows and of their squares, measured from an origin among them. That takes
/// no division, and a large offset costs no digits.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(32))]
pub struct Spread {
    pub(super) origin: f64,
    pub(super) count: u64,
    pub(super) sum: f64,
    pub(super) squares: f64,
}

impl Accumulator for Spread {
    const NAMES: &'static [&'static str] = &["n", "mean", "squares"];

    #[inline(always)]
    fn add(&mut self, [value, ..]: Row) {
        if self.count.is_multiple_of(Self::RECENTRING_ROWS) {
            std::hint::cold_path();
            self.recentre(value);
        }
        let gap = value - self.origin;
        self.count += 1;
        self.sum += gap;
        self.squares += gap * gap;
    }

    #[inline(always)]
    fn add_all(&mut self, [values, ..]: [&[f64]; 3]) {
        if let Some(&first) = values.first() {
            self.recentre(first);
        }
        let origin = self.origin;
        let (mut sum, mut squares) = (0.0, 0.0);
        if values.len() < FEW_ROWS {
            for gap in values.iter().map(|value| value - origin) {
                sum += gap;
                squares += gap * gap;
            }
        } else {
            sum = sum_in_lanes(values, values, |value, _| value - origin);
            squares = sum_in_lanes(values, values, |value, _| (value - origin) * (value - origin));
        }
        self.count += values.len() as u64;
        self.sum += sum;
        self.squares += squares;
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        if self.count == 0 {
            *self = *other;
        } else if other.count > 0 {
            let mut own = self.moments();
            own.join(other.moments());
            *self = Self::about_mean(own);
        }
    }

    #[inline(always)]
    fn fields(&self) -> Fields {
        let Moments { n, mean, squares, .. } = self.moments();
        [n, mean, squares, 0.0, 0.0, 0.0]
    }

    fn from_fields([n, mean, squares, ..]: Fields) -> Self {
        Self { origin: mean, count: n as u64, sum: 0.0, squares }
    }
}

impl Spread {
    /// The origin follows the mean this often, so a wild first row costs only a few digits.
    const RECENTRING_ROWS: u64 = 256;

    #[inline(always)]
    fn about_mean(Moments { n, mean, remainder, squares, .. }: Moments) -> Self {
        let sum = n * remainder;
        Self { origin: mean, count: n as u64, sum, squares: squares + sum * remainder }
    }

    /// Moves the origin to the mean, or to the `next` row if there is none yet.
    #[inline(always)]
    fn recentre(&mut self, next: f64) {
        if self.count == 0 {
            self.origin = next;
        } else {
            self.move_to_mean();
        }
    }

    #[inline(never)]
    fn move_to_mean(&mut self) {
        *self = Self::about_mean(self.moments());
    }

    /// The count as a float. A signed integer converts in one instruction.
    #[inline(always)]
    pub(super) fn n(&self) -> f64 {
        self.count.cast_signed() as f64
    }

    #[inline(always)]
    fn moments(&self) -> Moments {
        let step = self.sum / self.n().max(1.0);
        let mean = self.origin + step;
        let squares = self.squares - step * self.sum;
        Moments {
            n: self.n(),
            weight: self.n(),
            mean,
            remainder: step - (mean - self.origin),
            squares: if squares < 0.0 { 0.0 } else { squares },
        }
    }
}

/// A row holds a value, its weight and its repeats.
impl Accumulator for Moments {
    const NAMES: &'static [&'static str] = &["n", "weight", "mean", "squares"];

    #[inline(always)]
    fn add(&mut self, [value, weight, count]: Row) {
        self.join(Self::of_row(value, weight, count));
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        if other.n != 0.0 {
            self.join(*other);
        }
    }

    #[inline(always)]
    fn fields(&self) -> Fields {
        [self.n, self.weight, self.mean, self.squares, 0.0, 0.0]
    }

    fn from_fields([n, weight, mean, squares, ..]: Fields) -> Self {
        Self { n, weight, mean, remainder: 0.0, squares }
    }
}

/// The totals of a ratio's two parts, and their sums of squares and products about their means.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Ratio {
    n: f64,
    totals: [f64; 2],
    means: [f64; 2],
    squares: [f64; 2],
    products: f64,
}

impl Ratio {
    /// Makes every row count `share` times as much.
    #[inline(always)]
    pub fn discount(&mut self, share: f64) {
        self.n *= share;
        self.totals.iter_mut().chain(&mut self.squares).for_each(|sum| *sum *= share);
        self.products *= share;
    }
}

impl Accumulator for Ratio {
    const NAMES: &'static [&'static str] =
        &["n", "total", "weight", "variance", "per_variance", "covariance"];

    #[inline(always)]
    fn add(&mut self, [numerator, denominator, _]: Row) {
        let both = [numerator, denominator];
        self.merge(&Self { n: 1.0, totals: both, means: both, squares: [0.0; 2], products: 0.0 });
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        let share = other.n / (self.n + other.n).max(1.0);
        let gaps = [other.means[0] - self.means[0], other.means[1] - self.means[1]];
        for (part, gap) in gaps.into_iter().enumerate() {
            self.totals[part] += other.totals[part];
            self.means[part] += share * gap;
            self.squares[part] += other.squares[part] + self.n * share * gap * gap;
        }
        self.products += other.products + self.n * share * gaps[0] * gaps[1];
        self.n += other.n;
    }

    #[inline(always)]
    fn fields(&self) -> Fields {
        let Self { n, totals, squares, products, .. } = *self;
        let mean = |sum: f64| sum / n.max(1.0);
        [n, totals[0], totals[1], mean(squares[0]), mean(squares[1]), mean(products)]
    }

    fn from_fields([n, total, weight, variance, per_variance, covariance]: Fields) -> Self {
        let totals = [total, weight];
        let means = totals.map(|total| total / n.max(1.0));
        Self {
            n,
            totals,
            means,
            squares: [n * variance, n * per_variance],
            products: n * covariance,
        }
    }
}

/// The least and greatest of some values. Both are NaN if any value is.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Extremes {
    n: f64,
    least: f64,
    greatest: f64,
}

impl Extremes {
    /// The two, if there have been any values.
    pub fn get(&self) -> Option<[f64; 2]> {
        (self.n > 0.0).then_some([self.least, self.greatest])
    }
}

impl Accumulator for Extremes {
    const NAMES: &'static [&'static str] = &["n", "least", "greatest"];

    #[inline(always)]
    fn add(&mut self, [value, ..]: Row) {
        self.merge(&Self { n: 1.0, least: value, greatest: value });
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        if self.n == 0.0 || other.least.is_nan() {
            (self.least, self.greatest) = (other.least, other.greatest);
        } else if other.n > 0.0 && !self.least.is_nan() {
            self.least = self.least.min(other.least);
            self.greatest = self.greatest.max(other.greatest);
        }
        self.n += other.n;
    }

    #[inline(always)]
    fn fields(&self) -> Fields {
        [self.n, self.least, self.greatest, 0.0, 0.0, 0.0]
    }

    fn from_fields([n, least, greatest, ..]: Fields) -> Self {
        Self { n, least, greatest }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Random, assert_close};

    /// Checks that rows give the `expected` fields one by one, as a run, and in merged parts.
    fn check<A: Accumulator>(columns: [&[f64]; 3], expected: &[f64]) {
        let run = |rows: std::ops::Range<usize>| {
            let mut part = A::default();
            part.add_all(columns.map(|column| &column[rows.clone()]));
            part
        };
        let mut singly = A::default();
        (0..100).for_each(|row| singly.add(columns.map(|column| column[row])));
        let mut merged = A::default();
        for rows in [0..0, 0..7, 7..7, 7..100] {
            merged.merge(&A::from_fields(run(rows).fields()));
        }
        for found in [singly, run(0..100), merged] {
            for (&found, &expected) in found.fields().iter().zip(expected) {
                assert_close(found / expected, 1.0, 1e-11);
            }
        }
    }

    #[test]
    fn every_accumulator_matches_plain_sums() {
        let [y, w, c] = [1, 2, 3].map(|seed| -> Vec<_> {
            Random::new(seed).normals(100).into_iter().map(f64::exp).collect()
        });
        let columns = [&y[..], &w, &c];
        let sum = |term: &dyn Fn(usize) -> f64| (0..100).map(term).sum::<f64>();
        let (total, size, n) = (sum(&|i| y[i]), sum(&|i| w[i]), sum(&|i| c[i]));
        let squares = sum(&|i| (y[i] - total / 100.0).powi(2));
        check::<Total>(columns, &[100.0, total]);
        check::<Spread>(columns, &[100.0, total / 100.0, squares]);

        let weight = sum(&|i| c[i] * w[i]);
        check::<Events>(columns, &[n, weight, sum(&|i| c[i] * y[i]), sum(&|i| c[i] * w[i] * w[i])]);
        let mean = sum(&|i| c[i] * w[i] * y[i]) / weight;
        check::<Moments>(
            columns,
            &[n, weight, mean, sum(&|i| c[i] * w[i] * (y[i] - mean).powi(2))],
        );

        let per_variance = sum(&|i| (w[i] - size / 100.0).powi(2)) / 100.0;
        let covariance = sum(&|i| (w[i] - size / 100.0) * y[i]) / 100.0;
        check::<Ratio>(columns, &[100.0, total, size, squares / 100.0, per_variance, covariance]);
        let [least, greatest] = [f64::min, f64::max].map(|end| y.iter().copied().fold(1.0, end));
        check::<Extremes>(columns, &[100.0, least, greatest]);
    }
}
