//! Two precisions behind one trait: `f64`, and pairs of them that carry about 32 digits.

use std::ops::{Add, Div, Mul, Sub};

/// The arithmetic that a kernel needs in order to run in either precision.
pub trait Real:
    Copy
    + Default
    + Send
    + Sync
    + From<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    /// A pivot below this share of its column's sum of squares is rounding noise.
    const NOISE: f64;

    /// The value `high + low`, where `low` is too small to change `high` as an `f64`.
    fn from_parts(high: f64, low: f64) -> Self;

    /// The nearest `f64`.
    fn high(self) -> f64;
}

impl Real for f64 {
    const NOISE: f64 = 1e-15;

    #[inline(always)]
    fn from_parts(high: f64, _: f64) -> Self {
        high
    }

    #[inline(always)]
    fn high(self) -> f64 {
        self
    }
}

/// An unevaluated sum of two floats (Dekker 1971).
#[derive(Debug, Clone, Copy, Default)]
pub struct DoubleDouble {
    /// The nearest `f64`.
    pub high: f64,
    /// What is left over.
    pub low: f64,
}

impl DoubleDouble {
    /// The exact sum of two floats (Knuth's two-sum).
    #[inline(always)]
    pub fn sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let b_rounded = high - a;
        Self { high, low: (a - (high - b_rounded)) + (b - b_rounded) }
    }

    /// The product, with its low part not yet folded into the high one.
    #[inline(always)]
    pub fn loose_product(self, other: Self) -> Self {
        let high = self.high * other.high;
        let error = self.high.mul_add(other.high, -high);
        Self { high, low: self.low.mul_add(other.high, self.high.mul_add(other.low, error)) }
    }

    /// The exact sum of two floats, of which the first is the larger (Dekker's fast two-sum).
    #[inline(always)]
    fn normalised(large: f64, small: f64) -> Self {
        let high = large + small;
        Self { high, low: small - (high - large) }
    }
}

impl From<f64> for DoubleDouble {
    #[inline(always)]
    fn from(high: f64) -> Self {
        Self { high, low: 0.0 }
    }
}

impl Add for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let sum = Self::sum(self.high, other.high);
        Self::normalised(sum.high, sum.low + (self.low + other.low))
    }
}

impl Sub for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + Self { high: -other.high, low: -other.low }
    }
}

impl Mul for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let product = self.loose_product(other);
        Self::normalised(product.high, product.low)
    }
}

impl Div for DoubleDouble {
    type Output = Self;

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        let guess = self.high / other.high;
        let remainder = self - other * Self::from(guess);
        Self::normalised(guess, remainder.high / other.high)
    }
}

impl Real for DoubleDouble {
    const NOISE: f64 = 1e-30;

    #[inline(always)]
    fn from_parts(high: f64, low: f64) -> Self {
        Self { high, low }
    }

    #[inline(always)]
    fn high(self) -> f64 {
        self.high
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Random;

    fn exact(value: DoubleDouble) -> i128 {
        value.high as i128 + value.low as i128
    }

    #[test]
    fn arithmetic_matches_that_of_wide_integers() {
        for four in Random::new(1).integers(4000, 1 << 50).chunks(4) {
            let [a, b, c, d] = [0, 1, 2, 3].map(|index| DoubleDouble::from(four[index] as f64));
            let (left, right) = (exact(a) * exact(b), exact(c) * exact(d));
            assert_eq!(exact(a * b), left);
            assert_eq!(exact(a * b + c * d), left + right);
            assert_eq!(exact(a * b - c * d), left - right);
            let restored = a * b / (c * d) * (c * d);
            assert!((restored - a * b).high.abs() <= DoubleDouble::NOISE * left as f64);
        }
    }

    #[test]
    fn a_sum_keeps_what_a_float_would_lose() {
        for sum in [DoubleDouble::sum(1.0, 1e-40), DoubleDouble::sum(1e-40, 1.0)] {
            assert_eq!((sum.high, sum.low), (1.0, 1e-40));
        }
    }
}
