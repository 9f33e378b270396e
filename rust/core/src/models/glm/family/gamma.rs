//! Positive responses with mean μ = exp(η) and variance φμ².

use rand::RngExt;

use super::{
    Conditional, Dispersion, Dispersions, Family, Kernels, Kind, Likelihood, Response, exp_excess,
};
use crate::dist::{self, Distribution};
use crate::numeric::elementary::{LN_ROOT_TAU, exp, stirling_remainder};
use crate::posterior::integration::Batch;
use crate::runtime::random::Rng;
use crate::runtime::simd;

/// The family.
pub struct Gamma;

impl Likelihood for Gamma {
    #[inline(always)]
    fn kernel(eta: f64, y: Response, _: Dispersion) -> f64 {
        -exp_excess(y.log - eta)
    }

    #[inline(always)]
    fn derivatives(eta: f64, y: Response, _: Dispersion) -> [f64; 4] {
        let ratio = exp(y.log - eta);
        [ratio - 1.0, -ratio, ratio, -ratio]
    }

    #[inline(always)]
    fn mean(eta: f64) -> f64 {
        exp(eta)
    }

    #[inline(always)]
    fn start(y: Response) -> f64 {
        y.log
    }
}

/// k ln k - k - ln Γ(k), for the shape k = 1 / φ.
#[inline(always)]
fn dispersion_term(dispersion: Dispersion) -> f64 {
    -0.5 * dispersion.log - LN_ROOT_TAU - stirling_remainder(dispersion.inverse)
}

impl Family for Gamma {
    fn kind(&self) -> Kind {
        Kind::Gamma
    }

    fn constant(&self, y: f64, _: f64) -> f64 {
        -y.ln()
    }

    fn dispersion_terms(&self, tally: &[(f64, f64)], dispersions: &Dispersions) -> Batch {
        let count: f64 = tally.iter().map(|&(_, count)| count).sum();
        simd::dispatch(
            #[inline(always)]
            || {
                Batch::from_fn(
                    #[inline(always)]
                    |lane| count * dispersion_term(dispersions.at(lane)),
                )
            },
        )
    }

    fn variance_terms(&self, _: f64, dispersion: f64) -> [f64; 2] {
        [0.0, dispersion]
    }

    fn below(&self, y: f64, given: Conditional) -> f64 {
        let shape = 1.0 / given.dispersion;
        dist::Gamma { shape, rate: shape / given.mean }.tails(y).below
    }

    fn log_density(&self, y: f64, eta: f64, trials: f64, dispersion: f64) -> f64 {
        let dispersion = Dispersion::new(dispersion);
        self.kernel_of_row(eta, y, trials, dispersion) + dispersion_term(dispersion) - y.ln()
    }

    fn draw(&self, given: Conditional, rng: &mut Rng) -> f64 {
        let unit = rand_distr::Gamma::new(1.0 / given.dispersion, given.dispersion);
        given.mean * unit.map_or(f64::NAN, |own| rng.sample(own))
    }
}
