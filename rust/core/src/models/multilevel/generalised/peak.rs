//! The mode of the parameters, by Newton's method on differences of the gradient.
//!
//! It need not be exact: the integration checks whatever it is given against the density.

use super::super::Progress;
use super::problem::{Points, Problem, lane_of};
use super::{Eight, not_converged};
use crate::Result;
use crate::models::glm::family::Dispersion;
use crate::numeric::lanes::LANES;
use crate::numeric::square::Square;
use crate::numeric::{add_scaled, dot, length};
use crate::runtime::cancel;

const MAX_STEPS: usize = 100;

/// The distance over which the gradient is differenced, in sds.
const NUDGE: f64 = 0.1;

/// No spread's coordinate, nor ln φ, moves further in one step of ordinary length.
const LONGEST_MOVE: f64 = 1.2;

/// What is added to the curvature of each of those, whose density may be nearly flat.
const LEAST_CURVATURE: f64 = 0.1;

/// No variance grows by a larger factor in one step.
const MOST_CHANGE: f64 = 400.0;

/// The multiples of a step that are tried.
const LENGTHS: [f64; LANES] = [2.0, 1.4, 1.0, 0.7, 0.4, 0.15, 0.03, 0.002];

/// The Normal distribution that matches the density at its highest point.
pub struct Peak {
    pub centre: Vec<f64>,
    /// A root W of its covariance WW'.
    pub root: Square,
}

/// The log density at the centre of a [`Peak`].
struct Slope {
    height: f64,
    /// Along each column of the root.
    slopes: Vec<f64>,
    /// Whether the differences were taken over about the right distances.
    is_sure: bool,
}

/// The peak under the first quadratures. Where levels are many, some of them stand for all.
pub fn rough(problem: &mut Problem, progress: Progress) -> Result<Peak> {
    const FEWEST_RUNS: usize = 40;
    let (p, d, specification) = (problem.terms(), problem.dimensions(), &problem.specification);
    let dispersion = Dispersion::new(specification.dispersion.unwrap_or(1.0));
    let plain = problem.without_effects().mode(dispersion, None);
    let plain = cancel::check().and(plain.ok_or_else(not_converged))?.ellipsoid;
    let mut centre: Vec<f64> = plain.centre.to_vec();
    let log_sd = (0.5 / specification.spread).min(3.0).ln();
    let spreads = specification.grouping.spreads().into_iter();
    centre.extend(spreads.map(|own| own.other.map_or(log_sd, |_| 0.0)));
    centre.resize(d, 0.0);
    let entry = |i: usize, j: usize| {
        if i.max(j) < p { plain.root[(i, j)] } else { 0.1 * f64::from(i == j) }
    };
    // The terms in φ alone are summed over all rows, and would not cancel those of a few.
    let widest = if specification.dispersion.is_some() { 16 } else { 1 };
    let stride = (problem.runs.len() / FEWEST_RUNS).clamp(1, widest);
    Peak { centre, root: Square::from_fn(d, entry) }.climbed(problem, stride, progress)
}

impl Peak {
    /// The peak that is reached from this one, with every `stride`-th run of levels.
    pub fn climbed(
        mut self,
        problem: &mut Problem,
        stride: usize,
        progress: Progress,
    ) -> Result<Self> {
        for _ in 0..MAX_STEPS {
            let Slope { height, slopes, is_sure } = self.reshape(problem, stride)?;
            progress(slopes.len() + 1)?;
            let step: Vec<f64> = self.root.rows().map(|row| dot(row, &slopes)).collect();
            let longest = step[problem.terms()..].iter().fold(0.0, |most, own| own.abs().max(most));
            // A step of so many sds leaves an error of about that times its length.
            let sds = length(&slopes);
            if is_sure && (sds < 0.1 || (sds < 1.5 && sds * longest < 0.02)) {
                add_scaled(&mut self.centre, 1.0, &step);
                break;
            }
            let share = (LONGEST_MOVE / longest).min(1.0);
            let along = |(centre, step): (&f64, &f64)| {
                Eight::from_fn(|lane| centre + share * LENGTHS[lane] * step)
            };
            let trials = [problem.points(self.centre.iter().zip(&step).map(along).collect())];
            let heights = problem.log_densities(&trials, stride, 0)?[0].0;
            let higher = (0..LANES).filter(|&lane| heights[lane] > height);
            match higher.max_by(|&a, &b| heights[a].total_cmp(&heights[b])) {
                Some(best) => self.centre = lane_of(&trials[0].values, best),
                None if is_sure => break,
                None => {}
            }
        }
        Ok(self)
    }

    /// Fits the root to the curvature at the centre.
    fn reshape(&mut self, problem: &mut Problem, stride: usize) -> Result<Slope> {
        let (p, d, axes) = (problem.terms(), self.centre.len(), self.root.transposed());
        let mut rows = self.centre.repeat(d + 1);
        let nudge = |axis: usize| NUDGE / length(&axes.row(axis)[p..]).max(1.0);
        for (axis, row) in rows.chunks_exact_mut(d).skip(1).enumerate() {
            add_scaled(row, nudge(axis), axes.row(axis));
        }
        let batches: Vec<_> = rows.chunks(LANES * d).map(|own| problem.points_of(own)).collect();
        let found = problem.gradients(&batches, stride)?;
        let slopes_at = |point: usize| -> Vec<f64> {
            let gradient = lane_of(&found[point / LANES].1, point % LANES);
            axes.rows().map(|axis| dot(axis, &gradient)).collect()
        };
        let slopes: Vec<_> = (0..=d).map(slopes_at).collect();
        let fall = |i: usize, j: usize| (slopes[0][j] - slopes[i + 1][j]) / nudge(i);
        let curvature = |i: usize, j: usize| {
            fall(i, j).midpoint(fall(j, i))
                + LEAST_CURVATURE * dot(&axes.row(i)[p..], &axes.row(j)[p..])
        };
        let eigen = Square::from_fn(d, curvature).eigen();
        let eigen = cancel::check().and(eigen.ok_or_else(not_converged))?;
        let width = |j: usize| eigen.values[j].abs().max(1.0 / MOST_CHANGE).sqrt().recip();
        let change = Square::from_fn(d, |i, j| eigen.vectors[(i, j)] * width(j));
        self.root = self.root.times(&change);
        let slopes = change.transposed().rows().map(|axis| dot(axis, &slopes[0])).collect();
        let is_sure = eigen.values.iter().all(|own| own.abs().ln().abs() < MOST_CHANGE.ln());
        Ok(Slope { height: found[0].0.0[0], slopes, is_sure })
    }

    /// Points at which the spreads are small and large, to judge the quadratures by.
    pub fn probes(&self, problem: &Problem) -> Points {
        const SCORES: [f64; LANES] = [-2.0, -1.0, 0.0, 0.7, 1.2, 1.6, 2.0, 2.0];
        /// A wider coordinate is skewed, and does not reach as far as its curvature says.
        const WIDEST: f64 = 0.35;
        let value = |(axis, &centre): (usize, &f64)| {
            let sd = length(self.root.row(axis)).min(WIDEST);
            let sd = if axis < problem.terms() { 0.0 } else { sd };
            // The last probe moves every other coordinate the opposite way.
            let is_turned = |lane: usize| lane == LANES - 1 && axis % 2 == 1;
            Eight::from_fn(|lane| {
                centre + sd * SCORES[lane] * if is_turned(lane) { -1.0 } else { 1.0 }
            })
        };
        problem.points(self.centre.iter().enumerate().map(value).collect())
    }
}
