//! The same model without its group effects, whose solution sets the coordinates for the rest.
//!
//! The fixed terms are replaced by that model's latent variables, and the response by its residual.
//! Their cross-products, with the prior's, are then diagonal, however the data are scaled.

use crate::columns::Missing;
use crate::models::linear::{LinearModel, Prior};
use crate::numeric::add_scaled;
use crate::posterior::{Aliases, Detail, Forms, Law, Model, Solver, Status};
use crate::stats::Stats;
use crate::{Error, Result};

/// What is known of sigma before the group effects explain anything.
#[derive(Debug, Clone, Copy)]
pub enum Sigma {
    /// The rows are divided by this, which leaves them noise of variance one.
    Known(f64),
    /// sigma² is (`prior_squares` + the misfit) / χ²(`df`).
    Unknown { df: f64, prior_squares: f64 },
}

impl Sigma {
    /// The degrees of freedom of every t, given the spreads.
    pub fn df(self) -> f64 {
        match self {
            Self::Known(_) => f64::INFINITY,
            Self::Unknown { df, .. } => df,
        }
    }

    /// The square of the scale of those t, given the least sum of squares.
    pub fn variance(self, misfit: f64) -> f64 {
        match self {
            Self::Known(_) => 1.0,
            Self::Unknown { df, prior_squares } => (prior_squares + misfit) / df,
        }
    }

    /// What a least sum of squares adds to the log likelihood, up to a constant.
    pub fn log_likelihood(self, misfit: f64) -> f64 {
        match self {
            Self::Known(_) => -0.5 * misfit,
            Self::Unknown { df, .. } => -0.5 * df * self.variance(misfit).ln(),
        }
    }

    /// What the rows are divided by.
    pub fn unit(self) -> f64 {
        match self {
            Self::Known(sigma) => sigma,
            Self::Unknown { .. } => 1.0,
        }
    }
}

pub struct Baseline {
    pub p: usize,
    forms: Vec<f64>,
    pub status: Status,
    pub aliases: Option<Box<Aliases>>,
    pub sigma: Sigma,
    /// The least sum of squares of the rows and the prior together.
    pub misfit: f64,
    /// `None` under the flat prior.
    pub log_evidence: Option<f64>,
}

impl Baseline {
    /// From the statistics of all the rows as one group, which must have a posterior.
    pub fn new(stats: &Stats, prior: &Prior) -> Result<Self> {
        let (p, n) = (stats.layout().terms, stats.group(0).n);
        let model = LinearModel::new(stats, prior)?;
        let mut solver = model.solver(Detail::Forms);
        let solution = solver.solve(p, 0);
        if solution.missing_noise().is_some() {
            return Err(Error::Model(
                "the fixed terms fit the response exactly, which leaves nothing to vary by group"
                    .into(),
            ));
        }
        let (variance, spare) = (solution.law.residual_variance(), n - solution.rank(p) as f64);
        let (sigma, misfit) = match *prior {
            Prior::Flat => (Sigma::Unknown { df: spare, prior_squares: 0.0 }, variance * spare),
            Prior::Conjugate { shape, rate, .. } => {
                (Sigma::Unknown { df: 2.0 * shape + n, prior_squares: 2.0 * rate }, variance * n)
            }
            Prior::KnownNoise { sigma, .. } => {
                (Sigma::Known(sigma), variance * n / (sigma * sigma))
            }
            _ => {
                return Err(Error::Model(
                    "prior must be Flat, NormalGamma, or Normal with a known sigma".into(),
                ));
            }
        };
        let forms = solver.forms(p).values.to_vec();
        let criteria = model.solver(Detail::Criteria).criteria(p, 0);
        let log_evidence = criteria.ok().and_then(|own| own.log_evidence);
        Ok(Self {
            p,
            forms,
            status: solution.status,
            aliases: solution.aliases,
            sigma,
            misfit,
            log_evidence,
        })
    }

    /// The coefficients in terms of the latent variables.
    pub fn forms(&self) -> Forms<'_> {
        Forms { p: self.p, values: &self.forms }
    }

    /// Writes the `form` of the combination with a weight for each of the `terms`. If that has no
    /// estimate, it returns what its answers must be.
    #[inline(always)]
    pub fn combine(&self, terms: &[f64], form: &mut [f64]) -> Option<Missing> {
        self.forms().combine(terms, form);
        let aliases = self.aliases.as_ref()?;
        (!aliases.can_estimate(self.forms(), |term| terms[term], form)).then_some(Missing::Null)
    }

    /// Turns products with each term and the response into those with each latent variable and the
    /// residual. `form` is scratch space of the same length.
    #[inline(always)]
    pub fn convert(&self, products: &[f64], form: &mut [f64], out: &mut [f64]) {
        let p = self.p;
        self.forms().combine(&products[..p], form);
        out[..p].copy_from_slice(&form[1..]);
        out[p] = products[p] - form[0];
    }

    /// The product with the residual alone.
    #[inline(always)]
    pub fn residual(&self, products: &[f64]) -> f64 {
        let mut location = [0.0];
        self.forms().combine(&products[..self.p], &mut location);
        products[self.p] - location[0]
    }

    /// Takes sigma to be known, and to be `sigma`.
    pub fn fix_sigma(&mut self, sigma: f64) {
        Forms::scale_loadings(self.p, &mut self.forms, sigma);
        (self.sigma, self.log_evidence) = (Sigma::Known(sigma), None);
        self.misfit /= sigma * sigma;
    }

    /// Adds `weight` times the row-major cross-products of the latent variables and the residual in
    /// one group of `stats`, with `shift` added to its response.
    pub fn add_cross_products(
        &self,
        stats: &Stats,
        group: usize,
        weight: f64,
        shift: f64,
        out: &mut [f64],
    ) {
        let m = self.p + 1;
        let (mut form, mut row) = (vec![0.0; m], vec![0.0; m]);
        for original in stats.root(group).chunks_exact(m) {
            self.convert(original, &mut form, &mut row);
            row[self.p] += shift * original[0];
            for (sums, &value) in out.chunks_exact_mut(m).zip(&row) {
                add_scaled(sums, weight * value, &row);
            }
        }
    }
}
