//! The rank of each of many independent posteriors, without simulation, in time near linear in them.
//!
//! Given its value, a group's rank is one more than the number of others above that value. So each
//! posterior is cut into polynomial [`pieces`], which a [`tree`] adds up, however unequal their
//! widths. That gives the expected ranks at once, and the [`counts`] above any point, from which
//! each group's [`standing`] is an integral.

mod counts;
mod pieces;
mod polynomial;
mod standing;
mod tree;

use std::ops::Range;

use self::counts::Counts;
use self::pieces::{Group, Piece};
use self::standing::{End, Top};
use self::tree::Tree;
use super::spread_out;
use crate::columns::{Nullable, Table};
use crate::dist::{Distribution, Posterior, Precision, Probability};
use crate::posterior::MaybeMarginal;
use crate::runtime::{memory, parallel};
use crate::{Error, Result};

/// The groups in one task.
const TASK_GROUPS: usize = 512;

/// So many groups are cheap, and are ranked to more digits.
const FEW_GROUPS: usize = 100;

/// How many groups count as the best.
#[derive(Clone, Copy)]
pub enum TopSize {
    /// So many.
    Count(usize),
    /// This share of those that have a posterior, rounded down, but at least one.
    Share(f64),
}

/// Groups in segments that are ranked apart.
pub struct Ranking<'a> {
    /// All of one family.
    pub groups: &'a [MaybeMarginal],
    /// The groups between consecutive bounds form a segment.
    pub bounds: &'a [usize],
    /// Which ranks `prob_top` is about.
    pub top: TopSize,
    /// Whether rank 1 is the lowest.
    pub lower_is_better: bool,
    /// The probability within the interval of each rank.
    pub level: f64,
}

/// The errors that are allowed.
struct Accuracy {
    precision: Precision,
    /// A tail below this is dropped.
    negligible: f64,
    /// The most that a piece may have, where its tails are large.
    roughness: f64,
    /// Events less likely than this are counted together, by their sums.
    rare: f64,
    /// Up to this variance, a count is found by convolution.
    most_exact_variance: f64,
    /// The tolerance of the integral for `prob_top`.
    top: f64,
    /// That of the integrals for an end of the interval, as a share of its tail.
    interval: f64,
}

impl Accuracy {
    fn among(groups: usize) -> Self {
        if groups <= FEW_GROUPS {
            return Self {
                precision: Precision::Fine,
                negligible: 1e-9,
                roughness: 3e-6,
                rare: 0.0,
                most_exact_variance: f64::INFINITY,
                top: 3e-7,
                interval: 1e-3,
            };
        }
        Self {
            precision: Precision::Coarse,
            negligible: (1e-3 / groups as f64).clamp(2e-10, 1e-7),
            roughness: 2e-4,
            rare: 0.05,
            most_exact_variance: 9.0,
            top: 5e-5,
            interval: 5e-3,
        }
    }
}

impl Ranking<'_> {
    /// For each group: its expected `rank`, `rank_lower`, `rank_upper` and `prob_top`. A group that
    /// is null or NaN gets the same, and the others are ranked without it.
    pub fn run(&self) -> Result<Table> {
        let interval = Probability::interval(self.level)?;
        let count = self.groups.len();
        let covers = self.bounds.first() == Some(&0) && self.bounds.last() == Some(&count);
        if !covers || !self.bounds.is_sorted() {
            return Err(Error::Size("the segments do not fit the groups"));
        }
        let mut tasks: Vec<(Range<usize>, usize)> = Vec::new();
        for (segment, ends) in self.bounds.windows(2).enumerate() {
            match tasks.last_mut() {
                Some((segments, rows)) if *rows < TASK_GROUPS / 8 => {
                    segments.end += 1;
                    *rows += ends[1] - ends[0];
                }
                _ => tasks.push((segment..segment + 1, ends[1] - ends[0])),
            }
        }
        Table::build(&["rank", "rank_lower", "rank_upper", "prob_top"], tasks, |segments, sink| {
            for segment in segments {
                let own = &self.groups[self.bounds[segment]..self.bounds[segment + 1]];
                let posteriors: Vec<_> = own.iter().flat_map(spread_out).collect();
                let mut rows = self.standings(&posteriors, interval)?.into_iter();
                for group in own {
                    sink.push(match spread_out(group) {
                        Ok(_) => rows.next().unwrap_or_default(),
                        Err(missing) => [missing.into(); 4],
                    });
                }
            }
            Ok(())
        })
    }

    /// The row of each of the `posteriors` of one segment, or nulls if they cannot be ranked.
    fn standings(
        &self,
        posteriors: &[&Posterior],
        interval: [Probability; 2],
    ) -> Result<Vec<[Nullable; 4]>> {
        let count = posteriors.len();
        if count <= 1 {
            return Ok(vec![[1.0.into(); 4]; count]);
        }
        // A dozen pieces, each with its place in the tree.
        memory::require(count, 200, || format!("a ranking of {count} groups"))?;
        let accuracy = Accuracy::among(count);
        // Neighbours go together, since they ask about the same points.
        let mut order: Vec<(f64, usize)> =
            posteriors.iter().map(|own| centre(own)).zip(0..).collect();
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let sign = if self.lower_is_better { -1.0 } else { 1.0 };
        let batches = parallel::map(order.chunks(TASK_GROUPS).collect(), |own| {
            Ok(Batch::new(own.iter().map(|&(_, index)| posteriors[index]), sign, &accuracy))
        })?;
        let groups: Vec<Group> = batches.iter().flat_map(Batch::groups).collect();
        let tree = Tree::new(&groups)?;
        let expected_above = tree.expected_above(&groups);

        let size = match self.top {
            TopSize::Count(size) => size as f64,
            TopSize::Share(share) => (share * count as f64 * (1.0 + 1e-12)).floor().max(1.0),
        };
        let top = Top::new(size, &groups, &mut Counts::new(&tree, &accuracy));
        let ends = interval.map(|end| End::new(end, count));
        let found = parallel::map(parallel::pieces(0..count, TASK_GROUPS).collect(), |own| {
            let mut counts = Counts::new(&tree, &accuracy);
            let row = |index: usize| {
                let group = groups[index];
                let rank = (1.0 + expected_above[index]).clamp(1.0, count as f64);
                let [lower, upper] = ends.each_ref().map(|end| end.rank(group, &mut counts));
                [rank, lower, upper.max(lower), top.probability(group, &mut counts)]
            };
            Ok(own.map(row).collect::<Vec<_>>())
        })?;
        // The probabilities must add up to the size of the top. They do not where rivals are narrower
        // than the gaps between floats.
        let total: f64 = found.iter().flatten().map(|&[.., prob_top]| prob_top).sum();
        let adds_up = (total / size.min(count as f64) - 1.0).abs() < 0.02;
        let mut rows = vec![[Nullable::NULL; 4]; count];
        if adds_up {
            for (&(_, index), row) in order.iter().zip(found.into_iter().flatten()) {
                rows[index] = row.map(Nullable::from);
            }
        }
        Ok(rows)
    }
}

/// Roughly where a posterior lies.
fn centre(posterior: &Posterior) -> f64 {
    let median = || posterior.quantile(Probability::below(0.5));
    posterior.mean().or_else(median).unwrap_or_default()
}

/// The pieces of some consecutive groups.
struct Batch {
    pieces: Vec<Piece>,
    /// Where each group's pieces start, and where the last end.
    bounds: Vec<usize>,
}

impl Batch {
    fn new<'a>(
        posteriors: impl ExactSizeIterator<Item = &'a Posterior>,
        sign: f64,
        accuracy: &Accuracy,
    ) -> Self {
        let mut pieces = Vec::with_capacity(10 * posteriors.len());
        let mut bounds = vec![0];
        for posterior in posteriors {
            pieces::cut(posterior, sign, accuracy, &mut pieces);
            bounds.push(pieces.len());
        }
        Self { pieces, bounds }
    }

    fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        self.bounds.windows(2).map(|ends| Group(&self.pieces[ends[0]..ends[1]]))
    }
}
