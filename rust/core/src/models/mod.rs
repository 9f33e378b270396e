//! The models: each turns statistics and a prior into a posterior.

pub mod conjugate;
mod group_noise;
pub mod linear;
mod parameter_column;
pub mod pooling;

pub use group_noise::GroupNoise;
pub use parameter_column::ParameterColumn;
