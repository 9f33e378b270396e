//! A posterior or a surprise for each row, from the rows up to it in its group.

use polars_bayes_core::models::conjugate::{Readings, Times};
use polars_core::chunked_array::ops::row_encode::encode_rows_unordered;
use polars_core::prelude::*;
use serde::Deserialize;

use super::abi::{PluginFunction, export_plugin_function};
use super::inputs::{Input, OthersName, checked_columns, of_one_length};
use super::priors::FamilySpec;
use crate::call::{Error, Result};
use crate::columns::{
    all_numeric, borrow, borrow_all, dtype_name, floats, into_struct, ticks_per_second,
};

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "snake_case")]
enum HalfLife {
    /// Of rows, or of the units of a numeric time.
    Number(f64),
    Seconds(f64),
}

/// The Series are those of `inputs`, then any time, and then the keys.
#[derive(Deserialize)]
struct Arguments {
    prior: FamilySpec,
    /// That of a posterior's interval. A surprise has none.
    level: Option<f64>,
    /// The response, its `options`, and then the prior's parameters.
    inputs: Vec<Input>,
    options: Vec<String>,
    others: OthersName,
    /// What errors call the time.
    time: Option<String>,
    half_life: Option<HalfLife>,
}

export_plugin_function!("running", Arguments);

impl PluginFunction for Arguments {
    fn output(&self, inputs: &[Field]) -> Result<Field> {
        let dtypes: Vec<_> = inputs.iter().map(Field::dtype).collect();
        let prior = self.prior_for(&dtypes)?;
        self.half_life(&dtypes)?;
        let dtype = if self.level.is_some() { prior.dtype()? } else { DataType::Float64 };
        Ok(Field::new(inputs[0].name().clone(), dtype))
    }

    fn call(&self, inputs: &[Series]) -> Result<Series> {
        let dtypes: Vec<_> = inputs.iter().map(|input| input.dtype()).collect();
        let prior = self.prior_for(&dtypes)?;
        let all = of_one_length(inputs.to_vec())?;
        let (numbers, rest) = all.split_at(self.inputs.len());
        let (time, keys) = rest.split_at(self.time.iter().len());
        let numbers = all_numeric(numbers)?;
        let time = time.first().map(wide_time).transpose()?;
        let keys = keys.iter().map(plain_key).collect::<PolarsResult<Vec<_>>>()?;

        let rows = checked_columns(&numbers[..=self.options.len()], &self.inputs)?;
        let time = time.as_ref().map(borrow).transpose()?;
        let readings = Readings {
            observations: self.others.observations(&rows, self.has("counts")),
            keys: &borrow_all(&keys)?,
            times: self.time.as_ref().zip(time).map(|(label, column)| Times { label, column }),
            half_life: self.half_life(&dtypes)?,
            sources: &prior.sources(&borrow_all(&numbers)?)?,
        };
        let (family, name) = (prior.family()?, inputs[0].name().clone());
        match self.level {
            Some(level) => into_struct(name, family.running_posteriors(&readings, level)?),
            None => Ok(floats(family.surprises(&readings)?.into_column()).with_name(name)),
        }
    }
}

impl Arguments {
    fn has(&self, option: &str) -> bool {
        self.options.iter().any(|own| own == option)
    }

    /// Checks the dtypes of the inputs, and gives the prior that they call for.
    fn prior_for(&self, dtypes: &[&DataType]) -> Result<&FamilySpec> {
        for (input, dtype) in self.inputs.iter().zip(dtypes) {
            input.require(dtype)?;
        }
        self.prior.for_response(dtypes[0], &self.inputs[0].label, self.has("weights"))
    }

    /// The half-life in rows, or in the units that the time is stored in.
    fn half_life(&self, dtypes: &[&DataType]) -> Result<f64> {
        let time = self.time.as_ref().map(|label| (label, dtypes[self.inputs.len()]));
        let ticks = match time {
            None | Some((_, DataType::Null)) => None,
            Some((_, DataType::Datetime(unit, _) | DataType::Duration(unit))) => {
                Some(ticks_per_second(*unit))
            }
            Some((_, DataType::Date)) => Some(1.0 / 86_400.0),
            Some((_, DataType::Time)) => Some(ticks_per_second(TimeUnit::Nanoseconds)),
            Some((_, dtype)) if dtype.is_numeric() => None,
            Some((label, dtype)) => {
                return Err(Error::Type(format!(
                    "{label} must be a date, a time or a number, got {}; convert it first",
                    dtype_name(dtype)
                )));
            }
        };
        match (self.half_life, ticks, time) {
            (None, ..) | (_, _, Some((_, DataType::Null))) => Ok(f64::INFINITY),
            (Some(HalfLife::Number(number)), None, _) => Ok(number),
            (Some(HalfLife::Seconds(seconds)), Some(ticks), _) => Ok(seconds * ticks),
            (_, ticks, time) => {
                let cure = match ticks {
                    Some(_) => "has a unit, so half_life must be a duration such as \"2h\"",
                    None => "holds plain numbers, so half_life must be a number too",
                };
                Err(Error::Type(format!("{} {cure}", time.map_or("time", |(label, _)| label))))
            }
        }
    }
}

/// A time as `Int64`, or as `Float64` if it may have fractions.
fn wide_time(time: &Series) -> PolarsResult<Series> {
    if time.dtype().is_temporal() || time.dtype().is_integer() {
        time.to_physical_repr().strict_cast(&DataType::Int64)
    } else {
        time.cast(&DataType::Float64)
    }
}

/// A key as a column that the core reads, and whose values are equal where the key's are.
fn plain_key(key: &Series) -> PolarsResult<Series> {
    use DataType::{Binary, Boolean, Float16, Int128, String, UInt128};
    let key = key.to_physical_repr().into_owned();
    let is_plain = match key.dtype() {
        Binary | Boolean | String => true,
        Float16 | Int128 | UInt128 => false,
        other => other.is_primitive_numeric(),
    };
    if is_plain { Ok(key) } else { encode_rows_unordered(&[key.into()])?.cast(&Binary) }
}
