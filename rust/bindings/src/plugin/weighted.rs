//! Each group's aggregates from lists of its rows, where a weighted variance takes two passes.

use polars_bayes_core::models::conjugate::WeightedRows;
use polars_core::prelude::*;
use serde::Deserialize;

use super::inputs::{Input, OthersName};
use super::lists::Flattened;
use super::usable::usable;
use crate::call::Result;
use crate::columns::{all_numeric, borrow_all, floats};

/// Which inputs hold the weights and the counts. The response is the first.
#[derive(Deserialize)]
pub struct Lists {
    weights: Option<usize>,
    counts: Option<usize>,
}

impl Lists {
    /// How many of the inputs are lists.
    pub fn count(&self) -> usize {
        1 + self.weights.iter().chain(&self.counts).count()
    }

    /// Each group's n, weight, total and sum of squares.
    pub fn aggregates(&self, lists: &[Series], inputs: &[Input]) -> Result<Vec<Series>> {
        let Flattened { columns, bounds } = Flattened::new(&lists[..self.count()])?;
        let mut series = all_numeric(&columns)?;
        series[0] = usable(&series, inputs, OthersName::Multipliers, 0)?;
        let columns = borrow_all(&series)?;
        let rows = WeightedRows {
            response: &columns[0],
            weights: self.weights.map(|place| &columns[place]),
            counts: self.counts.map(|place| &columns[place]),
        };
        Ok(rows.totals(&bounds)?.columns.into_iter().map(floats).collect())
    }
}
