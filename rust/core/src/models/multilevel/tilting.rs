//! Weights under which a few points integrate the spreads as the whole cloud does.

use faer::Mat;

use super::dense::{cholesky, solve_lower, solve_upper};
use super::grouping::Grouping;
use super::integration::{Cloud, Particle};
use crate::Result;
use crate::numeric::{add_scaled, dot, squares};
use crate::runtime::parallel;

/// The functions of the spreads that nodes should integrate as the cloud does. Each moves answers
/// by about as many sds as it moves itself.
pub struct Features {
    axes: Vec<Axis>,
    mean_log_scale: f64,
    means: Vec<f64>,
}

/// What one coordinate stands for.
#[derive(Clone, Copy)]
enum Axis {
    /// An sd with this root mean square.
    Sd(f64),
    /// A partial correlation between the sds of these two coordinates.
    Correlation(usize, usize),
}

impl Features {
    /// With no more coordinates than this, the products of pairs are features too.
    const FEW: usize = 6;

    /// How many of the cloud's points make a task.
    const TASK: usize = 2048;

    pub fn new(groupings: &[Grouping], cloud: &Cloud) -> Result<Self> {
        let mut axes = Vec::new();
        for spreads in groupings.iter().map(Grouping::spreads) {
            let start = axes.len();
            let sd_of = |column: usize| {
                start + spreads.iter().take_while(|own| own.column != column).count()
            };
            let mean_square = |axis: usize| {
                cloud.iter().map(|(point, own)| own.weight * (2.0 * point[axis]).exp()).sum::<f64>()
            };
            axes.extend(spreads.iter().zip(start..).map(|(spread, axis)| match spread.other {
                Some(other) => Axis::Correlation(sd_of(spread.column), sd_of(other)),
                None => Axis::Sd(mean_square(axis).sqrt()),
            }));
        }
        let mean_log_scale = cloud.particles.iter().map(|own| own.weight * own.log_scale).sum();
        let mut features = Self { axes, mean_log_scale, means: Vec::new() };
        let tasks = cloud
            .points
            .chunks(Self::TASK * cloud.dimension)
            .zip(cloud.particles.chunks(Self::TASK));
        let sums = parallel::map(tasks.collect(), |(points, particles): (&[f64], &[Particle])| {
            let (mut values, mut sums) = (Vec::new(), Vec::new());
            for (point, particle) in points.chunks_exact(cloud.dimension).zip(particles) {
                features.write(point, particle.log_scale, &mut values);
                sums.resize(values.len(), 0.0);
                add_scaled(&mut sums, particle.weight, &values);
            }
            Ok(sums)
        })?;
        features.means = vec![0.0; sums[0].len()];
        sums.iter().for_each(|own| add_scaled(&mut features.means, 1.0, own));
        Ok(features)
    }

    fn write(&self, point: &[f64], log_scale: f64, out: &mut Vec<f64>) {
        let size = point.len();
        let variance = (2.0 * (log_scale - self.mean_log_scale)).exp();
        out.clear();
        out.resize(2 * size, 0.0);
        out.push(variance);
        for (index, (x, &axis)) in point.iter().zip(&self.axes).enumerate() {
            let value = x.exp() / if let Axis::Sd(typical) = axis { typical } else { 1.0 };
            let square = value * value;
            // A correlation, or for an sd the shrinkage of a typical level, from -1 to 1.
            let bounded = 1.0 - 2.0 / (1.0 + square);
            out[index] = bounded;
            match axis {
                Axis::Sd(_) => {
                    out[size + index] = value;
                    out.extend([
                        bounded * bounded,
                        square * variance,
                        square / (0.1 + square),
                        square / (4.0 + square),
                    ]);
                }
                Axis::Correlation(a, b) => {
                    let covariance = bounded * out[size + a] * out[size + b];
                    out[size + index] = covariance;
                    out.extend([
                        bounded * bounded,
                        covariance * covariance / (4.0 + covariance * covariance),
                    ]);
                }
            }
        }
        if size <= Self::FEW {
            (0..size).for_each(|i| (0..i).for_each(|j| out.push(out[i] * out[j])));
        }
    }

    /// The features at a point, less their means.
    pub fn centred(&self, point: &[f64], log_scale: f64) -> Vec<f64> {
        let mut values = Vec::new();
        self.write(point, log_scale, &mut values);
        add_scaled(&mut values, -1.0, &self.means);
        values
    }
}

/// The weights nearest to these in relative entropy under which the mean of the `features` is zero,
/// or as near it as a small penalty on the tilt allows. By Newton's method on the dual.
pub fn tilted(log_weights: &[f64], features: &[Vec<f64>]) -> Result<Vec<f64>> {
    const PENALTY: f64 = 1e-6;
    const MAX_STEPS: usize = 60;
    let size = features[0].len();
    let at = |tilt: &[f64]| {
        let logs: Vec<_> =
            log_weights.iter().zip(features).map(|(log, own)| log + dot(own, tilt)).collect();
        let top = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let mut weights: Vec<_> = logs.iter().map(|log| (log - top).exp()).collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        (weights, top + total.ln() + 0.5 * PENALTY * squares(tilt))
    };
    let mut tilt = vec![0.0; size];
    let (mut weights, mut objective) = at(&tilt);
    for _ in 0..MAX_STEPS {
        let mut mean = vec![0.0; size];
        weights.iter().zip(features).for_each(|(&weight, own)| add_scaled(&mut mean, weight, own));
        let mut curvature =
            Mat::from_fn(size, size, |i, j| PENALTY * f64::from(i == j) - mean[i] * mean[j]);
        for (weight, own) in weights.iter().zip(features).filter(|&(&weight, _)| weight > 0.0) {
            (0..size).for_each(|j| {
                add_scaled(&mut curvature.col_as_slice_mut(j)[j..], weight * own[j], &own[j..])
            });
        }
        let Some(root) = cholesky(curvature)? else { break };
        let mut step = mean;
        add_scaled(&mut step, PENALTY, &tilt);
        solve_lower(&root, &mut step);
        if squares(&step) < 1e-6 {
            break;
        }
        solve_upper(&root, &mut step);
        let trials = (0..12).map(|halvings| {
            let mut trial = tilt.clone();
            add_scaled(&mut trial, -0.5f64.powi(halvings), &step);
            (at(&trial), trial)
        });
        let Some(better) = trials.into_iter().find(|((_, own), _)| *own < objective) else { break };
        ((weights, objective), tilt) = better;
    }
    Ok(weights)
}
