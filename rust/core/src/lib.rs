//! Exact Bayesian posteriors from mergeable sufficient statistics, with no Python or Polars in it.
//!
//! Data flows one way: [`column`]s of rows, then [`stats`], then a posterior ([`conjugate`] for one
//! parameter, [`regression`] for many), then answers from a [`dist`]ribution.
//!
//! ```
//! use polars_bayes_core::models::conjugate::{Conjugate, NormalNormal};
//! use polars_bayes_core::stats::Totals;
//! use polars_bayes_core::dist::Distribution;
//!
//! // Prior N(7, 1.5²), noise sd 1.8, and 22 nights averaging 6.1 hours of sleep.
//! let nights = Totals::from_mean(22.0, 22.0, 6.1, 0.0);
//! let parameters = NormalNormal.update(&[7.0, 1.5, 1.8], &nights).unwrap();
//! assert!((NormalNormal.marginal(&parameters).mean() - 6.15529).abs() < 1e-5);
//! ```

pub mod answers;
pub mod columns;
pub mod design;
pub mod dist;
mod error;
pub mod keys;
pub mod models;
mod numeric;
pub mod runtime;
pub mod stats;
#[cfg(test)]
mod testing;

pub use error::{Error, Result};
