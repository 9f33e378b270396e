//! A GLM as the shared answers see it. Its latent variables are the coefficients themselves.

use std::sync::{Arc, Mutex, MutexGuard};

use super::density::Density;
use super::memory::Drawer;
use super::{Failure, Glm, Inquiry, Problem};
use crate::columns::Missing;
use crate::design::Layout;
use crate::dist::{Component, Distribution, Marginal, Normal, Probability, QuantileCache, Summary};
use crate::numeric::dot;
use crate::posterior::{
    Criteria, Detail, FormMarginal, Forms, LatentSampler, Law, Likelihood, Model, Solution, Solver,
    Status,
};
use crate::runtime::parallel;
use crate::runtime::random::Rng;
use crate::{Error, Result};

/// A GLM whose groups are all solved.
#[derive(Clone, Copy)]
pub struct GlmModel<'a> {
    pub(super) glm: &'a Glm,
    /// The ends of the interval that is wanted.
    pub(super) interval: [Probability; 2],
}

impl<'a> GlmModel<'a> {
    pub(super) fn new(glm: &'a Glm, level: f64) -> Result<Self> {
        Ok(Self { glm, interval: Probability::interval(level)? })
    }

    /// The Normal score as far as which quantiles must be checked.
    pub(super) fn reach(&self) -> f64 {
        self.interval[1].deviate
    }
}

impl<'a> Model for GlmModel<'a> {
    type Law = GlmLaw<'a>;
    type Likelihood = LinearPredictor;

    fn layout(&self) -> Layout {
        self.glm.whole.kept.layout()
    }

    fn groups(&self) -> usize {
        self.glm.groups()
    }

    fn observations(&self, group: usize) -> f64 {
        self.glm.observations(group)
    }

    fn cost(&self) -> usize {
        50_000
    }

    fn has_unknown_noise(&self) -> bool {
        self.glm.whole.dispersion.is_none()
    }

    fn is_spherical(&self) -> bool {
        false
    }

    fn may_have_aliases(&self) -> bool {
        false
    }

    fn prepare_draws(&self) -> Result<usize> {
        /// With more groups than this, each is one task's.
        const FEW_GROUPS: usize = 16;
        let groups = 0..self.groups().min(FEW_GROUPS);
        let costs = parallel::map(groups.collect(), |group| {
            let Ok(mut inquiry) = self.glm.inquiry(group) else { return Ok(0) };
            match inquiry.drawer() {
                Some(own) => Ok(own
                    .sampler
                    .cost(&Density { problem: &inquiry.problem, coordinates: &own.coordinates })),
                None if self.groups() == 1 => Err(Error::NoSampler),
                None => Ok(0),
            }
        })?;
        Ok(if self.groups() > FEW_GROUPS { 0 } else { costs.into_iter().max().unwrap_or_default() })
    }

    fn solver(&self, _: Detail) -> impl Solver<Law = GlmLaw<'a>> {
        let p = self.layout().terms;
        let mut forms = vec![0.0; Forms::size(p)];
        for (term, form) in forms.chunks_exact_mut(p + 1).take(p + 1).enumerate() {
            form[1 + term % p] = 1.0;
        }
        GlmSolver { model: *self, forms }
    }
}

/// The shared answers about rows are of the linear predictor. Those about responses are the GLM's own.
pub struct LinearPredictor;

impl Likelihood for LinearPredictor {
    fn residual(response: f64, fitted: f64) -> f64 {
        response - fitted
    }

    fn draw(parameters: impl Iterator<Item = (f64, f64)>, _: f64, _: &mut Rng, out: &mut [f64]) {
        out.iter_mut().zip(parameters).for_each(|(out, (predictor, _))| *out = predictor);
    }
}

struct GlmSolver<'a> {
    model: GlmModel<'a>,
    /// The identity.
    forms: Vec<f64>,
}

impl<'a> Solver for GlmSolver<'a> {
    type Law = GlmLaw<'a>;

    fn solve(&mut self, _: usize, group: usize) -> Solution<GlmLaw<'a>> {
        let inquiry = self.model.glm.inquiry(group).map(Mutex::new);
        let status = inquiry.as_ref().map_or_else(|failure| failure.status, |_| Status::Ok);
        Solution { status, law: GlmLaw { inquiry, reach: self.model.reach() }, aliases: None }
    }

    fn forms(&self, p: usize) -> Forms<'_> {
        Forms { p, values: &self.forms }
    }

    fn criteria(&mut self, _: usize, group: usize) -> std::result::Result<Criteria, Missing> {
        Ok(self.model.glm.inquiry(group).map_err(Failure::missing)?.criteria())
    }
}

impl Failure {
    /// What stands in for the answers that need a posterior.
    pub(super) fn missing(&self) -> Missing {
        self.status.missing().unwrap_or(Missing::Null)
    }
}

/// One group's posterior.
pub struct GlmLaw<'a> {
    inquiry: std::result::Result<Mutex<Inquiry<'a>>, &'a Failure>,
    reach: f64,
}

impl<'a> GlmLaw<'a> {
    fn inquiry(&self) -> Option<MutexGuard<'_, Inquiry<'a>>> {
        self.inquiry.as_ref().ok()?.lock().ok()
    }

    fn centre(&self, form: &[f64]) -> f64 {
        form[0]
            + match (self.inquiry(), &self.inquiry) {
                (Some(inquiry), _) => dot(&form[1..], &inquiry.brief.ellipsoid.centre),
                (None, Err(failure)) => dot(&form[1..], &failure.estimates),
                (None, Ok(_)) => f64::NAN,
            }
    }
}

impl Law for GlmLaw<'_> {
    fn is_proper(&self) -> bool {
        self.inquiry.is_ok()
    }

    fn marginal<'a>(&self, form: &[f64], _: f64, _: &'a mut Vec<Component>) -> FormMarginal<'a> {
        let mut used = form[1..].iter().enumerate().filter(|&(_, &weight)| weight != 0.0);
        let found = match (used.next(), used.next()) {
            (None, _) => {
                return FormMarginal::Simple(Marginal::Normal(Normal { mean: form[0], sd: 0.0 }));
            }
            (Some((term, 1.0)), None) if form[0] == 0.0 => {
                self.inquiry().and_then(|mut own| own.term(term, self.reach))
            }
            _ => self.inquiry().and_then(|mut own| {
                Some(Box::new(own.combination(&form[1..], form[0], self.reach)?) as _)
            }),
        };
        found.map_or_else(|| FormMarginal::Estimate(self.centre(form)), FormMarginal::Other)
    }

    fn spherical_noise(&self) -> Option<f64> {
        None
    }

    fn unit_marginal(&self, _: bool) -> Option<Marginal> {
        None
    }

    fn centre_and_leverage(&self, form: &[f64]) -> (f64, f64) {
        (self.centre(form), f64::NAN)
    }

    fn residual_variance(&self) -> f64 {
        f64::NAN
    }

    fn covariance(&self, forms: Forms, out: &mut [f64]) {
        let Some(inquiry) = self.inquiry() else { return out.fill(f64::NAN) };
        inquiry.brief.ellipsoid.write_covariance(forms.p, out);
    }

    fn dispersion(&self, cache: &mut QuantileCache) -> Summary {
        let Some(mut inquiry) = self.inquiry() else { return Summary::of_estimate(0.0) };
        let Some(noise) = &inquiry.brief.noise else {
            let known = inquiry.problem.dispersion.into();
            return Summary { mean: known, sd: 0.0.into(), lower: known, upper: known };
        };
        let log = inquiry.log_dispersion(self.reach);
        let end = |end| log.as_ref().and_then(|log| log.quantile(end)).map(f64::exp).into();
        let [lower, upper] = cache.probabilities().map(end);
        Summary { mean: noise.mean.into(), sd: noise.sd.into(), lower, upper }
    }

    fn sampler(&self) -> impl LatentSampler {
        let source = |mut inquiry: MutexGuard<'_, _>| {
            Some((Inquiry::drawer(&mut inquiry)?, inquiry.problem))
        };
        GlmSampler(self.inquiry().and_then(source))
    }
}

struct GlmSampler<'a>(Option<(Arc<Drawer>, Problem<'a>)>);

impl LatentSampler for GlmSampler<'_> {
    fn draw(&self, rng: &mut Rng, latents: &mut [f64], sigmas: &mut [f64]) {
        let Some((drawer, problem)) = &self.0 else {
            latents.fill(f64::NAN);
            return sigmas.fill(f64::NAN);
        };
        let (count, p) = (sigmas.len(), problem.rows.terms());
        let density = Density { problem, coordinates: &drawer.coordinates };
        let known = problem.dispersion.map(f64::sqrt);
        drawer.sampler.draw(&density, count, rng, |draw, points, lane| {
            for (term, coordinate) in points[..p].iter().enumerate() {
                latents[term * count + draw] = coordinate.0[lane];
            }
            sigmas[draw] = known.unwrap_or_else(|| (0.5 * points[p].0[lane]).exp());
        });
    }
}
