//! Seeded property tests of the core, against itself by another route.

use polars_bayes_core::dist::{Beta, Distribution, Gamma, Marginal, Probability, StudentT};
use polars_bayes_core::models::conjugate::{Conjugate, NormalNormal};
use polars_bayes_core::models::linear::{Gaussian, Model, Prior};
use polars_bayes_core::stats::{Stats, Totals};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_matrix_update_of_one_term_is_the_scalar_update(n in 0..500u32, mean in -9.0..9.0, sd in 0.1..9.0, sigma in 0.1..9.0) {
        let data = Totals::from_mean(n.into(), n.into(), mean, 0.0);
        let prior = Prior::KnownNoise { coefficients: Gaussian::new(vec![2.0], &[sd * sd]).unwrap(), sigma };
        let summary = Model::new(&Stats::from_summaries(&[data]), &prior).unwrap().summary(0.9).unwrap();
        let scalar = NormalNormal.update(&[2.0, sd, sigma], &data).unwrap();
        prop_assert!((summary[1].values[0] - scalar[0]).abs() < 1e-13 && (summary[2].values[0] - scalar[1]).abs() < 1e-13);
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
            let x = family.quantile(Probability::below(p));
            let [low, high] = [-1e-10, 1e-10].map(|step| family.tails(x + step * x.abs()).below);
            prop_assert!(low <= p && p <= high, "{family:?} at {p}");
        }
    }
}
