//! Exact summaries of the coefficients, their linear combinations and the noise.

use super::Model;
use super::posterior::Noise;
use crate::columns::table::{self, NULL, Table};
use crate::dist::{Describer, Probability, Tails};
use crate::runtime::parallel;
use crate::runtime::simd::unrolled;
use crate::{Error, Result};

/// What to tell of a linear combination at a point.
#[derive(Clone, Copy)]
pub enum Question {
    Density,
    /// The probabilities below and above.
    Tails,
    /// Those, and then the mean, sd, lower and upper.
    TailsAndInterval {
        level: f64,
    },
}

impl Model<'_> {
    /// n, mean, sd, lower and upper: a row for each group and term.
    pub fn summary(&self, level: f64) -> Result<Table> {
        let (p, interval) = (self.terms(), Probability::interval(level)?);
        self.table(5, p, |groups, solver, sink| {
            let (mut describer, mut components) = (Describer::new(interval), Vec::new());
            unrolled!(p in [1 2 3 4 5] => for group in groups.map(|index| self.stats.group(index)) {
                let posterior = solver.solve(p, group);
                for term in 0..p {
                    let form = solver.forms(p).coefficient(term);
                    let [mean, sd, lower, upper] = match posterior.filler_for_term(solver.forms(p), term) {
                        Some(filler) => [filler; 4],
                        None => posterior.noise.marginal(form, 0.0, &mut components).describe(&mut describer),
                    };
                    sink.push(&[group.n, mean, sd, lower, upper]);
                }
            });
        })
    }

    /// Answers for each combination (a row of `weights`) at its entry of `points`.
    pub fn combinations(
        &self,
        weights: &[f64],
        points: &[f64],
        question: Question,
    ) -> Result<Table> {
        let p = self.terms();
        if weights.len() != points.len() * p {
            return Err(Error::Size("each combination needs a weight for every term"));
        }
        let (width, interval) = match question {
            Question::Density => (1, None),
            Question::Tails => (2, None),
            Question::TailsAndInterval { level } => (6, Some(Probability::interval(level)?)),
        };
        let tasks =
            parallel::tasks(self.stats.groups(), self.cost() + 200 * points.len(), points.len());
        table::build(width, tasks, |groups, sink| {
            let (mut solver, mut describer) = (self.solver(), interval.map(Describer::new));
            let (mut form, mut components) = (vec![0.0; p + 1], Vec::new());
            for group in groups {
                let posterior = solver.solve(p, self.stats.group(group));
                if let Some(filler) = posterior.status.filler() {
                    sink.repeat(points.len(), filler);
                    continue;
                }
                for (weights, &point) in weights.chunks_exact(p).zip(points) {
                    solver.forms(p).combine(weights, &mut form);
                    if let Some(filler) = posterior.filler_for(solver.forms(p), weights, &form) {
                        sink.push(&[filler; 6]);
                        continue;
                    }
                    let linear = posterior.noise.marginal(&form, 0.0, &mut components);
                    let distribution = linear.as_distribution();
                    if let Question::Density = question {
                        sink.push(&[distribution.map_or(NULL, |own| own.density(point))]);
                        continue;
                    }
                    let tails = distribution.map_or(Tails::new(NULL, NULL), |own| own.tails(point));
                    let [mean, sd, lower, upper] =
                        describer.as_mut().map_or([0.0; 4], |describer| linear.describe(describer));
                    sink.push(&[tails.below, tails.above, mean, sd, lower, upper]);
                }
            }
            Ok(())
        })
    }

    /// Mean, sd, lower and upper of sigma², a row for each group.
    pub fn dispersion(&self, level: f64) -> Result<Table> {
        let (p, interval) = (self.terms(), Probability::interval(level)?);
        self.table(4, 1, |groups, solver, sink| {
            let mut describer = Describer::new(interval);
            solver.skip_forms();
            unrolled!(p in [1 2 3] => for group in groups {
                let posterior = solver.solve(p, self.stats.group(group));
                sink.push(&match (posterior.status.filler(), &posterior.noise) {
                    (Some(filler), _) => [filler; 4],
                    (_, Noise::Improper) => [NULL; 4],
                    (_, Noise::Known { sigma }) => [sigma * sigma, 0.0, sigma * sigma, sigma * sigma],
                    (_, Noise::Conjugate(noise)) => describer.describe(noise),
                    (_, Noise::Independent(noise)) => match noise.as_inverse_gamma() {
                        Some(noise) => describer.describe(&noise),
                        None => {
                            let [lower, upper] = interval.map(|end| noise.noise_quantile(end));
                            [noise.noise_mean(), noise.noise_sd(), lower, upper]
                        }
                    },
                });
            });
        })
    }

    /// The covariance matrices of the coefficients, row-major, one group after another.
    pub fn covariance(&self) -> Result<Vec<f64>> {
        let p = self.terms();
        let mut table = self.table(1, p * p, |groups, solver, sink| {
            for group in groups {
                let posterior = solver.solve(p, self.stats.group(group));
                match posterior.status.filler() {
                    Some(filler) => sink.repeat(p * p, filler),
                    None => sink.extend(p * p, |_, out| {
                        let forms = solver.forms(p);
                        posterior.noise.covariance(forms, out);
                        for term in 0..p {
                            if let Some(filler) = posterior.filler_for_term(forms, term) {
                                out[term * p..][..p].fill(filler);
                                out[term..].iter_mut().step_by(p).for_each(|value| *value = filler);
                            }
                        }
                    }),
                }
            }
        })?;
        Ok(table.remove(0).into_floats())
    }
}
