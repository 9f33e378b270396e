//! Python's description of a prior and a likelihood.

use std::collections::HashMap;

use polars_bayes_core::columns::Column;
use polars_bayes_core::models::conjugate::{Family, ParameterSource};
use polars_core::prelude::*;
use serde::Deserialize;

use super::parameters::ParameterSpec;
use crate::call::{Error, Result};

/// A prior and a likelihood.
#[derive(Deserialize)]
pub struct FamilySpec {
    family: String,
    /// The parameters that are plain numbers.
    constants: HashMap<String, f64>,
    columns: Vec<ParameterSpec>,
    /// What takes its place if the response is Boolean.
    for_booleans: Option<Box<FamilySpec>>,
}

impl FamilySpec {
    /// The prior for a response of this `dtype`, which errors call `label`.
    pub fn for_response(&self, dtype: &DataType, label: &str, has_weights: bool) -> Result<&Self> {
        match self.for_booleans.as_deref().filter(|_| dtype.is_bool()) {
            None => Ok(self),
            Some(prior) if !has_weights => Ok(prior),
            Some(_) => Err(Error::Type(format!(
                "{label} is Boolean, and a proportion takes no weights=, which are precisions; pass \
                 counts= for repeats, or the prior Flat() for the Normal model"
            ))),
        }
    }

    pub fn family(&self) -> Result<Family> {
        Family::named(&self.family)
            .ok_or_else(|| Error::Type(format!("no family is named {}", self.family)))
    }

    /// The dtype of its posteriors.
    pub fn dtype(&self) -> Result<DataType> {
        let field = |name: &str| {
            Field::new(name.into(), if name == "n" { DataType::Int64 } else { DataType::Float64 })
        };
        Ok(DataType::Struct(self.family()?.kind.fields().into_iter().map(field).collect()))
    }

    /// Where each of the family's parameters comes from, given all the inputs as `columns`.
    pub fn sources<'a>(&'a self, columns: &[Column<'a>]) -> Result<Vec<ParameterSource<'a>>> {
        let source = |name: &str| {
            if let Some(parameter) = self.columns.iter().find(|parameter| parameter.name == name) {
                return Ok(ParameterSource::Column(parameter.among(columns)));
            }
            let constant = self.constants.get(name).copied().map(ParameterSource::Constant);
            constant.ok_or_else(|| Error::Type(format!("the prior lacks its {name}")))
        };
        self.family()?.parameters().map(|parameter| source(parameter.name)).collect()
    }
}
