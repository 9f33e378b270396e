//! The closed-form distributions as one type.

use super::{Beta, Distribution, Gamma, Normal, Probability, Shapes, StudentT, Tails};
use crate::runtime::random::Rng;

/// A posterior in closed form.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "the variants are named by their distributions")]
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
    /// The highest point of the density, if there is a single one.
    pub fn mode(&self) -> Option<f64> {
        delegate!(self.mode())
    }

    /// Fills `out` with independent draws.
    pub fn draw(&self, rng: &mut Rng, out: &mut [f64]) {
        delegate!(self.draw(rng, out));
    }
}

impl Distribution for Marginal {
    #[inline(always)]
    fn mean(&self) -> Option<f64> {
        delegate!(self.mean())
    }

    #[inline(always)]
    fn sd(&self) -> Option<f64> {
        delegate!(self.sd())
    }

    fn tails(&self, x: f64) -> Tails {
        delegate!(self.tails(x))
    }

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
