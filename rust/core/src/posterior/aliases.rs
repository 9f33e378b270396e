//! The directions in which collinear terms leave the coefficients undetermined under a flat prior.
//!
//! The forms then describe one solution, in which each collinear term is zero. A combination of
//! coefficients is estimable if it is the same for every solution.

use super::Forms;
use crate::numeric::length;

/// One direction for each collinear term.
#[derive(Clone, Default)]
pub struct Aliases {
    /// The nonzero entries of each direction in turn, by term; the first term is taken at the
    /// origin of the data. Each is scaled as the loadings of a latent variable would be, had the data
    /// determined it just as weakly as counts as collinear.
    entries: Vec<(usize, f64)>,
    /// Where each direction ends in `entries`. Its last entry is that of its collinear term.
    ends: Vec<usize>,
}

impl Aliases {
    /// Adds a direction, given by its entries up to the collinear term.
    pub fn push(&mut self, direction: impl Iterator<Item = f64>) {
        self.entries.extend(direction.enumerate().filter(|&(_, value)| value != 0.0));
        self.ends.push(self.entries.len());
    }

    /// How many terms are collinear.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// The first term that is a combination of those before it.
    pub fn first_term(&self) -> usize {
        self.entries[self.ends[0] - 1].0
    }

    /// Whether the combination with a `weight` for each term, whose form is `form`, is estimable.
    ///
    /// Rounding never leaves it exactly orthogonal to a direction. It passes if the direction would
    /// add less to its spread than all the determined ones do.
    pub fn can_estimate(&self, forms: Forms, weight: impl Fn(usize) -> f64, form: &[f64]) -> bool {
        let spread = length(&form[1..]);
        let (origin, first) = (forms.origin(), weight(0));
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).all(|(&start, &end)| {
            let entries = self.entries[start..end].iter();
            let loading: f64 =
                entries.map(|&(term, value)| value * (weight(term) - first * origin[term])).sum();
            loading.abs() <= spread
        })
    }
}
