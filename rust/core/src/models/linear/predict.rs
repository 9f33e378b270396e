//! Answers for new rows, each from its own group's posterior.

use std::ops::Range;

use super::new_rows::{NewBlock, NewRows, Row};
use super::posterior::{Forms, Noise, Posterior, Status};
use super::sparse_forms::SparseForms;
use super::{Model, Prior};
use crate::Result;
use crate::columns::table::{self, NULL, Sink, Table, is_null};
use crate::design::Block;
use crate::dist::{Component, Describer, Probability};
use crate::numeric::SAFE_SQUARES;
use crate::runtime::simd::{self, prefetch, unrolled};
use crate::runtime::{memory, parallel};

/// How many rows ahead a group's posterior is fetched.
const LOOKAHEAD: usize = 8;

#[derive(Clone, Copy)]
pub enum Prediction {
    /// Mean, sd, lower and upper of the expected response, or if `is_noisy` of a new observation.
    Interval { level: f64, is_noisy: bool },
    /// The residual, the fitted value, the standardised residual, the leverage and Cook's distance.
    Influence,
    /// The residual alone.
    Residual,
}

/// Every group's posterior, kept because rows come in any order.
struct Posteriors {
    /// Each with the description of one factor, if intervals are wanted and are multiples of that.
    posteriors: Vec<(Posterior, Option<[f64; 4]>)>,
    forms: Vec<f64>,
}

impl Model<'_> {
    fn solve_all(&self, interval: Option<[Probability; 2]>) -> Result<Posteriors> {
        let (p, groups, grain) = (self.terms(), self.stats.groups(), parallel::grain(self.cost()));
        memory::require(groups, Forms::size(p), || format!("{groups} groups of {p} terms"))?;
        let mut forms = vec![0.0; groups * Forms::size(p)];
        let tasks =
            forms.chunks_mut(grain * Forms::size(p)).zip(parallel::pieces(0..groups, grain));
        let solve_some = |(forms, groups): (&mut [f64], Range<usize>)| {
            let (mut solver, mut describer) = (self.solver(), interval.map(Describer::new));
            let solve = |(out, group): (&mut [f64], usize)| {
                let posterior = solver.solve(p, self.stats.group(group));
                out.copy_from_slice(solver.forms(p).values);
                let is_scalable = !matches!(posterior.noise, Noise::Independent(_));
                let unit = describer.as_mut().filter(|_| is_scalable).map(|describer| {
                    posterior.noise.marginal(&[0.0, 1.0], 0.0, &mut Vec::new()).describe(describer)
                });
                (posterior, unit.filter(|unit| unit.iter().all(|value| value.is_finite())))
            };
            Ok(forms.chunks_exact_mut(Forms::size(p)).zip(groups).map(solve).collect::<Vec<_>>())
        };
        let pieces = parallel::map(tasks.collect(), solve_some)?;
        Ok(Posteriors { posteriors: pieces.into_iter().flatten().collect(), forms })
    }

    /// One row of answers for each new row.
    pub fn predict(&self, rows: &NewRows, prediction: Prediction) -> Result<Table> {
        rows.check(self)?;
        let (width, interval) = match prediction {
            Prediction::Interval { level, .. } => (4, Some(Probability::interval(level)?)),
            Prediction::Influence => (5, None),
            Prediction::Residual => (1, None),
        };
        let (p, solved) = (self.terms(), self.solve_all(interval)?);
        let is_mixture = matches!(self.prior, Prior::Independent { .. });
        let sparse = match is_mixture {
            true => None,
            false => SparseForms::new(&solved.forms, &rows.rows.design, width > 1)?,
        };
        let dense = rows.groups.is_none() && rows.rows.design.is_dense();
        let plain = rows.rows.design.entries().pow(2) / 4 + if dense { width } else { 10 };
        let cost = if is_mixture { 5000 } else { plain };
        let ahead = rows.groups.filter(|_| size_of_val(&solved.forms[..]) > simd::CACHE_BYTES);
        table::build(width, parallel::tasks(rows.rows.design.rows(), cost, 1), |range, sink| {
            let mut predictor = Predictor {
                solved: &solved,
                sparse: sparse.as_ref(),
                prediction,
                ahead: ahead.unwrap_or_default(),
                describer: interval.map(Describer::new),
                components: Vec::new(),
                centres: [0.0; Block::ROWS],
                squares: [0.0; Block::ROWS],
                scratch: vec![0.0; (p + 1) * if dense { Block::ROWS } else { 1 }],
            };
            simd::dispatch(
                #[inline(always)]
                || predictor.run(p, rows, range, dense, sink),
            )
        })
    }
}

/// The mean, sd, lower and upper of a marginal, from those of one factor.
#[inline(always)]
fn stretched([mean, sd, lower, upper]: [f64; 4], centre: f64, spread: f64) -> [f64; 4] {
    [spread * mean + centre, spread * sd, spread * lower + centre, spread * upper + centre]
}

/// The row of [`Prediction::Influence`]; `variance` is that of this row's noise.
#[inline(always)]
fn influence(rank: usize, response: f64, fitted: f64, leverage: f64, variance: f64) -> [f64; 5] {
    let residual = response - fitted;
    let standardised = residual / (variance * (1.0 - leverage)).sqrt();
    let distance = standardised * standardised * leverage / (rank as f64 * (1.0 - leverage));
    [residual, fitted, standardised, leverage, distance]
}

/// `answers`, or `filler` unless that is zero. A null response nulls all but the fitted value.
#[inline(always)]
fn settled<const N: usize>(mut answers: [f64; N], filler: f64, response: f64) -> [f64; N] {
    for (index, answer) in answers.iter_mut().enumerate() {
        let own = if filler == 0.0 { *answer } else { filler };
        *answer = if is_null(response) & (index != 1) { NULL } else { own };
    }
    answers
}

/// What one task needs to answer for its rows.
struct Predictor<'a> {
    solved: &'a Posteriors,
    sparse: Option<&'a SparseForms>,
    prediction: Prediction,
    /// The rows' groups, if their posteriors are worth prefetching.
    ahead: &'a [u32],
    /// Present if intervals are wanted.
    describer: Option<Describer>,
    components: Vec<Component>,
    /// The locations of the block's rows, and the sums of squares of their loadings.
    centres: [f64; Block::ROWS],
    squares: [f64; Block::ROWS],
    scratch: Vec<f64>,
}

impl Predictor<'_> {
    #[inline(always)]
    fn run(
        &mut self,
        p: usize,
        rows: &NewRows,
        range: Range<usize>,
        dense: bool,
        sink: &mut Sink,
    ) -> Result<()> {
        rows.for_each_block(
            range,
            dense,
            #[inline(always)]
            |block| {
                if let Some(sparse) = self.sparse {
                    sparse.combine(block, &mut self.centres, &mut self.squares);
                }
                let has_columns = dense || (self.sparse.is_some() && block.groups.is_none());
                if !(has_columns && self.by_column(p, block, sink).is_some()) {
                    unrolled!(p in [1 2 3 4 5] => self.by_row(p, block, sink));
                }
            },
        )
    }

    #[inline(always)]
    fn by_row(&mut self, p: usize, block: &NewBlock, sink: &mut Sink) {
        let (Posteriors { posteriors, forms, .. }, size) = (self.solved, Forms::size(p));
        block.for_each_row(
            p,
            #[inline(always)]
            |row| {
                if let Some(&later) = self.ahead.get(row.index + LOOKAHEAD) {
                    prefetch(posteriors, later as usize);
                    for line in (0..size.min(64)).step_by(8) {
                        prefetch(forms, later as usize * size + line);
                    }
                }
                let status = posteriors[row.group].0.status;
                let filler = if row.filler == 0.0 { status.filler() } else { Some(row.filler) };
                let place = row.index - block.range.start;
                let answers = if filler.is_none() { self.answer(p, row, place) } else { [0.0; 5] };
                sink.push(&settled(answers, filler.unwrap_or(0.0), row.response));
            },
        );
    }

    /// For the row at `place` in its block.
    #[inline(always)]
    fn answer(&mut self, p: usize, row: &Row, place: usize) -> [f64; 5] {
        let (posterior, unit) = &self.solved.posteriors[row.group];
        let Posterior { noise, residual_variance, aliases, .. } = posterior;
        let forms =
            Forms { p, values: &self.solved.forms[row.group * Forms::size(p)..][..Forms::size(p)] };
        // A short form can stay in registers.
        let mut short = [0.0; 6];
        let form = short.get_mut(..p + 1).unwrap_or(&mut self.scratch[..p + 1]);
        let is_mixture = matches!(noise, Noise::Independent(_));
        let is_location = matches!(self.prediction, Prediction::Residual) && !is_mixture;
        let mut size = p + 1;
        if aliases.is_some() {
            forms.combine(row.terms, form);
            if let Some(filler) = posterior.filler_for(forms, row.terms, form) {
                return [filler; 5];
            }
        } else if self.sparse.is_some() && (is_location || !self.squares[place].is_nan()) {
            // One loading stands for them all.
            (form[0], form[1], size) = (self.centres[place], self.squares[place].sqrt(), 2);
        } else if is_location {
            forms.combine(row.terms, &mut form[..1]);
        } else {
            forms.combine(row.terms, form);
        }
        let form = &mut form[..size];
        form[0] += row.offset;
        if is_location {
            return [row.response - form[0]; 5];
        }
        let (Prediction::Interval { is_noisy, .. }, Some(describer)) =
            (self.prediction, &mut self.describer)
        else {
            let (fitted, leverage) = noise.centre_and_leverage(form);
            let variance = residual_variance / row.weight;
            let mut answers =
                influence(posterior.rank(p), row.response, fitted, row.weight * leverage, variance);
            if let Noise::Improper = noise {
                (answers[2], answers[4]) = (NULL, NULL);
            }
            return answers;
        };
        let extra = if is_noisy { 1.0 / row.weight } else { 0.0 };
        let [mean, sd, lower, upper] = match *unit {
            Some(unit) => stretched(unit, form[0], noise.spread(form, extra)),
            None => noise.marginal(form, extra, &mut self.components).describe(describer),
        };
        [mean, sd, lower, upper, 0.0]
    }

    /// [`Self::by_row`] for a block of the first group, with SIMD along the rows. It declines
    /// when the posterior or the scale needs more care.
    #[inline(always)]
    fn by_column(&mut self, p: usize, block: &NewBlock, sink: &mut Sink) -> Option<()> {
        let (Posterior { status, noise, residual_variance, .. }, unit) = &self.solved.posteriors[0];
        if *status != Status::Ok || matches!(noise, Noise::Independent(_)) {
            return None;
        }
        let (rows, is_residual) =
            (block.range.len(), matches!(self.prediction, Prediction::Residual));
        let (mut centres, squares) = (&self.centres[..rows], &mut self.squares[..rows]);
        if self.sparse.is_none() {
            let parts = &mut self.scratch[..rows * if is_residual { 1 } else { p + 1 }];
            Forms { p, values: &self.solved.forms }.combine_columns(&block.entries, parts);
            centres = &parts[..rows];
            squares.fill(0.0);
            for factor in parts[rows..].chunks_exact(rows) {
                squares.iter_mut().zip(factor).for_each(|(sum, loading)| *sum += loading * loading);
            }
        }
        let (offsets, weights) = (&block.offsets[..rows], &block.weights[..rows]);
        let (responses, fillers) = (&block.responses[..rows], &block.fillers[..rows]);
        if is_residual {
            sink.push_all(
                rows,
                #[inline(always)]
                |row| {
                    let residual = responses[row] - (centres[row] + offsets[row]);
                    settled([residual], fillers[row], responses[row])
                },
            );
            return Some(());
        }
        let (variance, mut noisy) = (noise.relative_variance(), [0.0; Block::ROWS]);
        let mut squares = &*squares;
        if let Prediction::Interval { is_noisy: true, .. } = self.prediction {
            (0..rows).for_each(|row| noisy[row] = squares[row] + variance / weights[row]);
            squares = &noisy[..rows];
        }
        let mut is_safe = true;
        for (&square, filler) in squares.iter().zip(fillers) {
            is_safe &= SAFE_SQUARES.contains(&square) | filler.is_nan();
        }
        is_safe.then_some(())?;
        if let Prediction::Interval { .. } = self.prediction {
            let unit = (*unit)?;
            sink.push_all(
                rows,
                #[inline(always)]
                |row| {
                    let answers = stretched(unit, centres[row] + offsets[row], squares[row].sqrt());
                    settled(answers, fillers[row], 0.0)
                },
            );
            return Some(());
        }
        let residual_variance = *residual_variance;
        sink.push_all(
            rows,
            #[inline(always)]
            |row| {
                let (fitted, weight) = (centres[row] + offsets[row], weights[row]);
                let (leverage, variance) =
                    (weight * squares[row] / variance, residual_variance / weight);
                let answers = influence(p, responses[row], fitted, leverage, variance);
                settled(answers, fillers[row], responses[row])
            },
        );
        Some(())
    }
}
