//! What one row of a posterior column holds.

use super::{Distribution, Marginal, Probability, Shapes, Tabulated, Tails};
use crate::runtime::random::Rng;

/// The posterior of one number.
#[derive(Debug, Clone)]
pub enum Posterior {
    /// In closed form.
    Exact(Marginal),
    /// Of any shape. It is boxed, so that a column of the others stays small.
    Tabulated(Box<Tabulated>),
}

macro_rules! delegate {
    ($self:ident.$method:ident($($argument:expr),*)) => {
        match $self {
            Posterior::Exact(inner) => inner.$method($($argument),*),
            Posterior::Tabulated(inner) => inner.$method($($argument),*),
        }
    };
}

impl Posterior {
    /// The highest point of the density, if there is a single one.
    pub fn mode(&self) -> Option<f64> {
        delegate!(self.mode())
    }

    /// Fills `out` with independent draws.
    pub fn draw(&self, rng: &mut Rng, out: &mut [f64]) {
        delegate!(self.draw(rng, out));
    }
}

impl Distribution for Posterior {
    #[inline(always)]
    fn mean(&self) -> Option<f64> {
        delegate!(self.mean())
    }

    #[inline(always)]
    fn sd(&self) -> Option<f64> {
        delegate!(self.sd())
    }

    #[inline(always)]
    fn tails(&self, x: f64) -> Tails {
        delegate!(self.tails(x))
    }

    #[inline(always)]
    fn density(&self, x: f64) -> f64 {
        delegate!(self.density(x))
    }

    #[inline(always)]
    fn shapes(&self) -> Option<Shapes> {
        delegate!(self.shapes())
    }

    #[inline(always)]
    fn standard_quantile(&self, probability: Probability) -> Option<f64> {
        delegate!(self.standard_quantile(probability))
    }

    #[inline(always)]
    fn rescale(&self, standard: f64) -> f64 {
        delegate!(self.rescale(standard))
    }
}
