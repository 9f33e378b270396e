//! The digamma and trigamma functions, less their leading terms.

/// From here on the asymptotic series are good to rounding.
pub const LARGE: f64 = 16.0;

/// digamma(x) - ln x, and then trigamma(x) - 1 / x, for positive x.
///
/// Both tend to zero as x grows, so the difference between their values at two large arguments
/// keeps its digits, which a difference of digammas would not.
pub fn corrections(x: f64) -> (f64, f64) {
    let mut digamma = 0.0;
    let mut trigamma = 0.0;

    // Step up to where the series hold, by digamma(x) = digamma(x + 1) - 1 / x.
    let mut shifted = x;
    while shifted < LARGE {
        digamma -= 1.0 / shifted;
        trigamma += 1.0 / (shifted * shifted);
        shifted += 1.0;
    }
    if shifted > x {
        digamma += (shifted / x).ln();
        trigamma += 1.0 / shifted - 1.0 / x;
    }

    // The asymptotic series, whose coefficients come from the Bernoulli numbers.
    let r = 1.0 / shifted;
    let r2 = 1.0 / (shifted * shifted);
    let digamma_tail = 1.0 / 12.0 - r2 * (1.0 / 120.0 - r2 * (1.0 / 252.0 - r2 / 240.0));
    let trigamma_tail = 1.0 / 6.0 - r2 * (1.0 / 30.0 - r2 * (1.0 / 42.0 - r2 / 30.0));
    digamma -= r / 2.0 + r2 * digamma_tail;
    trigamma += r2 / 2.0 + r * r2 * trigamma_tail;
    (digamma, trigamma)
}

#[cfg(test)]
mod tests {
    use std::f64::consts::{EULER_GAMMA, LN_2, PI};

    use super::*;

    #[test]
    fn matches_the_closed_forms_at_one_and_a_half() {
        let (digamma, trigamma) = corrections(1.0);
        assert!((digamma + EULER_GAMMA).abs() < 1e-13);
        assert!((trigamma - (PI * PI / 6.0 - 1.0)).abs() < 1e-13);

        let (digamma, trigamma) = corrections(0.5);
        assert!((digamma + EULER_GAMMA + LN_2).abs() < 1e-13);
        assert!((trigamma - (PI * PI / 2.0 - 2.0)).abs() < 1e-13);
    }

    #[test]
    fn matches_harmonic_sums_where_only_the_series_is_used() {
        let harmonic: f64 = (1..40).map(|k| 1.0 / f64::from(k)).sum();
        let squares: f64 = (1..40).map(|k| 1.0 / f64::from(k * k)).sum();
        let (digamma, trigamma) = corrections(40.0);
        assert!((digamma + 40.0_f64.ln() - (harmonic - EULER_GAMMA)).abs() < 1e-14);
        assert!((trigamma + 1.0 / 40.0 - (PI * PI / 6.0 - squares)).abs() < 1e-14);
    }
}
