//! Which values a column or parameter may hold. NaN and null always pass: they mark their group.

use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Domain {
    Real,
    Positive,
    NonNegative,
    Whole,
    Binary,
    Proportion,
}

impl Domain {
    #[inline(always)]
    pub fn excludes(self, value: f64) -> bool {
        // Adding 2^52 rounds away any fraction, without a call that would stop vectorisation.
        const WHOLE: f64 = (1u64 << 52) as f64;
        match self {
            Self::Real => false,
            Self::Positive => value <= 0.0,
            Self::NonNegative => value < 0.0,
            Self::Whole => (value < 0.0) | (value < WHOLE) & ((value + WHOLE) - WHOLE != value),
            Self::Binary => value.is_finite() & (value != 0.0) & (value != 1.0),
            Self::Proportion => value.is_finite() & !(0.0..=1.0).contains(&value),
        }
    }

    #[inline(always)]
    pub fn check(self, name: &str, values: &[f64]) -> Result<()> {
        let any = |domain: Self| values.iter().fold(false, |any, &v| any | domain.excludes(v));
        let (failed, requirement) = match self {
            Self::Real => return Ok(()),
            Self::Positive => (any(Self::Positive), "positive"),
            Self::NonNegative => (any(Self::NonNegative), "zero or more"),
            Self::Whole => (any(Self::Whole), "a whole number, zero or more"),
            Self::Binary => (any(Self::Binary), "0 or 1 (pass trials= for totals)"),
            Self::Proportion => (any(Self::Proportion), "between 0 and 1"),
        };
        match failed.then(|| values.iter().find(|&&v| self.excludes(v))) {
            Some(Some(&value)) => Err(Error::value(name, requirement, value)),
            _ => Ok(()),
        }
    }
}
