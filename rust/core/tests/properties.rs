//! Seeded property tests of the core, against itself by another route.

use polars_bayes_core::answers;
use polars_bayes_core::dist::{Beta, Distribution, Gamma, Marginal, Normal, Probability, StudentT};
use polars_bayes_core::models::GroupNoise;
use polars_bayes_core::models::conjugate::{Conjugate, KnownNoise};
use polars_bayes_core::models::linear::{Gaussian, LinearModel, Prior};
use polars_bayes_core::stats::{Stats, Totals};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn seeded() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases: 48, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// The mean and sd of the only coefficient, by the route that regressions take.
fn by_regression(data: Totals, prior: &Prior) -> [f64; 2] {
    let stats = Stats::from_summaries(&[data]);
    let summary = answers::summary(&LinearModel::new(&stats, prior).unwrap(), 0.9).unwrap();
    ["mean", "sd"].map(|name| summary.values(name)[0].or_nan())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_matrix_update_of_one_term_is_the_scalar_update(
        n in 0..500u32,
        mean in -9.0..9.0,
        sd in 0.1..9.0,
        sigma in 0.1..9.0,
    ) {
        let data = Totals::from_mean(n.into(), n.into(), mean, 0.0);
        let scalar = Normal { mean: 2.0, sd }.update(KnownNoise { sigma }, &data).unwrap();
        let coefficients = Gaussian::new(vec![2.0], &[sd * sd]).unwrap();
        let [mean, sd] = by_regression(data, &Prior::KnownNoise { coefficients, sigma });
        prop_assert!((mean - scalar.mean).abs() < 1e-13);
        prop_assert!((sd - scalar.sd).abs() < 1e-13);
    }

    #[test]
    fn the_two_updates_agree_where_each_group_has_its_own_noise(
        n in 0..60u32,
        mean in -9.0..9.0,
        variance in 0.0..30.0,
        sigma_df in 1.25..40.0,
        skew in -4.0..4.0,
        growth in 0.0..0.9,
    ) {
        let n = f64::from(n);
        let data = Totals::from_mean(n, n, mean, variance * (n - 1.0).max(0.0));
        let noise = GroupNoise { sigma: 1.5, sigma_df, skew, growth };
        let scalar = Normal { mean: 2.0, sd: 0.7 }.update(noise, &data).unwrap();
        let coefficients = Gaussian::new(vec![2.0], &[0.49]).unwrap();
        let [mean, sd] = by_regression(data, &Prior::ByGroup { coefficients, noise });
        prop_assert!((mean - scalar.location).abs() < 1e-13);
        prop_assert!((sd - scalar.sd().unwrap()).abs() < 1e-13);
    }

    #[test]
    fn quantiles_invert_tails(a in -0.3..9.0f64, b in 0.5..9.0f64, exponent in -10.0..-0.3f64) {
        let (alpha, beta, p) = (10f64.powf(a), 10f64.powf(b), 10f64.powf(exponent));
        let families = [
            Marginal::Beta(Beta { alpha, beta }),
            Marginal::Gamma(Gamma { shape: alpha, rate: beta }),
            Marginal::StudentT(StudentT { df: alpha, location: 0.0, scale: beta }),
        ];
        for family in families {
            let x = family.quantile(Probability::below(p)).unwrap();
            let [low, high] = [-1e-10, 1e-10].map(|step| family.tails(x + step * x.abs()).below);
            prop_assert!(low <= p && p <= high, "{family:?} at {p}");
        }
    }
}
