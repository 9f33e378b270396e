//! Answers for new rows, each from its own group's posterior.

use std::ops::Range;

use super::Model;
use super::posterior::{Forms, Noise, Posterior};
use crate::column::Column;
use crate::dist::{Component, Describer, Probability};
use crate::domain::Domain;
use crate::linalg::{add_scaled, dot};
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
            let (mut offsets, mut weights) = ([0.0; Block::ROWS], [1.0; Block::ROWS]);
            if let Some(column) = &self.offset {
                offsets[..range.len()].copy_from_slice(&column.read(range.clone()));
            }
            if let Some((name, column)) = &self.weights {
                weights[..range.len()].copy_from_slice(&column.read(range.clone()));
                Domain::NonNegative.check(name, &weights)?;
            }
            // Zero times a value is NaN unless the value is finite.
            let mut flags = [0.0; Block::ROWS];
            for row in 0..Block::ROWS {
                missing[row] |=
                    is_null(offsets[row]) | is_null(weights[row]) | (weights[row] == 0.0);
                flags[row] = 0.0 * offsets[row] + 0.0 * weights[row];
            }
            matrix.fill(0.0);
            for entry in
                block.load(&self.design, &Selection { range: range.clone(), positions: None })
            {
                add_scaled(&mut flags, 0.0, entry.values);
                for (row, (terms, &value)) in
                    matrix.chunks_exact_mut(p).zip(entry.values).enumerate()
                {
                    if let Some(column) = entry.column(row) {
                        terms[column] = value;
                    }
                }
            }
            for row in 0..range.len().min(Block::ROWS) {
                let (index, terms) = (range.start + row, &matrix[row * p..][..p]);
                let group = self.groups.map_or(0, |ids| ids[index] as usize);
                visit(match missing[row] {
                    true => Err(NULL),
                    false if flags[row].is_nan() => Err(f64::NAN),
                    false => {
                        Ok(Row { index, group, terms, offset: offsets[row], weight: weights[row] })
                    }
                });
            }
        }
        Ok(())
    }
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
        let cost = if matches!(self.prior, super::Prior::Independent { .. }) {
            5000
        } else {
            10 + p * p / 8
        };
        table::build(width, table::tasks(rows.design.rows(), cost, 1), |range, sink| {
            let (describer, components) = (Describer::new(interval), Vec::new());
            let mut predictor = Predictor { solved: &solved, prediction, describer, components };
            simd::dispatch(
                #[inline(always)]
                || unrolled!(p in [1 2 3 4 5] => predictor.run(p, rows, range, sink)),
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

/// What one task needs to answer for its rows.
struct Predictor<'a> {
    solved: &'a Posteriors,
    prediction: Prediction,
    describer: Describer,
    components: Vec<Component>,
}

impl Predictor<'_> {
    /// `form` is scratch space for `p + 1` values.
    #[inline(always)]
    fn answer(&mut self, p: usize, row: &Row, form: &mut [f64]) -> [f64; 4] {
        let (Posterior { status, noise, residual_variance }, unit) =
            &self.solved.posteriors[row.group];
        if let Some(filler) = status.filler() {
            return [filler; 4];
        }
        let forms =
            Forms { p, values: &self.solved.forms[row.group * Forms::size(p)..][..Forms::size(p)] };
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
        let (centre, spread) = (form[0], noise.spread(form, extra));
        match *unit {
            Some([_, sd, lower, upper]) => {
                [centre, spread * sd, centre + spread * lower, centre + spread * upper]
            }
            None => noise.marginal(form, extra, &mut self.components).describe(&mut self.describer),
        }
    }

    #[inline(always)]
    fn run(
        &mut self,
        p: usize,
        rows: &NewRows,
        range: Range<usize>,
        sink: &mut Sink,
    ) -> Result<()> {
        let (mut form, size) = (vec![0.0; p + 1], Forms::size(p));
        let Posteriors { posteriors, forms } = self.solved;
        let ids =
            rows.groups.filter(|_| size_of_val(&forms[..]) > simd::CACHE_BYTES).unwrap_or_default();
        rows.for_each(
            p,
            range,
            #[inline(always)]
            |row| match row {
                Err(filler) => sink.push(&[filler; 4]),
                Ok(row) => {
                    if let Some(&later) = ids.get(row.index + LOOKAHEAD) {
                        prefetch(posteriors, later as usize);
                        for line in (0..size.min(64)).step_by(8) {
                            prefetch(forms, later as usize * size + line);
                        }
                    }
                    sink.push(&self.answer(p, &row, &mut form[..=p]));
                }
            },
        )
    }
}
