//! Numbers that may be null, at no cost in space or in SIMD.

use bytemuck::{Pod, Zeroable};

/// One NaN pattern stands for null. Nothing outside this file knows which.
const NULL_BITS: u64 = 0x7FF8_0000_6E75_6C6C;

/// A float, which may be NaN, or else null. It is an `Option<f64>` in eight bytes.
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Nullable(f64);

/// What stands in the place of an answer that cannot be given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    /// An input was null, or there is no such answer.
    Null,
    /// An input was NaN or infinite.
    NaN,
}

impl Nullable {
    /// No value.
    pub const NULL: Self = Self(f64::from_bits(NULL_BITS));

    /// Whether there is no value. NaN is a value.
    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0.to_bits() == NULL_BITS
    }

    /// Whether it is neither null, NaN nor infinite.
    #[inline(always)]
    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The value, if there is one.
    #[inline(always)]
    pub fn get(self) -> Option<f64> {
        (!self.is_null()).then_some(self.0)
    }

    /// The value, with an ordinary NaN for null.
    #[inline(always)]
    pub fn or_nan(self) -> f64 {
        if self.is_null() { f64::NAN } else { self.0 }
    }

    /// The value if it is finite, or else what any answer that depends on it must be.
    #[inline(always)]
    pub fn finite(self) -> Result<f64, Missing> {
        match Missing::among(&[self]) {
            None => Ok(self.0),
            Some(missing) => Err(missing),
        }
    }

    /// Applies `function` to the value, and leaves null as it is.
    #[inline(always)]
    pub fn map(self, function: impl FnOnce(f64) -> f64) -> Self {
        let value = Self(function(self.0));
        if self.is_null() { self } else { value }
    }

    /// A value from outside, where a NaN might have the pattern of null.
    #[inline(always)]
    pub(super) fn imported(value: f64) -> Self {
        Self(Self(value).or_nan())
    }

    /// Values that were computed here, as a slice of these.
    #[inline(always)]
    pub fn slice(values: &[f64]) -> &[Self] {
        bytemuck::cast_slice(values)
    }

    /// The values for arithmetic whose result is discarded wherever one is null.
    #[inline(always)]
    pub fn unchecked(values: &[Self]) -> &[f64] {
        bytemuck::cast_slice(values)
    }
}

impl Missing {
    /// What an answer must be if any of its `inputs` is null or not finite. NaN wins over null.
    #[inline(always)]
    pub fn among(inputs: &[Nullable]) -> Option<Self> {
        let (mut all_are_finite, mut has_nan) = (true, false);
        for input in inputs {
            all_are_finite &= input.is_finite();
            has_nan |= !input.is_finite() & !input.is_null();
        }
        (!all_are_finite).then_some(if has_nan { Self::NaN } else { Self::Null })
    }
}

impl From<f64> for Nullable {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self(value)
    }
}

impl From<Option<f64>> for Nullable {
    #[inline(always)]
    fn from(value: Option<f64>) -> Self {
        value.map_or(Self::NULL, Self)
    }
}

impl From<Missing> for Nullable {
    #[inline(always)]
    fn from(missing: Missing) -> Self {
        match missing {
            Missing::Null => Self::NULL,
            Missing::NaN => Self(f64::NAN),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nan_and_null_stay_apart() {
        let [number, nan, infinity] = [1.5, f64::NAN, f64::INFINITY].map(Nullable::from);
        assert_eq!(Missing::among(&[number, number]), None);
        assert_eq!(Missing::among(&[number, Nullable::NULL]), Some(Missing::Null));
        assert_eq!(Missing::among(&[Nullable::NULL, nan]), Some(Missing::NaN));
        assert_eq!(infinity.finite(), Err(Missing::NaN));
        assert!(Nullable::NULL.map(|value| -value).is_null());
        assert!(!Nullable::from(Nullable::NULL.or_nan()).is_null());
        assert!(Nullable::imported(f64::from_bits(NULL_BITS)).get().is_some_and(f64::is_nan));
    }
}
