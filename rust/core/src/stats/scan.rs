//! One pass over a range of rows, and a second for the groups that need more digits.

use std::ops::Range;

use super::kernels::tiles::Tiles;
use super::kernels::{Batch, Kernel, scatter, sparse};
use super::sums::Sums;
use super::{SMALL_WORK, Stats};
use crate::design::{Block, Entry, Place, Rows, Selection};
use crate::keys::Routes;
use crate::numeric::{DoubleDouble, Real};
use crate::runtime::{cancel, simd};
use crate::{Error, Result};

/// Assigns rows to groups, numbered from zero, the same way each time it is asked.
pub trait Router {
    /// Routes `rows`, or only the first ones if they are a long run, and gives how many it took.
    fn route(&mut self, rows: Range<usize>, routes: &mut Routes) -> usize;

    /// The groups seen so far.
    fn groups(&self) -> usize;

    fn expected_groups(&self) -> usize {
        self.groups()
    }

    /// Whether every row goes to group zero.
    fn is_ungrouped(&self) -> bool {
        false
    }
}

/// The statistics of the groups that `router` finds in `range`.
pub fn scan(rows: &Rows, range: Range<usize>, router: &mut dyn Router) -> Result<Stats> {
    let layout = rows.design.layout;
    let kernel = Kernel::choose(rows, router.is_ungrouped());
    let mut tiles = Tiles::new(layout);
    let mut earlier = None;
    if rows.design.rows * layout.width().pow(2) > SMALL_WORK {
        let mut scratch = Vec::new();
        let mut margins = router.is_ungrouped().then(sparse::Margins::default);
        let pass = Pass { rows, range: range.clone(), only: None, dense: kernel != Kernel::Sparse };
        let mut sums = pass.run::<f64>(
            router,
            None,
            #[inline(always)]
            |records, batch| match kernel {
                Kernel::Sparse => {
                    sparse::add(layout, records, batch, &mut scratch, margins.as_mut())
                }
                _ if batch.is_one_group => tiles.add(records, batch),
                _ => scatter::add_dense(records, batch),
            },
        )?;
        margins.unwrap_or_default().join(layout.width(), &mut sums.records);
        let (stats, doubtful) = sums.finish();
        if doubtful.is_empty() {
            return Ok(stats);
        }
        earlier = Some((stats, doubtful));
    }
    let only = earlier.as_ref().map(|(_, doubtful)| &doubtful[..]);
    let pass = Pass { rows, range, only, dense: kernel == Kernel::Tiles };
    let is_weighted = layout.intercept && !rows.sizes.is_empty();
    let origins = is_weighted.then(|| pass.heaviest_rows(router)).transpose()?;
    let mut scratch = Vec::new();
    let sums = pass.run::<DoubleDouble>(
        router,
        origins,
        #[inline(always)]
        |records, batch| match kernel {
            Kernel::Tiles => tiles.add_precisely(records, batch),
            _ => sparse::add(layout, records, batch, &mut scratch, None),
        },
    )?;
    Ok(sums.finish(earlier))
}

/// One reading of a range of rows.
struct Pass<'a> {
    rows: &'a Rows<'a>,
    range: Range<usize>,
    /// The groups to sum, if not all. They are then numbered by their place in this list.
    only: Option<&'a [u32]>,
    /// Whether factors are spelled out as dummy columns.
    dense: bool,
}

impl Pass<'_> {
    /// Each group's heaviest row, as its origin. A light one may lie so far from all the others
    /// that even double-double would lose them.
    fn heaviest_rows(&self, router: &mut dyn Router) -> Result<Vec<f64>> {
        let layout = self.rows.design.layout;
        let sums = self.run::<f64>(router, None, |records, batch| {
            let weights = batch.weights.unwrap_or_default();
            for (row, (&id, &weight)) in batch.ids.iter().zip(weights).enumerate() {
                // The place of the first sum keeps the greatest weight so far.
                let record = &mut records[id as usize * layout.stride()..];
                if weight > record[layout.terms] {
                    record[layout.terms] = weight;
                    sparse::set_origin(layout, record, batch, row);
                }
            }
        })?;
        let records = sums.records.chunks_exact(layout.stride());
        Ok(records.flat_map(|record| &record[..layout.terms]).copied().collect())
    }

    /// Calls `add` with the records and each batch of usable rows. The `origins` of all the groups,
    /// one after another, may be given.
    fn run<T: Real>(
        &self,
        router: &mut dyn Router,
        origins: Option<Vec<f64>>,
        mut add: impl FnMut(&mut [T], &Batch),
    ) -> Result<Sums<T>> {
        let Self { rows, ref range, only, dense } = *self;
        let layout = rows.design.layout;
        let response = rows.response.as_ref().ok_or(Error::Size("the rows have no response"))?;
        let renumbered = only.map(|groups| {
            let mut ids = vec![u32::MAX; router.groups()];
            groups.iter().zip(0..).for_each(|(&group, id)| ids[group as usize] = id);
            ids
        });
        let mut sums = Sums::new(rows, only.map_or(router.expected_groups(), <[u32]>::len));
        sums.grow(only.map_or(router.groups(), <[u32]>::len))?;
        let given = origins.iter().flat_map(|all| all.chunks_exact(layout.terms));
        for (record, origin) in sums.records.chunks_exact_mut(layout.stride()).zip(given) {
            crate::runtime::simd::convert(origin, record, T::from);
        }
        let usable = rows.usable(true);
        let mut block = Block::new(&rows.design, dense);
        let mut routes = Routes::default();
        let mut size_buffers = [[0.0; Block::ROWS]; 3];
        let [mut own_responses, mut own_offsets, mut shifted, mut products] =
            [[0.0; Block::ROWS]; 4];
        simd::dispatch(
            #[inline(always)]
            || {
                let (mut start, mut blocks) = (range.start, 0);
                while start < range.end {
                    blocks += 1;
                    if blocks % 256 == 0 || layout.terms >= 48 {
                        cancel::check()?;
                    }
                    let taken =
                        router.route(start..range.end.min(start + Block::ROWS), &mut routes);
                    let range = start..start + taken;
                    start = range.end;
                    match &renumbered {
                        None => sums.grow(router.groups())?,
                        Some(ids) => routes.retain(taken, |_, id| {
                            (ids[id as usize] != u32::MAX, ids[id as usize])
                        }),
                    }
                    if usable.may_drop() {
                        let dropped = usable.dropped(range.clone(), &mut products);
                        if !dropped.is_empty() {
                            let mut footprint = sums.footprint;
                            routes.retain(taken, |position, id| {
                                footprint
                                    .add_row(range.start + position, dropped.contains(position));
                                (!dropped.contains(position), id)
                            });
                            sums.footprint = footprint;
                        }
                    }
                    if routes.count == 0 {
                        continue;
                    }
                    let ids = &routes.ids[..routes.count];
                    let positions = (ids.len() < taken).then(|| &routes.positions[..ids.len()]);
                    let selection = Selection { range, positions };
                    let sizes = rows.sizes.read(&selection, &mut size_buffers)?;
                    sums.count(ids, routes.is_one_group, sizes.precisions, sizes.counts);
                    let weights = match (sizes.precisions, sizes.counts) {
                        (Some(precisions), Some(counts)) => {
                            Some(pairwise(precisions, counts, &mut products, |a, b| a * b))
                        }
                        (precisions, counts) => precisions.or(counts),
                    };
                    let responses = selection.read(response, &mut own_responses);
                    let values = match &rows.offset {
                        None => responses,
                        Some(offset) => {
                            let offsets = selection.read(offset, &mut own_offsets);
                            pairwise(responses, offsets, &mut shifted, |a, b| a - b)
                        }
                    };
                    let mut entries = block.load(&rows.design, &selection);
                    entries.push(Entry { values, place: Place::Fixed(layout.terms) });
                    let (is_one_group, has_origins) = (routes.is_one_group, origins.is_some());
                    add(
                        &mut sums.records,
                        &Batch { entries: &entries, weights, ids, is_one_group, has_origins },
                    );
                    sums.footprint.add_responses(responses, sizes.counts);
                }
                Ok(())
            },
        )?;
        Ok(sums)
    }
}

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
