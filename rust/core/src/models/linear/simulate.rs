//! Draws from the posterior predictive distribution.

use super::{Model, NewRows, Prediction, Prior, Status};
use crate::Result;
use crate::columns::table;
use crate::numeric::dot;
use crate::runtime::parallel;
use crate::runtime::random::{self, Purpose};

impl Model<'_> {
    /// `draws` simulated responses for each new row, row after row. Draw k of every row shares
    /// the parameters that [`Self::sample`] gives as its draw k.
    pub fn simulate(
        &self,
        rows: &NewRows,
        draws: usize,
        seed: u64,
        stream_ids: &[u128],
    ) -> Result<Vec<f64>> {
        rows.check(self)?;
        let (p, m) = (self.terms(), self.terms() + 1);
        let mut parameters = vec![0.0; self.stats.groups() * draws * m];
        self.sample_into(&mut parameters, m, seed, stream_ids)?;
        let estimates = self.estimates_if_collinear(rows)?;
        let lacks_estimate = |row: usize| estimates.as_ref().is_some_and(|all| all[row].is_nan());
        let tasks = parallel::tasks(rows.rows.design.rows(), 100 + draws * (3 + p), draws);
        let mut table = table::build(1, tasks, |range, sink| {
            rows.for_each_block(range, false, |block| {
                block.for_each_row(p, |row| {
                    match row.filler.is_nan() || lacks_estimate(row.index) {
                        true => sink.repeat(draws, f64::NAN),
                        false => sink.extend(draws, |_, out| {
                            let mut rng = random::stream(
                                seed,
                                Purpose::Noise,
                                stream_ids[row.group],
                                row.index,
                            );
                            random::fill_normal(&mut rng, out);
                            let scale = 1.0 / row.weight.sqrt();
                            for (value, draw) in out
                                .iter_mut()
                                .zip(parameters[row.group * draws * m..].chunks_exact(m))
                            {
                                *value =
                                    row.offset + dot(row.terms, draw) + draw[p] * scale * *value;
                            }
                        }),
                    }
                })
            })
        })?;
        Ok(table.remove(0).into_floats())
    }

    /// If any group has collinear terms, a value for each row that is NaN where it has no estimate.
    fn estimates_if_collinear(&self, rows: &NewRows) -> Result<Option<Vec<f64>>> {
        let is_collinear = |status: &Status| matches!(status, Status::Collinear(_));
        if !matches!(self.prior, Prior::Flat) || !self.statuses()?.iter().any(is_collinear) {
            return Ok(None);
        }
        Ok(Some(self.predict(rows, Prediction::Residual)?.remove(0).values))
    }
}
