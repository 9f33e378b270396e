//! Exact questions about a posterior column.

use polars_bayes_core::answers::{self, Query};
use polars_core::prelude::*;
use serde::Deserialize;

use super::abi::{PluginFunction, export_plugin_function};
use crate::call::Result;
use crate::columns::{borrow, floats, numeric, require_measure, require_numeric};
use crate::posterior_column::{PosteriorSeries, kind_of};

/// How Python spells a [`Query`].
#[derive(Deserialize)]
#[serde(remote = "Query", rename_all = "snake_case")]
enum QueryName {
    Quantile,
    ProbBelow,
    ProbAbove,
    Density,
    Mode,
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(with = "QueryName")]
    question: Query,
    /// What errors call the second input.
    label: String,
}

export_plugin_function!("query", Arguments);

impl PluginFunction for Arguments {
    fn output(&self, inputs: &[Field]) -> Result<Field> {
        kind_of(inputs[0].name(), inputs[0].dtype())?;
        let is_probability = self.question == Query::Quantile;
        let require = if is_probability { require_numeric } else { require_measure };
        require(&self.label, inputs[1].dtype())?;
        Ok(Field::new(inputs[0].name().clone(), DataType::Float64))
    }

    fn call(&self, inputs: &[Series]) -> Result<Series> {
        let (posteriors, arguments) = (PosteriorSeries::new(&inputs[0])?, numeric(&inputs[1])?);
        let answers = answers::query(
            &posteriors.borrow()?,
            self.question,
            &borrow(&arguments)?,
            &self.label,
        )?;
        Ok(floats(answers).with_name(inputs[0].name().clone()))
    }
}
