//! From each group's aggregates to its posterior struct.

use std::collections::HashMap;

use polars_bayes_core::columns::{Column, Table};
use polars_bayes_core::models::conjugate::{Family, ParameterSource};
use polars_core::prelude::*;
use serde::Deserialize;

use super::abi::{PluginFunction, export_plugin_function};
use super::aggregates::AggregatesSpec;
use super::inputs::{Input, checked_columns};
use super::parameters::ParameterSpec;
use super::weighted::Lists;
use crate::call::{Error, Result};
use crate::columns::{all_numeric, borrow_all, into_series};

/// A prior and a likelihood.
#[derive(Deserialize)]
struct FamilySpec {
    family: String,
    /// The parameters that are plain numbers.
    constants: HashMap<String, f64>,
    columns: Vec<ParameterSpec>,
}

#[derive(Deserialize)]
struct Arguments {
    prior: FamilySpec,
    /// What takes the place of `prior` if the response is Boolean.
    boolean_prior: Option<FamilySpec>,
    level: f64,
    inputs: Vec<Input>,
    aggregates: AggregatesSpec,
    /// Given in place of `aggregates` if the first inputs are lists of rows.
    lists: Option<Lists>,
}

export_plugin_function!("posterior", Arguments);

impl PluginFunction for Arguments {
    fn output(&self, inputs: &[Field]) -> Result<Field> {
        let family = self.prior_for(inputs.iter().map(Field::dtype))?.family()?;
        let field = |name: &str| {
            Field::new(name.into(), if name == "n" { DataType::Int64 } else { DataType::Float64 })
        };
        let fields = family.kind.fields().into_iter().map(field).collect();
        Ok(Field::new(inputs[0].name().clone(), DataType::Struct(fields)))
    }

    fn call(&self, inputs: &[Series]) -> Result<Series> {
        let fields = into_series(self.posteriors(&inputs[..self.inputs.len()])?)?;
        let (name, rows) = (inputs[0].name().clone(), fields[0].len());
        Ok(StructChunked::from_series(name, rows, fields.iter())?.into_series())
    }
}

impl FamilySpec {
    fn family(&self) -> Result<Family> {
        Family::named(&self.family)
            .ok_or_else(|| Error::Type(format!("no family is named {}", self.family)))
    }

    fn source<'a>(&'a self, name: &str, columns: &[Column<'a>]) -> Result<ParameterSource<'a>> {
        if let Some(parameter) = self.columns.iter().find(|parameter| parameter.name == name) {
            return Ok(ParameterSource::Column(parameter.among(columns)));
        }
        let constant = self.constants.get(name).copied().map(ParameterSource::Constant);
        constant.ok_or_else(|| Error::Type(format!("the prior lacks its {name}")))
    }
}

impl Arguments {
    /// Checks the dtypes of the inputs, and gives the prior that they call for.
    fn prior_for<'a>(&self, dtypes: impl Iterator<Item = &'a DataType>) -> Result<&FamilySpec> {
        let mut dtypes: Vec<_> = dtypes.collect();
        for dtype in &mut dtypes[..self.lists.as_ref().map_or(0, Lists::count)] {
            *dtype = dtype.inner_dtype().unwrap_or(dtype);
        }
        // The response comes first, since its aggregates are only wrong if it is.
        let response = self.aggregates.dtype.unwrap_or(0);
        for index in std::iter::once(response).chain(0..self.inputs.len()) {
            self.inputs[index].require(dtypes[index])?;
        }
        let Some(prior) = self.boolean_prior.as_ref().filter(|_| dtypes[response].is_bool()) else {
            return Ok(&self.prior);
        };
        if self.lists.as_ref().is_some_and(|lists| lists.weights.is_some()) {
            return Err(Error::Type(format!(
                "{} is Boolean, and a proportion takes no weights=, which are precisions; pass \
                 counts= for repeats, or the prior Flat() for the Normal model",
                self.inputs[response].label
            )));
        }
        Ok(prior)
    }

    fn posteriors(&self, inputs: &[Series]) -> Result<Table> {
        let prior = self.prior_for(inputs.iter().map(|input| input.dtype()))?;
        let mut series = inputs.to_vec();
        // An input that has served its purpose gives way to this, so the others keep their places.
        let spent = Series::new(PlSmallStr::EMPTY, [0.0]);
        let mut aggregates = self.aggregates.places();
        if let Some(lists) = &self.lists {
            series[..lists.count()].fill(spent);
            series.extend(lists.aggregates(inputs, &self.inputs)?);
            aggregates = AggregatesSpec::of_lists(inputs.len()).places();
        } else if let Some(place) = self.aggregates.dtype {
            series[place] = spent;
            if let DataType::Duration(unit) = inputs[place].dtype() {
                self.aggregates.convert_to_seconds(&mut series, *unit);
            }
        }
        let series = all_numeric(&series)?;
        let (family, columns) = (prior.family()?, borrow_all(&series)?);
        let sources = family.parameters().map(|parameter| prior.source(parameter.name, &columns));
        let sources = sources.collect::<Result<Vec<_>>>()?;
        let inputs = checked_columns(&series, &self.inputs)?;
        Ok(family.posteriors(&inputs, aggregates, &sources, self.level)?)
    }
}
