//! The distributions that posteriors take, with tails and quantiles good to the last few digits.

mod beta;
mod cache;
mod gamma;
mod inverse_gamma;
mod mixture;
mod normal;
mod quantile;
mod student;

pub use beta::Beta;
pub use cache::Describer;
pub use gamma::Gamma;
pub use inverse_gamma::InverseGamma;
pub use mixture::{Component, Mixture};
pub use normal::Normal;
pub use student::StudentT;

use crate::runtime::random::Rng;
use crate::{Error, Result};

/// The probability on each side of a point. Both are kept, so that a small one loses no digits.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tails {
    pub below: f64,
    pub above: f64,
}

impl Tails {
    pub const NONE_BELOW: Self = Self::new(0.0, 1.0);
    pub const NONE_ABOVE: Self = Self::new(1.0, 0.0);
    pub const NAN: Self = Self::new(f64::NAN, f64::NAN);

    pub const fn new(below: f64, above: f64) -> Self {
        Self { below, above }
    }

    pub const fn flipped(self) -> Self {
        Self::new(self.above, self.below)
    }

    /// The tails at `offset` from a point mass.
    fn of_point_mass(offset: f64) -> Self {
        Self::new(f64::from(offset > 0.0), f64::from(offset < 0.0))
    }
}

/// The probability whose quantile is wanted, with the standard Normal's quantile to start from.
#[derive(Debug, Clone, Copy)]
pub struct Probability {
    pub tails: Tails,
    pub deviate: f64,
}

impl Probability {
    /// `below` must lie strictly between 0 and 1.
    pub fn below(below: f64) -> Self {
        let tails = Tails::new(below, 1.0 - below);
        Self { tails, deviate: normal::standard_quantile(tails) }
    }

    pub fn checked(name: &str, below: f64) -> Result<Self> {
        match below > 0.0 && below < 1.0 {
            true => Ok(Self::below(below)),
            false => Err(Error::value(name, "strictly between 0 and 1", below)),
        }
    }

    /// The two ends of the equal-tailed interval that holds `level`.
    pub fn interval(level: f64) -> Result<[Self; 2]> {
        Self::checked("level", level)?;
        let lower = Self::below(0.5 * (1.0 - level));
        Ok([lower, lower.flipped()])
    }

    pub fn flipped(self) -> Self {
        Self { tails: self.tails.flipped(), deviate: -self.deviate }
    }
}

/// A continuous distribution. A moment is infinite if it diverges and null if it is undefined.
pub trait Distribution {
    fn mean(&self) -> f64;
    fn sd(&self) -> f64;
    fn tails(&self, x: f64) -> Tails;
    fn density(&self, x: f64) -> f64;

    /// What [`Self::standard_quantile`] depends on, if it is worth caching. A family with one
    /// shape gives a negative second number of its own.
    fn shapes(&self) -> Option<[f64; 2]>;

    /// The quantile before location and scale are applied: the expensive part. It is null if the
    /// search for it fails.
    fn standard_quantile(&self, probability: Probability) -> f64;

    #[inline(always)]
    fn rescale(&self, standard: f64) -> f64 {
        standard
    }

    #[inline(always)]
    fn quantile(&self, probability: Probability) -> f64 {
        self.rescale(self.standard_quantile(probability))
    }
}

/// Any distribution that a posterior column can hold.
#[derive(Debug, Clone, Copy)]
pub enum Marginal {
    Normal(Normal),
    StudentT(StudentT),
    Beta(Beta),
    Gamma(Gamma),
}

macro_rules! delegate {
    ($self:ident.$method:ident($($argument:expr),*)) => {
        match $self {
            Marginal::Normal(inner) => inner.$method($($argument),*),
            Marginal::StudentT(inner) => inner.$method($($argument),*),
            Marginal::Beta(inner) => inner.$method($($argument),*),
            Marginal::Gamma(inner) => inner.$method($($argument),*),
        }
    };
}

impl Marginal {
    /// The highest point of the density; null where there is no single one.
    pub fn mode(&self) -> f64 {
        delegate!(self.mode())
    }

    /// Fills `out` with independent draws.
    pub fn draw(&self, rng: &mut Rng, out: &mut [f64]) {
        delegate!(self.draw(rng, out));
    }
}

impl Distribution for Marginal {
    #[inline(always)]
    fn mean(&self) -> f64 {
        delegate!(self.mean())
    }

    #[inline(always)]
    fn sd(&self) -> f64 {
        delegate!(self.sd())
    }

    fn tails(&self, x: f64) -> Tails {
        delegate!(self.tails(x))
    }

    fn density(&self, x: f64) -> f64 {
        delegate!(self.density(x))
    }

    #[inline(always)]
    fn shapes(&self) -> Option<[f64; 2]> {
        delegate!(self.shapes())
    }

    #[inline(always)]
    fn standard_quantile(&self, probability: Probability) -> f64 {
        delegate!(self.standard_quantile(probability))
    }

    #[inline(always)]
    fn rescale(&self, standard: f64) -> f64 {
        delegate!(self.rescale(standard))
    }
}

/// Fills `out` from `source`, or with NaN if its parameters were refused.
pub(crate) fn fill<D: rand_distr::Distribution<f64>, E>(
    source: std::result::Result<D, E>,
    rng: &mut Rng,
    out: &mut [f64],
    transform: impl Fn(f64) -> f64,
) {
    match source {
        Ok(source) => out.fill_with(|| transform(source.sample(rng))),
        Err(_) => out.fill(f64::NAN),
    }
}
