//! Python's description of a design, in which each column is a position in a list of Series.

use polars_bayes_core::column::Column;
use polars_bayes_core::stats::{Design, Layout, Rows, Term};
use pyo3::prelude::*;
use serde::Deserialize;

use crate::call::Result;

/// The values, the cells, and each cell's design column; see [`Term`].
type TermSpec = (Option<usize>, Option<usize>, Vec<Option<u32>>);

#[derive(Deserialize, FromPyObject)]
#[pyo3(from_item_all)]
pub struct RowsSpec {
    width: usize,
    intercept: bool,
    terms: Vec<TermSpec>,
    pub response: Option<usize>,
    pub offset: Option<usize>,
    /// With the name that errors give it.
    pub weights: Option<(String, usize)>,
    counts: Option<(String, usize)>,
}

pub fn labelled<'a>(
    spec: Option<&(String, usize)>,
    columns: &[Column<'a>],
) -> Option<(String, Column<'a>)> {
    spec.map(|(name, index)| (name.clone(), columns[*index].clone()))
}

impl RowsSpec {
    pub fn design<'a>(&self, columns: &[Column<'a>], rows: usize) -> Result<Design<'a>> {
        let column = |index: &Option<usize>| index.map(|index| columns[index].clone());
        let term = |(values, cells, places): &TermSpec| Term {
            values: column(values),
            cells: column(cells),
            columns: places.clone(),
        };
        let layout = Layout { terms: self.width, intercept: self.intercept };
        Ok(Design::new(layout, rows, self.terms.iter().map(term).collect())?)
    }

    pub fn rows<'a>(&self, columns: &[Column<'a>]) -> Result<Rows<'a>> {
        let response = columns[self.response.unwrap_or_default()].clone();
        let (weights, counts) =
            (labelled(self.weights.as_ref(), columns), labelled(self.counts.as_ref(), columns));
        Ok(Rows::new(self.design(columns, response.rows())?, response, weights, counts)?)
    }
}
