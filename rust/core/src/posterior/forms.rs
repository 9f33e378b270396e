//! Coefficients as linear forms in latent variables.

use crate::design::Entry;
use crate::numeric::add_scaled;
use crate::runtime::simd::convert;

/// A view of the linear forms of a posterior, each a location followed by `p` loadings.
///
/// There is one for each coefficient and one for the fitted value at the origin of the data, and
/// then that origin. Working from there, a prediction loses nothing to a large offset.
#[derive(Clone, Copy)]
pub struct Forms<'a> {
    /// The number of terms, and of latent variables.
    pub p: usize,
    /// [`Self::size`] numbers.
    pub values: &'a [f64],
}

impl<'a> Forms<'a> {
    /// How many numbers the forms of `p` terms take.
    pub const fn size(p: usize) -> usize {
        (p + 1) * (p + 1) + p
    }

    /// Multiplies the loadings of every form in `values` by `factor`.
    #[inline(always)]
    pub fn scale_loadings(p: usize, values: &mut [f64], factor: f64) {
        for form in values[..(p + 1) * (p + 1)].chunks_exact_mut(p + 1) {
            form[1..].iter_mut().for_each(|loading| *loading *= factor);
        }
    }

    /// The form of a coefficient; past the last, that of the fitted value at the origin.
    #[inline(always)]
    pub fn coefficient(self, term: usize) -> &'a [f64] {
        &self.values[term * (self.p + 1)..][..self.p + 1]
    }

    /// Writes the form of the combination with these weights, one per term.
    #[inline(always)]
    pub fn combine(self, weights: &[f64], out: &mut [f64]) {
        convert(self.coefficient(self.p), out, |value| weights[0] * value);
        for term in 1..self.p {
            let weight = self.beyond_origin(weights, term);
            if weight != 0.0 {
                add_scaled(out, weight, self.coefficient(term));
            }
        }
    }

    /// How much of a term's form a combination needs, beside `weights[0]` of that at the origin.
    #[inline(always)]
    fn beyond_origin(self, weights: &[f64], term: usize) -> f64 {
        weights[term] - weights[0] * self.origin()[term]
    }

    /// [`Self::combine`] for many rows, given a column per term. `out` gets the rows' locations and
    /// then, as far as it reaches, their loadings on each latent variable.
    #[inline(always)]
    pub(crate) fn combine_columns(self, columns: &[Entry], out: &mut [f64]) {
        let first = columns[0].values;
        for (part, &anchor) in out.chunks_exact_mut(first.len()).zip(self.coefficient(self.p)) {
            convert(first, part, |weight| weight * anchor);
        }
        for (term, column) in columns.iter().enumerate().skip(1) {
            let origin = self.origin()[term];
            for (part, &value) in out.chunks_exact_mut(first.len()).zip(self.coefficient(term)) {
                if value != 0.0 {
                    for (sum, (own, first)) in part.iter_mut().zip(column.values.iter().zip(first))
                    {
                        *sum += value * (own - first * origin);
                    }
                }
            }
        }
    }

    /// The value of each term at the origin; that of the first is zero.
    #[inline(always)]
    pub fn origin(self) -> &'a [f64] {
        &self.values[(self.p + 1) * (self.p + 1)..][..self.p]
    }
}
