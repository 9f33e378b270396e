//! A design matrix described by its columns, and never built.

use crate::columns::Column;
use crate::{Error, Result};

/// The columns of a model: its terms, the first of which may be an intercept, and then its response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub terms: usize,
    pub intercept: bool,
}

impl Layout {
    #[inline(always)]
    pub const fn width(self) -> usize {
        self.terms + 1
    }
}

/// One nonzero entry of each row of the design matrix.
pub struct Term<'a> {
    /// The entry; 1 when absent.
    pub values: Option<Column<'a>>,
    /// The row's combination of factor levels; 0 when absent.
    pub cells: Option<Column<'a>>,
    /// The design column for each cell, if it has one: a baseline level does not.
    pub columns: Vec<Option<u32>>,
}

impl<'a> Term<'a> {
    pub fn numeric(values: Column<'a>, column: usize) -> Self {
        Self { values: Some(values), cells: None, columns: vec![Some(column as u32)] }
    }
}

pub struct Design<'a> {
    pub(crate) layout: Layout,
    pub(crate) rows: usize,
    pub(crate) terms: Vec<Term<'a>>,
}

impl<'a> Design<'a> {
    /// Each column but the intercept must belong to exactly one of `terms`.
    pub fn new(layout: Layout, rows: usize, terms: Vec<Term<'a>>) -> Result<Self> {
        let mut covered: Vec<u32> =
            terms.iter().flat_map(|term| term.columns.iter().flatten()).copied().collect();
        covered.sort_unstable();
        let is_fixed = |term: &Term| matches!(term.columns[..], [Some(_)]);
        let design = Self { layout, rows, terms };
        let consistent = layout.terms > 0
            && covered.into_iter().eq(u32::from(layout.intercept)..layout.terms as u32)
            && design.terms.iter().all(|term| term.cells.is_some() || is_fixed(term))
            && design.sources().all(|column| column.rows() == rows);
        consistent.then_some(design).ok_or(Error::Size("the terms do not make up the design"))
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The most nonzero entries in a row.
    pub fn entries(&self) -> usize {
        self.terms.len() + usize::from(self.layout.intercept)
    }

    /// Whether spelling factors out as dummy columns costs less than it saves by allowing SIMD.
    pub fn is_dense(&self) -> bool {
        self.layout.width() <= 5 * (self.entries() + 1)
    }

    /// The columns that belong to factors.
    pub(crate) fn dummies(&self) -> impl Iterator<Item = usize> {
        let factors = self.terms.iter().filter(|term| term.cells.is_some());
        factors.flat_map(|term| term.columns.iter().flatten().map(|&column| column as usize))
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &Column<'a>> {
        self.terms.iter().flat_map(|term| term.values.iter().chain(&term.cells))
    }
}
