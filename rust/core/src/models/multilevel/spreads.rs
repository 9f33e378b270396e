//! The posterior of the sds and correlations of group effects, on the scale of the data.

use super::Multilevel;
use super::grouping::{Grouping, Spread, Standardisation};
use super::integration::{Cloud, Particle};
use crate::Result;
use crate::columns::Table;
use crate::dist::Probability;
use crate::numeric::{add_scaled, dot, length};

impl Multilevel {
    /// `mean`, `median`, `lower` and `upper`: a row for each of the [`Grouping::spreads`] of each
    /// grouping.
    pub fn spreads(&self, level: f64) -> Result<Table> {
        let [lower, upper] = Probability::interval(level)?.map(|own| own.tails.below);
        let mut start = 0;
        let mut tasks = Vec::new();
        for (grouping, scales) in self.parts.groupings().iter().zip(&self.parts.scales) {
            tasks.extend(
                grouping.spreads().into_iter().map(|spread| ((grouping, scales, start, spread), 1)),
            );
            start += grouping.coordinates();
        }
        Table::build(
            &["mean", "median", "lower", "upper"],
            tasks,
            |(grouping, scales, start, spread), sink| {
                let values = values_of(&self.cloud, start, grouping, scales, spread);
                let is_infinite = spread.other.is_none() && self.nodes.df <= 1.0;
                let mean = if is_infinite { f64::INFINITY } else { self.cloud.mean(&values) };
                let [median, lower, upper] = self.cloud.quantiles(&values, [0.5, lower, upper]);
                sink.push([mean, median, lower, upper]);
                Ok(())
            },
        )
    }
}

/// A `spread` at each point of the `cloud`, in which its grouping's coordinates begin at `start`.
pub(super) fn values_of(
    cloud: &Cloud,
    start: usize,
    grouping: &Grouping,
    scales: &Standardisation,
    spread: Spread,
) -> Vec<f64> {
    let k = grouping.columns();
    let weights = [spread.column, spread.other.unwrap_or(spread.column)]
        .map(|column| scales.of_column(column));
    let (mut root, mut loadings) = (vec![0.0; k * k], [vec![0.0; k], vec![0.0; k]]);
    let value = |(point, particle): (&[f64], &Particle)| {
        grouping.root(&point[start..], &mut root);
        for (loadings, weights) in loadings.iter_mut().zip(&weights) {
            loadings.fill(0.0);
            root.chunks_exact(k)
                .zip(weights)
                .for_each(|(row, &weight)| add_scaled(loadings, weight, row));
        }
        let [own, other] = &loadings;
        match spread.other {
            Some(_) => dot(own, other) / (dot(own, own) * dot(other, other)).sqrt(),
            None => particle.sigma * length(own),
        }
    };
    cloud.iter().map(value).collect()
}
