//! A prior under which each group has its own noise.
//!
//! All variances here are in units of the pooled one.

use super::groups::Groups;
use super::likelihood::Likelihood;
use super::means::Means;
use super::variances::{Evidence, VariancePrior};
use super::{LearnedNormal, NoiseByGroup, WorkingPrior, search};
use crate::Result;
use crate::numeric::lanes::{LANES, Lanes};

/// The most skewness that a posterior corrects for.
const MAX_SKEW: f64 = 4.0;

/// `None` if the groups' variances say too little of their noise, so that they should share one.
pub fn learn(groups: &Groups) -> Result<Option<LearnedNormal>> {
    let evidence = Evidence::of_groups(&groups.residuals, groups.pooled_variance())?;
    let Some(variances) = VariancePrior::learn(&groups.residuals, &evidence)? else {
        return Ok(None);
    };
    let mut prior = coefficient_prior(groups, &evidence, &variances)?;
    let mut noise = NoiseByGroup { sigma_df: variances.df, skew: 0.0, growth: 0.0 };

    if groups.has_intercept {
        let means = Means::new(groups, &evidence, &variances, &prior)?;
        let slope = means.growth_slope()?;
        let shortfall = means.shortfall(slope)?;
        let skew = means.skew()?;
        if means.is_luck_taken_for_noise(slope, shortfall, skew)? {
            return Ok(None);
        }
        noise.skew = skew.clamp(-MAX_SKEW, MAX_SKEW);
        noise.growth = slope / (1.0 + slope);

        for entry in prior.loadings.iter_mut().flatten() {
            *entry *= (1.0 + slope).sqrt();
        }
        let mut intercept = vec![0.0; groups.p];
        intercept[0] = shortfall.sqrt();
        prior.loadings.push(intercept);
    }

    let mut learned = groups.coordinates.restore(&prior, groups.pooled_variance());
    learned.sigma *= variances.typical.sqrt();
    learned.by_group = Some(noise);
    Ok(Some(learned))
}

/// The spread is learned with each group weighted by its own noise, and the mean with one noise for
/// all. Skewed groups that happen to be high are also noisy, so their weights would bias the mean.
fn coefficient_prior(
    groups: &Groups,
    evidence: &[Evidence],
    variances: &VariancePrior,
) -> Result<WorkingPrior> {
    let scale = |batch: &[Evidence]| {
        let variance = |lane| batch.get(lane).map_or(1.0, |own| variances.cautious_estimate(own));
        Lanes::ONE / Lanes(std::array::from_fn(variance)).sqrt()
    };
    let scales: Vec<Lanes> = evidence.chunks(LANES).map(scale).collect();
    let pooled = groups.pooled_variance();
    let weighted = search::best_estimate(&Likelihood::new(groups, Some(pooled), Some(&scales)))?;
    let unweighted = Likelihood::new(groups, Some(pooled), None).fit_mean(&weighted.root)?.mean;

    // The spread is about the weighted mean, so it is widened to reach the other.
    let means = weighted.mean.coefficients.iter().zip(&unweighted.coefficients);
    let gap = means.map(|(weighted, unweighted)| (weighted - unweighted) / pooled.sqrt()).collect();
    let mut prior =
        WorkingPrior::new(unweighted.coefficients, &weighted.root, &unweighted.error_root);
    prior.loadings.push(gap);
    Ok(prior)
}

#[cfg(test)]
mod tests {
    use crate::models::pooling::normal::examples::{Table, assert_all_close, of_means};
    use crate::models::pooling::{Noise, learn_normal};
    use crate::stats::Stats;
    use crate::testing::Random;

    /// The mean, the covariance, and then sigma, sigma_df, skew and growth.
    fn parameters(stats: &Stats) -> Vec<f64> {
        let prior = learn_normal(stats, Noise::ByGroup).unwrap();
        let noise = prior.by_group.unwrap();
        let rest = vec![prior.sigma, noise.sigma_df, noise.skew, noise.growth];
        [prior.mean, prior.covariance, rest].concat()
    }

    #[track_caller]
    fn assert_shares_noise(stats: &Stats) {
        let shared = learn_normal(stats, Noise::Shared).unwrap();
        assert_eq!(learn_normal(stats, Noise::ByGroup), Ok(shared));
    }

    /// 500 groups of `rows` rows. `row` takes a standard Normal value of its group, and two of its own.
    fn simulated(rows: usize, row: impl Fn(f64, f64, f64) -> f64) -> Stats {
        let mut random = Random::new(1);
        let mut table = Table::new(1);
        for group in random.normals(500) {
            let luck = random.normals(2 * rows);
            table.add_group(luck.chunks(2).map(|own| vec![row(group, own[0], own[1])]));
        }
        table.stats()
    }

    // The expected values in the next three tests come from an implementation in NumPy.
    #[test]
    fn a_table_of_means_gives_the_known_prior() {
        let n = [4.0, 6.0, 5.0, 8.0, 1.0, 10.0];
        let stats =
            of_means(&n, &[1.0, 3.5, 2.0, 6.0, 9.0, 0.5], &[3.0, 20.0, 1.6, 112.0, 0.0, 4.5]);
        assert_all_close(
            &parameters(&stats),
            &[3.443243, 13.77478, 1.047455, 1.716445, 4.0, 0.0],
            2e-5,
        );
    }

    #[test]
    fn means_that_spread_with_their_noise_give_the_known_prior() {
        let expected = [2.805197, 1.566650, 0.884838, 1.724535, 4.0, 1.0 / 9.0];
        assert_all_close(&parameters(&Table::uneven(200, 1).stats()), &expected, 1e-5);
    }

    #[test]
    fn slopes_in_groups_of_any_rank_give_the_known_prior() {
        let found = parameters(&Table::uneven(60, 3).stats());
        assert_all_close(&found[..3], &[2.288982, 1.011401, 1.127351], 1e-5);
        assert_all_close(&found[3..6], &[0.622883, -0.003633, 0.365616], 1e-5);
        assert_all_close(&found[9..12], &[0.365616, 0.155913, 1.480458], 1e-5);
        assert_all_close(&found[12..], &[0.826282, 1.683369, 0.0, 0.0], 1e-5);
    }

    #[test]
    fn recovers_the_truth_from_more_groups_than_one_task_takes() {
        let mut random = Random::new(2);
        let mut table = Table::new(1);
        for _ in 0..30_001 {
            let draws = random.normals(12);
            let chi_square: f64 = draws[..5].iter().map(|draw| draw * draw).sum();
            let sigma = 2.0 * (5.0 / chi_square).sqrt();
            table.add_group(draws[6..].iter().map(|draw| vec![10.0 + draws[5] + sigma * draw]));
        }
        assert_all_close(&parameters(&table.stats()), &[10.0, 1.0, 2.0, 5.0, 0.0, 0.0], 0.06);
    }

    #[test]
    fn skew_has_the_sign_of_the_rows_tail() {
        // Minus a χ² on 2 degrees of freedom, whose skewness is 2.
        let stats = simulated(20, |group, a, b| 0.3 * group - a * a - b * b);
        assert_all_close(&parameters(&stats)[4..5], &[-2.0], 0.25);
    }

    #[test]
    fn without_an_intercept_there_is_no_skew_or_growth() {
        let found = parameters(&Table::uneven(60, 2).stats_without_intercept());
        assert!(found[3] < 5.0);
        assert_eq!(found[4..], [0.0, 0.0]);
    }

    #[test]
    fn noise_is_shared_unless_three_groups_vary() {
        let n = [3.0, 3.0, 1.0, 4.0];
        let means = [1.0, 5.0, 2.0, 7.0];
        assert_shares_noise(&of_means(&n, &means, &[1.0, 9.0, 0.0, 0.0]));
        let three = parameters(&of_means(&[3.0; 3], &means[..3], &[1.0, 9.0, 2.0]));
        assert!(three.iter().all(|value| value.is_finite()));
    }

    #[test]
    fn noise_is_shared_when_rows_are_mostly_zeros() {
        let revenue = |group: f64, buys: f64, amount: f64| {
            if buys > 0.84 { (0.3 * group + amount).exp() } else { 0.0 }
        };
        assert_shares_noise(&simulated(30, revenue));
        assert_shares_noise(&simulated(5, revenue));
    }

    #[test]
    fn noise_is_shared_when_a_few_binary_rows_are_often_equal() {
        assert_shares_noise(&simulated(4, |group, luck, _| f64::from(0.3 * group + luck > 0.2)));
    }

    #[test]
    fn skewed_rows_keep_their_own_noise_when_their_means_are_far_apart() {
        let found = parameters(&simulated(50, |group, luck, _| (group + luck).exp()));
        assert!(found[5] > 0.0);
    }
}
