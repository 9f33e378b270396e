//! Rows in their levels. They are kept as a GLM's are, with the varying columns as last predictors.

use super::super::gather::VaryingReader;
use super::super::grouping::{Moments, Standardisation};
use super::{Eight, MAX_COLUMNS};
use crate::Result;
use crate::design::{Block, Rows};
use crate::models::glm::family::{Kind, Response, response};
use crate::models::glm::rows::{BLOCK, Group, Grouping, Kept, Place, Placed};
use crate::numeric::sum_in_lanes;
use crate::runtime::{parallel, simd};

/// The usable `rows` in their levels, with the columns of the `varying` terms.
pub fn gathered(
    rows: &Rows,
    varying: &[Rows],
    levels: Grouping,
    kind: Kind,
    names: &[String],
) -> Result<Placed> {
    let mut placed = Placed::new(rows, levels, kind, names)?;
    let is_intercept = varying.iter().flat_map(|term| {
        let layout = term.design.layout();
        (0..layout.terms).map(move |column| layout.intercept && column == 0)
    });
    let is_intercept: Vec<bool> = is_intercept.collect();
    let (mut reader, mut columns) = (VaryingReader::new(varying), Vec::new());
    for column in (0..is_intercept.len()).filter(|&column| !is_intercept[column]) {
        let mut values = vec![0.0; placed.kept.all().len()];
        for block in parallel::pieces(0..rows.design.rows(), Block::ROWS) {
            let read = reader.read(block.clone(), &[]).chunks_exact(is_intercept.len());
            for (row, own) in block.zip(read) {
                if let Some(place) = placed.place(row) {
                    values[place] = own[column];
                }
            }
        }
        columns.push(values);
    }
    placed.kept = placed.kept.carrying(columns);
    Ok(placed)
}

/// The values of each of the `grouping`'s columns; `None` for an intercept.
fn varying_columns<'a>(
    kept: &'a Kept,
    grouping: &super::super::Grouping,
) -> Vec<Option<&'a [f64]>> {
    let mut carried = kept.columns().predictors.iter().rev();
    let mut columns = Vec::new();
    for term in grouping.terms.iter().rev() {
        for column in (0..term.terms).rev() {
            let is_intercept = term.intercept && column == 0;
            columns.push(if is_intercept { None } else { carried.next().map(Vec::as_slice) });
        }
    }
    columns.reverse();
    columns
}

/// Those of each of the `grouping`'s columns.
pub fn varying_moments(kept: &Kept, grouping: &super::super::Grouping) -> Vec<Moments> {
    let (rows, n) = (kept.all(), kept.all().observations());
    let of_column = |values: &[f64]| {
        let total = |term: &dyn Fn(f64) -> f64| {
            let blocks = rows.pieces(BLOCK).zip(values.chunks(BLOCK));
            let of_block = |(block, values): (Group, _)| {
                sum_in_lanes(block.responses().counts, values, |count, x| count * term(x))
            };
            blocks.map(of_block).sum::<f64>()
        };
        let first = values.first().copied().unwrap_or_default();
        let mean = first + total(&|x| x - first) / n;
        Moments { mean, squares: total(&|x| (x - mean) * (x - mean)) }
    };
    let columns = varying_columns(kept, grouping).into_iter();
    columns.map(|own| own.map_or(Moments { mean: 1.0, squares: 0.0 }, of_column)).collect()
}

/// What a level's effects need of one row.
#[derive(Clone, Copy)]
pub struct Observation {
    pub response: Response,
    pub count: f64,
    /// Its standardised varying columns.
    pub varying: [f64; MAX_COLUMNS],
}

/// One for each of the `kept` rows.
pub fn observations(
    kept: &Kept,
    grouping: &super::super::Grouping,
    scales: &Standardisation,
) -> Vec<Observation> {
    let (columns, mut all) = (varying_columns(kept, grouping), Vec::new());
    all.reserve_exact(kept.all().len());
    simd::dispatch(
        #[inline(always)]
        || {
            for block in kept.all().pieces(BLOCK) {
                let own = block.responses();
                for row in 0..block.len() {
                    let [mut values, mut varying] = [[0.0; MAX_COLUMNS]; 2];
                    for (value, column) in values.iter_mut().zip(&columns) {
                        *value = column.map_or(1.0, |own| own[block.start() + row]);
                    }
                    scales.apply(&values, &mut varying[..columns.len()]);
                    let response = response(own.values[row], own.trials[row]);
                    all.push(Observation { response, count: own.counts[row], varying });
                }
            }
        },
    );
    all
}

/// Appends the fixed part of each row's linear predictor: its offset plus Xβ.
pub fn push_fixed_parts(rows: Group, coefficients: &[Eight], out: &mut Vec<Eight>) {
    let coefficients = &coefficients[..rows.terms()];
    simd::dispatch(
        #[inline(always)]
        || {
            for block in rows.pieces(BLOCK) {
                let start = out.len();
                out.extend(block.offsets().iter().map(|&offset| Eight::splat(offset)));
                for entry in block.entries() {
                    let pairs = out[start..].iter_mut().zip(block.values(entry));
                    if let Place::Fixed(column) = entry.place {
                        let coefficient = coefficients[column];
                        for (sum, &value) in pairs {
                            sum.add_times(value, &coefficient);
                        }
                        continue;
                    }
                    for (row, (sum, &value)) in pairs.enumerate() {
                        if let Some(coefficient) = coefficients.get(block.column(entry, row)) {
                            sum.add_times(value, coefficient);
                        }
                    }
                }
            }
        },
    );
}

/// Adds X'`weights` to `out`.
#[inline(always)]
pub fn add_transposed_product(rows: Group, weights: &[Eight], out: &mut [Eight]) {
    let out = &mut out[..rows.terms()];
    for (block, weights) in rows.pieces(BLOCK).zip(weights.chunks(BLOCK)) {
        for entry in block.entries() {
            let pairs = block.values(entry).iter().zip(weights);
            if let Place::Fixed(column) = entry.place {
                let mut sum = out[column];
                for (&value, weight) in pairs {
                    sum.add_times(value, weight);
                }
                out[column] = sum;
                continue;
            }
            for (row, (&value, weight)) in pairs.enumerate() {
                if let Some(sum) = out.get_mut(block.column(entry, row)) {
                    sum.add_times(value, weight);
                }
            }
        }
    }
}
