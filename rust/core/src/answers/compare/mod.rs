//! Which of several independent posteriors is best, and by how much, by quadrature.

mod arm;
mod best;
mod difference;

use std::ops::Range;

use crate::columns::{Missing, Nullable, Sink, Table};
use crate::dist::{Distribution, Posterior, Probability};
use crate::posterior::MaybeMarginal;
use crate::runtime::parallel;
use crate::{Error, Result};

const NAMES: [&str; 6] =
    ["prob_best", "expected_loss", "prob_beats_control", "mean", "lower", "upper"];

/// The arms of an experiment, in segments that are compared apart.
pub struct Comparison<'a> {
    /// All of one family.
    pub arms: &'a [MaybeMarginal],
    /// The arms between consecutive bounds form a segment.
    pub bounds: &'a [usize],
    /// For each arm.
    pub is_control: &'a [bool],
    /// Whether the best arm is the lowest.
    pub lower_is_better: bool,
    /// The probability within the interval of each difference.
    pub level: f64,
}

impl Comparison<'_> {
    /// For each arm: `prob_best`, `expected_loss`, `prob_beats_control`, and the `mean`, `lower`
    /// and `upper` of the arm minus the control.
    ///
    /// An arm that is null or NaN makes the same of all that depends on it, and an integral or a
    /// search that fails gives null.
    pub fn run(&self) -> Result<Table> {
        let interval = Probability::interval(self.level)?;
        let count = self.arms.len();
        let covers = self.bounds.first() == Some(&0) && self.bounds.last() == Some(&count);
        if !covers || !self.bounds.is_sorted() || self.is_control.len() != count {
            return Err(Error::Size("the segments do not fit the arms"));
        }
        let arms_of =
            |segments: &Range<usize>| self.bounds[segments.start]..self.bounds[segments.end];
        let tasks = parallel::tasks(self.bounds.len() - 1, 50_000, 0).into_iter();
        let tasks = tasks.map(|(segments, _)| (segments.clone(), arms_of(&segments).len()));
        Table::build(&NAMES, tasks.collect(), |segments, sink| {
            for segment in segments {
                self.segment(arms_of(&(segment..segment + 1)), interval, sink);
            }
            Ok(())
        })
    }

    /// Each arm's probability of being best and its expected loss, which depend on every arm.
    fn standings(&self, arms: &[MaybeMarginal]) -> Vec<[Nullable; 2]> {
        let marginals: Vec<Posterior> = arms.iter().flatten().cloned().collect();
        let has_null = arms.iter().any(|arm| matches!(arm, Err(Missing::Null)));
        if marginals.len() < arms.len() || arms.is_empty() {
            let missing = if has_null { Missing::Null } else { Missing::NaN };
            return vec![[missing.into(); 2]; arms.len()];
        }
        match best::standings(&marginals, self.lower_is_better) {
            Some(all) => all.iter().map(|own| [own.prob_best.into(), own.loss.into()]).collect(),
            None => vec![[Nullable::NULL; 2]; arms.len()],
        }
    }

    fn segment(&self, own: Range<usize>, interval: [Probability; 2], sink: &mut Sink) {
        // A point mass is the limit of an improper posterior, and no basis for a decision.
        let spread_out =
            |arm: Posterior| if arm.sd() == Some(0.0) { Err(Missing::Null) } else { Ok(arm) };
        let arms: Vec<_> =
            self.arms[own.clone()].iter().map(|arm| arm.clone().and_then(spread_out)).collect();
        let control = self.is_control[own].iter().position(|&is_control| is_control);
        for (index, [prob_best, loss]) in self.standings(&arms).into_iter().enumerate() {
            let rival = control.filter(|&control| control != index);
            let rival = rival.map_or(&Err(Missing::Null), |control| &arms[control]);
            let [beats, mean, lower, upper] = match (rival, &arms[index]) {
                (&Err(missing), _) | (_, &Err(missing)) => [missing.into(); 4],
                (Ok(control), Ok(arm)) => {
                    let gap = difference::against(arm, control, interval);
                    let beats = gap
                        .at_zero
                        .map(|tails| if self.lower_is_better { tails.below } else { tails.above });
                    [beats, gap.mean, gap.ends[0], gap.ends[1]].map(Nullable::from)
                }
            };
            sink.push([prob_best, loss, beats, mean, lower, upper]);
        }
    }
}
