//! Copies the usable rows of a table into their groups, and checks their values.

use super::{Columns, Entry, Kept, Place, are_finite, bounds_of};
use crate::columns::{Column, Domain, Size};
use crate::design::{Rows, Term};
use crate::models::glm::family::Kind;
use crate::runtime::simd::{self, BLOCK_ROWS};
use crate::runtime::{memory, parallel};
use crate::{Error, Result};

/// Which group each row is in.
#[derive(Clone, Copy)]
pub struct Grouping<'a> {
    /// A number for each row, unless they are all in the first group.
    pub ids: Option<&'a [u32]>,
    /// The group that each number stands for, if not that of the same number.
    pub ranks: Option<&'a [u32]>,
    /// The number of groups.
    pub groups: usize,
}

impl Grouping<'_> {
    /// All rows together.
    pub const ONE: Self = Self { ids: None, ranks: None, groups: 1 };
}

/// Rows in their groups, with where each came from.
pub struct Placed {
    /// The usable rows. Within a group they keep their order.
    pub kept: Kept,
    /// Each row's place among those, unless that is its own number.
    places: Option<Vec<u32>>,
}

/// The place of a row that is not used.
const DROPPED: u32 = u32::MAX;

impl Placed {
    /// Checks `rows` for a family of this `kind`. Errors call the responses by their `names`.
    pub fn new(rows: &Rows, grouping: Grouping, kind: Kind, names: &[String]) -> Result<Self> {
        let name = |index: usize| names.get(index).map_or("the response", String::as_str);
        let (layout, height) = (rows.design.layout, rows.design.rows);
        let mut predictors = Vec::new();
        let intercept = layout.intercept.then_some(Entry { values: None, place: Place::Fixed(0) });
        let terms = rows.design.terms.iter().map(|term| entry_of(term, &mut predictors));
        let entries = intercept.into_iter().chain(terms).collect();
        let failures = rows.responses.get(1);
        let sources = Columns {
            predictors,
            response: rows.responses.first(),
            trials: failures.or(rows.trials.as_ref().map(|named| &named.column)),
            offset: rows.offset.as_ref(),
            counts: rows.sizes.counts.as_ref().map(|named| &named.column),
        };
        let exposure = rows.exposure.as_ref().map(|named| &named.column);
        let all: Vec<&Column> = sources.iter().copied().chain(exposure).collect();
        memory::require(height, all.len(), || format!("{height} rows of {} columns", all.len()))?;

        let (places, bounds) = places_of(rows, grouping)?;
        let count = bounds[grouping.groups];
        if count < height {
            refuse_events_out_of_nothing(rows, name(0))?;
        }
        let copy = |column: &Column| Ok(gathered(column, places.as_deref(), count));
        let copies = if height > parallel::grain(4) {
            parallel::map(all, copy)
        } else {
            all.into_iter().map(copy).collect()
        };
        let (mut copies, are_all_finite): (Vec<_>, Vec<_>) = copies?.into_iter().unzip();
        let exposures = exposure.and_then(|_| copies.pop());
        let mut kept = Kept {
            layout,
            entries,
            columns: sources.filled(copies),
            bounds,
            is_finite: !are_all_finite.contains(&false),
        };

        kept.number_cells(&rows.design.terms);
        let Columns { response, trials, offset, counts, .. } = &mut kept.columns;
        if let (Some(named), Some(counts)) = (&rows.sizes.counts, counts) {
            Domain::NonNegative.check(&named.name, counts)?;
        }
        if let (Some(named), Some(exposures)) = (&rows.exposure, exposures) {
            Domain::NonNegative.check(&named.name, &exposures)?;
            let offsets = offset.get_or_insert_with(|| vec![0.0; count]);
            offsets.iter_mut().zip(exposures).for_each(|(offset, own)| *offset += own.ln());
        }
        let response = response.as_deref().unwrap_or_default();
        check(kind.domain(trials.is_some()), name(0), response)?;
        if let Some(trials) = trials {
            let trials_name = rows.trials.as_ref().map_or(name(1), |named| &named.name);
            check(Domain::Whole, trials_name, trials)?;
            if failures.is_some() {
                crate::numeric::add_scaled(trials, 1.0, response);
            }
            Size::Trials.check(response, trials, [name(0), trials_name])?;
        }
        Ok(Self { kept, places })
    }

    /// The place of one of the table's rows among those that are kept, if it is usable.
    #[inline(always)]
    pub fn place(&self, row: usize) -> Option<usize> {
        let place = self.places.as_ref().map_or(row as u32, |places| places[row]);
        (place != DROPPED).then_some(place as usize)
    }
}

/// [`Domain::check`], but an infinity marks its group as a NaN does.
fn check(domain: Domain, name: &str, values: &[f64]) -> Result<()> {
    domain.check(name, values).or_else(|_| {
        let finite: Vec<f64> = values.iter().copied().filter(|value| value.is_finite()).collect();
        domain.check(name, &finite)
    })
}

/// The entry of `term`, whose columns are added to `predictors`.
fn entry_of<'a>(term: &'a Term<'a>, predictors: &mut Vec<&'a Column<'a>>) -> Entry {
    let mut add = |column: &'a Column<'a>| {
        predictors.push(column);
        predictors.len() - 1
    };
    let values = term.values.as_ref().map(&mut add);
    let fixed = || Place::Fixed(term.columns[0].unwrap_or_default() as usize);
    Entry { values, place: term.cells.as_ref().map(add).map_or_else(fixed, Place::Varying) }
}

impl Kept {
    /// Replaces each cell by its column of the design.
    fn number_cells(&mut self, terms: &[Term]) {
        let baseline = self.layout.terms as f64;
        for (entry, term) in self.entries.iter().rev().zip(terms.iter().rev()) {
            if let Place::Varying(predictor) = entry.place {
                for cell in &mut self.columns.predictors[predictor] {
                    let column = term.columns.get(*cell as usize).copied().flatten();
                    *cell = column.map_or(baseline, f64::from);
                }
            }
        }
    }
}

/// Each row's place once the usable ones are sorted by group, and the bounds of the groups.
fn places_of(rows: &Rows, grouping: Grouping) -> Result<(Option<Vec<u32>>, Vec<usize>)> {
    let Grouping { ids, ranks, groups } = grouping;
    let (height, usable) = (rows.design.rows, rows.usable(true));
    let are_in_range =
        |ids: &[u32]| ids.iter().fold(true, |all, &id| all & ((id as usize) < groups));
    let fits = height < DROPPED as usize
        && ids.map_or(groups == 1, |ids| ids.len() == height && are_in_range(ids))
        && ranks.is_none_or(|ranks| ranks.len() == groups && are_in_range(ranks));
    if !fits {
        return Err(Error::Size("the groups do not fit the rows"));
    }
    if ids.is_none() && !usable.may_drop() {
        return Ok((None, vec![0, height]));
    }

    let mut places = ids.map_or_else(|| vec![0; height], <[u32]>::to_vec);
    let mut sizes = vec![0u32; groups];
    let mut scratch = [0.0; BLOCK_ROWS];
    for block in parallel::pieces(0..height, BLOCK_ROWS) {
        let own = &mut places[block.clone()];
        if usable.may_drop() {
            usable.dropped(block, &mut scratch).for_each(|row| own[row] = DROPPED);
        }
        for &id in own.iter().filter(|&&id| id != DROPPED) {
            sizes[id as usize] += 1;
        }
    }
    let rank = |id: usize| ranks.map_or(id, |ranks| ranks[id] as usize);
    let mut ranked = vec![0; groups];
    sizes.iter().enumerate().for_each(|(id, &size)| ranked[rank(id)] += size as usize);
    let bounds = bounds_of(ranked.into_iter());
    let mut next: Vec<u32> = (0..groups).map(|id| bounds[rank(id)] as u32).collect();
    for place in places.iter_mut().filter(|place| **place != DROPPED) {
        let own = &mut next[*place as usize];
        *place = *own;
        *own += 1;
    }
    Ok((Some(places), bounds))
}

/// The `count` values of `column` that have `places`, and whether they are all finite.
fn gathered(column: &Column, places: Option<&[u32]>, count: usize) -> (Vec<f64>, bool) {
    let mut values = if places.is_some() { vec![0.0; count] } else { Vec::with_capacity(count) };
    let mut buffer = [0.0; BLOCK_ROWS];
    let mut is_finite = true;
    simd::dispatch(
        #[inline(always)]
        || {
            for block in parallel::pieces(0..column.rows(), BLOCK_ROWS) {
                column.copy(block.clone(), &mut buffer);
                let own = &buffer[..block.len()];
                let Some(places) = places else {
                    is_finite &= are_finite(own);
                    values.extend_from_slice(own);
                    continue;
                };
                for (row, &value) in block.zip(own) {
                    if let Some(&later) = places.get(row + simd::LOOKAHEAD) {
                        simd::prefetch(&values, later as usize);
                    }
                    if let Some(slot) = values.get_mut(places[row] as usize) {
                        *slot = value;
                        is_finite &= value.is_finite();
                    }
                }
            }
        },
    );
    (values, is_finite)
}

/// A row with no trials or exposure is dropped, but only if it has no events either.
fn refuse_events_out_of_nothing(rows: &Rows, name: &str) -> Result<()> {
    let Some(response) = rows.responses.first() else { return Ok(()) };
    let usable = rows.usable_at_any_extent();
    let [mut events, mut extents, mut scratch] = [[0.0; BLOCK_ROWS]; 3];
    for (size, named) in [(Size::Trials, &rows.trials), (Size::Exposure, &rows.exposure)] {
        let Some(named) = named else { continue };
        for block in parallel::pieces(0..rows.design.rows, BLOCK_ROWS) {
            let count = block.len();
            response.copy(block.clone(), &mut events);
            named.column.copy(block.clone(), &mut extents);
            usable.dropped(block, &mut scratch).for_each(|row| extents[row] = f64::NAN);
            extents
                .iter_mut()
                .filter(|extent| **extent != 0.0)
                .for_each(|extent| *extent = f64::NAN);
            size.check(&events[..count], &extents[..count], [name, &named.name])?;
        }
    }
    Ok(())
}
