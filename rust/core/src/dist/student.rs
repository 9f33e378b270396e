//! Student's t with a location and scale, through df / (df + t²) ~ Beta(df / 2, 1 / 2).

use cdflib::special::beta_log;

use super::{Beta, Distribution, Normal, Probability, Shapes, Tails, fill, parameters};
use crate::runtime::random::Rng;

/// From here on t is Normal to eleven digits, even 38 standard deviations out.
const NORMAL_DF: f64 = 1e16;

/// `location` + `scale` t, where t has density proportional to (1 + t² / `df`)^(-(`df` + 1) / 2).
#[derive(Debug, Clone, Copy)]
pub struct StudentT {
    /// The degrees of freedom.
    pub df: f64,
    /// The centre.
    pub location: f64,
    /// Zero is a point mass.
    pub scale: f64,
}

parameters!(StudentT { location: Real, scale: Positive, df: Positive });

impl StudentT {
    fn beta(&self) -> Beta {
        Beta { alpha: 0.5 * self.df, beta: 0.5 }
    }

    /// The density's constant factor, to reuse with [`Self::kernel`].
    pub(crate) fn peak(&self) -> f64 {
        (-beta_log(0.5 * self.df, 0.5)).exp() / (self.df.sqrt() * self.scale)
    }

    /// The density over its peak.
    pub(crate) fn kernel(&self, x: f64) -> f64 {
        let t = (x - self.location) / self.scale;
        (-0.5 * (self.df + 1.0) * (t * t / self.df).ln_1p()).exp()
    }

    /// The highest point of the density, if there is a single one.
    pub fn mode(&self) -> Option<f64> {
        Some(self.location)
    }

    /// Fills `out` with independent draws.
    pub fn draw(&self, rng: &mut Rng, out: &mut [f64]) {
        fill(rand_distr::StudentT::new(self.df), rng, out, |t| self.rescale(t));
    }
}

impl Distribution for StudentT {
    #[inline(always)]
    fn mean(&self) -> Option<f64> {
        (self.df > 1.0 || self.scale == 0.0).then_some(self.location)
    }

    #[inline(always)]
    fn sd(&self) -> Option<f64> {
        if self.scale == 0.0 {
            return Some(0.0);
        }
        // The variance is infinite up to two degrees of freedom, and undefined up to one.
        let variance = self.df / (self.df - 2.0).max(0.0);
        (self.df > 1.0).then_some(self.scale * variance.sqrt())
    }

    fn tails(&self, x: f64) -> Tails {
        if self.scale == 0.0 || self.df > NORMAL_DF {
            return Normal { mean: self.location, sd: self.scale }.tails(x);
        }
        let t = (x - self.location) / self.scale;
        let outside = if t.abs() < 1e100 {
            self.beta().tails_at(self.df / (self.df + t * t), t * t / (self.df + t * t))
        } else {
            self.beta().local(self.df.ln() - 2.0 * t.abs().ln()).tails
        };
        let lower = Tails::new(0.5 * outside.below, 0.5 + 0.5 * outside.above);
        if t < 0.0 { lower } else { lower.flipped() }
    }

    fn density(&self, x: f64) -> f64 {
        self.peak() * self.kernel(x)
    }

    #[inline(always)]
    fn shapes(&self) -> Option<Shapes> {
        (self.df < 1e4).then_some(Shapes::StudentT { df: self.df })
    }

    fn standard_quantile(&self, probability: Probability) -> Option<f64> {
        let (df, z) = (self.df, probability.deviate);
        // Fisher's expansion in 1 / df (Abramowitz and Stegun 26.7.5).
        let (s, r) = (z * z, 1.0 / df);
        let first = (s + 1.0) / 4.0;
        let second = ((5.0 * s + 16.0) * s + 3.0) / 96.0;
        let third = (((3.0 * s + 19.0) * s + 17.0) * s - 15.0) / 384.0;
        let fourth = ((((79.0 * s + 776.0) * s + 1482.0) * s - 1920.0) * s - 945.0) / 92160.0;
        if z == 0.0 || df > 400.0 * first {
            // The next term is below 1e-12.
            return Some(z * (1.0 + r * (first + r * (second + r * (third + r * fourth)))));
        }
        let guess = z * (1.0 + r * (first + r * second));
        let outside = 2.0 * probability.tails.below.min(probability.tails.above);
        let start = (df / (guess * guess)).ln();
        let logit = self.beta().logit_quantile_from(Tails::new(outside, 1.0 - outside), start);
        logit.map(|logit| (0.5 * (df.ln() - logit)).exp().copysign(z))
    }

    #[inline(always)]
    fn rescale(&self, standard: f64) -> f64 {
        if self.scale == 0.0 { self.location } else { self.location + self.scale * standard }
    }
}
