//! What is left of the response once the posterior means are taken from it.

use super::Multilevel;
use super::combination::Combination;
use super::products::Pair;
use crate::Result;
use crate::numeric::{add_scaled, dot};
use crate::runtime::parallel;

/// Weighted sums of the residuals at the posterior means.
pub struct Residuals {
    /// Their squares, in each level of the noise.
    pub squares: Vec<f64>,
    /// For each grouping, their products with each column in each level, as the tables centre it.
    pub scores: Vec<Vec<f64>>,
    /// The mean effects themselves, in the same order.
    pub effects: Vec<Vec<f64>>,
}

impl Multilevel {
    /// The posterior mean of each effect of each level, for columns as the tables centre them.
    fn mean_effects(&self, grouping: usize) -> Result<Vec<f64>> {
        let scales = &self.parts.scales[grouping].scales;
        let tasks = parallel::pieces(
            0..self.parts.products.levels[grouping],
            parallel::grain(self.combination_cost()),
        );
        let parts = parallel::map(tasks.collect(), |levels| {
            let (mut evaluator, mut combination) =
                (self.evaluator(), Combination::new(self.parts.baseline.p));
            let mut means = Vec::new();
            for level in levels {
                for (column, &scale) in scales.iter().enumerate() {
                    combination.clear_effects();
                    combination.add_level(grouping, level as u32, scales.len())[column] = scale;
                    evaluator.evaluate(&combination);
                    means.push(dot(&evaluator.means, &self.nodes.weights));
                }
            }
            Ok(means)
        })?;
        Ok(parts.concat())
    }

    pub(super) fn mean_residuals(&self) -> Result<Residuals> {
        let (baseline, products, stats) =
            (&self.parts.baseline, &self.parts.products, &self.parts.stats);
        let (structure, latents, p) = (&products.structure, self.latent_mean(), baseline.p);
        let effects: Vec<_> = (0..structure.groupings.len())
            .map(|own| self.mean_effects(own))
            .collect::<Result<_>>()?;
        let (mut form, mut converted) = (vec![0.0; p + 1], vec![0.0; p + 1]);
        let mut without_fixed = |row: &[f64]| {
            baseline.convert(row, &mut form, &mut converted);
            converted[p] - dot(&converted[..p], &latents)
        };
        let of_group = |group: usize| {
            stats.root(group).chunks_exact(p + 1).map(|row| without_fixed(row).powi(2)).sum()
        };
        let mut squares: Vec<f64> = (0..stats.groups()).map(of_group).collect();
        let mut scores: Vec<_> = effects.iter().map(|own| vec![0.0; own.len()]).collect();

        for (pair @ Pair { first, second }, table) in products.tables() {
            let noise = structure.noise.and_then(|key| products.levels_in(pair, table, key));
            let [k, other_k] = [first, second].map(|own| structure.groupings[own].columns());
            for (index, cell) in table.sums.chunks_exact(structure.width(pair)).enumerate() {
                let start = table.levels[0][index] as usize * k;
                let other_start =
                    table.levels[usize::from(first != second)][index] as usize * other_k;
                let total = &mut squares[noise.map_or(0, |key| key.ids[index] as usize)];
                for (place, row) in
                    (start..start + k).zip(cell.chunks_exact(structure.row_length(pair)))
                {
                    let (effect, explained) = (
                        effects[first][place],
                        dot(&row[..other_k], &effects[second][other_start..][..other_k]),
                    );
                    scores[first][place] -= explained;
                    if first == second {
                        let product = without_fixed(&row[k..]);
                        scores[first][place] += product;
                        *total += effect * (explained - 2.0 * product);
                    } else {
                        add_scaled(&mut scores[second][other_start..], -effect, row);
                        *total += 2.0 * effect * explained;
                    }
                }
            }
        }
        Ok(Residuals { squares, scores, effects })
    }
}
