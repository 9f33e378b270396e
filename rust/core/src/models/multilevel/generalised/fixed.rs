//! The coefficients and φ, as a model of which the shared questions can be asked.

use super::estimate::estimate;
use super::problem::Points;
use super::{Eight, Generalised};
use crate::columns::Missing;
use crate::design::Layout;
use crate::dist::{Component, Distribution, Marginal, QuantileCache, Summary, Tabulated};
use crate::models::glm::LinearPredictor;
use crate::numeric::dot;
use crate::numeric::lanes::Lanes;
use crate::posterior::{
    Criteria, Detail, FormMarginal, Forms, LatentSampler, Law, Model, Solution, Solver, Status,
};

impl Generalised {
    /// That of a function of the parameters.
    pub(super) fn distribution_of(&self, value: &dyn Fn(&Points) -> Eight) -> Option<Tabulated> {
        let whole = &self.tiers.whole;
        estimate(&whole.points.iter().map(value).collect::<Vec<_>>(), &whole.weights)
    }

    /// The mean of φ.
    pub(super) fn mean_dispersion(&self) -> f64 {
        let unknown = || self.tiers.whole.mean(|own| Eight::ONE / own.dispersions.inverses);
        self.problem.specification.dispersion.unwrap_or_else(unknown)
    }
}

impl<'a> Model for &'a Generalised {
    type Law = &'a Generalised;
    type Likelihood = LinearPredictor;

    fn layout(&self) -> Layout {
        self.problem.kept.layout()
    }

    fn groups(&self) -> usize {
        1
    }

    fn observations(&self, _: usize) -> f64 {
        self.problem.kept.all().observations()
    }

    fn cost(&self) -> usize {
        50_000
    }

    fn has_unknown_noise(&self) -> bool {
        self.problem.specification.dispersion.is_none()
    }

    fn is_spherical(&self) -> bool {
        false
    }

    fn may_have_aliases(&self) -> bool {
        false
    }

    fn prepare_draws(&self) -> crate::Result<usize> {
        Ok(self.draw_cost())
    }

    fn solver(&self, _: Detail) -> impl Solver<Law = Self::Law> {
        let p = self.problem.terms();
        let mut forms = vec![0.0; Forms::size(p)];
        for (term, form) in forms.chunks_exact_mut(p + 1).take(p + 1).enumerate() {
            form[1 + term % p] = 1.0;
        }
        FixedSolver { model: self, forms }
    }
}

struct FixedSolver<'a> {
    model: &'a Generalised,
    /// The identity: the latent variables are the coefficients themselves.
    forms: Vec<f64>,
}

impl<'a> Solver for FixedSolver<'a> {
    type Law = &'a Generalised;

    fn solve(&mut self, _: usize, _: usize) -> Solution<Self::Law> {
        Solution { status: Status::Ok, law: self.model, aliases: None }
    }

    fn forms(&self, p: usize) -> Forms<'_> {
        Forms { p, values: &self.forms }
    }

    fn criteria(&mut self, _: usize, _: usize) -> Result<Criteria, Missing> {
        self.model.assessment().map(|own| own.criteria.clone()).map_err(|_| Missing::Null)
    }
}

impl Law for &Generalised {
    fn is_proper(&self) -> bool {
        true
    }

    fn marginal<'a>(&self, form: &[f64], _: f64, _: &'a mut Vec<Component>) -> FormMarginal<'a> {
        let value =
            |own: &Points| Eight::splat(form[0]) + Lanes::dot_shared(&own.values, &form[1..]);
        match self.distribution_of(&value) {
            Some(found) => FormMarginal::Other(Box::new(found)),
            None => FormMarginal::Estimate(self.centre_and_leverage(form).0),
        }
    }

    fn spherical_noise(&self) -> Option<f64> {
        None
    }

    fn unit_marginal(&self, _: bool) -> Option<Marginal> {
        None
    }

    fn centre_and_leverage(&self, form: &[f64]) -> (f64, f64) {
        (form[0] + dot(&form[1..], &self.tiers.ellipsoid.centre), f64::NAN)
    }

    fn residual_variance(&self) -> f64 {
        f64::NAN
    }

    fn covariance(&self, forms: Forms, out: &mut [f64]) {
        let root = &self.tiers.ellipsoid.root;
        for (place, entry) in out.iter_mut().enumerate() {
            let (row, column) = (place / forms.p, place % forms.p);
            let (i, j) = (row.min(column), row.max(column));
            *entry = dot(&root.row(i)[j - i..], root.row(j));
        }
    }

    fn dispersion(&self, cache: &mut QuantileCache) -> Summary {
        if let Some(known) = self.problem.specification.dispersion.map(Into::into) {
            return Summary { mean: known, sd: 0.0.into(), lower: known, upper: known };
        }
        let plain = self.distribution_of(&|own| Eight::ONE / own.dispersions.inverses);
        let log = self.distribution_of(&|own| own.dispersions.logs);
        let end = |end| log.as_ref().and_then(|log| log.quantile(end)).map(f64::exp).into();
        let [lower, upper] = cache.probabilities().map(end);
        let sd = plain.and_then(|own| own.sd()).into();
        Summary { mean: self.mean_dispersion().into(), sd, lower, upper }
    }

    fn sampler(&self) -> impl LatentSampler {
        *self
    }
}
