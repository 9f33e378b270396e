//! What is kept of one group, and how it is laid out.

use crate::Result;
use crate::design::Layout;
use crate::numeric::{DoubleDouble, Real, triangle};
use crate::runtime::{memory, simd};

impl Layout {
    /// The length of a record: an origin for each column but the first, then the triangle.
    #[inline(always)]
    pub const fn stride(self) -> usize {
        self.terms + triangle::size(self.width())
    }

    /// The most values that a group takes while it is summed or merged: in both precisions, or as
    /// parts beside their total.
    pub(super) const fn peak_floats(self) -> usize {
        4 * self.stride()
    }

    /// Refuses more `groups` than memory can hold.
    pub(super) fn require_memory(self, groups: usize) -> Result<()> {
        let describe = || format!("{groups} groups of {} terms", self.terms);
        memory::require(groups, self.peak_floats(), describe)
    }
}

/// What a group's triangle does not tell about its rows.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    /// The number of observations.
    pub n: f64,
    /// The sum of the logs of their weights.
    pub log_weights: f64,
}

impl Tally {
    /// `n` observations of unit weight.
    #[inline(always)]
    pub fn unweighted(n: f64) -> Self {
        Self { n, log_weights: 0.0 }
    }
}

/// The low-order parts of the triangles of the groups kept in double-double, in group order.
#[derive(Debug, Clone, Default)]
pub struct LowParts {
    /// The numbers of those groups, in ascending order.
    pub groups: Vec<u32>,
    /// A packed triangle of low-order parts for each.
    pub values: Vec<f64>,
}

impl LowParts {
    /// Stores `triangle` as the next precise group: its high parts in `high`, its low parts here.
    pub(super) fn split(&mut self, group: usize, triangle: &[DoubleDouble], high: &mut [f64]) {
        self.groups.push(group as u32);
        self.values.extend(triangle.iter().map(|element| element.low));
        simd::convert(triangle, high, |element| element.high);
    }
}

/// One group's statistics.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    /// The number of observations.
    pub n: f64,
    /// The sum of the logs of their weights.
    pub log_weights: f64,
    /// The values that columns 1 and up are measured from; all zero without an intercept.
    pub origin: &'a [f64],
    /// The packed triangle, rounded to `f64`.
    pub high: &'a [f64],
    /// What that rounding left over, if the group is kept in double-double.
    pub low: Option<&'a [f64]>,
}

impl Group<'_> {
    /// The first column that holds NaN or infinity, or whose squares overflow.
    #[inline(always)]
    pub fn undefined_column(&self, m: usize) -> Option<usize> {
        (0..m).find(|&i| !self.high[triangle::diagonal(m, i)].is_finite())
    }

    /// Copies the triangle of the rows as measured from `origin`.
    #[inline(always)]
    pub(crate) fn load<T: Real>(&self, origin: &[f64], out: &mut [T]) {
        match self.low {
            None => simd::convert(self.high, out, T::from),
            Some(low) => {
                for (element, (&high, &low)) in out.iter_mut().zip(self.high.iter().zip(low)) {
                    *element = T::from_parts(high, low);
                }
            }
        }
        // The intercept's row holds the column means, and nothing else depends on the origin.
        for (mean, (&own, &new)) in out[1..].iter_mut().zip(self.origin.iter().zip(origin)) {
            *mean = *mean + (T::from(own) - T::from(new));
        }
    }
}
