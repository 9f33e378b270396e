//! Intervals and exact draws for sigma² under the independent prior.

use rand::RngExt;

use super::independent::IndependentPosterior;
use crate::columns::table::NULL;
use crate::dist::{InverseGamma, Probability};
use crate::numeric::quadrature;
use crate::numeric::roots::{Bracket, increasing_root};
use crate::runtime::random::Rng;

impl IndependentPosterior {
    /// With no information on the coefficients, sigma² is plainly inverse Gamma.
    pub fn as_inverse_gamma(&self) -> Option<InverseGamma> {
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

    pub fn noise_quantile(&self, probability: Probability) -> f64 {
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
                let excess = |u: f64| match from_below {
                    true => (self.mass(low, u) - remaining, self.density(u)),
                    false => (remaining - self.mass(u, high), self.density(u)),
                };
                let u = increasing_root(
                    excess,
                    Bracket { low, high },
                    low.midpoint(high),
                    1e-6 * self.step,
                );
                return u.map_or(NULL, |u| self.unit * u.exp());
            }
            remaining -= mass;
        }
        NULL
    }
}

/// A step function above the density of u, for rejection sampling.
pub struct Envelope<'a> {
    posterior: &'a IndependentPosterior,
    /// Each cell's start and log height, with the area up to its end.
    cells: Vec<(f64, f64, f64)>,
}

impl<'a> Envelope<'a> {
    pub fn new(posterior: &'a IndependentPosterior) -> Self {
        let mut area = 0.0;
        let cells = posterior.cells().map(|(start, end)| {
            let bulge = posterior.curvature_bound(start) * posterior.step.powi(2) / 8.0;
            let height = posterior.log_density(start).max(posterior.log_density(end)) + bulge;
            area += (height - posterior.log_mass).exp();
            (start, height, area)
        });
        Self { posterior, cells: cells.collect() }
    }

    /// One draw of sigma², in the posterior's units.
    pub fn draw(&self, rng: &mut Rng) -> f64 {
        let last = self.cells.len() - 1;
        loop {
            let area = rng.random::<f64>() * self.cells[last].2;
            let (start, height, _) =
                self.cells[self.cells.partition_point(|cell| cell.2 <= area).min(last)];
            let u = start + rng.random::<f64>() * self.posterior.step;
            if rng.random::<f64>().ln() < self.posterior.log_density(u) - height {
                return u.exp();
            }
        }
    }
}
