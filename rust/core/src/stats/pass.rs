//! One reading of a range of rows: it routes them to groups, drops those that cannot be used, and
//! hands the rest to a kernel a block at a time.

use std::ops::Range;

use super::Footprint;
use super::kernels::{RowBlock, sparse};
use super::sums::Sums;
use crate::Result;
use crate::columns::Column;
use crate::design::{Block, Entry, Place, Rows, Selection, SizeBuffers, Usable};
use crate::keys::Routes;
use crate::numeric::Real;
use crate::runtime::{cancel, simd};

/// The new number of a group that a pass does not sum.
const SKIPPED: u32 = u32::MAX;

/// Assigns rows to groups, numbered from zero, the same way each time it is asked.
pub trait Router {
    /// Routes `rows`, or only the first ones if they are a long run, and gives how many it took.
    fn route(&mut self, rows: Range<usize>, routes: &mut Routes) -> usize;

    /// The groups seen so far.
    fn groups(&self) -> usize;

    /// The number of groups to make room for.
    fn expected_groups(&self) -> usize {
        self.groups()
    }

    /// Whether every row goes to group zero.
    fn is_ungrouped(&self) -> bool {
        false
    }
}

/// One reading of a range of rows.
pub struct Pass<'a> {
    pub rows: &'a Rows<'a>,
    pub range: Range<usize>,
    /// The groups to sum, if not all. They are then numbered by their place in this list.
    pub only: Option<&'a [u32]>,
    /// Whether factors are spelled out as dummy columns.
    pub dense: bool,
}

impl Pass<'_> {
    /// Each group's heaviest row, as its origin. A light one may lie so far from all the others
    /// that even double-double would lose them.
    pub fn heaviest_rows(&self, router: &mut dyn Router) -> Result<Vec<f64>> {
        let layout = self.rows.design.layout;
        let sums = self.run::<f64>(router, None, |records, block| {
            let weights = block.weights.unwrap_or_default();
            for (row, (&id, &weight)) in block.ids.iter().zip(weights).enumerate() {
                // The place of the first sum keeps the greatest weight so far.
                let record = &mut records[id as usize * layout.stride()..];
                if weight > record[layout.terms] {
                    record[layout.terms] = weight;
                    sparse::set_origin(layout, record, block, row);
                }
            }
        })?;
        let records = sums.records.chunks_exact(layout.stride());
        Ok(records.flat_map(|record| &record[..layout.terms]).copied().collect())
    }

    /// Sums of no rows yet, with the `origins` in place if they are given.
    fn empty_sums<T: Real>(&self, router: &dyn Router, origins: Option<&[f64]>) -> Result<Sums<T>> {
        let layout = self.rows.design.layout;
        let chosen = self.only.map(<[u32]>::len);
        let mut sums = Sums::new(self.rows, chosen.unwrap_or(router.expected_groups()));
        sums.grow(chosen.unwrap_or(router.groups()))?;
        let origins = origins.unwrap_or_default().chunks_exact(layout.terms);
        for (record, origin) in sums.records.chunks_exact_mut(layout.stride()).zip(origins) {
            simd::convert(origin, record, T::from);
        }
        Ok(sums)
    }

    /// Calls `add` with the records and each block of usable rows. The `origins` of all the groups,
    /// one after another, may be given.
    pub fn run<T: Real>(
        &self,
        router: &mut dyn Router,
        origins: Option<Vec<f64>>,
        mut add: impl FnMut(&mut [T], &RowBlock),
    ) -> Result<Sums<T>> {
        let Self { rows, ref range, only, dense } = *self;
        let layout = rows.design.layout;
        let response = rows.only_response()?;
        let new_ids = only.map(|groups| renumber(groups, router.groups()));
        let mut sums = self.empty_sums(router, origins.as_deref())?;
        let usable = rows.usable(true);
        let mut design_block = Block::new(&rows.design, dense);
        let mut routes = Routes::default();
        let mut buffers = Buffers::new();
        simd::dispatch(
            #[inline(always)]
            || {
                let mut start = range.start;
                let mut blocks = 0;
                while start < range.end {
                    blocks += 1;
                    // The blocks of a narrow model are too quick to be worth asking after each.
                    if blocks % 256 == 0 || layout.terms >= 48 {
                        cancel::check()?;
                    }
                    let taken =
                        router.route(start..range.end.min(start + Block::ROWS), &mut routes);
                    let range = start..start + taken;
                    start = range.end;
                    match &new_ids {
                        None => sums.grow(router.groups())?,
                        Some(new_ids) => routes.retain(taken, |_, id| {
                            let new_id = new_ids[id as usize];
                            (new_id != SKIPPED, new_id)
                        }),
                    }
                    if usable.may_drop() {
                        drop_unusable(
                            &usable,
                            &range,
                            &mut routes,
                            &mut sums.footprint,
                            &mut buffers.products,
                        );
                    }
                    if routes.count == 0 {
                        continue;
                    }
                    let ids = &routes.ids[..routes.count];
                    let positions = (ids.len() < taken).then(|| &routes.positions[..ids.len()]);
                    let selection = Selection { range, positions };
                    let Observations { responses, less_offsets, weights, precisions, counts } =
                        buffers.read(rows, response, &selection)?;
                    sums.count(ids, routes.is_one_group, precisions, counts);
                    let mut entries = design_block.load(&rows.design, &selection);
                    entries.push(Entry { values: less_offsets, place: Place::Fixed(layout.terms) });
                    let block = RowBlock {
                        entries: &entries,
                        weights,
                        ids,
                        is_one_group: routes.is_one_group,
                        has_origins: origins.is_some(),
                    };
                    add(&mut sums.records, &block);
                    sums.footprint.add_responses(responses, counts);
                }
                Ok(())
            },
        )?;
        Ok(sums)
    }
}

/// What some rows hold beside their design.
struct Observations<'a> {
    responses: &'a [f64],
    /// The responses minus the offsets.
    less_offsets: &'a [f64],
    precisions: Option<&'a [f64]>,
    counts: Option<&'a [f64]>,
    /// The precisions times the counts.
    weights: Option<&'a [f64]>,
}

/// Space for the [`Observations`] of a block.
struct Buffers {
    sizes: SizeBuffers,
    responses: [f64; Block::ROWS],
    offsets: [f64; Block::ROWS],
    differences: [f64; Block::ROWS],
    products: [f64; Block::ROWS],
}

impl Buffers {
    #[inline(always)]
    fn new() -> Self {
        const ZEROS: [f64; Block::ROWS] = [0.0; Block::ROWS];
        Self {
            sizes: [ZEROS; 3],
            responses: ZEROS,
            offsets: ZEROS,
            differences: ZEROS,
            products: ZEROS,
        }
    }

    #[inline(always)]
    fn read<'a>(
        &'a mut self,
        rows: &Rows<'a>,
        response: &Column<'a>,
        selection: &Selection,
    ) -> Result<Observations<'a>> {
        let sizes = rows.sizes.read(selection, &mut self.sizes)?;
        let weights = match (sizes.precisions, sizes.counts) {
            (Some(precisions), Some(counts)) => {
                Some(pairwise(precisions, counts, &mut self.products, |a, b| a * b))
            }
            (precisions, counts) => precisions.or(counts),
        };
        let responses = selection.read(response, &mut self.responses);
        let less_offsets = match &rows.offset {
            None => responses,
            Some(offset) => {
                let offsets = selection.read(offset, &mut self.offsets);
                pairwise(responses, offsets, &mut self.differences, |a, b| a - b)
            }
        };
        Ok(Observations {
            responses,
            less_offsets,
            precisions: sizes.precisions,
            counts: sizes.counts,
            weights,
        })
    }
}

/// For each of `groups` groups, its place among the `chosen` ones, or else [`SKIPPED`].
fn renumber(chosen: &[u32], groups: usize) -> Vec<u32> {
    let mut new_ids = vec![SKIPPED; groups];
    for (&group, new_id) in chosen.iter().zip(0..) {
        new_ids[group as usize] = new_id;
    }
    new_ids
}

/// Takes the unusable ones of a block of `rows` out of its `routes`, and notes them in `footprint`.
#[inline(always)]
pub fn drop_unusable(
    usable: &Usable,
    rows: &Range<usize>,
    routes: &mut Routes,
    footprint: &mut Footprint,
    scratch: &mut [f64; Block::ROWS],
) {
    let dropped = usable.dropped(rows.clone(), scratch);
    if dropped.is_empty() {
        return;
    }
    // A copy can stay in registers.
    let mut updated = *footprint;
    routes.retain(rows.len(), |position, id| {
        updated.add_row(rows.start + position, dropped.contains(position));
        (!dropped.contains(position), id)
    });
    *footprint = updated;
}

/// `combine` of each pair from `a` and `b`, put in `buffer`.
#[inline(always)]
fn pairwise<'a>(
    a: &[f64],
    b: &[f64],
    buffer: &'a mut [f64],
    combine: impl Fn(f64, f64) -> f64,
) -> &'a [f64] {
    for (out, (&a, &b)) in buffer.iter_mut().zip(a.iter().zip(b)) {
        *out = combine(a, b);
    }
    &buffer[..a.len()]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Values;
    use crate::design::{Design, Layout, NamedColumn, Sizes};
    use crate::stats::Stats;
    use crate::testing::{Stored, assert_close};

    #[test]
    fn offsets_sizes_and_nulls_reach_the_sums() {
        // The larger input is summed in `f64`, and the smaller in double-double outright.
        for count in [1500, 20_000] {
            let cycle = |period: usize| (0..count).map(move |row| (row % period) as f64);
            let responses: Vec<_> =
                cycle(11).map(|value| (value != 4.0).then_some(value)).collect();
            let [offsets, weights, counts] =
                [7, 5, 3].map(|period| cycle(period).collect::<Vec<_>>());
            let named = |values| {
                Some(NamedColumn { name: "size".into(), column: Values::F64(values).into() })
            };
            let stored = Stored::new(&responses);
            let rows = Rows::new(
                Design::new(Layout { terms: 1, intercept: true }, count, Vec::new()).unwrap(),
                vec![stored.column(333, Values::F64)],
                Some(Values::F64(&offsets).into()),
                Sizes { weights: named(&weights), counts: named(&counts), sigma: None },
            );
            let stats = Stats::of(&rows.unwrap()).unwrap();

            let is_used =
                |&row: &usize| responses[row].is_some() && weights[row] * counts[row] > 0.0;
            let (used, dropped): (Vec<_>, Vec<_>) = (0..count).partition(is_used);
            let sum = |term: &dyn Fn(usize) -> f64| {
                used.iter().map(|&row| counts[row] * term(row)).sum::<f64>()
            };
            let weight = sum(&|row| weights[row]);
            let total = sum(&|row| weights[row] * (responses[row].unwrap() - offsets[row]));
            let group = stats.group(0);
            assert_eq!((group.n, group.high[0]), (sum(&|_| 1.0), weight));
            assert_close(group.origin[0] + group.high[1], total / weight, 1e-13);
            assert_close(group.log_weights, sum(&|row| weights[row].ln()), 1e-8);

            let moment = |power| dropped.iter().map(|&row| (row as u64).pow(power)).sum::<u64>();
            let Footprint { dropped, positions, squared_positions, .. } = stats.footprint();
            assert_eq!([dropped, positions, squared_positions], [0, 1, 2].map(moment));
        }
    }
}
