//! Log densities that stay finite far out in a tail, where the density itself underflows.

use std::f64::consts::TAU;

use crate::dist::{Distribution, Marginal, Mixture, Normal, StudentT};
use crate::posterior::FormMarginal;

/// Remembers the peak of the last Student t, since the rows of a group share it.
pub struct LogDensity {
    df: f64,
    log_peak: f64,
}

impl LogDensity {
    pub fn new() -> Self {
        Self { df: f64::NAN, log_peak: f64::NAN }
    }

    /// `None` for an estimate with no distribution around it.
    #[inline(always)]
    pub fn at(&mut self, marginal: &FormMarginal, x: f64) -> Option<f64> {
        Some(match marginal {
            FormMarginal::Simple(Marginal::Normal(normal)) => of_normal(normal, x),
            FormMarginal::Simple(Marginal::StudentT(student)) => self.of_student(student, x),
            FormMarginal::Mixture(mixture) => of_mixture(mixture, x),
            other => other.distribution()?.density(x).ln(),
        })
    }

    #[inline(always)]
    fn of_student(&mut self, &StudentT { df, location, scale }: &StudentT, x: f64) -> f64 {
        if df != self.df {
            let log_peak = StudentT { df, location: 0.0, scale: 1.0 }.density(0.0).ln();
            *self = Self { df, log_peak };
        }
        let score = (x - location) / scale;
        self.log_peak - scale.ln() - 0.5 * (df + 1.0) * ln_1p(score * score / df)
    }
}

#[inline(always)]
fn of_normal(normal: &Normal, x: f64) -> f64 {
    let score = (x - normal.mean) / normal.sd;
    -0.5 * (TAU.ln() + score * score) - normal.sd.ln()
}

fn of_mixture(mixture: &Mixture, x: f64) -> f64 {
    let density = mixture.density(x);
    if density > 1e-290 {
        return density.ln();
    }
    let logs = || mixture.components.iter().map(|own| own.weight.ln() + of_normal(&own.normal, x));
    let largest = logs().fold(f64::MIN, f64::max);
    largest + logs().map(|log| (log - largest).exp()).sum::<f64>().ln()
}

/// log(1 + x) for x of zero or more. It is small in a large group, where five terms of its series
/// are exact to rounding and far faster.
#[inline(always)]
fn ln_1p(x: f64) -> f64 {
    if x > 1e-3 {
        x.ln_1p()
    } else {
        x * (1.0 - x * (0.5 - x * (1.0 / 3.0 - x * (0.25 - 0.2 * x))))
    }
}
