//! Answers for new rows, each from its own group's posterior.

use std::ops::Range;

use super::Model;
use super::posterior::{Forms, Noise, Posterior};
use crate::column::Column;
use crate::dist::{Describer, Probability};
use crate::domain::Domain;
use crate::linalg::dot;
use crate::random::{self, Purpose};
use crate::simd::{self, prefetch, unrolled};
use crate::stats::{Block, Design, Selection};
use crate::table::{self, NULL, Sink, Table, is_null};
use crate::{Error, Result, parallel};

/// How many rows ahead a group's posterior is fetched.
const LOOKAHEAD: usize = 8;

pub struct NewRows<'a> {
    pub design: Design<'a>,
    /// Each row's group; the first when absent.
    pub groups: Option<&'a [u32]>,
    pub offset: Option<Column<'a>>,
    /// Precisions of new observations, with the name that errors give them.
    pub weights: Option<(String, Column<'a>)>,
}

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

/// A row with no null in it.
struct Row<'a> {
    index: usize,
    group: usize,
    terms: &'a [f64],
    offset: f64,
    weight: f64,
}

impl NewRows<'_> {
    fn check(&self, model: &Model) -> Result<()> {
        let (rows, groups) = (self.design.rows(), model.stats.groups());
        let mut columns = self.offset.iter().chain(self.weights.iter().map(|(_, column)| column));
        let fits = self.design.layout() == model.stats.layout()
            && columns.all(|column| column.rows() == rows)
            && self.groups.map_or(groups > 0, |ids| {
                ids.len() == rows && ids.iter().all(|&id| (id as usize) < groups)
            });
        fits.then_some(()).ok_or(Error::Size("the new rows do not fit the model"))
    }

    /// Calls `visit` with each row of `range`, or with the null or NaN that its answers must be.
    #[inline(always)]
    fn for_each(
        &self,
        p: usize,
        range: Range<usize>,
        mut visit: impl FnMut(std::result::Result<Row, f64>),
    ) -> Result<()> {
        let mut block = Block::new(&self.design, false);
        let mut matrix = vec![0.0; p * range.len().min(Block::ROWS)];
        for range in parallel::pieces(range, Block::ROWS) {
            let mut missing = [false; Block::ROWS];
            for column in self.design.sources() {
                column.for_each_null(range.clone(), |row| missing[row] = true);
            }
            let offsets = self.offset.as_ref().map(|column| column.read(range.clone()));
            let weights =
                self.weights.as_ref().map(|(name, column)| (name, column.read(range.clone())));
            if let Some((name, weights)) = &weights {
                Domain::NonNegative.check(name, weights)?;
            }
            matrix.fill(0.0);
            for entry in
                block.load(&self.design, &Selection { range: range.clone(), positions: None })
            {
                for (row, &value) in entry.values.iter().enumerate() {
                    if let Some(column) = entry.column(row) {
                        matrix[row * p + column] = value;
                    }
                }
            }
            for (row, (index, terms)) in range.zip(matrix.chunks_exact(p)).enumerate() {
                let offset = offsets.as_ref().map_or(0.0, |all| all[row]);
                let weight = weights.as_ref().map_or(1.0, |(_, all)| all[row]);
                let is_finite =
                    terms.iter().fold((offset + weight).is_finite(), |all, x| all & x.is_finite());
                let group = self.groups.map_or(0, |ids| ids[index] as usize);
                visit(match missing[row] || is_null(offset) || is_null(weight) || weight == 0.0 {
                    true => Err(NULL),
                    false if !is_finite => Err(f64::NAN),
                    false => Ok(Row { index, group, terms, offset, weight }),
                });
            }
        }
        Ok(())
    }
}

/// Every group's posterior, kept because rows come in any order.
struct Posteriors {
    posteriors: Vec<Posterior>,
    forms: Vec<f64>,
}

impl Model<'_> {
    fn solve_all(&self) -> Result<Posteriors> {
        let (p, groups, grain) = (self.terms(), self.stats.groups(), parallel::grain(self.cost()));
        let mut forms = vec![0.0; groups * Forms::size(p)];
        let tasks =
            forms.chunks_mut(grain * Forms::size(p)).zip(parallel::pieces(0..groups, grain));
        let pieces =
            parallel::map(tasks.collect(), |(forms, groups): (&mut [f64], Range<usize>)| {
                let mut solver = self.solver();
                let solve = |(out, group): (&mut [f64], usize)| {
                    let posterior = solver.solve(p, self.stats.group(group));
                    out.copy_from_slice(solver.forms(p).values);
                    posterior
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
        let (p, solved) = (self.terms(), self.solve_all()?);
        let (width, level) = match prediction {
            Prediction::Mean { level } | Prediction::Observation { level } => (4, level),
            Prediction::Influence => (3, 0.5),
            Prediction::Fitted => (1, 0.5),
        };
        let interval = Probability::interval(level)?;
        let cost = if matches!(self.prior, super::Prior::Independent { .. }) {
            5000
        } else {
            10 + p * p / 8
        };
        table::build(width, table::tasks(rows.design.rows(), cost, 1), |range, sink| {
            let describer = Describer::new(interval, range.len().min(2 * self.stats.groups()));
            simd::dispatch(
                #[inline(always)]
                || unrolled!(p in [1 2 3 4 5] => solved.predict(p, rows, range, prediction, describer, sink)),
            )
        })
    }

    /// `draws` simulated responses for each new row, row after row. Draw k of every row shares
    /// the parameters that [`Self::sample`] gives as its draw k.
    pub fn simulate(
        &self,
        rows: &NewRows,
        draws: usize,
        seed: u64,
        digests: &[u128],
    ) -> Result<Vec<f64>> {
        rows.check(self)?;
        let (p, m) = (self.terms(), self.terms() + 1);
        let mut parameters = vec![0.0; self.stats.groups() * draws * m];
        self.sample_into(&mut parameters, m, seed, digests)?;
        let tasks = table::tasks(rows.design.rows(), 100 + draws * (3 + p), draws);
        let mut table = table::build(1, tasks, |range, sink| {
            rows.for_each(p, range, |row| match row {
                Err(filler) => sink.repeat(draws, filler),
                Ok(row) => sink.extend(draws, |_, out| {
                    let mut rng =
                        random::stream(seed, Purpose::Noise, digests[row.group], row.index);
                    random::fill_normal(&mut rng, out);
                    let scale = 1.0 / row.weight.sqrt();
                    for (value, draw) in
                        out.iter_mut().zip(parameters[row.group * draws * m..].chunks_exact(m))
                    {
                        *value = row.offset + dot(row.terms, draw) + draw[p] * scale * *value;
                    }
                }),
            })
        })?;
        Ok(table.remove(0))
    }
}

impl Posteriors {
    #[inline(always)]
    fn predict(
        &self,
        p: usize,
        rows: &NewRows,
        range: Range<usize>,
        prediction: Prediction,
        mut describer: Describer,
        sink: &mut Sink,
    ) -> Result<()> {
        let (mut form, mut components) = (vec![0.0; p + 1], Vec::new());
        let size = Forms::size(p);
        rows.for_each(
            p,
            range,
            #[inline(always)]
            |row| {
                let row = row.and_then(|row| {
                    self.posteriors[row.group].status.filler().map_or(Ok(row), Err)
                });
                let row = match row {
                    Ok(row) => row,
                    Err(filler) => return sink.push(&[filler; 4]),
                };
                if let Some(&later) = rows.groups.and_then(|ids| ids.get(row.index + LOOKAHEAD)) {
                    prefetch(&self.posteriors, later as usize);
                    (0..size.min(64))
                        .step_by(8)
                        .for_each(|line| prefetch(&self.forms, later as usize * size + line));
                }
                let (posterior, form) = (&self.posteriors[row.group], &mut form[..=p]);
                let forms = Forms { p, values: &self.forms[row.group * size..][..size] };
                if matches!(prediction, Prediction::Fitted)
                    && !matches!(posterior.noise, Noise::Independent(_))
                {
                    forms.combine(row.terms, &mut form[..1]);
                    return sink.push(&[form[0] + row.offset]);
                }
                forms.combine(row.terms, form);
                form[0] += row.offset;
                let extra = match prediction {
                    Prediction::Mean { .. } => 0.0,
                    Prediction::Observation { .. } => 1.0 / row.weight,
                    Prediction::Influence | Prediction::Fitted => {
                        let (fitted, leverage) = posterior.noise.centre_and_leverage(form);
                        return sink.push(&[
                            fitted,
                            row.weight * leverage,
                            posterior.residual_variance / row.weight,
                        ]);
                    }
                };
                sink.push(
                    &posterior
                        .noise
                        .marginal(form, extra, &mut components)
                        .describe(&mut describer),
                );
            },
        )
    }
}
