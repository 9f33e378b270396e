//! One pass over a range of rows, and a second for the groups that need more digits.

use std::ops::Range;

use super::block::{Block, Entry, Place, Selection};
use super::sums::Sums;
use super::tiles::Tiles;
use super::{Rows, SMALL_WORK, Stats, scatter, sparse};
use crate::domain::Domain;
use crate::keys::Routes;
use crate::linalg::{DoubleDouble, Real};
use crate::{Result, simd};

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

/// Usable rows, ready for a kernel. The response is the last entry.
pub struct Batch<'a> {
    pub entries: &'a [Entry<'a>],
    pub weights: Option<&'a [f64]>,
    pub ids: &'a [u32],
    pub is_one_group: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kernel {
    Tiles,
    Unrolled,
    Sparse,
}

impl Kernel {
    pub fn choose(rows: &Rows, is_ungrouped: bool) -> Self {
        let layout = rows.design.layout;
        if is_ungrouped && rows.design.is_dense() {
            Self::Tiles
        } else if layout.intercept && layout.width() <= scatter::MAX_UNROLLED {
            Self::Unrolled
        } else {
            Self::Sparse
        }
    }

    /// A rough cost per row, in nanoseconds.
    pub fn cost(self, rows: &Rows) -> usize {
        let (m, entries) = (rows.design.layout.width(), rows.design.entries() + 1);
        match self {
            Self::Tiles => m / 2 + m * m / 60,
            Self::Unrolled => 2 + m * m / 8,
            Self::Sparse => entries + entries * entries / 3,
        }
    }
}

/// The statistics of the groups that `router` finds in `range`.
pub fn scan(rows: &Rows, range: Range<usize>, router: &mut dyn Router) -> Result<Stats> {
    let layout = rows.design.layout;
    let kernel = Kernel::choose(rows, router.is_ungrouped());
    let mut tiles = Tiles::new(layout);
    let mut earlier = None;
    if rows.design.rows * layout.width().pow(2) > SMALL_WORK {
        let dense = kernel != Kernel::Sparse;
        let mut scratch = Vec::new();
        let mut margins = router.is_ungrouped().then(sparse::Margins::default);
        let mut sums = pass::<f64>(
            rows,
            range.clone(),
            router,
            None,
            dense,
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
    let (dense, mut scratch) = (kernel == Kernel::Tiles, Vec::new());
    let sums = pass::<DoubleDouble>(
        rows,
        range,
        router,
        only,
        dense,
        #[inline(always)]
        |records, batch| match kernel {
            Kernel::Tiles => tiles.add_precisely(records, batch),
            _ => sparse::add(layout, records, batch, &mut scratch, None),
        },
    )?;
    Ok(sums.finish(earlier))
}

/// Sums every group, or `only` some, which are then numbered by their place in that list.
fn pass<T: Real>(
    rows: &Rows,
    range: Range<usize>,
    router: &mut dyn Router,
    only: Option<&[u32]>,
    dense: bool,
    mut add: impl FnMut(&mut [T], &Batch),
) -> Result<Sums<T>> {
    let renumbered = only.map(|groups| {
        let mut ids = vec![u32::MAX; router.groups()];
        groups.iter().zip(0..).for_each(|(&group, id)| ids[group as usize] = id);
        ids
    });
    let mut sums = Sums::new(rows, only.map_or(router.expected_groups(), <[u32]>::len));
    sums.grow(only.map_or(router.groups(), <[u32]>::len));
    let may_drop =
        rows.sources().any(crate::column::Column::has_nulls) || rows.multipliers().count() > 0;
    let mut block = Block::new(&rows.design, dense);
    let mut routes = Routes::default();
    let mut buffers = [[0.0; Block::ROWS]; 4];
    simd::dispatch(
        #[inline(always)]
        || {
            let mut start = range.start;
            while start < range.end {
                let range = start
                    ..start + router.route(start..range.end.min(start + Block::ROWS), &mut routes);
                start = range.end;
                match &renumbered {
                    None => sums.grow(router.groups()),
                    Some(ids) => routes.retain(range.len(), |_, id| {
                        (ids[id as usize] != u32::MAX, ids[id as usize])
                    }),
                }
                if may_drop {
                    drop_unusable(rows, range.clone(), &mut routes, &mut buffers[0]);
                }
                if routes.count == 0 {
                    continue;
                }
                let ids = &routes.ids[..routes.count];
                let positions = (ids.len() < range.len()).then(|| &routes.positions[..ids.len()]);
                let selection = Selection { range, positions };
                let [response, weights, counts, products] = &mut buffers;
                let weights = read_multiplier(rows.weights.as_ref(), &selection, weights)?;
                let counts = read_multiplier(rows.counts.as_ref(), &selection, counts)?;
                sums.count(ids, routes.is_one_group, weights, counts);
                let weights =
                    weights.zip(counts).map_or(weights.or(counts), |(weights, counts)| {
                        (0..ids.len()).for_each(|row| products[row] = weights[row] * counts[row]);
                        Some(&products[..ids.len()])
                    });
                let mut entries = block.load(&rows.design, &selection);
                let place = Place::Fixed(rows.design.layout.terms);
                entries.push(Entry { values: selection.read(&rows.response, response), place });
                add(
                    &mut sums.records,
                    &Batch { entries: &entries, weights, ids, is_one_group: routes.is_one_group },
                );
            }
            Ok(())
        },
    )?;
    Ok(sums)
}

#[inline(always)]
fn drop_unusable(rows: &Rows, range: Range<usize>, routes: &mut Routes, buffer: &mut [f64]) {
    let mut usable = [true; Block::ROWS];
    for column in rows.sources() {
        column.for_each_null(range.clone(), |position| usable[position] = false);
    }
    let whole = Selection { range, positions: None };
    for (_, column) in rows.multipliers() {
        let values = usable.iter_mut().zip(whole.read(column, buffer));
        values.for_each(|(usable, &value)| *usable &= value != 0.0);
    }
    if usable.contains(&false) {
        routes.retain(whole.range.len(), |position, id| (usable[position], id));
    }
}

#[inline(always)]
fn read_multiplier<'a>(
    multiplier: Option<&(String, crate::column::Column<'a>)>,
    selection: &Selection,
    buffer: &'a mut [f64],
) -> Result<Option<&'a [f64]>> {
    let Some((name, column)) = multiplier else { return Ok(None) };
    let values = selection.read(column, buffer);
    Domain::NonNegative.check(name, values).map(|()| Some(values))
}
