//! One group's posterior, apart from its forms.

use super::{Aliases, Forms, Law, Status};
use crate::columns::Missing;

/// What [`Solver::solve`](super::Solver::solve) gives.
pub struct Solution<L> {
    /// Whether it has all its answers.
    pub status: Status,
    /// It means nothing if the status leaves no estimate.
    pub law: L,
    /// Present if the status is [`Status::Collinear`].
    pub aliases: Option<Box<Aliases>>,
}

impl<L: Law> Solution<L> {
    /// The number of directions that are determined, among `p` terms.
    #[inline(always)]
    pub fn rank(&self, p: usize) -> usize {
        p - self.aliases.as_ref().map_or(0, |aliases| aliases.count())
    }

    /// What the answers about the combination with these `weights` and `form` must be, if it has
    /// no estimate.
    #[inline(always)]
    pub fn missing(&self, forms: Forms, weights: &[f64], form: &[f64]) -> Option<Missing> {
        self.missing_with(forms, |term| weights[term], form)
    }

    /// The same for one coefficient.
    #[inline(always)]
    pub fn missing_term(&self, forms: Forms, term: usize) -> Option<Missing> {
        self.missing_with(forms, |other| f64::from(other == term), forms.coefficient(term))
    }

    /// What the answers that need the noise must be, if it has no posterior.
    #[inline(always)]
    pub fn missing_noise(&self) -> Option<Missing> {
        self.status.missing().or((!self.law.is_proper()).then_some(Missing::Null))
    }

    #[inline(always)]
    fn missing_with(
        &self,
        forms: Forms,
        weight: impl Fn(usize) -> f64,
        form: &[f64],
    ) -> Option<Missing> {
        match &self.aliases {
            Some(aliases) => (!aliases.can_estimate(forms, weight, form)).then_some(Missing::Null),
            None => self.status.missing(),
        }
    }
}
