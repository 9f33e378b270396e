//! The core's kernels on their own: `cargo bench`.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use polars_bayes_core::answers::{self, Comparison};
use polars_bayes_core::columns::{Column, Values};
use polars_bayes_core::design::{Design, Layout, Rows, Sizes, Term};
use polars_bayes_core::dist::{
    Beta, Distribution, Gamma, Marginal, Posterior, Probability, StudentT,
};
use polars_bayes_core::models::linear::{LinearModel, Prior};
use polars_bayes_core::models::pooling::{Noise, learn_normal};
use polars_bayes_core::runtime::random::{self, Purpose};
use polars_bayes_core::stats::Stats;

const SIZES: [usize; 3] = [100, 100_000, 10_000_000];

fn normals(columns: usize, rows: usize) -> Vec<Vec<f64>> {
    let column = |index| {
        let mut values = vec![0.0; rows];
        random::fill_normal(&mut random::stream(1, Purpose::Noise, 0, index), &mut values);
        values
    };
    (0..columns).map(column).collect()
}

/// The first column on an intercept and the others.
fn rows(columns: &[Vec<f64>]) -> Rows<'_> {
    let terms =
        (1..columns.len()).map(|index| Term::numeric(Values::F64(&columns[index]).into(), index));
    let layout = Layout { terms: columns.len(), intercept: true };
    let design = Design::new(layout, columns[0].len(), terms.collect()).unwrap();
    Rows::new(design, vec![Values::F64(&columns[0]).into()], None, Sizes::default()).unwrap()
}

fn statistics(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("statistics");
    for size in SIZES {
        let columns = normals(5, size);
        let ids: Vec<u64> = (0..size as u64)
            .map(|row| (row.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) % (size as u64 / 20))
            .collect();
        let (all, means, keys) =
            (rows(&columns), rows(&columns[..1]), [Column::from(Values::U64(&ids))]);
        let (grouped, grouped_means) =
            (Stats::by_key(&all, &keys).unwrap().0, Stats::by_key(&means, &keys).unwrap().0);
        group.throughput(Throughput::Elements(size as u64));
        let mut time = |name: &str, work: &dyn Fn()| {
            group.bench_function(BenchmarkId::new(name, size), |bencher| bencher.iter(work));
        };
        time("4 predictors", &|| drop(black_box(Stats::of(&all))));
        time("4 predictors by key", &|| drop(black_box(Stats::by_key(&all, &keys))));
        time("means by key", &|| drop(black_box(Stats::by_key(&means, &keys))));
        time("summary", &|| {
            let model = LinearModel::new(&grouped, &Prior::Flat).unwrap();
            drop(black_box(answers::summary(&model, 0.95)));
        });
        time("learn a prior", &|| drop(black_box(learn_normal(&grouped_means, Noise::ByGroup))));
    }
}

fn sampler(criterion: &mut Criterion) {
    let stats = Stats::of(&rows(&normals(10, 200))).unwrap();
    let model = LinearModel::new(&stats, &Prior::Flat).unwrap();
    let mut group = criterion.benchmark_group("draws of 10 coefficients");
    for draws in SIZES.map(|size| size / 10) {
        let mut out = vec![0.0; 10 * draws];
        group.throughput(Throughput::Elements(draws as u64));
        group.bench_function(draws.to_string(), |bencher| {
            bencher.iter(|| answers::sample_into(&model, &mut out, 10, 1, &[0]))
        });
    }
}

fn distributions(criterion: &mut Criterion) {
    let beta = |alpha| Marginal::Beta(Beta { alpha, beta: 900.0 });
    let gamma = Marginal::Gamma(Gamma { shape: 42.0, rate: 3.0 });
    let t = Marginal::StudentT(StudentT { df: 9.0, location: 0.0, scale: 1.0 });
    let probability = Probability::below(0.025);
    for (name, marginal) in
        [("Beta quantile", beta(100.0)), ("Gamma quantile", gamma), ("t quantile", t)]
    {
        criterion.bench_function(name, |bencher| {
            bencher.iter(|| black_box(marginal).quantile(probability))
        });
    }
    let arms = [100.0, 110.0, 95.0].map(|alpha| Ok(Posterior::Exact(beta(alpha))));
    let comparison = Comparison {
        arms: &arms,
        bounds: &[0, 3],
        is_control: &[true, false, false],
        lower_is_better: false,
        level: 0.95,
        is_relative: false,
        margin: None,
    };
    criterion.bench_function("compare 3 Beta arms", |bencher| bencher.iter(|| comparison.run()));
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(std::time::Duration::from_millis(300)).measurement_time(std::time::Duration::from_secs(1));
    targets = statistics, sampler, distributions
}
criterion_main!(benches);
