//! The fixed effects and the noise, as a model of which the shared questions can be asked.

use faer::Mat;

use super::Multilevel;
use super::baseline::Sigma;
use super::combination::Combination;
use super::dense::LANES;
use crate::columns::Missing;
use crate::design::Layout;
use crate::dist::{Component, Distribution, InverseGamma, Marginal, QuantileCache, Summary};
use crate::models::linear::NormalLikelihood;
use crate::numeric::dot;
use crate::posterior::{
    Criteria, Detail, FormMarginal, Forms, LatentSampler, Law, Model, Solution, Solver,
};

impl<'a> Model for &'a Multilevel {
    type Law = &'a Multilevel;
    type Likelihood = NormalLikelihood;

    fn layout(&self) -> Layout {
        self.parts.products.structure.fixed
    }

    fn groups(&self) -> usize {
        1
    }

    fn observations(&self, _: usize) -> f64 {
        self.parts.products.n
    }

    fn cost(&self) -> usize {
        self.combination_cost()
    }

    fn has_unknown_noise(&self) -> bool {
        matches!(self.parts.baseline.sigma, Sigma::Unknown { .. })
    }

    fn is_spherical(&self) -> bool {
        false
    }

    fn may_have_aliases(&self) -> bool {
        self.parts.baseline.aliases.is_some()
    }

    fn solver(&self, _: Detail) -> impl Solver<Law = Self::Law> {
        *self
    }
}

impl Solver for &Multilevel {
    type Law = Self;

    fn solve(&mut self, _: usize, _: usize) -> Solution<Self> {
        let baseline = &self.parts.baseline;
        Solution { status: baseline.status, law: *self, aliases: baseline.aliases.clone() }
    }

    fn forms(&self, _: usize) -> Forms<'_> {
        self.parts.baseline.forms()
    }

    fn criteria(&mut self, _: usize, _: usize) -> Result<Criteria, Missing> {
        if self.criteria.get().is_none() {
            let found = self.find_criteria().map_err(|_| Missing::Null)?;
            self.criteria.get_or_init(|| found);
        }
        self.criteria.get().cloned().ok_or(Missing::Null)
    }
}

impl Law for &Multilevel {
    fn is_proper(&self) -> bool {
        true
    }

    fn marginal<'a>(
        &self,
        form: &[f64],
        extra: f64,
        _: &'a mut Vec<Component>,
    ) -> FormMarginal<'a> {
        let mut combination = Combination::new(self.parts.baseline.p);
        combination.form.copy_from_slice(form);
        let (mut evaluator, mut mixture) = (self.evaluator(), self.nodes.mixture());
        evaluator.evaluate(&combination);
        self.nodes.fill(&mut mixture, &evaluator, extra * self.parts.baseline.sigma.unit().powi(2));
        FormMarginal::Other(Box::new(mixture))
    }

    fn spherical_noise(&self) -> Option<f64> {
        None
    }

    fn unit_marginal(&self, _: bool) -> Option<Marginal> {
        None
    }

    fn centre_and_leverage(&self, form: &[f64]) -> (f64, f64) {
        (form[0] + dot(&form[1..], &self.latent_mean()), f64::NAN)
    }

    fn residual_variance(&self) -> f64 {
        dot(&self.nodes.weights, &self.nodes.variances) * self.parts.baseline.sigma.unit().powi(2)
    }

    fn covariance(&self, forms: Forms, out: &mut [f64]) {
        let (p, df, mean) = (forms.p, self.nodes.df, self.latent_mean());
        let stretch = if df > 2.0 { df / (df - 2.0) } else { f64::NAN };
        let mut latent = Mat::<f64>::zeros(p, p);
        for (node, (weight, variance)) in
            self.nodes.weights.iter().zip(&self.nodes.variances).enumerate()
        {
            let (own_mean, own) = self.latents_at(node);
            let gap = |i: usize| own_mean[i] - mean[i];
            latent += Mat::from_fn(p, p, |i, j| {
                weight * (stretch * variance * own[(i, j)] + gap(i) * gap(j))
            });
        }
        for (i, row) in out.chunks_exact_mut(p).enumerate() {
            let product: Vec<_> =
                (0..p).map(|j| dot(latent.col_as_slice(j), &forms.coefficient(i)[1..])).collect();
            row.iter_mut()
                .enumerate()
                .for_each(|(j, out)| *out = dot(&product, &forms.coefficient(j)[1..]));
        }
    }

    fn dispersion(&self, cache: &mut QuantileCache) -> Summary {
        let Sigma::Unknown { df, .. } = self.parts.baseline.sigma else {
            let known = self.parts.baseline.sigma.unit().powi(2).into();
            return Summary { mean: known, sd: 0.0.into(), lower: known, upper: known };
        };
        // sigma² is its node's variance times this.
        let pivot = InverseGamma { shape: 0.5 * df, rate: 0.5 * df };
        let variances: Vec<_> =
            self.cloud.particles.iter().map(|own| (2.0 * own.log_scale).exp()).collect();
        let mean = self.cloud.mean(&variances);
        let relative = self
            .cloud
            .mean(&variances.iter().map(|own| (own / mean - 1.0).powi(2)).collect::<Vec<_>>());
        let sd = |own: f64| {
            Some(mean * (own * own * (1.0 + relative) + pivot.mean()?.powi(2) * relative).sqrt())
        };
        let sigmas: Vec<_> = self.cloud.particles.iter().map(|own| own.sigma).collect();
        let [lower, upper] =
            self.cloud.quantiles(&sigmas, cache.probabilities().map(|own| own.tails.below));
        Summary {
            mean: pivot.mean().map(|own| own * mean).into(),
            sd: pivot.sd().and_then(sd).into(),
            lower: (lower * lower).into(),
            upper: (upper * upper).into(),
        }
    }

    fn sampler(&self) -> impl LatentSampler {
        self.node_sampler()
    }
}

impl Multilevel {
    /// The mean of the latent variables at a node, and their covariance relative to sigma².
    pub(super) fn latents_at(&self, node: usize) -> (Vec<f64>, Mat<f64>) {
        self.nodes.conditionals[node / LANES].latents(self.parts.baseline.p, node % LANES)
    }

    /// The posterior mean of the latent variables.
    pub(super) fn latent_mean(&self) -> Vec<f64> {
        let plan = &self.parts.plan;
        let mean_of = |slot: usize| {
            let means =
                self.nodes.conditionals.iter().flat_map(|own| own.mean[slot - plan.head.end].0);
            means.zip(&self.nodes.weights).map(|(mean, weight)| mean * weight).sum()
        };
        plan.fixed.clone().map(mean_of).collect()
    }
}
