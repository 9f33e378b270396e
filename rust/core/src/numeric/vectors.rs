//! Sums and lengths of short vectors.

use super::Real;

/// The sum of the products of `a` and `b`, as far as the shorter goes.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b)
}

/// The sum of the squares of `values`.
#[inline(always)]
pub fn squares(values: &[f64]) -> f64 {
    if values.len() < 32 { dot(values, values) } else { sum_in_lanes(values, values, |a, b| a * b) }
}

/// The sum of `term` over pairs of values, in lanes that need not wait for each other.
#[inline(always)]
pub fn sum_in_lanes<T: Real>(a: &[T], b: &[T], term: impl Fn(T, T) -> T) -> T {
    let (b, last_b) = b[..a.len()].as_chunks::<16>();
    let (a, last_a) = a.as_chunks::<16>();
    let mut lanes = [T::default(); 16];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..16 {
            lanes[lane] = lanes[lane] + term(a[lane], b[lane]);
        }
    }
    let mut sum = T::default();
    for (&a, &b) in last_a.iter().zip(last_b) {
        sum = sum + term(a, b);
    }
    // If the compiler sees the lanes added up, it does not vectorise the loop that fills them.
    let lanes = std::hint::black_box(lanes);
    let eight: [T; 8] = std::array::from_fn(|lane| lanes[lane] + lanes[lane + 8]);
    let four: [T; 4] = std::array::from_fn(|lane| eight[lane] + eight[lane + 4]);
    sum + ((four[0] + four[2]) + (four[1] + four[3]))
}

/// Adds `scale` times `source` to `target`.
#[inline(always)]
pub fn add_scaled(target: &mut [f64], scale: f64, source: &[f64]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += scale * source;
    }
}

/// Sums of squares that have lost nothing to overflow or underflow.
pub const SAFE_SQUARES: std::ops::Range<f64> = 1e-290..1e290;

/// The Euclidean length, also where the squares would overflow or underflow.
#[inline(always)]
pub fn length(values: &[f64]) -> f64 {
    if let [only] = values {
        return only.abs();
    }
    let squares = squares(values);
    if SAFE_SQUARES.contains(&squares) {
        squares.sqrt()
    } else {
        values.iter().fold(0.0, |sum, value| value.hypot(sum))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::DoubleDouble;
    use crate::testing::{Random, assert_close};

    #[test]
    fn sums_of_whole_numbers_are_exact_at_every_length() {
        for count in 0..100 {
            let integers = Random::new(1).integers(count, 1000);
            let expected = integers.iter().map(|value| value * value).sum::<u64>() as f64;
            let mut values: Vec<_> = integers.iter().map(|&value| value as f64).collect();
            let precise: Vec<_> = values.iter().map(|&value| DoubleDouble::from(value)).collect();
            assert_eq!(squares(&values), expected);
            assert_eq!(sum_in_lanes(&precise, &precise, |a, b| a * b).high, expected);
            let original = values.clone();
            add_scaled(&mut values, 2.0, &original);
            assert_eq!(dot(&values, &original), 3.0 * expected);
        }
    }

    #[test]
    fn a_length_survives_overflow_and_underflow() {
        for scale in [1e-300, 1.0, 1e300] {
            assert_close(length(&[3.0 * scale, -4.0 * scale]) / scale, 5.0, 1e-14);
            assert_eq!(length(&[-scale]), scale);
        }
    }
}
