//! A prior some of whose values come from columns, and so differ from group to group.

use super::{LinearModel, PriorValues};
use crate::Result;
use crate::columns::{Domain, Missing, Nullable, Table};
use crate::dist::Summary;
use crate::models::ParameterColumn;
use crate::runtime::parallel;
use crate::stats::Stats;

/// One value of a prior, taken from a column.
pub struct VaryingValue<'a> {
    /// The parameter, and its value in each group.
    pub column: ParameterColumn<'a>,
    /// The place in that parameter, if it has a value for each term.
    pub index: usize,
}

impl VaryingValue<'_> {
    fn domain(&self) -> Domain {
        match self.column.name {
            "mean" | "coefficients" | "skew" => Domain::Real,
            "growth" => Domain::Proportion,
            "sigma" | "rate" => Domain::NonNegative,
            _ => Domain::Positive,
        }
    }

    /// Puts one group's `value` into `prior`, unless it leaves that group with no answer.
    fn set(&self, prior: &mut PriorValues, value: Nullable) -> std::result::Result<(), Missing> {
        let value = value.finite()?;
        if self.column.name == "sigma" && value == 0.0 {
            return Err(Missing::Null);
        }
        if let Some(values) = prior.values.get_mut(self.column.name) {
            values[self.index] = value;
        }
        Ok(())
    }
}

/// The table that `summarise` gives, with a row for each group and term, where each group's prior
/// is `prior` with its own `varying` values.
pub fn summaries_under_varying_prior(
    stats: &Stats,
    prior: &PriorValues,
    varying: &[VaryingValue],
    summarise: impl Fn(&LinearModel) -> Result<Table> + Sync,
) -> Result<Table> {
    let p = stats.layout().terms;
    let tasks = parallel::tasks(stats.groups(), 3000, p);
    Table::build(&Summary::NAMES_WITH_N, tasks, |groups, sink| {
        let columns = varying.iter().map(|own| own.column.read(groups.clone(), own.domain()));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut prior = prior.clone();
        for (row, group) in groups.enumerate() {
            let mut values = varying.iter().zip(&columns);
            if let Err(missing) = values.try_for_each(|(own, all)| own.set(&mut prior, all[row])) {
                sink.repeat(p, missing);
                continue;
            }
            let own = stats.take([Some(group as u32)].into_iter())?;
            let summary = summarise(&LinearModel::new(&own, &prior.build()?)?)?;
            sink.append(|column| summary.columns[column].values());
        }
        Ok(())
    })
}
