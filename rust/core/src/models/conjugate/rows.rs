//! The step before Polars aggregates: which rows are used, and whether their values are allowed.

use crate::Result;
use crate::columns::{Column, Domain, Nullable, OutputColumn, Table};
use crate::runtime::parallel;
use crate::stats::Observations;

/// Rows are read this many at a time, which stay in cache.
const PIECE: usize = 1024;

/// Observations, and which of them are used.
pub struct RowChecks<'a> {
    observations: Observations<'a>,
    columns: Vec<Column<'a>>,
    /// An Arrow bitmap of the rows with no null and no zero multiplier, unless all are such.
    pub kept: Option<Vec<u8>>,
}

impl<'a> RowChecks<'a> {
    /// Finds the rows to keep. A null in the column `also` drops a row too.
    pub fn new(observations: Observations<'a>, also: Option<&'a Column<'a>>) -> Result<Self> {
        let columns = observations.inputs.iter().map(|input| input.column.clone()).collect();
        let kept = observations.usable(also).bitmap(observations.rows())?;
        Ok(Self { observations, columns, kept })
    }

    /// The input at `place` as floats, if it `needs_conversion`. The values of all the inputs are
    /// checked in the same pass as the response, which every query asks for.
    pub fn run(&self, place: usize, needs_conversion: bool) -> Result<Option<OutputColumn>> {
        let is_checked =
            place == 0 && self.observations.inputs.iter().any(|own| own.domain != Domain::Real);
        if !is_checked && !needs_conversion {
            return Ok(None);
        }
        let columns = if is_checked { &self.columns[..] } else { &self.columns[place..=place] };
        let names: &[_] = if needs_conversion { &["value"] } else { &[] };
        let mut table =
            Table::build(names, parallel::tasks(columns[0].rows(), 1, 1), |rows, sink| {
                let mut buffers = Vec::new();
                for rows in parallel::pieces(rows, PIECE) {
                    let values = Column::read_all(columns, &rows, &mut buffers);
                    if is_checked {
                        self.check_kept(&values, rows.start)?;
                    }
                    sink.append(|_| values[0]);
                }
                Ok(())
            })?;
        Ok(table.columns.pop())
    }

    /// Checks the rows from `first` on. One that is dropped may hold anything, so a failure is
    /// checked again without those.
    fn check_kept(&self, columns: &[&[Nullable]], first: usize) -> Result<()> {
        self.check(columns).or_else(|_| {
            let kept_values = |values: &&[Nullable]| -> Vec<_> {
                let rows = (first..).zip(*values);
                rows.filter(|&(row, _)| self.is_kept(row)).map(|(_, &value)| value).collect()
            };
            let kept: Vec<_> = columns.iter().map(kept_values).collect();
            self.check(&kept.iter().map(Vec::as_slice).collect::<Vec<_>>())
        })
    }

    #[inline(always)]
    pub(super) fn is_kept(&self, row: usize) -> bool {
        self.kept.as_ref().is_none_or(|bytes| bytes[row / 8] >> (row % 8) & 1 == 1)
    }

    fn check(&self, columns: &[&[Nullable]]) -> Result<()> {
        let values: Vec<_> = columns.iter().copied().map(Nullable::unchecked).collect();
        self.observations.check(&values)
    }
}
