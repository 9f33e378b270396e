//! Eliminates the chain from a system, at four values of the spreads at once.

use super::dense::{Four, LANES, Packed};
use super::grouping::Grouping;
use super::plan::{Home, Plan, Stage};
use super::system::System;
use crate::Result;
use crate::numeric::lanes::LogSum;
use crate::runtime::simd::{self, unrolled};
use crate::runtime::{cancel, parallel};

/// After so many levels the updates to the fixed terms are set aside, which limits their rounding.
const RUN: usize = 256;

/// The most entries in the rows of a level that are kept on the stack.
const SMALL: usize = 14;

/// The prior of one level's standardised effects, relative to sigma². Matrices are row-major.
pub struct LevelPrior {
    /// Lower triangular, and times its transpose the covariance.
    pub root: Vec<Four>,
    /// The upper triangle of the inverse of the covariance.
    pub precision: Vec<Four>,
    /// Of the covariance.
    pub log_determinant: Four,
}

impl LevelPrior {
    /// For each of the `groupings`, at up to four `points`. The last fills any lanes left over.
    pub fn at(groupings: &[Grouping], points: &[&[f64]]) -> Vec<Self> {
        let mut start = 0;
        let of_grouping = |grouping: &Grouping| {
            let k = grouping.columns();
            let (mut root, mut own) = (vec![Four::ZERO; k * k], vec![0.0; k * k]);
            for lane in 0..LANES {
                grouping.root(&points[lane.min(points.len() - 1)][start..], &mut own);
                root.iter_mut().zip(&own).for_each(|(entry, &own)| entry.0[lane] = own);
            }
            start += grouping.coordinates();
            Self::from_root(k, root)
        };
        groupings.iter().map(of_grouping).collect()
    }

    /// The variance of the combination of a level's effects that has these `weights`.
    #[inline(always)]
    pub fn variance_of(&self, weights: &[f64]) -> Four {
        let k = weights.len();
        let mut variance = Four::ZERO;
        for j in 0..k {
            let mut loading = Four::ZERO;
            (j..k).for_each(|i| loading += Four::splat(weights[i]) * self.root[i * k + j]);
            variance += loading * loading;
        }
        variance
    }

    fn from_root(k: usize, root: Vec<Four>) -> Self {
        // Row j holds column j of the root's inverse.
        let mut inverse = vec![Four::ZERO; k * k];
        let mut log_root = LogSum::<LANES>::EMPTY;
        for (j, column) in inverse.chunks_exact_mut(k).enumerate() {
            log_root.add(root[j * k + j]);
            for i in j..k {
                let known = Four::dot(&root[i * k..][..i], &column[..i]);
                column[i] = (Four::splat(f64::from(i == j)) - known) / root[i * k + i];
            }
        }
        let entry = |index: usize| {
            Four::dot(&inverse[index / k * k..][..k], &inverse[index % k * k..][..k])
        };
        let precision = (0..k * k).map(entry).collect();
        Self { root, precision, log_determinant: Four::splat(2.0) * log_root.total() }
    }
}

/// Copies the `values` of a level's `k` rows to every lane, and adds the prior's `precision`.
#[inline(always)]
pub fn load_rows(k: usize, values: &[f64], precision: &[Four], rows: &mut [Four]) {
    let width = values.len() / k;
    rows.iter_mut().zip(values).for_each(|(entry, &value)| *entry = Four::splat(value));
    for i in 0..k {
        (i..k).for_each(|j| rows[i * width + j] += precision[i * k + j]);
    }
}

/// Eliminates each of `k` rows from the later ones, and leaves the reciprocal of its pivot in place.
#[inline(always)]
pub fn factor_rows(k: usize, rows: &mut [Four]) {
    let width = rows.len() / k;
    for i in 0..k {
        let (own, later) = rows[i * width..].split_at_mut(width);
        own[i] = Four::ONE / own[i];
        for j in i + 1..k {
            let row = &mut later[(j - i - 1) * width..][..width];
            Four::add_scaled(&mut row[j..], Four::ZERO - own[j] * own[i], &own[j..]);
        }
    }
}

/// What is left once the chain is eliminated.
pub struct Reduced {
    /// Its dense variables hold their Schur complement, without the prior of their effects.
    pub front: Packed,
    /// Of the precision of the effects eliminated, over that of their prior.
    pub log_determinant: Four,
    /// For each stage but the first, the factored rows of every position, if they were asked for.
    pub upper_rows: Vec<Vec<Four>>,
}

/// The state of one elimination.
struct Elimination<'a> {
    plan: &'a Plan,
    front: Packed,
    /// The logs of the reciprocals of the pivots.
    logs: LogSum<LANES>,
    rows: Vec<Four>,
    slots: Vec<u32>,
    /// The grouping that `slots` were listed for.
    listed: Option<usize>,
}

/// Eliminates the chain under these `priors`, one for each grouping.
pub fn eliminate_chain(
    plan: &Plan,
    system: &System,
    priors: &[LevelPrior],
    keeps_rows: bool,
) -> Result<Reduced> {
    let front = Packed::zeros(plan.slots());
    let mut own = Elimination {
        plan,
        front,
        logs: LogSum::EMPTY,
        rows: Vec::new(),
        slots: Vec::new(),
        listed: None,
    };
    let mut upper_rows = vec![Vec::new(); plan.stages.len() - 1];
    let (leaves, corner) = (&plan.stages[0], plan.fixed.len() + 1);
    let precision = &priors[leaves.grouping].precision;
    let mut set_aside = vec![Four::ZERO; own.front.corner_mut(corner).len()];
    let (k, size) = (leaves.columns, plan.slots());
    let is_small = plan.dense() == corner && k * (k + size) <= SMALL;

    for run in parallel::pieces(0..leaves.levels(), RUN) {
        if run.start > 0 {
            cancel::check()?;
        }
        simd::dispatch(
            #[inline(always)]
            || {
                for leaf in run {
                    let values = &system.stages[0][leaves.rows(leaf)];
                    let (front, logs) = (own.front.entries_mut(), &mut own.logs);
                    if is_small {
                        unrolled!(k in [1 2] => unrolled!(size in [2 3 4 5] => {
                            eliminate_small(k, size, values, precision, front, logs);
                        }));
                    } else {
                        unrolled!(k in [1] => {
                            own.load(k, leaves, leaf, values, precision);
                            own.eliminate(k);
                        });
                    }
                    // A level above follows the last of those that it holds.
                    let (mut stage, mut position) = (0, leaf);
                    while let Some(&parent) = plan.stages[stage].parents.get(position)
                        && plan.stages[stage].parents.get(position + 1) != Some(&parent)
                    {
                        (stage, position) = (stage + 1, parent as usize);
                        own.eliminate_upper(stage, position, system, priors);
                        if keeps_rows {
                            upper_rows[stage - 1].extend_from_slice(&own.rows);
                        }
                    }
                }
            },
        );
        for (total, entry) in set_aside.iter_mut().zip(own.front.corner_mut(corner)) {
            *total += std::mem::replace(entry, Four::ZERO);
        }
    }

    let Elimination { mut front, logs, .. } = own;
    front.corner_mut(corner).copy_from_slice(&set_aside);
    for &(i, j, value) in &system.dense {
        front.row_mut(i as usize)[j as usize] += Four::splat(value);
    }
    let mut log_determinant = Four::ZERO - logs.total();
    for stage in &plan.stages {
        log_determinant +=
            Four::splat(stage.levels() as f64) * priors[stage.grouping].log_determinant;
    }
    Ok(Reduced { front, log_determinant, upper_rows })
}

/// Eliminates a level of `k` effects that touches all `size` slots of the packed `front`. With both
/// constant, its rows stay in registers.
#[inline(always)]
fn eliminate_small(
    k: usize,
    size: usize,
    values: &[f64],
    precision: &[Four],
    front: &mut [Four],
    logs: &mut LogSum<LANES>,
) {
    let (width, mut rows) = (k + size, [Four::ZERO; SMALL]);
    let (rows, front) = (&mut rows[..k * width], &mut front[..size * (size + 1) / 2]);
    load_rows(k, &values[..k * width], precision, rows);
    factor_rows(k, rows);
    for i in 0..k {
        let (inverse, entries) = (rows[i * width + i], &rows[i * width + k..][..size]);
        logs.add(inverse);
        let mut place = 0;
        for a in 0..size {
            Four::add_scaled(
                &mut front[place..][..size - a],
                Four::ZERO - inverse * entries[a],
                &entries[a..],
            );
            place += size - a;
        }
    }
}

impl Elimination<'_> {
    /// Takes up the rows of a `position`, which has `k` effects.
    #[inline(always)]
    fn load(
        &mut self,
        k: usize,
        stage: &Stage,
        position: usize,
        values: &[f64],
        precision: &[Four],
    ) {
        // Unless there are crossed effects, all the rows of a stage have the same slots.
        if self.listed != Some(stage.grouping) || self.plan.fixed.start > self.plan.head.start {
            self.plan.list_slots(stage, position, &mut self.slots);
            self.rows.resize(values.len(), Four::ZERO);
            self.listed = Some(stage.grouping);
        }
        load_rows(k, values, precision, &mut self.rows);
    }

    /// Eliminates the `k` rows taken up from the front.
    #[inline(always)]
    fn eliminate(&mut self, k: usize) {
        factor_rows(k, &mut self.rows);
        let (slots, width) = (&self.slots[..], self.slots.len() + k);
        for i in 0..k {
            let own = &self.rows[i * width..][..width];
            self.logs.add(own[i]);
            let (scale, entries) = (Four::ZERO - own[i], &own[k..]);
            for (a, &slot) in slots.iter().enumerate() {
                let (row, multiple) = (self.front.row_mut(slot as usize), scale * entries[a]);
                for (&other, &entry) in slots[a..].iter().zip(&entries[a..]) {
                    row[other as usize] += multiple * entry;
                }
            }
        }
    }

    /// Eliminates a level above the first stage, and clears its slots for the next.
    #[inline(always)]
    fn eliminate_upper(
        &mut self,
        stage: usize,
        position: usize,
        system: &System,
        priors: &[LevelPrior],
    ) {
        let own = &self.plan.stages[stage];
        let (k, values) = (own.columns, &system.stages[stage][own.rows(position)]);
        self.load(k, own, position, values, &priors[own.grouping].precision);
        for (i, row) in self.rows.chunks_exact_mut(values.len() / k).enumerate() {
            let updates = self.front.row_mut(own.slot() + i);
            let later = self.slots.iter().map(|&slot| slot as usize);
            for (entry, slot) in
                row[i..].iter_mut().zip((own.slot() + i..own.above.start).chain(later))
            {
                *entry += std::mem::replace(&mut updates[slot], Four::ZERO);
            }
        }
        self.eliminate(k);
    }
}

/// Adds the prior of the dense groupings that `includes` picks to the corner of the front in
/// `matrix`, and returns the log determinant of its covariance.
pub fn add_dense_priors(
    plan: &Plan,
    levels: &[usize],
    priors: &[LevelPrior],
    includes: impl Fn(usize) -> bool,
    matrix: &mut Packed,
) -> Four {
    let skipped = plan.slots() - matrix.size;
    let mut log_determinant = Four::ZERO;
    for (grouping, prior) in priors.iter().enumerate().filter(|&(grouping, _)| includes(grouping)) {
        let Home::Dense(first) = plan.homes[grouping] else { continue };
        let k = prior.root.len().isqrt();
        for start in (first - skipped..).step_by(k).take(levels[grouping]) {
            for i in 0..k {
                (i..k).for_each(|j| {
                    matrix.row_mut(start + i)[start + j] += prior.precision[i * k + j]
                });
            }
        }
        log_determinant += Four::splat(levels[grouping] as f64) * prior.log_determinant;
    }
    log_determinant
}
