//! Which of several independent posteriors is best, and by how much, by quadrature.

mod arm;
mod best;
mod difference;
mod quick;
mod ratio;
mod search;
mod versus;

use std::ops::Range;
use std::slice;

use self::quick::{Pair, QuickArm};
use self::versus::Questions;
use super::decisions::spread_out;
use crate::columns::{Missing, Nullable, Sink, Table};
use crate::dist::{Posterior, Probability};
use crate::posterior::MaybeMarginal;
use crate::runtime::parallel;
use crate::{Error, Result};

const NAMES: [&str; 10] = [
    "prob_best",
    "expected_loss",
    "prob_beats_control",
    "mean",
    "lower",
    "upper",
    "lift",
    "lift_lower",
    "lift_upper",
    "prob_equivalent",
];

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
    /// The probability within the interval of each difference and lift.
    pub level: f64,
    /// Whether to give the lift, arm / control - 1.
    pub is_relative: bool,
    /// How near zero the difference, or the lift, of equivalent arms is.
    pub margin: Option<f64>,
}

/// A posterior and its quick form, or what stands in their place.
type MaybeArm<'a> = std::result::Result<(&'a Posterior, QuickArm<'a>), Missing>;

impl Comparison<'_> {
    /// For each arm: `prob_best` and `expected_loss`. If there is a control, also
    /// `prob_beats_control`, and the `mean`, `lower` and `upper` of the arm minus the control; if
    /// asked, `lift`, `lift_lower` and `lift_upper`, and `prob_equivalent`.
    ///
    /// An arm that is null or NaN makes the same of all that depends on it, and an integral or a
    /// search that fails gives null.
    pub fn run(&self) -> Result<Table> {
        let asked = Questions {
            interval: Probability::interval(self.level)?,
            lower_is_better: self.lower_is_better,
            is_relative: self.is_relative,
            margin: self.margin,
        };
        let count = self.arms.len();
        let covers = self.bounds.first() == Some(&0) && self.bounds.last() == Some(&count);
        if !covers || !self.bounds.is_sorted() || self.is_control.len() != count {
            return Err(Error::Size("the segments do not fit the arms"));
        }
        let mut columns: Vec<usize> = (0..if self.is_relative { 9 } else { 6 }).collect();
        columns.extend(self.margin.map(|_| 9));
        let names: Vec<_> = columns.iter().map(|&column| NAMES[column]).collect();
        let arms_of =
            |segments: &Range<usize>| self.bounds[segments.start]..self.bounds[segments.end];
        let tasks = parallel::tasks(self.bounds.len() - 1, 20_000, 0).into_iter();
        let tasks = tasks.map(|(segments, _)| (segments.clone(), arms_of(&segments).len()));
        Table::build(&names, tasks.collect(), |segments, sink| {
            for segment in segments {
                self.segment(arms_of(&(segment..segment + 1)), asked, &columns, sink);
            }
            Ok(())
        })
    }

    /// Each arm's probability of being best and its expected loss, which depend on every arm.
    fn standings(&self, arms: &[MaybeArm]) -> Vec<[Nullable; 2]> {
        let (posteriors, quick): (Vec<_>, Vec<_>) =
            arms.iter().flatten().map(|(posterior, quick)| (*posterior, quick)).unzip();
        if posteriors.len() < arms.len() || arms.is_empty() {
            let has_null = arms.iter().any(|arm| matches!(arm, Err(Missing::Null)));
            let missing = if has_null { Missing::Null } else { Missing::NaN };
            return vec![[missing.into(); 2]; arms.len()];
        }
        if arms.len() == 1 {
            return vec![[1.0.into(), 0.0.into()]];
        }
        let found = quick::standings(&quick, self.lower_is_better);
        match found.or_else(|| best::standings(&posteriors, self.lower_is_better)) {
            Some(all) => all.iter().map(|own| [own.prob_best.into(), own.loss.into()]).collect(),
            None => vec![[Nullable::NULL; 2]; arms.len()],
        }
    }

    /// Writes these `columns`, of those in [`NAMES`], for the arms of one segment.
    fn segment(&self, own: Range<usize>, asked: Questions, columns: &[usize], sink: &mut Sink) {
        let control = self.is_control[own.clone()].iter().position(|&is_control| is_control);
        let arms: Vec<MaybeArm> =
            self.arms[own].iter().map(|arm| prepared(arm, control.is_some())).collect();
        for (index, standing) in self.standings(&arms).into_iter().enumerate() {
            let rival = control.filter(|&control| control != index);
            let mut row = [Nullable::NULL; NAMES.len()];
            row[..2].copy_from_slice(&standing);
            match (rival.map(|control| &arms[control]), &arms[index]) {
                (None, _) => {}
                (Some(&Err(missing)), _) | (_, &Err(missing)) => row[2..].fill(missing.into()),
                (Some(Ok(control)), Ok(arm)) => {
                    let pair = Pair { arm: &arm.1, control: &control.1 };
                    let verdict = versus::against(arm.0, control.0, &pair, asked);
                    row[2] = verdict.prob_beats_control.into();
                    row[3..6].copy_from_slice(&verdict.difference.map(Nullable::from));
                    row[6..9].copy_from_slice(&verdict.lift.map(Nullable::from));
                    row[9] = verdict.prob_equivalent.into();
                }
            }
            sink.append(|place| slice::from_ref(&row[columns[place]]));
        }
    }
}

fn prepared(arm: &MaybeMarginal, has_control: bool) -> MaybeArm<'_> {
    let posterior = spread_out(arm)?;
    Ok((posterior, QuickArm::new(posterior, has_control)))
}
