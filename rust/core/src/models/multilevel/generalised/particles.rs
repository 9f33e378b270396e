//! Weighted joint values of the parameters and one level's effects, and the answers that they give.

use super::estimate::{disagreement, estimate};
use super::nodes::Nodes;
use super::problem::Level;
use super::quadrature::{self, Conditional, Node, exponentials, grid};
use super::rows::{Observation, push_fixed_parts};
use super::{Eight, Generalised, MAX_COLUMNS, Vector, ZEROS};
use crate::Result;
use crate::dist::Tabulated;
use crate::models::glm::rows::Group;
use crate::models::multilevel::Effect;
use crate::numeric::elementary::select;
use crate::numeric::lanes::{LANES, Lanes};
use crate::numeric::sobol;
use crate::runtime::{cancel, parallel, simd};

/// How far a tier may be from the one before, as a share of the limits. Its error is about as large.
pub const AGREEMENT: f64 = 0.4;

/// The same for the last tier, beyond which nothing can be done.
pub const LAST_AGREEMENT: f64 = 1.0;

/// A quantile of Student's t with 4 degrees of freedom, whose tails cover any level's posterior.
pub fn student_quantile(below: f64) -> f64 {
    let root = (4.0 * below * (1.0 - below)).sqrt();
    (2.0 * ((root.acos() / 3.0).cos() / root - 1.0).max(0.0).sqrt()).copysign(below - 0.5)
}

/// A proposal for a level's scores: independent t variables, with their means and sds as scales.
pub struct Proposal {
    columns: usize,
    means: Vector,
    sds: Vector,
}

impl Proposal {
    /// From each node's share of the posterior.
    #[inline(always)]
    pub fn new(columns: usize, grid: &[Node], shares: &[Eight]) -> Self {
        let (mut means, mut sds) = (ZEROS, ZEROS);
        for axis in 0..columns {
            let mut squares = Eight::ZERO;
            for (node, share) in grid.iter().zip(shares) {
                means[axis].add_times(node.scores[axis], share);
                squares.add_times(node.scores[axis] * node.scores[axis], share);
            }
            sds[axis] = (squares - means[axis] * means[axis]).sqrt();
        }
        Self { columns, means, sds }
    }

    /// The t variables at these `scores`.
    #[inline(always)]
    pub fn deviates(&self, scores: &Vector) -> Vector {
        std::array::from_fn(|axis| (scores[axis] - self.means[axis]) / self.sds[axis])
    }

    /// The scores at these t variables, and one over the proposal's density there.
    #[inline(always)]
    pub fn at(&self, deviates: &Vector) -> (Vector, Eight) {
        let (mut scores, mut volume) = (ZEROS, Eight::ONE);
        for axis in 0..self.columns {
            let (t, sd) = (deviates[axis], self.sds[axis]);
            let base = Eight::ONE + Eight::splat(0.25) * t * t;
            scores[axis] = self.means[axis] + sd * t;
            volume = volume * sd * base * base * base.sqrt() * Eight::splat(8.0 / 3.0);
        }
        (scores, volume)
    }
}

/// A kind of question, whose answers need about as many nodes in every level.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    /// A column, and any fixed term to add to it.
    Effect(usize, Option<usize>),
    /// The linear predictor of a row in a level that was seen.
    Seen,
    /// That of a row in a new level.
    Unseen,
}

/// The fixed part of a [`Form`].
#[derive(Clone, Copy)]
pub enum Fixed<'a> {
    Term(Option<usize>),
    /// That of one row, with its offset.
    Row(Group<'a>),
}

/// A linear combination of the coefficients and a level's effects.
#[derive(Clone, Copy)]
pub struct Form<'a> {
    pub fixed: Fixed<'a>,
    /// The weight of each standardised effect.
    pub varying: [f64; MAX_COLUMNS],
    /// The lowest tier that its answer may come from.
    pub first_tier: usize,
}

/// A fitted row, with the negative count that takes it out again.
pub type Removal<'a> = (Group<'a>, Observation);

/// Some rounds of one level's effects, at each batch of nodes.
pub struct Particles<'a> {
    pub nodes: &'a Nodes,
    /// For each batch and round, those of each column.
    effects: Vec<Eight>,
    /// For each batch and round.
    pub weights: Vec<Eight>,
}

impl Particles<'_> {
    /// The value of `form` at each.
    pub fn values(&self, form: &Form) -> Vec<Eight> {
        let (count, batches) = (self.weights.len(), self.nodes.points.len());
        let (k, mut values) = (self.effects.len() / count, Vec::with_capacity(count));
        let mut fixed = Vec::with_capacity(batches);
        match form.fixed {
            Fixed::Term(None) => fixed.resize(batches, Eight::ZERO),
            Fixed::Term(Some(term)) => {
                fixed.extend(self.nodes.points.iter().map(|own| own.values[term]));
            }
            Fixed::Row(row) => {
                fixed.resize(batches, Eight::splat(row.offsets()[0]));
                for entry in row.entries() {
                    let (column, value) =
                        (row.column(entry, 0), Eight::splat(row.values(entry)[0]));
                    let pairs = fixed.iter_mut().zip(&self.nodes.points);
                    for (sum, points) in pairs.filter(|_| column < row.terms()) {
                        *sum += value * points.values[column];
                    }
                }
            }
        }
        simd::dispatch(
            #[inline(always)]
            || {
                for (effects, &fixed) in self.effects.chunks(k * count / batches).zip(&fixed) {
                    for own in effects.chunks_exact(k) {
                        values.push(fixed + Lanes::dot_shared(own, &form.varying));
                    }
                }
            },
        );
        values
    }

    fn distribution(&self, form: &Form) -> Option<Tabulated> {
        estimate(&self.values(form), &self.weights)
    }
}

impl Generalised {
    /// The particles at each node of a `tier`. A narrow posterior needs few, since its levels'
    /// quantiles mostly follow from their moments.
    fn rounds(&self, tier: usize) -> usize {
        let k = self.problem.columns;
        let most = if self.tiers.is_narrow() { [16, 64, 128][k - 1] } else { usize::MAX };
        ((32 << k) >> (tier.saturating_sub(2) / 2)).clamp(4, most)
    }

    /// The t variables of each round at each batch of a `tier`, from Sobol points.
    fn deviates(&self, tier: usize) -> &[Eight] {
        /// The cloud's own scrambles are small numbers.
        const SCRAMBLE: u32 = 1000;
        self.deviates[tier].get_or_init(|| {
            let (k, rounds, mut point) =
                (self.problem.columns, self.rounds(tier), [0.0; MAX_COLUMNS]);
            let mut all = vec![Eight::ZERO; (rounds * k) << tier];
            for index in 0..(LANES * rounds) << tier {
                sobol::uniform(index, SCRAMBLE + tier as u32, &mut point);
                let (node, round) = (index / rounds, index % rounds);
                let own = &mut all[(node / LANES * rounds + round) * k..][..k];
                for (own, below) in own.iter_mut().zip(point) {
                    own.0[node % LANES] = student_quantile(below);
                }
            }
            all
        })
    }

    /// Those of a `level` at a `tier`, as they would be after any `removal`.
    pub(super) fn particles(
        &self,
        level: &Level,
        removal: Option<&Removal>,
        tier: usize,
    ) -> Result<Particles<'_>> {
        let (problem, nodes) = (&self.problem, self.tiers.get(tier));
        let (k, rounds) = (problem.columns, self.rounds(tier));
        let rung = level.plan.rung + usize::from(removal.is_some());
        let grid = grid(k, rung.min(quadrature::top_rung(k)));
        let fewer = removal.map(|&(_, row)| [level.rows, &[row]].concat());
        let count = rounds * nodes.points.len();
        let (mut effects, mut weights) = (Vec::with_capacity(k * count), Vec::with_capacity(count));
        let (mut fixed, mut shares) = (Vec::with_capacity(level.rows.len() + 1), Vec::new());
        let batches = nodes.points.iter().zip(&nodes.weights);
        for ((points, &weight), deviates) in batches.zip(self.deviates(tier).chunks(k * rounds)) {
            cancel::check()?;
            fixed.clear();
            for design in [level.design].into_iter().chain(removal.map(|own| own.0)) {
                push_fixed_parts(design, &points.values, &mut fixed);
            }
            let mut conditional = Conditional::new(problem, level, points, &fixed);
            // Dividing by the integral of all the rows also weights the nodes as a removal does.
            let log_integral = conditional.integrate(grid, &mut shares);
            if let Some(rows) = &fewer {
                conditional = Conditional::new(problem, &Level { rows, ..*level }, points, &fixed);
                conditional.integrate(grid, &mut shares);
            }
            simd::dispatch(
                #[inline(always)]
                || {
                    let proposal = Proposal::new(k, grid, &shares);
                    for own in deviates.chunks_exact(k) {
                        let mut deviates = ZEROS;
                        deviates[..k].copy_from_slice(own);
                        let (scores, volume) = proposal.at(&deviates);
                        let (found, log_density) = conditional.log_density(&scores);
                        let ratio = exponentials(log_density - log_integral) * volume;
                        let counted = |value: &Eight| {
                            Eight::from_fn(|lane| select(ratio.0[lane] > 0.0, value.0[lane], 0.0))
                        };
                        weights.push(counted(&(weight * ratio)));
                        found[..k].iter().for_each(|own| effects.push(counted(own)));
                    }
                },
            );
        }
        Ok(Particles { nodes, effects, weights })
    }

    /// The distribution of each of a level's `forms`, from the first tier that agrees with the one
    /// before as far as the Normal score `reach`. It is `None` if none does.
    pub(super) fn distributions(
        &self,
        level: &Level,
        removal: Option<&Removal>,
        forms: &[Form],
        reach: f64,
    ) -> Result<Vec<Option<Tabulated>>> {
        let (top, mut found) = (self.tiers.top(), vec![None; forms.len()]);
        let mut open: Vec<usize> = (0..forms.len()).collect();
        let first = forms.iter().map(|form| form.first_tier).min().unwrap_or(top);
        for tier in first - 1..=top {
            if open.is_empty() {
                break;
            }
            let particles = self.particles(level, removal, tier)?;
            open.retain(|&form| {
                if tier + 1 < forms[form].first_tier || cancel::is_requested() {
                    return true;
                }
                let own = particles.distribution(&forms[form]);
                let (reach, most) =
                    if tier == top { (0.0, LAST_AGREEMENT) } else { (reach, AGREEMENT) };
                let gap = disagreement(found[form].as_ref(), own.as_ref(), reach);
                found[form] = own;
                gap > most || gap.is_nan()
            });
        }
        open.into_iter().for_each(|form| found[form] = None);
        cancel::check().map(|()| found)
    }

    /// The form of an `effect`.
    pub(super) fn form_of(&self, effect: Effect, first_tier: usize) -> Form<'_> {
        let mut varying = [0.0; MAX_COLUMNS];
        varying[..self.problem.columns]
            .copy_from_slice(&self.problem.scales.of_column(effect.column));
        Form { fixed: Fixed::Term(effect.fixed), varying, first_tier }
    }

    /// For each of the `topics`, the lowest tier at which some fitted levels answer as they do at a
    /// far higher one. Two low tiers could agree by chance, and would then do so in every level.
    pub(super) fn first_tiers(&self, topics: &[Topic]) -> Result<Vec<usize>> {
        const PROBES: usize = 10;
        let known = || self.first_tiers.lock().expect("nothing panics under the lock");
        let new: Vec<Topic> =
            topics.iter().copied().filter(|topic| !known().contains_key(topic)).collect();
        if !new.is_empty() {
            let problem = &self.problem;
            let all = || (0..problem.levels()).filter(|&own| !problem.level(own).rows.is_empty());
            let largest = all().max_by_key(|&own| problem.level(own).rows.len());
            let mut probes: Vec<usize> = all().step_by(problem.levels().div_ceil(PROBES)).collect();
            probes.extend(largest.filter(|own| !probes.contains(own)));
            let found = parallel::map(probes, |probe| self.probed(probe, &new))?;
            for (index, &topic) in new.iter().enumerate() {
                known().insert(topic, found.iter().map(|own| own[index]).fold(1, usize::max));
            }
        }
        Ok(topics.iter().map(|topic| known()[topic]).collect())
    }

    /// The same for one level. [`Topic::Unseen`] must be asked alone.
    fn probed(&self, probe: usize, topics: &[Topic]) -> Result<Vec<usize>> {
        let (seen, top) = (self.problem.level(probe), self.tiers.top());
        let level = if topics == [Topic::Unseen] { self.problem.level(usize::MAX) } else { seen };
        let form = |topic: &Topic| match *topic {
            Topic::Effect(column, fixed) => self.form_of(Effect { column, fixed }, 0),
            Topic::Seen | Topic::Unseen => Form {
                fixed: Fixed::Row(seen.design.part(0..1)),
                varying: seen.rows[0].varying,
                first_tier: 0,
            },
        };
        let forms: Vec<Form> = topics.iter().map(form).collect();
        // The tier that one is compared with is further up where that is cheap.
        let judge = |tier: usize| (tier + 4).min(7).max(tier + 2).min(top);
        let (mut found, mut tiers) = (vec![vec![None]; forms.len()], vec![top; forms.len()]);
        for tier in 1..=top {
            if !tiers.contains(&top) {
                break;
            }
            let particles = self.particles(&level, None, tier)?;
            for ((form, found), first) in forms.iter().zip(&mut found).zip(&mut tiers) {
                found.push(particles.distribution(form));
                let agrees = |&lower: &usize| {
                    judge(lower) == tier
                        && disagreement(found[lower].as_ref(), found[tier].as_ref(), 0.0)
                            <= AGREEMENT
                };
                *first = (1..tier).find(agrees).unwrap_or(top).min(*first);
            }
        }
        Ok(tiers)
    }
}
