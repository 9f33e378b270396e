//! The distribution of one arm minus another.

use super::arm::{Arm, Axis, width};
use crate::dist::{Distribution, Marginal, Normal, Posterior, Probability, Tails};
use crate::numeric::quadrature::integrate;
use crate::numeric::roots::{Bracket, increasing_root};

/// The Gauss rule's error allowed per panel, as a share of the tail probability that is sought.
const TOLERANCE: f64 = 4e-6;

/// An arm minus the control. A part is `None` if it does not exist, or its integral or search fails.
pub struct Gap {
    /// The probabilities that it is negative and positive.
    pub at_zero: Option<Tails>,
    pub mean: Option<f64>,
    /// Of its interval.
    pub ends: [Option<f64>; 2],
}

pub fn against(arm: &Posterior, control: &Posterior, interval: [Probability; 2]) -> Gap {
    let mean = arm.mean().zip(control.mean()).map(|(own, other)| own - other);
    let (at_zero, ends) = if let (
        Posterior::Exact(Marginal::Normal(own)),
        Posterior::Exact(Marginal::Normal(other)),
    ) = (arm, control)
    {
        let normal = Normal { mean: own.mean - other.mean, sd: own.sd.hypot(other.sd) };
        (Some(normal.tails(0.0)), interval.map(|end| normal.quantile(end)))
    } else if width(arm) >= width(control) {
        let difference = Difference::new(arm, control);
        let at_zero = difference.as_ref().and_then(Difference::at_zero);
        (at_zero, interval.map(|end| difference.as_ref()?.quantile(end)))
    } else {
        let mirror = Difference::new(control, arm);
        let at_zero = mirror.as_ref().and_then(Difference::at_zero).map(Tails::flipped);
        (at_zero, interval.map(|end| Some(-mirror.as_ref()?.quantile(end.flipped())?)))
    };
    Gap { at_zero, mean, ends }
}

/// The wider arm minus the narrower, integrated over the narrower, across which the other is smooth.
struct Difference {
    wide: Arm,
    narrow: Arm,
    breaks: [f64; 5],
}

impl Difference {
    fn new(wide: &Posterior, narrow: &Posterior) -> Option<Self> {
        let axis = Axis::of(narrow);
        let narrow = Arm::new(narrow, axis);
        Some(Self { wide: Arm::new(wide, axis), breaks: narrow.breaks()?, narrow })
    }

    /// On the axis itself, since mass may lie closer to 0 or 1 than a float can tell.
    fn at_zero(&self) -> Option<Tails> {
        let totals = integrate(&self.breaks, 2, 2, TOLERANCE / 40.0, |u, out| {
            let (tails, weight) = (self.wide.at(u).0, self.narrow.density_on_axis(u));
            out.copy_from_slice(&[weight * tails.below, weight * tails.above]);
        })?;
        let total = totals[0] + totals[1];
        Some(Tails::new(totals[0] / total, totals[1] / total))
    }

    /// The lower or upper tail at `gap`, which is expected to be near `size`, and the density there.
    fn tail(&self, gap: f64, lower: bool, size: f64) -> Option<(f64, f64)> {
        // The integrand has a kink where the wider arm's support ends.
        let ends: &[f64] = match self.wide.marginal {
            Posterior::Exact(Marginal::Beta(_)) => &[0.0, 1.0],
            Posterior::Exact(Marginal::Gamma(_)) => &[0.0],
            _ => &[],
        };
        let kinks = ends.iter().map(|end| self.narrow.position(end - gap));
        let mut breaks: Vec<f64> =
            kinks.filter(|&u| u > self.breaks[0] && u < self.breaks[4]).collect();
        // Beside a kink the Kronrod value is no better than the Gauss one.
        let tolerance = TOLERANCE * size * if breaks.is_empty() { 1.0 } else { 0.01 };
        breaks.extend(self.breaks);
        breaks.sort_by(f64::total_cmp);
        let totals = integrate(&breaks, 2, 1, tolerance, |u, out| {
            let (x, weight) = (self.narrow.value(u).0 + gap, self.narrow.density_on_axis(u));
            let tails = self.wide.marginal.tails(x);
            out.copy_from_slice(&[
                weight * if lower { tails.below } else { tails.above },
                weight * self.wide.density(x),
            ]);
        })?;
        Some((totals[0], totals[1]))
    }

    fn quantile(&self, probability: Probability) -> Option<f64> {
        let (wide, narrow) = (&self.wide.marginal, &self.narrow.marginal);
        let Tails { below, above } = probability.tails;
        let (lower, size) = (below <= above, below.min(above));
        // Each arm's distance from its median to its own quantile, added as if both were Normal.
        let median = Probability::below(0.5);
        let (wide_middle, narrow_middle) = (wide.quantile(median)?, narrow.quantile(median)?);
        let reaches = [
            wide.quantile(probability)? - wide_middle,
            narrow_middle - narrow.quantile(probability.flipped())?,
        ];
        let reach = reaches[0].hypot(reaches[1]);
        let centre = wide_middle - narrow_middle;
        let unit =
            width(wide).max(0.5 * reach).min(if reach > 0.0 { 1e3 * reach } else { f64::MAX });
        let mut has_failed = false;
        let excess = |score: f64| {
            let Some((tail, density)) = self.tail(centre + unit * score, lower, size) else {
                // A root ends the search at once.
                has_failed = true;
                return (0.0, 1.0);
            };
            ((tail / size).ln() * if lower { 1.0 } else { -1.0 }, density * unit / tail)
        };
        let bracket = Bracket { low: f64::NEG_INFINITY, high: f64::INFINITY };
        let start = (reach / unit).copysign(probability.deviate);
        let score = increasing_root(excess, bracket, start, 5e-5)?;
        (!has_failed).then_some(centre + unit * score)
    }
}
