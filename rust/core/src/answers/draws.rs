//! Independent posterior draws. No fused multiply-add is used, so every processor rounds alike.

use crate::columns::{Missing, Nullable, OutputColumn, Table};
use crate::numeric::add_scaled;
use crate::posterior::{Detail, Forms, LatentSampler, Law, Model, PosteriorColumn, Solver};
use crate::runtime::random::{self, DrawTask, Purpose, Rng};
use crate::runtime::{cancel, parallel, simd};
use crate::{Error, Result};

/// Draws transformed together, few enough to stay in the first-level cache.
const BATCH: usize = 128;

/// A batch of draws of one group.
struct Draws {
    count: usize,
    latents: Vec<f64>,
    /// The coefficients and then sigma, each with room for [`BATCH`] values.
    values: Vec<Nullable>,
}

impl Draws {
    fn new(p: usize) -> Self {
        let values = vec![Nullable::default(); (p + 1) * BATCH];
        Self { count: 0, latents: vec![0.0; p * BATCH], values }
    }

    /// The draws of a term; past the last, those of sigma.
    #[inline(always)]
    fn of(&self, term: usize) -> &[Nullable] {
        &self.values[term * BATCH..][..self.count]
    }

    #[inline(always)]
    fn blank(&mut self, term: usize, missing: Missing) {
        self.values[term * BATCH..][..self.count].fill(missing.into());
    }

    #[inline(always)]
    fn fill(&mut self, forms: Forms, sampler: &impl LatentSampler, rng: &mut Rng) {
        let count = self.count;
        let values: &mut [f64] = bytemuck::cast_slice_mut(&mut self.values);
        let (coefficients, sigmas) = values.split_at_mut(forms.p * BATCH);
        let latents = &mut self.latents[..forms.p * count];
        sampler.draw(rng, latents, &mut sigmas[..count]);
        for (term, out) in coefficients.chunks_exact_mut(BATCH).enumerate() {
            let (form, out) = (forms.coefficient(term), &mut out[..count]);
            out.fill(0.0);
            for (&loading, latent) in form[1..].iter().zip(latents.chunks_exact(count)) {
                if loading != 0.0 {
                    add_scaled(out, loading, latent);
                }
            }
            out.iter_mut().for_each(|value| *value += form[0]);
        }
    }
}

/// What becomes of a term that has no estimate.
#[derive(Clone, Copy, PartialEq)]
enum Inestimable {
    Null,
    /// It keeps the draws of one solution, which serve for the combinations that are estimable.
    Kept,
}

/// A model with the random stream of each of its groups.
struct Streams<'a, M> {
    model: &'a M,
    seed: u64,
    ids: &'a [u128],
    inestimable: Inestimable,
}

impl<M: Model> Streams<'_, M> {
    fn tasks(&self, draws: usize) -> Result<Vec<(DrawTask, usize)>> {
        let p = self.model.layout().terms;
        if self.ids.len() != self.model.groups() {
            return Err(Error::Size("each group needs a key"));
        }
        Ok(random::draw_tasks(
            self.ids.len(),
            draws,
            100 + self.model.cost(),
            10 + 3 * p + p * p / 16 + self.model.prepare_draws()?,
        ))
    }

    /// Calls `emit` with each batch of `task`, in order.
    #[inline(always)]
    fn draw(&self, task: &DrawTask, mut emit: impl FnMut(&Draws)) {
        let p = self.model.layout().terms;
        let mut solver = self.model.solver(Detail::Forms);
        let mut draws = Draws::new(p);
        simd::dispatch(
            #[inline(always)]
            || {
                for group in task.groups.clone() {
                    let solution = solver.solve(p, group);
                    let (forms, sampler) = (solver.forms(p), solution.law.sampler());
                    let mut hidden = Vec::new();
                    if self.inestimable == Inestimable::Null && solution.aliases.is_some() {
                        hidden.extend(
                            (0..p).filter(|&own| solution.missing_term(forms, own).is_some()),
                        );
                    }
                    for (block, size) in task.blocks() {
                        let cancelled = cancel::is_requested_at_width(p).then_some(Missing::Null);
                        let mut rng =
                            random::stream(self.seed, Purpose::Parameters, self.ids[group], block);
                        for batch in parallel::pieces(0..size, BATCH) {
                            draws.count = batch.len();
                            match solution.missing_noise().or(cancelled) {
                                Some(missing) => {
                                    (0..=p).for_each(|term| draws.blank(term, missing))
                                }
                                None => draws.fill(forms, &sampler, &mut rng),
                            }
                            hidden.iter().for_each(|&term| draws.blank(term, Missing::Null));
                            emit(&draws);
                        }
                    }
                }
            },
        );
    }
}

/// `draws` rows for each group, from the stream of its entry in `stream_ids`. There is a column
/// named `coefficient` for each term, and then `sigma` unless that is known.
pub fn sample(model: &impl Model, draws: usize, seed: u64, stream_ids: &[u128]) -> Result<Table> {
    let mut names = vec!["coefficient"; model.layout().terms];
    names.extend(model.has_unknown_noise().then_some("sigma"));
    let streams = Streams { model, seed, ids: stream_ids, inestimable: Inestimable::Null };
    Table::build(&names, streams.tasks(draws)?, |task, sink| {
        streams.draw(
            &task,
            #[inline(always)]
            |draws| sink.append(|term| draws.of(term)),
        );
        Ok(())
    })
}

/// The same draws as the rows of `out`, which are `width` long: the terms, and perhaps sigma.
/// Null is NaN, and where terms are collinear the draws are of one solution.
pub fn sample_into(
    model: &impl Model,
    mut out: &mut [f64],
    width: usize,
    seed: u64,
    stream_ids: &[u128],
) -> Result<()> {
    let streams = Streams { model, seed, ids: stream_ids, inestimable: Inestimable::Kept };
    let draws = out.len() / (width * stream_ids.len()).max(1);
    let with_rows = |(task, rows)| (task, out.split_off_mut(..rows * width).unwrap_or_default());
    let tasks = streams.tasks(draws)?.into_iter().map(with_rows).collect();
    parallel::map(tasks, |(task, mut out): (DrawTask, &mut [f64])| {
        streams.draw(
            &task,
            #[inline(always)]
            |draws| {
                let rows = out.split_off_mut(..draws.count * width).unwrap_or_default();
                for term in 0..width {
                    for (row, value) in rows.chunks_exact_mut(width).zip(draws.of(term)) {
                        row[term] = value.or_nan();
                    }
                }
            },
        );
        Ok(())
    })?;
    Ok(())
}

/// `draws` values for each row of a posterior column, from the stream of its entry in `stream_ids`.
pub fn sample_column(
    posteriors: &PosteriorColumn,
    draws: usize,
    seed: u64,
    stream_ids: &[u128],
) -> Result<OutputColumn> {
    let tasks = random::draw_tasks(posteriors.rows(), draws, 100, 15);
    let table = Table::build(&["draw"], tasks, |task, sink| {
        let ids = &stream_ids[task.groups.clone()];
        for (posterior, &id) in posteriors.read(task.groups.clone())?.iter().zip(ids) {
            for (block, size) in task.blocks() {
                match posterior {
                    Ok(marginal) => sink.extend(size, |out| {
                        marginal
                            .draw(&mut random::stream(seed, Purpose::Parameters, id, block), out);
                    }),
                    &Err(missing) => sink.repeat(size, missing),
                }
            }
        }
        Ok(())
    })?;
    Ok(table.into_column())
}
