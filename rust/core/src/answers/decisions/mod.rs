//! Decisions among the rows of a posterior column, and the columns that fits give to them.

mod rank;
mod term;

pub use rank::{Ranking, TopSize};
pub use term::term_posterior;

use crate::columns::Missing;
use crate::dist::{Distribution, Posterior};
use crate::posterior::MaybeMarginal;

/// A row's posterior, unless it is a point mass. That is the limit of an improper posterior, and no
/// basis for a decision.
pub(super) fn spread_out(row: &MaybeMarginal) -> Result<&Posterior, Missing> {
    match row {
        Ok(Posterior::Exact(marginal)) if marginal.sd() == Some(0.0) => Err(Missing::Null),
        Ok(posterior) => Ok(posterior),
        Err(missing) => Err(*missing),
    }
}
