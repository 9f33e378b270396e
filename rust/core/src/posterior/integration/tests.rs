//! Every method against a density whose answers are known.

use cdflib::special::{gamma_log, psi};

use super::*;
use crate::dist::{Distribution, Gamma, Probability};
use crate::runtime::random::{Purpose, stream};

/// The logs of independent Gamma variables of this shape.
struct LogGammas(usize);

const SHAPE: f64 = 2.0;
/// The square root of trigamma(2).
const SD: f64 = 0.803_077_870_974_058;

impl LogDensity for LogGammas {
    fn dimensions(&self) -> usize {
        self.0
    }

    fn cost(&self) -> usize {
        1000
    }

    fn evaluate(&self, points: &[Batch], gradient: Option<&mut [Batch]>) -> Batch {
        for (slope, point) in gradient.into_iter().flatten().zip(points) {
            *slope = Lanes(point.0.map(|x| SHAPE - x.exp()));
        }
        Batch::from_fn(|lane| {
            points.iter().map(|own| SHAPE * own.0[lane] - own.0[lane].exp()).sum()
        })
    }
}

fn poor_guess(d: usize) -> Ellipsoid {
    Ellipsoid { centre: vec![-1.0; d].into(), root: Upper::diagonal(d, 0.2) }
}

fn assert_accurate(cloud: &Cloud, density: &LogGammas) {
    let estimate = Estimate::of(&cloud.coordinate(0), cloud.weights());
    assert!((estimate.moments.mean - psi(SHAPE)).abs() < limits::MEAN * SD);
    assert!((estimate.moments.sd / SD - 1.0).abs() < limits::SD);
    assert!(
        (cloud.ellipsoid().unwrap().moments_of(&[1.0]).1 / estimate.moments.sd - 1.0).abs() < 1e-9
    );
    for end in Probability::interval(0.95).unwrap() {
        let exact = Gamma { shape: SHAPE, rate: 1.0 }.quantile(end).unwrap().ln();
        assert!(
            (estimate.tabulated().unwrap().quantile(end).unwrap() - exact).abs() < limits::END * SD
        );
    }
    let exact = density.0 as f64 * gamma_log(SHAPE);
    assert!((cloud.log_integral(density).unwrap() - exact).abs() < limits::LOG_EVIDENCE);
}

fn assert_draws_fit(sampler: &Sampler, density: &LogGammas) {
    let mut shares = Vec::new();
    sampler.draw(density, 2000, &mut stream(1, Purpose::Parameters, 0, 0), |_, points, lane| {
        shares.push(Gamma { shape: SHAPE, rate: 1.0 }.tails(points[0].0[lane].exp()).below);
    });
    shares.sort_by(f64::total_cmp);
    let gaps = shares.iter().enumerate().map(|(rank, share)| (share - rank as f64 / 2000.0).abs());
    assert!(shares.len() == 2000 && worst(gaps) < 1.95 / 2000f64.sqrt());
}

#[test]
fn weighted_points_find_a_skewed_density_from_a_poor_guess() {
    for density in [LogGammas(1), LogGammas(4)] {
        let judge = |cloud: &Cloud| {
            let values = cloud.coordinate(0);
            let estimate = Estimate::of(&values, cloud.weights());
            (
                (),
                worst([
                    estimate.error(&values, cloud.weights(), ORDINARY_REACH),
                    cloud.weight_error(),
                ]),
            )
        };
        let (cloud, ()) = Cloud::settled(&density, poor_guess(density.0), judge).unwrap();
        assert!(!cloud.is_from_chains());
        assert_accurate(&cloud, &density);
        assert_draws_fit(&Sampler::of(&cloud, &density).unwrap(), &density);
    }
}

#[test]
fn chains_find_it_too() {
    let density = LogGammas(3);
    let chains = Chains::tuned(&density, poor_guess(3)).unwrap();
    let cloud = Cloud::new(Source::Chains(chains), &density, 1 << 16).unwrap();
    assert_accurate(&cloud, &density);
    assert_draws_fit(&Sampler::of(&cloud, &density).unwrap(), &density);
}
