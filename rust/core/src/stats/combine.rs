//! Merges and reorders groups: the one step behind threads, batches, updates and clusters.

use super::{Footprint, Group, LowParts, SMALL_WORK, Stats, Tally, is_ill_conditioned};
use crate::keys::Member;
use crate::numeric::{DoubleDouble, Real, factor};
use crate::runtime::parallel;
use crate::runtime::simd::{self, prefetch, unrolled};
use crate::{Error, Result};

/// How many members ahead a record is fetched.
const LOOKAHEAD: usize = 16;

/// Adds factors in one precision.
struct Merger<T> {
    total: Vec<T>,
    next: Vec<T>,
    row: Vec<T>,
}

impl<T: Real> Merger<T> {
    fn new(m: usize) -> Self {
        let zeros = |size| vec![T::default(); size];
        Self { total: zeros(factor::size(m)), next: zeros(factor::size(m)), row: zeros(m) }
    }

    /// The factor of all `groups`, measured from `origin`.
    #[inline(always)]
    fn merge(&mut self, m: usize, groups: &[Group], origin: &[f64]) -> &[T] {
        groups[0].load(origin, &mut self.total);
        for group in &groups[1..] {
            group.load(origin, &mut self.next);
            factor::add_factor(m, &mut self.total, &self.next, &mut self.row);
        }
        &self.total
    }
}

/// The first group's origin, unless that group is so light that it may lie far from the mean.
#[inline(always)]
fn heavy_origin<'a>(groups: &[Group<'a>]) -> &'a [f64] {
    const LIGHT: f64 = 1e-3;
    let heaviest = groups.iter().map(|group| group.high[0]).fold(0.0, f64::max);
    groups.iter().find(|group| group.high[0] >= LIGHT * heaviest).unwrap_or(&groups[0]).origin
}

/// One task's part of the result.
struct Output<'a> {
    first: usize,
    records: &'a mut [f64],
    tallies: Option<&'a mut [Tally]>,
}

impl Stats {
    /// New groups, each the union of the `members` between consecutive `bounds`.
    pub fn combine(parts: &[&Self], members: &[Member], bounds: &[usize]) -> Result<Self> {
        let layout = match parts {
            [first, rest @ ..] if rest.iter().all(|part| part.layout == first.layout) => {
                first.layout
            }
            _ => return Err(Error::Size("the statistics are of different models")),
        };
        let (groups, stride, m) = (bounds.len() - 1, layout.stride(), layout.width());
        layout.require_memory(groups)?;
        let mut records = vec![0.0; groups * stride];
        let is_tallied = parts.iter().any(|part| part.tallies.is_some());
        let mut tallies = is_tallied.then(|| vec![[0.0; 2]; groups]);
        let size =
            parallel::grain(stride + (members.len() / groups.max(1)).saturating_sub(1) * m.pow(3));
        let mut tally_chunks = tallies.as_mut().map(|all| all.chunks_mut(size));
        let tasks = records.chunks_mut(size * stride).enumerate().map(|(task, records)| Output {
            first: task * size,
            records,
            tallies: tally_chunks.as_mut().and_then(Iterator::next),
        });
        let pieces = parallel::map(tasks.collect(), |output| {
            Ok(unrolled!(m in [2 3 6] => fill(m, parts, members, bounds, output)))
        })?;
        let mut low = LowParts::default();
        for piece in pieces {
            low.groups.extend(piece.groups);
            low.values.extend(piece.values);
        }
        let footprint =
            parts.iter().map(|part| part.footprint).fold(Footprint::default(), Footprint::join);
        Ok(Self { layout, records, tallies, low, footprint })
    }

    /// `groups` new groups, where `targets[k][i]` is the one that group `i` of `parts[k]` joins.
    pub fn regroup(parts: &[&Self], targets: &[&[u32]], groups: usize) -> Result<Self> {
        let fits = |(part, targets): (&&Self, &&[u32])| {
            part.groups() == targets.len()
                && targets.iter().all(|&target| (target as usize) < groups)
        };
        if parts.len() != targets.len() || !parts.iter().zip(targets).all(fits) {
            return Err(Error::Size("the targets do not fit the groups"));
        }
        // A counting sort, shifted by one so that filling leaves each group's start in place.
        let mut bounds = vec![0; groups + 2];
        targets.iter().copied().flatten().for_each(|&target| bounds[target as usize + 2] += 1);
        (2..bounds.len()).for_each(|index| bounds[index] += bounds[index - 1]);
        let mut members = vec![Member { part: 0, group: 0 }; bounds[groups + 1]];
        for (targets, part) in targets.iter().zip(0..) {
            for (&target, group) in targets.iter().zip(0..) {
                members[bounds[target as usize + 1]] = Member { part, group };
                bounds[target as usize + 1] += 1;
            }
        }
        Self::combine(parts, &members, &bounds[..=groups])
    }

    /// The given groups, in that order; `None` is a group with no rows.
    pub fn take(&self, groups: impl Iterator<Item = Option<u32>>) -> Result<Self> {
        let (mut members, mut bounds) = (Vec::new(), vec![0]);
        for group in groups {
            members.extend(group.map(|group| Member { part: 0, group }));
            bounds.push(members.len());
        }
        match members.iter().all(|member| (member.group as usize) < self.groups()) {
            true => Self::combine(&[self], &members, &bounds),
            false => Err(Error::Size("no such group")),
        }
    }
}

#[inline(always)]
fn fill(
    m: usize,
    parts: &[&Stats],
    members: &[Member],
    bounds: &[usize],
    mut output: Output,
) -> LowParts {
    let stride = m - 1 + factor::size(m);
    let is_small = members.len() * m.pow(3) <= SMALL_WORK;
    let (mut fast, mut precise) = (Merger::<f64>::new(m), Merger::<DoubleDouble>::new(m));
    let (mut groups, mut scratch, mut low) = (Vec::new(), vec![0.0; 2 * m], LowParts::default());
    for (offset, record) in output.records.chunks_exact_mut(stride).enumerate() {
        let index = output.first + offset;
        if let Some(later) = members.get(bounds[index] + LOOKAHEAD) {
            prefetch(&parts[later.part as usize].records, later.group as usize * stride);
        }
        groups.clear();
        let mut tally = [0.0; 2];
        for member in &members[bounds[index]..bounds[index + 1]] {
            let group = parts[member.part as usize].group(member.group as usize);
            tally = [tally[0] + group.n, tally[1] + group.log_weights];
            if group.n != 0.0 {
                groups.push(group);
            }
        }
        if let Some(tallies) = &mut output.tallies {
            tallies[offset] = tally;
        }
        let (origin, high) = record.split_at_mut(m - 1);
        match &groups[..] {
            [] => {}
            [only] => {
                origin.copy_from_slice(only.origin);
                high.copy_from_slice(only.high);
                if let Some(values) = only.low {
                    low.groups.push(index as u32);
                    low.values.extend(values);
                }
            }
            _ if groups.iter().any(|group| group.undefined_column(m).is_some()) => {
                for position in (0..m).map(|i| factor::diagonal(m, i)) {
                    high[position] = groups.iter().map(|group| group.high[position]).sum();
                }
            }
            _ => {
                origin.copy_from_slice(heavy_origin(&groups));
                if !is_small && groups.iter().all(|group| group.low.is_none()) {
                    high.copy_from_slice(fast.merge(m, &groups, origin));
                    if !is_ill_conditioned(m, high, &mut scratch) {
                        continue;
                    }
                }
                simd::dispatch(
                    #[inline(always)]
                    || low.split(index, precise.merge(m, &groups, origin), high),
                );
            }
        }
    }
    low
}
