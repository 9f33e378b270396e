//! Answers about new rows: the linear predictor, the mean response, and observations.

use std::collections::HashMap;
use std::ops::Range;

use super::family::{Conditional, Kind};
use super::memory::{Memory, TIERS};
use super::predictive::{Predictive, response_moments};
use super::rows::{Group, Grouping, Placed};
use super::shape::Shape;
use super::{Failure, GlmModel, Inquiry, Problem};
use crate::columns::{Missing, Nullable, Table};
use crate::design::Rows;
use crate::dist::{Distribution, Probability, Summary, Tabulated};
use crate::numeric::dot;
use crate::numeric::elementary::select;
use crate::posterior::integration::{Batch, Cloud, Estimate, Moments, Source, limits, worst};
use crate::runtime::random::{self, Purpose};
use crate::runtime::{cancel, parallel};
use crate::{Error, Result};

/// What to tell of each row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowQuestion {
    /// `mean`, `sd`, `lower` and `upper` of the linear predictor.
    Link,
    /// Those of the mean response, per trial.
    Mean,
    /// Those of an observation.
    Observation,
    /// The deviance `residual` at the mean response.
    Residual,
    /// The `log_density` of the response.
    LogDensity,
    /// `mean`, `lower`, `upper` and `log_density` of a fitted row, as predicted without it.
    LeftOut,
}

impl RowQuestion {
    pub(crate) fn names(self) -> &'static [&'static str] {
        match self {
            Self::Link | Self::Mean | Self::Observation => &Summary::NAMES,
            Self::Residual => &["residual"],
            Self::LogDensity => &["log_density"],
            Self::LeftOut => &["mean", "lower", "upper", "log_density"],
        }
    }
}

/// One row.
struct Row<'a> {
    /// It alone.
    kept: Group<'a>,
    terms: &'a [f64],
    offset: f64,
    response: f64,
    trials: f64,
    count: f64,
}

impl Row<'_> {
    fn is_constant(&self) -> bool {
        self.terms.iter().all(|&term| term == 0.0)
    }
}

impl GlmModel<'_> {
    /// Sorts new `rows` into their `groups`. Errors call the responses by their `names`.
    pub(super) fn placed(
        &self,
        rows: &Rows,
        groups: Option<&[u32]>,
        names: &[String],
    ) -> Result<Placed> {
        let whole = &self.glm.whole;
        if rows.design.layout() != whole.kept.layout() {
            return Err(Error::Size("the new rows do not fit the model"));
        }
        Placed::new(
            rows,
            Grouping { ids: groups, ranks: None, groups: self.glm.groups() },
            whole.family.kind(),
            names,
        )
    }

    /// The answer for each of `rows`, from the posterior of its place in `groups`.
    pub fn answer_rows(
        &self,
        rows: &Rows,
        groups: Option<&[u32]>,
        names: &[String],
        question: RowQuestion,
    ) -> Result<Table> {
        let placed = self.placed(rows, groups, names)?;
        let kept = &placed.kept;
        let mut answers = vec![[Nullable::NULL; 4]; kept.all().len()];
        // A group is one task, unless it has many of the rows.
        let longest = answers.len().div_ceil(16 * parallel::threads()).max(64);
        let pieces: Vec<(usize, Group)> = (0..kept.groups())
            .flat_map(|group| kept.group(group).pieces(longest).map(move |rows| (group, rows)))
            .collect();
        let mut rest = &mut answers[..];
        let with_place = |(group, rows): (usize, Group<'_>)| {
            (
                group,
                rows.start()..rows.start() + rows.len(),
                rest.split_off_mut(..rows.len()).unwrap_or_default(),
            )
        };
        let tasks = pieces.into_iter().map(with_place).collect();
        parallel::map(
            tasks,
            |(group, range, out): (usize, Range<usize>, &mut [[Nullable; 4]])| {
                self.answer_group(group, kept.all().part(range), question, out)
            },
        )?;
        Table::build(question.names(), parallel::tasks(rows.design.rows(), 5, 1), |rows, sink| {
            rows.for_each(|row| {
                sink.push(placed.place(row).map_or([Nullable::NULL; 4], |place| answers[place]))
            });
            Ok(())
        })
    }

    fn answer_group(
        &self,
        group: usize,
        rows: Group,
        question: RowQuestion,
        out: &mut [[Nullable; 4]],
    ) -> Result<()> {
        const REMEMBERED_ROWS: usize = 4096;
        let mut inquiry = self.glm.inquiry(group);
        let mut values = vec![0.0; rows.terms() + 4];
        let mut remembered: HashMap<Vec<u64>, [Nullable; 4]> = HashMap::new();
        for (kept, out) in rows.pieces(1).zip(out) {
            cancel::check()?;
            let own = kept.responses();
            let others @ [offset, response, trials, count] =
                [kept.offsets()[0], own.values[0], own.trials[0], own.counts[0]];
            let (terms, rest) = values.split_at_mut(rows.terms());
            kept.write_row(0, terms);
            rest.copy_from_slice(&others);
            let key: &[u64] = bytemuck::cast_slice(&values);
            let row = Row { kept, terms: &values[..rows.terms()], offset, response, trials, count };
            *out = match (&mut inquiry, remembered.get(key)) {
                _ if kept.first_not_finite().is_some() => [Missing::NaN.into(); 4],
                (_, Some(&known)) => known,
                (Err(failure), _) => self.without_posterior(failure, &row, question),
                (Ok(inquiry), _) => {
                    inquiry.answer(&row, question, self.interval).map(Nullable::from)
                }
            };
            if remembered.len() < REMEMBERED_ROWS && rows.len() > 1 {
                remembered.insert(key.to_vec(), *out);
            }
        }
        Ok(())
    }

    /// An exact fit has its estimates.
    fn without_posterior(
        &self,
        failure: &Failure,
        row: &Row,
        question: RowQuestion,
    ) -> [Nullable; 4] {
        let (family, eta) =
            (self.glm.whole.family, row.offset + dot(row.terms, &failure.estimates));
        let given =
            Conditional { mean: family.mean_of_row(eta), trials: row.trials, dispersion: 1.0 };
        let estimate = match question {
            _ if failure.estimates.is_empty() => return [failure.missing().into(); 4],
            RowQuestion::Link => eta,
            RowQuestion::Mean | RowQuestion::Observation => given.mean,
            RowQuestion::Residual => family.deviance_residual(row.response, given),
            RowQuestion::LogDensity | RowQuestion::LeftOut => return [Nullable::NULL; 4],
        };
        Summary::of_estimate(estimate).row()
    }

    /// Simulated responses for each of `rows`, row after row, with NaN for a row that has none.
    /// `parameters` holds each group's draws in turn, each the coefficients and then √φ.
    pub fn simulate(
        &self,
        rows: &Rows,
        groups: Option<&[u32]>,
        parameters: &[f64],
        seed: u64,
        stream_ids: &[u128],
    ) -> Result<Vec<f64>> {
        let placed = self.placed(rows, groups, &[])?;
        let (all, family) = (placed.kept.all(), self.glm.whole.family);
        let p = all.terms();
        let draws = parameters.len() / ((p + 1) * stream_ids.len()).max(1);
        let tasks = parallel::tasks(rows.design.rows(), 100 + draws * (30 + p), draws);
        let table = Table::build(&["response"], tasks, |range, sink| {
            let mut terms = vec![0.0; p];
            for row in range {
                let kept = placed.place(row).map(|place| all.part(place..place + 1));
                let Some(kept) = kept.filter(|own| own.first_not_finite().is_none()) else {
                    sink.repeat(draws, f64::NAN);
                    continue;
                };
                kept.write_row(0, &mut terms);
                let group = groups.map_or(0, |ids| ids[row] as usize);
                let mut rng = random::stream(seed, Purpose::Noise, stream_ids[group], row);
                let (offset, trials) = (kept.offsets()[0], kept.responses().trials[0]);
                sink.extend(draws, |out| {
                    for (out, draw) in out
                        .iter_mut()
                        .zip(parameters[group * draws * (p + 1)..].chunks_exact(p + 1))
                    {
                        let eta = offset + dot(&terms, draw);
                        let given = Conditional {
                            mean: family.mean_of_row(eta),
                            trials,
                            dispersion: draw[p] * draw[p],
                        };
                        *out = if eta.is_nan() { f64::NAN } else { family.draw(given, &mut rng) };
                    }
                });
            }
            Ok(())
        })?;
        Ok(table.into_column().into_floats())
    }
}

/// The distribution of a row's mean response.
struct MeanResponse {
    /// Its mean and sd, if they could be had.
    moments: Option<(f64, f64)>,
    /// That of η, unless it is known.
    link: Option<Tabulated>,
}

impl Inquiry<'_> {
    fn answer(
        &mut self,
        row: &Row,
        question: RowQuestion,
        interval: [Probability; 2],
    ) -> [Option<f64>; 4] {
        let (family, reach) = (self.problem.family, interval[1].deviate);
        let ends = |link: &Option<Tabulated>| {
            interval.map(|end| {
                if row.is_constant() { Some(row.offset) } else { link.as_ref()?.quantile(end) }
            })
        };
        match question {
            RowQuestion::Link => {
                let (mean, sd) = self.brief.ellipsoid.moments_of(row.terms);
                let [lower, upper] = ends(&self.link(row, reach));
                [Some(row.offset + mean), Some(sd), lower, upper]
            }
            RowQuestion::Mean => {
                let MeanResponse { moments, link } = self.mean_response(row, Some(reach));
                let [lower, upper] = ends(&link).map(|end| Some(family.mean_of_row(end?)));
                [moments.map(|own| own.0), moments.map(|own| own.1), lower, upper]
            }
            RowQuestion::Observation => {
                let (mean, sd) = self.observation_moments(row).unzip();
                let predictive = self.predictive(row);
                let [lower, upper] = interval.map(|end| predictive.as_ref()?.quantile(end));
                [mean, sd, lower, upper]
            }
            RowQuestion::Residual => {
                let (dispersion, trials) = (self.mean_dispersion(), row.trials);
                let mean = self.mean_response(row, None).moments.map(|(mean, _)| mean);
                [mean.map(|mean| {
                    family.deviance_residual(row.response, Conditional { mean, trials, dispersion })
                }); 4]
            }
            RowQuestion::LogDensity => {
                [self.predictive(row).map(|own| own.log_density(row.response)); 4]
            }
            RowQuestion::LeftOut => self.left_out(row, interval).unwrap_or_default(),
        }
    }

    fn link(&mut self, row: &Row, reach: f64) -> Option<Tabulated> {
        if row.is_constant() { None } else { self.combination(row.terms, row.offset, reach) }
    }

    /// With a `reach`, quantiles that far out are checked on the scale of the response.
    fn mean_response(&mut self, row: &Row, reach: Option<f64>) -> MeanResponse {
        let family = self.problem.family;
        if row.is_constant() {
            return MeanResponse {
                moments: Some((family.mean_of_row(row.offset), 0.0)),
                link: None,
            };
        }
        if let Some(series) = self.series() {
            let link = self.link(row, 0.0);
            // Under the log link, a wide η has its moments from a tail that the series may get wrong.
            let is_sure = |link: &&Tabulated| {
                let sd = link.sd().unwrap_or(f64::NAN);
                let doubt = series.parts[0].expansion.greatest_skew * sd.powi(3);
                family.kind().is_binomial() || sd <= 0.5 || (sd <= 12.0 && doubt <= limits::SD)
            };
            let moments = link.as_ref().filter(is_sure).map(|link| response_moments(family, link));
            return MeanResponse { moments: moments.or_else(|| self.tilted_moments(row)), link };
        }

        let of_cloud = |cloud: &Cloud| {
            let mut values = cloud.combination(row.terms, row.offset);
            family.to_means(&mut values);
            let moments = Moments::of(&values, cloud.weights());
            ((moments.mean, moments.sd), moments.error)
        };
        let gap = |a: &(f64, f64), b: &(f64, f64)| {
            worst([(a.0 - b.0).abs() / limits::MEAN, (a.1 - b.1).abs() / limits::SD]) / a.1
        };
        // Nodes must be close enough to follow the inverse link, which is gentlest for the logit.
        let steepness = if family.kind() == Kind::Logit { 1.0 } else { 2.0 };
        let least_order = (steepness * self.brief.ellipsoid.moments_of(row.terms).1).powi(2);
        let of_grid = |grid: &Cloud| match *grid.source() {
            Source::Grid { order, .. } if order as f64 >= least_order => of_cloud(grid).0,
            _ => (f64::NAN, f64::NAN),
        };
        let moments = self.on_grids(of_grid, gap).or_else(|| {
            let is_dear = self.points(0).is_some_and(|own| own.cloud.is_from_chains());
            self.settled(if is_dear { TIERS } else { 2 }, of_cloud)
                .or_else(|| self.tilted_moments(row))
        });
        // The error of an end of η, as the share of its limit that it is on the scale of the response.
        let magnified = |(end, error): (f64, f64), link_sd: f64| match moments {
            Some((_, sd)) if sd > 1e-14 * family.mean_of_row(end) => {
                0.5 * (family.mean_of_row(end + error) - family.mean_of_row(end - error))
                    / sd
                    / limits::END
            }
            _ => error / link_sd / limits::END,
        };
        let link = reach.and_then(|reach| {
            if let Some(shape) = self.shape(row.terms, reach) {
                // Quantiles from moments are the surer, the nearer these are to the Normal's.
                let error = shape.sd
                    * (0.015 + 0.035 * shape.skew.abs() + 0.02 * shape.kurtosis.abs()).min(0.05);
                let link = Shape { mean: shape.mean + row.offset, ..shape }.tabulated()?;
                if worst(
                    [-reach, reach]
                        .map(|score| magnified((link.at_score(score).0, error), shape.sd)),
                ) <= 1.0
                {
                    return Some(link);
                }
            }
            self.settled(TIERS, |cloud| {
                let values = cloud.combination(row.terms, row.offset);
                let estimate = Estimate::of(&values, cloud.weights());
                let ends = estimate.ends(&values, cloud.weights(), reach);
                (estimate.tabulated(), worst(ends.map(|end| magnified(end, estimate.moments.sd))))
            })?
        });
        MeanResponse { moments, link }
    }

    /// The mean and sd of the mean response μ, where a remote tail rules them. The posterior times μ
    /// or μ² is that of another problem, so each moment is a ratio of two integrals.
    fn tilted_moments(&mut self, row: &Row) -> Option<(f64, f64)> {
        const ERROR_SHARE: f64 = 0.4;
        let (problem, family) = (self.problem, self.problem.family);
        let base = (*self.log_integral.get_or_insert_with(|| problem.log_integral(ERROR_SHARE)))?;
        let centre = row.offset + dot(row.terms, &self.brief.ellipsoid.centre);
        let is_flipped = family.kind().is_binomial() && family.mean_of_row(centre) > 0.5;
        let log_moment = |power: f64| {
            if family.kind().is_binomial() {
                let successes = if is_flipped { 0.0 } else { power };
                let more =
                    problem.rows.with_row(row.kept, successes, power, problem.dispersion?)?;
                return Some(
                    Problem { rows: more.all(), ..problem }.log_integral(ERROR_SHARE)? - base,
                );
            }
            let tilt: Vec<f64> = row.terms.iter().map(|term| power * term).collect();
            let (prior, log_factor) = problem.prior.tilted(&tilt);
            Some(
                Problem { prior: &prior, ..problem }.log_integral(ERROR_SHARE)?
                    + log_factor
                    + power * row.offset
                    - base,
            )
        };
        let (first, second) = (log_moment(1.0)?, log_moment(2.0)?);
        let sd = (0.5 * second).exp() * (-(2.0 * first - second).exp_m1()).sqrt();
        (sd >= 0.0).then_some((if is_flipped { -first.exp_m1() } else { first.exp() }, sd))
    }

    fn observation_moments(&mut self, row: &Row) -> Option<(f64, f64)> {
        let (mean, sd) = self.mean_response(row, None).moments?;
        let mut dispersion = self.mean_dispersion();
        if self.brief.noise.is_some() && self.series().is_none() {
            // The variance holds φμ², whose two factors are large together.
            let points = self.points(0)?;
            let mut squares = points.cloud.combination(row.terms, row.offset);
            squares.iter_mut().for_each(|own| *own = *own + *own);
            let mut products = points.cloud.coordinate(row.terms.len());
            Batch::add_scaled(&mut products, Batch::ONE, &squares);
            let [squares, products] = [squares, products].map(|mut logs| {
                super::family::exponentiate(&mut logs);
                Moments::of(&logs, points.cloud.weights()).mean
            });
            dispersion = products / squares;
        }
        let [linear, square] = self.problem.family.variance_terms(row.trials, dispersion);
        let variance =
            mean * (linear + square * mean) + (square + row.trials * row.trials) * sd * sd;
        Some((row.trials * mean, if sd.is_finite() { variance.max(0.0).sqrt() } else { sd }))
    }

    fn predictive(&mut self, row: &Row) -> Option<Predictive<'_>> {
        /// The Normal scores at which ln φ is cut into stretches.
        const CUTS: [f64; 10] =
            [f64::NEG_INFINITY, -1.9, -1.1, -0.4, 0.3, 1.0, 1.6, 2.2, 2.8, f64::INFINITY];
        let mut predictive = Predictive::new(self.problem.family, row.trials);
        let link = self.link(row, crate::posterior::integration::ORDINARY_REACH);
        if link.is_none() && !row.is_constant() {
            return None;
        }
        let mut add =
            |weight: f64, own: Option<&Tabulated>, dispersion: f64| match own.or(link.as_ref()) {
                Some(link) => predictive.add(weight, link, dispersion),
                None => predictive.add_point(weight, row.offset, dispersion),
            };
        match &self.brief.noise {
            None => add(1.0, None, self.mean_dispersion()),
            Some(noise) if self.series().is_some() => {
                let rule =
                    crate::numeric::hermite::rule(if noise.sd < 0.1 * noise.mean { 3 } else { 7 });
                for (&score, &weight) in rule.nodes.iter().zip(&rule.weights) {
                    add(weight, None, noise.log.at_score(score).0.exp());
                }
            }
            Some(noise) => {
                let points = self.points(0)?;
                let etas = points.cloud.combination(row.terms, row.offset);
                let logs = points.cloud.coordinate(row.terms.len());
                for cuts in CUTS.map(|score| noise.log.at_score(score).0).windows(2) {
                    let within = |(logs, weights): (&Batch, &Batch)| {
                        Batch::from_fn(|lane| {
                            select(
                                (cuts[0] <= logs.0[lane]) & (logs.0[lane] < cuts[1]),
                                weights.0[lane],
                                0.0,
                            )
                        })
                    };
                    let mut weights: Vec<Batch> =
                        logs.iter().zip(points.cloud.weights()).map(within).collect();
                    let share: f64 = weights.iter().map(|own| own.folded()).sum();
                    if share > 0.0 {
                        weights.iter_mut().for_each(|own| *own = *own * Batch::splat(1.0 / share));
                        let own = Estimate::of(&etas, &weights);
                        let own = own
                            .tabulated()
                            .filter(|_| own.quantiles.iter().all(|own| own.is_finite()));
                        add(
                            share,
                            own.as_ref().filter(|_| link.is_some()),
                            Moments::of(&logs, &weights).mean.exp(),
                        );
                    }
                }
            }
        }
        Some(predictive)
    }

    /// Reweights the row's own prediction if leaving it out changes little, and else fits again.
    fn left_out(&mut self, row: &Row, interval: [Probability; 2]) -> Option<[Option<f64>; 4]> {
        let (problem, count) = (self.problem, row.count.min(1.0));
        let divisor =
            problem.dispersion.filter(|_| !problem.family.kind().has_dispersion()).unwrap_or(1.0);
        let answers = |mean: Option<f64>, own: &Predictive| {
            [
                mean,
                own.quantile(interval[0]),
                own.quantile(interval[1]),
                Some(own.log_density(row.response)),
            ]
        };
        let is_narrow = problem.family.kind().is_binomial()
            || self.brief.ellipsoid.moments_of(row.terms).1 < 1.0;
        if is_narrow && let Some(own) = self.predictive(row)?.without(row.response, count, divisor)
        {
            return Some(answers(Some(own.moments().0), &own));
        }
        let fewer = problem.rows.with_row(row.kept, row.response, row.trials, -count)?;
        let (problem, memory) = (Problem { rows: fewer.all(), ..problem }, Memory::new(0));
        memory.slot(0).solve(&problem).ok()?;
        let mut inquiry = Inquiry::new(problem, memory.slot(0), memory.slot(0).brief().ok()?);
        let mean = inquiry.mean_response(row, None).moments.map(|(mean, _)| row.trials * mean);
        Some(answers(mean, &inquiry.predictive(row)?))
    }
}
