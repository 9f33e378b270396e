//! Exact questions about a posterior column.

use polars_bayes_core::columns::table::{self, is_null};
use polars_bayes_core::dist::{Describer, Distribution, Marginal, Probability};
use polars_bayes_core::runtime::parallel;
use polars_core::prelude::*;
use serde::Deserialize;

use super::abi::{PluginFunction, export_plugin_function};
use crate::call::Result;
use crate::columns::{borrow, floats, numeric, require_measure, require_numeric};
use crate::distribution::{PosteriorColumn, family_of};

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Question {
    Quantile,
    ProbBelow,
    ProbAbove,
    Density,
    Mode,
}

#[derive(Deserialize)]
struct Arguments {
    question: Question,
    /// What errors call the second input.
    label: String,
}

export_plugin_function!("query", Arguments);

impl PluginFunction for Arguments {
    fn output(&self, inputs: &[Field]) -> Result<Field> {
        output(inputs, self)
    }

    fn call(&self, inputs: &[Series]) -> Result<Series> {
        call(inputs, self)
    }
}

fn output(fields: &[Field], arguments: &Arguments) -> Result<Field> {
    family_of(fields[0].name(), fields[0].dtype())?;
    let is_probability = arguments.question == Question::Quantile;
    let require = if is_probability { require_numeric } else { require_measure };
    require(&arguments.label, fields[1].dtype())?;
    Ok(Field::new(fields[0].name().clone(), DataType::Float64))
}

fn call(inputs: &[Series], kwargs: &Arguments) -> Result<Series> {
    Ok(run(&inputs[0], &numeric(&inputs[1])?, kwargs)?.with_name(inputs[0].name().clone()))
}

fn run(
    column: &Series,
    argument: &Series,
    Arguments { question, label }: &Arguments,
) -> Result<Series> {
    let rows = if column.len() == 1 { argument.len() } else { column.len() };
    if ![1, rows].contains(&argument.len()) {
        return Err(polars_bayes_core::Error::Size("the columns differ in length").into());
    }
    let (posteriors, argument) = (PosteriorColumn::new(column)?, borrow(argument)?);
    let read = posteriors.reader()?;
    let mut table = table::build(1, parallel::tasks(rows, 100, 1), |rows, sink| {
        let mut cache = None;
        let mut answer = |marginal: &Marginal, value: f64| {
            Ok(match question {
                Question::Quantile if argument.rows() == 1 => {
                    let cache = match &mut cache {
                        Some(cache) => cache,
                        None => {
                            cache.insert(Describer::new([Probability::checked(label, value)?; 2]))
                        }
                    };
                    cache.quantiles(marginal)[0]
                }
                Question::Quantile => marginal.quantile(Probability::checked(label, value)?),
                Question::ProbBelow => marginal.tails(value).below,
                Question::ProbAbove => marginal.tails(value).above,
                Question::Density => marginal.density(value),
                Question::Mode => marginal.mode(),
            })
        };
        for (entry, &value) in read(rows.clone())?.iter().zip(argument.read(rows.clone()).iter()) {
            sink.push(&[match entry {
                Err(filler) if !is_null(value) => *filler,
                Ok(marginal) if !value.is_nan() => answer(marginal, value)?,
                _ => value,
            }]);
        }
        Ok(())
    })?;
    Ok(floats(table.remove(0)))
}
