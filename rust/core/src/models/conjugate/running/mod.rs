//! A posterior for every row, from the rows up to it in its group, with the older ones forgotten.
//!
//! One cheap pass in row order keeps each group's statistics. Threads take turns at it, a stretch
//! of rows at a time, and each then turns its own stretch into answers.

mod clock;
mod history;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;

pub use clock::Times;
use history::{Fading, History, Stretch};

use super::batch::Batch;
use super::{Family, ParameterSource, RowChecks};
use crate::columns::{Column, Nullable, Sink, Table};
use crate::dist::{Parameter, Probability, QuantileCache};
use crate::keys::{Keys, Numberer};
use crate::runtime::parallel;
use crate::stats::{Events, Moments, Observations, Others, Ratio};
use crate::{Error, Result};

/// The rows of one task, whose statistics stay in cache.
const STRETCH_ROWS: usize = 16 * Batch::ROWS;

/// Rows in the order that they were observed. Every column has a value for each.
pub struct Readings<'a> {
    /// The response and its sizes.
    pub observations: Observations<'a>,
    /// The columns of the key. With none, there is one group.
    pub keys: &'a [Column<'a>],
    /// Without them, a row's age is the number of later rows that are used in its group.
    pub times: Option<Times<'a>>,
    /// The age at which a row counts for half. It may be infinite.
    pub half_life: f64,
    /// One for each of the family's parameters. Only the `least` of a column is read.
    pub sources: &'a [ParameterSource<'a>],
}

/// Whether the statistics at a row hold the row itself.
#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Before,
    After,
}

impl Readings<'_> {
    /// The response, size and count of each of `rows`.
    fn read<'b>(
        &'b self,
        rows: Range<usize>,
        buffers: &'b mut [Vec<Nullable>; 3],
    ) -> [&'b [f64]; 3] {
        let mut columns = self.observations.columns().into_iter();
        buffers.each_mut().map(|buffer| {
            Nullable::unchecked(match columns.next().flatten() {
                Some(column) => column.read_with(rows.clone(), buffer),
                None => {
                    buffer.resize(rows.len(), 1.0.into());
                    buffer
                }
            })
        })
    }

    /// Checks the rows, and finds those that are used.
    fn checked(&self) -> Result<RowChecks<'_>> {
        let time = self.times.as_ref().map(|times| &times.column);
        let checks = RowChecks::new(self.observations, time)?;
        checks.run(0, false)?;
        Ok(checks)
    }
}

impl Family {
    /// The fields of [`Self::kind`] for each row, given it and the earlier rows of its group.
    pub fn running_posteriors(&self, readings: &Readings, level: f64) -> Result<Table> {
        let interval = Probability::interval(level)?;
        let checks = readings.checked()?;
        self.run(readings, &checks, Moment::After, &self.kind.fields(), &|_, batch, sink| {
            (self.describe)(batch, &mut QuantileCache::new(interval), sink);
        })
    }

    /// Twice the smaller predictive tail of each row, given the earlier rows of its group.
    pub fn surprises(&self, readings: &Readings) -> Result<Table> {
        let checks = readings.checked()?;
        self.run(readings, &checks, Moment::Before, &["surprise"], &|rows, batch, sink| {
            let mut buffers = Default::default();
            let [responses, sizes, _] = readings.read(rows.clone(), &mut buffers);
            let mut out = [Nullable::NULL; Batch::ROWS];
            (self.surprise)(batch, responses, sizes, &mut out);
            for (surprise, row) in out.iter_mut().zip(rows) {
                if !checks.is_kept(row) {
                    *surprise = Nullable::NULL;
                }
            }
            sink.append(|_| &out[..batch.rows]);
        })
    }

    fn run(
        &self,
        readings: &Readings,
        checks: &RowChecks,
        moment: Moment,
        names: &[&'static str],
        answer: &Answer,
    ) -> Result<Table> {
        let keys = (!readings.keys.is_empty()).then(|| Keys::new(readings.keys)).transpose()?;
        let numberer = keys.as_ref().map(Numberer::new);
        if readings.observations.others == Others::Denominator {
            let history = History::<Ratio>::new(readings, checks, numberer, moment);
            self.answer_in_turns(readings, history, names, answer)
        } else if self.is_normal {
            let history = History::<Moments>::new(readings, checks, numberer, moment);
            self.answer_in_turns(readings, history, names, answer)
        } else {
            let history = History::<Events>::new(readings, checks, numberer, moment);
            self.answer_in_turns(readings, history, names, answer)
        }
    }

    fn answer_in_turns<S: Fading>(
        &self,
        readings: &Readings,
        history: History<S>,
        names: &[&'static str],
        answer: &Answer,
    ) -> Result<Table> {
        let height = readings.observations.rows();
        let turns = Mutex::new(Turns { history, height, next: 0, unclaimed: HashMap::new() });
        let tasks =
            parallel::pieces(0..height, STRETCH_ROWS).map(|rows| (rows.clone(), rows.len()));
        Table::build(names, tasks.collect(), |rows, sink| {
            let stretch = turns.lock().map_err(|_| Error::Interrupted)?.claim(rows.start)?;
            let parameters = parameters(self.parameters(), readings.sources, &stretch)?;
            for own in parallel::pieces(0..rows.len(), Batch::ROWS) {
                let columns: Vec<_> =
                    stretch.statistics.iter().map(|all| &all[own.clone()]).collect();
                let parameters: Vec<_> = parameters.iter().map(|values| values.at(&own)).collect();
                let batch = Batch {
                    rows: own.len(),
                    aggregates: S::AGGREGATES,
                    columns: &columns,
                    parameters: &parameters,
                };
                answer(rows.start + own.start..rows.start + own.end, &batch, sink);
            }
            Ok(())
        })
    }
}

/// Writes the answers of some rows, given the statistics at each.
type Answer<'a> = dyn Fn(Range<usize>, &Batch, &mut Sink) + Sync + 'a;

/// Hands out the stretches in any order, although they are read in one.
struct Turns<'a, S> {
    history: History<'a, S>,
    height: usize,
    /// The first row that has not been read.
    next: usize,
    /// Stretches that were read on the way to a later one, by their first row.
    unclaimed: HashMap<usize, Result<Stretch>>,
}

impl<S: Fading> Turns<'_, S> {
    /// The stretch that starts at row `start`.
    fn claim(&mut self, start: usize) -> Result<Stretch> {
        loop {
            if let Some(stretch) = self.unclaimed.remove(&start) {
                return stretch;
            }
            let rows = self.next..self.height.min(self.next + STRETCH_ROWS);
            self.next = rows.end;
            self.unclaimed.insert(rows.start, self.history.advance(rows));
        }
    }
}

/// A parameter's values at the rows of a stretch.
enum ParameterValues {
    /// The same for every batch.
    Repeated(Vec<Nullable>),
    ByRow(Vec<Nullable>),
}

impl ParameterValues {
    fn at(&self, rows: &Range<usize>) -> &[Nullable] {
        match self {
            Self::Repeated(values) => values,
            Self::ByRow(values) => &values[rows.clone()],
        }
    }
}

/// Each parameter at the rows of `stretch`, checked as it would be for the rows up to each.
fn parameters<'a>(
    described: impl Iterator<Item = &'a Parameter>,
    sources: &[ParameterSource],
    stretch: &Stretch,
) -> Result<Vec<ParameterValues>> {
    let mut extremes = stretch.extremes.iter();
    let values = |(parameter, source): (&Parameter, &ParameterSource)| {
        Ok(match source {
            &ParameterSource::Constant(value) => {
                ParameterValues::Repeated(vec![value.into(); Batch::ROWS])
            }
            ParameterSource::Column(column) => {
                let [least, greatest] = extremes.next().expect("each column has its extremes");
                ParameterValues::ByRow(
                    column.agreed(least.into(), greatest, parameter.domain)?.into(),
                )
            }
        })
    };
    described.zip(sources).map(values).collect()
}
