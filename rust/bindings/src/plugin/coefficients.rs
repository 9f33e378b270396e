//! A regression for each group, from lists of the group's rows.

use polars_arrow::array::ListArray;
use polars_arrow::offset::Offsets;
use polars_bayes_core::columns::Domain;
use polars_bayes_core::columns::table::{self, NULL, Table, filler};
use polars_bayes_core::models::conjugate::SUMMARY_FIELDS;
use polars_bayes_core::models::linear::Model;
use polars_bayes_core::runtime::parallel;
use polars_bayes_core::stats::Stats;
use polars_core::prelude::*;
use serde::Deserialize;

use super::abi::{PluginFunction, export_plugin_function};
use super::lists::Flattened;
use super::parameters::ColumnParameter;
use crate::call::Result;
use crate::columns::{all_numeric, borrow_all, named, require_measure};
use crate::prior::PriorSpec;
use crate::rows::RowsSpec;

#[derive(Deserialize)]
struct Arguments {
    terms: Vec<String>,
    rows: RowsSpec,
    /// How many of the inputs are lists of rows; the prior's columns follow them.
    lists: usize,
    prior: PriorSpec,
    columns: Vec<ColumnParameter>,
    level: f64,
}

export_plugin_function!("coefficients", Arguments);

impl PluginFunction for Arguments {
    fn output(&self, inputs: &[Field]) -> Result<Field> {
        output(inputs, self)
    }

    fn call(&self, inputs: &[Series]) -> Result<Series> {
        call(inputs, self)
    }
}

fn output(fields: &[Field], arguments: &Arguments) -> Result<Field> {
    for parameter in &arguments.columns {
        require_measure(&parameter.label, fields[parameter.inputs.0].dtype())?;
    }
    let numbers =
        SUMMARY_FIELDS[1..].iter().map(|&name| Field::new(name.into(), DataType::Float64));
    let own = std::iter::once(Field::new("term".into(), DataType::String)).chain(numbers).collect();
    Ok(Field::new(fields[0].name().clone(), DataType::List(Box::new(DataType::Struct(own)))))
}

fn call(inputs: &[Series], kwargs: &Arguments) -> Result<Series> {
    let (groups, p) = (inputs[0].len(), kwargs.terms.len());
    let mut table = run(inputs, kwargs)?;
    table.remove(0);
    let order =
        IdxCa::from_vec(PlSmallStr::EMPTY, (0..groups).flat_map(|_| 0..p as IdxSize).collect());
    let mut fields = vec![Series::new("term".into(), &kwargs.terms).take(&order)?];
    fields.extend(named(table, &SUMMARY_FIELDS[1..])?);
    let rows = StructChunked::from_series(PlSmallStr::EMPTY, groups * p, fields.iter())?
        .into_series()
        .rechunk();
    let values = rows.chunks()[0].clone();
    let offsets = Offsets::try_from_lengths(std::iter::repeat_n(p, groups))?;
    let dtype = ListArray::<i64>::default_datatype(values.dtype().clone());
    Ok(Series::from_arrow(
        inputs[0].name().clone(),
        ListArray::<i64>::new(dtype, offsets.into(), values, None).boxed(),
    )?)
}

fn run(inputs: &[Series], arguments: &Arguments) -> Result<Table> {
    let flat = Flattened::new(&inputs[..arguments.lists])?;
    let series = all_numeric(flat.columns.iter().chain(&inputs[arguments.lists..]))?;
    let columns = borrow_all(&series)?;
    let stats = Stats::by_segment(&arguments.rows.rows(&columns)?, &flat.bounds)?;
    if arguments.columns.is_empty() {
        return Ok(Model::new(&stats, &arguments.prior.build()?)?.summary(arguments.level)?);
    }
    let p = arguments.terms.len();
    Ok(table::build(5, parallel::tasks(stats.groups(), 3000, p), |groups, sink| {
        let read = |parameter: &ColumnParameter| {
            let domain = match parameter.name.as_str() {
                "mean" | "coefficients" => Domain::Real,
                "sigma" | "rate" => Domain::NonNegative,
                _ => Domain::Positive,
            };
            parameter.read(&columns, groups.clone(), domain)
        };
        let values =
            arguments.columns.iter().map(read).collect::<polars_bayes_core::Result<Vec<_>>>()?;
        let mut spec = arguments.prior.clone();
        for (row, group) in groups.clone().enumerate() {
            let mut unusable = None;
            for (parameter, values) in arguments.columns.iter().zip(&values) {
                spec.values
                    .entry(parameter.name.clone())
                    .and_modify(|all| all[parameter.index] = values[row]);
                let is_zero_sigma = parameter.name == "sigma" && values[row] == 0.0;
                unusable =
                    unusable.or(filler(&values[row..=row])).or(is_zero_sigma.then_some(NULL));
            }
            if let Some(filler) = unusable {
                sink.repeat(p, filler);
                continue;
            }
            let own = stats.take([Some(group as u32)].into_iter())?;
            let summary = Model::new(&own, &spec.build()?)?.summary(arguments.level)?;
            sink.append(|column| &summary[column].values);
        }
        Ok(())
    })?)
}
