//! The posterior of each level's effects, and of their spreads.

use super::super::Effect;
use super::super::spreads::values_of;
use super::particles::Topic;
use super::{Generalised, not_converged};
use crate::columns::{Sink, Table};
use crate::dist::{Probability, QuantileCache, Summary, Tabulated};
use crate::posterior::ColumnKind;
use crate::runtime::parallel;
use crate::{Error, Result};

impl Generalised {
    /// `mean`, `median`, `lower` and `upper`: a row for each of the grouping's spreads.
    pub fn spreads(&self, level: f64) -> Result<Table> {
        let [lower, upper] = Probability::interval(level)?.map(|own| own.tails.below);
        let (problem, grouping) = (&self.problem, &self.problem.specification.grouping);
        let tasks = grouping.spreads().into_iter().map(|spread| (spread, 1)).collect();
        Table::build(&["mean", "median", "lower", "upper"], tasks, |spread, sink| {
            let values = values_of(&self.cloud, problem.terms(), grouping, &problem.scales, spread);
            let [median, lower, upper] = self.cloud.quantiles(&values, [0.5, lower, upper]);
            sink.push([self.cloud.mean(&values), median, lower, upper]);
            Ok(())
        })
    }

    /// `n`, `mean`, `sd`, `lower` and `upper`: a row for each level and each of the `effects`.
    pub fn effects(&self, effects: &[Effect], level: f64) -> Result<Table> {
        self.effect_table(&Summary::NAMES_WITH_N, effects, level, &|sink, n, found, cache| {
            let Summary { mean, sd, lower, upper } = cache.summary(found);
            sink.push([n.into(), mean, sd, lower, upper]);
        })
    }

    /// The fields of a posterior column, with one `effect` of each level.
    pub fn effect_posterior(&self, effect: Effect, level: f64) -> Result<Table> {
        let fields = ColumnKind::TABULATED.fields();
        self.effect_table(&fields, &[effect], level, &|sink, n, found, cache| {
            ColumnKind::push_distribution(sink, n, found, cache);
        })
    }

    /// `write` is given the observations in each level, and each of its `effects`.
    fn effect_table(
        &self,
        names: &[&'static str],
        effects: &[Effect],
        level: f64,
        write: &(dyn Fn(&mut Sink, f64, &Tabulated, &mut QuantileCache) + Sync),
    ) -> Result<Table> {
        let (problem, interval) = (&self.problem, Probability::interval(level)?);
        if effects
            .iter()
            .any(|own| own.column >= problem.columns || own.fixed >= Some(problem.terms()))
        {
            return Err(Error::Size("there is no such effect"));
        }
        let topics: Vec<_> =
            effects.iter().map(|own| Topic::Effect(own.column, own.fixed)).collect();
        let tiers = effects.iter().zip(self.first_tiers(&topics)?);
        let forms: Vec<_> = tiers.map(|(&effect, tier)| self.form_of(effect, tier)).collect();
        let tier = forms.iter().map(|form| form.first_tier).max().unwrap_or_default();
        let cost = (problem.cost() / problem.levels()) << (tier + 1);
        Table::build(names, parallel::tasks(problem.levels(), cost, forms.len()), |levels, sink| {
            let mut cache = QuantileCache::new(interval);
            for level in levels.map(|level| problem.level(level)) {
                for found in self.distributions(&level, None, &forms, interval[1].deviate)? {
                    let found = found.ok_or_else(not_converged)?;
                    write(sink, level.design.observations(), &found, &mut cache);
                }
            }
            Ok(())
        })
    }
}
