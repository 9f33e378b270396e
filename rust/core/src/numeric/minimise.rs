//! Two small optimisers: one for a single noisy variable, and BFGS for several smooth ones.

use crate::Result;
use crate::numeric::{add_scaled, dot};

/// The steps that [`bfgs`] takes before it gives up.
const MAX_STEPS: usize = 40;

/// The least point of `objective` on `low..high`, by a coarse scan and then golden sections.
/// `None` if the objective is least at an end.
pub fn scalar(
    mut objective: impl FnMut(f64) -> Result<f64>,
    low: f64,
    high: f64,
) -> Result<Option<f64>> {
    const SPACING: f64 = 2.0;
    const GOLDEN: f64 = 0.381_966_011_250_105_1;
    const TOLERANCE: f64 = 1e-5;

    let last = ((high - low) / SPACING).ceil() as u32;
    let mut least = f64::INFINITY;
    let mut best = 0;
    for index in 0..=last {
        let value = objective(low + SPACING * f64::from(index))?;
        if value < least {
            least = value;
            best = index;
        }
    }
    if best == 0 || best == last {
        return Ok(None);
    }

    // `middle` is the best point so far, and lies between `near` and `far`.
    let mut middle = low + SPACING * f64::from(best);
    let mut near = middle - SPACING;
    let mut far = middle + SPACING;
    while (far - near).abs() > TOLERANCE {
        if (far - middle).abs() < (near - middle).abs() {
            std::mem::swap(&mut near, &mut far);
        }
        let trial = middle + GOLDEN * (far - middle);
        let value = objective(trial)?;
        if value < least {
            near = middle;
            middle = trial;
            least = value;
        } else {
            far = trial;
        }
    }
    Ok(Some(middle))
}

/// A deviance (minus twice a log likelihood) at one point.
pub struct Evaluation {
    /// The deviance itself.
    pub value: f64,
    /// Its derivative in each coordinate.
    pub gradient: Vec<f64>,
}

/// Where [`bfgs`] stopped.
pub struct Reached {
    /// The best point found.
    pub point: Vec<f64>,
    /// Whether that is the minimum.
    pub has_converged: bool,
}

/// Minimises a deviance from zero. `inverse_curvatures` is a guess at one over its second
/// derivative in each coordinate.
pub fn bfgs(
    mut deviance: impl FnMut(&[f64]) -> Result<Evaluation>,
    inverse_curvatures: &[f64],
) -> Result<Reached> {
    /// The search ends when a full step promises less than this.
    const NEGLIGIBLE_GAIN: f64 = 1e-10;
    /// A promise this small counts as convergence if rounding keeps any step from realising it.
    const SMALL_GAIN: f64 = 1e-4;
    /// The furthest that a coordinate moves in one step.
    const MAX_MOVE: f64 = 2.0;

    let mut point = vec![0.0; inverse_curvatures.len()];
    let mut inverse = InverseHessian::diagonal(inverse_curvatures);
    let mut here = deviance(&point)?;
    for _ in 0..MAX_STEPS {
        let ascent = inverse.times(&here.gradient);
        let gain = dot(&ascent, &here.gradient);
        if gain < NEGLIGIBLE_GAIN {
            return Ok(Reached { point, has_converged: true });
        }

        // Shorten the step until it realises some of its promise, give or take rounding.
        let mut length = ascent.iter().map(|entry| MAX_MOVE / entry.abs()).fold(1.0, f64::min);
        let (step, there) = loop {
            let step: Vec<f64> = ascent.iter().map(|entry| -length * entry).collect();
            let trial: Vec<f64> = point.iter().zip(&step).map(|(x, step)| x + step).collect();
            let there = deviance(&trial)?;
            if there.value <= here.value - 1e-4 * length * gain + 1e-12 * here.value.abs() {
                break (step, there);
            }
            length *= 0.3;
            if length * gain < 1e-13 || gain.is_nan() {
                return Ok(Reached { point, has_converged: gain < SMALL_GAIN });
            }
        };

        let mut change = there.gradient.clone();
        add_scaled(&mut change, -1.0, &here.gradient);
        let curvature = dot(&step, &change);
        if curvature > 1e-8 * length * length * gain {
            inverse.update(&step, &change, curvature);
        } else if length == 1.0 {
            // The deviance does not bend upward here, so longer steps are in order.
            inverse.scale(3.0);
        }
        add_scaled(&mut point, 1.0, &step);
        here = there;
    }
    Ok(Reached { point, has_converged: false })
}

/// The running estimate of the inverse of the matrix of second derivatives.
struct InverseHessian {
    size: usize,
    /// Row-major.
    entries: Vec<f64>,
}

impl InverseHessian {
    fn diagonal(values: &[f64]) -> Self {
        let size = values.len();
        let mut entries = vec![0.0; size * size];
        for (i, &value) in values.iter().enumerate() {
            entries[i * size + i] = value;
        }
        Self { size, entries }
    }

    fn times(&self, vector: &[f64]) -> Vec<f64> {
        self.entries.chunks(self.size).map(|row| dot(row, vector)).collect()
    }

    fn scale(&mut self, multiple: f64) {
        for entry in &mut self.entries {
            *entry *= multiple;
        }
    }

    /// The BFGS update, after which the estimate maps `change` in the gradient to `step`.
    /// `curvature` is their dot product.
    fn update(&mut self, step: &[f64], change: &[f64], curvature: f64) {
        let image = self.times(change);
        let stretch = 1.0 + dot(change, &image) / curvature;
        for (i, row) in self.entries.chunks_mut(self.size).enumerate() {
            add_scaled(row, (stretch * step[i] - image[i]) / curvature, step);
            add_scaled(row, -step[i] / curvature, &image);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalar_finds_an_inner_minimum() {
        let found = scalar(|x| Ok(x.exp() - 3.0 * x), -12.0, 12.0).unwrap().unwrap();
        assert!((found - 3.0_f64.ln()).abs() < 1e-5);
    }

    #[test]
    fn scalar_reports_a_minimum_at_either_end() {
        assert_eq!(scalar(Ok, -12.0, 12.0), Ok(None));
        assert_eq!(scalar(|x| Ok(-x), -12.0, 12.0), Ok(None));
    }

    #[test]
    fn bfgs_follows_a_curved_valley() {
        let rosenbrock = |point: &[f64]| {
            let across = point[1] - point[0] * point[0];
            let along = 1.0 - point[0];
            Ok(Evaluation {
                value: 100.0 * across * across + along * along,
                gradient: vec![-400.0 * across * point[0] - 2.0 * along, 200.0 * across],
            })
        };
        let reached = bfgs(rosenbrock, &[0.5, 0.005]).unwrap();
        assert!(reached.has_converged);
        assert!(reached.point.iter().all(|x| (x - 1.0).abs() < 1e-4));
    }

    #[test]
    fn bfgs_does_not_converge_on_an_endless_slope() {
        let slope = |point: &[f64]| Ok(Evaluation { value: -point[0], gradient: vec![-1.0] });
        assert!(!bfgs(slope, &[1.0]).unwrap().has_converged);
    }
}
