//! Each group's aggregates from lists of its rows, where a weighted variance takes two passes.

use polars_bayes_core::columns::table;
use polars_bayes_core::models::conjugate::WeightedRows;
use polars_bayes_core::runtime::parallel;
use polars_core::prelude::*;
use serde::Deserialize;

use super::lists::Flattened;
use super::{Input, usable};
use crate::call::Result;
use crate::columns::{borrow_all, floats};

/// Which inputs hold the weights and the counts. The response is the first.
#[derive(Deserialize)]
pub struct Lists {
    pub weights: Option<usize>,
    counts: Option<usize>,
}

impl Lists {
    pub fn count(&self) -> usize {
        1 + self.weights.iter().chain(&self.counts).count()
    }

    /// Each group's n, weight, total and sum of squares.
    pub fn aggregates(&self, lists: &[Series], inputs: &[Input]) -> Result<Vec<Series>> {
        let Flattened { columns, bounds } = Flattened::new(&lists[..self.count()])?;
        let series = usable::weighted(&columns, &inputs[..self.count()])?;
        let columns = borrow_all(&series)?;
        let groups = bounds.len() - 1;
        let nanoseconds = 20 + 4 * bounds[groups] / groups.max(1);
        let table = table::build(4, parallel::tasks(groups, nanoseconds, 1), |groups, sink| {
            let (first, end) = (bounds[groups.start], bounds[groups.end]);
            let values: Vec<_> = columns.iter().map(|column| column.read(first..end)).collect();
            let rows = WeightedRows {
                response: &values[0],
                weights: self.weights.map(|input| &*values[input]),
                counts: self.counts.map(|input| &*values[input]),
            };
            for group in groups {
                let summary = rows.summary(bounds[group] - first..bounds[group + 1] - first);
                sink.push(&[summary.n, summary.weight, summary.total, summary.squares]);
            }
            Ok(())
        })?;
        Ok(table.into_iter().map(floats).collect())
    }
}
