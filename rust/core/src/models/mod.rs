//! The models: each turns statistics and a prior into a posterior.

pub mod conjugate;
pub mod linear;
mod parameter_column;
pub mod pooling;

pub use parameter_column::ParameterColumn;
