//! The posterior density of the spreads, with all else integrated out in closed form.

use std::collections::HashMap;
use std::sync::Arc;

use super::Progress;
use super::dense::LANES;
use super::elimination::{LevelPrior, add_dense_priors};
use super::equations::{Equations, Parts};
use super::integration::Evaluation;
use super::leading::{Leading, Tail};
use crate::numeric::lanes::LogSum;
use crate::runtime::{parallel, simd};
use crate::{Error, Result};

/// From this many nanoseconds on, an elimination is worth remembering.
pub const DEAR: usize = 50_000;

/// The most points whose leading eliminations are remembered.
const REMEMBERED: usize = 64;

/// The error in a misfit, as a share of the baseline's.
const ROUNDING: f64 = 3e-15;

/// What eliminating every variable leaves, at one value of the spreads.
#[derive(Clone, Copy)]
pub struct Eliminated {
    /// Of the posterior precision, over that of the baseline and of the effects' prior.
    pub log_determinant: f64,
    /// The least sum of squares of the rows and the priors together.
    pub misfit: f64,
}

impl Equations<'_> {
    fn finish(&self, tail: Tail, priors: &[LevelPrior]) -> [Eliminated; LANES] {
        let Tail { mut matrix, mut log_determinant } = tail;
        let is_trailing = |grouping| !self.plan.is_leading(grouping);
        log_determinant +=
            add_dense_priors(self.plan, self.levels, priors, is_trailing, &mut matrix);
        let last = matrix.size - 1;
        let mut logs = LogSum::EMPTY;
        simd::dispatch(
            #[inline(always)]
            || {
                for variable in 0..last {
                    logs.add(matrix.eliminate(variable));
                }
            },
        );
        let (log_determinant, misfit) = (log_determinant + logs.total(), matrix.entry(last, last));
        std::array::from_fn(|lane| Eliminated {
            log_determinant: log_determinant.0[lane],
            misfit: misfit.0[lane],
        })
    }

    /// At each of the `points`.
    pub fn eliminate(&self, points: &[&[f64]]) -> Result<Vec<Eliminated>> {
        let tasks = points.chunks(LANES * parallel::grain(LANES * self.cost));
        let parts = parallel::map(tasks.collect(), |points: &[&[f64]]| {
            let mut found = Vec::with_capacity(points.len());
            for batch in points.chunks(LANES) {
                let priors = LevelPrior::at(self.groupings, batch);
                found.extend(
                    &self.finish(Leading::new(*self, batch, &priors, false)?.tail, &priors)
                        [..batch.len()],
                );
            }
            Ok(found)
        })?;
        Ok(parts.concat())
    }

    /// The log posterior density at `point`, up to a constant, given what is `eliminated` there.
    pub fn evaluation(&self, mut point: &[f64], eliminated: Eliminated) -> Evaluation {
        let Eliminated { log_determinant, misfit } = eliminated;
        let mut log_density = self.sigma.log_likelihood(misfit) - 0.5 * log_determinant;
        for grouping in self.groupings {
            log_density +=
                grouping.log_prior(point.split_off(..grouping.coordinates()).unwrap_or_default());
        }
        // Rounding defeats the elimination only at absurd spreads.
        if !log_density.is_finite() {
            return Evaluation { log_density: f64::NEG_INFINITY, log_scale: 0.0 };
        }
        Evaluation { log_density, log_scale: 0.5 * self.sigma.variance(misfit).ln() }
    }
}

/// Evaluates the density. Points that differ only in the spreads of small groupings share the
/// elimination of the large ones.
pub struct Density<'a> {
    equations: Equations<'a>,
    /// For each coordinate, whether it belongs to a large grouping.
    is_leading: Vec<bool>,
    /// By the bits of those coordinates: a tail, and its lane.
    known: HashMap<Vec<u64>, (Arc<Tail>, usize)>,
    /// The highest log density so far.
    highest: f64,
    baseline_misfit: f64,
    progress: Progress<'a>,
}

impl<'a> Density<'a> {
    pub fn new(parts: &Parts, equations: Equations<'a>, progress: Progress<'a>) -> Self {
        let is_leading = parts.leading_coordinates();
        Self {
            equations,
            is_leading,
            known: HashMap::new(),
            highest: f64::NEG_INFINITY,
            baseline_misfit: parts.baseline.misfit,
            progress,
        }
    }

    /// At each row of `points`.
    pub fn evaluate(&mut self, points: &[f64]) -> Result<Vec<Evaluation>> {
        let points: Vec<_> = points.chunks_exact(self.is_leading.len()).collect();
        let can_share = self.is_leading.contains(&false)
            && self.equations.cost > DEAR
            && points.len() <= REMEMBERED;
        let mut evaluations = Vec::with_capacity(points.len());
        for points in points.chunks(self.equations.points_between_reports()) {
            let eliminated = if can_share {
                self.eliminate_sharing(points)
            } else {
                self.equations.eliminate(points)
            }?;
            for (point, own) in points.iter().zip(eliminated) {
                let evaluation = self.equations.evaluation(point, own);
                if evaluation.log_density >= self.highest {
                    self.highest = evaluation.log_density;
                    self.require_digits(own.misfit)?;
                }
                evaluations.push(evaluation);
            }
            (self.progress)(points.len())?;
        }
        Ok(evaluations)
    }

    /// Refuses a `misfit` so far below the baseline's that rounding would move the density.
    fn require_digits(&self, misfit: f64) -> Result<()> {
        let (sigma, rounding) = (self.equations.sigma, ROUNDING * self.baseline_misfit);
        let error = sigma.log_likelihood(misfit) - sigma.log_likelihood(misfit + rounding);
        if error < 0.03 {
            return Ok(());
        }
        Err(Error::Model(
            "the group effects explain the response exactly, or so nearly that its noise is lost in \
             rounding; is it constant within groups? If so, fit one row for each group"
                .into(),
        ))
    }

    fn eliminate_sharing(&mut self, points: &[&[f64]]) -> Result<Vec<Eliminated>> {
        let Self { equations, is_leading, known, .. } = self;
        let key = |point: &[f64]| -> Vec<u64> {
            point
                .iter()
                .zip(&*is_leading)
                .filter(|&(_, &leads)| leads)
                .map(|(x, _)| x.to_bits())
                .collect()
        };
        if known.len() > REMEMBERED {
            known.clear();
        }
        let mut new: Vec<_> =
            points.iter().copied().filter(|point| !known.contains_key(&key(point))).collect();
        new.sort_by_key(|point| key(point));
        new.dedup_by_key(|point| key(point));
        let tails = parallel::map(new.chunks(LANES).collect(), |batch: &[&[f64]]| {
            let priors = LevelPrior::at(equations.groupings, batch);
            Ok(Arc::new(Leading::new(*equations, batch, &priors, false)?.tail))
        })?;
        for (index, point) in new.iter().enumerate() {
            known.insert(key(point), (tails[index / LANES].clone(), index % LANES));
        }

        let finished = parallel::map(points.chunks(LANES).collect(), |batch: &[&[f64]]| {
            let mut tail = Tail::clone(&known[&key(batch[0])].0);
            for (lane, point) in batch.iter().enumerate() {
                let (source, own) = &known[&key(point)];
                tail.matrix.copy_lane(lane, &source.matrix, *own);
                tail.log_determinant.0[lane] = source.log_determinant.0[*own];
            }
            Ok(equations.finish(tail, &LevelPrior::at(equations.groupings, batch))[..batch.len()]
                .to_vec())
        })?;
        Ok(finished.concat())
    }
}
