//! Sums of log rising factorials, ln Γ(a + k) - ln Γ(a), over many k that are mostly repeats.

use cdflib::special::gamma_log;
use cdflib::special::internal::algdiv;

/// From here on the asymptotic series are good to rounding.
const LARGE: f64 = 16.0;

/// The distinct positive values of k, with how often each occurs.
pub struct Histogram(Vec<(f64, f64)>);

impl Histogram {
    pub fn new(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.filter(|&k| k > 0.0).collect();
        values.sort_unstable_by_key(|value| value.to_bits());
        Self(values.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64)).collect())
    }

    /// How many values are positive.
    pub fn count(&self) -> f64 {
        self.0.iter().map(|(_, times)| times).sum()
    }

    pub fn log_rising(&self, a: f64) -> f64 {
        let base = gamma_log(a);
        let one = |k: f64| if a < LARGE { gamma_log(a + k) - base } else { -algdiv(k, a) };
        self.0.iter().map(|&(k, times)| times * one(k)).sum()
    }

    /// The first derivative of [`Self::log_rising`] in `a`, and minus the second.
    pub fn derivatives(&self, a: f64) -> (f64, f64) {
        let own = corrections(a);
        self.0.iter().fold((0.0, 0.0), |(first, second), &(k, times)| {
            let other = corrections(a + k);
            let slope = (k / a).ln_1p() + (other.0 - own.0);
            let bend = k / (a * (a + k)) + (own.1 - other.1);
            (first + times * slope, second + times * bend)
        })
    }
}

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
