//! From each group's aggregates to its posterior struct.

use polars::prelude::*;
use polars_bayes_core::conjugate::{Conjugate, SUMMARY_FIELDS, Summary, family_named};
use polars_bayes_core::dist::{Describer, Probability};
use polars_bayes_core::table::{self, NULL, is_null};
use pyo3_polars::derive::polars_expr;
use serde::Deserialize;

use super::Input;
use super::parameters::ColumnParameter;
use crate::call::{Error, Result};
use crate::columns::{all_numeric, borrow_all, broadcast_length, named, require_numeric};
use crate::distribution::filler;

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

/// The posterior's parameters that the summary does not already hold, with their positions.
fn own_fields(family: &dyn Conjugate) -> impl Iterator<Item = (usize, &'static str)> {
    family
        .posterior()
        .iter()
        .map(|(name, _)| *name)
        .enumerate()
        .filter(|(_, name)| !SUMMARY_FIELDS.contains(name))
}

fn field_names(family: &dyn Conjugate) -> Vec<&'static str> {
    SUMMARY_FIELDS.into_iter().chain(own_fields(family).map(|(_, name)| name)).collect()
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
    /// One group's summary, or its `n` with the null or NaN that its posterior must be.
    #[inline(always)]
    fn summary(&self, values: &[&[f64]], row: usize) -> std::result::Result<Summary, (f64, f64)> {
        let at = |input: Option<usize>| input.map(|input| values[input][row]);
        let (n, centre) = (values[self.n][row], at(self.mean.or(self.total)).unwrap_or(NULL));
        if n == 0.0 || is_null(n) || is_null(centre) {
            return Ok(Summary::default());
        }
        let weight = at(self.weight).unwrap_or(n);
        let squares = match (at(self.squares), at(self.variance), at(self.sd)) {
            (Some(squares), ..) => squares,
            (_, Some(variance), _) => variance * n,
            (.., Some(sd)) if n > 1.0 => {
                if is_null(sd) {
                    NULL
                } else {
                    sd * sd * (n - 1.0)
                }
            }
            _ => 0.0,
        };
        match filler(&[n, weight, centre, squares]) {
            Some(filler) => Err((n, filler)),
            None if self.mean.is_some() => Ok(Summary::from_mean(n, weight, centre, squares)),
            None => Ok(Summary::from_total(n, weight, centre, squares)),
        }
    }
}

fn run(inputs: &[Series], arguments: &Arguments) -> Result<Vec<Series>> {
    let (family, interval) = (arguments.family()?, Probability::interval(arguments.level)?);
    let series = all_numeric(inputs)?;
    let columns = borrow_all(&series)?;
    let names = field_names(family);
    let own: Vec<usize> = own_fields(family).map(|(position, _)| position).collect();
    let constant =
        |(name, _): &(&str, _)| arguments.constants.get(*name).copied().unwrap_or_default();
    let table = table::build(
        names.len(),
        table::tasks(broadcast_length(&columns)?, 30, 1),
        |rows, sink| {
            let mut values = Vec::new();
            for (column, input) in columns.iter().zip(&arguments.inputs) {
                values.push(column.read(rows.clone()));
                input.domain.check(&input.label, &values[values.len() - 1])?;
            }
            let mut varying = Vec::new();
            for (position, (name, domain)) in family.prior().iter().enumerate() {
                if let Some(parameter) =
                    arguments.columns.iter().find(|parameter| parameter.name == *name)
                {
                    varying.push((position, parameter.read(&columns, rows.clone(), *domain)?));
                }
            }
            let mut prior: Vec<f64> = family.prior().iter().map(constant).collect();
            let values: Vec<&[f64]> = values.iter().map(AsRef::as_ref).collect();
            let mut describer = Describer::new(interval);
            for row in 0..rows.len() {
                varying.iter().for_each(|(position, values)| prior[*position] = values[row]);
                let result = arguments.aggregates.summary(&values, row).and_then(|data| {
                    let updated = (if varying.is_empty() { None } else { filler(&prior) })
                        .map_or_else(|| family.update(&prior, &data).ok_or(NULL), Err);
                    let finite = updated
                        .and_then(|parameters| filler(&parameters).map_or(Ok(parameters), Err));
                    finite.map(|parameters| (data.n, parameters)).map_err(|filler| (data.n, filler))
                });
                let mut out = [0.0; 9];
                match result {
                    Err((n, filler)) => {
                        out.fill(filler);
                        out[0] = n;
                    }
                    Ok((n, parameters)) => {
                        out[0] = n;
                        out[1..5]
                            .copy_from_slice(&describer.describe(&family.marginal(&parameters)));
                        out[5..]
                            .iter_mut()
                            .zip(&own)
                            .for_each(|(slot, &position)| *slot = parameters[position]);
                    }
                }
                sink.push(&out);
            }
            Ok(())
        },
    )?;
    named(table, &names)
}
