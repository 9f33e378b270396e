//! The questions that users ask of a posterior, written once for all models.

pub mod compare;
