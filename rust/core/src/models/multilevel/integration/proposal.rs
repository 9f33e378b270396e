//! A mixture of Normal distributions over the scores of the axes, which adapts to weighted points.

use std::f64::consts::TAU;

use faer::Mat;

use super::mode::Peak;
use crate::Result;
use crate::dist::Probability;
use crate::models::multilevel::dense::{add_lower_times, cholesky, solve_lower};
use crate::numeric::{add_scaled, squares};

const MAX_COMPONENTS: usize = 12;

const EM_STEPS: usize = 12;

/// The shares of points that are drawn at the mixture's own width, a little wider, and far wider.
const SHARES: [f64; 3] = [0.5625, 0.40625, 0.03125];

#[derive(Clone)]
struct Component {
    weight: f64,
    mean: Vec<f64>,
    covariance: Mat<f64>,
    root: Mat<f64>,
    /// The log of its weight times its density at the mean.
    log_height: f64,
}

impl Component {
    fn new(weight: f64, mean: Vec<f64>, covariance: Mat<f64>) -> Result<Option<Self>> {
        let Some(root) = cholesky(covariance.clone())? else { return Ok(None) };
        let log_height =
            weight.ln() - (0..mean.len()).map(|i| (root[(i, i)] * TAU.sqrt()).ln()).sum::<f64>();
        Ok(Some(Self { weight, mean, covariance, root, log_height }))
    }

    /// The square of the distance of `scores` from the mean, in sds.
    fn distance(&self, scores: &[f64], scratch: &mut [f64]) -> f64 {
        scratch
            .iter_mut()
            .zip(scores.iter().zip(&self.mean))
            .for_each(|(out, (score, mean))| *out = score - mean);
        solve_lower(&self.root, scratch);
        squares(scratch)
    }
}

/// The densities at one point.
pub struct Densities {
    /// Of the mixture, which stands in for the posterior.
    pub fitted: f64,
    /// Of the wider one that points are drawn from, so that they reach the tails.
    pub drawn: f64,
}

#[derive(Clone)]
pub struct Proposal {
    components: Vec<Component>,
    /// What each share's deviations are multiplied by.
    stretches: [f64; 3],
    /// Each share, times what its stretch does to a density.
    heights: [f64; 3],
    /// For each share and component, the Normal deviate below which it or an earlier one is picked.
    thresholds: Vec<f64>,
}

impl Proposal {
    fn new(mut components: Vec<Component>) -> Result<Self> {
        let size = components.first().ok_or_else(super::not_converged)?.mean.len();
        let total: f64 = components.iter().map(|own| own.weight).sum();
        for own in &mut components {
            own.weight /= total;
            own.log_height -= total.ln();
        }
        let stretch = |widths: f64| 1.0 + widths / (size as f64).sqrt();
        let stretches = [1.0, stretch(0.9), stretch(3.0)];
        let heights =
            std::array::from_fn(|index| SHARES[index] * stretches[index].powi(-(size as i32)));
        let weights =
            SHARES.iter().flat_map(|share| components.iter().map(move |own| share * own.weight));
        let below = weights.scan(0.0, |total, weight| {
            *total += weight;
            Some(*total)
        });
        let thresholds = below
            .take(3 * components.len() - 1)
            .map(|own| Probability::below(own).deviate)
            .collect();
        Ok(Self { components, stretches, heights, thresholds })
    }

    /// Standard Normal scores, with the correlations of the `peak`.
    pub fn of_peak(peak: &Peak) -> Result<Self> {
        let (size, covariance) = (peak.centre.len(), &peak.covariance);
        let correlation =
            |i, j| covariance[(i, j)] / (covariance[(i, i)] * covariance[(j, j)]).sqrt();
        Self::new(
            Component::new(1.0, vec![0.0; size], Mat::from_fn(size, size, correlation))?
                .into_iter()
                .collect(),
        )
    }

    /// Writes the scores that follow from Normal `deviates`, and from one more to `pick` a part.
    pub fn draw(&self, pick: f64, deviates: &mut [f64], scores: &mut [f64]) {
        let part = self.thresholds.partition_point(|&threshold| threshold < pick);
        let (stretch, component) = (
            self.stretches[part / self.components.len()],
            &self.components[part % self.components.len()],
        );
        deviates.iter_mut().for_each(|deviate| *deviate *= stretch);
        scores.copy_from_slice(&component.mean);
        add_lower_times(&component.root, deviates, scores);
    }

    pub fn densities(&self, scores: &[f64], scratch: &mut [f64]) -> Densities {
        let (mut fitted, mut drawn) = (0.0, 0.0);
        for component in &self.components {
            let distance = component.distance(scores, scratch);
            let kernels = self
                .stretches
                .map(|own| (component.log_height - 0.5 * distance / (own * own)).exp());
            fitted += kernels[0];
            drawn += kernels
                .iter()
                .zip(self.heights)
                .map(|(kernel, height)| kernel * height)
                .sum::<f64>();
        }
        Densities { fitted, drawn }
    }

    /// The mixture that best fits the rows of `scores`, which have these importance `weights`
    /// (Cappé et al. 2008, "Adaptive importance sampling in general mixture classes").
    pub fn refitted(&self, scores: &[f64], weights: &[f64]) -> Result<Self> {
        let size = self.components[0].mean.len();
        let (weights, effective) = tempered(weights, 25.0 * size as f64);
        let affordable = (effective / (12 * (size + 1) + size * size) as f64) as usize;
        let mut components = self.components.clone();
        while components.len() < affordable.min(MAX_COMPONENTS).min(self.components.len() + 4) {
            split_heaviest(&mut components, self.components.len())?;
        }
        let negligible = 1e-3 / weights.len() as f64;
        let points: Vec<_> = scores
            .chunks_exact(size)
            .zip(weights)
            .filter(|&(_, weight)| weight > negligible)
            .collect();
        for _ in 0..EM_STEPS {
            components = improved(&components, &points, effective)?;
        }
        Self::new(components)
    }
}

/// A power of the `weights` that leaves at least so many effective points, scaled to sum to one; and
/// how many it does leave.
fn tempered(weights: &[f64], least: f64) -> (Vec<f64>, f64) {
    let mut weights = weights.to_vec();
    let mut effective = 0.0;
    for _ in 0..20 {
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        effective = 1.0 / squares(&weights);
        if effective >= least {
            break;
        }
        weights.iter_mut().for_each(|weight| *weight = weight.powf(0.8));
    }
    (weights, effective)
}

/// Replaces the heaviest component by two that lie either side of it, along each axis in turn.
fn split_heaviest(components: &mut Vec<Component>, turn: usize) -> Result<()> {
    components.sort_by(|a, b| a.weight.total_cmp(&b.weight));
    let axis = (components.len() + turn) % components[0].mean.len();
    let Component { weight, mean, covariance, .. } = components.remove(components.len() - 1);
    for side in [-0.6, 0.6] {
        let mut mean = mean.clone();
        add_scaled(
            &mut mean,
            side / covariance[(axis, axis)].sqrt(),
            covariance.col_as_slice(axis),
        );
        components.extend(Component::new(0.5 * weight, mean, covariance.clone())?);
    }
    Ok(())
}

/// One step of expectation and maximisation, over `points` with weights that count as `effective`.
fn improved(
    components: &[Component],
    points: &[(&[f64], f64)],
    effective: f64,
) -> Result<Vec<Component>> {
    let Some(size) = components.first().map(|own| own.mean.len()) else { return Ok(Vec::new()) };
    // For each component, the sums of products of one and the deviations from its mean.
    let mut sums = vec![vec![0.0; (size + 1) * (size + 1)]; components.len()];
    let (mut scratch, mut shares) = (vec![1.0; size + 1], vec![0.0; components.len()]);
    for &(scores, weight) in points {
        for (share, own) in shares.iter_mut().zip(components) {
            *share =
                (own.log_height - 0.5 * own.distance(scores, &mut scratch[..size])).exp() + 1e-300;
        }
        let total: f64 = shares.iter().sum();
        for ((share, own), sums) in shares
            .iter()
            .zip(components)
            .zip(&mut sums)
            .filter(|((share, _), _)| **share > 1e-3 * total)
        {
            (0..size).for_each(|i| scratch[i] = scores[i] - own.mean[i]);
            for (row, deviation) in sums.chunks_exact_mut(size + 1).zip(&scratch) {
                add_scaled(row, weight * share / total * deviation, &scratch);
            }
        }
    }
    let mut improved = Vec::new();
    for (old, sums) in components.iter().zip(sums) {
        let (shift, weight) = (&sums[size * (size + 1)..][..size], sums[sums.len() - 1]);
        // The old covariance counts as a few points, so that a thin component cannot collapse.
        let kept = (size + 2) as f64 / ((size + 2) as f64 + weight * effective);
        let covariance = |i: usize, j: usize| {
            let found = sums[i * (size + 1) + j] / weight - shift[i] * shift[j] / (weight * weight);
            kept * old.covariance[(i, j)] + (1.0 - kept) * found
        };
        if weight > 1e-3 {
            let mean =
                old.mean.iter().zip(shift).map(|(mean, shift)| mean + shift / weight).collect();
            improved.extend(Component::new(weight, mean, Mat::from_fn(size, size, covariance))?);
        }
    }
    Ok(improved)
}
