//! A Normal prior for each group's coefficients: the random-coefficients model, by penalised REML.
//!
//! A group's rows reduce to an upper triangular R and a vector z, with
//! z ~ N(R mean, σ² (I + R Λ R')). So σ² Λ is the covariance of the coefficients between groups.

mod by_group;
#[cfg(test)]
mod examples;
mod groups;
mod likelihood;
mod means;
mod search;
mod variances;

pub use variances::learn_noise;

use super::refuse;
use crate::Result;
use crate::numeric::square::Square;
use crate::stats::Stats;
use groups::Groups;
use likelihood::Likelihood;

/// What is assumed of the noise in the rows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Noise {
    /// Every group has this sd.
    Known(f64),
    /// Every group has the same sd, which is learned.
    Shared,
    /// Each group has its own sd, and how much they differ is learned.
    ByGroup,
}

/// A Normal prior for the coefficients of each group.
#[derive(Debug, Clone, PartialEq)]
pub struct LearnedNormal {
    /// The typical value of each coefficient.
    pub mean: Vec<f64>,
    /// Row-major: the covariance between groups, plus that of the learned mean.
    pub covariance: Vec<f64>,
    /// The sd of the noise in a row of weight 1; the typical one if groups have their own.
    pub sigma: f64,
    /// `None` if all groups share `sigma`. That is also the answer to [`Noise::ByGroup`] when the
    /// groups' variances say too little of their noise.
    pub by_group: Option<NoiseByGroup>,
}

/// How the noise differs between groups.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NoiseByGroup {
    /// A group's noise variance is `sigma_df` σ² / χ²(`sigma_df`). At least 1.25.
    pub sigma_df: f64,
    /// The skewness of the rows within groups, from -4 to 4. Zero without an intercept.
    pub skew: f64,
    /// The share of the covariance that grows with a group's noise variance, from 0 to under 1.
    /// Zero without an intercept.
    pub growth: f64,
}

/// Learns the prior from each group's statistics. Groups with no rows, or with NaN or infinity, are
/// left out.
pub fn learn_normal(stats: &Stats, noise: Noise) -> Result<LearnedNormal> {
    let groups = Groups::new(stats)?;
    if let Noise::Known(sigma) = noise {
        return learn_shared(&groups, Some(sigma * sigma));
    }
    if groups.spare <= 0.0 || groups.within == 0.0 {
        return refuse("nothing varies within groups, so the noise is unknown; pass se= or sigma=");
    }
    if noise == Noise::ByGroup
        && let Some(learned) = by_group::learn(&groups)?
    {
        return Ok(learned);
    }
    learn_shared(&groups, None)
}

/// With one noise `variance` for all groups, which is learned if it is not given.
fn learn_shared(groups: &Groups, variance: Option<f64>) -> Result<LearnedNormal> {
    let best = search::best_estimate(&Likelihood::new(groups, variance, None))?;
    let prior = WorkingPrior::new(best.mean.coefficients, &best.root, &best.mean.error_root);
    Ok(groups.coordinates.restore(&prior, best.variance))
}

/// A prior in the coordinates of [`Groups`].
struct WorkingPrior {
    mean: Vec<f64>,
    /// Vectors whose outer products add up to the covariance, in units of the noise variance.
    loadings: Vec<Vec<f64>>,
}

impl WorkingPrior {
    /// From the roots of the covariance between groups and of the covariance of `mean`.
    fn new(mean: Vec<f64>, spread_root: &Square, error_root: &Square) -> Self {
        let mut loadings = Vec::new();
        for root in [spread_root, error_root] {
            loadings.extend(root.transposed().rows().map(<[f64]>::to_vec));
        }
        Self { mean, loadings }
    }
}

#[cfg(test)]
mod tests {
    use super::examples::{Table, assert_all_close, of_means};
    use super::*;

    fn refusal(stats: &Stats, noise: Noise) -> String {
        learn_normal(stats, noise).unwrap_err().to_string()
    }

    #[test]
    fn shared_noise_gives_the_prior_of_an_implementation_in_numpy() {
        let prior = learn_normal(&Table::uneven(60, 3).stats(), Noise::Shared).unwrap();
        assert_all_close(&prior.mean, &[2.359074, 0.984425, 1.117585], 1e-5);
        assert_all_close(&prior.covariance[..3], &[1.535392, -0.405052, 0.687836], 1e-5);
        assert_all_close(&prior.covariance[6..], &[0.687836, 0.090500, 1.041669], 1e-5);
        assert_all_close(&[prior.sigma], &[1.661882], 1e-5);
    }

    #[test]
    fn groups_of_one_row_with_known_noise_give_the_closed_form() {
        // The total variance t = Λ + 1 minimises 2 ln t + 8 / t - ln(t - 1), so t² - 10 t + 8 = 0.
        let total = 5.0 + 17.0_f64.sqrt();
        let stats = of_means(&[1.0; 3], &[3.0, 5.0, 7.0], &[0.0; 3]);
        let prior = learn_normal(&stats, Noise::Known(1.0)).unwrap();
        assert_all_close(&prior.mean, &[5.0], 1e-12);
        assert_all_close(&prior.covariance, &[total - 1.0 + total / 3.0], 1e-4);
    }

    #[test]
    fn the_prior_follows_the_scale_of_the_response() {
        for terms in [1, 3] {
            let table = Table::uneven(200, terms);
            for noise in [Noise::Shared, Noise::ByGroup] {
                let base = learn_normal(&table.stats(), noise).unwrap();
                for scale in [1e-100, 1e100] {
                    let prior = learn_normal(&table.scaled(scale).stats(), noise).unwrap();
                    let mut covariance = prior.covariance;
                    covariance.iter_mut().for_each(|entry| *entry /= scale * scale);
                    assert_all_close(&covariance, &base.covariance, 1e-6);
                    let found = [prior.mean[0] / scale, prior.sigma / scale];
                    assert_all_close(&found, &[base.mean[0], base.sigma], 1e-6);
                }
            }
        }
    }

    #[test]
    fn empty_and_undefined_groups_are_left_out() {
        let clean = of_means(&[3.0; 3], &[1.0, 4.0, 2.0], &[1.0, 2.0, 9.0]);
        let n = [3.0, 0.0, 3.0, 3.0, 3.0];
        let mixed = of_means(&n, &[1.0, 0.0, 4.0, 8.0, 2.0], &[1.0, 0.0, 2.0, f64::NAN, 9.0]);
        let expected = learn_normal(&clean, Noise::ByGroup).unwrap();
        assert_eq!(learn_normal(&mixed, Noise::ByGroup), Ok(expected));
    }

    #[test]
    fn what_cannot_be_learned_says_why() {
        for noise in [Noise::Shared, Noise::ByGroup] {
            let two = of_means(&[5.0; 2], &[1.0, 2.0], &[1.0; 2]);
            assert!(refusal(&two, noise).contains("at least 3 groups"));
            for rows in [1.0, 5.0] {
                let constant = of_means(&[rows; 3], &[1.0, 2.0, 4.0], &[0.0; 3]);
                assert!(refusal(&constant, noise).contains("nothing varies"));
            }
        }
    }

    #[test]
    fn a_term_that_one_group_alone_can_estimate_is_refused() {
        for (groups, terms, offset) in [(6, 2, 0.0), (6, 2, 5.0), (500, 2, 1.0), (40, 4, 1.0)] {
            let mut random = crate::testing::Random::new(3);
            let mut table = Table::new(terms);
            for group in 0..groups {
                table.add_group((0..8).map(|_| {
                    let mut row = random.normals(terms);
                    row[0] = if group == 0 { row[0] + offset } else { 0.0 };
                    row
                }));
            }
            for noise in [Noise::Shared, Noise::ByGroup, Noise::Known(1.0)] {
                assert!(refusal(&table.stats(), noise).contains("did not converge"));
            }
        }
    }
}
