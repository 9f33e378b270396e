//! What a fit remembers of its groups, so that nothing dear is worked out twice.
//!
//! All of it could be worked out again with the same result, so no answer depends on what was asked
//! before. No thread waits for another: two may do the same work, and the first to finish keeps it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::brief::{Brief, Points};
use super::density::Coordinates;
use super::{Failure, Problem};
use crate::Result;
use crate::posterior::integration::Sampler;
use crate::runtime::cancel;

/// Points and samplers are kept until they take this many floats: 64 MB.
const BUDGET: usize = 1 << 23;

/// A fit with no more groups than this keeps them whatever their size.
const FEW_GROUPS: usize = 4;

/// The clouds of one group, each with four times the points of the one before.
pub const TIERS: usize = 6;

/// A way to draw from a group's posterior.
pub struct Drawer {
    /// Those of the density.
    pub coordinates: Coordinates,
    /// For that density.
    pub sampler: Sampler,
}

#[derive(Default)]
struct Extras {
    tiers: [OnceLock<Arc<Points>>; TIERS],
    drawer: OnceLock<Arc<Drawer>>,
}

#[derive(Default)]
struct Remembered {
    brief: OnceLock<std::result::Result<Brief, Failure>>,
    extras: OnceLock<Box<Extras>>,
}

/// That of every group, and then of the group with no rows.
pub struct Memory {
    groups: Vec<Remembered>,
    floats: AtomicUsize,
}

impl Memory {
    /// Nothing yet, of so many groups.
    pub fn new(groups: usize) -> Self {
        Self {
            groups: (0..=groups).map(|_| Remembered::default()).collect(),
            floats: AtomicUsize::new(0),
        }
    }

    /// The place of one group.
    #[inline]
    pub fn slot(&self, group: usize) -> Slot<'_> {
        Slot { memory: self, own: &self.groups[group] }
    }
}

/// One group's place in a [`Memory`].
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    memory: &'a Memory,
    own: &'a Remembered,
}

impl<'a> Slot<'a> {
    /// Whether it has a brief, or a reason for having none.
    #[inline]
    pub fn is_solved(self) -> bool {
        self.own.brief.get().is_some()
    }

    /// That, once it is solved.
    #[inline]
    pub fn brief(self) -> std::result::Result<&'a Brief, &'a Failure> {
        self.own.brief.get().expect("groups are solved before they are asked about").as_ref()
    }

    /// Solves it, unless that is interrupted.
    pub fn solve(self, problem: &Problem) -> Result<()> {
        problem.solve_unless(|| false).transpose().map_or(Ok(()), |solved| self.settle(solved))
    }

    /// Keeps a brief that needed no points.
    #[inline]
    pub fn keep(self, brief: Brief) {
        self.own.brief.get_or_init(|| Ok(brief));
    }

    /// Keeps what solving gave, unless that was interrupted.
    pub fn settle(
        self,
        solved: std::result::Result<(Brief, Option<Points>), Failure>,
    ) -> Result<()> {
        cancel::check()?;
        let brief = solved.map(|(brief, points)| {
            self.tier(0, || points);
            brief
        });
        self.own.brief.get_or_init(|| brief);
        Ok(())
    }

    /// The cloud of one tier, from memory or else from `make`.
    pub fn tier(self, tier: usize, make: impl FnOnce() -> Option<Points>) -> Option<Arc<Points>> {
        self.recall(
            |extras| &extras.tiers[tier],
            make,
            |own| own.cloud.floats() + own.coordinates.floats(),
        )
    }

    /// The same for the way to draw.
    pub fn drawer(self, make: impl FnOnce() -> Option<Drawer>) -> Option<Arc<Drawer>> {
        self.recall(
            |extras| &extras.drawer,
            make,
            |own| own.sampler.floats() + own.coordinates.floats(),
        )
    }

    fn recall<T>(
        self,
        place: impl Fn(&Extras) -> &OnceLock<Arc<T>>,
        make: impl FnOnce() -> Option<T>,
        floats: impl Fn(&T) -> usize,
    ) -> Option<Arc<T>> {
        if let Some(found) = self.own.extras.get().and_then(|extras| place(extras).get()) {
            return Some(found.clone());
        }
        let made = Arc::new(make().filter(|_| !cancel::is_requested())?);
        let used = self.memory.floats.fetch_add(floats(&made), Ordering::Relaxed);
        if used < BUDGET || self.memory.groups.len() <= FEW_GROUPS + 1 {
            place(self.own.extras.get_or_init(Box::default)).get_or_init(|| made.clone());
        }
        Some(made)
    }
}
