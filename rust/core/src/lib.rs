//! Exact Bayesian posteriors from mergeable sufficient statistics, with no Python or Polars in it.
//!
//! Data flows one way: [`column`]s of rows, then [`stats`], then a posterior ([`conjugate`] for one
//! parameter, [`regression`] for many), then answers from a [`dist`]ribution.
//!
//! ```
//! use polars_bayes_core::conjugate::{Conjugate, NormalNormal, Summary};
//! use polars_bayes_core::dist::Distribution;
//!
//! // Prior N(7, 1.5²), noise sd 1.8, and 22 nights averaging 6.1 hours of sleep.
//! let nights = Summary::from_mean(22.0, 22.0, 6.1, 0.0);
//! let parameters = NormalNormal.update(&[7.0, 1.5, 1.8], &nights).unwrap();
//! assert!((NormalNormal.marginal(&parameters).mean() - 6.15529).abs() < 1e-5);
//! ```

pub mod cancel;
pub mod column;
pub mod compare;
pub mod conjugate;
pub mod dist;
pub mod domain;
mod error;
pub mod keys;
mod linalg;
pub mod memory;
pub mod parallel;
pub mod pooling;
mod quadrature;
pub mod random;
pub mod regression;
pub mod simd;
pub mod stats;
pub mod table;
pub mod usable;

pub use error::{Error, Result};
