//! The Normal distribution.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use cdflib::special::{cumnor, dinvnr};

use super::{Distribution, Probability, Tails};
use crate::runtime::random::{self, Rng};

/// An `sd` of zero is a point mass.
#[derive(Debug, Clone, Copy)]
pub struct Normal {
    pub mean: f64,
    pub sd: f64,
}

pub(super) fn standard_quantile(tails: Tails) -> f64 {
    match tails.below == tails.above {
        true => 0.0,
        false => dinvnr(tails.below, tails.above),
    }
}

impl Normal {
    pub fn mode(&self) -> f64 {
        self.mean
    }

    pub fn draw(&self, rng: &mut Rng, out: &mut [f64]) {
        random::fill_normal(rng, out);
        out.iter_mut().for_each(|z| *z = self.rescale(*z));
    }
}

impl Distribution for Normal {
    #[inline(always)]
    fn mean(&self) -> f64 {
        self.mean
    }

    #[inline(always)]
    fn sd(&self) -> f64 {
        self.sd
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
    fn shapes(&self) -> Option<[f64; 2]> {
        None
    }

    #[inline(always)]
    fn standard_quantile(&self, probability: Probability) -> f64 {
        probability.deviate
    }

    #[inline(always)]
    fn rescale(&self, standard: f64) -> f64 {
        self.mean + self.sd * standard
    }
}
