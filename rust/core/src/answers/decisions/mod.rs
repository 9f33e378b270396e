//! Decisions among the rows of a posterior column, and the columns that fits give to them.

mod term;

pub use term::{push_distribution, push_quantiles, term_posterior};
