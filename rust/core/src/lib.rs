//! Bayesian posteriors from mergeable sufficient statistics, with no Python or Polars in it.
//!
//! Data flows one way. [`columns`] make a [`design`], whose rows are grouped by their [`keys`] and
//! reduced to [`stats`]. One of the [`models`] joins those with a prior into a [`posterior`], of
//! which users ask for [`answers`].
//!
//! ```
//! use polars_bayes_core::dist::Normal;
//! use polars_bayes_core::models::conjugate::{Conjugate, KnownNoise};
//! use polars_bayes_core::stats::Totals;
//!
//! // Prior N(7, 1.5²), noise sd 1.8, and 22 nights averaging 6.1 hours of sleep.
//! let nights = Totals::from_mean(22.0, 22.0, 6.1, 0.0);
//! let posterior = Normal { mean: 7.0, sd: 1.5 }.update(KnownNoise { sigma: 1.8 }, &nights);
//! assert!((posterior.unwrap().mean - 6.15529).abs() < 1e-5);
//! ```

#![deny(missing_docs)]

pub mod answers;
pub mod columns;
pub mod design;
pub mod dist;
mod error;
pub mod keys;
pub mod models;
mod numeric;
pub mod posterior;
pub mod runtime;
pub mod stats;
#[cfg(test)]
mod testing;

pub use error::{Error, Result};
