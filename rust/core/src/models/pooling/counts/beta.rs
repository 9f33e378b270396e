//! A Beta prior for each group's chance of success, from the beta-binomial likelihood.

use super::profile::{Profile, Score, best_link, best_profile};
use super::rising::Histogram;
use super::{Group, total};
use crate::Result;
use crate::dist::Beta;
use crate::models::pooling::refuse;

/// Learns the prior from each group's total successes and trials.
pub(super) fn learn(groups: &[Group]) -> Result<Beta> {
    let all = total(groups);
    if all.events == 0.0 || all.events == all.size {
        return refuse(
            "every trial has the same outcome, so the data show neither a typical rate nor a spread",
        );
    }
    if groups.iter().all(|group| group.size <= 1.0) {
        return refuse(
            "no group has more than one trial, so the spread between groups cannot be told from chance",
        );
    }
    let likelihood = Likelihood {
        successes: Histogram::new(groups.iter().map(|group| group.events)),
        failures: Histogram::new(groups.iter().map(|group| group.size - group.events)),
        trials: Histogram::new(groups.iter().map(|group| group.size)),
    };
    let pooled_logit = (all.events / (all.size - all.events)).ln();
    let profile = |concentration, start| likelihood.profile(concentration, start);
    let best = best_profile(1e3 * all.size, pooled_logit, profile)?;

    // Widen the prior by the variance of its mean, here as a share of p q.
    let (p, q) = Beta::from_logit(best.link);
    let uncertainty = (p * q / best.information).min(0.5);
    let concentration = (best.concentration + 1.0) / (1.0 + best.concentration * uncertainty) - 1.0;
    Ok(Beta { alpha: concentration * p, beta: concentration * q })
}

/// The beta-binomial likelihood of all groups.
struct Likelihood {
    successes: Histogram,
    failures: Histogram,
    trials: Histogram,
}

impl Likelihood {
    /// In the logit of the mean.
    fn score(&self, concentration: f64, logit: f64) -> Score {
        let (p, q) = Beta::from_logit(logit);
        let in_alpha = self.successes.score(concentration * p);
        let in_beta = self.failures.score(concentration * q);
        // Alpha rises with the logit, and beta falls, at this rate.
        let rate = concentration * p * q;
        Score {
            slope: rate * (in_alpha.slope - in_beta.slope),
            information: rate * rate * (in_alpha.information + in_beta.information),
        }
    }

    fn profile(&self, concentration: f64, start: f64) -> Result<Profile> {
        let link = best_link(|logit| self.score(concentration, logit), start)?;
        let (p, q) = Beta::from_logit(link);
        let fit = self.successes.log_rising(concentration * p)
            + self.failures.log_rising(concentration * q)
            - self.trials.log_rising(concentration);
        // The correlation within a group, 1 / (concentration + 1), is kept off both 0 and 1.
        let penalty = 0.5 * concentration.ln() - concentration.ln_1p();
        let information = self.score(concentration, link).information;
        Ok(Profile { concentration, link, information, log_likelihood: fit + penalty })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::pooling::counts::examples::Rows;

    fn learn_beta(successes: &[f64], trials: &[f64]) -> Result<Beta> {
        learn(&Rows::of_totals(successes, trials).sums().usable()?)
    }

    #[test]
    fn recovers_the_uniform_prior_from_equally_common_counts() {
        let successes: Vec<f64> = (0..11_000).map(|group| f64::from(group % 11)).collect();
        let prior = learn_beta(&successes, &[10.0; 11_000]).unwrap();
        assert!((prior.alpha - 1.0).abs() < 2e-3);
        assert!((prior.beta - 1.0).abs() < 2e-3);
    }

    #[test]
    fn leaves_out_empty_and_undefined_groups() {
        let clean = learn_beta(&[1.0, 5.0, 3.0], &[9.0; 3]).unwrap();
        let mixed =
            learn_beta(&[1.0, 0.0, 5.0, f64::NAN, 3.0], &[9.0, 0.0, 9.0, 9.0, 9.0]).unwrap();
        assert_eq!((mixed.alpha, mixed.beta), (clean.alpha, clean.beta));
    }
}
