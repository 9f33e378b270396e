//! Sums of log rising factorials, ln Γ(a + k) - ln Γ(a), over many k that are mostly repeats.

use cdflib::special::gamma_log;
use cdflib::special::internal::algdiv;

use super::profile::Score;
use crate::numeric::digamma::{LARGE, corrections};

/// One value of k, and how often it occurs.
struct Bin {
    k: f64,
    times: f64,
}

/// The distinct positive values of k. A zero adds nothing to any sum.
pub struct Histogram {
    bins: Vec<Bin>,
}

impl Histogram {
    /// Counts the positive `values`.
    pub fn new(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.filter(|&k| k > 0.0).collect();
        // Positive floats are in the order of their bits.
        values.sort_unstable_by_key(|value| value.to_bits());
        let runs = values.chunk_by(|a, b| a == b);
        Self { bins: runs.map(|run| Bin { k: run[0], times: run.len() as f64 }).collect() }
    }

    /// How many values are positive.
    pub fn count(&self) -> f64 {
        self.bins.iter().map(|bin| bin.times).sum()
    }

    /// The sum of ln Γ(a + k) - ln Γ(a).
    pub fn log_rising(&self, a: f64) -> f64 {
        let base = gamma_log(a);
        // For a large `a` the difference would cancel, and `algdiv` gives it directly.
        let term = |k: f64| if a < LARGE { gamma_log(a + k) - base } else { -algdiv(k, a) };
        self.bins.iter().map(|bin| bin.times * term(bin.k)).sum()
    }

    /// The derivatives of [`Self::log_rising`] in `a`.
    pub fn score(&self, a: f64) -> Score {
        let (base_digamma, base_trigamma) = corrections(a);
        let mut score = Score::default();
        for &Bin { k, times } in &self.bins {
            let (digamma, trigamma) = corrections(a + k);
            score.slope += times * ((k / a).ln_1p() + (digamma - base_digamma));
            score.information += times * (k / (a * (a + k)) + (base_trigamma - trigamma));
        }
        score
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_match_a_plain_loop_over_the_factors() {
        let values = [3, 0, 1, 3, 40, 3, 1];
        let histogram = Histogram::new(values.into_iter().map(f64::from));
        assert_eq!(histogram.count(), 6.0);
        for a in [0.01, 2.5, LARGE, 1e9] {
            let factors = || values.iter().flat_map(|&k| 0..k).map(|step| a + f64::from(step));
            let logs: f64 = factors().map(f64::ln).sum();
            let slope: f64 = factors().map(f64::recip).sum();
            let information: f64 = factors().map(|factor| factor.powi(-2)).sum();
            let score = histogram.score(a);
            assert!((histogram.log_rising(a) / logs - 1.0).abs() < 1e-12);
            assert!((score.slope / slope - 1.0).abs() < 1e-12);
            assert!((score.information / information - 1.0).abs() < 1e-12);
        }
    }
}
