//! One group's posterior: each coefficient is a location plus loadings on independent factors.

use super::aliases::Aliases;
use super::independent::IndependentPosterior;
use crate::columns::table::{NULL, is_null};
use crate::design::Entry;
use crate::dist::{
    Component, Describer, Distribution, InverseGamma, Marginal, Mixture, Normal, StudentT,
};
use crate::numeric::{add_scaled, dot, length, squares};

/// Whether a group has all its answers, and if not, why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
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
    pub(super) fn filler(self) -> Option<f64> {
        match self {
            Self::Ok | Self::Collinear(_) | Self::ExactFit => None,
            Self::NotFinite(_) => Some(f64::NAN),
            _ => Some(NULL),
        }
    }
}

/// The posterior of sigma², which also sets the distribution of the factors.
pub enum Noise {
    /// The factors are standard Normal.
    Known {
        sigma: f64,
    },
    /// The factors are Normal with variance sigma².
    Conjugate(InverseGamma),
    Independent(Box<IndependentPosterior>),
    /// The fit is exact, so sigma² has no proper posterior.
    Improper,
}

pub struct Posterior {
    pub status: Status,
    pub noise: Noise,
    /// The mean square by which residuals are standardised.
    pub residual_variance: f64,
    /// Present if the status is [`Status::Collinear`].
    pub aliases: Option<Box<Aliases>>,
}

impl Posterior {
    /// The number of directions that are determined, among `p` terms.
    #[inline(always)]
    pub fn rank(&self, p: usize) -> usize {
        p - self.aliases.as_ref().map_or(0, |aliases| aliases.count())
    }

    /// What the answers about the combination with these `weights` and `form` must be, if it has
    /// no estimate.
    #[inline(always)]
    pub fn filler_for(&self, forms: Forms, weights: &[f64], form: &[f64]) -> Option<f64> {
        self.filler_with(forms, |term| weights[term], form)
    }

    /// The same for one coefficient.
    #[inline(always)]
    pub fn filler_for_term(&self, forms: Forms, term: usize) -> Option<f64> {
        self.filler_with(forms, |other| f64::from(other == term), forms.coefficient(term))
    }

    #[inline(always)]
    fn filler_with(
        &self,
        forms: Forms,
        weight: impl Fn(usize) -> f64,
        form: &[f64],
    ) -> Option<f64> {
        match &self.aliases {
            Some(aliases) => (!aliases.can_estimate(forms, weight, form)).then_some(NULL),
            None => self.status.filler(),
        }
    }

    /// What the answers that need the noise must be, if it has no posterior.
    #[inline(always)]
    pub fn filler_for_noise(&self) -> Option<f64> {
        self.status.filler().or(matches!(self.noise, Noise::Improper).then_some(NULL))
    }
}

/// A view of the linear forms of a posterior, each a location followed by `p` loadings.
///
/// There is one for each coefficient and one for the fitted value at the origin of the data, and
/// then that origin. Working from there, a prediction loses nothing to a large offset.
#[derive(Clone, Copy)]
pub struct Forms<'a> {
    pub p: usize,
    pub values: &'a [f64],
}

impl<'a> Forms<'a> {
    pub const fn size(p: usize) -> usize {
        (p + 1) * (p + 1) + p
    }

    #[inline(always)]
    pub fn coefficient(self, term: usize) -> &'a [f64] {
        &self.values[term * (self.p + 1)..][..self.p + 1]
    }

    /// Writes the form of the combination with these weights, one per term.
    #[inline(always)]
    pub fn combine(self, weights: &[f64], out: &mut [f64]) {
        crate::runtime::simd::convert(self.coefficient(self.p), out, |value| weights[0] * value);
        for term in 1..self.p {
            let weight = self.share(weights, term);
            if weight != 0.0 {
                add_scaled(out, weight, self.coefficient(term));
            }
        }
    }

    /// How much of a term's form a combination needs, beside `weights[0]` of that at the origin.
    #[inline(always)]
    pub fn share(self, weights: &[f64], term: usize) -> f64 {
        weights[term] - weights[0] * self.origin()[term]
    }

    /// [`Self::combine`] for many rows, given a column per term. `out` gets the rows' locations and
    /// then, as far as it reaches, their loadings on each factor.
    #[inline(always)]
    pub fn combine_columns(self, columns: &[Entry], out: &mut [f64]) {
        let first = columns[0].values;
        for (part, &anchor) in out.chunks_exact_mut(first.len()).zip(self.coefficient(self.p)) {
            crate::runtime::simd::convert(first, part, |weight| weight * anchor);
        }
        for (term, column) in columns.iter().enumerate().skip(1) {
            let origin = self.origin()[term];
            for (part, &value) in out.chunks_exact_mut(first.len()).zip(self.coefficient(term)) {
                if value != 0.0 {
                    for (sum, (own, first)) in part.iter_mut().zip(column.values.iter().zip(first))
                    {
                        *sum += value * (own - first * origin);
                    }
                }
            }
        }
    }

    #[inline(always)]
    pub fn origin(self) -> &'a [f64] {
        &self.values[(self.p + 1) * (self.p + 1)..][..self.p]
    }
}

/// The distribution of a linear form.
pub enum Linear<'a> {
    Simple(Marginal),
    Mixture(Mixture<'a>),
    /// An estimate with no distribution around it.
    Estimate(f64),
}

impl Linear<'_> {
    #[inline(always)]
    pub fn describe(&self, describer: &mut Describer) -> [f64; 4] {
        match self {
            Self::Simple(marginal) => describer.describe(marginal),
            Self::Mixture(mixture) => describer.describe(mixture),
            Self::Estimate(estimate) => [*estimate, NULL, NULL, NULL],
        }
    }

    pub fn as_distribution(&self) -> Option<&dyn Distribution> {
        match self {
            Self::Simple(marginal) => Some(marginal),
            Self::Mixture(mixture) => Some(mixture),
            Self::Estimate(_) => None,
        }
    }
}

impl Noise {
    /// sigma² over the variance of one factor.
    #[inline(always)]
    pub fn relative_variance(&self) -> f64 {
        if let Self::Known { sigma } = self { sigma * sigma } else { 1.0 }
    }

    /// The scale of [`Self::marginal`], in units of the scale of one factor.
    #[inline(always)]
    pub fn spread(&self, form: &[f64], extra: f64) -> f64 {
        let own = length(&form[1..]);
        if extra == 0.0 { own } else { length(&[own, (self.relative_variance() * extra).sqrt()]) }
    }

    /// The distribution of `form` plus independent noise of variance `extra` times sigma².
    #[inline(always)]
    pub fn marginal<'a>(
        &self,
        form: &[f64],
        extra: f64,
        components: &'a mut Vec<Component>,
    ) -> Linear<'a> {
        let spread = self.spread(form, extra);
        match self {
            Self::Known { .. } => {
                Linear::Simple(Marginal::Normal(Normal { mean: form[0], sd: spread }))
            }
            Self::Conjugate(InverseGamma { shape, rate }) => {
                Linear::Simple(Marginal::StudentT(StudentT {
                    df: 2.0 * shape,
                    location: form[0],
                    scale: (rate / shape).sqrt() * spread,
                }))
            }
            Self::Independent(posterior) => {
                Linear::Mixture(posterior.mixture(form, extra, components))
            }
            Self::Improper => Linear::Estimate(form[0]),
        }
    }

    /// The centre of `form`, and its variance given sigma as a share of sigma².
    #[inline(always)]
    pub fn centre_and_leverage(&self, form: &[f64]) -> (f64, f64) {
        match self {
            Self::Known { sigma } => (form[0], (length(&form[1..]) / sigma).powi(2)),
            Self::Conjugate(_) | Self::Improper => (form[0], squares(&form[1..])),
            Self::Independent(posterior) => posterior.centre_and_leverage(form),
        }
    }

    /// Writes the row-major covariance of the coefficients.
    pub fn covariance(&self, forms: Forms, out: &mut [f64]) {
        let scale = match self {
            Self::Known { .. } => 1.0,
            Self::Conjugate(noise) if noise.shape <= 0.5 => NULL,
            Self::Improper => NULL,
            Self::Conjugate(noise) => noise.mean(),
            Self::Independent(posterior) => return posterior.covariance(forms, out),
        };
        for (index, value) in out.iter_mut().enumerate() {
            let (i, j) = (index / forms.p, index % forms.p);
            let product = dot(&forms.coefficient(i)[1..], &forms.coefficient(j)[1..]);
            *value = match scale {
                _ if is_null(scale) => NULL,
                _ if product == 0.0 && scale.is_finite() => 0.0,
                // Where variances diverge, covariances do not exist.
                f64::INFINITY if i != j => NULL,
                f64::INFINITY if product == 0.0 => 0.0,
                _ => scale * product,
            };
        }
    }
}
