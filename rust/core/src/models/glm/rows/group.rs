//! A run of kept rows, and the products of its design matrix X.

use std::ops::Range;

use super::{Columns, Entry, Kept, Place, are_finite};
use crate::Result;
use crate::models::glm::family::Responses;
use crate::numeric::{add_scaled, sum_in_lanes};
use crate::posterior::integration::Batch;
use crate::runtime::{cancel, parallel};

/// The most rows that a method of [`Group`] takes, where it says "a block".
pub const BLOCK: usize = 256;

static ONES: [f64; BLOCK] = [1.0; BLOCK];
static ZEROS: [f64; BLOCK] = [0.0; BLOCK];

/// Consecutive rows: a group's, or a part of them.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    kept: &'a Kept,
    start: usize,
    end: usize,
}

impl<'a> Group<'a> {
    #[inline(always)]
    pub(super) fn new(kept: &'a Kept, rows: Range<usize>) -> Self {
        Self { kept, start: rows.start, end: rows.end }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.end - self.start
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// The place of the first among all the kept rows.
    pub fn start(self) -> usize {
        self.start
    }

    /// The number of columns of X.
    #[inline(always)]
    pub fn terms(self) -> usize {
        self.kept.layout.terms
    }

    /// What each term puts in a row.
    #[inline(always)]
    pub fn entries(self) -> &'a [Entry] {
        &self.kept.entries
    }

    /// Some of its rows, counted from its first.
    #[inline(always)]
    pub fn part(self, rows: Range<usize>) -> Self {
        Self::new(self.kept, self.start + rows.start..self.start + rows.end)
    }

    /// Its rows in runs of `size`.
    #[inline(always)]
    pub fn pieces(self, size: usize) -> impl Iterator<Item = Self> {
        parallel::pieces(self.start..self.end, size).map(move |rows| Self::new(self.kept, rows))
    }

    /// The sum by `add` of `work` on parts of it, on several threads if rows of so many `nanoseconds`
    /// make that worthwhile. The parts do not depend on the number of threads.
    pub fn reduce<T: Send>(
        self,
        nanoseconds: usize,
        work: impl Fn(Self) -> T + Sync,
        add: impl Fn(T, T) -> T,
    ) -> Result<T> {
        let grain = parallel::grain(nanoseconds);
        let size =
            (2 * grain).max(self.len().div_ceil(32).min(512 * grain)).next_multiple_of(BLOCK);
        if self.len() <= size {
            return Ok(work(self));
        }
        let parts = parallel::map(self.pieces(size).collect(), |part| Ok(work(part)))?;
        cancel::check()?;
        Ok(parts.into_iter().reduce(add).expect("there are rows"))
    }

    #[inline(always)]
    fn slice(self, column: Option<&'a Vec<f64>>, absent: &'static [f64]) -> &'a [f64] {
        column.map_or_else(|| &absent[..self.len()], |own| &own[self.start..self.end])
    }

    /// The values of an `entry` in a block.
    #[inline(always)]
    pub fn values(self, entry: &Entry) -> &'a [f64] {
        self.slice(entry.values.map(|own| &self.kept.columns.predictors[own]), &ONES)
    }

    /// The column of an `entry` in one row; [`Self::terms`] for a baseline level.
    #[inline(always)]
    pub fn column(self, entry: &Entry, row: usize) -> usize {
        match entry.place {
            Place::Fixed(column) => column,
            Place::Varying(own) => {
                self.kept.columns.predictors[own][self.start + row] as u32 as usize
            }
        }
    }

    /// Whether any offset may be other than zero.
    pub fn has_offsets(self) -> bool {
        self.kept.columns.offset.is_some()
    }

    /// The offsets of a block.
    #[inline(always)]
    pub fn offsets(self) -> &'a [f64] {
        self.slice(self.kept.columns.offset.as_ref(), &ZEROS)
    }

    /// The responses of a block.
    #[inline(always)]
    pub fn responses(self) -> Responses<'a> {
        let Columns { response, trials, counts, .. } = &self.kept.columns;
        Responses {
            values: self.slice(response.as_ref(), &ZEROS),
            trials: self.slice(trials.as_ref(), &ONES),
            counts: self.slice(counts.as_ref(), &ONES),
        }
    }

    /// The sum of the counts that are finite.
    pub fn observations(self) -> f64 {
        let counts = self.kept.columns.counts.as_ref().map(|own| &own[self.start..self.end]);
        counts.map_or(self.len() as f64, |own| own.iter().filter(|own| own.is_finite()).sum())
    }

    /// The first column of X that holds NaN or infinity. After them come the response, the trials,
    /// the offset and the counts.
    pub fn first_not_finite(self) -> Option<usize> {
        if self.kept.is_finite {
            return None;
        }
        let (p, columns) = (self.terms(), &self.kept.columns);
        let of_terms = self.entries().iter().find_map(|entry| {
            let values = &columns.predictors[entry.values?][self.start..self.end];
            let row = values.iter().position(|value| !value.is_finite())?;
            Some(self.column(entry, row).min(p - 1))
        });
        let is_marred = |own: &Option<Vec<f64>>| {
            own.as_ref().is_some_and(|own| !are_finite(&own[self.start..self.end]))
        };
        let others = [&columns.response, &columns.trials, &columns.offset, &columns.counts];
        of_terms.or(others.into_iter().position(is_marred).map(|own| p + own))
    }

    /// Writes one row of X.
    #[inline(always)]
    pub fn write_row(self, row: usize, out: &mut [f64]) {
        let own = self.part(row..row + 1);
        out.fill(0.0);
        for entry in self.entries() {
            if let Some(slot) = out.get_mut(own.column(entry, 0)) {
                *slot = own.values(entry)[0];
            }
        }
    }

    /// Writes the columns of X for a block, each to the start of its `place` in `out`, with zeros
    /// after the last row.
    #[inline(always)]
    pub fn write_columns<C>(self, out: &mut [C], place: impl Fn(&mut C) -> &mut [f64]) {
        let out = &mut out[..self.terms()];
        if self.entries().iter().any(|entry| matches!(entry.place, Place::Varying(_))) {
            out.iter_mut().for_each(|column| place(column).fill(0.0));
        }
        for entry in self.entries() {
            let values = self.values(entry);
            if let Place::Fixed(column) = entry.place {
                let (own, rest) = place(&mut out[column]).split_at_mut(values.len());
                own.copy_from_slice(values);
                rest.fill(0.0);
                continue;
            }
            for (row, &value) in values.iter().enumerate() {
                if let Some(column) = out.get_mut(self.column(entry, row)) {
                    place(column)[row] = value;
                }
            }
        }
    }

    /// Adds Xβ to `out`, for a block.
    #[inline(always)]
    pub fn add_product(self, beta: &[f64], out: &mut [f64]) {
        for entry in self.entries() {
            let values = self.values(entry);
            if let Place::Fixed(column) = entry.place {
                add_scaled(out, beta[column], values);
                continue;
            }
            for (row, (sum, value)) in out.iter_mut().zip(values).enumerate() {
                *sum += value * beta.get(self.column(entry, row)).unwrap_or(&0.0);
            }
        }
    }

    /// The linear predictors of a block, which it puts in `buffer`.
    #[inline(always)]
    pub fn predictors<'b>(self, beta: &[f64], buffer: &'b mut [f64]) -> &'b mut [f64] {
        let out = &mut buffer[..self.len()];
        out.copy_from_slice(self.offsets());
        self.add_product(beta, out);
        out
    }

    /// Adds X'`weights` to `out`, for a block.
    #[inline(always)]
    pub fn add_transposed_product(self, weights: &[f64], out: &mut [f64]) {
        for entry in self.entries() {
            let values = self.values(entry);
            if let Place::Fixed(column) = entry.place {
                out[column] += sum_in_lanes(values, weights, |value, weight| value * weight);
                continue;
            }
            for (row, (value, weight)) in values.iter().zip(weights).enumerate() {
                if let Some(sum) = out.get_mut(self.column(entry, row)) {
                    *sum += value * weight;
                }
            }
        }
    }

    /// Writes the linear predictors of a block at a batch of `points`, which are β.
    #[inline(always)]
    pub fn predictors_at(self, points: &[Batch], out: &mut [Batch]) {
        let (points, predictors) = (&points[..self.terms()], &self.kept.columns.predictors);
        for (row, (out, &offset)) in out.iter_mut().zip(self.offsets()).enumerate() {
            let mut sum = Batch::splat(offset);
            for entry in self.entries() {
                if let Some(coefficient) = points.get(self.column(entry, row)) {
                    sum.add_times(
                        entry.values.map_or(1.0, |own| predictors[own][self.start + row]),
                        coefficient,
                    );
                }
            }
            *out = sum;
        }
    }

    /// Adds X'`weights` to `out`, for a block and a batch of points.
    #[inline(always)]
    pub fn add_transposed_product_at(self, weights: &[Batch], out: &mut [Batch]) {
        let out = &mut out[..self.terms()];
        for entry in self.entries() {
            let pairs = self.values(entry).iter().zip(weights);
            if let Place::Fixed(column) = entry.place {
                let mut sum = out[column];
                for (&value, weight) in pairs {
                    sum.add_times(value, weight);
                }
                out[column] = sum;
                continue;
            }
            for (row, (&value, weight)) in pairs.enumerate() {
                if let Some(sum) = out.get_mut(self.column(entry, row)) {
                    sum.add_times(value, weight);
                }
            }
        }
    }

    /// Some of its rows as one group. They are given by their `places` among all the kept rows.
    pub fn copy_of(self, places: &[usize]) -> Kept {
        self.kept.picked(places, vec![0, places.len()])
    }

    /// A copy as one group, with `count` more observations of `extra`, which is a single row of the
    /// same design, given this response. A negative count takes them away from the equal rows, and
    /// gives `None` if there is none.
    pub fn with_row(self, extra: Self, y: f64, trials: f64, count: f64) -> Option<Kept> {
        let copy = |rows: Self| rows.copy_of(&(rows.start..rows.end).collect::<Vec<_>>());
        let (mut kept, mut row) = (copy(self), copy(extra));
        row.columns.response = Some(vec![y]);
        row.columns.trials = Some(vec![trials]);
        row.columns.counts = Some(vec![count]);
        if count > 0.0 {
            return Kept::joined(&[&kept, &row], &[&[0], &[0]], 1).ok();
        }
        let is_equal = |own: Self| {
            let predictors = self.kept.columns.predictors.iter().zip(&row.columns.predictors);
            (own.responses().values[0], own.responses().trials[0], own.offsets())
                == (y, trials, extra.offsets())
                && predictors.into_iter().all(|(ours, theirs)| ours[own.start] == theirs[0])
        };
        let mut left = -count;
        for (own, count) in self.pieces(1).zip(kept.counts_mut()) {
            if is_equal(own) {
                let taken = left.min(*count);
                *count -= taken;
                left -= taken;
            }
        }
        let remaining: Vec<usize> =
            (0..self.len()).filter(|&row| kept.counts_mut()[row] > 0.0).collect();
        (left < -count).then(|| kept.taken(&remaining))
    }
}
