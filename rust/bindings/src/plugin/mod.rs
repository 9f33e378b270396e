//! The expression plugin. Every function but `running` is elementwise, so Polars calls it once for a
//! batch of groups and can stream; the aggregating is done by Polars' own `count`, `mean`, `var` and
//! `implode`.
//!
//! A function ignores any inputs after those that its arguments describe: they only steer Polars.

mod abi;
mod aggregates;
mod coefficients;
mod inputs;
mod lists;
mod parameters;
mod posterior;
mod priors;
mod query;
mod running;
mod usable;
mod weighted;

pub use abi::unpickled;
pub use inputs::{Input, OthersName, checked_columns};
pub use posterior::posterior;
