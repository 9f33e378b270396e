//! Linear combinations of effects and fixed terms, and their mean and variance at each node.

use super::conditional::Conditional;
use super::dense::{Four, LANES, Packed};
use super::equations::Equations;
use super::leading::Leading;
use super::plan::Home;
use crate::runtime::simd::{self, unrolled};

/// Stands for a level that the fit has not seen, whose effects are fresh draws from their prior.
pub const UNSEEN: u32 = u32::MAX;

/// The effects of one level in a [`Combination`].
#[derive(Clone, Copy)]
struct Part {
    grouping: usize,
    level: u32,
    /// Where its weights start.
    start: usize,
}

/// A linear combination of latent variables and standardised effects.
pub struct Combination {
    /// A location, and then a loading on each latent variable.
    pub form: Vec<f64>,
    parts: Vec<Part>,
    weights: Vec<f64>,
}

impl Combination {
    /// Zero, in a model of `p` fixed terms.
    pub fn new(p: usize) -> Self {
        Self { form: vec![0.0; p + 1], parts: Vec::new(), weights: Vec::new() }
    }

    /// Each grouping and level that it holds, with the weights on that level's effects.
    #[inline(always)]
    pub fn levels(&self) -> impl Iterator<Item = (usize, u32, &[f64])> {
        let ends = self.parts.iter().skip(1).map(|next| next.start).chain([self.weights.len()]);
        self.parts
            .iter()
            .zip(ends)
            .map(|(part, end)| (part.grouping, part.level, &self.weights[part.start..end]))
    }

    /// Leaves only the form.
    #[inline(always)]
    pub fn clear_effects(&mut self) {
        self.parts.clear();
        self.weights.clear();
    }

    /// Adds a level's `k` effects, and returns the place for their weights. A level may be added once.
    #[inline(always)]
    pub fn add_level(&mut self, grouping: usize, level: u32, k: usize) -> &mut [f64] {
        let start = self.weights.len();
        self.parts.push(Part { grouping, level, start });
        self.weights.resize(start + k, 0.0);
        &mut self.weights[start..]
    }
}

/// A level of the chain that a combination reaches.
#[derive(Clone, Copy)]
struct Step {
    stage: usize,
    position: usize,
    /// Where its weights start, if it has any of its own.
    start: Option<usize>,
}

/// Finds the distribution of combinations, by passing their weights up through the factored rows.
pub struct Evaluator<'a> {
    equations: Equations<'a>,
    /// Each serves every so many of the `conditionals`, in turn.
    leadings: &'a [Leading],
    conditionals: &'a [Conditional],
    /// The last combination's mean at each node.
    pub means: Vec<f64>,
    /// Its variance there, relative to sigma².
    pub variances: Vec<f64>,
    own_steps: Vec<Step>,
    /// In the order of elimination.
    steps: Vec<Step>,
    /// The dense slots that the combination reaches, in ascending order.
    reached: Vec<u32>,
    /// How many of them are in the head.
    in_head: usize,
    /// The weight on each slot. All are zero between uses.
    weights: Vec<Four>,
    own_weights: Vec<Four>,
    rows: Vec<Four>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        equations: Equations<'a>,
        leadings: &'a [Leading],
        conditionals: &'a [Conditional],
    ) -> Self {
        let nodes = LANES * conditionals.len();
        Self {
            equations,
            leadings,
            conditionals,
            means: vec![0.0; nodes],
            variances: vec![0.0; nodes],
            own_steps: Vec::new(),
            steps: Vec::new(),
            reached: Vec::new(),
            in_head: 0,
            weights: vec![Four::ZERO; equations.plan.slots()],
            own_weights: vec![
                Four::ZERO;
                equations.plan.slots().max(equations.plan.stages[0].columns)
            ],
            rows: Vec::new(),
        }
    }

    /// Fills [`Self::means`] and [`Self::variances`].
    pub fn evaluate(&mut self, combination: &Combination) {
        self.trace(combination);
        simd::dispatch(
            #[inline(always)]
            || {
                for (first, leading) in self.leadings.iter().enumerate() {
                    self.load(combination);
                    let mut variance = Four::ZERO;
                    for index in 0..self.steps.len() {
                        let step = self.steps[index];
                        let k = self.equations.plan.stages[step.stage].columns;
                        variance +=
                            unrolled!(k in [1 2] => self.pass_up(k, step, combination, leading));
                    }
                    variance += self.pass_head(leading);
                    self.finish(combination, first, variance);
                }
            },
        );
    }

    /// Lists the steps that the combination takes, and the slots that it reaches.
    #[inline(always)]
    fn trace(&mut self, combination: &Combination) {
        let plan = self.equations.plan;
        let top = plan.stages.len() - 1;
        self.own_steps.clear();
        self.steps.clear();
        self.reached.clear();
        for &Part { grouping, level, start } in
            combination.parts.iter().filter(|part| part.level != UNSEEN)
        {
            match plan.homes[grouping] {
                Home::Stage(stage) => {
                    let position = plan.stages[stage].positions[level as usize] as usize;
                    self.own_steps.push(Step { stage, position, start: Some(start) });
                }
                Home::Dense(first) => {
                    let k = self.equations.groupings[grouping].columns() as u32;
                    self.reached.extend((0..k).map(|column| first as u32 + level * k + column));
                }
            }
        }
        self.own_steps.sort_unstable_by(|a, b| {
            let stage = a.stage.max(b.stage);
            let holder = |own: &Step| (plan.holder(own.stage, own.position, stage), own.stage);
            holder(a).cmp(&holder(b))
        });
        for (index, &own) in self.own_steps.iter().enumerate() {
            self.steps.push(own);
            // The levels above follow, up to the first that also holds the next step, or is it.
            let next = self.own_steps.get(index + 1);
            for stage in own.stage + 1..=top {
                let position = plan.holder(own.stage, own.position, stage);
                if next.is_some_and(|next| {
                    next.stage <= stage && plan.holder(next.stage, next.position, stage) == position
                }) {
                    break;
                }
                self.steps.push(Step { stage, position, start: None });
            }
        }
        for step in self.steps.iter().filter(|step| step.stage == top) {
            self.reached.extend(plan.stages[top].crossed(step.position));
        }
        self.reached.sort_unstable();
        self.reached.dedup();
        self.in_head = self.reached.partition_point(|&slot| (slot as usize) < plan.head.end);
        // Through the head it reaches the whole tail.
        let rest = if self.in_head > 0 { plan.head.end } else { plan.fixed.start };
        self.reached.truncate(self.reached.partition_point(|&slot| (slot as usize) < rest));
        self.reached.extend(rest as u32..plan.fixed.end as u32);
    }

    /// Puts the weights of dense variables in their slots.
    #[inline(always)]
    fn load(&mut self, combination: &Combination) {
        let plan = self.equations.plan;
        let mut put = |first: usize, weights: &[f64]| {
            self.weights[first..]
                .iter_mut()
                .zip(weights)
                .for_each(|(slot, &own)| *slot = Four::splat(own));
        };
        put(plan.fixed.start, &combination.form[1..]);
        for (grouping, level, weights) in combination.levels() {
            if let (Home::Dense(first), false) = (plan.homes[grouping], level == UNSEEN) {
                put(first + level as usize * weights.len(), weights);
            }
        }
    }

    /// Replaces the weights on a level's `k` effects by those on what their mean depends on, and
    /// returns the variance about that mean.
    #[inline(always)]
    fn pass_up(
        &mut self,
        k: usize,
        step: Step,
        combination: &Combination,
        leading: &Leading,
    ) -> Four {
        let plan = self.equations.plan;
        let (stage, own) = (&plan.stages[step.stage], &mut self.own_weights[..k]);
        for (i, own) in own.iter_mut().enumerate() {
            *own = Four::splat(step.start.map_or(0.0, |start| combination.weights[start + i]));
            if step.stage > 0 {
                *own += std::mem::replace(&mut self.weights[stage.slot() + i], Four::ZERO);
            }
        }
        let rows = leading.rows(&self.equations, k, step.stage, step.position, &mut self.rows);
        let (width, crossed) = (rows.len() / k, stage.crossed(step.position));
        let mut variance = Four::ZERO;
        for i in 0..k {
            let row = &rows[i * width..][..width];
            variance += own[i] * own[i] * row[i];
            let multiple = Four::ZERO - own[i] * row[i];
            Four::add_scaled(&mut own[i + 1..], multiple, &row[i + 1..k]);
            let (above, later) = row[k..].split_at(stage.above.len());
            Four::add_scaled(&mut self.weights[stage.above.clone()], multiple, above);
            for (&slot, &entry) in crossed.iter().zip(later) {
                self.weights[slot as usize] += multiple * entry;
            }
            Four::add_scaled(
                &mut self.weights[plan.fixed.start..],
                multiple,
                &later[crossed.len()..],
            );
        }
        variance
    }

    /// The same for the head.
    #[inline(always)]
    fn pass_head(&mut self, leading: &Leading) -> Four {
        let (plan, slots) = (self.equations.plan, &self.reached[..self.in_head]);
        let weights = take_weights(slots, &mut self.weights, &mut self.own_weights);
        for (&slot, &weight) in slots.iter().zip(weights) {
            let slopes = &leading.slopes[(slot as usize - plan.head.start) * plan.tail()..];
            Four::add_scaled(&mut self.weights[plan.head.end..], Four::ZERO - weight, slopes);
        }
        variance_of(&leading.covariance, plan.head.start, slots, weights)
    }

    /// Adds what is left in the tail to the `variance` so far, at each node that shares the leading
    /// part number `first`.
    #[inline(always)]
    fn finish(&mut self, combination: &Combination, first: usize, variance: Four) {
        let (plan, slots) = (self.equations.plan, &self.reached[self.in_head..]);
        let response = std::mem::replace(&mut self.weights[plan.fixed.end], Four::ZERO);
        let weights = take_weights(slots, &mut self.weights, &mut self.own_weights);
        for batch in (first..self.conditionals.len()).step_by(self.leadings.len()) {
            let conditional = &self.conditionals[batch];
            let mut mean = Four::ZERO - response;
            for (&slot, &weight) in slots.iter().zip(weights) {
                mean += weight * conditional.mean[slot as usize - plan.head.end];
            }
            let mut variance =
                variance + variance_of(&conditional.covariance, plan.head.end, slots, weights);
            for (grouping, _, own) in combination.levels().filter(|&(_, level, _)| level == UNSEEN)
            {
                variance += conditional.priors[grouping].variance_of(own);
            }
            self.means[batch * LANES..][..LANES]
                .copy_from_slice(&(Four::splat(combination.form[0]) + mean).0);
            self.variances[batch * LANES..][..LANES].copy_from_slice(&variance.0);
        }
    }
}

/// Moves the `weights` in these `slots` to the start of `out`, and leaves zeros.
#[inline(always)]
fn take_weights<'a>(slots: &[u32], weights: &mut [Four], out: &'a mut [Four]) -> &'a [Four] {
    for (out, &slot) in out.iter_mut().zip(slots) {
        *out = std::mem::replace(&mut weights[slot as usize], Four::ZERO);
    }
    &out[..slots.len()]
}

/// The variance of the `weights` on ascending `slots`, given the `covariance` of those from `first` on.
#[inline(always)]
fn variance_of(covariance: &Packed, first: usize, slots: &[u32], weights: &[Four]) -> Four {
    let mut variance = Four::ZERO;
    for (a, (&slot, &weight)) in slots.iter().zip(weights).enumerate() {
        let row = covariance.row(slot as usize - first);
        let mut later = Four::ZERO;
        for (&other, &weight) in slots[a + 1..].iter().zip(&weights[a + 1..]) {
            later += weight * row[other as usize - first];
        }
        variance += weight * (weight * row[slot as usize - first] + later + later);
    }
    variance
}
