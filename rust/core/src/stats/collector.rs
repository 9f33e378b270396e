//! One task's accumulators for one response, and the loops that fill them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::accumulators::Accumulator;
use super::pass::drop_unusable;
use super::{Footprint, Measure};
use crate::Result;
use crate::columns::{Ahead, Column};
use crate::design::{Selection, Usable};
use crate::keys::Routes;
use crate::runtime::simd::{self, BLOCK_ROWS, LOOKAHEAD, prefetch_whole};

/// What stands for a size or count that is not given.
static ONES: [f64; BLOCK_ROWS] = [1.0; BLOCK_ROWS];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// An accumulator for each group, of a type that is chosen at run time.
#[derive(Default)]
pub struct Records {
    lines: Vec<CacheLine>,
    /// The checksum of the rows, if the measure asks for it.
    pub footprint: Footprint,
}

impl Records {
    /// The accumulators, and perhaps a few empty ones after them.
    #[inline(always)]
    pub fn all<A: Accumulator>(&self) -> &[A] {
        let bytes: &[u8] = bytemuck::cast_slice(&self.lines);
        bytemuck::cast_slice(&bytes[..bytes.len() / size_of::<A>() * size_of::<A>()])
    }

    /// The first `groups` accumulators, among which any new ones are empty.
    #[inline(always)]
    fn first<A: Accumulator>(&mut self, groups: usize) -> &mut [A] {
        let bytes = groups * size_of::<A>();
        self.lines.resize(bytes.div_ceil(size_of::<CacheLine>()), CacheLine::zeroed());
        bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<_, u8>(&mut self.lines)[..bytes])
    }
}

/// The rows of a block that are used.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    /// Their responses, sizes and counts.
    columns: [&'a [f64]; 3],
    /// Later responses and sizes.
    ahead: [Ahead<'a>; 2],
}

/// Where the rows of a block go.
#[derive(Clone, Copy)]
pub enum Targets<'a> {
    /// Each to its own group.
    Scattered(&'a [u32]),
    /// In runs to the groups from `first` on. Each but the last ends before one of `ends`.
    Runs { first: usize, ends: &'a [u16] },
}

/// Adds the rows of `block` to their `targets`, which are among so many `groups`.
pub fn add<A: Accumulator>(records: &mut Records, groups: usize, targets: Targets, block: Block) {
    let columns = block.columns;
    let records = records.first::<A>(groups);
    simd::dispatch(
        #[inline(always)]
        || match targets {
            Targets::Scattered(ids) if size_of_val(records) > simd::CACHE_BYTES / 2 => {
                scatter::<A, true>(records, ids, block);
            }
            Targets::Scattered(ids) => scatter::<A, false>(records, ids, block),
            Targets::Runs { first, ends } => {
                (0..columns[0].len().div_ceil(Ahead::STEP))
                    .for_each(|step| block.ahead[0].fetch(step));
                let mut start = 0;
                for (index, record) in records[first..=first + ends.len()].iter_mut().enumerate() {
                    let end = ends.get(index).map_or(columns[0].len(), |&end| end.into());
                    let [first, second, third] = columns;
                    record.add_all([&first[start..end], &second[start..end], &third[start..end]]);
                    start = end;
                }
            }
        },
    );
}

/// Adds each row to the record at its id. If the records `ARE_FAR` out of cache, each is asked for
/// some rows ahead.
#[inline(always)]
fn scatter<A: Accumulator, const ARE_FAR: bool>(
    records: &mut [A],
    ids: &[u32],
    Block { columns: [first, second, third], ahead }: Block,
) {
    const STEP: usize = Ahead::STEP;
    let (first, second, third) = (&first[..ids.len()], &second[..ids.len()], &third[..ids.len()]);
    if ARE_FAR {
        ids.iter().take(LOOKAHEAD).for_each(|&id| prefetch_whole(records, id as usize));
    }
    let steps = ids.as_chunks::<STEP>().0;
    for (step, own) in steps.iter().enumerate() {
        ahead[0].fetch(step);
        ahead[1].fetch(step);
        if ARE_FAR && let Some(later) = steps.get(step + LOOKAHEAD / STEP) {
            later.iter().for_each(|&id| prefetch_whole(records, id as usize));
        }
        let (first, second, third) = (
            &first[step * STEP..][..STEP],
            &second[step * STEP..][..STEP],
            &third[step * STEP..][..STEP],
        );
        for row in 0..STEP {
            records[own[row] as usize].add([first[row], second[row], third[row]]);
        }
    }
    for row in STEP * steps.len()..ids.len() {
        records[ids[row] as usize].add([first[row], second[row], third[row]]);
    }
}

/// Reads one measure's rows, a block at a time.
pub struct Collector<'a> {
    reader: Reader<'a>,
    usable: Usable<'a>,
    /// What it has gathered.
    pub records: Records,
    /// The routes of a block, less the rows that this measure drops.
    kept: Routes,
}

/// A measure's columns, and space to convert them in.
struct Reader<'a> {
    measure: &'a Measure<'a>,
    columns: [Option<&'a Column<'a>>; 3],
    /// Those to prefetch while rows are added.
    fetched: [&'a Column<'a>; 2],
    buffers: [[f64; BLOCK_ROWS]; 3],
}

impl<'a> Collector<'a> {
    /// One with room for `expected_groups`. It prefetches `keys` if it has only one column itself.
    pub fn new(
        measure: &'a Measure<'a>,
        keys: Option<&'a Column<'a>>,
        expected_groups: usize,
    ) -> Self {
        let lines = (expected_groups * measure.statistic.bytes).div_ceil(size_of::<CacheLine>());
        let columns = measure.observations.columns();
        let response = &measure.observations.inputs[0].column;
        let fetched = [response, columns[1].or(columns[2]).or(keys).unwrap_or(response)];
        Self {
            reader: Reader { measure, columns, fetched, buffers: [[0.0; BLOCK_ROWS]; 3] },
            usable: measure.observations.usable(None),
            records: Records { lines: Vec::with_capacity(lines), ..Records::default() },
            kept: Routes::default(),
        }
    }

    /// Adds a block of `rows` along its `routes`, which lead to the first `groups` groups.
    #[inline(always)]
    pub fn add_routed(&mut self, rows: Range<usize>, routes: &Routes, groups: usize) -> Result<()> {
        let mut routes = routes;
        if self.usable.may_drop() {
            self.kept.clone_from(routes);
            let (footprint, scratch) = (&mut self.records.footprint, &mut self.reader.buffers[0]);
            drop_unusable(&self.usable, &rows, &mut self.kept, footprint, scratch);
            routes = &self.kept;
        }
        let ids = &routes.ids[..routes.count];
        let targets = match ids.first() {
            Some(&id) if routes.is_one_group => Targets::Runs { first: id as usize, ends: &[] },
            _ => Targets::Scattered(ids),
        };
        let positions = (ids.len() < rows.len()).then(|| &routes.positions[..ids.len()]);
        let selection = Selection { range: rows, positions };
        self.reader.add(&mut self.records, groups, targets, &selection)
    }

    /// Adds a block of `rows` that are runs of the groups from `first` on, with these `ends`.
    #[inline(always)]
    pub fn add_runs(&mut self, rows: Range<usize>, first: usize, ends: &[u16]) -> Result<()> {
        let groups = first + ends.len() + 1;
        let mut kept_ends = Vec::new();
        let mut selection = Selection { range: rows.clone(), positions: None };
        if self.usable.may_drop() {
            self.kept.count = rows.len();
            let (footprint, scratch) = (&mut self.records.footprint, &mut self.reader.buffers[0]);
            drop_unusable(&self.usable, &rows, &mut self.kept, footprint, scratch);
            if self.kept.count < rows.len() {
                let positions = &self.kept.positions[..self.kept.count];
                let kept_before = |&end: &u16| positions.partition_point(|&own| own < end) as u16;
                kept_ends.extend(ends.iter().map(kept_before));
                selection.positions = Some(positions);
            }
        }
        let ends = if selection.positions.is_some() { &kept_ends } else { ends };
        let targets = Targets::Runs { first, ends };
        self.reader.add(&mut self.records, groups, targets, &selection)
    }
}

impl Reader<'_> {
    /// Reads the selected rows, checks them, and adds them to `records`.
    #[inline(always)]
    fn add(
        &mut self,
        records: &mut Records,
        groups: usize,
        targets: Targets,
        selection: &Selection,
    ) -> Result<()> {
        let Self { measure, columns, fetched, buffers } = self;
        let mut row = [&ONES[..selection.count()]; 3];
        let mut given = row;
        let mut count = 0;
        for (place, buffer) in buffers.iter_mut().enumerate() {
            if let Some(column) = columns[place] {
                row[place] = selection.read(column, buffer);
                given[count] = row[place];
                count += 1;
            }
        }
        measure.observations.check(&given[..count])?;
        let ahead = [fetched[0].ahead_of(&selection.range), fetched[1].ahead_of(&selection.range)];
        (measure.statistic.add)(records, groups, targets, Block { columns: row, ahead });
        if measure.has_footprint {
            records.footprint.add_responses(row[0], None);
        }
        Ok(())
    }
}
