//! The cross-products of all effects, latent variables and the residual, laid out as planned.

use super::equations::Parts;
use super::plan::Home;
use super::products::Pair;
use crate::numeric::add_scaled;

/// What the data fix, whatever the spreads are.
pub struct System {
    /// For each stage, the [rows](super::plan::Stage::rows) of each position.
    pub stages: Vec<Vec<f64>>,
    /// The nonzero entries among dense variables, with their slots in ascending order.
    pub dense: Vec<(u32, u32, f64)>,
}

/// How the rows of one level of the noise enter a [`System`].
#[derive(Clone, Copy, PartialEq)]
pub struct Weighting {
    /// What their precision is multiplied by.
    pub weight: f64,
    /// What is added to their response. It needs an intercept.
    pub shift: f64,
}

impl Weighting {
    pub fn by(weight: f64) -> Self {
        Self { weight, shift: 0.0 }
    }
}

impl Parts {
    /// The system in which the rows of each level of the noise have its entry in `weights`.
    pub fn system(&self, weights: &[Weighting]) -> System {
        let Self { products, baseline, plan, .. } = self;
        let structure = &products.structure;
        let stages = plan.stages.iter().map(|stage| vec![0.0; stage.entries()]).collect();
        let mut system = System { stages, dense: self.fixed_entries(weights) };
        let precision = baseline.sigma.unit().powi(-2);
        let (mut form, mut fixed) = (vec![0.0; baseline.p + 1], vec![0.0; baseline.p + 1]);

        for (pair @ Pair { first, second }, table) in products.tables() {
            let noise = structure.noise.and_then(|key| products.levels_in(pair, table, key));
            let second_levels = &table.levels[usize::from(first != second)];
            let (left, right) = (&self.scales[first].scales, &self.scales[second].scales);
            let length = structure.row_length(pair);
            for (index, cell) in table.sums.chunks_exact(structure.width(pair)).enumerate() {
                let Weighting { weight, shift } =
                    weights[noise.map_or(0, |key| key.ids[index] as usize)];
                let weight = precision * weight;
                for (i, (row, scale)) in cell.chunks_exact(length).zip(left).enumerate() {
                    let own = Effect { grouping: first, level: table.levels[0][index], column: i };
                    for j in if first == second { i } else { 0 }..right.len() {
                        let other =
                            Effect { grouping: second, level: second_levels[index], column: j };
                        self.add(&mut system, own, other, weight * scale * right[j] * row[j]);
                    }
                    if first == second {
                        baseline.convert(&row[right.len()..], &mut form, &mut fixed);
                        fixed[baseline.p] += shift * row[right.len()];
                        self.add_fixed(&mut system, own, weight * scale, &fixed);
                    }
                }
            }
        }
        system.dense.sort_by_key(|&(i, j, _)| (i, j));
        system.dense.dedup_by(|later, kept| {
            let is_same = (later.0, later.1) == (kept.0, kept.1);
            kept.2 += if is_same { later.2 } else { 0.0 };
            is_same
        });
        system
    }

    /// The entries among the latent variables and the residual.
    fn fixed_entries(&self, weights: &[Weighting]) -> Vec<(u32, u32, f64)> {
        let (m, first) = (self.baseline.p + 1, self.plan.fixed.start);
        let mut matrix = vec![0.0; m * m];
        (0..m - 1).for_each(|i| matrix[i * m + i] = 1.0);
        matrix[m * m - 1] = self.baseline.misfit;
        let precision = self.baseline.sigma.unit().powi(-2);
        let plain = Weighting::by(1.0);
        for (group, own) in weights.iter().enumerate().filter(|&(_, &own)| own != plain) {
            for (sign, own) in [(1.0, own), (-1.0, &plain)] {
                self.baseline.add_cross_products(
                    &self.stats,
                    group,
                    sign * precision * own.weight,
                    own.shift,
                    &mut matrix,
                );
            }
        }
        let upper = (0..m).flat_map(|i| (i..m).map(move |j| (i, j)));
        let entries =
            upper.map(|(i, j)| ((first + i) as u32, (first + j) as u32, matrix[i * m + j]));
        entries.filter(|&(_, _, value)| value != 0.0).collect()
    }

    fn slot(&self, effect: Effect) -> Slot {
        let level = effect.level as usize;
        match self.plan.homes[effect.grouping] {
            Home::Stage(stage) => Slot::Chain {
                stage,
                column: effect.column,
                position: self.plan.stages[stage].positions[level] as usize,
            },
            Home::Dense(first) => Slot::Dense(
                (first + level * self.scales[effect.grouping].scales.len() + effect.column) as u32,
            ),
        }
    }

    /// The row of an effect in the chain.
    fn row<'s>(
        &self,
        system: &'s mut System,
        stage: usize,
        position: usize,
        column: usize,
    ) -> &'s mut [f64] {
        let planned = &self.plan.stages[stage];
        let rows = &mut system.stages[stage][planned.rows(position)];
        let width = rows.len() / planned.columns;
        &mut rows[column * width..][..width]
    }

    /// Adds to the entry of two effects, which lies in the row of the one that is eliminated first.
    fn add(&self, system: &mut System, a: Effect, b: Effect, value: f64) {
        let (a, b) = (self.slot(a), self.slot(b));
        match (a.min(b), a.max(b)) {
            (Slot::Chain { stage, column, position }, later) => {
                let own = &self.plan.stages[stage];
                let place = match later {
                    Slot::Chain { stage: upper, column, .. } if upper == stage => column,
                    Slot::Chain { stage: upper, column, .. } => {
                        own.columns + self.plan.stages[upper].slot() - own.above.start + column
                    }
                    Slot::Dense(slot) => {
                        own.columns
                            + own.above.len()
                            + own.crossed(position).partition_point(|&other| other < slot)
                    }
                };
                self.row(system, stage, position, column)[place] += value;
            }
            (Slot::Dense(i), Slot::Dense(j)) => system.dense.push((i, j, value)),
            (Slot::Dense(_), Slot::Chain { .. }) => unreachable!("the chain comes first"),
        }
    }

    /// Adds `weight` times an effect's `products` with the latent variables and the residual.
    fn add_fixed(&self, system: &mut System, effect: Effect, weight: f64, products: &[f64]) {
        match self.slot(effect) {
            Slot::Chain { stage, column, position } => {
                let row = self.row(system, stage, position, column);
                let start = row.len() - products.len();
                add_scaled(&mut row[start..], weight, products);
            }
            Slot::Dense(i) => {
                let entries = products.iter().zip(self.plan.fixed.start as u32..);
                system.dense.extend(entries.map(|(product, j)| (i, j, weight * product)));
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Effect {
    grouping: usize,
    level: u32,
    column: usize,
}

/// Where an effect is. The earlier that it is eliminated, the less.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    Chain { stage: usize, column: usize, position: usize },
    Dense(u32),
}
