//! How the mode of the coefficients moves with one of the other parameters.
//!
//! At a low rate, say, the intercept falls by half the variance of the effects.

use super::Eight;
use super::peak::Peak;
use super::problem::{Problem, lane_of};
use crate::Result;
use crate::numeric::elementary::softplus;
use crate::numeric::lanes::{LANES, Lanes};
use crate::numeric::{Upper, add_scaled, dot, length, squares};

/// Where the knots are, in sds from the peak. The first is the peak itself.
const SCORES: [f64; LANES] = [0.0, -2.6, -1.2, 0.6, 1.2, 1.8, 2.5, 3.3];

/// A wider parameter is skewed, and does not reach as far as its curvature says.
const WIDEST: f64 = 0.45;

/// Within a smaller sd, the slopes at the peak tell the whole path.
const NARROW: f64 = 0.04;

/// The most steps towards the modes at the knots.
const MAX_STEPS: usize = 10;

/// The coefficients' deviations from the peak at some values of the parameter.
pub struct Drift {
    is_correlation: bool,
    /// Each value with the deviations there, in order.
    knots: Vec<(f64, Vec<f64>)>,
}

impl Drift {
    /// That with the parameter on this `axis`, given each coefficient's `slopes` by it at the `peak`.
    /// `frame` is a root of the coefficients' covariance there.
    pub fn new(
        problem: &mut Problem,
        peak: &Peak,
        frame: &Upper,
        axis: usize,
        slopes: &[f64],
    ) -> Result<Self> {
        let (p, origin, sd) = (problem.terms(), peak.centre[axis], length(peak.root.row(axis)));
        let spread = problem.specification.grouping.spreads().get(axis - p).copied();
        let is_correlation = spread.is_some_and(|own| own.other.is_some());
        // A small sd acts through its square, and a large one more slowly.
        let shift = spread.map_or(0.0, |_| problem.specification.spread.ln());
        let path = |x: f64| if is_correlation { x.tanh() } else { softplus(2.0 * (x + shift)) };
        let speed = ((path(origin + 1e-3) - path(origin - 1e-3)) / 2e-3).max(1e-100);

        let mut values: Vec<Eight> = peak.centre.iter().map(|&own| Eight::splat(own)).collect();
        values[axis] = Lanes(SCORES.map(|score| origin + score * sd.min(WIDEST)));
        let distances = Lanes(values[axis].0.map(|own| (path(own) - path(origin)) / speed));
        values.iter_mut().zip(slopes).for_each(|(own, &slope)| own.add_times(slope, &distances));
        if sd > NARROW {
            values = ascended(problem, frame, values)?;
        }
        let knot = |lane: usize| {
            let mut deviations = lane_of(&values[..p], lane);
            add_scaled(&mut deviations, -1.0, &lane_of(&values[..p], 0));
            (values[axis].0[lane], deviations)
        };
        let mut knots: Vec<_> = (0..LANES).map(knot).collect();
        knots.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(Self { is_correlation, knots })
    }

    /// Adds the deviations at these `values` of the parameter to the `coefficients`.
    pub fn add(&self, values: &Eight, coefficients: &mut [Eight]) {
        for (lane, &value) in values.0.iter().enumerate() {
            let after = self.knots.partition_point(|own| own.0 < value).clamp(1, LANES - 1);
            let [(start, before), (end, after)] = [&self.knots[after - 1], &self.knots[after]];
            let share = match self.is_correlation {
                true => (value.tanh() - start.tanh()) / (end.tanh() - start.tanh()).max(1e-12),
                false if value > *end => (value - start) / (end - start),
                false => (2.0 * (value - start)).exp_m1() / (2.0 * (end - start)).exp_m1(),
            };
            for (coefficient, (before, after)) in
                coefficients.iter_mut().zip(before.iter().zip(after))
            {
                coefficient.0[lane] += before + share * (after - before);
            }
        }
    }
}

/// The highest point of one lane's search so far.
struct Foothold {
    coefficients: Vec<f64>,
    height: f64,
    /// In the standard coordinates of the frame.
    gradient: Vec<f64>,
    /// What that is multiplied by for the next step.
    rate: f64,
}

/// The parameters with each lane's coefficients nearer their mode, by the gradient steps of
/// Barzilai and Borwein (1988). A step that does not climb is taken back.
fn ascended(problem: &mut Problem, frame: &Upper, mut values: Vec<Eight>) -> Result<Vec<Eight>> {
    let p = problem.terms();
    let start = |lane: usize| Foothold {
        coefficients: lane_of(&values[..p], lane),
        height: f64::NEG_INFINITY,
        gradient: vec![0.0; p],
        rate: 1.0,
    };
    let mut footholds: Vec<_> = (0..LANES).map(start).collect();
    for _ in 0..MAX_STEPS {
        let (heights, gradients) =
            problem.gradients(&[problem.points(values.clone())], 1)?.remove(0);
        for (lane, own) in footholds.iter_mut().enumerate() {
            let mut gradient = lane_of(&gradients[..p], lane);
            frame.apply_transposed(&mut gradient);
            if heights.0[lane] > own.height && squares(&gradient).is_finite() {
                let before = squares(&own.gradient);
                let secant = own.rate * before / (before - dot(&own.gradient, &gradient));
                let rate = if secant > 0.0 { secant.min(10.0 * own.rate) } else { own.rate };
                let coefficients = lane_of(&values[..p], lane);
                *own = Foothold { coefficients, height: heights.0[lane], gradient, rate };
            } else {
                own.rate *= 0.2;
            }
            let mut step = own.gradient.clone();
            frame.apply(&mut step);
            (0..p).for_each(|term| {
                values[term].0[lane] = own.coefficients[term] + own.rate * step[term]
            });
        }
        if footholds.iter().all(|own| own.rate * squares(&own.gradient) < 0.01) {
            return Ok(values);
        }
    }
    for (lane, own) in footholds.iter().enumerate() {
        (0..p).for_each(|term| values[term].0[lane] = own.coefficients[term]);
    }
    Ok(values)
}
