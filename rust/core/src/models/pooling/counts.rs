//! Beta and Gamma priors from each group's events and its trials or exposure.

use super::rising::Histogram;
use super::{refuse, require_groups};
use crate::Result;
use crate::dist::{Beta, Gamma};
use crate::numeric::minimise;
use crate::numeric::roots::{Bracket, increasing_root};
use crate::runtime::parallel;

/// The groups that have trials or exposure, and no NaN or infinity.
fn usable(events: &[f64], sizes: &[f64]) -> Result<Vec<(f64, f64)>> {
    let pairs = events.iter().copied().zip(sizes.iter().copied());
    let groups: Vec<_> =
        pairs.filter(|&(events, size)| size > 0.0 && (events + size).is_finite()).collect();
    require_groups(groups.len())?;
    Ok(groups)
}

fn totals(groups: &[(f64, f64)]) -> (f64, f64) {
    groups.iter().fold((0.0, 0.0), |sums, group| (sums.0 + group.0, sums.1 + group.1))
}

/// The likelihood at one concentration, maximised over the link (logit or log) of the mean.
#[derive(Clone, Copy)]
struct Profile {
    link: f64,
    information: f64,
    /// With the penalty on the spread.
    log_likelihood: f64,
}

/// The best concentration, up to about `largest`, with its profile.
fn search(
    largest: f64,
    start: f64,
    profile: impl Fn(f64, f64) -> Result<Profile>,
) -> Result<(f64, Profile)> {
    let mut link = start;
    let objective = |log: f64| {
        let found = profile(log.exp(), link)?;
        link = found.link;
        Ok(0.5 * found.information.ln() - found.log_likelihood)
    };
    match minimise::scalar(objective, -12.0, largest.ln())? {
        Some(log) => Ok((log.exp(), profile(log.exp(), link)?)),
        None => {
            refuse("the fit did not converge, because these groups put no bound on their spread")
        }
    }
}

/// Where a score, given with its information, is zero.
fn zero_of(mut score: impl FnMut(f64) -> (f64, f64), start: f64) -> Result<f64> {
    let bracket = Bracket { low: start - 40.0, high: start + 40.0 };
    let negated = |link| {
        let (value, information) = score(link);
        (-value, information)
    };
    increasing_root(negated, bracket, start, 1e-6)
        .map_or_else(|| refuse("the search for the typical rate did not converge"), Ok)
}

pub fn learn_beta(successes: &[f64], trials: &[f64]) -> Result<Beta> {
    let groups = usable(successes, trials)?;
    let (all_successes, all_trials) = totals(&groups);
    if all_successes == 0.0 || all_successes == all_trials {
        return refuse(
            "every trial has the same outcome, so the data show neither a typical rate nor a spread",
        );
    }
    if groups.iter().all(|group| group.1 <= 1.0) {
        return refuse(
            "no group has more than one trial, so the spread between groups cannot be told from chance",
        );
    }
    let successes = Histogram::new(groups.iter().map(|group| group.0));
    let failures = Histogram::new(groups.iter().map(|group| group.1 - group.0));
    let trials = Histogram::new(groups.iter().map(|group| group.1));
    let profile = |size: f64, start: f64| {
        let score = |logit: f64| {
            let (p, q) = Beta::from_logit(logit);
            let (up, down) = (successes.derivatives(size * p), failures.derivatives(size * q));
            let slope = size * p * q;
            (slope * (up.0 - down.0), slope * slope * (up.1 + down.1))
        };
        let link = zero_of(score, start)?;
        let (p, q) = Beta::from_logit(link);
        let fit = successes.log_rising(size * p) + failures.log_rising(size * q)
            - trials.log_rising(size);
        // The correlation within a group, 1 / (size + 1), is kept off both 0 and 1.
        let penalty = 0.5 * size.ln() - size.ln_1p();
        Ok(Profile { link, information: score(link).1, log_likelihood: fit + penalty })
    };
    let start = (all_successes / (all_trials - all_successes)).ln();
    let (size, found) = search(1e3 * all_trials, start, profile)?;
    let (p, q) = Beta::from_logit(found.link);
    let uncertainty = (p * q / found.information).min(0.5);
    let size = (size + 1.0) / (1.0 + size * uncertainty) - 1.0;
    Ok(Beta { alpha: size * p, beta: size * q })
}

/// Groups of equal exposure act together: that exposure, their number and their events.
type Pool = (f64, f64, f64);

pub fn learn_gamma(events: &[f64], exposures: &[f64]) -> Result<Gamma> {
    let mut groups = usable(events, exposures)?;
    let (all_events, all_exposure) = totals(&groups);
    let events = Histogram::new(groups.iter().map(|group| group.0));
    if events.count() < 2.0 {
        return refuse(
            "fewer than two groups have any events, so the data show no spread of rates",
        );
    }
    groups.sort_unstable_by_key(|group| group.1.to_bits());
    let runs = groups.chunk_by(|a, b| a.1 == b.1);
    let pools: Vec<_> = runs.map(|run| (run[0].1, run.len() as f64, totals(run).0)).collect();
    let sum = |term: &(dyn Fn(&[Pool]) -> (f64, f64) + Sync)| {
        parallel::map(pools.chunks(parallel::grain(5)).collect(), |pools| Ok(term(pools)))
            .map(|parts| totals(&parts))
    };
    let profile = |shape: f64, start: f64| {
        let mut failure = Ok(());
        let mut score = |log_mean: f64| {
            let mean = log_mean.exp();
            let sums = sum(&|pools| {
                pools.iter().fold((0.0, 0.0), |sums, &(exposure, groups, events)| {
                    let (expected, share) = (mean * exposure, shape / (shape + mean * exposure));
                    let information = (groups + events / shape) * expected * share * share;
                    (sums.0 + share * (events - groups * expected), sums.1 + information)
                })
            });
            sums.unwrap_or_else(|error| {
                failure = Err(error);
                (0.0, 1.0)
            })
        };
        let link = zero_of(&mut score, start)?;
        let (information, scale) = (score(link).1, link.exp() / shape);
        failure?;
        let cost = |&(exposure, groups, events): &Pool| {
            (groups * shape + events) * (scale * exposure).ln_1p()
        };
        let costs = sum(&|pools| (pools.iter().map(cost).sum(), 0.0))?.0;
        let fit = events.log_rising(shape) + all_events * scale.ln() - costs;
        Ok(Profile { link, information, log_likelihood: fit - 0.5 * shape.ln() })
    };
    let (shape, found) = search(1e3 * all_events, (all_events / all_exposure).ln(), profile)?;
    let shape = 1.0 / (1.0 / shape + (1.0 + 1.0 / shape) / found.information);
    Ok(Gamma { shape, rate: shape / found.link.exp() })
}
