//! The columns that vary by one grouping, and the prior on their spreads.
//!
//! The prior is stated for standardised columns: each sd is half-t with 3 degrees of freedom, and
//! each correlation matrix is LKJ(1). Its *coordinates* are unconstrained. For each term they are
//! the logs of its sds, and then the inverse hyperbolic tangents of its partial correlations
//! (Lewandowski, Kurowicka and Joe 2009), row by row.

use std::f64::consts::{LN_2, PI};
use std::ops::Range;

use cdflib::special::beta_log;

use crate::design::Layout;

/// A grouping factor, with the terms of the formula that vary by it.
#[derive(Debug, Clone, PartialEq)]
pub struct Grouping {
    /// What errors call it.
    pub name: String,
    /// Effects are correlated within a term, and independent between terms.
    pub terms: Vec<Layout>,
}

/// A standard deviation, or a correlation, among the columns of a grouping.
#[derive(Debug, Clone, Copy)]
pub struct Spread {
    /// The column, counted through all the grouping's terms.
    pub column: usize,
    /// The other column of a correlation.
    pub other: Option<usize>,
}

impl Grouping {
    /// The effects of each level.
    pub fn columns(&self) -> usize {
        self.terms.iter().map(|term| term.terms).sum()
    }

    /// The number of sds and correlations.
    pub fn coordinates(&self) -> usize {
        self.terms.iter().map(|term| term.terms * (term.terms + 1) / 2).sum()
    }

    /// The columns of each term.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        self.terms.iter().scan(0, |end, term| {
            *end += term.terms;
            Some(*end - term.terms..*end)
        })
    }

    /// For each column, the intercept of its term, if that has one and it is another column.
    pub(crate) fn anchors(&self) -> Vec<Option<usize>> {
        let of_term = |(block, term): (Range<usize>, &Layout)| {
            let (first, has_intercept) = (block.start, term.intercept);
            block.map(move |column| (has_intercept && column != first).then_some(first))
        };
        self.blocks().zip(&self.terms).flat_map(of_term).collect()
    }

    /// What each coordinate stands for.
    pub fn spreads(&self) -> Vec<Spread> {
        let mut spreads = Vec::new();
        for block in self.blocks() {
            spreads.extend(block.clone().map(|column| Spread { column, other: None }));
            for later in block.clone() {
                spreads.extend(
                    (block.start..later).map(|column| Spread { column, other: Some(later) }),
                );
            }
        }
        spreads
    }

    /// Writes the row-major lower triangular L for which LL' is the covariance of a level's effects.
    /// Entries outside the terms' triangles are left alone.
    pub(crate) fn root(&self, mut coordinates: &[f64], root: &mut [f64]) {
        let k = self.columns();
        for block in self.blocks() {
            let log_sds = coordinates.split_off(..block.len()).unwrap_or_default();
            for (row, log_sd) in block.clone().zip(log_sds) {
                let partials = coordinates.split_off(..row - block.start).unwrap_or_default();
                // Each partial correlation takes its share, tanh, of the sd that is left, and leaves sech.
                let mut left = log_sd.exp();
                for (entry, partial) in root[row * k + block.start..].iter_mut().zip(partials) {
                    let (growth, whole) = (partial.exp(), left);
                    left *= 2.0 / (growth + 1.0 / growth);
                    *entry = whole - left / growth;
                }
                root[row * k + row] = left;
            }
        }
    }

    /// The log of the prior density of the coordinates, without [`Self::log_prior_constant`].
    pub(crate) fn log_prior(&self, mut coordinates: &[f64]) -> f64 {
        let mut total = 0.0;
        for &Layout { terms: size, .. } in &self.terms {
            for log_sd in coordinates.split_off(..size).unwrap_or_default() {
                total += log_sd - 2.0 * ((2.0 * log_sd).exp() / 3.0).ln_1p();
            }
            for (shape, partial) in partial_shapes(size).zip(coordinates) {
                total -= 2.0 * shape * partial.cosh().ln();
            }
            coordinates = &coordinates[size * (size - 1) / 2..];
        }
        total
    }

    /// What makes that density integrate to one.
    pub(crate) fn log_prior_constant(&self) -> f64 {
        let half_t = (4.0 / (PI * 3f64.sqrt())).ln();
        let shapes = self.terms.iter().flat_map(|term| partial_shapes(term.terms));
        let betas: f64 = shapes.map(|b| (2.0 * b - 1.0) * LN_2 + beta_log(b, b)).sum();
        self.columns() as f64 * half_t - betas
    }
}

/// Under LKJ(1) each partial correlation of `size` columns is Beta(b, b) on (-1, 1). These are the b.
fn partial_shapes(size: usize) -> impl Iterator<Item = f64> {
    (1..size).flat_map(move |row| (0..row).map(move |column| 0.5 * (size - column) as f64))
}

/// The mean and sum of squares of a column over all observations.
#[derive(Debug, Clone, Copy, Default)]
pub struct Moments {
    /// Rows count by their `counts`, and not by their weights.
    pub mean: f64,
    /// About the mean.
    pub squares: f64,
}

/// Takes the values of a grouping's columns to the scale on which the prior is stated.
#[derive(Debug, Clone)]
pub(crate) struct Standardisation {
    anchors: Vec<Option<usize>>,
    centres: Vec<f64>,
    /// What each centred column is multiplied by.
    pub scales: Vec<f64>,
}

impl Standardisation {
    /// From the `moments` of `n` observations. Each standardised column has the sd `prior_scale`,
    /// which leaves the half-t a scale of one.
    pub fn new(grouping: &Grouping, moments: &[Moments], n: f64, prior_scale: f64) -> Self {
        let anchors = grouping.anchors();
        let scale = |(own, anchor): (&Moments, &Option<usize>)| {
            let sd = (own.squares / n).sqrt();
            prior_scale / if anchor.is_some() { sd } else { sd.hypot(own.mean) }
        };
        let scales = moments.iter().zip(&anchors).map(scale).collect();
        Self { centres: moments.iter().map(|own| own.mean).collect(), scales, anchors }
    }

    /// The weights on standardised effects that match these `weights` on the original ones.
    #[inline(always)]
    pub fn apply(&self, weights: &[f64], out: &mut [f64]) {
        for (column, out) in out.iter_mut().enumerate() {
            let origin =
                self.anchors[column].map_or(0.0, |own| weights[own] * self.centres[column]);
            *out = (weights[column] - origin) * self.scales[column];
        }
    }

    /// Those weights for one original effect.
    pub fn of_column(&self, column: usize) -> Vec<f64> {
        let unit: Vec<_> = (0..self.scales.len()).map(|own| f64::from(own == column)).collect();
        let mut weights = unit.clone();
        self.apply(&unit, &mut weights);
        weights
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::{dot, sobol};

    /// Under LKJ(1) in three dimensions each correlation has variance 1/4.
    #[test]
    fn the_prior_integrates_to_one_and_is_lkj() {
        let terms = vec![Layout { terms: 3, intercept: true }];
        let grouping = Grouping { name: String::new(), terms };
        let (mut point, mut root, mut sums) = ([0.0; 6], [0.0; 9], [0.0; 4]);
        let points = 1 << 15;
        for index in 0..points {
            // Each coordinate is drawn from a standard logistic distribution.
            sobol::uniform(index, 0, &mut point);
            let proposal: f64 = point.iter().map(|u| u * (1.0 - u)).product();
            let point = point.map(|u| (u / (1.0 - u)).ln());
            let prior = (grouping.log_prior(&point) + grouping.log_prior_constant()).exp();
            let weight = prior / proposal / points as f64;
            grouping.root(&point, &mut root);
            sums[3] += weight;
            for (sum, (i, j)) in sums.iter_mut().zip([(0, 1), (0, 2), (1, 2)]) {
                let covariance = dot(&root[3 * i..][..3], &root[3 * j..][..3]);
                *sum += weight * (covariance / (point[i] + point[j]).exp()).powi(2);
            }
        }
        for (sum, expected) in sums.iter().zip([0.25, 0.25, 0.25, 1.0]) {
            assert!((sum / expected - 1.0).abs() < 0.02, "{sums:?}");
        }
    }
}
