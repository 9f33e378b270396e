//! How well the model fits a group: DIC, evidence and Pearson's dispersion.

use super::brief::Series;
use super::density::{Coordinates, Density};
use super::family::{Conditional, Dispersion, Dispersions};
use super::profile::Tally;
use super::rows::BLOCK;
use super::{GlmModel, Inquiry, Problem};
use crate::Result;
use crate::columns::{Nullable, OutputColumn, Table};
use crate::posterior::Criteria;
use crate::posterior::integration::{Batch, Cloud, LogDensity, Moments, POINTS, limits};
use crate::runtime::parallel;

impl Problem<'_> {
    /// The part of the log-likelihood that depends on no parameter.
    pub fn constant(&self) -> f64 {
        let of_block = |block: super::rows::Group| {
            let own = block.responses();
            let of_row = |row: usize| {
                own.counts[row] * self.family.constant(own.values[row], own.trials[row])
            };
            (0..block.len()).map(of_row).sum::<f64>()
        };
        self.rows.pieces(BLOCK).map(of_block).sum()
    }

    /// The rest of it, at a batch of coefficients.
    fn log_likelihoods(&self, points: &[Batch], dispersions: &Dispersions, tally: &Tally) -> Batch {
        self.kernels_at(points, dispersions, None)
            + self.family.dispersion_terms(tally, dispersions)
    }

    /// The posterior mean of that.
    fn mean_log_likelihood(&self, series: &Series, tally: &Tally) -> f64 {
        let mut mean = 0.0;
        for parts in series.parts.chunks(POINTS) {
            let part = |lane: usize| &parts[lane % parts.len()];
            let coefficient =
                |term: usize| Batch::from_fn(|lane| part(lane).expansion.ellipsoid.centre[term]);
            let points: Vec<Batch> = (0..self.rows.terms()).map(coefficient).collect();
            let dispersions =
                Dispersions::from_logs(Batch::from_fn(|lane| part(lane).dispersion.log));
            let values = self.log_likelihoods(&points, &dispersions, tally).0;
            mean += parts
                .iter()
                .zip(values)
                .map(|(own, value)| own.weight * (value - 0.5 * own.expansion.pd))
                .sum::<f64>();
        }
        mean
    }
}

impl Inquiry<'_> {
    /// The mean of φ.
    pub fn mean_dispersion(&self) -> f64 {
        self.brief
            .noise
            .as_ref()
            .map(|noise| noise.mean)
            .or(self.problem.dispersion)
            .unwrap_or(f64::NAN)
    }

    /// The group's criteria. A quasi-likelihood is no distribution, so it has no evidence.
    pub fn criteria(&mut self) -> Criteria {
        let (problem, p) = (self.problem, self.problem.rows.terms());
        let (tally, dispersion) = (problem.tally(), Dispersion::new(self.mean_dispersion()));
        let means: Vec<Batch> =
            self.brief.ellipsoid.centre.iter().map(|&own| Batch::splat(own)).collect();
        let at_means =
            problem.log_likelihoods(&means, &Dispersions::splat(dispersion), &tally).0[0];
        let of_cloud = |cloud: &Cloud| {
            let values = cloud.map(problem.batch_cost(), |points| {
                let dispersions = points
                    .get(p)
                    .map_or(Dispersions::splat(dispersion), |&logs| Dispersions::from_logs(logs));
                problem.log_likelihoods(points, &dispersions, &tally)
            });
            values.map_or(f64::NAN, |values| Moments::of(&values, cloud.weights()).mean)
        };
        let mean = match self.series() {
            Some(series) => Some(problem.mean_log_likelihood(series, &tally)),
            None => {
                self.on_grids(of_cloud, |a, b| (a - b).abs() / limits::LOG_EVIDENCE).or_else(|| {
                    let points = self.points(0)?;
                    let Coordinates::Folded(..) = points.coordinates else {
                        return Some(of_cloud(&points.cloud));
                    };
                    // The folded rows are in the density, so its rise from the means is the likelihood's.
                    let density = Density { problem: &problem, coordinates: &points.coordinates };
                    let at = |points: &[Batch]| {
                        density.evaluate(points, None) - problem.prior_at(points, None)
                    };
                    let values = points.cloud.map(density.cost(), at)?;
                    Some(
                        at_means + Moments::of(&values, points.cloud.weights()).mean
                            - at(&means).0[0],
                    )
                })
            }
        };
        let divisor =
            problem.dispersion.filter(|_| !problem.family.kind().has_dispersion()).unwrap_or(1.0);
        let constant = problem.constant() / divisor;
        let pd = mean.map(|mean| 2.0 * (at_means - mean));
        let known_term =
            problem.dispersion.map_or(0.0, |_| problem.dispersion_term(&tally, dispersion));
        let log_integral = (divisor == 1.0).then(|| self.ordinary_log_integral()).flatten();
        Criteria {
            dic: pd.map(|pd| 2.0 * (pd - at_means - constant)),
            pd,
            log_evidence: log_integral.map(|own| own + known_term + constant),
        }
    }

    fn ordinary_log_integral(&mut self) -> Option<f64> {
        if let Some(series) = self.series() {
            return series.log_integral.or_else(|| self.problem.log_integral(1.0));
        }
        let points = self.points(0)?;
        points
            .cloud
            .log_integral(&Density { problem: &self.problem, coordinates: &points.coordinates })
    }

    /// The sum of the squared Pearson residuals at the mean coefficients, over n - p.
    fn pearson_dispersion(&self) -> Option<f64> {
        let Problem { rows, family, .. } = self.problem;
        let (mut buffer, mut squares) = ([0.0; BLOCK], 0.0);
        for block in rows.pieces(BLOCK) {
            let own = block.responses();
            for (row, &eta) in
                block.predictors(&self.brief.ellipsoid.centre, &mut buffer).iter().enumerate()
            {
                let given = Conditional {
                    mean: family.mean_of_row(eta),
                    trials: own.trials[row],
                    dispersion: 1.0,
                };
                let residual = own.values[row] - given.trials * given.mean;
                if residual != 0.0 {
                    squares += own.counts[row] * residual * residual / family.variance(given);
                }
            }
        }
        let freedom = rows.observations() - rows.terms() as f64;
        (freedom > 0.0).then(|| squares / freedom)
    }
}

impl GlmModel<'_> {
    /// How many times the family's variance each group's rows show, with φ = 1.
    pub fn pearson_dispersions(&self) -> Result<OutputColumn> {
        let glm = self.glm;
        let cost = 50 + 20 * glm.whole.kept.all().len() / glm.whole.kept.groups().max(1);
        let table = Table::build(
            &["pearson_dispersion"],
            parallel::tasks(glm.groups(), cost, 1),
            |groups, sink| {
                for group in groups {
                    let found = glm.inquiry(group).map(|own| own.pearson_dispersion());
                    sink.push([
                        found.map_or_else(|failure| failure.missing().into(), Nullable::from)
                    ]);
                }
                Ok(())
            },
        )?;
        Ok(table.into_column())
    }
}
