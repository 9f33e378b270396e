//! The tails of a beta-binomial count, in bounded time for any number of trials.

use super::smaller_of_overlapping;
use crate::dist::Beta;

/// A tail that takes more terms than this is integrated instead.
const MOST_TERMS: usize = 2000;

/// What is left of a sum may be ignored below this share of it.
const NEGLIGIBLE: f64 = 1e-16;

/// Binomial(`trials`, p), where p has the distribution `proportion`.
#[derive(Clone, Copy)]
pub struct BetaBinomial {
    pub proportion: Beta,
    pub trials: f64,
}

impl BetaBinomial {
    /// The smaller of P(Y ≤ `successes`) and P(Y ≥ `successes`).
    pub fn smaller_tail(self, successes: f64) -> f64 {
        let Self { proportion: Beta { alpha, beta }, trials } = self;
        if trials == 1.0 {
            return if successes == 1.0 { alpha } else { beta } / (alpha + beta);
        }
        let failures = Self { proportion: Beta { alpha: beta, beta: alpha }, trials };
        let at_most = || self.at_most(successes);
        let at_least = || failures.at_most(trials - successes);
        if successes * (alpha + beta) < trials * alpha {
            smaller_of_overlapping(at_most(), at_least)
        } else {
            smaller_of_overlapping(at_least(), at_most)
        }
    }

    fn at_most(self, count: f64) -> f64 {
        if count >= self.trials {
            return 1.0;
        }
        self.summed(count).unwrap_or_else(|| self.integrated(count))
    }

    /// The distribution of the least proportion at which more than `count` trials would succeed.
    fn threshold(self, count: f64) -> Beta {
        Beta { alpha: count + 1.0, beta: self.trials - count }
    }

    /// The distribution of the proportion once `count` is seen.
    fn posterior(self, count: f64) -> Beta {
        let Beta { alpha, beta } = self.proportion;
        Beta { alpha: alpha + count, beta: beta + (self.trials - count) }
    }

    /// P(Y = `count`), as likelihood times prior over posterior at the last one's centre. Unlike
    /// differences of log Gamma functions, that keeps its digits for large shapes.
    fn mass(self, count: f64) -> f64 {
        let posterior = self.posterior(count);
        let logit = (posterior.alpha / posterior.beta).ln();
        let (proportion, _) = Beta::from_logit(logit);
        let likelihood =
            self.threshold(count).logit_density(logit) / (proportion * (self.trials - count));
        likelihood * (self.proportion.logit_density(logit) / posterior.logit_density(logit))
    }

    /// P(Y ≤ `count`) term by term from `count` down, unless that takes too long.
    fn summed(self, count: f64) -> Option<f64> {
        let Self { proportion: Beta { alpha, beta }, trials } = self;
        let mut term = self.mass(count);
        let mut sum = term;
        let mut left = count;
        for _ in 0..MOST_TERMS {
            if left == 0.0 || term * left <= NEGLIGIBLE * sum {
                return Some(sum);
            }
            let failures = trials - left;
            term *= left * (beta + failures) / ((alpha + (left - 1.0)) * (failures + 1.0));
            sum += term;
            left -= 1.0;
        }
        None
    }

    /// P(Y ≤ `count`) as the chance that the proportion is below its [threshold](Self::threshold):
    /// the trapezoid rule over the logit, for the narrower one's density times the other's tail.
    fn integrated(self, count: f64) -> f64 {
        let variance = |Beta { alpha, beta }: Beta| 1.0 / alpha + 1.0 / beta;
        let (proportion, threshold) = (self.proportion, self.threshold(count));
        let integrand = |logit: f64| {
            if variance(threshold) < variance(proportion) {
                threshold.logit_density(logit) * proportion.local(logit).tails.below
            } else {
                proportion.logit_density(logit) * threshold.local(logit).tails.above
            }
        };
        let both = self.posterior(count);
        let centre = (both.alpha / both.beta).ln();
        let step = (0.6 * variance(both).sqrt()).min(0.25);
        let mut sum = integrand(centre);
        // The integrand is log-concave, so once it is negligible it stays so.
        for direction in [-step, step] {
            for steps in 1..MOST_TERMS {
                let term = integrand(centre + direction * steps as f64);
                sum += term;
                if term <= NEGLIGIBLE * sum {
                    break;
                }
            }
        }
        step * sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summing_and_integrating_agree() {
        for (alpha, beta) in [(0.5, 0.5), (0.01, 3.0), (2.0, 40.0), (900.0, 500.0), (3e7, 9e7)] {
            let law = BetaBinomial { proportion: Beta { alpha, beta }, trials: 1500.0 };
            let mean = (1500.0 * alpha / (alpha + beta)).floor();
            for count in [0.0, (0.7 * mean).floor(), mean] {
                let (sum, integral) = (law.summed(count).unwrap(), law.integrated(count));
                assert!((sum - integral).abs() <= 1e-9 * sum, "{sum} {integral} {alpha} {count}");
            }
        }
    }

    #[test]
    fn a_uniform_proportion_makes_every_count_as_likely() {
        for trials in [2.0, 99.0, 1e6, 1e12] {
            let law = BetaBinomial { proportion: Beta { alpha: 1.0, beta: 1.0 }, trials };
            for count in [0.0, (0.3 * trials).floor()] {
                let expected = (count + 1.0) / (trials + 1.0);
                assert!((law.smaller_tail(count) / expected - 1.0).abs() < 1e-9);
                assert!((law.smaller_tail(trials - count) / expected - 1.0).abs() < 1e-9);
            }
        }
    }
}
