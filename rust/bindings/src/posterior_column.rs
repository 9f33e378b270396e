//! A struct Series as the core's column of posteriors.

use polars_bayes_core::dist::Parameter;
use polars_bayes_core::posterior::{ColumnKind, PosteriorColumn};
use polars_core::prelude::*;

use crate::call::{Error, Result};
use crate::columns::{all_numeric, borrow_all};

/// The kind of posterior that the column called `name` holds.
pub fn kind_of(name: &str, dtype: &DataType) -> Result<ColumnKind> {
    if let DataType::Struct(fields) = dtype {
        let names: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
        if let Some(kind) = ColumnKind::with_fields(&names) {
            return Ok(kind);
        }
    }
    Err(Error::Type(format!(
        "column '{name}' must be a struct made by posterior(), with all its fields and no others, \
         got {dtype:?}; for a table of estimates, use posterior_from_stats()"
    )))
}

/// The fields that hold a column's parameters.
pub struct PosteriorSeries {
    name: PlSmallStr,
    kind: ColumnKind,
    fields: Vec<Series>,
}

impl PosteriorSeries {
    pub fn new(series: &Series) -> Result<Self> {
        let kind = kind_of(series.name(), series.dtype())?;
        let field = |parameter: &Parameter| series.struct_()?.field_by_name(parameter.name);
        let fields = kind.parameters.iter().map(field).collect::<PolarsResult<Vec<_>>>()?;
        Ok(Self { name: series.name().clone(), kind, fields: all_numeric(&fields)? })
    }

    pub fn borrow(&self) -> Result<PosteriorColumn<'_>> {
        Ok(PosteriorColumn { name: &self.name, kind: self.kind, fields: borrow_all(&self.fields)? })
    }
}
