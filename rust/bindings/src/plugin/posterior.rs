//! From each group's aggregates to its posterior struct.

use polars_bayes_core::columns::Table;
use polars_core::prelude::*;
use serde::Deserialize;

use super::abi::{PluginFunction, export_plugin_function, unpickled};
use super::aggregates::AggregatesSpec;
use super::inputs::{Input, checked_columns};
use super::priors::FamilySpec;
use super::weighted::Lists;
use crate::call::Result;
use crate::columns::{all_numeric, borrow_all, into_struct};

#[derive(Deserialize)]
struct Arguments {
    prior: FamilySpec,
    level: f64,
    #[serde(default)]
    has_weights: bool,
    inputs: Vec<Input>,
    aggregates: AggregatesSpec,
    /// Given in place of `aggregates` if the first inputs are lists of rows.
    lists: Option<Lists>,
}

export_plugin_function!("posterior", Arguments);

impl PluginFunction for Arguments {
    fn output(&self, inputs: &[Field]) -> Result<Field> {
        let dtype = self.prior_for(inputs.iter().map(Field::dtype))?.dtype()?;
        Ok(Field::new(inputs[0].name().clone(), dtype))
    }

    fn call(&self, inputs: &[Series]) -> Result<Series> {
        into_struct(inputs[0].name().clone(), self.posteriors(&inputs[..self.inputs.len()])?)
    }
}

/// The same function outside a query, given its pickled `arguments`.
pub fn posterior(arguments: &[u8], inputs: &[Series]) -> Result<Series> {
    unpickled::<Arguments>(arguments)?.call(inputs)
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
        self.prior.for_response(dtypes[response], &self.inputs[response].label, self.has_weights)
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
        let sources = prior.sources(&borrow_all(&series)?)?;
        let inputs = checked_columns(&series, &self.inputs)?;
        Ok(prior.family()?.posteriors(&inputs, aggregates, &sources, self.level)?)
    }
}
