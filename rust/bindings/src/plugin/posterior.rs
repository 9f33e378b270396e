//! From each group's aggregates to its posterior struct.

use std::borrow::Cow;

use polars::prelude::*;
use polars_bayes_core::conjugate::{Batch, Conjugate, SUMMARY_FIELDS, Spread, family_named};
use polars_bayes_core::dist::{Describer, Probability};
use polars_bayes_core::{parallel, table};
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

use super::Input;
use super::parameters::ColumnParameter;
use crate::call::{Error, Result};
use crate::columns::{all_numeric, borrow_all, broadcast_length, named, read_all, require_numeric};

/// Which input holds each aggregate. There is always `n`, and either `mean` or `total`.
#[derive(Deserialize)]
struct Aggregates {
    n: usize,
    weight: Option<usize>,
    mean: Option<usize>,
    total: Option<usize>,
    /// The spread, as a sum of squares, a variance with divisor n, or an sd with divisor n - 1.
    squares: Option<usize>,
    variance: Option<usize>,
    sd: Option<usize>,
}

#[derive(Deserialize)]
struct Arguments {
    family: String,
    level: f64,
    inputs: Vec<Input>,
    aggregates: Aggregates,
    /// The prior's parameters that are plain numbers.
    constants: std::collections::HashMap<String, f64>,
    columns: Vec<ColumnParameter>,
}

impl Arguments {
    fn family(&self) -> Result<&'static dyn Conjugate> {
        family_named(&self.family)
            .ok_or_else(|| Error::Type(format!("no family is named {}", self.family)))
    }
}

fn field_names(family: &dyn Conjugate) -> Vec<&'static str> {
    let own = family.posterior().iter().map(|(name, _)| *name);
    SUMMARY_FIELDS
        .into_iter()
        .chain(own.take_while(|name| !SUMMARY_FIELDS.contains(name)))
        .collect()
}

fn output(fields: &[Field], arguments: Arguments) -> PolarsResult<Field> {
    for (field, input) in fields.iter().zip(&arguments.inputs) {
        require_numeric(&input.label, field.dtype())?;
    }
    let field = |name: &str| {
        Field::new(name.into(), if name == "n" { DataType::Int64 } else { DataType::Float64 })
    };
    let own = field_names(arguments.family()?).into_iter().map(field).collect();
    Ok(Field::new(fields[0].name().clone(), DataType::Struct(own)))
}

#[polars_expr(output_type_func_with_kwargs=output)]
fn posterior(inputs: &[Series], kwargs: Arguments) -> PolarsResult<Series> {
    let fields = run(inputs, &kwargs)?;
    Ok(StructChunked::from_series(inputs[0].name().clone(), fields[0].len(), fields.iter())?
        .into_series())
}

impl Aggregates {
    fn batch<'a>(&self, values: &[&'a [f64]], prior: [&'a [f64]; 4]) -> Batch<'a> {
        let at = |input: Option<usize>| input.map(|input| values[input]);
        let spread = (at(self.squares).map(Spread::Squares))
            .or(at(self.variance).map(Spread::Variance))
            .or(at(self.sd).map(Spread::Sd));
        Batch {
            n: values[self.n],
            weight: values[self.weight.unwrap_or(self.n)],
            centre: at(self.mean.or(self.total)).unwrap_or_default(),
            is_total: self.mean.is_none(),
            spread: spread.unwrap_or(Spread::Unneeded),
            prior,
        }
    }
}

fn run(inputs: &[Series], arguments: &Arguments) -> Result<Vec<Series>> {
    let (family, interval) = (arguments.family()?, Probability::interval(arguments.level)?);
    let series = all_numeric(inputs)?;
    let columns = borrow_all(&series)?;
    let (names, mut constants, mut varying) =
        (field_names(family), [[0.0; Batch::ROWS]; 4], Vec::new());
    for (position, &(name, domain)) in family.prior().iter().enumerate() {
        constants[position].fill(arguments.constants.get(name).copied().unwrap_or_default());
        let parameter = arguments.columns.iter().find(|parameter| parameter.name == name);
        varying.extend(parameter.map(|parameter| (position, parameter, domain)));
    }
    let tasks = table::tasks(broadcast_length(&columns)?, 30, 1);
    let table = table::build(names.len(), tasks, |rows, sink| {
        let (mut describer, mut buffers) = (Describer::new(interval), Vec::new());
        for rows in parallel::pieces(rows, Batch::ROWS) {
            let values = read_all(&columns, &rows, &mut buffers);
            for (values, input) in values.iter().zip(&arguments.inputs) {
                input.domain.check(&input.label, values)?;
            }
            let mut prior = constants.each_ref().map(|values| Cow::from(&values[..]));
            for &(position, parameter, domain) in &varying {
                prior[position] = parameter.read(&columns, rows.clone(), domain)?;
            }
            let batch = arguments.aggregates.batch(&values, prior.each_ref().map(AsRef::as_ref));
            family.describe(&batch, &mut describer, sink);
        }
        Ok(())
    })?;
    named(table, &names)
}
