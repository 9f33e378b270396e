//! Python's description of a design, in which each column is a position in a list of Series.

use polars_bayes_core::columns::Column;
use polars_bayes_core::design::{Design, Layout, NamedColumn, Rows, Sizes, Term};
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
    responses: Vec<usize>,
    offset: Option<usize>,
    /// Each with the name that errors give it.
    weights: Option<(String, usize)>,
    counts: Option<(String, usize)>,
    sigma: Option<(String, usize)>,
    trials: Option<(String, usize)>,
    exposure: Option<(String, usize)>,
}

impl RowsSpec {
    /// The rows to fit that `columns` hold.
    pub fn rows<'a>(&self, columns: &[Column<'a>]) -> Result<Rows<'a>> {
        let height = self.responses.first().map_or(0, |&index| columns[index].rows());
        self.rows_of_height(columns, height)
    }

    /// The same for rows to predict, which may have no column at all.
    pub fn rows_of_height<'a>(&self, columns: &[Column<'a>], height: usize) -> Result<Rows<'a>> {
        let column = |index: &Option<usize>| index.map(|index| columns[index].clone());
        let named = |size: &Option<(String, usize)>| {
            size.clone().map(|(name, index)| NamedColumn { name, column: columns[index].clone() })
        };
        let term = |(values, cells, places): &TermSpec| Term {
            values: column(values),
            cells: column(cells),
            columns: places.clone(),
        };
        let layout = Layout { terms: self.width, intercept: self.intercept };
        let design = Design::new(layout, height, self.terms.iter().map(term).collect())?;
        let sizes = Sizes {
            weights: named(&self.weights),
            counts: named(&self.counts),
            sigma: named(&self.sigma),
        };
        let responses = self.responses.iter().map(|&index| columns[index].clone()).collect();
        let rows = Rows::new(design, responses, column(&self.offset), sizes)?;
        Ok(rows.out_of(named(&self.trials), named(&self.exposure))?)
    }
}
