//! The distribution of a group's next row, and how far out in it a value lies.

mod beta_binomial;
mod student;

use crate::dist::{Beta, Distribution, Gamma, Normal, StudentT, Tails};
use beta_binomial::BetaBinomial;

/// The distribution of a row that has yet to be seen.
#[derive(Debug, Clone, Copy)]
pub enum Predictive {
    /// A reading whose noise is known.
    Normal(Normal),
    /// One whose noise is not.
    StudentT(StudentT),
    /// Binomial(`trials`, p), where p has the distribution `proportion`.
    #[expect(missing_docs, reason = "the formula names them")]
    BetaBinomial { proportion: Beta, trials: f64 },
    /// Poisson(m), where the mean m has this distribution.
    NegativeBinomial(Gamma),
    /// Gamma(`shape`, r), where r has the distribution `rate`.
    #[expect(missing_docs, reason = "the formula names them")]
    CompoundGamma { shape: f64, rate: Gamma },
    /// A row of no trials or exposure, which can only be zero.
    Zero,
}

impl Predictive {
    /// Twice the smaller of P(Y ≤ `y`) and P(Y ≥ `y`), and at most 1.
    #[inline]
    pub fn surprise(self, y: f64) -> f64 {
        let smaller =
            |tails: Tails| if tails.below < tails.above { tails.below } else { tails.above };
        let tail = match self {
            Self::Normal(normal) => smaller(normal.tails(y)),
            Self::StudentT(t) => student::smaller_tail(t, y),
            Self::BetaBinomial { proportion, trials } => {
                BetaBinomial { proportion, trials }.smaller_tail(y)
            }
            Self::NegativeBinomial(mean) => negative_binomial_tail(mean, y),
            Self::CompoundGamma { shape, rate } => {
                smaller(tails_at_odds(Beta { alpha: shape, beta: rate.shape }, y, rate.rate))
            }
            Self::Zero => 1.0,
        };
        if tail > 0.5 { 1.0 } else { 2.0 * tail }
    }
}

/// The tails at `part` / (`part` + `rest`), with no digits lost near 1.
fn tails_at_odds(beta: Beta, part: f64, rest: f64) -> Tails {
    beta.local((part / rest).ln()).tails
}

/// The smaller tail of a count, each with the count itself in it.
fn negative_binomial_tail(mean: Gamma, count: f64) -> f64 {
    let split_below =
        |bound: f64| tails_at_odds(Beta { alpha: mean.shape, beta: bound }, mean.rate, 1.0);
    let at_most = || split_below(count + 1.0).below;
    let at_least = || if count == 0.0 { 1.0 } else { split_below(count).above };
    if count * mean.rate < mean.shape {
        smaller_of_overlapping(at_most(), at_least)
    } else {
        smaller_of_overlapping(at_least(), at_most)
    }
}

/// Two tails that share a point add up to more than 1, so one below a half is the smaller.
fn smaller_of_overlapping(first: f64, second: impl FnOnce() -> f64) -> f64 {
    if first > 0.5 { first.min(second()) } else { first }
}
