//! DIC, its effective number of parameters, and the log evidence, all in closed form.

use std::f64::consts::TAU;

use cdflib::special::gamma_log;

use super::posterior::{Noise, Posterior};
use super::solver::Solver;
use super::{Model, Prior};
use crate::Result;
use crate::columns::table::{NULL, Table};
use crate::dist::{Distribution, InverseGamma};
use crate::numeric::digamma::corrections;
use crate::numeric::factor;
use crate::runtime::simd::unrolled;
use crate::stats::Group;

/// The posterior means that the deviance needs. pD is a small difference of two deviances that may
/// be huge, so its parts are kept as differences.
struct Moments {
    variance: f64,
    /// E[log sigma²] - log E[sigma²].
    log_gap: f64,
    /// The RSS at the posterior mean of the coefficients.
    misfit_at_mean: f64,
    /// E[RSS / sigma²] less `misfit_at_mean` / `variance`.
    misfit_gap: f64,
}

struct Scratch {
    values: Vec<f64>,
    /// Shapes with their [`Moments::log_gap`]: groups of one size share a shape.
    log_gaps: [[f64; 2]; 128],
}

impl Scratch {
    /// log(shape - 1) - digamma(shape).
    #[inline(always)]
    fn log_gap(&mut self, shape: f64) -> f64 {
        let entry = &mut self.log_gaps[(2.0 * shape) as usize % 128];
        if entry[0] != shape {
            *entry = [shape, (-1.0 / shape).ln_1p() - corrections(shape).0];
        }
        entry[1]
    }
}

impl Model<'_> {
    /// DIC, pD and log evidence, a row for each group.
    pub fn criteria(&self) -> Result<Table> {
        let m = self.terms() + 1;
        self.table(3, 1, |groups, solver, sink| {
            let mut scratch =
                Scratch { values: vec![0.0; factor::size(m) + m], log_gaps: [[f64::NAN; 2]; 128] };
            if matches!(self.prior, Prior::Flat) {
                solver.skip_forms();
            }
            let p = m - 1;
            unrolled!(p in [1 2 3] => for group in groups.map(|index| self.stats.group(index)) {
                let posterior = solver.solve(p, group);
                sink.push(&match posterior.filler_for_noise() {
                    Some(filler) => [filler; 3],
                    None => self.criteria_of(group, &posterior, solver, &mut scratch),
                });
            });
        })
    }

    #[inline(always)]
    fn criteria_of(
        &self,
        group: Group,
        posterior: &Posterior,
        solver: &Solver,
        scratch: &mut Scratch,
    ) -> [f64; 3] {
        if group.n == 0.0 {
            return [0.0; 3];
        }
        let constant = group.n * TAU.ln() - group.log_weights;
        let evidence =
            self.log_evidence(group, posterior, solver).map_or(NULL, |log| log - 0.5 * constant);
        let moments = self.moments(group, posterior, solver, scratch);
        if moments.variance == 0.0 || moments.variance == f64::INFINITY {
            return [NULL, NULL, evidence];
        }
        let deviance_at_mean =
            constant + group.n * moments.variance.ln() + moments.misfit_at_mean / moments.variance;
        let parameters = group.n * moments.log_gap + moments.misfit_gap;
        [deviance_at_mean + 2.0 * parameters, parameters, evidence]
    }

    #[inline(always)]
    fn moments(
        &self,
        group: Group,
        posterior: &Posterior,
        solver: &Solver,
        scratch: &mut Scratch,
    ) -> Moments {
        let mut fit = || self.misfit_and_trace(group, posterior, solver, &mut scratch.values);
        match &posterior.noise {
            Noise::Known { sigma } => {
                let ((misfit_at_mean, trace), variance) = (fit(), sigma * sigma);
                Moments { variance, log_gap: 0.0, misfit_at_mean, misfit_gap: trace / variance }
            }
            Noise::Conjugate(noise @ InverseGamma { shape, rate }) => {
                let (misfit_at_mean, trace) = fit();
                Moments {
                    variance: noise.mean(),
                    log_gap: scratch.log_gap(*shape),
                    misfit_at_mean,
                    misfit_gap: misfit_at_mean / rate + trace,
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

    /// The RSS at the locations, and the trace of X'WX times the loadings' cross-products.
    fn misfit_and_trace(
        &self,
        group: Group,
        posterior: &Posterior,
        solver: &Solver,
        scratch: &mut [f64],
    ) -> (f64, f64) {
        let (p, m) = (self.terms(), self.terms() + 1);
        if let (Prior::Flat, Noise::Conjugate(noise)) = (self.prior, &posterior.noise) {
            return (2.0 * noise.rate, posterior.rank(p) as f64);
        }
        let (packed, form) = scratch.split_at_mut(factor::size(m));
        form.fill(0.0);
        group.load(&form[..p], packed);
        let forms = solver.forms(p);
        (0..p).fold((packed[factor::size(m) - 1], 0.0), |(misfit, trace), i| {
            let row = &packed[factor::row(m, i)];
            form.copy_from_slice(forms.coefficient(i));
            (i + 1..p)
                .for_each(|j| crate::numeric::add_scaled(form, row[j - i], forms.coefficient(j)));
            let (residual, spread) = (row[p - i] - form[0], crate::numeric::length(&form[1..]));
            (misfit + row[0] * residual * residual, trace + row[0] * spread * spread)
        })
    }

    /// The log evidence without the likelihood's constant; `None` under an improper prior.
    fn log_evidence(&self, group: Group, posterior: &Posterior, solver: &Solver) -> Option<f64> {
        let normaliser = |shape: f64, rate: f64| shape * rate.ln() - gamma_log(shape);
        let contraction =
            |prior: &super::Gaussian| -0.5 * (prior.log_determinant + solver.log_precision(group));
        Some(match (self.prior, &posterior.noise) {
            (Prior::KnownNoise { coefficients, sigma }, _) => {
                let misfit = group.n * (posterior.residual_variance / (sigma * sigma));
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
}
