//! Finds the highest point of a density, and its curvature there, from its values alone.

use super::{Evaluate, log_densities};
use crate::Result;
use crate::numeric::square::Square;
use crate::numeric::{add_scaled, dot};

const MAX_STEPS: usize = 80;

/// No coordinate moves further in one step.
const LONGEST_MOVE: f64 = 1.5;

/// A flatter direction is taken to have this curvature.
const LEAST_CURVATURE: f64 = 0.1;

/// The Normal distribution that matches a density at its highest point.
pub struct Peak {
    pub centre: Vec<f64>,
    /// The log density there.
    pub height: f64,
    pub covariance: Square,
    /// The sd of each coordinate, given all the others.
    pub widths: Vec<f64>,
}

/// Newton's method, with differences taken over half an sd, where rounding cannot matter.
/// It need not converge: whatever uses the peak checks it against the density.
pub fn find(evaluate: &mut Evaluate, start: Vec<f64>) -> Result<Peak> {
    let mut steps = vec![0.03; start.len()];
    let mut peak = Peak {
        height: f64::NEG_INFINITY,
        covariance: Square::diagonal(start.len(), 1.0),
        widths: vec![1.0; start.len()],
        centre: start,
    };
    let mut direction = vec![0.0; steps.len()];
    for _ in 0..MAX_STEPS {
        // A step nearly always climbs, so its end is evaluated together with the differences there.
        let mut centre = peak.centre.clone();
        add_scaled(&mut centre, 1.0, &direction);
        let (height, slopes, curvatures) = differences(evaluate, &centre, &steps)?;
        if height < peak.height {
            if !climb(evaluate, &mut peak, &direction, 0.3)? {
                break;
            }
            direction.fill(0.0);
            continue;
        }
        (peak.centre, peak.height) = (centre, height);
        let Some(eigen) = curvatures.eigen() else { return Err(super::not_converged()) };
        let bounded: Vec<_> =
            eigen.values.iter().map(|value| value.abs().max(LEAST_CURVATURE)).collect();
        let vectors = &eigen.vectors;
        let rebuilt = |i: usize, j: usize, power: i32| {
            (0..slopes.len())
                .map(|own| vectors[(i, own)] * vectors[(j, own)] * bounded[own].powi(power))
                .sum::<f64>()
        };
        peak.covariance = Square::from_fn(slopes.len(), |i, j| rebuilt(i, j, -1));
        peak.widths = (0..slopes.len()).map(|i| rebuilt(i, i, 1).sqrt().recip()).collect();
        steps = peak.widths.iter().map(|width| (0.5 * width).min(0.25)).collect();

        direction = peak.covariance.rows().map(|row| dot(row, &slopes)).collect();
        let longest = direction.iter().fold(0.0, |most: f64, own| most.max(own.abs()));
        // A step of so many sds leaves an error of about that times its length.
        if dot(&direction, &slopes).sqrt() * longest < 0.05 {
            climb(evaluate, &mut peak, &direction, 1.0)?;
            break;
        }
        direction.iter_mut().for_each(|own| *own *= (LONGEST_MOVE / longest).min(1.0));
    }
    peak.height.is_finite().then_some(peak).ok_or_else(super::not_converged)
}

/// The log density at `centre`, its slopes, and the negatives of its second derivatives.
fn differences(
    evaluate: &mut Evaluate,
    centre: &[f64],
    steps: &[f64],
) -> Result<(f64, Vec<f64>, Square)> {
    let size = steps.len();
    let mut points = Vec::new();
    let mut push = |moves: &[(usize, f64)]| {
        let start = points.len();
        points.extend(centre);
        moves.iter().for_each(|&(axis, sign)| points[start + axis] += sign * steps[axis]);
    };
    (0..size).for_each(|i| [1.0, -1.0].into_iter().for_each(|sign| push(&[(i, sign)])));
    (0..size).for_each(|i| (0..i).for_each(|j| push(&[(i, 1.0), (j, 1.0)])));
    push(&[]);
    let heights = log_densities(evaluate, &points)?;
    let height = heights[heights.len() - 1];
    let rises: Vec<_> = heights.iter().map(|own| own - height).collect();

    let slopes = (0..size).map(|i| (rises[2 * i] - rises[2 * i + 1]) / (2.0 * steps[i])).collect();
    let curvature = |i: usize, j: usize| {
        let (i, j) = (i.max(j), i.min(j));
        let bend = if i == j {
            rises[2 * i] + rises[2 * i + 1]
        } else {
            rises[2 * size + i * (i - 1) / 2 + j] - rises[2 * i] - rises[2 * j]
        };
        -bend / (steps[i] * steps[j])
    };
    Ok((height, slopes, Square::from_fn(size, curvature)))
}

/// Moves the centre by `share` of `direction`, or less if need be. False if nothing there is higher.
fn climb(evaluate: &mut Evaluate, peak: &mut Peak, direction: &[f64], share: f64) -> Result<bool> {
    for shortening in [1.0, 0.3, 0.03] {
        let mut point = peak.centre.clone();
        add_scaled(&mut point, share * shortening, direction);
        let height = log_densities(evaluate, &point)?[0];
        if height > peak.height {
            (peak.centre, peak.height) = (point, height);
            return Ok(true);
        }
    }
    Ok(false)
}
