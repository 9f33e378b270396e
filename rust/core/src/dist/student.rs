//! Student's t with a location and scale, through df / (df + t²) ~ Beta(df / 2, 1 / 2).

use cdflib::special::beta_log;

use super::{Beta, Distribution, Normal, Probability, Tails, fill};
use crate::columns::table::NULL;
use crate::runtime::random::Rng;

/// From here on t is Normal to eleven digits, even 38 standard deviations out.
const NORMAL_DF: f64 = 1e16;

/// A `scale` of zero, as after an exact fit, is a point mass.
#[derive(Debug, Clone, Copy)]
pub struct StudentT {
    pub df: f64,
    pub location: f64,
    pub scale: f64,
}

impl StudentT {
    fn beta(&self) -> Beta {
        Beta { alpha: 0.5 * self.df, beta: 0.5 }
    }

    /// The variance at unit scale: infinite up to two degrees of freedom, null up to one.
    #[inline(always)]
    pub fn standard_variance(df: f64) -> f64 {
        if df <= 1.0 { NULL } else { df / (df - 2.0).max(0.0) }
    }

    /// The density's constant factor, to reuse with [`Self::kernel`].
    pub(crate) fn peak(&self) -> f64 {
        (-beta_log(0.5 * self.df, 0.5)).exp() / (self.df.sqrt() * self.scale)
    }

    pub(crate) fn kernel(&self, x: f64) -> f64 {
        let t = (x - self.location) / self.scale;
        (-0.5 * (self.df + 1.0) * (t * t / self.df).ln_1p()).exp()
    }

    pub fn mode(&self) -> f64 {
        self.location
    }

    pub fn draw(&self, rng: &mut Rng, out: &mut [f64]) {
        fill(rand_distr::StudentT::new(self.df), rng, out, |t| self.rescale(t));
    }
}

impl Distribution for StudentT {
    #[inline(always)]
    fn mean(&self) -> f64 {
        if self.df <= 1.0 && self.scale > 0.0 { NULL } else { self.location }
    }

    #[inline(always)]
    fn sd(&self) -> f64 {
        match (self.scale == 0.0, self.df <= 1.0) {
            (true, _) => 0.0,
            (_, true) => NULL,
            _ => self.scale * Self::standard_variance(self.df).sqrt(),
        }
    }

    fn tails(&self, x: f64) -> Tails {
        if self.scale == 0.0 || self.df > NORMAL_DF {
            return Normal { mean: self.location, sd: self.scale }.tails(x);
        }
        let t = (x - self.location) / self.scale;
        let outside = match t.abs() < 1e100 {
            true => self.beta().tails_at(self.df / (self.df + t * t), t * t / (self.df + t * t)),
            false => self.beta().local(self.df.ln() - 2.0 * t.abs().ln()).tails,
        };
        let lower = Tails::new(0.5 * outside.below, 0.5 + 0.5 * outside.above);
        if t < 0.0 { lower } else { lower.flipped() }
    }

    fn density(&self, x: f64) -> f64 {
        self.peak() * self.kernel(x)
    }

    #[inline(always)]
    fn shapes(&self) -> Option<[f64; 2]> {
        (self.df < 1e4).then_some([self.df, -3.0])
    }

    fn standard_quantile(&self, probability: Probability) -> f64 {
        let (df, z) = (self.df, probability.deviate);
        // Fisher's expansion in 1 / df (Abramowitz and Stegun 26.7.5).
        let (s, r) = (z * z, 1.0 / df);
        let first = (s + 1.0) / 4.0;
        let second = ((5.0 * s + 16.0) * s + 3.0) / 96.0;
        let third = (((3.0 * s + 19.0) * s + 17.0) * s - 15.0) / 384.0;
        let fourth = ((((79.0 * s + 776.0) * s + 1482.0) * s - 1920.0) * s - 945.0) / 92160.0;
        if z == 0.0 || df > 400.0 * first {
            // The next term is below 1e-12.
            return z * (1.0 + r * (first + r * (second + r * (third + r * fourth))));
        }
        let guess = z * (1.0 + r * (first + r * second));
        let outside = 2.0 * probability.tails.below.min(probability.tails.above);
        let start = (df / (guess * guess)).ln();
        let logit = self.beta().logit_quantile_from(Tails::new(outside, 1.0 - outside), start);
        logit.map_or(NULL, |logit| (0.5 * (df.ln() - logit)).exp().copysign(z))
    }

    #[inline(always)]
    fn rescale(&self, standard: f64) -> f64 {
        if self.scale == 0.0 { self.location } else { self.location + self.scale * standard }
    }
}
