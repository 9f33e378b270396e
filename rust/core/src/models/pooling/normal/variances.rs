//! The scaled inverse χ² prior of the groups' noise variances, from the moments of their logs.
//!
//! All variances here are in units of the pooled one.

use super::groups::Residuals;
use crate::Result;
use crate::models::GroupNoise;
use crate::models::pooling::sums::sum_over;
use crate::models::pooling::{MIN_GROUPS, kept_off_zero, refuse};
use crate::numeric::digamma::{LARGE, corrections};
use crate::runtime::parallel;

/// The fewest degrees of freedom that the prior is given.
const MIN_DF: f64 = 1.25;

/// A group is constant, or fitted exactly, if its variance is no more than this.
const CONSTANT: f64 = 1e-12;

/// What one group's residuals say of its noise.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    /// The residual sum of squares.
    pub squares: f64,
    /// Its degrees of freedom. Zero for a constant group, which says nothing of its noise.
    pub df: f64,
    /// An unbiased estimate of the log of the variance, if the group [varies](Self::varies).
    pub log_variance: f64,
    /// The sampling variance of that estimate.
    chance: f64,
}

impl Evidence {
    /// Of each group, given its `residuals` and the `pooled` variance of all.
    pub fn of_groups(residuals: &[Residuals], pooled: f64) -> Result<Vec<Self>> {
        // Few degrees of freedom are both the commonest and the slowest to compute.
        let table: Vec<_> = (1..2 * LARGE as u32).map(|df| LogChiSquare::new(df.into())).collect();
        let of_group = |group: &Residuals| {
            let squares = group.squares / pooled;
            let df = if squares > CONSTANT * group.spare { group.spare } else { 0.0 };
            if df < 1.0 {
                return Self { squares, df, ..Self::default() };
            }
            let error = match table.get(df as usize - 1) {
                Some(&error) if df as usize as f64 == df => error,
                _ => LogChiSquare::new(df),
            };
            let log_variance = (squares / df).ln() - error.mean;
            Self { squares, df, log_variance, chance: error.variance }
        };

        let mut evidence = vec![Self::default(); residuals.len()];
        let step = parallel::grain(10);
        let tasks = evidence.chunks_mut(step).zip(residuals.chunks(step));
        parallel::map(tasks.collect(), |(evidence, residuals)| {
            for (slot, group) in evidence.iter_mut().zip(residuals) {
                *slot = of_group(group);
            }
            Ok(())
        })?;
        Ok(evidence)
    }

    /// Whether the group has an estimate of its own noise.
    pub fn varies(&self) -> bool {
        self.df >= 1.0
    }
}

/// The moments of ln(χ²(df) / df).
#[derive(Clone, Copy)]
struct LogChiSquare {
    mean: f64,
    variance: f64,
}

impl LogChiSquare {
    fn new(df: f64) -> Self {
        let (digamma, trigamma) = corrections(df / 2.0);
        Self { mean: digamma, variance: trigamma + 2.0 / df }
    }

    /// The degrees of freedom, [`MIN_DF`] or more, that give this `variance`. By bisection.
    fn df_for(variance: f64) -> f64 {
        let mut low = MIN_DF;
        let mut high = 1e18;
        while high > low * (1.0 + 1e-12) {
            let middle = (low * high).sqrt();
            if Self::new(middle).variance > variance {
                low = middle;
            } else {
                high = middle;
            }
        }
        low
    }
}

/// A group's variance is `df` × `typical` / χ²(`df`).
pub struct VariancePrior {
    /// The more, the closer the groups' variances are to each other.
    pub df: f64,
    /// The scale of the prior.
    pub typical: f64,
    /// The mean of the groups' log variances.
    pub mean_log: f64,
    /// The share of groups that have rows to spare, and yet do not vary.
    pub constant_share: f64,
}

impl VariancePrior {
    /// `None` if too few groups vary, or if those that do misrepresent the rest.
    pub fn learn(residuals: &[Residuals], evidence: &[Evidence]) -> Result<Option<Self>> {
        /// A share of constant groups that marks rows as discrete.
        const DISCRETE: f64 = 0.05;
        let weight = |group: &Evidence| f64::from(group.varies()) / (group.chance + 1.0);
        let [varying, total_weight, total_log] = sum_over(evidence, |group| {
            let weight = weight(group);
            [f64::from(group.varies()), weight, weight * group.log_variance]
        })?;
        if varying < MIN_GROUPS as f64 {
            return Ok(None);
        }
        let mean_log = total_log / total_weight;

        // The variance of the true logs is that of their estimates, less what chance explains.
        let [excess, squared_shares, squared_chances] = sum_over(evidence, |group| {
            let share = weight(group) / total_weight;
            let excess = (group.log_variance - mean_log).powi(2) - (1.0 - share) * group.chance;
            [share * excess, share * share, (share * group.chance).powi(2)]
        })?;
        let excess = excess / (1.0 - squared_shares);
        let df = LogChiSquare::df_for(kept_off_zero(excess, 2.0 * squared_chances));
        let typical = (mean_log + LogChiSquare::new(df).mean).exp();

        // Discrete rows are often equal by chance. Leaving those groups out overstates the noise,
        // which shows when the typical variance exceeds the pooled one.
        let [with_spare] = sum_over(residuals, |group| [f64::from(group.spare >= 1.0)])?;
        let constant_share = 1.0 - varying / with_spare;
        if constant_share > DISCRETE && typical > 1.0 {
            return Ok(None);
        }
        Ok(Some(Self { df, typical, mean_log, constant_share }))
    }

    /// A group's variance, pooled toward the typical one.
    pub fn estimate(&self, group: &Evidence) -> f64 {
        (self.df * self.typical + group.squares) / (self.df + group.df)
    }

    /// [`Self::estimate`], raised for its own uncertainty.
    pub fn cautious_estimate(&self, group: &Evidence) -> f64 {
        self.estimate(group) * (1.0 + 2.0 / (self.df + group.df))
    }
}

/// The prior of the noise alone, from each group's residual sum of squares and its degrees of freedom.
pub fn learn_noise(groups: &[(f64, f64)]) -> Result<GroupNoise> {
    let [squares, df] = sum_over(groups, |&(squares, df)| [squares, df])?;
    if !(squares > 0.0 && df > 0.0) {
        return refuse(
            "nothing varies within the levels of noise=, so they have no sigma of their own",
        );
    }
    let residuals: Vec<_> =
        groups.iter().map(|&(squares, spare)| Residuals { n: spare, spare, squares }).collect();
    let evidence = Evidence::of_groups(&residuals, squares / df)?;
    let (typical, sigma_df) = match VariancePrior::learn(&residuals, &evidence)? {
        Some(prior) => (prior.typical, prior.df),
        // So few groups cannot show that they are alike, and each is left nearly to itself.
        None if groups.len() < MIN_GROUPS => (1.0, MIN_DF),
        None => (1.0, df),
    };
    Ok(GroupNoise { sigma: (typical * squares / df).sqrt(), sigma_df, skew: 0.0, growth: 0.0 })
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use super::*;

    #[test]
    fn degrees_of_freedom_invert_the_trigamma_function() {
        assert!((LogChiSquare::df_for(PI * PI / 6.0) - 2.0).abs() < 1e-10);
        assert!((LogChiSquare::df_for(1e-9) / 2e9 - 1.0).abs() < 1e-8);
        assert_eq!(LogChiSquare::df_for(100.0), MIN_DF);
    }
}
