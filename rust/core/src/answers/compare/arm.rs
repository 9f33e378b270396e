//! Posteriors on an axis where their densities are smooth and their tails short.

use std::sync::LazyLock;

use crate::dist::Posterior::{Exact, Tabulated};
use crate::dist::{Beta, Distribution, Marginal, Posterior, Probability, StudentT, Tails};

/// Panels hold about three standard deviations each, and the outer ones end where 1e-10 is left.
static BREAKS: LazyLock<[Probability; 5]> = LazyLock::new(|| {
    let [far, near, middle] = [1e-10, 1e-3, 0.5].map(Probability::below);
    [far, near, middle, near.flipped(), far.flipped()]
});

/// Position u stands for the logit of a Beta, the log of a Gamma, and otherwise for the score
/// (x - centre) / scale, through asinh if tails are heavy.
#[derive(Clone, Copy)]
pub struct Axis {
    pub centre: f64,
    pub scale: f64,
}

impl Axis {
    /// The axis that suits `marginal`; any other of its family can share it.
    pub fn of(marginal: &Posterior) -> Self {
        match marginal {
            Exact(Marginal::Normal(normal)) => Self { centre: normal.mean, scale: normal.sd },
            Exact(Marginal::StudentT(t)) => {
                Self { centre: t.location, scale: t.scale * t.df.sqrt().max(1.0) }
            }
            Tabulated(table) => Self { centre: table.median(), scale: table.width() },
            Exact(Marginal::Beta(_) | Marginal::Gamma(_)) => Self { centre: 0.0, scale: 1.0 },
        }
    }
}

/// A finite measure of spread.
pub fn width(marginal: &Posterior) -> f64 {
    match marginal {
        Exact(Marginal::StudentT(t)) => t.scale,
        Tabulated(table) => table.width(),
        _ => marginal.sd().unwrap_or(f64::INFINITY),
    }
}

/// One posterior on an [`Axis`].
pub struct Arm {
    /// Measured from the centre of the axis, so that a large offset costs no digits.
    pub marginal: Posterior,
    scale: f64,
    /// The constant factor of the density on the axis.
    peak: f64,
}

impl Arm {
    pub fn new(marginal: &Posterior, axis: Axis) -> Self {
        let mut marginal = marginal.clone();
        match &mut marginal {
            Exact(Marginal::Normal(normal)) => normal.mean -= axis.centre,
            Exact(Marginal::StudentT(t)) => t.location -= axis.centre,
            Tabulated(table) => table.shift(-axis.centre),
            Exact(Marginal::Beta(_) | Marginal::Gamma(_)) => {}
        }
        let peak = if let Exact(Marginal::StudentT(t)) = marginal { t.peak() } else { 1.0 };
        Self { marginal, scale: axis.scale, peak }
    }

    /// The value at position `u`, and its derivative.
    pub fn value(&self, u: f64) -> (f64, f64) {
        match self.marginal {
            Exact(Marginal::Normal(_)) | Tabulated(_) => (self.scale * u, self.scale),
            Exact(Marginal::StudentT(_)) => (self.scale * u.sinh(), self.scale * u.cosh()),
            Exact(Marginal::Beta(_)) => {
                let (x, complement) = Beta::from_logit(u);
                (x, x * complement)
            }
            Exact(Marginal::Gamma(_)) => (u.exp(), u.exp()),
        }
    }

    /// The position of value `x`; NaN or infinite outside the support.
    pub fn position(&self, x: f64) -> f64 {
        match self.marginal {
            Exact(Marginal::Normal(_)) | Tabulated(_) => x / self.scale,
            Exact(Marginal::StudentT(_)) => (x / self.scale).clamp(-1e150, 1e150).asinh(),
            Exact(Marginal::Beta(_)) => (x / (1.0 - x)).ln(),
            Exact(Marginal::Gamma(_)) => x.ln(),
        }
    }

    /// The density at value `x`.
    pub fn density(&self, x: f64) -> f64 {
        match &self.marginal {
            Exact(Marginal::StudentT(t)) => self.peak * t.kernel(x),
            other => other.density(x),
        }
    }

    /// The density of the position.
    pub fn density_on_axis(&self, u: f64) -> f64 {
        match &self.marginal {
            Exact(Marginal::Beta(beta)) => beta.logit_density(u),
            Exact(Marginal::Gamma(gamma)) => gamma.density_of_log(u + gamma.rate.ln()),
            _ => {
                let (x, slope) = self.value(u);
                self.density(x) * slope
            }
        }
    }

    /// The tails at position `u`, and the density of the position.
    pub fn at(&self, u: f64) -> (Tails, f64) {
        let local = match &self.marginal {
            Exact(Marginal::Beta(beta)) => beta.local(u),
            Exact(Marginal::Gamma(gamma)) => gamma.local(u + gamma.rate.ln()),
            other => {
                let (x, slope) = self.value(u);
                return (other.tails(x), self.density(x) * slope);
            }
        };
        (local.tails, local.density)
    }

    /// The ends of the panels that resolve this arm.
    pub fn breaks(&self) -> Option<[f64; 5]> {
        let mut breaks = [0.0; 5];
        for (end, &probability) in breaks.iter_mut().zip(&*BREAKS) {
            *end = match &self.marginal {
                Exact(Marginal::Beta(beta)) => beta.logit_quantile(probability)?,
                Exact(Marginal::Gamma(gamma)) => gamma.log_quantile(probability)? - gamma.rate.ln(),
                other => self.position(other.quantile(probability)?),
            };
        }
        Some(breaks)
    }

    /// The integral of the tail probability beyond position `u`, far out in either direction.
    /// Only a power law leaves anything there.
    pub fn remainder(&self, u: f64) -> f64 {
        let Exact(Marginal::StudentT(t @ StudentT { df, location, .. })) = self.marginal else {
            return 0.0;
        };
        let x = self.value(u).0;
        let tails = t.tails(x);
        (x - location).abs() * tails.below.min(tails.above) / (df - 1.0)
    }
}
