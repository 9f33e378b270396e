//! Predictions for a block of rows of the first group, with SIMD along the rows.

use super::{Influence, Prediction, Predictor, SolvedGroup, settled};
use crate::columns::{Nullable, Sink};
use crate::design::Block;
use crate::design::NewBlock;
use crate::numeric::SAFE_SQUARES;
use crate::posterior::{Forms, Law, Likelihood, Model, Status};

impl<M: Model> Predictor<'_, M> {
    /// Writes what `by_row` would, or declines when the posterior or the scale needs more care.
    #[inline(always)]
    pub(super) fn by_column(&mut self, p: usize, block: &NewBlock, sink: &mut Sink) -> Option<()> {
        let SolvedGroup { solution, unit } = &self.solved.groups[0];
        let noise = solution.law.spherical_noise().filter(|_| solution.status == Status::Ok)?;
        let rows = block.range.len();
        let is_residual = matches!(self.prediction, Prediction::Residual);
        let (mut centres, squares) = (&self.centres[..rows], &mut self.squares[..rows]);
        if self.sparse.is_none() {
            let parts = &mut self.scratch[..rows * if is_residual { 1 } else { p + 1 }];
            Forms { p, values: &self.solved.forms }.combine_columns(&block.entries, parts);
            centres = &parts[..rows];
            squares.fill(0.0);
            for loadings in parts[rows..].chunks_exact(rows) {
                squares.iter_mut().zip(loadings).for_each(|(sum, own)| *sum += own * own);
            }
        }
        let (offsets, precisions) = (&block.offsets[..rows], &block.precisions[..rows]);
        let (responses, marks) = (&block.responses[..rows], &block.marks[..rows]);
        if is_residual {
            sink.push_all(
                rows,
                #[inline(always)]
                |row| {
                    let fitted = centres[row] + offsets[row];
                    let residual = responses[row].map(|own| M::Likelihood::residual(own, fitted));
                    settled([residual], marks[row], responses[row])
                },
            );
            return Some(());
        }

        let mut with_noise = [0.0; Block::ROWS];
        let mut squares = &*squares;
        if let Prediction::Interval { is_noisy: true, .. } = self.prediction {
            (0..rows).for_each(|row| with_noise[row] = squares[row] + noise / precisions[row]);
            squares = &with_noise[..rows];
        }
        let mut is_safe = true;
        for (square, mark) in squares.iter().zip(marks) {
            is_safe &= SAFE_SQUARES.contains(square) | !mark.is_finite();
        }
        is_safe.then_some(())?;
        if let Prediction::Interval { .. } = self.prediction {
            let unit = (*unit)?;
            sink.push_all(
                rows,
                #[inline(always)]
                |row| {
                    let summary = unit.stretched(centres[row] + offsets[row], squares[row].sqrt());
                    settled(summary.row(), marks[row], Nullable::default())
                },
            );
            return Some(());
        }
        let residual_variance = solution.law.residual_variance();
        sink.push_all(
            rows,
            #[inline(always)]
            |row| {
                let influence = Influence {
                    response: responses[row],
                    fitted: centres[row] + offsets[row],
                    leverage: precisions[row] * squares[row] / noise,
                    variance: residual_variance / precisions[row],
                    rank: p,
                };
                settled(influence.row::<M::Likelihood>(), marks[row], responses[row])
            },
        );
        Some(())
    }
}
