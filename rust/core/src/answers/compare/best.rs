//! The probability that each arm is best, and what choosing it is expected to cost.

use super::arm::{Arm, Axis, width};
use crate::dist::{Distribution, Posterior};
use crate::numeric::quadrature::integrate;

/// The Gauss rule's error allowed per panel; the Kronrod value that is kept is far closer.
const TOLERANCE: f64 = 1e-7;

/// Breaks between `low` and `high` such that no panel is much wider than any arm's own panel there.
fn shared_breaks(own: &[[f64; 5]], low: f64, high: f64) -> Vec<f64> {
    let mut breaks = vec![low];
    let mut at = low;
    while at < high {
        let reach = |ends: &[f64; 5]| {
            let panels = ends.windows(2).filter(|panel| panel[1] > at);
            panels
                .map(|panel| panel[0].max(at + (panel[1] - panel[0])))
                .fold(f64::INFINITY, f64::min)
        };
        at = own.iter().map(reach).fold(high, f64::min).max(at.next_up());
        breaks.push(at);
    }
    breaks
}

/// One arm among its rivals.
pub struct Standing {
    pub prob_best: f64,
    /// How far below the best arm it is expected to be, if every arm has a mean.
    pub loss: Option<f64>,
}

/// Each arm's standing, unless the integral fails.
pub fn standings(marginals: &[Posterior], lower_is_better: bool) -> Option<Vec<Standing>> {
    let count = marginals.len();
    if count == 1 {
        return Some(vec![Standing { prob_best: 1.0, loss: Some(0.0) }]);
    }
    let highest = |score: &dyn Fn(&Posterior) -> f64| {
        (0..count)
            .max_by(|&a, &b| score(&marginals[a]).total_cmp(&score(&marginals[b])))
            .unwrap_or(0)
    };
    // Positions are multiplied by `sign`, so that higher is better below.
    let sign = if lower_is_better { -1.0 } else { 1.0 };
    let has_means = marginals.iter().all(|marginal| marginal.mean().is_some());
    let leader =
        if has_means { highest(&|marginal| sign * marginal.mean().unwrap_or_default()) } else { 0 };
    let axis = Axis::of(&marginals[highest(&|marginal| -width(marginal))]);
    let unit = width(&marginals[highest(&width)]);
    let arms: Vec<Arm> = marginals.iter().map(|marginal| Arm::new(marginal, axis)).collect();
    let oriented = |arm: &Arm| {
        let mut breaks = arm.breaks()?.map(|u| sign * u);
        breaks.sort_by(f64::total_cmp);
        Some(breaks)
    };
    let own: Vec<[f64; 5]> = arms.iter().map(oriented).collect::<Option<_>>()?;
    let (low, high) = (own[leader][0], own.iter().map(|ends| ends[4]).fold(f64::MIN, f64::max));

    let mut below = vec![0.0; count];
    let totals =
        integrate(&shared_breaks(&own, low, high), count + 1, count + 1, TOLERANCE, |u, out| {
            // An arm is best where it lies and all others lie below: the products before and after it.
            let (mut product, mut any_other_above) = (1.0, 0.0);
            for (index, arm) in arms.iter().enumerate() {
                let (tails, density) = arm.at(sign * u);
                let tails = if lower_is_better { tails.flipped() } else { tails };
                below[index] = tails.below;
                out[index] = density * product;
                product *= tails.below;
                if index != leader {
                    any_other_above += tails.above * (1.0 - any_other_above);
                }
            }
            product = 1.0;
            for index in (0..count).rev() {
                out[index] *= product;
                product *= below[index];
            }
            let slope = if has_means { arms[leader].value(sign * u).1 } else { 0.0 };
            out[count] = below[leader] * any_other_above * slope / unit;
        })?;

    // Every other arm's loss is the leader's plus the gap between their means.
    let remainder = |(index, arm): (usize, &Arm)| {
        arm.remainder(sign * if index == leader { low } else { high })
    };
    let least_loss = totals[count] * unit + arms.iter().enumerate().map(remainder).sum::<f64>();
    let total: f64 = totals[..count].iter().sum();
    let standing = |(arm, best): (&Posterior, &f64)| {
        let gap = marginals[leader].mean().zip(arm.mean()).map(|(leader, own)| leader - own);
        let loss = gap.filter(|_| has_means).map(|gap| least_loss + sign * gap);
        Standing { prob_best: best / total, loss }
    };
    Some(marginals.iter().zip(&totals).map(standing).collect())
}
