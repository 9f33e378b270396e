//! Predictions a row at a time, which serves any posterior and any mix of groups.

use super::{Influence, Prediction, Predictor, Solved, SolvedGroup, settled};
use crate::columns::{Nullable, Sink};
use crate::design::{NewBlock, Row};
use crate::dist::Summary;
use crate::numeric::length;
use crate::posterior::{Forms, Law, Likelihood, Model};
use crate::runtime::simd::prefetch;

/// How many rows ahead a group's posterior is fetched.
const LOOKAHEAD: usize = 8;

impl<M: Model> Predictor<'_, M> {
    #[inline(always)]
    pub(super) fn by_row(&mut self, p: usize, block: &NewBlock, sink: &mut Sink) {
        let Solved { groups, forms } = self.solved;
        let size = Forms::size(p);
        block.for_each_row(
            p,
            #[inline(always)]
            |row| {
                if let Some(&later) = self.ahead.get(row.index + LOOKAHEAD) {
                    prefetch(groups, later as usize);
                    for line in (0..size.min(64)).step_by(8) {
                        prefetch(forms, later as usize * size + line);
                    }
                }
                let answers = match row.missing.or(groups[row.group].solution.status.missing()) {
                    Some(missing) => [missing.into(); 5],
                    None => self.answer(p, row, row.index - block.range.start),
                };
                sink.push(settled(answers, Nullable::default(), row.response));
            },
        );
    }

    /// For the row at `place` in its block. Values past the prediction's own are ignored.
    #[inline(always)]
    fn answer(&mut self, p: usize, row: &Row, place: usize) -> [Nullable; 5] {
        let SolvedGroup { solution, unit } = &self.solved.groups[row.group];
        let (law, size) = (&solution.law, Forms::size(p));
        let forms = Forms { p, values: &self.solved.forms[row.group * size..][..size] };
        let noise = law.spherical_noise();
        let needs_location_only =
            matches!(self.prediction, Prediction::Residual) && noise.is_some();

        // A short form can stay in registers.
        let mut short = [0.0; 6];
        let form = short.get_mut(..p + 1).unwrap_or(&mut self.scratch[..p + 1]);
        let mut form_length = p + 1;
        if solution.aliases.is_some() {
            forms.combine(row.terms, form);
            if let Some(missing) = solution.missing(forms, row.terms, form) {
                return [missing.into(); 5];
            }
        } else if self.sparse.is_some() && (needs_location_only || !self.squares[place].is_nan()) {
            // One loading stands for them all.
            form[0] = self.centres[place];
            form[1] = self.squares[place].sqrt();
            form_length = 2;
        } else if needs_location_only {
            forms.combine(row.terms, &mut form[..1]);
        } else {
            forms.combine(row.terms, form);
        }
        let form = &mut form[..form_length];
        form[0] += row.offset;
        if needs_location_only {
            return [M::Likelihood::residual(row.response.or_nan(), form[0]).into(); 5];
        }

        let (Prediction::Interval { is_noisy, .. }, Some(cache)) =
            (self.prediction, &mut self.cache)
        else {
            let (fitted, leverage) = law.centre_and_leverage(form);
            let influence = Influence {
                response: row.response,
                fitted,
                leverage: row.precision * leverage,
                variance: law.residual_variance() / row.precision,
                rank: solution.rank(p),
            };
            let answers @ [residual, fitted, _, leverage, _] = influence.row::<M::Likelihood>();
            let estimates = [residual, fitted, Nullable::NULL, leverage, Nullable::NULL];
            return if law.is_proper() { answers } else { estimates };
        };
        let extra = if is_noisy { 1.0 / row.precision } else { 0.0 };
        let Summary { mean, sd, lower, upper } = match (unit, noise) {
            (Some(unit), Some(noise)) => {
                let own = length(&form[1..]);
                let spread = if is_noisy { length(&[own, (noise * extra).sqrt()]) } else { own };
                unit.stretched(form[0], spread)
            }
            _ => law.marginal(form, extra, &mut self.components).summary(cache),
        };
        [mean, sd, lower, upper, Nullable::default()]
    }
}
