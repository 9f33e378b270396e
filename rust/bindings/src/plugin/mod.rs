//! The expression plugin. Every function is elementwise, so Polars calls it once for a batch of
//! groups and can stream; the aggregating is done by Polars' own `count`, `mean`, `var` and `implode`.
//!
//! A function ignores any inputs after those that its arguments describe: they only steer Polars.

mod abi;
mod coefficients;
mod lists;
mod parameters;
mod posterior;
mod query;
mod usable;
mod weighted;

use polars_bayes_core::columns::Domain;
use polars_core::prelude::DataType;
use serde::Deserialize;

use crate::call::Result;
use crate::columns::{require_measure, require_numeric};

/// How Python spells a [`Domain`].
#[derive(Deserialize)]
#[serde(remote = "Domain", rename_all = "snake_case")]
enum DomainName {
    Real,
    Positive,
    NonNegative,
    Whole,
    Binary,
    Proportion,
}

/// An input's name in errors, and the values that it may hold.
#[derive(Clone, Deserialize)]
struct Input {
    label: String,
    #[serde(with = "DomainName")]
    domain: Domain,
    /// Whether it may be a Duration, which is read in seconds.
    is_measure: bool,
}

impl Input {
    fn require(&self, dtype: &DataType) -> Result<()> {
        let require = if self.is_measure { require_measure } else { require_numeric };
        require(&self.label, dtype)
    }
}
