//! The expression plugin. Every function is elementwise, so Polars calls it once for a batch of
//! groups and can stream; the aggregating is done by Polars' own `count`, `mean`, `var` and `implode`.
//!
//! A function ignores any inputs after those that its arguments describe: they only steer Polars.

mod abi;
mod aggregates;
mod coefficients;
mod inputs;
mod lists;
mod parameters;
mod posterior;
mod query;
mod usable;
mod weighted;
