//! The step before aggregating: check the rows, and make a row that is dropped null in every column.

use polars::prelude::*;
use polars_arrow::bitmap::Bitmap;
use polars_bayes_core::Error;
use polars_bayes_core::parallel;
use polars_bayes_core::table::is_null;
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

use super::Input;
use crate::call::Result;
use crate::columns::{borrow, borrow_all, broadcast_length, numeric, require_numeric};

/// What the inputs after the response are.
#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Others {
    /// Weights or counts: zero drops the row.
    Multipliers,
    Trials,
    Exposure,
}

#[derive(Deserialize)]
struct Arguments {
    inputs: Vec<Input>,
    others: Others,
    /// The input to return. The checks run with the first, which every query uses.
    pick: usize,
}

fn output(fields: &[Field], arguments: Arguments) -> PolarsResult<Field> {
    for (field, input) in fields.iter().zip(&arguments.inputs) {
        require_numeric(&input.label, field.dtype())?;
    }
    Ok(Field::new(fields[0].name().clone(), DataType::Float64))
}

#[polars_expr(output_type_func_with_kwargs=output)]
fn usable(inputs: &[Series], kwargs: Arguments) -> PolarsResult<Series> {
    Ok(run(inputs, &kwargs)?.with_name(inputs[0].name().clone()))
}

/// The core converts plain numbers several times faster than a checked cast does.
fn as_float64(series: &Series) -> Result<Series> {
    let series = numeric(series)?;
    if series.dtype() == &DataType::Float64 {
        return Ok(series);
    }
    let values = borrow(&series)?.read(0..series.len()).into_owned();
    Ok(Float64Chunked::from_vec_validity(PlSmallStr::EMPTY, values, series.rechunk_validity())
        .into_series())
}

fn run(inputs: &[Series], arguments: &Arguments) -> Result<Series> {
    let mut series = Vec::new();
    for (column, input) in inputs.iter().zip(&arguments.inputs) {
        require_numeric(&input.label, column.dtype())?;
        series.push(as_float64(column)?);
    }
    let rows = broadcast_length(&borrow_all(&series)?)?;
    let mut keep = None::<BooleanChunked>;
    for (index, column) in series.iter_mut().enumerate() {
        if column.len() != rows {
            *column = column.new_from_index(0, rows);
        }
        let mut require = |mask: BooleanChunked| {
            keep = Some(keep.take().map_or_else(|| mask.clone(), |all| all & mask.clone()))
        };
        if index != arguments.pick && column.has_nulls() {
            require(column.is_not_null());
        }
        let has_zero =
            || column.f64().is_ok_and(|all| all.data_views().any(|values| values.contains(&0.0)));
        if index > 0 && arguments.others == Others::Multipliers && has_zero() {
            require(column.f64()?.not_equal_missing(0.0));
        }
    }
    let mut picked = series[arguments.pick].clone();
    if let Some(keep) = keep {
        let (own, keep) = (picked.f64()?.rechunk().into_owned(), keep.rechunk());
        let keep: &Bitmap = keep.downcast_as_array().values();
        let validity = own.rechunk_validity().map_or_else(|| keep.clone(), |valid| &valid & keep);
        picked = own.with_validity(Some(validity)).into_series();
    }
    if arguments.pick == 0 {
        series[0] = picked.clone();
        check(&series, arguments)?;
    }
    Ok(picked)
}

/// Checks the rows where the response, which has every null by now, is present.
fn check(series: &[Series], Arguments { inputs, others, .. }: &Arguments) -> Result<()> {
    if inputs.iter().all(|input| input.domain == polars_bayes_core::domain::Domain::Real) {
        return Ok(());
    }
    let columns = series.iter().map(borrow).collect::<Result<Vec<_>>>()?;
    for rows in parallel::pieces(0..series[0].len(), 2048) {
        let response = columns[0].read(rows.clone());
        inputs[0].domain.check(&inputs[0].label, &response)?;
        for (column, input) in columns.iter().zip(inputs).skip(1) {
            let values = column.read(rows.clone());
            let pairs = || response.iter().zip(values.iter()).map(|(&y, &value)| (y, value));
            if input.domain.check(&input.label, &values).is_err() {
                let used: Vec<f64> =
                    pairs().filter(|&(y, _)| !is_null(y)).map(|(_, value)| value).collect();
                input.domain.check(&input.label, &used)?;
            }
            let exceeds = |(y, value): (f64, f64)| match others {
                Others::Multipliers => false,
                Others::Trials => (y > value) & (y < f64::INFINITY),
                Others::Exposure => (y > 0.0) & (value == 0.0),
            };
            if pairs().fold(false, |any, pair| any | exceeds(pair))
                && let Some((y, value)) = pairs().find(|&pair| exceeds(pair))
            {
                let bound =
                    if *others == Others::Trials { "at most" } else { "0 where there is no" };
                return Err(Error::value(
                    &inputs[0].label,
                    format!("{bound} {} ({value:?})", input.label),
                    y,
                )
                .into());
            }
        }
    }
    Ok(())
}
