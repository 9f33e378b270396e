//! Each row's position among a factor's levels.

use polars::prelude::*;
use polars_arrow::bitmap::Bitmap;
use polars_bayes_core::stats::look_up;
use pyo3_polars::derive::polars_expr;

use crate::call::Result;
use crate::columns::borrow;

/// From the values and the levels, in one dtype; null for a null, or for a value that is no level.
#[polars_expr(output_type=UInt32)]
fn position(inputs: &[Series]) -> PolarsResult<Series> {
    Ok(run(&inputs[0], &inputs[1])?.with_name(inputs[0].name().clone()))
}

fn run(values: &Series, levels: &Series) -> Result<Series> {
    let (mut all, unseen) = (levels.clone(), levels.len() as u32);
    let positions = look_up(&borrow(all.append(values)?)?, levels.len())?;
    let mut validity = values.rechunk_validity();
    if positions.contains(&unseen) {
        let is_seen = Bitmap::from_trusted_len_iter(positions.iter().map(|&own| own != unseen));
        validity = validity.into_iter().chain([is_seen]).reduce(|a, b| &a & &b);
    }
    Ok(UInt32Chunked::from_vec_validity(PlSmallStr::EMPTY, positions, validity).into_series())
}
