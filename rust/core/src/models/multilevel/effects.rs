//! The posterior of each level's effects.

use std::collections::HashMap;

use super::Multilevel;
use super::combination::Combination;
use super::mixture::StudentMixture;
use crate::columns::{Missing, Nullable, Sink, Table};
use crate::dist::{Distribution, Probability, QuantileCache, StudentT, Summary, Tabulated};
use crate::posterior::ColumnKind;
use crate::runtime::parallel;
use crate::{Error, Result};

/// One of a grouping's effects.
#[derive(Debug, Clone, Copy)]
pub struct Effect {
    /// Among the grouping's columns.
    pub column: usize,
    /// The fixed term to add to it, if any.
    pub fixed: Option<usize>,
}

impl Multilevel {
    /// `n`, `mean`, `sd`, `lower` and `upper`: a row for each level and each of the `effects`.
    pub fn effects(&self, grouping: usize, effects: &[Effect], level: f64) -> Result<Table> {
        let interval = Probability::interval(level)?;
        self.effect_table(&Summary::NAMES_WITH_N, grouping, effects, || {
            let mut cache = QuantileCache::new(interval);
            move |n: f64, mixture: MaybeMixture, sink: &mut Sink| {
                let Summary { mean, sd, lower, upper } =
                    mixture.map_or_else(Summary::from, |own| own.summary(&mut cache));
                sink.push([Nullable::from(n), mean, sd, lower, upper]);
            }
        })
    }

    /// The fields of a posterior column, with one `effect` of each level.
    pub fn effect_posterior(&self, grouping: usize, effect: Effect, level: f64) -> Result<Table> {
        let (interval, probabilities) = (Probability::interval(level)?, Tabulated::probabilities());
        self.effect_table(&ColumnKind::TABULATED.fields(), grouping, &[effect], || {
            let mut cache = QuantileCache::new(interval);
            let mut standards = HashMap::new();
            move |n: f64, mixture: MaybeMixture, sink: &mut Sink| {
                let summary = mixture.map_or_else(Summary::from, |own| own.summary(&mut cache));
                let quantiles = mixture.map(|own| {
                    let standard = StudentT { df: own.df, location: 0.0, scale: 1.0 };
                    let find =
                        || probabilities.map(|own| standard.quantile(own).unwrap_or(f64::NAN));
                    own.quantiles(
                        probabilities,
                        standards.entry(own.df.to_bits()).or_insert_with(find),
                    )
                });
                ColumnKind::push_quantiles(sink, n, summary, quantiles);
            }
        })
    }

    /// Each task's `writer` is given the observations in each level, and each of its `effects`.
    fn effect_table<W: FnMut(f64, MaybeMixture, &mut Sink)>(
        &self,
        names: &[&'static str],
        grouping: usize,
        effects: &[Effect],
        writer: impl Fn() -> W + Sync,
    ) -> Result<Table> {
        let (baseline, products) = (&self.parts.baseline, &self.parts.products);
        let scales =
            self.parts.scales.get(grouping).ok_or(Error::Size("there is no such grouping"))?;
        let (k, observations) = (scales.scales.len(), products.observations(grouping));
        let tasks = parallel::tasks(
            observations.len(),
            effects.len() * self.combination_cost(),
            effects.len(),
        );
        Table::build(names, tasks, |levels, sink| {
            let (mut evaluator, mut mixture, mut write) =
                (self.evaluator(), self.nodes.mixture(), writer());
            let prepare = |effect: &Effect| {
                let mut combination = Combination::new(baseline.p);
                let terms: Vec<_> =
                    (0..baseline.p).map(|term| f64::from(Some(term) == effect.fixed)).collect();
                let missing = baseline.combine(&terms, &mut combination.form);
                (combination, scales.of_column(effect.column), missing)
            };
            let mut prepared: Vec<_> = effects.iter().map(prepare).collect();
            for level in levels {
                for (combination, weights, missing) in &mut prepared {
                    combination.clear_effects();
                    combination.add_level(grouping, level as u32, k).copy_from_slice(weights);
                    evaluator.evaluate(combination);
                    self.nodes.fill(&mut mixture, &evaluator, 0.0);
                    mixture.df = self.df_of(grouping, level as u32);
                    write(observations[level], missing.map_or(Ok(&mixture), Err), sink);
                }
            }
            Ok(())
        })
    }
}

type MaybeMixture<'a> = std::result::Result<&'a StudentMixture, Missing>;
