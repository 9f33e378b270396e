//! Priors learned across groups (empirical Bayes).
//!
//! Every family maximises the restricted likelihood plus the log of the spread between groups, which
//! keeps that spread off zero (Chung et al. 2013), and then widens the prior by the uncertainty of
//! its own mean.

mod counts;
mod normal;

pub use counts::{learn_beta, learn_gamma};
pub use normal::{LearnedNormal, learn_normal};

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
