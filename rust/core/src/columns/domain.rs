//! Which values a column or parameter may hold. NaN and null always pass: they mark their group.

use super::Column;
use crate::runtime::simd;
use crate::{Error, Result};

/// A set of allowed values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Domain {
    /// Any number.
    Real,
    /// Above zero.
    Positive,
    /// Zero or more.
    NonNegative,
    /// 0, 1, 2 and so on.
    Whole,
    /// 0 or 1.
    Binary,
    /// From 0 to 1.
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

    /// Refuses the first of `values` that lies outside, calling them `name`.
    pub fn check(self, name: &str, values: &[f64]) -> Result<()> {
        if self == Self::Real {
            return Ok(());
        }
        simd::dispatch(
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
        if failed && let Some(&value) = values.iter().find(|&&value| self.excludes(value)) {
            return Err(Error::value(name, requirement, value));
        }
        Ok(())
    }
}

/// A column with the values that it may hold.
pub struct CheckedColumn<'a> {
    /// What errors call it.
    pub label: &'a str,
    /// The values allowed.
    pub domain: Domain,
    /// Those that it holds.
    pub column: Column<'a>,
}

impl CheckedColumn<'_> {
    /// Checks `values` that were read from it.
    pub fn check(&self, values: &[f64]) -> Result<()> {
        self.domain.check(self.label, values)
    }
}

/// What limits a count of events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    /// No more events than trials.
    Trials,
    /// No events without exposure.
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

    /// Checks `events` against their `sizes`. The `names` of both are for the error.
    pub fn check(self, events: &[f64], sizes: &[f64], names: [&str; 2]) -> Result<()> {
        let pairs = || events.iter().copied().zip(sizes.iter().copied());
        let failed = simd::dispatch(
            #[inline(always)]
            || pairs().fold(false, |any, (events, size)| any | self.excludes(events, size)),
        );
        if failed && let Some((value, size)) = pairs().find(|&(own, size)| self.excludes(own, size))
        {
            let [events_name, sizes_name] = names;
            let bound = if self == Self::Trials { "at most" } else { "0 where there is no" };
            return Err(Error::value(
                events_name,
                format!("{bound} {sizes_name} ({size:?})"),
                value,
            ));
        }
        Ok(())
    }
}
