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
    /// The weighted sum of squares about the prior's mean, which takes only one pass over the rows.
    AboutPriorMean(usize),
    /// For the ratio of a total to a weight that is itself a total of the same rows.
    Ratio(Covariances),
}

/// The columns of the variances, with divisor n, of a ratio's two parts.
#[derive(Clone, Copy)]
pub struct Covariances {
    /// Of the rows of its numerator.
    pub numerator: usize,
    /// Of those of its denominator.
    pub denominator: usize,
    /// Their covariance.
    pub both: usize,
}

impl Aggregates {
    /// Writes the sum of squares of each group of `columns` to `out`. The first of `parameters`
    /// is the prior's mean, if it has one.
    #[inline(always)]
    pub(super) fn squares(
        &self,
        columns: &[&[Nullable]],
        parameters: &[&[Nullable]],
        out: &mut [Nullable],
    ) {
        let rows = out.len();
        let column = |place: usize| &columns[place][..rows];
        let n = Nullable::unchecked(column(self.n));
        let weight = Nullable::unchecked(column(self.weight));
        let mean = |row: usize| match self.centre {
            Centre::Total(place) => column(place)[row].or_nan() / weight[row],
            Centre::Mean(place) => column(place)[row].or_nan(),
        };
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
            Spread::AboutPriorMean(place) => {
                for (row, (out, whole)) in out.iter_mut().zip(column(place)).enumerate() {
                    let gap = mean(row) - parameters[0][row].or_nan();
                    *out = whole.map(|whole| remainder(whole, weight[row] * gap * gap));
                }
            }
            Spread::Ratio(Covariances { numerator, denominator, both }) => {
                for (row, out) in out.iter_mut().enumerate() {
                    let parts =
                        [numerator, denominator, both].map(|place| column(place)[row].or_nan());
                    let squares =
                        n[row] * n[row] * residual_variance(mean(row), parts) / weight[row];
                    *out = (n[row] > 1.0 && weight[row] != 0.0).then_some(squares).into();
                }
            }
        }
    }
}

/// The variance of y - `ratio` x, from those of y and x and their covariance. Over the square of
/// the mean of x, it is the variance that one row gives the ratio (the delta method).
#[inline(always)]
fn residual_variance(ratio: f64, [of_y, of_x, both]: [f64; 3]) -> f64 {
    remainder(of_y + ratio * ratio * of_x, 2.0 * ratio * both)
}

/// A sum of squares less a `part` of it, or zero if no more than rounding is left.
#[inline(always)]
fn remainder(whole: f64, part: f64) -> f64 {
    const CANCELLED: f64 = 1e-13;
    let left = whole - part;
    if left <= CANCELLED * whole { 0.0 } else { left }
}
