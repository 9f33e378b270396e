//! The digamma and trigamma functions, less their leading terms.

/// From here on the asymptotic series are good to rounding.
pub const LARGE: f64 = 16.0;

/// digamma(x) - ln x, and trigamma(x) - 1 / x: differences of these do not cancel.
pub fn corrections(x: f64) -> (f64, f64) {
    let (mut y, mut first, mut second) = (x, 0.0, 0.0);
    while y < LARGE {
        first -= 1.0 / y;
        second += 1.0 / (y * y);
        y += 1.0;
    }
    if y > x {
        first += (y / x).ln();
        second += 1.0 / y - 1.0 / x;
    }
    let (r, r2) = (1.0 / y, 1.0 / (y * y));
    first -= r / 2.0 + r2 * (1.0 / 12.0 - r2 * (1.0 / 120.0 - r2 * (1.0 / 252.0 - r2 / 240.0)));
    second += r2 / 2.0 + r * r2 * (1.0 / 6.0 - r2 * (1.0 / 30.0 - r2 * (1.0 / 42.0 - r2 / 30.0)));
    (first, second)
}
