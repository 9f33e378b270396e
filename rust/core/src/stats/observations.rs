//! The rows of one mean, proportion or rate: a response, and columns that say more about each row.

use crate::Result;
use crate::columns::{CheckedColumn, Column, Size};
use crate::design::Usable;

/// What the columns after the response are.
#[derive(Clone, Copy, PartialEq)]
pub enum Others {
    /// Weights or counts: zero drops the row.
    Multipliers,
    /// What limits the response.
    Size(Size),
    /// The denominator of a ratio, which may be zero in any row.
    Denominator,
}

/// A response and the columns beside it, all of one length.
#[derive(Clone, Copy)]
pub struct Observations<'a> {
    /// The response is first, and any counts are last.
    pub inputs: &'a [CheckedColumn<'a>],
    /// What the rest are.
    pub others: Others,
    /// Whether the last holds counts.
    pub has_counts: bool,
}

impl<'a> Observations<'a> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.inputs[0].column.rows()
    }

    /// The response, the size (weight, trials, exposure or denominator) and the counts.
    #[inline]
    pub(crate) fn columns(&self) -> [Option<&'a Column<'a>>; 3] {
        let (plain, counts) =
            self.inputs.split_at(self.inputs.len() - usize::from(self.has_counts));
        let column = |input: Option<&'a CheckedColumn<'a>>| input.map(|own| &own.column);
        [column(plain.first()), column(plain.get(1)), column(counts.first())]
    }

    /// The rule for which rows are used, where a null in the column `also` drops a row too.
    pub(crate) fn usable(&self, also: Option<&'a Column<'a>>) -> Usable<'a> {
        let count = if self.others == Others::Multipliers { 1 } else { self.inputs.len() };
        let columns = || self.inputs.iter().map(|input| &input.column);
        Usable::new(columns().take(count).chain(also), columns().skip(count))
    }

    /// Checks rows that are used, given the `values` of each input.
    #[inline]
    pub(crate) fn check(&self, values: &[&[f64]]) -> Result<()> {
        for (input, values) in self.inputs.iter().zip(values) {
            input.check(values)?;
        }
        if let (Others::Size(size), [events, sizes]) = (self.others, values) {
            size.check(events, sizes, [self.inputs[0].label, self.inputs[1].label])?;
        }
        Ok(())
    }
}
