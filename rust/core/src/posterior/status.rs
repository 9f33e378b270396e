//! Why a group has no answer.

use crate::columns::Missing;

/// Whether a group has all its answers, and if not, why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// It has them all.
    Ok,
    /// Under the flat prior, no usable rows.
    NoRows,
    /// Under the flat prior, no more observations than the rank of the terms.
    TooFewRows,
    /// Under the flat prior, this term is the first that is a combination of those before it. What
    /// is estimable still has an answer.
    Collinear(usize),
    /// Nothing is left to tell the noise from, so there are estimates but no uncertainty.
    ExactFit,
    /// This column holds NaN or infinity; the response comes after the terms.
    NotFinite(usize),
    /// A row's known sigma is zero.
    ZeroSigma,
    /// A numerical method could not reach its accuracy.
    NotConverged,
}

impl Status {
    /// What users call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::NoRows => "no rows",
            Self::TooFewRows => "too few rows",
            Self::Collinear(_) => "collinear",
            Self::ExactFit => "exact fit",
            Self::NotFinite(_) => "not finite",
            Self::ZeroSigma => "zero sigma",
            Self::NotConverged => "not converged",
        }
    }

    /// What every answer is when there is not even an estimate.
    #[inline(always)]
    pub fn missing(self) -> Option<Missing> {
        match self {
            Self::Ok | Self::Collinear(_) | Self::ExactFit => None,
            Self::NotFinite(_) => Some(Missing::NaN),
            _ => Some(Missing::Null),
        }
    }
}
