//! How much of its past a group keeps when a new row arrives.

use std::ops::Range;

use crate::columns::{Column, Values};
use crate::{Error, Result};

/// When each row was observed.
pub struct Times<'a> {
    /// What errors call the column.
    pub label: &'a str,
    /// Either `I64` or `F64`.
    pub column: Column<'a>,
}

/// A time, with all its digits.
#[derive(Clone, Copy)]
pub enum Instant {
    Whole(i64),
    Real(f64),
}

impl Times<'_> {
    /// Replaces `out` by the times of `rows`. That of a null is arbitrary.
    pub(super) fn read(&self, rows: Range<usize>, out: &mut Vec<Instant>) -> Result<()> {
        out.clear();
        for (chunk, own, _) in self.column.pieces(rows) {
            match chunk.values {
                Values::I64(all) => out.extend(all[own].iter().copied().map(Instant::Whole)),
                Values::F64(all) => out.extend(all[own].iter().copied().map(Instant::Real)),
                _ => return Err(Error::Size("times must have 64 bits")),
            }
        }
        Ok(())
    }

    /// The error for a `row` that comes before the last one of its group.
    pub(super) fn backwards(&self, row: usize) -> Error {
        Error::Backwards { name: self.label.to_owned(), row }
    }
}

impl Instant {
    /// The time from `earlier` to this.
    #[inline(always)]
    pub fn since(self, earlier: Self) -> f64 {
        match (self, earlier) {
            (Self::Whole(now), Self::Whole(then)) => {
                now.checked_sub(then).map_or(now as f64 - then as f64, |gap| gap as f64)
            }
            (Self::Real(now), Self::Real(then)) => now - then,
            _ => f64::NAN,
        }
    }
}

/// The share 0.5^(age / half-life), remembered for as long as rows come at even steps.
pub struct Decay {
    half_life: f64,
    age: f64,
    share: f64,
}

impl Decay {
    /// An infinite `half_life` forgets nothing.
    pub fn new(half_life: f64) -> Self {
        Self { half_life, age: 0.0, share: 1.0 }
    }

    /// What a row counts for at this `age`.
    #[inline(always)]
    pub fn share(&mut self, age: f64) -> f64 {
        if age != self.age {
            self.age = age;
            self.share = (-age / self.half_life).exp2();
        }
        self.share
    }
}
