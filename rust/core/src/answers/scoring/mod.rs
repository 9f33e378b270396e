//! How well a model with Normal noise predicts rows, and what it predicts of them on average.

mod averages;
mod log_density;
mod rows;

pub use averages::averages;
pub use rows::{left_out, log_densities};
