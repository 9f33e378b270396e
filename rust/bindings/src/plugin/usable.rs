//! The step before aggregating: check the rows, and make a row that is dropped null in every column.

use polars_arrow::bitmap::Bitmap;
use polars_bayes_core::columns::{Domain, Size, table};
use polars_bayes_core::runtime::parallel;
use polars_core::prelude::*;
use serde::Deserialize;

use super::Input;
use super::abi::{PluginFunction, export_plugin_function};
use crate::call::Result;
use crate::columns::{all_numeric, borrow_all, broadcast_length, read_all};
use crate::usable::usable_bitmap;

/// Rows are read this many at a time, which stay in cache.
const PIECE: usize = 1024;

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

export_plugin_function!("usable", Arguments);

impl PluginFunction for Arguments {
    fn output(&self, inputs: &[Field]) -> Result<Field> {
        output(inputs, self)
    }

    fn call(&self, inputs: &[Series]) -> Result<Series> {
        call(inputs, self)
    }
}

fn output(fields: &[Field], arguments: &Arguments) -> Result<Field> {
    for (field, input) in fields.iter().zip(&arguments.inputs) {
        input.require(field.dtype())?;
    }
    Ok(Field::new(fields[0].name().clone(), DataType::Float64))
}

fn call(inputs: &[Series], kwargs: &Arguments) -> Result<Series> {
    Ok(run(&inputs[..kwargs.inputs.len()], kwargs)?.with_name(inputs[0].name().clone()))
}

/// A response and its multipliers, checked. The response is null wherever its row is dropped.
pub fn weighted(series: &[Series], inputs: &[Input]) -> Result<Vec<Series>> {
    let arguments = Arguments { inputs: inputs.to_vec(), others: Others::Multipliers, pick: 0 };
    let mut series = all_numeric(series)?;
    series[0] = checked(series.clone(), &arguments)?;
    Ok(series)
}

impl Arguments {
    /// The rows with no null and no zero multiplier; `None` if that is all of them.
    fn kept(&self, series: &[Series]) -> Result<Option<Bitmap>> {
        let (others, multipliers) = match self.others {
            Others::Multipliers => series.split_at(1),
            _ => (series, &[][..]),
        };
        usable_bitmap(others, multipliers, series[0].len())
    }

    /// Checks the rows from `first` on. One that is dropped may hold anything, so a failure is
    /// checked again without those.
    fn check_kept(
        &self,
        values: &[&[f64]],
        first: usize,
        kept: Option<&Bitmap>,
    ) -> polars_bayes_core::Result<()> {
        self.check(values).or_else(|_| {
            let is_kept = |row: &usize| kept.is_none_or(|kept| kept.get_bit(first + row));
            let used = |all: &&[f64]| (0..all.len()).filter(is_kept).map(|row| all[row]).collect();
            let used: Vec<Vec<f64>> = values.iter().map(used).collect();
            self.check(&used.iter().map(Vec::as_slice).collect::<Vec<_>>())
        })
    }

    fn check(&self, values: &[&[f64]]) -> polars_bayes_core::Result<()> {
        for (values, input) in values.iter().zip(&self.inputs) {
            input.domain.check(&input.label, values)?;
        }
        let size = match self.others {
            Others::Trials if values.len() > 1 => Size::Trials,
            Others::Exposure if values.len() > 1 => Size::Exposure,
            _ => return Ok(()),
        };
        size.check((&self.inputs[0].label, values[0]), (&self.inputs[1].label, values[1]))
    }
}

fn run(inputs: &[Series], arguments: &Arguments) -> Result<Series> {
    for (column, input) in inputs.iter().zip(&arguments.inputs) {
        input.require(column.dtype())?;
    }
    checked(all_numeric(inputs)?, arguments)
}

fn checked(mut series: Vec<Series>, arguments: &Arguments) -> Result<Series> {
    let rows = broadcast_length(&borrow_all(&series)?)?;
    for column in series.iter_mut().filter(|column| column.len() != rows) {
        *column = column.new_from_index(0, rows);
    }
    let (kept, picked) = (arguments.kept(&series)?, &series[arguments.pick]);
    let is_ready = picked.dtype() == &DataType::Float64;
    let is_checked =
        arguments.pick == 0 && arguments.inputs.iter().any(|input| input.domain != Domain::Real);
    let columns = borrow_all(if is_checked { &series } else { std::slice::from_ref(picked) })?;
    let tasks = parallel::tasks(if is_ready && !is_checked { 0 } else { rows }, 1, 1);
    let mut converted = table::build(usize::from(!is_ready), tasks, |rows, sink| {
        let mut buffers = Vec::new();
        for rows in parallel::pieces(rows, PIECE) {
            let values = read_all(&columns, &rows, &mut buffers);
            if is_checked {
                arguments.check_kept(&values, rows.start, kept.as_ref())?;
            }
            sink.append(|_| values[0]);
        }
        Ok(())
    })?;
    let floats = match converted.pop() {
        Some(output) => Float64Chunked::from_vec(PlSmallStr::EMPTY, output.values),
        None => picked.f64()?.clone(),
    };
    Ok(floats.with_validity(kept).into_series())
}
