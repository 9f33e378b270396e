//! The models: each turns statistics and a prior into a posterior.

pub mod conjugate;
pub mod linear;
pub mod pooling;
