//! Posteriors that were dear to solve, kept for the next question.

use std::sync::{Arc, OnceLock};

use super::prior::Prior;
use super::solver::Posterior;
use crate::posterior::Forms;
use crate::stats::Stats;

/// From this many terms on, solving costs far more than fetching under any prior.
const DEAR_TERMS: usize = 100;

/// The most memory that the kept posteriors of one model may take.
const BUDGET_BYTES: usize = 1 << 27;

/// About what the nodes of one group's integral over the noise take.
const NODE_BYTES: usize = 4096;

/// All that solving a group leaves.
pub(super) struct Kept {
    pub posterior: Posterior,
    pub forms: Vec<f64>,
    pub log_precision: f64,
}

/// A place for each group's posterior under one prior, filled when it is first solved.
pub struct Memo(Vec<Arc<OnceLock<Kept>>>);

impl Memo {
    /// `None` if the groups are cheap to solve, or too many to keep.
    pub fn new(stats: &Stats, prior: &Prior) -> Option<Self> {
        let (p, groups) = (stats.layout().terms, stats.groups());
        let is_dear = p >= DEAR_TERMS || matches!(prior, Prior::Independent { .. });
        let bytes = groups.saturating_mul(8 * Forms::size(p) + NODE_BYTES);
        (is_dear && bytes <= BUDGET_BYTES)
            .then(|| Self((0..groups).map(|_| Arc::default()).collect()))
    }

    /// The places of these groups, which stay shared with this memo; `None` is a new group.
    pub fn take(&self, groups: impl Iterator<Item = Option<u32>>) -> Self {
        let place = |group: Option<u32>| self.0.get(group? as usize).cloned();
        Self(groups.map(|group| place(group).unwrap_or_default()).collect())
    }

    pub(super) fn place(&self, group: usize) -> &OnceLock<Kept> {
        &self.0[group]
    }
}
