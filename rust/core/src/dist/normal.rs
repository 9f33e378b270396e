//! The Normal distribution.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use cdflib::special::{cumnor, dinvnr};

use super::{Distribution, Probability, Shapes, Tails, parameters};
use crate::runtime::random::{self, Rng};

/// The density that is proportional to exp(-(x - `mean`)² / (2 `sd`²)).
#[derive(Debug, Clone, Copy)]
pub struct Normal {
    /// The centre.
    pub mean: f64,
    /// The standard deviation; zero is a point mass.
    pub sd: f64,
}

parameters!(Normal { mean: Real, sd: Positive });

pub(super) fn standard_quantile(tails: Tails) -> f64 {
    if tails.below == tails.above { 0.0 } else { dinvnr(tails.below, tails.above) }
}

impl Normal {
    /// With mean 0 and sd 1.
    pub const STANDARD: Self = Self { mean: 0.0, sd: 1.0 };

    /// The highest point of the density, if there is a single one.
    pub fn mode(&self) -> Option<f64> {
        Some(self.mean)
    }

    /// Fills `out` with independent draws.
    pub fn draw(&self, rng: &mut Rng, out: &mut [f64]) {
        random::fill_normal(rng, out);
        out.iter_mut().for_each(|z| *z = self.rescale(*z));
    }
}

impl Distribution for Normal {
    #[inline(always)]
    fn mean(&self) -> Option<f64> {
        Some(self.mean)
    }

    #[inline(always)]
    fn sd(&self) -> Option<f64> {
        Some(self.sd)
    }

    fn tails(&self, x: f64) -> Tails {
        let z = (x - self.mean) / self.sd;
        if self.sd == 0.0 || z.abs() > 40.0 {
            return Tails::of_point_mass(x - self.mean);
        }
        let (below, above) = cumnor(z);
        Tails::new(below, above)
    }

    fn density(&self, x: f64) -> f64 {
        let z = (x - self.mean) / self.sd;
        0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (-0.5 * z * z).exp() / self.sd
    }

    #[inline(always)]
    fn shapes(&self) -> Option<Shapes> {
        None
    }

    #[inline(always)]
    fn standard_quantile(&self, probability: Probability) -> Option<f64> {
        Some(probability.deviate)
    }

    #[inline(always)]
    fn rescale(&self, standard: f64) -> f64 {
        self.mean + self.sd * standard
    }
}
