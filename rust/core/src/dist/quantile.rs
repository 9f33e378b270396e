//! Inverts distribution functions in a bounded number of steps. `None` means that those ran out.

use super::Tails;
use crate::numeric::roots::{Bracket, MAX_STEPS};

/// A distribution near one point.
pub struct Local {
    /// The probabilities on each side of it.
    pub tails: Tails,
    /// The density there.
    pub density: f64,
    /// The first three derivatives of the log density.
    pub log_slopes: [f64; 3],
}

/// The quantile of a log-concave density, as Beta is in the logit and Gamma in the log.
///
/// The log of either tail is then concave too, so Newton's method on it converges from anywhere.
/// Near the root its Taylor series is reverted to fourth order: a good `start` needs one evaluation.
#[inline(always)]
pub fn log_concave_quantile(
    local: impl Fn(f64) -> Local,
    target: Tails,
    start: f64,
) -> Option<f64> {
    let lower = target.below <= target.above;
    let mut bracket = Bracket { low: f64::NEG_INFINITY, high: f64::INFINITY };
    let mut u = start;
    for _ in 0..MAX_STEPS {
        let Local { tails, density, log_slopes: [s0, s1, s2] } = local(u);
        let (excess, hazard) = if lower {
            ((tails.below / target.below).ln(), density / tails.below)
        } else {
            ((tails.above / target.above).ln(), -density / tails.above)
        };
        let newton = -excess / hazard;
        // The second to fourth derivatives of the log tail, each over the first.
        let second = s0 - hazard;
        let bend = s1 - hazard * second;
        let third = second * second + bend;
        let fourth = second * (third + 2.0 * bend) + s2 - hazard * third;
        let e2 = second / 2.0 * newton;
        let e3 = third / 6.0 * newton * newton;
        let e4 = fourth / 24.0 * newton * newton * newton;
        let within = |e: f64| e2.abs() < e && e3.abs() < e * e && e4.abs() < e * e * e;
        let series = 1.0 - e2 + (2.0 * e2 * e2 - e3) + (5.0 * e2 * (e3 - e2 * e2) - e4);
        let proposal = u + newton * if within(0.3) { series } else { 1.0 };
        if (within(2e-3) && newton.abs() < 0.02) || proposal == u {
            return Some(proposal);
        }
        let next = bracket.step(u, (excess < 0.0) == lower, proposal);
        if next == u {
            return (!excess.is_nan()).then_some(u);
        }
        u = next;
    }
    None
}

/// Below this logit or log, a lower tail is exactly a power law and its argument nears underflow.
pub const POWER_LAW: f64 = -600.0;

/// A lower tail of `exp(shape * u - log_constant) / shape`.
pub fn power_law(shape: f64, log_constant: f64, u: f64) -> Local {
    let log_below = shape * u - log_constant - shape.ln();
    Local {
        tails: Tails::new(log_below.exp(), -log_below.exp_m1()),
        density: shape * log_below.exp(),
        log_slopes: [shape, 0.0, 0.0],
    }
}
