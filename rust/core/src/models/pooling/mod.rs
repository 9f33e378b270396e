//! Priors learned across groups (empirical Bayes).
//!
//! Every family maximises the restricted likelihood plus the log of the spread between groups, which
//! keeps that spread off zero (Chung et al. 2013), and then widens the prior by the uncertainty of
//! its own mean.

mod counts;
mod normal;
mod sums;

pub use counts::{
    BetaDispersion, CountSums, GammaDispersion, LearnedBeta, LearnedGamma, learn_beta, learn_gamma,
};
pub use normal::{LearnedNormal, Noise, NoiseByGroup, learn_noise, learn_normal};

use crate::{Error, Result};

/// With fewer groups the penalised likelihood has no maximum.
const MIN_GROUPS: usize = 3;

/// The error for data that no prior can be learned from.
fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Learning(reason.into()))
}

fn require_groups(groups: usize) -> Result<()> {
    if groups < MIN_GROUPS {
        return refuse(format!(
            "it takes at least {MIN_GROUPS} groups with usable rows, got {groups}"
        ));
    }
    Ok(())
}

/// The positive x that minimises (x - `estimate`)² / 2 - `strength` ln x: an estimate of a variance,
/// which may be negative, under the penalty.
fn kept_off_zero(estimate: f64, strength: f64) -> f64 {
    // The roots of x² - estimate x - strength, in forms that do not cancel.
    let larger = (estimate.hypot(2.0 * strength.sqrt()) + estimate.abs()) / 2.0;
    if estimate > 0.0 { larger } else { strength / larger }
}

/// A value between -1 and 1 that looks random, and that any language can reproduce.
#[cfg(test)]
fn wave(index: usize) -> f64 {
    (index as f64).powi(2).sin()
}
