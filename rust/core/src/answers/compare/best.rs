//! The probability that each arm is best, and what choosing it is expected to cost.

use super::arm::{Arm, Axis, width};
use crate::dist::{Distribution, Posterior, Tails};
use crate::numeric::quadrature::integrate;

/// The Gauss rule's error allowed per panel; the Kronrod value that is kept is far closer.
const TOLERANCE: f64 = 1e-7;

/// Breaks between `low` and `high` such that no panel is much wider than any arm's own panel there.
fn shared_breaks(own: &[[f64; 5]], low: f64, high: f64) -> Vec<f64> {
    let mut breaks = vec![low];
    let mut at = low;
    while at < high {
        let reach = |ends: &[f64; 5]| {
            let panels = ends.windows(2).filter(|panel| panel[1] > at);
            panels
                .map(|panel| panel[0].max(at + (panel[1] - panel[0])))
                .fold(f64::INFINITY, f64::min)
        };
        at = own.iter().map(reach).fold(high, f64::min).max(at.next_up());
        breaks.push(at);
    }
    breaks
}

/// One arm among its rivals.
pub struct Standing {
    pub prob_best: f64,
    /// How far below the best arm it is expected to be, if every arm has a mean.
    pub loss: Option<f64>,
}

/// The integrals that decide between arms, whatever the rule that sums them.
pub struct Race {
    /// Positions are multiplied by this, so that higher is better.
    pub sign: f64,
    /// The arm with the best mean, or the first if some arm has none.
    pub leader: usize,
    has_means: bool,
    /// Each arm's probability of being worse than the current position.
    worse: Vec<f64>,
}

impl Race {
    pub fn new(arms: &[&Posterior], lower_is_better: bool) -> Self {
        let sign = if lower_is_better { -1.0 } else { 1.0 };
        let has_means = arms.iter().all(|arm| arm.mean().is_some());
        let merit = |arm: &Posterior| sign * arm.mean().unwrap_or_default();
        let leader = if has_means { highest(arms, merit) } else { 0 };
        Self { sign, leader, has_means, worse: vec![0.0; arms.len()] }
    }

    /// Given each arm's tails and density `at` one position, writes the density with which each is
    /// there and best, and then the probability that the position parts the leader from a better arm.
    #[inline(always)]
    pub fn integrands(&mut self, at: impl Fn(usize) -> (Tails, f64), out: &mut [f64]) {
        // An arm is best where it lies and all others are worse: the products before and after it.
        let (mut product, mut any_other_better) = (1.0, 0.0);
        for (index, worse) in self.worse.iter_mut().enumerate() {
            let (tails, density) = at(index);
            let tails = if self.sign < 0.0 { tails.flipped() } else { tails };
            *worse = tails.below;
            out[index] = density * product;
            product *= tails.below;
            if index != self.leader {
                any_other_better += tails.above * (1.0 - any_other_better);
            }
        }
        product = 1.0;
        for (index, worse) in self.worse.iter().enumerate().rev() {
            out[index] *= product;
            product *= worse;
        }
        out[self.worse.len()] = self.worse[self.leader] * any_other_better;
    }

    /// Each arm's standing, from its `share` of being best and the loss of the leader.
    pub fn standings(&self, arms: &[&Posterior], shares: &[f64], least_loss: f64) -> Vec<Standing> {
        let total: f64 = shares.iter().sum();
        // Every other arm's loss is the leader's plus the gap between their means.
        let standing = |(arm, share): (&&Posterior, &f64)| {
            let gap = arms[self.leader].mean().zip(arm.mean()).map(|(leader, own)| leader - own);
            let loss = gap.filter(|_| self.has_means).map(|gap| least_loss + self.sign * gap);
            Standing { prob_best: (share / total).clamp(0.0, 1.0), loss }
        };
        arms.iter().zip(shares).map(standing).collect()
    }
}

/// The arm with the highest `score`.
fn highest(arms: &[&Posterior], score: impl Fn(&Posterior) -> f64) -> usize {
    (0..arms.len()).max_by(|&a, &b| score(arms[a]).total_cmp(&score(arms[b]))).unwrap_or(0)
}

/// Each arm's standing by adaptive quadrature, unless that fails.
pub fn standings(posteriors: &[&Posterior], lower_is_better: bool) -> Option<Vec<Standing>> {
    let count = posteriors.len();
    let mut race = Race::new(posteriors, lower_is_better);
    let Race { sign, leader, has_means, .. } = race;
    let axis = Axis::of(posteriors[highest(posteriors, |arm| -width(arm))]);
    let unit = width(posteriors[highest(posteriors, width)]);
    let arms: Vec<Arm> = posteriors.iter().map(|posterior| Arm::new(posterior, axis)).collect();
    let oriented = |arm: &Arm| {
        let mut breaks = arm.breaks()?.map(|u| sign * u);
        breaks.sort_by(f64::total_cmp);
        Some(breaks)
    };
    let own: Vec<[f64; 5]> = arms.iter().map(oriented).collect::<Option<_>>()?;
    let (low, high) = (own[leader][0], own.iter().map(|ends| ends[4]).fold(f64::MIN, f64::max));

    let totals =
        integrate(&shared_breaks(&own, low, high), count + 1, count + 1, TOLERANCE, |u, out| {
            race.integrands(|index| arms[index].at(sign * u), out);
            out[count] *= if has_means { arms[leader].value(sign * u).1 / unit } else { 0.0 };
        })?;
    let remainder = |(index, arm): (usize, &Arm)| {
        arm.remainder(sign * if index == leader { low } else { high })
    };
    let least_loss = totals[count] * unit + arms.iter().enumerate().map(remainder).sum::<f64>();
    Some(race.standings(posteriors, &totals[..count], least_loss))
}
