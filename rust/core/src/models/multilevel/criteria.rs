//! The DIC given the group effects, its effective number of parameters, and the log evidence.

use std::f64::consts::TAU;

use super::Multilevel;
use super::baseline::Sigma;
use super::system::Weighting;
use crate::Result;
use crate::numeric::{digamma, dot};
use crate::posterior::Criteria;

/// The share by which the rows' weights are moved, to differentiate by them.
const STEP: f64 = 1e-3;

impl Multilevel {
    pub(super) fn find_criteria(&self) -> Result<Criteria> {
        let baseline = &self.parts.baseline;
        let priors: f64 = self.parts.groupings().iter().map(|own| own.log_prior_constant()).sum();
        let gain = self.cloud.log_mass + priors - baseline.sigma.log_likelihood(baseline.misfit);
        let log_evidence = baseline.log_evidence.map(|own| own + gain);
        if self.nodes.df <= 2.0 {
            return Ok(Criteria { log_evidence, ..Criteria::default() });
        }

        let (stats, n, unit) =
            (&self.parts.stats, self.parts.products.n, baseline.sigma.unit().powi(2));
        let weights = self.noise.as_ref().map_or(vec![1.0], |own| own.weights.clone());
        let of_group = |(group, weight): (usize, &f64)| {
            stats.group(group).log_weights + stats.group(group).n * weight.ln()
        };
        let constant =
            n * (TAU * unit).ln() - weights.iter().enumerate().map(of_group).sum::<f64>();
        let (stretch, log_gap) = match baseline.sigma {
            Sigma::Known(_) => (1.0, 0.0),
            Sigma::Unknown { df, .. } => (df / (df - 2.0), -digamma::corrections(0.5 * df).0),
        };
        let variance = stretch * dot(&self.nodes.weights, &self.nodes.variances);
        let squares = dot(&self.mean_residuals()?.squares, &weights) / unit;
        let deviance_at_mean = constant + n * variance.ln() + squares / variance;

        // As all rows weigh more, the misfit grows by their residual sum of squares, and the log
        // determinant by the trace of the hat matrix.
        let points: Vec<_> = self.nodes.points.chunks_exact(self.cloud.dimension).collect();
        let [lighter, heavier] = [-STEP, STEP].map(|step| {
            let system = self.parts.system(
                &weights.iter().map(|own| Weighting::by(own * (1.0 + step))).collect::<Vec<_>>(),
            );
            self.parts.equations(&system).eliminate(&points)
        });
        let mut pd = -squares / variance;
        for (node, (lighter, heavier)) in lighter?.iter().zip(heavier?).enumerate() {
            let own = self.nodes.variances[node];
            let growth = heavier.log_determinant - lighter.log_determinant
                + (heavier.misfit - lighter.misfit) / own;
            pd += self.nodes.weights[node]
                * (n * ((own / variance).ln() + log_gap) + growth / (2.0 * STEP));
        }
        Ok(Criteria { dic: Some(deviance_at_mean + 2.0 * pd), pd: Some(pd), log_evidence })
    }
}
