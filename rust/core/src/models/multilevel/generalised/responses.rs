//! Answers about new rows, in levels that the fit has seen or not.

use std::ops::Range;

use super::super::{PlacedRows, UNSEEN};
use super::draws::{Source, stream};
use super::estimate::estimate;
use super::particles::{Fixed, Form, Particles, Topic};
use super::problem::Level;
use super::rows::{Observation, gathered, observations, push_fixed_parts};
use super::{Eight, Generalised};
use crate::columns::{Missing, Nullable, Table};
use crate::dist::{Distribution, Probability, Summary, Tabulated};
use crate::models::glm::RowQuestion;
use crate::models::glm::family::Conditional;
use crate::models::glm::predictive::{Predictive, response_moments};
use crate::models::glm::rows::{Group, Grouping, Placed};
use crate::numeric::lanes::{LANES, Lanes};
use crate::numeric::{elementary, hermite};
use crate::runtime::{cancel, memory, parallel};
use crate::{Error, Result};

/// While ln φ has a smaller sd, how a linear predictor depends on it does not matter.
const NARROW_DISPERSION: f64 = 0.15;

/// New rows, with a group for each value of their key and a last one for its nulls.
pub struct Sorted {
    pub placed: Placed,
    /// The level of each value.
    pub levels: Vec<u32>,
    /// One for each row that is kept.
    pub observations: Vec<Observation>,
}

impl Sorted {
    /// A kept row, unless it holds NaN or infinity.
    pub fn row(&self, place: usize) -> Option<(Group<'_>, &Observation)> {
        let (design, own) =
            (self.placed.kept.all().part(place..place + 1), &self.observations[place]);
        let is_finite = own.varying.iter().all(|own| own.is_finite());
        (is_finite && design.first_not_finite().is_none()).then_some((design, own))
    }

    /// The places of the kept rows that have a `value`.
    pub fn places(&self, value: usize) -> Range<usize> {
        let rows = self.placed.kept.group(value);
        rows.start()..rows.start() + rows.len()
    }
}

/// What the rows of one task share.
struct Asked<'a> {
    model: &'a Generalised,
    level: Level<'a>,
    question: RowQuestion,
    interval: [Probability; 2],
    dispersion: &'a DispersionRule,
}

/// φ, as the distribution of an observation needs it.
struct DispersionRule {
    mean: f64,
    /// That of ln φ, unless it is known.
    log: Option<Tabulated>,
}

impl Generalised {
    pub(super) fn sorted(&self, rows: &PlacedRows) -> Result<Sorted> {
        let (problem, specification) = (&self.problem, &self.problem.specification);
        let misfit = || Error::Size("the new rows do not fit the model");
        let ([key], [varying]) = (&rows.keys[..], &rows.varying[..]) else { return Err(misfit()) };
        let layouts = varying.iter().map(|term| term.design.layout());
        if rows.rows.design().layout() != problem.kept.layout()
            || layouts.ne(specification.grouping.terms.iter().copied())
        {
            return Err(misfit());
        }
        let values = key.levels.len();
        let ids: Vec<u32> = key.ids.iter().map(|&id| id.min(values as u32)).collect();
        let grouping = Grouping { ids: Some(&ids), ranks: None, groups: values + 1 };
        let kind = specification.family.kind();
        let placed = gathered(&rows.rows.rows, varying, grouping, kind, &specification.names)?;
        let observations = observations(&placed.kept, &specification.grouping, &problem.scales);
        Ok(Sorted { placed, levels: key.levels.to_vec(), observations })
    }

    /// The answer to a `question` for each of the `rows`.
    pub fn answer_rows(
        &self,
        rows: &PlacedRows,
        level: f64,
        question: RowQuestion,
    ) -> Result<Table> {
        const TASK_ROWS: usize = 256;
        let (interval, sorted) = (Probability::interval(level)?, self.sorted(rows)?);
        let is_unknown = self.problem.specification.dispersion.is_none();
        let log = is_unknown.then(|| self.distribution_of(&|own| own.dispersions.logs)).flatten();
        let dispersion = &DispersionRule { mean: self.mean_dispersion(), log };
        let first_tier = |topic: Topic| {
            let is_wanted = |&level: &u32| (level == UNSEEN) == (topic == Topic::Unseen);
            let topics = if sorted.levels.iter().any(is_wanted) { &[topic][..] } else { &[] };
            self.first_tiers(topics).map(|tiers| tiers.first().copied().unwrap_or_default())
        };
        let (seen, unseen) = (first_tier(Topic::Seen)?, first_tier(Topic::Unseen)?);

        // Each task finds its level's particles anew, which takes as long as so many rows.
        let mut tasks = Vec::new();
        for (value, &level) in sorted.levels.iter().enumerate() {
            let size = TASK_ROWS.max(8 * self.problem.level(level as usize).rows.len());
            tasks.extend(parallel::pieces(sorted.places(value), size).map(|own| (level, own)));
        }
        let answers = parallel::map(tasks, |(level, places): (u32, Range<usize>)| {
            let first_tier = if level == UNSEEN { unseen } else { seen };
            let level = self.problem.level(level as usize);
            Asked { model: self, level, question, interval, dispersion }
                .answers(&sorted, places, first_tier)
        })?;
        let (answers, height) = (answers.concat(), rows.rows.design().rows());
        Table::build(question.names(), parallel::tasks(height, 5, 1), |rows, sink| {
            for place in rows.map(|row| sorted.placed.place(row)) {
                let found = place.and_then(|place| answers.get(place));
                sink.push(found.copied().unwrap_or([Nullable::NULL; 4]));
            }
            Ok(())
        })
    }

    /// So many simulated responses for each of the `rows` in turn, with NaN for a row that has none.
    pub fn simulate(&self, rows: &PlacedRows, count: usize, seed: u64) -> Result<Vec<f64>> {
        let (sorted, height) = (self.sorted(rows)?, rows.rows.design().rows());
        memory::require(2 * height, count, || format!("{count} draws of {height} rows"))?;
        let (draws, family) = (self.joint_draws(count, seed)?, self.problem.specification.family);
        let of_value = |(value, &level): (usize, &u32)| {
            let mut rng = match level {
                UNSEEN => stream(seed, Source::Unseen, value),
                _ => stream(seed, Source::Seen, level as usize),
            };
            let effects =
                self.draw_effects(&self.problem.level(level as usize), &draws, &mut rng)?;
            let (mut responses, mut etas) = (Vec::new(), Vec::new());
            for place in sorted.places(value) {
                cancel::check()?;
                let Some((design, row)) = sorted.row(place) else {
                    responses.resize(responses.len() + count, f64::NAN);
                    continue;
                };
                etas.clear();
                draws.iter().for_each(|own| push_fixed_parts(design, &own.values, &mut etas));
                for (eta, effects) in etas.iter_mut().zip(&effects) {
                    *eta += Lanes::dot_shared(effects, &row.varying);
                }
                let mut rng = stream(seed, Source::Noise, place);
                responses.extend((0..count).map(|draw| {
                    let (batch, lane) = (draw / LANES, draw % LANES);
                    let dispersion = draws[batch].dispersions.inverses.0[lane].recip();
                    let mean = family.mean_of_row(etas[batch].0[lane]);
                    family.draw(
                        Conditional { mean, trials: row.response.trials, dispersion },
                        &mut rng,
                    )
                }));
            }
            Ok(responses)
        };
        let responses =
            parallel::map(sorted.levels.iter().enumerate().collect(), of_value)?.concat();
        let mut all = vec![f64::NAN; height * count];
        for (row, out) in all.chunks_exact_mut(count.max(1)).enumerate() {
            let own =
                sorted.placed.place(row).and_then(|at| responses.get(at * count..(at + 1) * count));
            own.into_iter().for_each(|own| out.copy_from_slice(own));
        }
        Ok(all)
    }
}

impl Asked<'_> {
    fn answers(
        &self,
        sorted: &Sorted,
        places: Range<usize>,
        first_tier: usize,
    ) -> Result<Vec<[Nullable; 4]>> {
        let form = |(design, row): (_, &Observation)| Form {
            fixed: Fixed::Row(design),
            varying: row.varying,
            first_tier,
        };
        let forms: Vec<Form> = places.clone().filter_map(|at| sorted.row(at)).map(form).collect();
        let links =
            self.model.distributions(&self.level, None, &forms, self.interval[1].deviate)?;
        let mut found = forms.iter().zip(links);
        let mut particles = None;
        let of_place = |place: usize| {
            cancel::check()?;
            let Some((design, row)) = sorted.row(place) else {
                return Ok([Missing::NaN.into(); 4]);
            };
            let Some((form, Some(link))) = found.next() else { return Ok([Nullable::NULL; 4]) };
            let answer = match self.question {
                RowQuestion::Link | RowQuestion::Mean | RowQuestion::Residual => {
                    return Ok(self.of_mean(&link, row));
                }
                _ if self.dispersion.log.as_ref().and_then(Tabulated::sd)
                    > Some(NARROW_DISPERSION) =>
                {
                    if particles.is_none() {
                        let tier = (first_tier + 1).max(8).min(self.model.tiers.top());
                        particles = Some(self.model.particles(&self.level, None, tier)?);
                    }
                    self.stratified(particles.as_ref().expect("they were just made"), form, row)
                }
                _ => self.predictive(&link, row),
            };
            self.of_observation(answer, &link, (design, row), form)
        };
        places.map(of_place).collect()
    }

    /// The answer about a row's linear predictor, which has the distribution `link`, or its mean.
    fn of_mean(&self, link: &Tabulated, row: &Observation) -> [Nullable; 4] {
        let family = self.model.problem.specification.family;
        let [lower, upper] = self.interval.map(|end| link.at_score(end.deviate).0);
        if self.question == RowQuestion::Link {
            return [link.mean().into(), link.sd().into(), lower.into(), upper.into()];
        }
        let (mean, sd) = response_moments(family, link);
        if self.question == RowQuestion::Mean {
            return [mean, sd, family.mean_of_row(lower), family.mean_of_row(upper)]
                .map(Into::into);
        }
        let given =
            Conditional { mean, trials: row.response.trials, dispersion: self.dispersion.mean };
        Summary::of_estimate(family.deviance_residual(row.response.value, given)).row()
    }

    /// The distribution of an observation, with φ independent of the linear predictor.
    fn predictive(&self, link: &Tabulated, row: &Observation) -> Predictive<'static> {
        let mut found =
            Predictive::new(self.model.problem.specification.family, row.response.trials);
        let Some(log) = &self.dispersion.log else {
            found.add(1.0, link, self.dispersion.mean);
            return found;
        };
        let rule = hermite::rule(if log.sd() > Some(NARROW_DISPERSION) { 7 } else { 3 });
        for (&score, &weight) in rule.nodes.iter().zip(&rule.weights) {
            found.add(weight, link, log.at_score(score).0.exp());
        }
        found
    }

    /// The same, with a distribution of the linear predictor for each stretch of φ.
    fn stratified(
        &self,
        particles: &Particles,
        form: &Form,
        row: &Observation,
    ) -> Predictive<'static> {
        /// The Normal scores at which ln φ is cut.
        const CUTS: [f64; 9] = [-1e3, -1.7, -0.9, -0.2, 0.5, 1.1, 1.7, 2.3, 1e3];
        let mut found =
            Predictive::new(self.model.problem.specification.family, row.response.trials);
        let (etas, points) = (particles.values(form), &particles.nodes.points);
        let rounds = etas.len() / points.len();
        let logs: Vec<Eight> =
            (0..etas.len()).map(|at| points[at / rounds].dispersions.logs).collect();
        let total: f64 = particles.weights.iter().map(|own| own.sum()).sum();
        let Some(log) = &self.dispersion.log else { return found };
        for cuts in CUTS.map(|score| log.at_score(score).0).windows(2) {
            let within = |(logs, weights): (&Eight, &Eight)| {
                let is_within = |lane: usize| (cuts[0]..cuts[1]).contains(&logs.0[lane]);
                Eight::from_fn(|lane| elementary::select(is_within(lane), weights.0[lane], 0.0))
            };
            let weights: Vec<Eight> = logs.iter().zip(&particles.weights).map(within).collect();
            let mass: f64 = weights.iter().map(|own| own.sum()).sum();
            if let Some(link) = estimate(&etas, &weights).filter(|_| mass > 0.0) {
                found.add(mass / total, &link, (Lanes::dot(&logs, &weights).sum() / mass).exp());
            }
        }
        found
    }

    /// The answer about an observation, which has the distribution `predictive`.
    fn of_observation(
        &self,
        predictive: Predictive,
        link: &Tabulated,
        (design, row): (Group, &Observation),
        form: &Form,
    ) -> Result<[Nullable; 4]> {
        let (problem, y, trials) = (&self.model.problem, row.response.value, row.response.trials);
        let ends = |own: &Predictive| self.interval.map(|end| Nullable::from(own.quantile(end)));
        match self.question {
            RowQuestion::LogDensity => return Ok([predictive.log_density(y).into(); 4]),
            RowQuestion::Observation => {
                let mean = trials * response_moments(problem.specification.family, link).0;
                let [lower, upper] = ends(&predictive);
                return Ok([mean.into(), predictive.moments().1.into(), lower, upper]);
            }
            _ => {}
        }
        // A row that moves its own prediction much is taken out of its level's integral instead.
        let count = row.count.min(1.0);
        let mut without = predictive.without(y, count, problem.divisor());
        if without.is_none() && !self.level.rows.is_empty() {
            let removal = (design, Observation { count: -count, ..*row });
            let reach = self.interval[1].deviate;
            let found = self.model.distributions(&self.level, Some(&removal), &[*form], reach)?;
            without = found[0].as_ref().map(|link| self.predictive(link, row));
        }
        Ok(without.map_or([Nullable::NULL; 4], |own| {
            let [lower, upper] = ends(&own);
            [own.moments().0.into(), lower, upper, own.log_density(y).into()]
        }))
    }
}
