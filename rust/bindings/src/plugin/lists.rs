//! Inputs that hold a list of rows for each group.

use polars_bayes_core::Error;
use polars_core::prelude::*;

use crate::call::Result;

/// The rows of every group in turn.
pub struct Flattened {
    pub columns: Vec<Series>,
    /// The rows between consecutive bounds form a group.
    pub bounds: Vec<usize>,
}

impl Flattened {
    pub fn new(inputs: &[Series]) -> Result<Self> {
        let flat = inputs.iter().map(flatten).collect::<Result<Vec<_>>>()?;
        let (columns, mut bounds): (Vec<_>, Vec<_>) = flat.into_iter().unzip();
        if bounds.iter().any(|own| *own != bounds[0]) {
            return Err(Error::Size("the columns of a group differ in length").into());
        }
        Ok(Self { columns, bounds: bounds.swap_remove(0) })
    }
}

fn flatten(lists: &Series) -> Result<(Series, Vec<usize>)> {
    let lists = lists.list()?;
    // A chunk that was sliced still holds the values of the lists that were cut off.
    let held = lists.get_inner();
    let mut values = held.clear();
    let mut bounds = vec![0];
    let mut chunk_start = 0;
    for array in lists.downcast_iter() {
        let offsets = array.offsets();
        let (first, before) = (*offsets.first(), values.len());
        bounds.extend(offsets.iter().skip(1).map(|&end| before + (end - first) as usize));
        values.append_owned(held.slice(chunk_start + first, offsets.range() as usize))?;
        chunk_start += array.values().len() as i64;
    }
    Ok((values, bounds))
}
