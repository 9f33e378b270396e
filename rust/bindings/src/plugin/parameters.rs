//! Prior parameters that come from columns, one value for each group.

use std::borrow::Cow;
use std::ops::Range;

use polars_bayes_core::column::Column;
use polars_bayes_core::domain::Domain;
use polars_bayes_core::{Error, Result};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct ColumnParameter {
    pub name: String,
    /// Its place in the parameter, if that has one value per term.
    pub index: usize,
    pub label: String,
    /// The inputs that hold each group's least and greatest value; the same one for a plain column.
    pub inputs: (usize, usize),
}

impl ColumnParameter {
    pub fn read<'a>(
        &self,
        columns: &[Column<'a>],
        rows: Range<usize>,
        domain: Domain,
    ) -> Result<Cow<'a, [f64]>> {
        let (least, greatest) =
            (columns[self.inputs.0].read(rows.clone()), columns[self.inputs.1].read(rows));
        if let Some((least, greatest)) =
            least.iter().zip(greatest.iter()).find(|(least, greatest)| least < greatest)
        {
            let requirement =
                format!("constant within each group, but it varies: beside {least:?}");
            return Err(Error::value(&self.label, requirement, *greatest));
        }
        domain.check(&self.label, &least)?;
        Ok(least)
    }
}
