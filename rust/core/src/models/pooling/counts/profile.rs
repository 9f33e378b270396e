//! The search that both families share: over the prior's concentration, and at each one over its mean.
//!
//! The concentration is alpha + beta for a Beta and the shape for a Gamma. The mean is searched
//! through its link, which is its logit for a Beta and its log for a Gamma.

use crate::Result;
use crate::models::pooling::refuse;
use crate::numeric::minimise;
use crate::numeric::roots::{Bracket, increasing_root};

/// The derivatives of a log likelihood in one parameter.
#[derive(Clone, Copy, Default)]
pub struct Score {
    /// The first derivative.
    pub slope: f64,
    /// Minus the second derivative.
    pub information: f64,
}

/// The likelihood at one concentration, maximised over the mean.
#[derive(Clone, Copy)]
pub struct Profile {
    /// The concentration that was held fixed.
    pub concentration: f64,
    /// The link of the best mean.
    pub link: f64,
    /// The information about the link.
    pub information: f64,
    /// With the penalty on the spread.
    pub log_likelihood: f64,
}

/// The profile at the best concentration up to about `largest`.
/// `profile` takes a concentration and a guess at the link, of which `start` is the first.
pub fn best_profile(
    largest: f64,
    start: f64,
    profile: impl Fn(f64, f64) -> Result<Profile>,
) -> Result<Profile> {
    const LEAST_LOG_CONCENTRATION: f64 = -12.0;
    let mut link = start;
    // Minus the restricted log likelihood: the mean is integrated out by Laplace's method.
    let objective = |log_concentration: f64| {
        let found = profile(log_concentration.exp(), link)?;
        link = found.link;
        Ok(0.5 * found.information.ln() - found.log_likelihood)
    };
    match minimise::scalar(objective, LEAST_LOG_CONCENTRATION, largest.ln())? {
        Some(log_concentration) => profile(log_concentration.exp(), link),
        None => {
            refuse("the fit did not converge, because these groups put no bound on their spread")
        }
    }
}

/// The link, near `start`, at which the slope of `score` is zero.
pub fn best_link(mut score: impl FnMut(f64) -> Score, start: f64) -> Result<f64> {
    let bracket = Bracket { low: start - 40.0, high: start + 40.0 };
    let increasing = |link| {
        let Score { slope, information } = score(link);
        (-slope, information)
    };
    match increasing_root(increasing, bracket, start, 1e-6) {
        Some(link) => Ok(link),
        None => refuse("the search for the typical rate did not converge"),
    }
}
