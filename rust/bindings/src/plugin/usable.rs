//! The step before aggregating: check the rows, and make a row that is dropped null in every column.

use polars_arrow::bitmap::Bitmap;
use polars_bayes_core::models::conjugate::RowChecks;
use polars_core::prelude::*;
use serde::Deserialize;

use super::abi::{PluginFunction, export_plugin_function};
use super::inputs::{Input, OthersName, checked_columns, of_one_length};
use crate::call::Result;
use crate::columns::all_numeric;

#[derive(Deserialize)]
struct Arguments {
    inputs: Vec<Input>,
    others: OthersName,
    /// The input to return.
    pick: usize,
}

export_plugin_function!("usable", Arguments);

impl PluginFunction for Arguments {
    fn output(&self, inputs: &[Field]) -> Result<Field> {
        for (field, input) in inputs.iter().zip(&self.inputs) {
            input.require(field.dtype())?;
        }
        Ok(Field::new(inputs[0].name().clone(), DataType::Float64))
    }

    fn call(&self, inputs: &[Series]) -> Result<Series> {
        for (series, input) in inputs.iter().zip(&self.inputs) {
            input.require(series.dtype())?;
        }
        let series = of_one_length(all_numeric(&inputs[..self.inputs.len()])?)?;
        let picked = usable(&series, &self.inputs, self.others, self.pick)?;
        Ok(picked.with_name(inputs[0].name().clone()))
    }
}

/// The numeric `series` at `place` as `Float64`, with a null in each row that is dropped.
pub fn usable(
    series: &[Series],
    inputs: &[Input],
    others: OthersName,
    place: usize,
) -> Result<Series> {
    let columns = checked_columns(series, inputs)?;
    let (checks, picked) =
        (RowChecks::new(others.observations(&columns, false), None)?, &series[place]);
    let floats = match checks.run(place, picked.dtype() != &DataType::Float64)? {
        Some(converted) => Float64Chunked::from_vec(PlSmallStr::EMPTY, converted.into_values()),
        None => picked.f64()?.clone(),
    };
    let validity = checks.kept.map(|bytes| Bitmap::from_u8_vec(bytes, picked.len()));
    Ok(floats.with_validity(validity).into_series())
}
