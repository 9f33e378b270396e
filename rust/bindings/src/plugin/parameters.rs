//! Prior parameters that come from columns, one value for each group.

use polars_bayes_core::columns::Column;
use polars_bayes_core::models::ParameterColumn;
use serde::Deserialize;

#[derive(Deserialize)]
pub struct ParameterSpec {
    pub name: String,
    /// Its place in the parameter, if that has one value per term.
    pub index: usize,
    pub label: String,
    /// The inputs that hold each group's least and greatest value; the same one for a plain column.
    pub inputs: (usize, usize),
}

impl ParameterSpec {
    pub fn among<'a>(&'a self, columns: &[Column<'a>]) -> ParameterColumn<'a> {
        let (least, greatest) = self.inputs;
        ParameterColumn {
            name: &self.name,
            label: &self.label,
            least: columns[least].clone(),
            greatest: columns[greatest].clone(),
        }
    }
}
