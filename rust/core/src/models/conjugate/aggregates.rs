//! The forms in which Polars hands over each group's sufficient statistics.

use crate::columns::Nullable;

/// Which of a list of columns holds each statistic.
#[derive(Clone, Copy)]
pub struct Aggregates {
    /// The observations.
    pub n: usize,
    /// The sum of the weights, trials or exposures.
    pub weight: usize,
    /// The total or the mean.
    pub centre: Centre,
    /// What gives the sum of squares.
    pub spread: Spread,
}

/// The column that locates each group.
#[derive(Clone, Copy)]
pub enum Centre {
    /// Its weighted sum.
    Total(usize),
    /// That sum over its weight.
    Mean(usize),
}

/// The columns that give each group's sum of squares.
#[derive(Clone, Copy)]
pub enum Spread {
    /// The likelihood has no use for it.
    Unneeded,
    /// The sum itself.
    Squares(usize),
    /// The variance, with divisor n.
    Variance(usize),
    /// The standard deviation, with divisor n - 1.
    Sd(usize),
}

impl Aggregates {
    /// Writes the sum of squares of each group of `columns` to `out`.
    #[inline(always)]
    pub(super) fn squares(&self, columns: &[&[Nullable]], out: &mut [Nullable]) {
        let rows = out.len();
        let column = |place: usize| &columns[place][..rows];
        let n = Nullable::unchecked(column(self.n));
        match self.spread {
            Spread::Unneeded => {}
            Spread::Squares(place) => out.copy_from_slice(column(place)),
            Spread::Variance(place) => {
                for ((out, variance), n) in out.iter_mut().zip(column(place)).zip(n) {
                    *out = variance.map(|variance| variance * n);
                }
            }
            Spread::Sd(place) => {
                for ((out, sd), &n) in out.iter_mut().zip(column(place)).zip(n) {
                    *out = if n > 1.0 { sd.map(|sd| sd * sd * (n - 1.0)) } else { 0.0.into() };
                }
            }
        }
    }
}
