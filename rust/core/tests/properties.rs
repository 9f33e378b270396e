//! Seeded property tests of the core, against plain loops and against itself by another route.

use std::collections::HashMap;

use polars_bayes_core::columns::{Column, Values};
use polars_bayes_core::design::{Design, Layout, Named, Rows, Sizes, Term};
use polars_bayes_core::dist::{Beta, Distribution, Gamma, Marginal, Probability, StudentT};
use polars_bayes_core::keys::{self, Member};
use polars_bayes_core::models::conjugate::{Conjugate, NormalNormal};
use polars_bayes_core::models::linear::{Gaussian, Model, Prior};
use polars_bayes_core::runtime::random::{self, Purpose};
use polars_bayes_core::stats::{Stats, Totals};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Terms, then the response, then positive weights.
fn table(seed: u64, terms: usize, rows: usize) -> Vec<Vec<f64>> {
    let mut columns = vec![vec![0.0; rows]; terms + 2];
    for (index, column) in columns.iter_mut().enumerate() {
        random::fill_normal(&mut random::stream(seed, Purpose::Noise, 0, index), column);
    }
    columns[0].fill(1.0);
    columns[terms + 1].iter_mut().for_each(|weight| *weight = weight.exp());
    columns
}

fn rows(columns: &[Vec<f64>], range: std::ops::Range<usize>) -> Rows<'_> {
    let column = |index: usize| Column::from(Values::F64(&columns[index][range.clone()]));
    let terms = columns.len() - 2;
    let predictors = (1..terms).map(|index| Term::numeric(column(index), index)).collect();
    let design = Design::new(Layout { terms, intercept: true }, range.len(), predictors).unwrap();
    let weights = Some(Named { name: "w".into(), column: column(terms + 1) });
    Rows::new(design, Some(column(terms)), None, Sizes { weights, ..Sizes::default() }).unwrap()
}

/// Asserts that a group's factor multiplies out to the plain sums over the rows that it `holds`.
fn assert_cross_products(
    stats: &Stats,
    group: usize,
    columns: &[Vec<f64>],
    holds: impl Fn(usize) -> bool,
) {
    let (m, root) = (columns.len() - 1, stats.root(group));
    let plain = |i: usize, j: usize| {
        let own = (0..columns[0].len()).filter(|&row| holds(row));
        own.map(|row| columns[m][row] * columns[i][row] * columns[j][row]).sum::<f64>()
    };
    let tolerance = 1e-11 * plain(0, 0);
    for (i, j) in (0..m).flat_map(|i| (i..m).map(move |j| (i, j))) {
        let found: f64 = root.chunks(m).map(|row| row[i] * row[j]).sum();
        assert!((found - plain(i, j)).abs() <= tolerance, "entry ({i}, {j}) of group {group}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_kernel_matches_plain_sums(seed: u64, terms in 1..14usize, count in 1..4000usize, run in 1..1500usize) {
        let columns = table(seed, terms, count);
        let all = rows(&columns, 0..count);
        assert_cross_products(&Stats::of(&all).unwrap(), 0, &columns, |_| true);
        let keys: Vec<u8> = (0..count).map(|row| (row / run % 3) as u8).collect();
        let (stats, first_rows) = Stats::by_key(&all, &[Values::U8(&keys).into()]).unwrap();
        for (group, &first) in first_rows.iter().enumerate() {
            prop_assert_eq!(first as usize, group * run);
            assert_cross_products(&stats, group, &columns, |row| usize::from(keys[row]) == group);
        }
    }

    #[test]
    fn segments_match_plain_sums(seed: u64, terms in 1..14usize, sizes in vec(prop_oneof![0..4usize, 0..700usize], 0..20)) {
        let bounds: Vec<usize> = (0..=sizes.len()).map(|count| sizes[..count].iter().sum()).collect();
        let columns = table(seed, terms, bounds[sizes.len()]);
        let stats = Stats::by_segment(&rows(&columns, 0..columns[0].len()), &bounds).unwrap();
        prop_assert_eq!(stats.groups(), sizes.len());
        for (group, own) in bounds.windows(2).enumerate() {
            assert_cross_products(&stats, group, &columns, |row| (own[0]..own[1]).contains(&row));
        }
    }

    #[test]
    fn keys_are_numbered_as_a_map_would(keys in vec(prop_oneof![0..50u64, any::<u64>()], 0..3000), copies in 1..12usize) {
        let (keys, mut map) = (keys.repeat(copies), HashMap::new());
        let number = |key| {
            let next = map.len() as u32;
            *map.entry(key).or_insert(next)
        };
        let expected: Vec<u32> = keys.iter().map(number).collect();
        for columns in [1, 2] {
            let columns = vec![Column::from(Values::U64(&keys)); columns];
            prop_assert_eq!(&keys::number(&columns).unwrap().ids, &expected);
        }
    }

    #[test]
    fn two_batches_equal_one(seed: u64, terms in 1..6usize, first in 0..40usize, second in 1..3000usize) {
        let columns = table(seed, terms, first + second);
        let parts = [0..first, first..first + second].map(|range| Stats::of(&rows(&columns, range)).unwrap());
        let members = [0, 1].map(|part| Member { part, group: 0 });
        assert_cross_products(&Stats::combine(&parts.each_ref(), &members, &[0, 2]).unwrap(), 0, &columns, |_| true);
    }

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
