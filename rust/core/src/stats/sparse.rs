//! Cross-products of any batch, in either precision, at a cost that grows with its nonzero entries.
//!
//! It works an entry at a time, and then a pair of entries at a time, so that the inner loops are
//! short and most can use SIMD.

use super::block::{Entry, Place};
use super::scan::Batch;
use super::{Block, Layout};
use crate::column::convert;
use crate::linalg::{Real, factor, sum_in_lanes};

/// The place in a record of the origin from which `entry` is measured, if it has one.
#[inline(always)]
fn origin_of(layout: Layout, entry: &Entry) -> Option<usize> {
    match entry.place {
        Place::Fixed(column @ 1..) if layout.intercept => Some(column - 1),
        _ => None,
    }
}

/// The place in a record of the sum for columns `i` and `j`; nowhere if either is.
#[inline(always)]
fn position(m: usize, i: u32, j: u32) -> u32 {
    let (low, high) = (i.min(j), i.max(j));
    let row = m - 1 + factor::diagonal(m, (low as usize).min(m));
    if high == Block::NOWHERE { high } else { row as u32 + (high - low) }
}

/// Sets the origin of each new group, and adds to the intercept's own sum, which tells what is new.
#[inline(always)]
fn open_groups<T: Real>(layout: Layout, records: &mut [T], batch: &Batch, starts: &[usize]) {
    let weights = batch.weights.unwrap_or(batch.entries[0].values);
    let firsts = if batch.is_one_group { &starts[..1] } else { starts };
    for (row, &start) in firsts.iter().enumerate() {
        if records[start + layout.terms].high() == 0.0 {
            for entry in batch.entries {
                if let Some(origin) = origin_of(layout, entry) {
                    records[start + origin] = T::from(entry.values[row]);
                }
            }
        }
        if !batch.is_one_group {
            records[start + layout.terms] = records[start + layout.terms] + T::from(weights[row]);
        }
    }
}

#[inline(always)]
pub fn add<T: Real>(layout: Layout, records: &mut [T], batch: &Batch) {
    let (m, stride, rows) = (layout.width(), layout.stride(), batch.ids.len());
    let starts = &mut [0; Block::ROWS][..rows];
    convert(batch.ids, starts, |id| id as usize * stride);
    if layout.intercept {
        open_groups(layout, records, batch, starts);
    }
    let mut centred = vec![T::default(); rows * batch.entries.len()];
    for (entry, out) in batch.entries.iter().zip(centred.chunks_exact_mut(rows)) {
        match origin_of(layout, entry) {
            None => convert(entry.values, out, T::from),
            Some(origin) if batch.is_one_group => {
                let origin = records[starts[0] + origin];
                convert(entry.values, out, |value| T::from(value) - origin);
            }
            Some(origin) => {
                for (out, (&value, start)) in out.iter_mut().zip(entry.values.iter().zip(&*starts))
                {
                    *out = T::from(value) - records[start + origin];
                }
            }
        }
    }
    let entries = || batch.entries.iter().zip(centred.chunks_exact(rows));
    let mut weighted = vec![T::default(); batch.weights.map_or(0, <[f64]>::len)];
    let positions = &mut [0; Block::ROWS][..rows];
    for (index, (first, mut left)) in entries().enumerate() {
        if let Some(weights) = batch.weights {
            for (out, (&value, &weight)) in weighted.iter_mut().zip(left.iter().zip(weights)) {
                *out = value * T::from(weight);
            }
            left = &weighted;
        }
        let added = usize::from(layout.intercept && !batch.is_one_group);
        for (second, right) in entries().skip(index.max(added)) {
            match (first.place, second.place) {
                (Place::Fixed(i), Place::Fixed(j)) if batch.is_one_group => {
                    let sum = &mut records[starts[0] + position(m, i as u32, j as u32) as usize];
                    *sum = *sum + sum_in_lanes(left, right, |a, b| a * b);
                    continue;
                }
                (Place::Fixed(i), Place::Fixed(j)) => {
                    positions.fill(position(m, i as u32, j as u32))
                }
                (Place::Fixed(i), Place::Varying(others))
                | (Place::Varying(others), Place::Fixed(i)) => {
                    convert(others, positions, |j| position(m, i as u32, j));
                }
                (Place::Varying(columns), Place::Varying(others)) => {
                    for (out, (&i, &j)) in positions.iter_mut().zip(columns.iter().zip(others)) {
                        *out = position(m, i, j);
                    }
                }
            }
            let places = starts.iter().zip(&*positions);
            for ((start, &position), (&a, &b)) in places.zip(left.iter().zip(right)) {
                if position != Block::NOWHERE {
                    let sum = &mut records[start + position as usize];
                    *sum = *sum + a * b;
                }
            }
        }
    }
}
