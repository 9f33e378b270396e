//! The rows that a GLM keeps: the usable ones as floats, sorted by group, with equal ones merged.

mod gather;
mod group;
mod merge;

pub use gather::{Grouping, Placed};
pub use group::{BLOCK, Group};

use crate::design::Layout;
use crate::{Error, Result};

/// Which column of the design an [`Entry`] is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// The same in every row.
    Fixed(usize),
    /// That which this predictor holds. The number of terms stands for a baseline level.
    Varying(usize),
}

/// What one term puts in each row of the design.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    /// The predictor that holds its value, which is otherwise one.
    pub values: Option<usize>,
    /// Its column.
    pub place: Place,
}

/// Something for each column that is kept.
#[derive(Debug, Clone, Default)]
pub struct Columns<T> {
    /// What the entries refer to.
    pub predictors: Vec<T>,
    /// Rows to predict have none.
    pub response: Option<T>,
    /// One if absent.
    pub trials: Option<T>,
    /// With the log of any exposure; zero if absent.
    pub offset: Option<T>,
    /// One if absent.
    pub counts: Option<T>,
}

impl<T> Columns<T> {
    /// Each that is present, in the order of the fields.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let others = [&self.response, &self.trials, &self.offset, &self.counts];
        self.predictors.iter().chain(others.into_iter().flatten())
    }

    /// The same columns, with one of `values` for each in the order of [`Self::iter`].
    fn filled<U>(&self, values: Vec<U>) -> Columns<U> {
        let mut values = values.into_iter();
        let predictors = values.by_ref().take(self.predictors.len()).collect();
        let mut next = |own: &Option<T>| own.as_ref().and_then(|_| values.next());
        Columns {
            predictors,
            response: next(&self.response),
            trials: next(&self.trials),
            offset: next(&self.offset),
            counts: next(&self.counts),
        }
    }
}

/// Rows in groups.
#[derive(Clone)]
pub struct Kept {
    layout: Layout,
    /// The intercept's among them.
    entries: Vec<Entry>,
    columns: Columns<Vec<f64>>,
    /// Where each group starts, and then where the last one ends.
    bounds: Vec<usize>,
    /// Whether every value is.
    is_finite: bool,
}

impl Kept {
    /// The inverse of [`Self::entries`], [`Self::columns`] and [`Self::sizes`].
    pub fn from_parts(
        layout: Layout,
        entries: Vec<Entry>,
        columns: Columns<Vec<f64>>,
        sizes: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        let bounds = bounds_of(sizes);
        let is_in_design = |entry: &Entry| match entry.place {
            Place::Fixed(column) => column < layout.terms,
            Place::Varying(predictor) => columns.predictors.get(predictor).is_some_and(|own| {
                own.iter().all(|column| (0.0..=layout.terms as f64).contains(column))
            }),
        };
        let is_consistent = layout.terms > 0
            && columns.response.is_some()
            && columns.iter().all(|column| Some(&column.len()) == bounds.last())
            && entries.iter().all(is_in_design)
            && entries
                .iter()
                .filter_map(|entry| entry.values)
                .all(|own| own < columns.predictors.len());
        let is_finite = columns.iter().all(|column| are_finite(column));
        let kept = Self { layout, entries, columns, bounds, is_finite };
        is_consistent.then_some(kept).ok_or(Error::Size("the kept rows do not fit their model"))
    }

    /// The terms, and whether the first is an intercept.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// What each term puts in a row.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The values.
    pub fn columns(&self) -> &Columns<Vec<f64>> {
        &self.columns
    }

    /// The rows in each group.
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.bounds.windows(2).map(|pair| pair[1] - pair[0])
    }

    /// The number of groups.
    pub fn groups(&self) -> usize {
        self.bounds.len() - 1
    }

    /// One group's rows. The group after the last has none.
    #[inline(always)]
    pub fn group(&self, group: usize) -> Group<'_> {
        Group::new(self, self.bounds[group]..self.bounds[self.groups().min(group + 1)])
    }

    /// The rows of all groups together.
    pub fn all(&self) -> Group<'_> {
        Group::new(self, 0..self.bounds[self.groups()])
    }

    /// The same rows, each counted `discount` times as much.
    pub fn discounted(&self, discount: f64) -> Self {
        let mut kept = self.clone();
        kept.counts_mut().iter_mut().for_each(|count| *count *= discount);
        kept
    }

    /// The same rows with `more` predictors, which are in no entry but go wherever their rows do.
    pub fn carrying(mut self, more: Vec<Vec<f64>>) -> Self {
        self.is_finite &= more.iter().all(|column| are_finite(column));
        self.columns.predictors.extend(more);
        self
    }

    /// The rows that hold no NaN or infinity, unless that is all of them.
    pub fn finite_rows(&self) -> Option<Self> {
        if self.is_finite {
            return None;
        }
        let is_finite = |&row: &usize| self.columns.iter().all(|column| column[row].is_finite());
        Some(self.taken(&(0..self.all().len()).filter(is_finite).collect::<Vec<_>>()))
    }

    /// The columns of the first factor whose dummies add up to one in every row, if there is one.
    pub fn spanning_columns(&self) -> Vec<usize> {
        let columns_of = |entry: &Entry| {
            let (None, Place::Varying(predictor)) = (entry.values, entry.place) else {
                return None;
            };
            let mut is_used = vec![false; self.layout.terms + 1];
            self.columns.predictors[predictor]
                .iter()
                .for_each(|&column| is_used[column as usize] = true);
            let has_baseline = is_used.pop()?;
            (!has_baseline).then(|| (0..is_used.len()).filter(|&column| is_used[column]).collect())
        };
        self.entries.iter().find_map(columns_of).unwrap_or_default()
    }

    fn counts_mut(&mut self) -> &mut Vec<f64> {
        let rows = self.all().len();
        self.columns.counts.get_or_insert_with(|| vec![1.0; rows])
    }
}

/// Where each of some runs starts, and then where the last one ends.
fn bounds_of(sizes: impl Iterator<Item = usize>) -> Vec<usize> {
    let ends = sizes.scan(0, |end: &mut usize, size| {
        *end = end.saturating_add(size);
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

#[inline(always)]
fn are_finite(values: &[f64]) -> bool {
    values.iter().fold(true, |all, value| all & value.is_finite())
}
