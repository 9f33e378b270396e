//! From each group's aggregates to its posterior struct.

use std::borrow::Cow;
use std::collections::HashMap;

use polars_bayes_core::columns::{Domain, table};
use polars_bayes_core::dist::{Describer, Probability};
use polars_bayes_core::models::conjugate::{
    Batch, Conjugate, SUMMARY_FIELDS, Spread, family_named,
};
use polars_bayes_core::runtime::parallel;
use polars_core::prelude::*;
use serde::Deserialize;

use super::Input;
use super::abi::{PluginFunction, export_plugin_function};
use super::parameters::ColumnParameter;
use super::weighted::Lists;
use crate::call::{Error, Result};
use crate::columns::{
    all_numeric, borrow_all, broadcast_length, named, read_all, ticks_per_second,
};

/// Which input holds each aggregate. There is always `n`, and either `mean` or `total`.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Aggregates {
    n: usize,
    weight: Option<usize>,
    mean: Option<usize>,
    total: Option<usize>,
    /// The spread, as a sum of squares, a variance with divisor n, or an sd with divisor n - 1.
    squares: Option<usize>,
    variance: Option<usize>,
    sd: Option<usize>,
    /// No aggregate, but a value with the dtype of a response that Polars has cast to `Float64`.
    dtype: Option<usize>,
}

#[derive(Deserialize)]
struct Prior {
    family: String,
    /// The parameters that are plain numbers.
    constants: HashMap<String, f64>,
    columns: Vec<ColumnParameter>,
}

#[derive(Deserialize)]
struct Arguments {
    prior: Prior,
    /// What takes the place of `prior` if the response is Boolean.
    boolean_prior: Option<Prior>,
    level: f64,
    inputs: Vec<Input>,
    aggregates: Aggregates,
    /// Given in place of `aggregates` if the first inputs are lists of rows.
    lists: Option<Lists>,
}

impl Prior {
    fn family(&self) -> Result<&'static dyn Conjugate> {
        family_named(&self.family)
            .ok_or_else(|| Error::Type(format!("no family is named {}", self.family)))
    }
}

impl Arguments {
    /// Checks the dtypes of the inputs, and gives the prior that they call for.
    fn prior_for<'a>(&self, dtypes: impl Iterator<Item = &'a DataType>) -> Result<&Prior> {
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
}

fn field_names(family: &dyn Conjugate) -> Vec<&'static str> {
    let own = family.posterior().iter().map(|(name, _)| *name);
    SUMMARY_FIELDS
        .into_iter()
        .chain(own.take_while(|name| !SUMMARY_FIELDS.contains(name)))
        .collect()
}

export_plugin_function!("posterior", Arguments);

impl PluginFunction for Arguments {
    fn output(&self, inputs: &[Field]) -> Result<Field> {
        output(inputs, self)
    }

    fn call(&self, inputs: &[Series]) -> Result<Series> {
        call(inputs, self)
    }
}

fn output(fields: &[Field], arguments: &Arguments) -> Result<Field> {
    let family = arguments.prior_for(fields.iter().map(Field::dtype))?.family()?;
    let field = |name: &str| {
        Field::new(name.into(), if name == "n" { DataType::Int64 } else { DataType::Float64 })
    };
    let own = field_names(family).into_iter().map(field).collect();
    Ok(Field::new(fields[0].name().clone(), DataType::Struct(own)))
}

fn call(inputs: &[Series], kwargs: &Arguments) -> Result<Series> {
    let fields = run(&inputs[..kwargs.inputs.len()], kwargs)?;
    Ok(StructChunked::from_series(inputs[0].name().clone(), fields[0].len(), fields.iter())?
        .into_series())
}

impl Aggregates {
    /// The places of what [`Lists::aggregates`] gives, from `first` on.
    fn of_lists(first: usize) -> Self {
        let [weight, total, squares] = [1, 2, 3].map(|offset| Some(first + offset));
        Self { n: first, weight, total, squares, ..Self::default() }
    }

    /// Converts the aggregates of a Duration from its ticks to seconds.
    fn convert_to_seconds(&self, series: &mut [Series], unit: TimeUnit) {
        for (input, power) in [(self.total, 1), (self.variance, 2)] {
            if let Some(input) = input {
                series[input] = &series[input] / ticks_per_second(unit).powi(power);
            }
        }
    }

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
    let prior = arguments.prior_for(inputs.iter().map(|input| input.dtype()))?;
    let mut series = inputs.to_vec();
    // An input that has served its purpose gives way to this, so that the others keep their places.
    let spent = Series::new(PlSmallStr::EMPTY, [0.0]);
    if let Some(lists) = &arguments.lists {
        series[..lists.count()].fill(spent);
        series.extend(lists.aggregates(inputs, &arguments.inputs)?);
        return describe(&series, &Aggregates::of_lists(inputs.len()), prior, arguments);
    }
    if let Some(input) = arguments.aggregates.dtype {
        series[input] = spent;
        if let DataType::Duration(unit) = inputs[input].dtype() {
            arguments.aggregates.convert_to_seconds(&mut series, *unit);
        }
    }
    describe(&series, &arguments.aggregates, prior, arguments)
}

fn describe(
    series: &[Series],
    aggregates: &Aggregates,
    prior: &Prior,
    arguments: &Arguments,
) -> Result<Vec<Series>> {
    let (family, interval) = (prior.family()?, Probability::interval(arguments.level)?);
    let series = all_numeric(series)?;
    let columns = borrow_all(&series)?;
    let names = field_names(family);
    let mut constants = [[0.0; Batch::ROWS]; 4];
    let mut varying: Vec<(usize, &ColumnParameter, Domain)> = Vec::new();
    for (position, &(name, domain)) in family.prior().iter().enumerate() {
        constants[position].fill(prior.constants.get(name).copied().unwrap_or_default());
        let parameter = prior.columns.iter().find(|parameter| parameter.name == name);
        varying.extend(parameter.map(|parameter| (position, parameter, domain)));
    }
    let tasks = parallel::tasks(broadcast_length(&columns)?, 30, 1);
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
            let batch = aggregates.batch(&values, prior.each_ref().map(AsRef::as_ref));
            family.describe(&batch, &mut describer, sink);
        }
        Ok(())
    })?;
    named(table, &names)
}
