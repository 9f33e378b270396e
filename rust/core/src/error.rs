//! Everything that can go wrong, worded for the person who made the call.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{name} must be {requirement}, got {value:?}")]
    Value { name: String, requirement: String, value: f64 },
    #[error("the prior's covariance is not positive definite (it fails at row {row})")]
    NotPositiveDefinite { row: usize },
    #[error("cannot learn a prior: {0}")]
    Learning(String),
    #[error("inconsistent sizes: {0}")]
    Size(&'static str),
    #[error(
        "{what} would need {needed} GB, more than the {available} GB of memory here; use fewer \
         terms, or take the groups or rows in parts"
    )]
    Memory { what: String, needed: u64, available: u64 },
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub fn value(name: &str, requirement: impl Into<String>, value: f64) -> Self {
        Self::Value { name: name.to_owned(), requirement: requirement.into(), value }
    }
}
