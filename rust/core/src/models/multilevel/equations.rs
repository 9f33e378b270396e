//! A model's rows, ready to be solved at any value of the spreads.

use super::baseline::{Baseline, Sigma};
use super::dense::LANES;
use super::grouping::{Grouping, Spread, Standardisation};
use super::plan::Plan;
use super::products::{CrossProducts, Pair};
use super::system::System;
use crate::models::linear::Prior;
use crate::runtime::parallel;
use crate::stats::Stats;
use crate::{Error, Result};
use std::sync::Arc;

/// The most sds and correlations in a model.
pub const MAX_SPREADS: usize = 45;

/// Everything from which a [`System`] is built.
pub struct Parts {
    pub products: Arc<CrossProducts>,
    /// Those of the fixed terms, with a group for each level of the noise, or else just one.
    pub stats: Stats,
    pub baseline: Baseline,
    pub plan: Plan,
    /// For each grouping.
    pub scales: Vec<Standardisation>,
    /// [`Plan::cost`].
    pub cost: usize,
}

/// A system, with what it takes to eliminate it.
#[derive(Clone, Copy)]
pub struct Equations<'a> {
    pub system: &'a System,
    pub plan: &'a Plan,
    pub groupings: &'a [Grouping],
    /// The number of levels of each grouping.
    pub levels: &'a [usize],
    pub sigma: Sigma,
    /// [`Plan::cost`].
    pub cost: usize,
}

impl Equations<'_> {
    /// How many points to solve before progress is reported: about a second's worth.
    pub fn points_between_reports(&self) -> usize {
        LANES * parallel::threads() * (250_000_000 / self.cost).max(1)
    }
}

impl Parts {
    /// `spread` is the scale of the prior on each sd, as a multiple of sigma.
    pub fn new(
        products: Arc<CrossProducts>,
        stats: Stats,
        prior: &Prior,
        spread: f64,
    ) -> Result<Self> {
        let all = vec![0; stats.groups()];
        let baseline = Baseline::new(&Stats::regroup(&[&stats], &[&all], 1)?, prior)?;
        let plan = Plan::new(&products)?;
        let prior_scale =
            spread * baseline.sigma.unit() * (products.sigma_squares / products.n).sqrt();
        let columns = products.structure.groupings.iter().zip(&products.moments);
        let scales = columns
            .map(|(own, moments)| Standardisation::new(own, moments, products.n, prior_scale))
            .collect();
        let parts = Self { cost: plan.cost(), products, stats, baseline, plan, scales };
        if parts.dimension() > MAX_SPREADS {
            return Err(Error::value(
                "the number of sds and correlations",
                format!("at most {MAX_SPREADS}"),
                parts.dimension() as f64,
            ));
        }
        Ok(parts)
    }

    pub fn groupings(&self) -> &[Grouping] {
        &self.products.structure.groupings
    }

    /// The number of coordinates of the spreads.
    pub fn dimension(&self) -> usize {
        self.groupings().iter().map(Grouping::coordinates).sum()
    }

    /// For each coordinate, whether it belongs to a large grouping.
    pub fn leading_coordinates(&self) -> Vec<bool> {
        let of_grouping =
            |(index, own): (usize, &Grouping)| vec![self.plan.is_leading(index); own.coordinates()];
        self.groupings().iter().enumerate().flat_map(of_grouping).collect()
    }

    pub fn equations<'a>(&'a self, system: &'a System) -> Equations<'a> {
        let (plan, levels) = (&self.plan, &self.products.levels[..]);
        Equations {
            system,
            plan,
            groupings: self.groupings(),
            levels,
            sigma: self.baseline.sigma,
            cost: self.cost,
        }
    }

    /// A first guess at the coordinates of the spreads, from each column's analysis of variance.
    pub fn rough_spreads(&self) -> Vec<f64> {
        let variations: Vec<_> =
            (0..self.groupings().len()).map(|own| self.variations(own)).collect();
        let (n, misfit) = (self.products.n, self.baseline.misfit);
        let variance = match self.baseline.sigma {
            Sigma::Known(_) => 1.0,
            Sigma::Unknown { .. } => {
                let within = |own: &Variation| {
                    (misfit - own.squares).max(1e-15 * misfit) / (n - own.levels).max(1.0)
                };
                variations.iter().flatten().map(within).fold(f64::INFINITY, f64::min)
            }
        };
        let log_sd = |own: &Variation| {
            let excess = (own.squares / variance - own.levels).max(own.levels.sqrt());
            Some(0.5 * (excess / own.information).ln())
                .filter(|own| own.is_finite())
                .unwrap_or_default()
        };
        let of_grouping = |(grouping, variations): (&Grouping, &Vec<Variation>)| -> Vec<f64> {
            let guess = |spread: Spread| {
                if spread.other.is_some() { 0.0 } else { log_sd(&variations[spread.column]) }
            };
            grouping.spreads().into_iter().map(guess).collect()
        };
        self.groupings().iter().zip(&variations).flat_map(of_grouping).collect()
    }

    /// Of each column of a grouping, on its own.
    fn variations(&self, grouping: usize) -> Vec<Variation> {
        let (pair, structure) =
            (Pair { first: grouping, second: grouping }, &self.products.structure);
        let (scales, length) = (&self.scales[grouping].scales, structure.row_length(pair));
        let precision = self.baseline.sigma.unit().powi(-2);
        let mut variations = vec![Variation::default(); scales.len()];
        for cell in self.products.tables[grouping].sums.chunks_exact(structure.width(pair)) {
            for (column, (row, own)) in cell.chunks_exact(length).zip(&mut variations).enumerate() {
                if row[column] > 0.0 {
                    own.levels += 1.0;
                    own.squares += precision * self.baseline.residual(&row[scales.len()..]).powi(2)
                        / row[column];
                    own.information += precision * row[column] * scales[column].powi(2);
                }
            }
        }
        variations
    }
}

/// What a separate coefficient for each level would explain of the baseline's residuals.
#[derive(Clone, Copy, Default)]
struct Variation {
    /// Those in which the column is not all zero.
    levels: f64,
    squares: f64,
    /// The sum of squares of the standardised column.
    information: f64,
}
