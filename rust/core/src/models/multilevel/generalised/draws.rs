//! Independent joint draws, by rejection: first of the parameters, and then of any level's effects.
//!
//! Each level has a random stream of its own, so its draws do not depend on which others are wanted.

use rand::RngExt;
use rand_distr::Open01;

use super::particles::{Proposal, student_quantile};
use super::problem::{Level, Points};
use super::quadrature::{Conditional, exponentials, grid};
use super::rows::push_fixed_parts;
use super::{Eight, Generalised, Vector, ZEROS};
use crate::Result;
use crate::columns::{Nullable, Table};
use crate::keys::stream_ids;
use crate::numeric::lanes::{LANES, Lanes};
use crate::posterior::LatentSampler;
use crate::runtime::random::{self, DRAWS_PER_STREAM, Purpose, Rng};
use crate::runtime::{cancel, memory, parallel, simd};

/// A proposal whose ratio to the posterior varies less than this is as good as the posterior: no
/// mean of theirs differs by more than 0.02 sd.
const SLIGHT_MISMATCH: f64 = 4e-4;

/// A bound on the ratio of a density to its proposal is this many times the largest that was seen.
const MARGIN: f64 = 1.2;

/// What a stream's number stands for.
#[derive(Clone, Copy)]
pub enum Source {
    /// The parameters of one draw.
    Parameters = 1,
    /// The effects of a level.
    Seen,
    /// Those of a new value of the key.
    Unseen,
    /// The responses of a row.
    Noise,
}

pub fn stream(seed: u64, source: Source, index: usize) -> Rng {
    random::stream(seed, Purpose::Parameters, (source as u128) << 64, index)
}

impl Generalised {
    /// The bound on the posterior's ratio to the proposal.
    fn bound(&self) -> f64 {
        MARGIN * self.cloud.particles.iter().fold(0.0, |most, own| own.importance.max(most))
    }

    /// The nanoseconds that a draw of the parameters takes, roughly.
    pub(super) fn draw_cost(&self) -> usize {
        let is_exact = self.cloud.mismatch <= SLIGHT_MISMATCH;
        (self.bound() * (500 + if is_exact { 0 } else { self.problem.cost() / LANES }) as f64)
            as usize
    }

    /// So many draws of the parameters. Each takes one number from `rng`, to seed its own candidates.
    fn draw_parameters(&self, rng: &mut Rng, count: usize) -> Result<Vec<Points>> {
        let (cloud, d, bound) = (&self.cloud, self.problem.dimensions(), self.bound());
        let mut open: Vec<_> =
            (0..count).map(|draw| (draw, stream(rng.random(), Source::Parameters, 0))).collect();
        let mut drawn = vec![0.0; count * d];
        let (mut deviates, mut scores) = (vec![0.0; d + 1], vec![0.0; d]);
        while !open.is_empty() {
            cancel::check()?;
            let (mut candidates, mut guesses, mut log_proposals) = (vec![], vec![], vec![]);
            for (_, rng) in &mut open {
                random::fill_normal(rng, &mut deviates);
                cloud.proposal.draw(deviates[d], &mut deviates[..d], &mut scores);
                let densities = cloud.proposal.densities(&scores, &mut deviates[..d]);
                let mut volume = 1.0;
                for (axis, &score) in cloud.axes.iter().zip(&scores) {
                    let (coordinate, slope) = axis.at(score);
                    candidates.push(coordinate);
                    volume *= slope;
                }
                guesses.push(densities.fitted / densities.drawn);
                log_proposals.push((densities.drawn / volume).ln());
            }
            let mut ratios = guesses;
            if cloud.mismatch > SLIGHT_MISMATCH {
                let logs =
                    self.coordinates.log_densities(&self.problem, &candidates, &|_| Ok(()))?;
                let ratio = |(log, proposal): (&f64, f64)| (log - proposal - cloud.log_mass).exp();
                ratios = logs.iter().zip(log_proposals).map(ratio).collect();
            }
            let mut outcomes = ratios.into_iter().zip(candidates.chunks_exact(d));
            open.retain_mut(|(draw, rng)| {
                let (ratio, candidate) = outcomes.next().expect("each open draw has a candidate");
                drawn[*draw * d..][..d].copy_from_slice(candidate);
                bound * rng.random::<f64>() >= ratio
            });
        }
        let placed = self.coordinates.placed(&self.problem, &drawn)?;
        Ok(placed.into_iter().map(|(points, _)| points).collect())
    }

    /// The parameters that the shared sampler draws from this `seed`.
    pub(super) fn joint_draws(&self, count: usize, seed: u64) -> Result<Vec<Points>> {
        let d = self.problem.dimensions();
        memory::require(count, d + 16, || format!("{count} draws of {d} parameters"))?;
        let id = stream_ids(&[], 1)?[0];
        let blocks = parallel::pieces(0..count, DRAWS_PER_STREAM).enumerate().collect();
        let parts = parallel::map(blocks, |(block, draws): (usize, std::ops::Range<usize>)| {
            let mut rng = random::stream(seed, Purpose::Parameters, id, block);
            self.draw_parameters(&mut rng, draws.len())
        })?;
        Ok(parts.into_iter().flatten().collect())
    }

    /// The standardised effects of a `level`, at each batch of `draws` of the parameters.
    pub(super) fn draw_effects(
        &self,
        level: &Level,
        draws: &[Points],
        rng: &mut Rng,
    ) -> Result<Vec<Vector>> {
        let (k, mut fixed, mut shares) = (self.problem.columns, Vec::new(), Vec::new());
        let grid = grid(k, level.plan.rung);
        let of_batch = |points: &Points| {
            cancel::check()?;
            fixed.clear();
            push_fixed_parts(level.design, &points.values, &mut fixed);
            let conditional = Conditional::new(&self.problem, level, points, &fixed);
            let log_integral = conditional.integrate(grid, &mut shares);
            Ok(simd::dispatch(
                #[inline(always)]
                || {
                    let (proposal, mut largest) = (Proposal::new(k, grid, &shares), Eight::ONE);
                    for (node, &share) in grid.iter().zip(&shares) {
                        let volume = proposal.at(&proposal.deviates(&node.splat())).1;
                        let ratios = share * volume * exponentials(Eight::splat(-node.log_volume));
                        largest = Eight::from_fn(|lane| largest.0[lane].max(ratios.0[lane]));
                    }
                    let bounds = largest * Eight::splat(MARGIN.powi(k as i32));
                    let mut drawn = [Eight::splat(f64::NAN), Eight::ZERO, Eight::ZERO];
                    let mut is_open = log_integral.0.map(f64::is_finite);
                    while is_open.contains(&true) && !cancel::is_requested() {
                        let mut deviates = ZEROS;
                        deviates[..k]
                            .fill_with(|| Eight::from_fn(|_| student_quantile(rng.sample(Open01))));
                        let (scores, volume) = proposal.at(&deviates);
                        let (effects, log_density) = conditional.log_density(&scores);
                        let chances = exponentials(log_density - log_integral) * volume / bounds;
                        for (lane, is_open) in is_open.iter_mut().enumerate().filter(|own| *own.1) {
                            (0..k).for_each(|own| drawn[own].0[lane] = effects[own].0[lane]);
                            *is_open = rng.random::<f64>() >= chances.0[lane];
                        }
                    }
                    drawn
                },
            ))
        };
        draws.iter().map(of_batch).collect()
    }

    /// A column named `effect` for each varying column, with `count` rows for each level.
    pub fn sample_effects(&self, count: usize, seed: u64) -> Result<Table> {
        let (problem, draws) = (&self.problem, self.joint_draws(count, seed)?);
        let cost = (problem.cost() / problem.levels() + 2000) * draws.len();
        let tasks = parallel::tasks(problem.levels(), cost, count);
        Table::build(&vec!["effect"; problem.columns], tasks, |levels, sink| {
            for level in levels {
                let mut rng = stream(seed, Source::Seen, level);
                let effects = self.draw_effects(&problem.level(level), &draws, &mut rng)?;
                let original = |column: usize| {
                    let weights = problem.scales.of_column(column);
                    effects.iter().flat_map(|own| Lanes::dot_shared(own, &weights).0).collect()
                };
                let columns: Vec<Vec<f64>> = (0..problem.columns).map(original).collect();
                sink.append(|column| Nullable::slice(&columns[column][..count]));
            }
            Ok(())
        })
    }
}

impl LatentSampler for &Generalised {
    fn draw(&self, rng: &mut Rng, latents: &mut [f64], sigmas: &mut [f64]) {
        let count = sigmas.len();
        let Ok(draws) = self.draw_parameters(rng, count) else {
            latents.fill(f64::NAN);
            return sigmas.fill(f64::NAN);
        };
        for (draw, sigma) in sigmas.iter_mut().enumerate() {
            let (points, lane) = (&draws[draw / LANES], draw % LANES);
            for (term, values) in points.values[..self.problem.terms()].iter().enumerate() {
                latents[term * count + draw] = values.0[lane];
            }
            *sigma = (0.5 * points.dispersions.logs.0[lane]).exp();
        }
    }
}
