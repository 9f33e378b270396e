//! Evenly spread points from a proposal, the first of which have been evaluated.
//!
//! The proposal's mixture is a control variate: all the points integrate that, and the evaluated
//! ones integrate its difference from the posterior. The closer the two, the fewer that takes.

use faer::Mat;

use super::axis::Axis;
use super::proposal::{Densities, Proposal};
use super::{Evaluate, Evaluation};
use crate::Result;
use crate::models::multilevel::dense::{cholesky, solve_lower, solve_upper};
use crate::numeric::{add_scaled, dot, sobol};
use crate::runtime::parallel;

/// What is known of a point before it is evaluated.
#[derive(Clone, Copy)]
pub struct Drawn {
    /// The log of the density that it was drawn from.
    pub log_proposal: f64,
    /// Its importance weight, if the posterior were the proposal's mixture.
    pub weight: f64,
    /// A standard Normal deviate of its own.
    pub spare: f64,
}

pub struct Sample<'a> {
    pub axes: &'a [Axis],
    pub proposal: &'a Proposal,
    scramble: u32,
    /// Row-major, as are the `points`.
    pub scores: Vec<f64>,
    pub points: Vec<f64>,
    pub drawn: Vec<Drawn>,
    pub evaluations: Vec<Evaluation>,
}

/// What the evaluated points say of the proposal.
pub struct Comparison {
    /// The log of the integral of the density.
    pub log_mass: f64,
    /// The importance weight of each, on the scale of [`Drawn::weight`].
    pub weights: Vec<f64>,
    /// Their log scale as a regression on [`features`].
    coefficients: Vec<f64>,
    /// The mean square of the errors of the proposal and of that regression. An integral's error is
    /// that of as many independent draws as there are evaluations over this.
    pub mismatch: f64,
    /// The greatest probability that one point moves.
    pub largest_move: f64,
}

impl<'a> Sample<'a> {
    pub fn new(axes: &'a [Axis], proposal: &'a Proposal, scramble: u32) -> Self {
        Self {
            axes,
            proposal,
            scramble,
            scores: Vec::new(),
            points: Vec::new(),
            drawn: Vec::new(),
            evaluations: Vec::new(),
        }
    }

    /// Draws until there are at least `count` points.
    pub fn draw(&mut self, count: usize) -> Result<()> {
        let (size, known) = (self.axes.len(), self.drawn.len());
        let (axes, proposal, scramble) = (self.axes, self.proposal, self.scramble);
        let tasks = parallel::pieces(known..count.max(known), parallel::grain(100 * size));
        let parts = parallel::map(tasks.collect(), |indices| {
            let (mut scores, mut points) =
                (vec![0.0; indices.len() * size], Vec::with_capacity(indices.len() * size));
            let mut deviates = vec![0.0; size + 2];
            let draw = |(index, scores): (usize, &mut [f64])| {
                sobol::normal(index, scramble, &mut deviates);
                let (pick, spare) = (deviates[size], deviates[size + 1]);
                proposal.draw(pick, &mut deviates[..size], scores);
                let Densities { fitted, drawn } = proposal.densities(scores, &mut deviates[..size]);
                let mut volume = 1.0;
                for (axis, &score) in axes.iter().zip(&*scores) {
                    let (coordinate, slope) = axis.at(score);
                    points.push(coordinate);
                    volume *= slope;
                }
                Drawn { log_proposal: (drawn / volume).ln(), weight: fitted / drawn, spare }
            };
            let drawn: Vec<_> = indices.zip(scores.chunks_exact_mut(size)).map(draw).collect();
            Ok((scores, points, drawn))
        })?;
        for (scores, points, drawn) in parts {
            self.scores.extend(scores);
            self.points.extend(points);
            self.drawn.extend(drawn);
        }
        Ok(())
    }

    /// Evaluates the first `count` points.
    pub fn evaluate(&mut self, evaluate: &mut Evaluate, count: usize) -> Result<()> {
        self.draw(count)?;
        let size = self.axes.len();
        self.evaluations
            .extend(evaluate(&self.points[self.evaluations.len() * size..count * size])?);
        Ok(())
    }

    /// `scale_error` is the error in a log scale that matters as much as one sd of a coordinate.
    pub fn compare(&self, scale_error: f64) -> Result<Comparison> {
        let count = self.evaluations.len();
        let drawn = &self.drawn[..count];
        let logs = self
            .evaluations
            .iter()
            .zip(drawn)
            .map(|(own, drawn)| own.log_density - drawn.log_proposal);
        let top = logs.clone().fold(f64::NEG_INFINITY, f64::max);
        let mut weights: Vec<_> = logs.map(|log| (log - top).exp()).collect();
        let mass = weights.iter().sum::<f64>() / drawn.iter().map(|own| own.weight).sum::<f64>();
        weights.iter_mut().for_each(|weight| *weight /= mass);

        let gaps = weights.iter().zip(drawn).map(|(weight, drawn)| (weight - drawn.weight).abs());
        // As a control variate, the regression must leave a mean of zero under the mixture.
        let guesses: Vec<_> = drawn.iter().map(|own| own.weight).collect();
        let (coefficients, scale_variance) = self.regress_scales(&guesses)?;
        Ok(Comparison {
            log_mass: top + mass.ln(),
            mismatch: gaps.clone().map(|gap| gap * gap).sum::<f64>() / (count - 1) as f64
                + (scale_variance / scale_error.powi(2)).min(1.0),
            largest_move: gaps.fold(0.0, f64::max) / count as f64,
            weights,
            coefficients,
        })
    }

    /// The weighted least squares of the log scales, and the variance that it leaves.
    fn regress_scales(&self, weights: &[f64]) -> Result<(Vec<f64>, f64)> {
        /// More rows than this would not change the result.
        const ENOUGH: usize = 2048;
        let (size, count) = (self.axes.len(), weights.len().min(ENOUGH));
        let terms = if count > 4 * size + 3 { 1 + 2 * size } else { 1 + size };
        let origin = self.evaluations[0].log_scale;
        let rows = || self.scores.chunks_exact(size).zip(&self.evaluations).zip(&weights[..count]);
        let mut products = Mat::from_fn(terms, terms, |i, j| 1e-9 * f64::from(i == j));
        let (mut coefficients, mut row) = (vec![0.0; terms], vec![0.0; terms]);
        for ((scores, own), weight) in rows() {
            features(scores, &mut row);
            (0..terms)
                .for_each(|j| add_scaled(products.col_as_slice_mut(j), weight * row[j], &row));
            add_scaled(&mut coefficients, weight * (own.log_scale - origin), &row);
        }
        let root = cholesky(products)?.ok_or_else(super::not_converged)?;
        solve_lower(&root, &mut coefficients);
        solve_upper(&root, &mut coefficients);
        coefficients[0] += origin;
        let mut squares = 0.0;
        for ((scores, own), weight) in rows() {
            features(scores, &mut row);
            squares += weight * (own.log_scale - dot(&row, &coefficients)).powi(2);
        }
        Ok((coefficients, squares / (count - terms) as f64))
    }

    /// The log scale of every point: as evaluated, or else as the `comparison` predicts it.
    pub fn log_scales(&self, comparison: &Comparison) -> Vec<f64> {
        let mut row = comparison.coefficients.clone();
        let predicted =
            self.scores.chunks_exact(self.axes.len()).skip(self.evaluations.len()).map(|scores| {
                features(scores, &mut row);
                dot(&row, &comparison.coefficients)
            });
        self.evaluations.iter().map(|own| own.log_scale).chain(predicted).collect()
    }
}

/// Fills `out` with as many as it takes of one, the `scores`, and their squares.
fn features(scores: &[f64], out: &mut [f64]) {
    let all = [1.0]
        .into_iter()
        .chain(scores.iter().copied())
        .chain(scores.iter().map(|score| score * score));
    out.iter_mut().zip(all).for_each(|(out, feature)| *out = feature);
}
