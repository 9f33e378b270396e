//! A design matrix described by its columns, and never built.
//!
//! A *factor* is a categorical variable. Each combination of the levels of a term's factors is a
//! *cell*, and has at most one *dummy* column of the matrix.

use crate::columns::Column;
use crate::{Error, Result};

/// The columns of a model: those of its design matrix, and then its response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// The number of columns of the design matrix, counting the intercept.
    pub terms: usize,
    /// Whether the first column is all ones.
    pub intercept: bool,
}

impl Layout {
    /// The number of columns with the response.
    #[inline(always)]
    pub const fn width(self) -> usize {
        self.terms + 1
    }
}

/// A term of a formula, such as `x`, `a` or `x:a:b`. It fills one or more columns of the design
/// matrix, of which at most one is nonzero in any row.
pub struct Term<'a> {
    /// That value in each row; 1 when absent.
    pub values: Option<Column<'a>>,
    /// The number of each row's cell; 0 when absent.
    pub cells: Option<Column<'a>>,
    /// The design column for each cell, if it has one: a baseline level does not.
    pub columns: Vec<Option<u32>>,
}

impl<'a> Term<'a> {
    /// A term with no factor, whose `values` are the design's `column`.
    pub fn numeric(values: Column<'a>, column: usize) -> Self {
        Self { values: Some(values), cells: None, columns: vec![Some(column as u32)] }
    }
}

/// A design matrix, as the terms that make it up.
pub struct Design<'a> {
    pub(crate) layout: Layout,
    pub(crate) rows: usize,
    /// All but the intercept.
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

    /// The columns of the matrix.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The number of rows.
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

    /// Every column of data that the terms read.
    pub(crate) fn sources(&self) -> impl Iterator<Item = &Column<'a>> {
        self.terms.iter().flat_map(|term| term.values.iter().chain(&term.cells))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Values;

    #[test]
    fn terms_must_cover_each_column_once_and_have_every_row() {
        let is_accepted = |columns: &[usize], rows| {
            let terms =
                columns.iter().map(|&column| Term::numeric(Values::U8(&[1, 2]).into(), column));
            Design::new(Layout { terms: 3, intercept: true }, rows, terms.collect()).is_ok()
        };
        assert!(is_accepted(&[2, 1], 2));
        assert!(!is_accepted(&[2, 1], 3));
        for columns in [&[1][..], &[1, 1], &[0, 1, 2], &[1, 3]] {
            assert!(!is_accepted(columns, 2));
        }
    }
}
