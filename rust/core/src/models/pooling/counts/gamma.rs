//! A Gamma prior for each group's rate of events, from the negative binomial likelihood.

use super::profile::{Profile, Score, best_link, best_profile};
use super::rising::Histogram;
use super::{Group, Total, total};
use crate::Result;
use crate::dist::Gamma;
use crate::models::pooling::refuse;
use crate::runtime::parallel;

/// Learns the prior from each group's total events and exposure.
pub(super) fn learn(groups: &[Group]) -> Result<Gamma> {
    let all = total(groups);
    let events = Histogram::new(groups.iter().map(|group| group.events));
    if events.count() < 2.0 {
        return refuse(
            "fewer than two groups have any events, so the data show no spread of rates",
        );
    }
    let likelihood = Likelihood { events, all_events: all.events, pools: pools(groups) };
    let pooled_log_rate = (all.events / all.size).ln();
    let profile = |shape, start| likelihood.profile(shape, start);
    let best = best_profile(1e3 * all.events, pooled_log_rate, profile)?;

    // Widen the prior by the variance of its mean. Both are relative to the mean's square.
    let spread = 1.0 / best.concentration;
    let shape = 1.0 / (spread + (1.0 + spread) / best.information);
    Ok(Gamma { shape, rate: shape / best.link.exp() })
}

/// Groups of equal exposure, which act together.
struct Pool {
    /// Of each group.
    exposure: f64,
    groups: f64,
    /// Of all the groups.
    events: f64,
}

fn pools(groups: &[Group]) -> Vec<Pool> {
    let totals = groups.iter().map(|group| Total { events: group.events, size: group.size });
    let mut totals: Vec<_> = totals.collect();
    totals.sort_unstable_by_key(|group| group.size.to_bits());
    let pool = |run: &[Total]| Pool {
        exposure: run[0].size,
        groups: run.len() as f64,
        events: run.iter().map(|group| group.events).sum(),
    };
    totals.chunk_by(|a, b| a.size == b.size).map(pool).collect()
}

/// The negative binomial likelihood of all groups.
struct Likelihood {
    events: Histogram,
    all_events: f64,
    pools: Vec<Pool>,
}

impl Likelihood {
    /// What `work` makes of each share of the pools.
    fn in_shares<R: Send>(&self, work: impl Fn(&[Pool]) -> R + Sync) -> Result<Vec<R>> {
        let shares = self.pools.chunks(parallel::grain(5));
        parallel::map(shares.collect(), |pools| Ok(work(pools)))
    }

    /// In the log of the mean.
    fn score(&self, shape: f64, log_mean: f64) -> Result<Score> {
        let mean = log_mean.exp();
        let parts = self.in_shares(|pools| {
            let mut score = Score::default();
            for &Pool { exposure, groups, events } in pools {
                let expected = mean * exposure;
                let shrinkage = shape / (shape + expected);
                score.slope += shrinkage * (events - groups * expected);
                score.information += (groups + events / shape) * expected * shrinkage * shrinkage;
            }
            score
        })?;
        Ok(Score {
            slope: parts.iter().map(|part| part.slope).sum(),
            information: parts.iter().map(|part| part.information).sum(),
        })
    }

    fn profile(&self, shape: f64, start: f64) -> Result<Profile> {
        // The root finder cannot pass an error on, so a slope of zero stops it.
        let mut failure = Ok(());
        let score = |log_mean| {
            self.score(shape, log_mean).unwrap_or_else(|error| {
                failure = Err(error);
                Score { slope: 0.0, information: 1.0 }
            })
        };
        let link = best_link(score, start)?;
        failure?;

        let scale = link.exp() / shape;
        let cost =
            |pool: &Pool| (pool.groups * shape + pool.events) * (scale * pool.exposure).ln_1p();
        let costs = self.in_shares(|pools| pools.iter().map(cost).sum::<f64>())?;
        let fit = self.events.log_rising(shape) + self.all_events * scale.ln()
            - costs.iter().sum::<f64>();
        // The log of the rates' sd relative to their mean.
        let penalty = -0.5 * shape.ln();
        let information = self.score(shape, link)?.information;
        Ok(Profile { concentration: shape, link, information, log_likelihood: fit + penalty })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::pooling::counts::examples::Rows;

    #[test]
    fn recovers_the_exponential_prior_from_geometric_counts() {
        // Half the groups have no event, a quarter have one, and so on.
        let events: Vec<f64> = (1..1_u32 << 16).map(|i| f64::from(i.trailing_zeros())).collect();
        let rows = Rows::of_totals(&events, &vec![3.0; events.len()]);
        let prior = learn(&rows.sums().usable().unwrap()).unwrap();
        assert!((prior.shape - 1.0).abs() < 5e-3);
        assert!((prior.rate - 3.0).abs() < 2e-2);
    }

    #[test]
    fn the_score_of_many_exposures_is_the_plain_sum() {
        let events: Vec<f64> = (0..120_000).map(|i| f64::from(i % 7)).collect();
        let sizes: Vec<f64> = (0..120_000).map(|i| f64::from(1 + i / 2) * 1e-4).collect();
        let groups = Rows::of_totals(&events, &sizes).sums().usable().unwrap();
        let plain: f64 = groups.iter().map(|g| 2.0 * (g.events - g.size) / (2.0 + g.size)).sum();
        let likelihood = Likelihood {
            events: Histogram::new(groups.iter().map(|group| group.events)),
            all_events: total(&groups).events,
            pools: pools(&groups),
        };
        assert!((likelihood.score(2.0, 0.0).unwrap().slope / plain - 1.0).abs() < 1e-9);
    }
}
