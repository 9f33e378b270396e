//! Probabilities that keep their digits near both 0 and 1.

use super::{Distribution, Normal, normal};
use crate::{Error, Result};

/// The probability on each side of a point. Both are kept, so that a small one loses no digits.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tails {
    /// Of less than the point.
    pub below: f64,
    /// Of more.
    pub above: f64,
}

impl Tails {
    /// At or below the start of the support.
    pub const NONE_BELOW: Self = Self::new(0.0, 1.0);
    /// At or above its end.
    pub const NONE_ABOVE: Self = Self::new(1.0, 0.0);
    /// Where they cannot be computed.
    pub const NAN: Self = Self::new(f64::NAN, f64::NAN);

    /// The two should add up to one.
    pub const fn new(below: f64, above: f64) -> Self {
        Self { below, above }
    }

    /// Those of the negated variable at the negated point.
    pub const fn flipped(self) -> Self {
        Self::new(self.above, self.below)
    }

    /// The tails at `offset` from a point mass.
    pub(super) fn of_point_mass(offset: f64) -> Self {
        Self::new(f64::from(offset > 0.0), f64::from(offset < 0.0))
    }
}

/// The probability whose quantile is wanted, with the standard Normal's quantile to start from.
#[derive(Debug, Clone, Copy)]
pub struct Probability {
    /// On each side of the quantile.
    pub tails: Tails,
    /// The standard Normal's quantile.
    pub deviate: f64,
}

impl Probability {
    /// `below` must lie strictly between 0 and 1.
    pub fn below(below: f64) -> Self {
        let tails = Tails::new(below, 1.0 - below);
        Self { tails, deviate: normal::standard_quantile(tails) }
    }

    /// The same, or else an error that calls it `name`.
    pub fn checked(name: &str, below: f64) -> Result<Self> {
        if below > 0.0 && below < 1.0 {
            return Ok(Self::below(below));
        }
        Err(Error::value(name, "strictly between 0 and 1", below))
    }

    /// The probability below this standard Normal `deviate`.
    pub fn of_deviate(deviate: f64) -> Self {
        Self { tails: Normal::STANDARD.tails(deviate), deviate }
    }

    /// The two ends of the equal-tailed interval that holds `level`.
    pub fn interval(level: f64) -> Result<[Self; 2]> {
        Self::checked("level", level)?;
        let lower = Self::below(0.5 * (1.0 - level));
        Ok([lower, lower.flipped()])
    }

    /// One minus this.
    pub fn flipped(self) -> Self {
        Self { tails: self.tails.flipped(), deviate: -self.deviate }
    }
}
