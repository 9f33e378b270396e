//! Everything that can go wrong, worded for the person who made the call.

/// A result whose error is this crate's.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call gave no result at all. A group with no answer is not an error.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// A value that its column or argument may not hold.
    #[error("{name} must be {requirement}, got {value:?}")]
    Value {
        /// The column or argument.
        name: String,
        /// What it may hold.
        requirement: String,
        /// The first value that is refused.
        value: f64,
    },
    /// A covariance matrix that no Normal distribution has.
    #[error("the prior's covariance is not positive definite (it fails at row {row})")]
    NotPositiveDefinite {
        /// Counted from one.
        row: usize,
    },
    /// Groups from which no prior can be learned, with the reason.
    #[error("cannot learn a prior: {0}")]
    Learning(String),
    /// A model that cannot be fitted to these rows, with the cause and the cure.
    #[error("{0}")]
    Model(String),
    /// Arguments that do not fit together.
    #[error("inconsistent sizes: {0}")]
    Size(&'static str),
    /// A time that comes before that of an earlier row of its group.
    #[error(
        "{name} runs backwards at row {row}; sort by it first, or pass by= if the rows are of \
         several series"
    )]
    Backwards {
        /// The column.
        name: String,
        /// Counted from zero.
        row: usize,
    },
    /// Work that cannot fit in memory.
    #[error(
        "{what} would need {needed} GB, more than the {available} GB of memory here; use fewer \
         terms, or take the groups or rows in parts"
    )]
    Memory {
        /// What was to be held.
        what: String,
        /// In gigabytes.
        needed: u64,
        /// In gigabytes.
        available: u64,
    },
    /// A posterior for which no way to draw could be found.
    #[error("no sampler could be fitted to this posterior; use a narrower prior or fewer terms")]
    NoSampler,
    /// The user asked to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// An [`Error::Value`].
    pub fn value(name: &str, requirement: impl Into<String>, value: f64) -> Self {
        Self::Value { name: name.to_owned(), requirement: requirement.into(), value }
    }
}
