//! The one pass, in row order, that gives each row the statistics of its group's past.

use std::ops::Range;

use super::clock::{Decay, Instant};
use super::{Moment, Readings};
use crate::Result;
use crate::columns::{Column, Nullable};
use crate::keys::Numberer;
use crate::models::conjugate::{
    Aggregates, Centre, Covariances, ParameterSource, RowChecks, Spread,
};
use crate::runtime::simd::{self, LOOKAHEAD, prefetch_whole};
use crate::stats::{Accumulator, Events, Extremes, Moments, Ratio};

/// Statistics whose rows can be made to count for less.
pub trait Fading: Accumulator {
    /// Which of its fields holds what.
    const AGGREGATES: Aggregates;

    /// Makes every row count `share` times as much.
    fn fade(&mut self, share: f64);
}

impl Fading for Moments {
    const AGGREGATES: Aggregates =
        Aggregates { n: 0, weight: 1, centre: Centre::Mean(2), spread: Spread::Squares(3) };

    #[inline(always)]
    fn fade(&mut self, share: f64) {
        self.discount(share);
    }
}

impl Fading for Events {
    const AGGREGATES: Aggregates = Aggregates { centre: Centre::Total(2), ..Moments::AGGREGATES };

    #[inline(always)]
    fn fade(&mut self, share: f64) {
        self.discount(share);
    }
}

impl Fading for Ratio {
    const AGGREGATES: Aggregates = Aggregates {
        n: 0,
        centre: Centre::Total(1),
        weight: 2,
        spread: Spread::Ratio(Covariances { numerator: 3, denominator: 4, both: 5 }),
    };

    #[inline(always)]
    fn fade(&mut self, share: f64) {
        self.discount(share);
    }
}

/// What is known at each of some consecutive rows.
pub struct Stretch {
    /// The fields of the statistics.
    pub statistics: Vec<Vec<Nullable>>,
    /// For each parameter that comes from a column, its least and greatest value so far.
    pub extremes: Vec<[Vec<Nullable>; 2]>,
}

/// The state of every group after the rows read so far.
pub struct History<'a, S> {
    readings: &'a Readings<'a>,
    checks: &'a RowChecks<'a>,
    moment: Moment,
    numberer: Option<Numberer<'a>>,
    decay: Decay,
    groups: Vec<S>,
    /// The time of each group's last row, if rows have times.
    latest: Vec<Option<Instant>>,
    /// The columns of the prior's parameters, each with its extremes in every group.
    parameters: Vec<(&'a Column<'a>, Vec<Extremes>)>,
    ids: Vec<u32>,
    times: Vec<Instant>,
    buffers: [Vec<Nullable>; 3],
}

impl<'a, S: Fading> History<'a, S> {
    /// The state before the first row.
    pub fn new(
        readings: &'a Readings<'a>,
        checks: &'a RowChecks<'a>,
        numberer: Option<Numberer<'a>>,
        moment: Moment,
    ) -> Self {
        let parameters = readings.sources.iter().filter_map(|source| match source {
            ParameterSource::Constant(_) => None,
            ParameterSource::Column(column) => Some((&column.least, Vec::new())),
        });
        Self {
            readings,
            checks,
            moment,
            numberer,
            decay: Decay::new(readings.half_life),
            groups: Vec::new(),
            latest: Vec::new(),
            parameters: parameters.collect(),
            ids: Vec::new(),
            times: Vec::new(),
            buffers: Default::default(),
        }
    }

    /// Reads `rows`, which must follow those read so far.
    pub fn advance(&mut self, rows: Range<usize>) -> Result<Stretch> {
        self.ids.clear();
        let groups = match &mut self.numberer {
            Some(numberer) => numberer.extend(rows.clone(), &mut self.ids),
            None => {
                self.ids.resize(rows.len(), 0);
                1
            }
        };
        self.groups.resize(groups, S::default());
        if let Some(times) = &self.readings.times {
            self.latest.resize(groups, None);
            times.read(rows.clone(), &mut self.times)?;
        }
        let statistics = simd::dispatch(
            #[inline(always)]
            || self.statistics(rows.clone()),
        )?;
        Ok(Stretch { statistics, extremes: self.extremes(rows) })
    }

    #[inline(always)]
    fn statistics(&mut self, rows: Range<usize>) -> Result<Vec<Vec<Nullable>>> {
        let Self { readings, checks, moment, decay, groups, latest, ids, times, buffers, .. } =
            self;
        let [responses, sizes, counts] = readings.read(rows.clone(), buffers);
        let mut out = vec![vec![Nullable::default(); rows.len()]; S::NAMES.len()];
        for (offset, &id) in ids.iter().enumerate() {
            if let Some(&later) = ids.get(offset + LOOKAHEAD) {
                prefetch_whole(groups, later as usize);
            }
            let row = rows.start + offset;
            let mut group = groups[id as usize];
            let mut shown = group;
            if checks.is_kept(row) {
                let mut age = 1.0;
                if let Some(column) = &readings.times {
                    let now = times[offset];
                    age = now.since(latest[id as usize].replace(now).unwrap_or(now));
                    if age < 0.0 {
                        return Err(column.backwards(row));
                    }
                }
                match decay.share(age) {
                    0.0 => group = S::default(),
                    share => group.fade(share),
                }
                shown = group;
                group.add([responses[offset], sizes[offset], counts[offset]]);
                groups[id as usize] = group;
            }
            let fields = if *moment == Moment::After { group.fields() } else { shown.fields() };
            for (column, field) in out[..S::NAMES.len()].iter_mut().zip(fields) {
                column[offset] = field.into();
            }
        }
        Ok(out)
    }

    fn extremes(&mut self, rows: Range<usize>) -> Vec<[Vec<Nullable>; 2]> {
        let so_far = |(column, groups): &mut (&Column, Vec<Extremes>)| {
            groups.resize(self.groups.len(), Extremes::default());
            let values = column.read(rows.clone());
            let ends = values.iter().zip(&self.ids).map(|(value, &id)| {
                let group = &mut groups[id as usize];
                if let Some(value) = value.get() {
                    group.add([value; 3]);
                }
                group.get().map_or([Nullable::NULL; 2], |ends| ends.map(Nullable::from))
            });
            let (least, greatest) = ends.map(|[least, greatest]| (least, greatest)).unzip();
            [least, greatest]
        };
        self.parameters.iter_mut().map(so_far).collect()
    }
}
