//! The models: each turns statistics and a prior into a posterior.

pub mod conjugate;
pub mod glm;
mod group_noise;
pub mod linear;
pub mod multilevel;
mod parameter_column;
pub mod pooling;

pub use group_noise::GroupNoise;
pub use parameter_column::ParameterColumn;
