//! Which of several independent posteriors is best, and by how much, by quadrature.

mod arm;
mod best;
mod difference;

use crate::columns::table::{self, NULL, Table};
use crate::dist::{Distribution, Marginal, Probability};
use crate::runtime::parallel;
use crate::{Error, Result};

/// An arm's posterior, or the null or NaN that stands in its place.
pub type Entry = std::result::Result<Marginal, f64>;

pub struct Comparison<'a> {
    /// All of one family.
    pub arms: &'a [Entry],
    /// The arms between consecutive bounds form a segment.
    pub bounds: &'a [usize],
    pub is_control: &'a [bool],
    pub lower_is_better: bool,
    pub level: f64,
}

impl Comparison<'_> {
    /// For each arm: the probability that it is best, its expected loss, the probability that it
    /// beats the control, and the mean, lower and upper of the arm minus the control.
    ///
    /// An arm that is null or NaN makes the same of all that depends on it.
    pub fn run(&self) -> Result<Table> {
        let (interval, count) = (Probability::interval(self.level)?, self.arms.len());
        let covers = self.bounds.first() == Some(&0) && self.bounds.last() == Some(&count);
        if !covers || !self.bounds.is_sorted() || self.is_control.len() != count {
            return Err(Error::Size("the segments do not fit the arms"));
        }
        let tasks = parallel::tasks(self.bounds.len() - 1, 50_000, 0).into_iter();
        let tasks =
            tasks.map(|(own, _)| (own.clone(), self.bounds[own.end] - self.bounds[own.start]));
        table::build(6, tasks.collect(), |segments, sink| {
            for segment in segments {
                for row in self.segment(self.bounds[segment]..self.bounds[segment + 1], interval) {
                    sink.push(&row);
                }
            }
            Ok(())
        })
    }

    /// Each arm's probability of being best and its expected loss, which depend on every arm.
    fn ranks(&self, entries: &[Entry]) -> Vec<[f64; 2]> {
        let is_missing = entries.iter().any(|entry| entry.is_err_and(table::is_null));
        match entries.iter().copied().collect::<std::result::Result<Vec<_>, _>>() {
            Ok(arms) if !arms.is_empty() => best::rank(&arms, self.lower_is_better),
            _ => vec![[if is_missing { NULL } else { f64::NAN }; 2]; entries.len()],
        }
    }

    fn segment(&self, own: std::ops::Range<usize>, interval: [Probability; 2]) -> Vec<[f64; 6]> {
        // A point mass is the limit of an improper posterior, and no basis for a decision.
        let usable =
            |entry: &Entry| entry.and_then(|arm| if arm.sd() == 0.0 { Err(NULL) } else { Ok(arm) });
        let entries: Vec<Entry> = self.arms[own.clone()].iter().map(usable).collect();
        let ranks = self.ranks(&entries);
        let control = self.is_control[own].iter().position(|&is_control| is_control);
        let row = |(index, entry): (usize, &Entry)| {
            let [best, loss] = ranks[index];
            let control = control
                .filter(|&control| control != index)
                .map_or(Err(NULL), |control| entries[control]);
            let [beats, mean, lower, upper] = match (control, entry) {
                (Err(filler), _) | (_, &Err(filler)) => [filler; 4],
                (Ok(control), &Ok(arm)) => {
                    difference::against(arm, control, interval, self.lower_is_better)
                }
            };
            [best, loss, beats, mean, lower, upper]
        };
        entries.iter().enumerate().map(row).collect()
    }
}
