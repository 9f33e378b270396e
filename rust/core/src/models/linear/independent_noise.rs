//! Intervals and exact draws for sigma² under the independent prior.

use rand::RngExt;

use super::independent::IndependentPosterior;
use crate::dist::{InverseGamma, Probability, QuantileCache, Summary};
use crate::numeric::quadrature;
use crate::numeric::roots::{Bracket, increasing_root};
use crate::runtime::random::Rng;

impl IndependentPosterior {
    /// The summary of sigma².
    pub fn noise_summary(&self, cache: &mut QuantileCache) -> Summary {
        if let Some(noise) = self.as_inverse_gamma() {
            return cache.summary(&noise);
        }
        let [lower, upper] = cache.probabilities().map(|end| self.noise_quantile(end).into());
        Summary { mean: self.noise_mean().into(), sd: self.noise_sd().into(), lower, upper }
    }

    /// With no information on the coefficients, sigma² is plainly inverse Gamma.
    fn as_inverse_gamma(&self) -> Option<InverseGamma> {
        let is_untouched =
            self.directions.iter().all(|direction| direction.given(1.0) == (0.0, 1.0));
        is_untouched.then_some(InverseGamma { shape: self.shape, rate: self.shape * self.unit })
    }

    /// The intervals of u, one step wide, around each node, in descending order.
    fn cells(&self) -> impl DoubleEndedIterator<Item = (f64, f64)> {
        self.nodes.iter().map(|node| (node.u - 0.5 * self.step, node.u + 0.5 * self.step))
    }

    fn density(&self, u: f64) -> f64 {
        (self.log_density(u) - self.log_mass).exp()
    }

    fn mass(&self, start: f64, end: f64) -> f64 {
        let gauss = quadrature::rule(start, end).filter(|&(_, _, weight)| weight != 0.0);
        gauss.map(|(u, _, weight)| weight * self.density(u)).sum()
    }

    fn noise_quantile(&self, probability: Probability) -> Option<f64> {
        // Count from the nearer end, so that a small tail keeps its digits.
        let tails = probability.tails;
        let mut cells: Vec<_> = self.cells().collect();
        let from_below = tails.below <= tails.above;
        if from_below {
            cells.reverse();
        }
        let mut remaining = tails.below.min(tails.above);
        for (low, high) in cells {
            let mass = self.mass(low, high);
            if mass >= remaining {
                let excess = |u: f64| {
                    if from_below {
                        (self.mass(low, u) - remaining, self.density(u))
                    } else {
                        (remaining - self.mass(u, high), self.density(u))
                    }
                };
                let u = increasing_root(
                    excess,
                    Bracket { low, high },
                    low.midpoint(high),
                    1e-6 * self.step,
                );
                return u.map(|u| self.unit * u.exp());
            }
            remaining -= mass;
        }
        None
    }
}

/// One step of an [`Envelope`].
struct Step {
    /// The least u under it.
    start: f64,
    log_height: f64,
    /// The area under this step and all before it.
    area_so_far: f64,
}

/// A step function above the density of u, for rejection sampling.
pub struct Envelope<'a> {
    posterior: &'a IndependentPosterior,
    steps: Vec<Step>,
}

impl<'a> Envelope<'a> {
    /// `None` if sigma² is inverse Gamma, and needs none.
    pub fn new(posterior: &'a IndependentPosterior) -> Option<Self> {
        if posterior.as_inverse_gamma().is_some() {
            return None;
        }
        let mut area_so_far = 0.0;
        let steps = posterior.cells().map(|(start, end)| {
            let bulge = posterior.curvature_bound(start) * posterior.step.powi(2) / 8.0;
            let log_height = posterior.log_density(start).max(posterior.log_density(end)) + bulge;
            area_so_far += (log_height - posterior.log_mass).exp();
            Step { start, log_height, area_so_far }
        });
        Some(Self { posterior, steps: steps.collect() })
    }

    /// One draw of sigma², in the posterior's units.
    pub fn draw(&self, rng: &mut Rng) -> f64 {
        let last = self.steps.len() - 1;
        loop {
            let area = rng.random::<f64>() * self.steps[last].area_so_far;
            let index = self.steps.partition_point(|step| step.area_so_far <= area);
            let step = &self.steps[index.min(last)];
            let u = step.start + rng.random::<f64>() * self.posterior.step;
            if rng.random::<f64>().ln() < self.posterior.log_density(u) - step.log_height {
                return u.exp();
            }
        }
    }
}
