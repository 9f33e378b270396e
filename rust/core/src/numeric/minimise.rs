//! Two small optimisers: one for a single noisy variable, and BFGS for several smooth ones.

use crate::Result;
use crate::numeric::{add_scaled, dot};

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
    let last = ((high - low) / SPACING).ceil() as u32;
    let mut best = (f64::INFINITY, 0);
    for index in 0..=last {
        let value = objective(low + SPACING * f64::from(index))?;
        if value < best.0 {
            best = (value, index);
        }
    }
    if best.1 == 0 || best.1 == last {
        return Ok(None);
    }
    let (mut least, mut middle) = (best.0, low + SPACING * f64::from(best.1));
    let (mut near, mut far) = (middle - SPACING, middle + SPACING);
    while (far - near).abs() > 1e-5 {
        if (far - middle).abs() < (near - middle).abs() {
            (near, far) = (far, near);
        }
        let trial = middle + GOLDEN * (far - middle);
        let value = objective(trial)?;
        if value < least {
            (near, middle, least) = (middle, trial, value);
        } else {
            far = trial;
        }
    }
    Ok(Some(middle))
}

/// Minimises a deviance, given with its gradient, from zero. `variance` is a guess at that of each
/// coordinate. Gives the point reached, and whether it is the minimum.
pub fn bfgs(
    mut deviance: impl FnMut(&[f64]) -> Result<(f64, Vec<f64>)>,
    size: usize,
    variance: f64,
) -> Result<(Vec<f64>, bool)> {
    let mut point = vec![0.0; size];
    let mut inverse: Vec<f64> =
        (0..size * size).map(|i| if i % (size + 1) == 0 { variance } else { 0.0 }).collect();
    let times = |matrix: &[f64], vector: &[f64]| {
        matrix.chunks(size).map(|row| dot(row, vector)).collect::<Vec<_>>()
    };
    let (mut value, mut gradient) = deviance(&point)?;
    for _ in 0..MAX_STEPS {
        let descent = times(&inverse, &gradient);
        let gain = dot(&descent, &gradient);
        if gain < 1e-10 {
            return Ok((point, true));
        }
        // No coordinate moves by more than 2, and near the end rounding may hide a true gain.
        let mut length = descent.iter().fold(1.0_f64, |length, step| length.min(2.0 / step.abs()));
        let (step, next_value, next_gradient) = loop {
            let step: Vec<f64> = descent.iter().map(|value| -length * value).collect();
            let trial: Vec<f64> = point.iter().zip(&step).map(|(x, step)| x + step).collect();
            let (next_value, next_gradient) = deviance(&trial)?;
            if next_value <= value - 1e-4 * length * gain + 1e-12 * value.abs() {
                break (step, next_value, next_gradient);
            }
            length *= 0.3;
            if length * gain < 1e-13 || gain.is_nan() {
                return Ok((point, gain < 1e-4));
            }
        };
        let change: Vec<f64> =
            next_gradient.iter().zip(&gradient).map(|(new, old)| new - old).collect();
        let curvature = dot(&step, &change);
        if curvature > 1e-8 * length * length * gain {
            let image = times(&inverse, &change);
            let stretch = 1.0 + dot(&change, &image) / curvature;
            for (i, row) in inverse.chunks_mut(size).enumerate() {
                add_scaled(row, (stretch * step[i] - image[i]) / curvature, &step);
                add_scaled(row, -step[i] / curvature, &image);
            }
        } else if length == 1.0 {
            inverse.iter_mut().for_each(|entry| *entry *= 3.0);
        }
        add_scaled(&mut point, 1.0, &step);
        (value, gradient) = (next_value, next_gradient);
    }
    Ok((point, false))
}
