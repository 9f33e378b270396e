//! Reads a posterior column back into distributions. Its field names tell its family.

use std::ops::Range;

use polars_bayes_core::answers::compare::Entry;
use polars_bayes_core::columns::table::{NULL, filler};
use polars_bayes_core::models::conjugate::{Conjugate, family_with_fields};
use polars_core::prelude::*;

use crate::call::{Error, Result};
use crate::columns::{all_numeric, borrow_all};

pub fn family_of(name: &str, dtype: &DataType) -> Result<&'static dyn Conjugate> {
    let family = match dtype {
        DataType::Struct(fields) => family_with_fields(
            &fields.iter().map(|field| field.name().as_str()).collect::<Vec<_>>(),
        ),
        _ => None,
    };
    family.ok_or_else(|| {
        Error::Type(format!(
            "column '{name}' must be a struct made by posterior(), with all its fields and no \
             others, got {dtype:?}; for a table of estimates, use posterior_from_stats()"
        ))
    })
}

pub struct PosteriorColumn {
    family: &'static dyn Conjugate,
    name: PlSmallStr,
    parameters: Vec<Series>,
}

impl PosteriorColumn {
    pub fn new(series: &Series) -> Result<Self> {
        let family = family_of(series.name(), series.dtype())?;
        let field = |(name, _): &(&str, _)| series.struct_()?.field_by_name(name);
        let fields = family.posterior().iter().map(field).collect::<PolarsResult<Vec<_>>>()?;
        Ok(Self { family, name: series.name().clone(), parameters: all_numeric(&fields)? })
    }

    /// A function from rows to their posteriors, for any thread to call.
    pub fn reader(
        &self,
    ) -> Result<impl Fn(Range<usize>) -> polars_bayes_core::Result<Vec<Entry>> + Sync> {
        let columns = borrow_all(&self.parameters)?;
        Ok(move |rows: Range<usize>| {
            let values: Vec<_> = columns.iter().map(|column| column.read(rows.clone())).collect();
            for ((field, domain), values) in self.family.posterior().iter().zip(&values) {
                domain.check(&format!("field '{field}' of column '{}'", self.name), values)?;
            }
            let entry = |row: usize| {
                let parameters =
                    std::array::from_fn(|index| values.get(index).map_or(0.0, |all| all[row]));
                match filler(&parameters) {
                    Some(filler) => Err(filler),
                    None if self.family.is_degenerate(&parameters) => Err(NULL),
                    None => Ok(self.family.marginal(&parameters)),
                }
            };
            Ok((0..rows.len()).map(entry).collect())
        })
    }
}
