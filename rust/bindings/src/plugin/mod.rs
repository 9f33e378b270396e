//! The expression plugin. Every function is elementwise, so Polars calls it once for a batch of
//! groups and can stream; the aggregating is done by Polars' own `count`, `mean`, `var` and `implode`.

mod coefficients;
mod parameters;
mod posterior;
mod query;
mod usable;

use polars_bayes_core::domain::Domain;
use serde::Deserialize;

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
#[derive(Deserialize)]
struct Input {
    label: String,
    #[serde(with = "DomainName")]
    domain: Domain,
}
