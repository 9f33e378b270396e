//! Finds a second peak, which the spreads can have when the data put one far above its prior's scale.

use super::integration::{Cloud, Evaluate};
use crate::{Error, Result};

/// An sd is far above the prior's scale from this log of their ratio on.
const FAR: f64 = 2.0;

/// A peak does not matter if its log height is this far below that of the other.
const NEGLIGIBLE: f64 = 10.0;

/// The error for a failure where the data alone suggest the coordinates in `rough`.
pub fn explained(error: Error, rough: &[f64]) -> Error {
    let is_conflict =
        error == super::integration::not_converged() && rough.iter().any(|&own| own > 2.0 * FAR);
    if is_conflict { conflict() } else { error }
}

fn conflict() -> Error {
    Error::Model(
        "the data put a group sd far above the scale of its prior, which is spread times sigma, and \
         the two cannot be reconciled; scale any weights to a mean near 1, or raise spread="
            .into(),
    )
}

/// Refuses a `cloud` that has missed a peak: at the prior's scale, or at the data's own `rough` guess.
pub fn require_one_peak(evaluate: &mut Evaluate, cloud: &Cloud, rough: &[f64]) -> Result<()> {
    let far: Vec<_> = (0..rough.len()).filter(|&axis| rough[axis] > FAR).collect();
    if far.is_empty() {
        return Ok(());
    }
    let along = |axis: usize| cloud.iter().map(|(point, _)| point[axis]).collect::<Vec<_>>();
    let ranges: Vec<_> = (0..rough.len())
        .map(|axis| cloud.quantiles(&along(axis), [1e-4, 0.5, 1.0 - 1e-4]))
        .collect();
    let centre: Vec<_> = ranges.iter().map(|[_, median, _]| *median).collect();
    let prior = vec![0.0; rough.len()];
    for axes in far.chunks(1).chain([&far[..]]) {
        for landmark in [rough, &prior] {
            if axes
                .iter()
                .all(|&axis| (ranges[axis][0]..=ranges[axis][2]).contains(&landmark[axis]))
            {
                continue;
            }
            let mut points = centre.repeat(3);
            for (point, share) in points.chunks_exact_mut(centre.len()).zip([0.0, 0.5, 1.0]) {
                axes.iter()
                    .for_each(|&axis| point[axis] += share * (landmark[axis] - centre[axis]));
            }
            // A peak at a greater sd counts for more, as it does in the variance of an effect.
            let rise = axes.iter().map(|&axis| landmark[axis] - centre[axis]).fold(0.0, f64::max);
            let found = evaluate(&points)?;
            let [own, between, other] =
                [0, 1, 2].map(|index| found[index].log_density + index as f64 * rise);
            if other > between && other > own - NEGLIGIBLE {
                return Err(conflict());
            }
        }
    }
    Ok(())
}
