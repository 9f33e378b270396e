//! DIC, its effective number of parameters, and the log evidence, all in closed form.

use std::f64::consts::TAU;

use cdflib::special::gamma_log;

use super::law::Noise;
use super::solver::{LinearSolver, Posterior};
use super::{Gaussian, Prior};
use crate::dist::{Distribution, InverseGamma};
use crate::numeric::{add_scaled, digamma, length, triangle};
use crate::posterior::{Criteria, Solver};
use crate::stats::Group;

/// The posterior means that the deviance needs. pD is a small difference of two deviances that may
/// be huge, so its parts are kept as differences.
struct Moments {
    /// Of sigma².
    variance: f64,
    /// E[log sigma²] - log E[sigma²].
    log_gap: f64,
    /// The residual sum of squares (RSS) at the posterior mean of the coefficients.
    misfit_at_mean: f64,
    /// E[RSS / sigma²] less `misfit_at_mean` / `variance`.
    misfit_gap: f64,
}

/// The two parts of the mean RSS, where the latent variables have unit variance.
struct Misfit {
    /// The RSS at the locations.
    at_mean: f64,
    /// The trace of X'WX times the cross-products of the loadings.
    trace: f64,
}

#[derive(Clone, Copy)]
struct KnownGap {
    shape: f64,
    log_gap: f64,
}

/// Buffers for the criteria of one group after another.
pub struct CriteriaScratch {
    triangle: Vec<f64>,
    form: Vec<f64>,
    /// Groups of one size share a shape.
    known_gaps: [KnownGap; 128],
}

impl CriteriaScratch {
    pub fn new(p: usize) -> Box<Self> {
        Box::new(Self {
            triangle: vec![0.0; triangle::size(p + 1)],
            form: vec![0.0; p + 1],
            known_gaps: [KnownGap { shape: f64::NAN, log_gap: f64::NAN }; 128],
        })
    }

    /// The criteria of the `group` that `solver` has just solved, whose `posterior` is proper.
    #[inline(always)]
    pub fn criteria(
        &mut self,
        solver: &LinearSolver,
        p: usize,
        group: Group,
        posterior: &Posterior,
    ) -> Criteria {
        if group.n == 0.0 {
            return Criteria { dic: Some(0.0), pd: Some(0.0), log_evidence: Some(0.0) };
        }
        let constant = group.n * TAU.ln() - group.log_weights;
        let log_evidence = log_evidence(solver, group, posterior).map(|log| log - 0.5 * constant);
        let moments = self.moments(solver, p, group, posterior);
        if moments.variance == 0.0 || moments.variance == f64::INFINITY {
            return Criteria { log_evidence, ..Criteria::default() };
        }
        let deviance_at_mean =
            constant + group.n * moments.variance.ln() + moments.misfit_at_mean / moments.variance;
        let pd = group.n * moments.log_gap + moments.misfit_gap;
        Criteria { dic: Some(deviance_at_mean + 2.0 * pd), pd: Some(pd), log_evidence }
    }

    #[inline(always)]
    fn moments(
        &mut self,
        solver: &LinearSolver,
        p: usize,
        group: Group,
        posterior: &Posterior,
    ) -> Moments {
        match &posterior.law.noise {
            Noise::Known { sigma } => {
                let Misfit { at_mean, trace } = self.misfit(solver, p, group);
                let variance = sigma * sigma;
                Moments {
                    variance,
                    log_gap: 0.0,
                    misfit_at_mean: at_mean,
                    misfit_gap: trace / variance,
                }
            }
            Noise::Conjugate(noise @ InverseGamma { shape, rate }) => {
                let Misfit { at_mean, trace } = match solver.prior() {
                    Prior::Flat => Misfit { at_mean: 2.0 * rate, trace: posterior.rank(p) as f64 },
                    _ => self.misfit(solver, p, group),
                };
                Moments {
                    variance: noise.mean().unwrap_or(f64::INFINITY),
                    log_gap: self.log_gap(*shape),
                    misfit_at_mean: at_mean,
                    misfit_gap: at_mean / rate + trace,
                }
            }
            Noise::ByGroup(noise) => {
                let Misfit { at_mean, trace } = self.misfit(solver, p, group);
                let InverseGamma { shape, rate } = noise.variance;
                Moments {
                    variance: noise.variance.mean().unwrap_or(f64::INFINITY),
                    log_gap: self.log_gap(shape),
                    misfit_at_mean: at_mean,
                    misfit_gap: (at_mean + shape * trace * noise.latent_variance()) / rate,
                }
            }
            Noise::Independent(posterior) => {
                let (misfit, misfit_at_mean) = posterior.misfits();
                let variance = posterior.noise_mean();
                Moments {
                    variance,
                    log_gap: posterior.expect(|own| (own / variance).ln()),
                    misfit_at_mean,
                    misfit_gap: misfit - misfit_at_mean / variance,
                }
            }
            Noise::Improper => unreachable!("an exact fit has no criteria"),
        }
    }

    /// [`Moments::log_gap`] of an inverse Gamma: log(shape - 1) - digamma(shape).
    #[inline(always)]
    fn log_gap(&mut self, shape: f64) -> f64 {
        let known = &mut self.known_gaps[(2.0 * shape) as usize % 128];
        if known.shape != shape {
            let log_gap = (-1.0 / shape).ln_1p() - digamma::corrections(shape).0;
            *known = KnownGap { shape, log_gap };
        }
        known.log_gap
    }

    /// The triangle's weighted rows stand for the data, so each adds to both parts.
    fn misfit(&mut self, solver: &LinearSolver, p: usize, group: Group) -> Misfit {
        let (m, forms) = (p + 1, solver.forms(p));
        self.form.fill(0.0);
        group.load(&self.form[..p], &mut self.triangle);
        let mut misfit = Misfit { at_mean: self.triangle[triangle::size(m) - 1], trace: 0.0 };
        for i in 0..p {
            let row = &self.triangle[triangle::row(m, i)];
            self.form.copy_from_slice(forms.coefficient(i));
            for j in i + 1..p {
                add_scaled(&mut self.form, row[j - i], forms.coefficient(j));
            }
            let weight = row[0];
            let residual = row[p - i] - self.form[0];
            let spread = length(&self.form[1..]);
            misfit.at_mean += weight * residual * residual;
            misfit.trace += weight * spread * spread;
        }
        misfit
    }
}

/// The log evidence without the likelihood's constant; `None` under an improper prior.
fn log_evidence(solver: &LinearSolver, group: Group, posterior: &Posterior) -> Option<f64> {
    let normaliser = |shape: f64, rate: f64| shape * rate.ln() - gamma_log(shape);
    let contraction =
        |prior: &Gaussian| -0.5 * (prior.log_determinant + solver.log_precision(group));
    Some(match (solver.prior(), &posterior.law.noise) {
        (Prior::KnownNoise { coefficients, sigma }, _) => {
            let misfit = group.n * (posterior.law.residual_variance / (sigma * sigma));
            contraction(coefficients) - group.n * sigma.ln() - 0.5 * misfit
        }
        (Prior::Conjugate { coefficients, shape, rate }, Noise::Conjugate(noise)) => {
            contraction(coefficients) + normaliser(*shape, *rate)
                - normaliser(noise.shape, noise.rate)
        }
        (Prior::KnownCoefficients { shape, rate, .. }, Noise::Conjugate(noise)) => {
            normaliser(*shape, *rate) - normaliser(noise.shape, noise.rate)
        }
        (Prior::Independent { shape, rate, .. }, Noise::Independent(noise)) => {
            normaliser(*shape, *rate) - noise.shape * (noise.unit.ln() + 1.0) + noise.log_mass
        }
        _ => return None,
    })
}
