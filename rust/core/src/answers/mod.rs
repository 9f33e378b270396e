//! The questions that users ask of a posterior, written once for all models.

mod assessment;
mod compare;
mod contrast;
pub mod decisions;
mod draws;
mod predict;
mod query;
pub mod scoring;
mod simulate;
mod sparse_forms;
mod summary;

pub use crate::design::NewRows;
pub use assessment::{conflict_ratios, model_probabilities};
pub use compare::Comparison;
pub use contrast::{Question, combinations};
pub use draws::{sample, sample_column, sample_into};
pub use predict::{Prediction, predict};
pub use query::{Query, query};
pub use simulate::{parameters, simulate};
pub use summary::{covariance, criteria, dispersion, inestimable_terms, statuses, summary};
