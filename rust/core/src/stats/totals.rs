//! The sufficient statistics of one group's mean, proportion or rate.

/// The sufficient statistics of one group.
#[derive(Debug, Clone, Copy, Default)]
pub struct Totals {
    /// The number of observations.
    pub n: f64,
    /// The sum of the weights, trials or exposures.
    pub weight: f64,
    /// The weighted sum: `weight` times `mean`.
    pub total: f64,
    /// The weighted mean.
    pub mean: f64,
    /// The weighted sum of squares about `mean`.
    pub squares: f64,
}

impl Totals {
    /// The statistics of rows with this weighted `mean`.
    #[inline(always)]
    pub fn from_mean(n: f64, weight: f64, mean: f64, squares: f64) -> Self {
        Self { n, weight, total: weight * mean, mean, squares }
    }

    /// The statistics of rows with this weighted `total`. With no weight, the mean is zero.
    #[inline(always)]
    pub fn from_total(n: f64, weight: f64, total: f64, squares: f64) -> Self {
        let mean = if weight == 0.0 { 0.0 } else { total / weight };
        Self { n, weight, total, mean, squares }
    }

    /// Whether the rows are equal but for rounding. The sd that Polars computes of equal values can
    /// reach a few units in their last place, however many they are.
    #[inline(always)]
    pub fn is_constant(&self) -> bool {
        let rounding = 16.0 * f64::EPSILON * self.mean;
        self.squares <= self.weight * rounding * rounding
    }
}
