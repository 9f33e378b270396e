//! The quantiles of a distribution whose every value costs an integral.

use crate::dist::{Probability, Tails};
use crate::numeric::roots::{Bracket, MAX_STEPS};

/// A distribution at one point.
pub struct Crossing {
    pub tails: Tails,
    pub density: f64,
}

/// Newton's method on the log of the smaller tail, for a variable whose spread is about one. It
/// gives `None` if `at` does, or if its steps run out.
pub fn quantile(
    mut at: impl FnMut(f64) -> Option<Crossing>,
    probability: Probability,
    start: f64,
) -> Option<f64> {
    let target = probability.tails;
    let mut bracket = Bracket { low: f64::NEG_INFINITY, high: f64::INFINITY };
    let (mut point, mut last_excess) = (start, f64::INFINITY);
    for _ in 0..MAX_STEPS {
        let Crossing { tails, density } = at(point)?;
        let (excess, slope) = if target.below <= target.above {
            ((tails.below / target.below).ln(), density / tails.below)
        } else {
            ((target.above / tails.above).ln(), density / tails.above)
        };
        let step = -excess / slope;
        // One more step leaves a relative error in the tail of about the square of this.
        if excess.abs() < 3e-4 && step.is_finite() {
            return Some(point + step);
        }
        let longest = 4.0 * point.abs().max(1.0);
        let is_converging = excess.abs() < 0.7 * last_excess && step.abs() < longest;
        let proposal = if is_converging { point + step } else { f64::NAN };
        let next = bracket.step(point, excess < 0.0, proposal);
        if next == point || excess.is_nan() {
            return (!excess.is_nan()).then_some(point);
        }
        (point, last_excess) = (next, excess.abs());
    }
    None
}
