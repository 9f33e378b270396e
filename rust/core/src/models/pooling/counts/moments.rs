//! The mean and spread of the groups' true rates, from the first two moments of the observed ones.

use super::Group;
use crate::Result;
use crate::models::pooling::kept_off_zero;
use crate::models::pooling::sums::sum_over;

/// How many times the spread, and what depends on it, are refined.
pub const STEPS: usize = 20;

/// A group's observed rate has the variance `gain` × spread + `chance`.
pub struct RateVariance {
    /// What a unit of variance between the true rates adds.
    pub gain: f64,
    /// The variance if all true rates were equal.
    pub chance: f64,
}

impl RateVariance {
    /// The variance at this `spread`.
    #[inline(always)]
    pub fn at(&self, spread: f64) -> f64 {
        self.gain * spread + self.chance
    }
}

/// The distribution of the true rates.
#[derive(Clone, Copy)]
pub struct Moments {
    /// Their mean.
    pub mean: f64,
    /// The variance of the estimate of that mean.
    pub error: f64,
    /// Their variance.
    pub spread: f64,
}

impl Moments {
    /// The moments after half a step of Fisher scoring on the penalised restricted likelihood.
    /// A whole step can overshoot.
    pub(super) fn refined(
        self,
        groups: &[Group],
        variance: impl Fn(&Group) -> RateVariance + Sync,
    ) -> Result<Self> {
        let [total_weight, total_rate] = sum_over(groups, |group| {
            let weight = 1.0 / variance(group).at(self.spread);
            [weight, weight * group.rate()]
        })?;
        let mean = total_rate / total_weight;
        let error = 1.0 / total_weight;

        let [score, squared_scores, information] = sum_over(groups, |group| {
            let variance = variance(group);
            let weight = 1.0 / variance.at(self.spread);
            // The share of the group's variance that fitting the mean leaves in its residual.
            let kept = 1.0 - weight * error;
            let slope = variance.gain * weight;
            let score = slope * (weight * (group.rate() - mean).powi(2) - kept);
            [score, score * score, slope * slope * kept]
        })?;
        // Scores that vary more than Normal rates' would make the spread less certain.
        let strength = (squared_scores / (2.0 * information)).max(1.0) / information;
        let target = kept_off_zero(self.spread + score / information, strength);
        Ok(Self { mean, error, spread: self.spread.midpoint(target) })
    }
}
