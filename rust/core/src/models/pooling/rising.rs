//! Sums of log rising factorials, ln Γ(a + k) - ln Γ(a), over many k that are mostly repeats.

use cdflib::special::gamma_log;
use cdflib::special::internal::algdiv;

use crate::numeric::digamma::{LARGE, corrections};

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
