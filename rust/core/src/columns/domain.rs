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
    fn excludes(self, value: f64) -> bool {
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
    fn excludes_any(self, values: &[f64]) -> bool {
        let mut any = false;
        for &value in values {
            any |= self.excludes(value);
        }
        any
    }

    pub fn check(self, name: &str, values: &[f64]) -> Result<()> {
        crate::runtime::simd::dispatch(
            #[inline(always)]
            || self.check_each(name, values),
        )
    }

    #[inline(always)]
    fn check_each(self, name: &str, values: &[f64]) -> Result<()> {
        let (failed, requirement) = match self {
            Self::Real => return Ok(()),
            Self::Positive => (Self::Positive.excludes_any(values), "positive"),
            Self::NonNegative => (Self::NonNegative.excludes_any(values), "zero or more"),
            Self::Whole => (Self::Whole.excludes_any(values), "a whole number, zero or more"),
            Self::Binary => (Self::Binary.excludes_any(values), "0 or 1 (pass trials= for totals)"),
            Self::Proportion => (Self::Proportion.excludes_any(values), "between 0 and 1"),
        };
        match failed.then(|| values.iter().find(|&&v| self.excludes(v))) {
            Some(Some(&value)) => Err(Error::value(name, requirement, value)),
            _ => Ok(()),
        }
    }
}

/// What limits a count of events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Trials,
    Exposure,
}

impl Size {
    #[inline(always)]
    fn excludes(self, events: f64, size: f64) -> bool {
        match self {
            Self::Trials => (events > size) & (events < f64::INFINITY),
            Self::Exposure => (events > 0.0) & (size == 0.0),
        }
    }

    /// Checks events against their sizes; each comes with its name.
    pub fn check(self, events: (&str, &[f64]), sizes: (&str, &[f64])) -> Result<()> {
        let (pairs, mut failed) = (|| events.1.iter().zip(sizes.1), false);
        crate::runtime::simd::dispatch(
            #[inline(always)]
            || {
                let mut any = false;
                for (&events, &size) in pairs() {
                    any |= self.excludes(events, size);
                }
                failed = any;
            },
        );
        let bound = if self == Self::Trials { "at most" } else { "0 where there is no" };
        match failed.then(|| pairs().find(|&(&events, &size)| self.excludes(events, size))) {
            Some(Some((&value, size))) => {
                Err(Error::value(events.0, format!("{bound} {} ({size:?})", sizes.0), value))
            }
            _ => Ok(()),
        }
    }
}
