//! The joint distribution of a Normal mean and its unknown noise.

use super::{StudentT, parameters};

/// 1 / sigma² ~ Gamma(`shape`, `rate`), and given it, mean ~ N(`location`, sigma² / `n0`).
#[derive(Debug, Clone, Copy)]
pub struct NormalGamma {
    /// The centre of the mean.
    pub location: f64,
    /// The weight of rows that this is worth.
    pub n0: f64,
    /// Half the degrees of freedom.
    pub shape: f64,
    /// Half the sum of squares. It is zero after equal rows under a flat prior.
    pub rate: f64,
}

parameters!(NormalGamma { location: Real, n0: Positive, shape: Positive, rate: NonNegative });

impl NormalGamma {
    /// The distribution of the mean alone.
    #[inline(always)]
    pub fn of_mean(self) -> StudentT {
        let scale = (self.rate / self.shape).sqrt() / self.n0.sqrt();
        StudentT { df: 2.0 * self.shape, location: self.location, scale }
    }
}
