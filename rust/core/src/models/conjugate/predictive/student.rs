//! Student's tail in a fixed number of steps, several times faster than the incomplete Beta function.
//!
//! With a = df / 2 and w = ln(1 + t² / df), the two tails together are proportional to the integral
//! from w to infinity of exp(-(a - 1/4) s) s^(-1/2) g(s), where g(s) = (sinh(s/2) / (s/2))^(-1/2).
//! Each term of the power series of g integrates to an incomplete Gamma function (DiDonato and
//! Morris 1992, section 9).

use std::f64::consts::FRAC_2_SQRT_PI;

use cdflib::special::error_fc_scaled;

use crate::dist::{Distribution, StudentT};

/// The coefficients of s², s⁴ and so on in g.
const SERIES: [f64; 7] = [
    -1.0 / 48.0,
    1.0 / 2560.0,
    -7.879_670_965_608_465e-6,
    1.696_766_579_172_178e-7,
    -3.805_064_191_721_906e-9,
    8.748_377_596_315_407e-11,
    -2.044_523_359_411_974e-12,
];

/// The series keeps twelve digits if a is at least this, and t² / df is at most [`MOST_RATIO`].
const LEAST_SHAPE: f64 = 8.0;
const MOST_RATIO: f64 = 1.5;

/// The probability of a value on the far side of `x` from the centre.
#[inline]
pub fn smaller_tail(student: StudentT, x: f64) -> f64 {
    let ratio = ((x - student.location) / student.scale).powi(2) / student.df;
    if ratio <= MOST_RATIO {
        return 0.5 * both_tails(0.5 * student.df, ratio);
    }
    let tails = student.tails(x);
    if x < student.location { tails.below } else { tails.above }
}

/// The incomplete Beta function of shapes `shape` and 1/2, at 1 / (1 + `ratio`).
#[inline]
fn both_tails(shape: f64, ratio: f64) -> f64 {
    let steps = (LEAST_SHAPE + 1.0 - shape).max(0.0) as u32;
    let raised = shape + f64::from(steps);
    let w = ratio.ln_1p();
    let decay = raised - 0.25;
    let (root, step) = ((decay * w).sqrt(), 1.0 / decay);

    // The integral of each power of s from w on, over exp(-decay w), and that from zero on.
    let mut beyond = error_fc_scaled(root);
    let mut whole = 1.0;
    let mut edge = 0.5 * FRAC_2_SQRT_PI * root * step;
    let (mut sum_beyond, mut sum_whole) = (beyond, whole);
    let mut power = 0.5;
    for coefficient in SERIES {
        let (first, second) = (power * step, (power + 1.0) * step);
        beyond = first * second * beyond + edge * (second + w);
        whole *= first * second;
        edge *= w * w;
        power += 2.0;
        sum_beyond += coefficient * beyond;
        sum_whole += coefficient * whole;
    }

    // Each step back down to `shape` adds a positive term (Abramowitz and Stegun 26.5.16).
    if steps > 0 {
        let complement = ratio / (1.0 + ratio);
        let mut term =
            0.5 * FRAC_2_SQRT_PI * (decay * complement).sqrt() * (-0.25 * w).exp() / raised;
        for from in (1..=steps).rev().map(|above| shape + f64::from(above)) {
            term *= (1.0 + ratio) * from / (from - 0.5);
            sum_beyond += term;
        }
    }
    (-decay * w).exp() * sum_beyond / sum_whole
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_series_matches_the_incomplete_beta_function() {
        for df in [1e-3, 0.5, 1.0, 2.7, 9.0, 15.9, 16.0, 16.1, 18.0, 28.4, 1e3, 1e7, 1e16] {
            let student = StudentT { df, location: 0.0, scale: 1.0 };
            for t in (0..300).map(|step| f64::from(step) / 10.0) {
                let error = smaller_tail(student, t) / student.tails(t).above - 1.0;
                assert!(error.abs() < 5e-12, "{error} at {t} with {df} df");
            }
        }
    }
}
