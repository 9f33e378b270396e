//! Prior parameters that come from columns, one value for each group.

use std::borrow::Cow;
use std::ops::Range;

use polars_bayes_core::columns::{Column, Domain};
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
        let mut values = columns[self.inputs.0].read(rows.clone());
        let greatest = columns[self.inputs.1].read(rows);
        if values.iter().zip(greatest.iter()).any(|(least, greatest)| least < greatest) {
            for (value, &greatest) in values.to_mut().iter_mut().zip(greatest.iter()) {
                *value = self.common_value(*value, greatest)?;
            }
        }
        domain.check(&self.label, &values)?;
        Ok(values)
    }

    /// One row with a sigma of zero or infinity decides for its group, as it does in `lmb`.
    fn common_value(&self, least: f64, greatest: f64) -> Result<f64> {
        let is_sigma = self.name == "sigma";
        if is_sigma && least >= 0.0 && greatest == f64::INFINITY {
            return Ok(greatest);
        }
        if least < greatest && !(is_sigma && least == 0.0) {
            let requirement = format!(
                "constant within each group, or an aggregate such as .first(), but it varies: \
                 beside {least:?}"
            );
            return Err(Error::value(&self.label, requirement, greatest));
        }
        Ok(least)
    }
}
