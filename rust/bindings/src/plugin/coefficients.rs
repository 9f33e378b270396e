//! A regression for each group, from lists of the group's rows.

use std::iter;

use polars_arrow::array::ListArray;
use polars_arrow::offset::Offsets;
use polars_bayes_core::answers;
use polars_bayes_core::columns::Table;
use polars_bayes_core::dist::Summary;
use polars_bayes_core::models::linear::{LinearModel, VaryingValue, summaries_under_varying_prior};
use polars_bayes_core::stats::Stats;
use polars_core::prelude::*;
use serde::Deserialize;

use super::abi::{PluginFunction, export_plugin_function};
use super::lists::Flattened;
use super::parameters::ParameterSpec;
use crate::call::Result;
use crate::columns::{all_numeric, borrow_all, floats, require_measure};
use crate::prior::PriorSpec;
use crate::rows::RowsSpec;

#[derive(Deserialize)]
struct Arguments {
    terms: Vec<String>,
    rows: RowsSpec,
    /// How many of the inputs are lists of rows; the prior's columns follow them.
    lists: usize,
    prior: PriorSpec,
    columns: Vec<ParameterSpec>,
    level: f64,
}

export_plugin_function!("coefficients", Arguments);

impl PluginFunction for Arguments {
    fn output(&self, inputs: &[Field]) -> Result<Field> {
        for parameter in &self.columns {
            require_measure(&parameter.label, inputs[parameter.inputs.0].dtype())?;
        }
        let numbers = Summary::NAMES.map(|name| Field::new(name.into(), DataType::Float64));
        let fields = iter::once(Field::new("term".into(), DataType::String)).chain(numbers);
        let dtype = DataType::List(Box::new(DataType::Struct(fields.collect())));
        Ok(Field::new(inputs[0].name().clone(), dtype))
    }

    fn call(&self, inputs: &[Series]) -> Result<Series> {
        let (groups, p) = (inputs[0].len(), self.terms.len());
        let order = (0..groups).flat_map(|_| 0..p as IdxSize).collect();
        let order = IdxCa::from_vec(PlSmallStr::EMPTY, order);
        let mut fields = vec![Series::new("term".into(), &self.terms).take(&order)?];
        let columns = self.summaries(inputs)?.columns.into_iter();
        fields.extend(columns.filter(|column| column.name != "n").map(floats));
        let rows = StructChunked::from_series(PlSmallStr::EMPTY, groups * p, fields.iter())?;
        let values = rows.into_series().rechunk().chunks()[0].clone();
        let offsets = Offsets::try_from_lengths(iter::repeat_n(p, groups))?;
        let dtype = ListArray::<i64>::default_datatype(values.dtype().clone());
        let lists = ListArray::<i64>::new(dtype, offsets.into(), values, None);
        Ok(Series::from_arrow(inputs[0].name().clone(), lists.boxed())?)
    }
}

impl Arguments {
    fn summaries(&self, inputs: &[Series]) -> Result<Table> {
        let flat = Flattened::new(&inputs[..self.lists])?;
        let series = all_numeric(flat.columns.iter().chain(&inputs[self.lists..]))?;
        let columns = borrow_all(&series)?;
        let stats = Stats::by_segment(&self.rows.rows(&columns)?, &flat.bounds)?;
        let prior = self.prior.values()?;
        let summarise = |model: &LinearModel| answers::summary(model, self.level);
        if self.columns.is_empty() {
            return Ok(summarise(&LinearModel::new(&stats, &prior.build()?)?)?);
        }
        let varying = self.columns.iter();
        let varying =
            varying.map(|own| VaryingValue { column: own.among(&columns), index: own.index });
        Ok(summaries_under_varying_prior(&stats, &prior, &varying.collect::<Vec<_>>(), summarise)?)
    }
}
