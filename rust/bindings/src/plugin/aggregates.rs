//! Python's description of each group's aggregates.

use polars_bayes_core::models::conjugate::{Aggregates, Centre, Covariances, Spread};
use polars_core::prelude::*;
use serde::Deserialize;

use crate::columns::ticks_per_second;

/// Which input holds each aggregate. There is always `n`, and either `mean` or `total`.
#[derive(Deserialize, Default)]
#[serde(default)]
pub struct AggregatesSpec {
    n: usize,
    weight: Option<usize>,
    mean: Option<usize>,
    total: usize,
    /// The spread, as a sum of squares, a variance with divisor n, or an sd with divisor n - 1.
    squares: Option<usize>,
    variance: Option<usize>,
    sd: Option<usize>,
    squares_about_prior_mean: Option<usize>,
    /// For overdispersed counts, the sum of the squares of the rows' sizes.
    squared_sizes: Option<usize>,
    /// For a ratio, beside `variance`: that of the denominator, and the covariance of the two.
    per_variance: Option<usize>,
    covariance: Option<usize>,
    /// No aggregate, but a value with the dtype of a response that Polars has cast to `Float64`.
    pub dtype: Option<usize>,
}

impl AggregatesSpec {
    /// The places of what [`Lists::aggregates`](super::weighted::Lists::aggregates) gives, from
    /// `first` on.
    pub fn of_lists(first: usize) -> Self {
        let (weight, total, squares) = (Some(first + 1), first + 2, Some(first + 3));
        Self { n: first, weight, total, squares, ..Self::default() }
    }

    /// Converts the aggregates of a Duration from its ticks to seconds.
    pub fn convert_to_seconds(&self, series: &mut [Series], unit: TimeUnit) {
        let ticks = ticks_per_second(unit);
        series[self.total] = &series[self.total] / ticks;
        if let Some(variance) = self.variance {
            series[variance] = &series[variance] / (ticks * ticks);
        }
    }

    fn covariances(&self) -> Option<Covariances> {
        let (numerator, denominator) = (self.variance?, self.per_variance?);
        Some(Covariances { numerator, denominator, both: self.covariance? })
    }

    pub fn places(&self) -> Aggregates {
        let spread = (self.covariances().map(Spread::Ratio))
            .or(self.squares.or(self.squared_sizes).map(Spread::Squares))
            .or(self.squares_about_prior_mean.map(Spread::AboutPriorMean))
            .or(self.variance.map(Spread::Variance))
            .or(self.sd.map(Spread::Sd));
        Aggregates {
            n: self.n,
            weight: self.weight.unwrap_or(self.n),
            centre: self.mean.map_or(Centre::Total(self.total), Centre::Mean),
            spread: spread.unwrap_or(Spread::Unneeded),
        }
    }
}
