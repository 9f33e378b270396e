//! Counts with mean μ = exp(η) and variance μ + φμ².

use cdflib::special::{beta_log, try_beta_inc};

use super::gamma::Gamma;
use super::poisson::Poisson;
use super::{
    Conditional, Dispersion, Dispersions, Family, Kind, Likelihood, Response, logistic_derivatives,
};
use crate::numeric::elementary::{exp, ln, softplus, stirling_remainder, stirling_series};
use crate::posterior::integration::{Batch, POINTS};
use crate::runtime::random::Rng;
use crate::runtime::simd;

/// The family.
pub struct NegativeBinomial;

/// From this count on, Stirling's series gives the rising factorial.
const LARGE: f64 = 10.0;

impl Likelihood for NegativeBinomial {
    const IS_SCALED: bool = false;

    #[inline(always)]
    fn kernel(eta: f64, y: Response, dispersion: Dispersion) -> f64 {
        y.value * eta - (y.value + dispersion.inverse) * softplus(eta + dispersion.log)
    }

    #[inline(always)]
    fn derivatives(eta: f64, y: Response, dispersion: Dispersion) -> [f64; 4] {
        logistic_derivatives(eta + dispersion.log, y.value, dispersion.inverse)
    }

    #[inline(always)]
    fn mean(eta: f64) -> f64 {
        exp(eta)
    }

    #[inline(always)]
    fn start(y: Response) -> f64 {
        ln(y.value + 0.5)
    }
}

impl Family for NegativeBinomial {
    fn kind(&self) -> Kind {
        Kind::NegativeBinomial
    }

    fn constant(&self, y: f64, _: f64) -> f64 {
        -cdflib::special::gamma_log(y + 1.0)
    }

    /// Each is the log of (1 + φ)(1 + 2φ) ... (1 + (y - 1)φ).
    fn dispersion_terms(&self, tally: &[(f64, f64)], dispersions: &Dispersions) -> Batch {
        let (small, large) = tally.split_at(tally.partition_point(|&(y, _)| y < LARGE));
        simd::dispatch(
            #[inline(always)]
            || {
                let (mut sums, mut products, mut reached) = (Batch::ZERO, Batch::ONE, 1.0);
                let values = Batch::ONE / dispersions.inverses;
                for &(y, count) in small.iter().filter(|&&(y, _)| y > 1.0) {
                    while reached < y {
                        products = products * (Batch::ONE + Batch::splat(reached) * values);
                        reached += 1.0;
                    }
                    for lane in 0..POINTS {
                        sums.0[lane] += count * ln(products.0[lane]);
                    }
                }
                let mut large_count = 0.0;
                for &(y, count) in large {
                    let log = y.ln();
                    for lane in 0..POINTS {
                        let end = y + dispersions.inverses.0[lane];
                        let growth = softplus(log + dispersions.logs.0[lane]);
                        sums.0[lane] += count * ((end - 0.5) * growth - y + stirling_series(end));
                    }
                    large_count += count;
                }
                for lane in 0..POINTS {
                    sums.0[lane] -= large_count * stirling_remainder(dispersions.inverses.0[lane]);
                }
                sums
            },
        )
    }

    fn variance_terms(&self, _: f64, dispersion: f64) -> [f64; 2] {
        [1.0, dispersion]
    }

    fn below(&self, y: f64, given: Conditional) -> f64 {
        let odds = (given.dispersion * given.mean).min(1e300);
        let tails =
            try_beta_inc(1.0 / given.dispersion, y + 1.0, 1.0 / (1.0 + odds), odds / (1.0 + odds));
        tails.map_or(f64::NAN, |tails| tails.0)
    }

    fn log_density(&self, y: f64, eta: f64, _: f64, dispersion: f64) -> f64 {
        let (size, logit) = (1.0 / dispersion, eta + dispersion.ln());
        let choices = if y == 0.0 { 0.0 } else { -y.ln() - beta_log(size, y) };
        choices - y * softplus(-logit) - size * softplus(logit)
    }

    fn draw(&self, given: Conditional, rng: &mut Rng) -> f64 {
        Poisson.draw(Conditional { mean: Gamma.draw(given, rng), dispersion: 1.0, ..given }, rng)
    }
}
