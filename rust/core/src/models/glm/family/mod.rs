//! How a response depends on its linear predictor η.
//!
//! Each family states its formulas for one row, as a [`Likelihood`] and a [`Family`]. [`Kernels`]
//! turns the first into SIMD loops over rows and over points.

mod binomial;
mod gamma;
mod kernels;
mod negative_binomial;
mod poisson;

pub(crate) use binomial::{Binomial, CLogLog, Logit, Probit};
pub(crate) use gamma::Gamma;
pub(crate) use kernels::response;
pub use kernels::{Derivatives, Dispersions, Kernels, Responses};
pub(crate) use negative_binomial::NegativeBinomial;
pub(crate) use poisson::Poisson;

use crate::columns::Domain;
use crate::numeric::elementary::{exp, exp_remainder, select};
use crate::posterior::integration::Batch;
use crate::runtime::random::Rng;

/// The family of this name with this link, if there is one.
pub fn named(family: &str, link: &str) -> Option<&'static dyn Family> {
    Some(match (family, link) {
        ("binomial", "logit") => &Binomial(Logit),
        ("binomial", "probit") => &Binomial(Probit),
        ("binomial", "cloglog") => &Binomial(CLogLog),
        ("poisson", "log") => &Poisson,
        ("gamma", "log") => &Gamma,
        ("negative_binomial", "log") => &NegativeBinomial,
        _ => return None,
    })
}

/// A family with its link.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the first three are binomial, and the others have the log link")]
pub enum Kind {
    Logit,
    Probit,
    CLogLog,
    Poisson,
    Gamma,
    NegativeBinomial,
}

impl Kind {
    /// Whether a response counts successes among trials. If not, the link is the log.
    pub fn is_binomial(self) -> bool {
        matches!(self, Self::Logit | Self::Probit | Self::CLogLog)
    }

    /// Whether φ is a parameter of the distribution. If not, it only divides the log-likelihood.
    pub fn has_dispersion(self) -> bool {
        matches!(self, Self::Gamma | Self::NegativeBinomial)
    }

    /// The values that a response may have.
    pub fn domain(self, has_trials: bool) -> Domain {
        match self {
            Self::Gamma => Domain::Positive,
            _ if self.is_binomial() && !has_trials => Domain::Binary,
            _ => Domain::Whole,
        }
    }
}

/// One row's response.
#[derive(Clone, Copy)]
pub struct Response {
    /// y.
    pub value: f64,
    /// ln y, or a large negative number if y is zero.
    pub log: f64,
    /// One, unless the family is binomial.
    pub trials: f64,
}

/// φ, in the forms that the formulas need.
#[derive(Debug, Clone, Copy)]
pub struct Dispersion {
    /// 1 / φ.
    pub inverse: f64,
    /// ln φ.
    pub log: f64,
}

impl Dispersion {
    /// φ = 1.
    pub const ONE: Self = Self { inverse: 1.0, log: 0.0 };

    /// From φ.
    pub fn new(value: f64) -> Self {
        Self { inverse: 1.0 / value, log: value.ln() }
    }

    /// From ln φ.
    pub fn from_log(log: f64) -> Self {
        Self { inverse: (-log).exp(), log }
    }
}

/// The part of one row's log-likelihood that depends on η, which is concave in it. Every method
/// must be `#[inline(always)]` and free of branches.
pub trait Likelihood: Sync {
    /// Whether the formulas leave out φ, which then divides them.
    const IS_SCALED: bool = true;

    /// Whether [`Self::factored`] is cheaper than [`Self::kernel`].
    const IS_FACTORED: bool = false;

    /// Its value.
    fn kernel(eta: f64, y: Response, dispersion: Dispersion) -> f64;

    /// Its first four derivatives.
    fn derivatives(eta: f64, y: Response, dispersion: Dispersion) -> [f64; 4];

    /// The mean response, per trial.
    fn mean(eta: f64) -> f64;

    /// An η that nearly fits the response, and at which the curvature is not small.
    fn start(y: Response) -> f64;

    /// For a row of one trial, a and b with a - ln b as the kernel and b from 1 to 2. Many rows then
    /// share one log.
    #[inline(always)]
    fn factored(eta: f64, y: Response) -> (f64, f64) {
        (Self::kernel(eta, y, Dispersion::ONE), 1.0)
    }
}

/// The distribution of a response, given η.
#[derive(Debug, Clone, Copy)]
pub struct Conditional {
    /// The mean response, per trial.
    pub mean: f64,
    /// One, unless the family is binomial.
    pub trials: f64,
    /// φ.
    pub dispersion: f64,
}

/// Everything about a family that is not on a hot path. A binomial or Poisson response with φ above
/// one is beta-binomial or negative binomial here, with φ times the usual variance.
pub trait Family: Kernels {
    /// Which it is.
    fn kind(&self) -> Kind;

    /// The η that gives this mean response.
    fn link(&self, mean: f64) -> f64 {
        mean.ln()
    }

    /// The part of a row's log-likelihood that depends on neither η nor φ.
    fn constant(&self, y: f64, trials: f64) -> f64;

    /// The part that depends on φ alone, summed over a `tally` of responses, each with its count.
    /// They are distinct and in order.
    fn dispersion_terms(&self, _tally: &[(f64, f64)], _dispersions: &Dispersions) -> Batch {
        Batch::ZERO
    }

    /// a and b, where a response has variance a μ + b μ² at a mean of μ per trial.
    fn variance_terms(&self, trials: f64, dispersion: f64) -> [f64; 2];

    /// The probability of a response of at most `y`.
    fn below(&self, y: f64, given: Conditional) -> f64;

    /// The log of the probability or density of `y`.
    fn log_density(&self, y: f64, eta: f64, trials: f64, dispersion: f64) -> f64;

    /// One response.
    fn draw(&self, given: Conditional, rng: &mut Rng) -> f64;
}

impl dyn Family + '_ {
    /// The variance of a response.
    pub fn variance(&self, given: Conditional) -> f64 {
        let [linear, square] = self.variance_terms(given.trials, given.dispersion);
        given.mean * (linear + square * given.mean)
    }

    /// The signed root of twice the log-likelihood by which `given` falls short of a perfect fit.
    /// As in R, it is not divided by φ.
    pub fn deviance_residual(&self, y: f64, given: Conditional) -> f64 {
        let has_shape = self.kind() == Kind::NegativeBinomial;
        let dispersion =
            if has_shape { Dispersion::new(given.dispersion) } else { Dispersion::ONE };
        let at = |mean: f64| {
            self.kernel_of_row(self.link(mean).clamp(-690.0, 690.0), y, given.trials, dispersion)
        };
        let size = (2.0 * (at(y / given.trials) - at(given.mean))).max(0.0).sqrt();
        size.copysign(y - given.trials * given.mean)
    }
}

/// Replaces each of `values` by its exponential.
pub fn exponentiate(values: &mut [Batch]) {
    Poisson.to_means(values);
}

/// eˣ - 1 - x, with all its digits near zero.
#[inline(always)]
fn exp_excess(x: f64) -> f64 {
    select(x.abs() < 0.3, x * x * exp_remainder(x), exp(x) - 1.0 - x)
}

/// A probability and its complement, from the logit.
#[inline(always)]
fn logistic(logit: f64) -> (f64, f64) {
    let odds = exp(-logit.abs());
    let large = 1.0 / (1.0 + odds);
    let small = odds * large;
    (select(logit > 0.0, large, small), select(logit > 0.0, small, large))
}

/// The derivatives of `successes` ln p + `failures` ln(1 - p) by the logit of p.
#[inline(always)]
fn logistic_derivatives(logit: f64, successes: f64, failures: f64) -> [f64; 4] {
    let (p, q) = logistic(logit);
    let second = -(successes + failures) * p * q;
    [successes * q - failures * p, second, second * (q - p), second * (1.0 - 6.0 * p * q)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::random::{Purpose, stream};

    const ALL: [(&str, &str); 6] = [
        ("binomial", "logit"),
        ("binomial", "probit"),
        ("binomial", "cloglog"),
        ("poisson", "log"),
        ("gamma", "log"),
        ("negative_binomial", "log"),
    ];

    fn families() -> impl Iterator<Item = (&'static dyn Family, f64)> {
        let all = ALL.into_iter().map(|(family, link)| named(family, link).unwrap());
        all.map(|family| (family, if family.kind().is_binomial() { 7.0 } else { 1.0 }))
    }

    #[test]
    fn each_derivative_is_the_slope_of_the_one_before() {
        for (family, trials) in families() {
            let at = |eta: f64| {
                let rows = Responses { values: &[3.0], trials: &[trials], counts: &[2.0] };
                let mut found = Derivatives::default();
                family.expand(rows, &[eta], Dispersion::new(0.4), &mut found);
                let value = 2.0 * family.kernel_of_row(eta, 3.0, trials, Dispersion::new(0.4));
                [value, found.slopes[0], -found.curvatures[0], found.thirds[0], found.fourths[0]]
            };
            for eta in [-9.0, -2.0, 0.1, 1.2, 4.0] {
                for order in 0..4 {
                    let slope = (at(eta + 1e-4)[order] - at(eta - 1e-4)[order]) / 2e-4;
                    let error = (slope - at(eta)[order + 1]).abs() / (1.0 + slope.abs());
                    assert!(error < 1e-6, "{:?} {eta} {order}", family.kind());
                }
            }
        }
    }

    #[test]
    fn probabilities_draws_and_variances_agree() {
        let mut rng = stream(0, Purpose::Noise, 0, 0);
        for ((family, trials), dispersion) in families().flat_map(|own| [(own, 1.0), (own, 2.5)]) {
            let eta = 0.4;
            let given = Conditional { mean: family.mean_of_row(eta), trials, dispersion };
            assert!((family.link(given.mean) - eta).abs() < 1e-9);
            let step = if family.kind() == Kind::Gamma { 1e-4 } else { 1.0 };
            let density = (family.below(2.0, given) - family.below(2.0 - step, given)) / step;
            assert!((density.ln() - family.log_density(2.0, eta, trials, dispersion)).abs() < 1e-4);
            let draws: Vec<f64> = (0..40_000).map(|_| family.draw(given, &mut rng)).collect();
            let share = draws.iter().filter(|&&draw| draw <= 2.0).count() as f64 / 4e4;
            let squares: f64 = draws.iter().map(|draw| (draw - trials * given.mean).powi(2)).sum();
            assert!((share - family.below(2.0, given)).abs() < 0.01);
            assert!((squares / 4e4 / family.variance(given) - 1.0).abs() < 0.08);
        }
    }
}
