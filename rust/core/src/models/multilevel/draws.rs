//! Joint draws. Draw i picks a node, sigma and the latent variables, and every effect follows those.
//!
//! Each level has a random stream of its own, so its draws do not depend on which others are wanted.

use std::ops::Range;

use faer::Mat;
use rand::RngExt;
use rand_distr::ChiSquared;

use super::Multilevel;
use super::combination::UNSEEN;
use super::dense::{Four, LANES, add_lower_times, cholesky};
use super::integration::not_converged;
use super::leading::Leading;
use super::mixture::NORMAL_DF;
use super::plan::Home;
use super::rows::{PlacedRows, Placement};
use crate::columns::{Nullable, Table};
use crate::keys::stream_ids;
use crate::numeric::add_scaled;
use crate::posterior::LatentSampler;
use crate::runtime::random::{self, DRAWS_PER_STREAM, Purpose, Rng};
use crate::runtime::{cancel, memory, parallel, simd};
use crate::{Error, Result};

/// What a stream's number stands for, beside the grouping and the level.
#[derive(Clone, Copy)]
enum Source {
    Tail = 1,
    Head,
    Seen,
    Unseen,
    Noise,
}

fn stream(seed: u64, source: Source, grouping: usize, index: usize) -> Rng {
    random::stream(seed, Purpose::Parameters, (source as u128) << 64 | grouping as u128, index)
}

/// Multiplies each of the Normal `draws` by what makes it a t with `df` degrees of freedom.
fn widen(rng: &mut Rng, df: f64, draws: &mut [f64]) {
    if let (true, Ok(source)) = (df < 1e6, ChiSquared::new(df)) {
        draws.iter_mut().for_each(|draw| *draw *= (df / rng.sample(source)).sqrt());
    }
}

/// Draws nodes, and the latent variables at them.
pub struct NodeSampler<'a> {
    model: &'a Multilevel,
    /// The total weight up to and with each node.
    thresholds: Vec<f64>,
    chi_square: Option<ChiSquared<f64>>,
}

impl NodeSampler<'_> {
    /// A node and a sigma. `deviates` become Normal draws with that sd.
    fn pick(&self, rng: &mut Rng, deviates: &mut [f64]) -> (usize, f64) {
        let (nodes, uniform) = (&self.model.nodes, rng.random::<f64>());
        let node =
            self.thresholds.partition_point(|&own| own <= uniform).min(self.thresholds.len() - 1);
        let pivot = self.chi_square.map_or(1.0, |source| nodes.df / rng.sample(source));
        let sigma = (nodes.variances[node] * pivot).sqrt();
        random::fill_normal(rng, deviates);
        deviates.iter_mut().for_each(|deviate| *deviate *= sigma);
        (node, sigma)
    }
}

impl LatentSampler for NodeSampler<'_> {
    fn draw(&self, rng: &mut Rng, latents: &mut [f64], sigmas: &mut [f64]) {
        let (model, count) = (self.model, sigmas.len());
        let (p, first) =
            (model.parts.baseline.p, model.parts.plan.fixed.start - model.parts.plan.head.end);
        let root_at = |node| {
            cholesky(model.latents_at(node).1)
                .ok()
                .flatten()
                .unwrap_or_else(|| Mat::full(p, p, f64::NAN))
        };
        let roots =
            model.latent_roots.get_or_init(|| (0..self.thresholds.len()).map(root_at).collect());
        let (mut deviates, mut values) = (vec![0.0; p], vec![0.0; p]);
        for (draw, out) in sigmas.iter_mut().enumerate() {
            let (node, sigma) = self.pick(rng, &mut deviates);
            let means = &model.nodes.conditionals[node / LANES].mean[first..];
            values.iter_mut().zip(means).for_each(|(value, mean)| *value = mean.0[node % LANES]);
            add_lower_times(&roots[node], &deviates, &mut values);
            values
                .iter()
                .enumerate()
                .for_each(|(latent, &value)| latents[latent * count + draw] = value);
            *out = sigma;
        }
    }
}

/// Some draws of all the dense variables, from which those of any level follow.
struct JointDraws<'a> {
    model: &'a Multilevel,
    seed: u64,
    nodes: Vec<usize>,
    sigmas: Vec<f64>,
    /// The draws of each dense variable in turn.
    dense: Vec<f64>,
}

impl Multilevel {
    pub(super) fn node_sampler(&self) -> NodeSampler<'_> {
        let totals = self.nodes.weights.iter().scan(0.0, |total, weight| {
            *total += weight;
            Some(*total)
        });
        let chi_square = ChiSquared::new(self.nodes.df).ok().filter(|_| self.nodes.df < NORMAL_DF);
        NodeSampler { model: self, thresholds: totals.collect(), chi_square }
    }

    /// The latent variables are those that the shared sampler draws from this `seed`.
    fn joint_draws(&self, count: usize, seed: u64) -> Result<JointDraws<'_>> {
        let (p, size) = (self.parts.baseline.p, self.parts.plan.dense() - 1);
        memory::require(2 * count, size, || format!("{count} draws of {size} effects and terms"))?;
        let (sampler, id) = (self.node_sampler(), stream_ids(&[], 1)?[0]);
        let (mut nodes, mut sigmas, mut deviates) = (Vec::new(), Vec::new(), vec![0.0; count * p]);
        for (block, deviates) in deviates.chunks_mut(DRAWS_PER_STREAM * p).enumerate() {
            let mut rng = random::stream(seed, Purpose::Parameters, id, block);
            for (node, sigma) in deviates.chunks_exact_mut(p).map(|own| sampler.pick(&mut rng, own))
            {
                nodes.push(node);
                sigmas.push(sigma);
            }
        }
        let mut joint =
            JointDraws { model: self, seed, nodes, sigmas, dense: vec![0.0; size * count] };
        joint.draw_tail(&deviates)?;
        joint.draw_head()?;
        Ok(joint)
    }

    /// A column named `effect` for each of a grouping's columns, with `count` rows for each level.
    pub fn sample_effects(&self, grouping: usize, count: usize, seed: u64) -> Result<Table> {
        let scales =
            self.parts.scales.get(grouping).ok_or(Error::Size("there is no such grouping"))?;
        let (k, joint) = (scales.scales.len(), self.joint_draws(count, seed)?);
        let weights: Vec<_> = (0..k).map(|column| scales.of_column(column)).collect();
        let tasks = parallel::tasks(
            self.parts.products.levels[grouping],
            self.combination_cost() + 20 * k * count,
            count,
        );
        Table::build(&vec!["effect"; k], tasks, |levels, sink| {
            let mut original = vec![0.0; k * count];
            for level in levels {
                let standardised = joint.of_level(grouping, level as u32, 0);
                original.fill(0.0);
                for (out, weights) in original.chunks_exact_mut(count.max(1)).zip(&weights) {
                    weights
                        .iter()
                        .zip(standardised.chunks_exact(count))
                        .for_each(|(&weight, draws)| add_scaled(out, weight, draws));
                }
                sink.append(|column| Nullable::slice(&original[column * count..][..count]));
            }
            Ok(())
        })
    }

    /// `count` simulated responses for each row in turn, with NaN for a row that has no prediction.
    pub fn simulate(&self, rows: &PlacedRows, count: usize, seed: u64) -> Result<Vec<f64>> {
        self.check_rows(rows, true)?;
        let (joint, plan, structure) =
            (self.joint_draws(count, seed)?, &self.parts.plan, &self.parts.products.structure);
        let of_grouping = |(grouping, key): (usize, &Placement)| {
            let tasks = parallel::pieces(
                0..key.levels.len(),
                parallel::grain(self.combination_cost() + 20 * count),
            );
            let of_task = |values: Range<usize>| {
                Ok(values
                    .map(|value| joint.of_level(grouping, key.levels[value], value))
                    .collect::<Vec<_>>())
            };
            Ok(parallel::map(tasks.collect(), of_task)?.into_iter().flatten().collect())
        };
        let effects: Vec<Vec<Vec<f64>>> = rows.keys[..structure.groupings.len()]
            .iter()
            .enumerate()
            .map(of_grouping)
            .collect::<Result<_>>()?;
        let tasks =
            parallel::tasks(rows.rows.design().rows(), 100 + count * (5 + plan.fixed.len()), count);
        let table = Table::build(&["response"], tasks, |range, sink| {
            self.for_each_row(rows, range, &mut |row, combination| {
                let Ok(combination) = combination else { return sink.repeat(count, f64::NAN) };
                sink.extend(count, |out| {
                    let mut rng = stream(seed, Source::Noise, 0, row.index);
                    random::fill_normal(&mut rng, out);
                    if let (Some(noise), Some(key)) = (&self.noise, structure.noise) {
                        let level = rows.keys[key].level(row.index).unwrap_or(UNSEEN);
                        widen(&mut rng, 2.0 * noise.variance(level).shape, out);
                    }
                    let scale = self.noise_variance(&rows.keys, row).sqrt();
                    out.iter_mut()
                        .zip(&joint.sigmas)
                        .for_each(|(own, sigma)| *own = combination.form[0] + *own * scale * sigma);
                    for (slot, &loading) in plan.fixed.clone().zip(&combination.form[1..]) {
                        add_scaled(out, loading, joint.of_slot(slot));
                    }
                    for (grouping, _, weights) in combination.levels() {
                        let draws = &effects[grouping][rows.keys[grouping].ids[row.index] as usize];
                        weights.iter().enumerate().for_each(|(column, &weight)| {
                            add_scaled(out, weight, &draws[column * count..][..count])
                        });
                    }
                });
            })
        })?;
        Ok(table.into_column().into_floats())
    }
}

impl JointDraws<'_> {
    /// The draws of `size` variables, as pairs of a draw's number and its values. Draws whose nodes
    /// have one `class` share the Cholesky factor of the `covariance` at such a node, which turns
    /// deviates into values about a mean. `start` writes a draw's mean and deviates.
    fn correlated(
        &self,
        size: usize,
        class: impl Fn(usize) -> usize,
        covariance: impl Fn(usize, usize, usize) -> f64 + Sync,
        start: impl Fn(usize, &mut [f64], &mut [f64]) + Sync,
    ) -> Result<Vec<(usize, Vec<f64>)>> {
        let mut classes = vec![Vec::new(); self.model.nodes.weights.len()];
        self.nodes.iter().enumerate().for_each(|(draw, &node)| classes[class(node)].push(draw));
        classes.retain(|draws| !draws.is_empty());
        let drawn = parallel::map(classes, |draws| {
            let entry = |i: usize, j: usize| {
                if i < j { 0.0 } else { covariance(self.nodes[draws[0]], i, j) }
            };
            let root = cholesky(Mat::from_fn(size, size, entry))?.ok_or_else(not_converged)?;
            let mut deviates = vec![0.0; size];
            let of_draw = |draw: usize| {
                cancel::check()?;
                let mut values = vec![0.0; size];
                start(draw, &mut values, &mut deviates);
                simd::dispatch(
                    #[inline(always)]
                    || add_lower_times(&root, &deviates, &mut values),
                );
                Ok((draw, values))
            };
            draws.into_iter().map(of_draw).collect::<Result<Vec<_>>>()
        })?;
        Ok(drawn.into_iter().flatten().collect())
    }

    /// Fills `out` with Normal deviates of one draw's sigma.
    fn fill_deviates(&self, source: Source, draw: usize, out: &mut [f64]) {
        random::fill_normal(&mut stream(self.seed, source, 0, draw), out);
        out.iter_mut().for_each(|deviate| *deviate *= self.sigmas[draw]);
    }

    /// `latent_deviates` has those of each draw in turn.
    fn draw_tail(&mut self, latent_deviates: &[f64]) -> Result<()> {
        let (plan, conditionals, count) =
            (&self.model.parts.plan, &self.model.nodes.conditionals, self.nodes.len());
        let (p, size) = (plan.fixed.len(), plan.tail() - 1);
        // With the latent variables first, the factor begins as theirs alone does.
        let variable = |place: usize| (place + size - p) % size;
        let covariance = |node: usize, i, j| {
            conditionals[node / LANES].covariance.entry(variable(i), variable(j)).0[node % LANES]
        };
        let start = |draw: usize, mean: &mut [f64], deviates: &mut [f64]| {
            let node = self.nodes[draw];
            (0..size).for_each(|place| {
                mean[place] = conditionals[node / LANES].mean[variable(place)].0[node % LANES]
            });
            deviates[..p].copy_from_slice(&latent_deviates[draw * p..][..p]);
            self.fill_deviates(Source::Tail, draw, &mut deviates[p..]);
        };
        for (draw, values) in self.correlated(size, |node| node, covariance, start)? {
            (0..size).for_each(|place| {
                self.dense[(plan.head.len() + variable(place)) * count + draw] = values[place]
            });
        }
        Ok(())
    }

    fn draw_head(&mut self) -> Result<()> {
        let (plan, nodes, count) = (&self.model.parts.plan, &self.model.nodes, self.nodes.len());
        if plan.head.is_empty() {
            return Ok(());
        }
        let covariance =
            |node: usize, i, j| nodes.leading(node).covariance.entry(i, j).0[node % LANES];
        let start = |draw: usize, mean: &mut [f64], deviates: &mut [f64]| {
            let node = self.nodes[draw];
            let tail: Vec<_> = (plan.head.end..plan.fixed.end)
                .map(|slot| self.of_slot(slot)[draw])
                .chain([-1.0])
                .collect();
            for (mean, slopes) in
                mean.iter_mut().zip(nodes.leading(node).slopes.chunks_exact(tail.len()))
            {
                *mean = -slopes
                    .iter()
                    .zip(&tail)
                    .map(|(slope, value)| slope.0[node % LANES] * value)
                    .sum::<f64>();
            }
            self.fill_deviates(Source::Head, draw, deviates);
        };
        let class = |node: usize| node % (LANES * nodes.leadings.len());
        for (draw, values) in self.correlated(plan.head.len(), class, covariance, start)? {
            values
                .iter()
                .enumerate()
                .for_each(|(place, &value)| self.dense[place * count + draw] = value);
        }
        Ok(())
    }

    fn of_slot(&self, slot: usize) -> &[f64] {
        let count = self.nodes.len();
        &self.dense[(slot - self.model.parts.plan.head.start) * count..][..count]
    }

    /// The draws of each standardised effect of a level in turn. Unseen levels differ by `value`.
    fn of_level(&self, grouping: usize, level: u32, value: usize) -> Vec<f64> {
        let (plan, k) = (&self.model.parts.plan, self.model.parts.groupings()[grouping].columns());
        match plan.homes[grouping] {
            _ if level == UNSEEN => self.fresh(grouping, k, value),
            Home::Dense(first) => (0..k)
                .flat_map(|column| self.of_slot(first + level as usize * k + column))
                .copied()
                .collect(),
            Home::Stage(stage) => self
                .of_path(stage, plan.stages[stage].positions[level as usize] as usize)
                [..k * self.nodes.len()]
                .to_vec(),
        }
    }

    /// Normal draws with each draw's sigma: all those of the first of `k` effects, and so on.
    fn deviates(&self, mut rng: Rng, k: usize, df: f64) -> Vec<f64> {
        let count = self.nodes.len();
        let (mut deviates, mut own) = (vec![0.0; k * count], vec![0.0; k]);
        for (draw, &sigma) in self.sigmas.iter().enumerate() {
            let mut scale = [sigma];
            random::fill_normal(&mut rng, &mut own);
            widen(&mut rng, df, &mut scale);
            own.iter()
                .enumerate()
                .for_each(|(column, own)| deviates[column * count + draw] = own * scale[0]);
        }
        deviates
    }

    fn fresh(&self, grouping: usize, k: usize, value: usize) -> Vec<f64> {
        let count = self.nodes.len();
        let deviates =
            self.deviates(stream(self.seed, Source::Unseen, grouping, value), k, NORMAL_DF);
        let effect = |index: usize| {
            let (column, draw, node) = (index / count, index % count, self.nodes[index % count]);
            let root =
                &self.model.nodes.conditionals[node / LANES].priors[grouping].root[column * k..];
            (0..=column).map(|own| root[own].0[node % LANES] * deviates[own * count + draw]).sum()
        };
        (0..k * count).map(effect).collect()
    }

    /// The draws of each effect of the level at a `position`, and then of each level above it.
    fn of_path(&self, stage: usize, position: usize) -> Vec<f64> {
        let (model, equations, count) = (self.model, self.model.equations(), self.nodes.len());
        let (plan, planned) = (equations.plan, &equations.plan.stages[stage]);
        let k = planned.columns;
        let df = if model.noise.is_some() {
            model.df_of(planned.grouping, planned.order[position])
        } else {
            NORMAL_DF
        };
        let mut draws =
            self.deviates(stream(self.seed, Source::Seen, planned.grouping, position), k, df);
        if let Some(&parent) = planned.parents.get(position) {
            draws.extend(self.of_path(stage + 1, parent as usize));
        }

        // Back-substitution, through the rows of each draw's node.
        let mut scratch = Vec::new();
        let of_batch =
            |own: &Leading| own.rows(&equations, k, stage, position, &mut scratch).to_vec();
        let rows: Vec<Vec<Four>> = model.nodes.leadings.iter().map(of_batch).collect();
        let width = rows[0].len() / k;
        let dense: Vec<_> = planned
            .crossed(position)
            .iter()
            .map(|&slot| slot as usize)
            .chain(plan.fixed.clone())
            .collect();
        let mut entries = vec![0.0; LANES * rows.len()];
        for i in (0..k).rev() {
            let (own, later) = draws[i * count..].split_at_mut(count);
            let mut at_nodes = |place: usize, entry: &dyn Fn(Four, Four) -> Four| -> Vec<f64> {
                for (out, rows) in entries.chunks_exact_mut(LANES).zip(&rows) {
                    out.copy_from_slice(&entry(rows[i * width + i], rows[i * width + place]).0);
                }
                self.nodes.iter().map(|&node| entries[node % entries.len()]).collect()
            };
            let (sds, means) = (
                at_nodes(i, &|inverse, _| inverse.sqrt()),
                at_nodes(width - 1, &|inverse, entry| inverse * entry),
            );
            own.iter_mut()
                .zip(sds.iter().zip(means))
                .for_each(|(own, (sd, mean))| *own = mean + sd * *own);
            let others = later
                .chunks_exact(count.max(1))
                .chain(dense.iter().map(|&slot| self.of_slot(slot)));
            for (place, other) in (i + 1..).zip(others) {
                let multiples = at_nodes(place, &|inverse, entry| inverse * entry);
                own.iter_mut()
                    .zip(multiples.iter().zip(other))
                    .for_each(|(own, (multiple, other))| *own -= multiple * other);
            }
        }
        draws
    }
}
