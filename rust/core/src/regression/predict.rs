//! Answers for new rows, each from its own group's posterior.

use std::ops::Range;

use super::new_rows::{NewBlock, NewRows, Row};
use super::posterior::{Forms, Noise, Posterior, Status};
use super::{Model, Prior};
use crate::dist::{Component, Describer, Probability};
use crate::linalg::SAFE_SQUARES;
use crate::simd::{self, prefetch, unrolled};
use crate::stats::Block;
use crate::table::{self, Sink, Table};
use crate::{Result, parallel};

/// How many rows ahead a group's posterior is fetched.
const LOOKAHEAD: usize = 8;

#[derive(Clone, Copy)]
pub enum Prediction {
    /// Mean, sd, lower and upper of the expected response.
    Mean { level: f64 },
    /// The same of a new observation.
    Observation { level: f64 },
    /// The fitted value, the leverage, and the variance by which the residual is standardised.
    Influence,
    /// The fitted value alone.
    Fitted,
}

/// Every group's posterior, kept because rows come in any order.
struct Posteriors {
    /// Each with the description of one factor, if all its marginals are multiples of that.
    posteriors: Vec<(Posterior, Option<[f64; 4]>)>,
    forms: Vec<f64>,
}

impl Model<'_> {
    fn solve_all(&self, interval: [Probability; 2]) -> Result<Posteriors> {
        let (p, groups, grain) = (self.terms(), self.stats.groups(), parallel::grain(self.cost()));
        let mut forms = vec![0.0; groups * Forms::size(p)];
        let tasks =
            forms.chunks_mut(grain * Forms::size(p)).zip(parallel::pieces(0..groups, grain));
        let pieces =
            parallel::map(tasks.collect(), |(forms, groups): (&mut [f64], Range<usize>)| {
                let (mut solver, mut describer) = (self.solver(), Describer::new(interval));
                let solve = |(out, group): (&mut [f64], usize)| {
                    let posterior = solver.solve(p, self.stats.group(group));
                    out.copy_from_slice(solver.forms(p).values);
                    let is_scalable = !matches!(posterior.noise, Noise::Independent(_));
                    let unit = is_scalable.then(|| {
                        posterior
                            .noise
                            .marginal(&[0.0, 1.0], 0.0, &mut Vec::new())
                            .describe(&mut describer)
                    });
                    (posterior, unit.filter(|unit| unit.iter().all(|value| value.is_finite())))
                };
                Ok(forms
                    .chunks_exact_mut(Forms::size(p))
                    .zip(groups)
                    .map(solve)
                    .collect::<Vec<_>>())
            })?;
        Ok(Posteriors { posteriors: pieces.into_iter().flatten().collect(), forms })
    }

    /// One row of answers for each new row.
    pub fn predict(&self, rows: &NewRows, prediction: Prediction) -> Result<Table> {
        rows.check(self)?;
        let (width, level) = match prediction {
            Prediction::Mean { level } | Prediction::Observation { level } => (4, level),
            Prediction::Influence => (3, 0.5),
            Prediction::Fitted => (1, 0.5),
        };
        let interval = Probability::interval(level)?;
        let (p, solved) = (self.terms(), self.solve_all(interval)?);
        let cost =
            if matches!(self.prior, Prior::Independent { .. }) { 5000 } else { 10 + p * p / 8 };
        let dense = rows.groups.is_none() && p <= 5 * rows.design.entries();
        let ahead = rows.groups.filter(|_| size_of_val(&solved.forms[..]) > simd::CACHE_BYTES);
        table::build(width, table::tasks(rows.design.rows(), cost, 1), |range, sink| {
            let mut predictor = Predictor {
                solved: &solved,
                prediction,
                describer: Describer::new(interval),
                components: Vec::new(),
                scratch: vec![0.0; (p + 1) * if dense { Block::ROWS } else { 1 }],
            };
            simd::dispatch(
                #[inline(always)]
                || {
                    rows.for_each_block(range, dense, #[inline(always)] |block| {
                    if !(dense && predictor.by_column(p, block, sink)) {
                        unrolled!(p in [1 2 3 4 5] => predictor.by_row(p, block, ahead.unwrap_or_default(), sink));
                    }
                })
                },
            )
        })
    }
}

/// One of the mean, sd, lower and upper of a marginal, from that of one factor.
#[inline(always)]
fn stretched(unit: [f64; 4], which: usize, centre: f64, spread: f64) -> f64 {
    spread * unit[which] + if which == 1 { 0.0 } else { centre }
}

/// What one task needs to answer for its rows.
struct Predictor<'a> {
    solved: &'a Posteriors,
    prediction: Prediction,
    describer: Describer,
    components: Vec<Component>,
    scratch: Vec<f64>,
}

impl Predictor<'_> {
    #[inline(always)]
    fn answer(&mut self, p: usize, row: &Row) -> [f64; 4] {
        let (Posterior { status, noise, residual_variance }, unit) =
            &self.solved.posteriors[row.group];
        if let Some(filler) = status.filler() {
            return [filler; 4];
        }
        let forms =
            Forms { p, values: &self.solved.forms[row.group * Forms::size(p)..][..Forms::size(p)] };
        let form = &mut self.scratch[..=p];
        if matches!(self.prediction, Prediction::Fitted) && !matches!(noise, Noise::Independent(_))
        {
            forms.combine(row.terms, &mut form[..1]);
            return [form[0] + row.offset; 4];
        }
        forms.combine(row.terms, form);
        form[0] += row.offset;
        let extra = match self.prediction {
            Prediction::Mean { .. } => 0.0,
            Prediction::Observation { .. } => 1.0 / row.weight,
            Prediction::Influence | Prediction::Fitted => {
                let (fitted, leverage) = noise.centre_and_leverage(form);
                return [fitted, row.weight * leverage, residual_variance / row.weight, 0.0];
            }
        };
        let spread = noise.spread(form, extra);
        match *unit {
            Some(unit) => std::array::from_fn(|which| stretched(unit, which, form[0], spread)),
            None => noise.marginal(form, extra, &mut self.components).describe(&mut self.describer),
        }
    }

    /// `ahead` holds the rows' groups if their posteriors are worth prefetching.
    #[inline(always)]
    fn by_row(&mut self, p: usize, block: &NewBlock, ahead: &[u32], sink: &mut Sink) {
        let (Posteriors { posteriors, forms }, size) = (self.solved, Forms::size(p));
        block.for_each_row(
            p,
            #[inline(always)]
            |row| match row {
                Err(filler) => sink.push(&[filler; 4]),
                Ok(row) => {
                    if let Some(&later) = ahead.get(row.index + LOOKAHEAD) {
                        prefetch(posteriors, later as usize);
                        for line in (0..size.min(64)).step_by(8) {
                            prefetch(forms, later as usize * size + line);
                        }
                    }
                    sink.push(&self.answer(p, &row));
                }
            },
        );
    }

    /// The same for a dense block of the first group, with SIMD along the rows. It declines, and
    /// gives `false`, when the posterior or the scale needs the care that [`Self::by_row`] takes.
    #[inline(always)]
    fn by_column(&mut self, p: usize, block: &NewBlock, sink: &mut Sink) -> bool {
        let (Posterior { status: Status::Proper, noise, residual_variance }, Some(unit)) =
            &self.solved.posteriors[0]
        else {
            return false;
        };
        let (rows, is_fitted) = (block.range.len(), matches!(self.prediction, Prediction::Fitted));
        let parts = &mut self.scratch[..rows * if is_fitted { 1 } else { p + 1 }];
        Forms { p, values: &self.solved.forms }.combine_columns(&block.entries, parts);
        let (centres, loadings) = parts.split_at(rows);
        let (variance, mut squares) = (noise.relative_variance(), [0.0; Block::ROWS]);
        let (squares, weights, fillers) =
            (&mut squares[..rows], &block.weights[..rows], &block.fillers[..rows]);
        if let Prediction::Observation { .. } = self.prediction {
            crate::column::convert(weights, squares, |weight| variance / weight);
        }
        for factor in loadings.chunks_exact(rows) {
            squares.iter_mut().zip(factor).for_each(|(sum, loading)| *sum += loading * loading);
        }
        let mut is_safe = true;
        for (square, filler) in squares.iter().zip(fillers) {
            is_safe &= is_fitted | SAFE_SQUARES.contains(square) | filler.is_nan();
        }
        if !is_safe {
            return false;
        }
        let is_interval =
            matches!(self.prediction, Prediction::Mean { .. } | Prediction::Observation { .. });
        if is_interval {
            squares.iter_mut().for_each(|square| *square = square.sqrt());
        }
        sink.extend(
            rows,
            #[inline(always)]
            |which, out| {
                let (out, offsets) = (&mut out[..rows], &block.offsets[..rows]);
                for row in 0..rows {
                    let centre = centres[row] + offsets[row];
                    let value = match which {
                        _ if is_interval => stretched(*unit, which, centre, squares[row]),
                        0 => centre,
                        1 => weights[row] * squares[row] / variance,
                        _ => residual_variance / weights[row],
                    };
                    out[row] = if fillers[row] == 0.0 { value } else { fillers[row] };
                }
            },
        );
        true
    }
}
