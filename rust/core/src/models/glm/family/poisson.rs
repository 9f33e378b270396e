//! Counts with mean and variance μ = exp(η).

use cdflib::special::try_gamma_inc;
use rand::RngExt;

use super::negative_binomial::NegativeBinomial;
use super::{Conditional, Dispersion, Family, Kernels, Kind, Likelihood, Response};
use crate::dist::{Distribution, Normal};
use crate::numeric::elementary::{LN_ROOT_TAU, exp, ln, stirling_remainder};
use crate::runtime::random::Rng;

/// The family.
pub struct Poisson;

impl Likelihood for Poisson {
    /// It is measured from its peak, so that sums over large counts keep their digits.
    #[inline(always)]
    fn kernel(eta: f64, y: Response, _: Dispersion) -> f64 {
        y.value.mul_add(eta - y.log, y.value - exp(eta))
    }

    #[inline(always)]
    fn derivatives(eta: f64, y: Response, _: Dispersion) -> [f64; 4] {
        let mean = exp(eta);
        [y.value - mean, -mean, -mean, -mean]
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

/// The negative binomial with φ times the variance, if φ is above one.
fn overdispersed(given: Conditional) -> Option<Conditional> {
    let dispersion = (given.dispersion - 1.0) / given.mean.max(1e-100);
    (given.dispersion > 1.0).then_some(Conditional { dispersion, ..given })
}

impl Family for Poisson {
    fn kind(&self) -> Kind {
        Kind::Poisson
    }

    fn constant(&self, y: f64, _: f64) -> f64 {
        if y == 0.0 { 0.0 } else { -0.5 * y.ln() - LN_ROOT_TAU - stirling_remainder(y) }
    }

    fn variance_terms(&self, _: f64, dispersion: f64) -> [f64; 2] {
        [dispersion.max(1.0), 0.0]
    }

    fn below(&self, y: f64, given: Conditional) -> f64 {
        if let Some(wider) = overdispersed(given) {
            return NegativeBinomial.below(y, wider);
        }
        // CDFLIB declines only counts so large that they are Normal to the last digit.
        let normal = |_| Normal { mean: given.mean, sd: given.mean.sqrt() }.tails(y).below;
        try_gamma_inc(y + 1.0, given.mean).map_or_else(normal, |tails| tails.1)
    }

    fn log_density(&self, y: f64, eta: f64, trials: f64, dispersion: f64) -> f64 {
        match overdispersed(Conditional { mean: eta.exp(), trials, dispersion }) {
            Some(wider) => NegativeBinomial.log_density(y, eta, trials, wider.dispersion),
            None => self.constant(y, trials) + self.kernel_of_row(eta, y, trials, Dispersion::ONE),
        }
    }

    fn draw(&self, given: Conditional, rng: &mut Rng) -> f64 {
        match overdispersed(given) {
            Some(wider) => NegativeBinomial.draw(wider, rng),
            // A mean that is refused is zero, NaN, or too large for the noise to show.
            None => rand_distr::Poisson::new(given.mean).map_or(given.mean, |own| rng.sample(own)),
        }
    }
}
