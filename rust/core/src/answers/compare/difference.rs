//! The distribution of one arm minus another, by adaptive quadrature.

use super::arm::{Arm, Axis, width};
use crate::dist::{Distribution, Marginal, Posterior, Probability, Tails};
use crate::numeric::quadrature::integrate;
use crate::numeric::roots::{Bracket, increasing_root};

/// The Gauss rule's error allowed per panel, as a share of the tail probability that is sought.
const TOLERANCE: f64 = 4e-6;

/// An arm minus the control. An answer is `None` if its integral or search fails.
pub struct Difference {
    oriented: WideLessNarrow,
    /// Whether the control is the wider.
    is_mirrored: bool,
}

impl Difference {
    pub fn new(arm: &Posterior, control: &Posterior) -> Option<Self> {
        let is_mirrored = width(arm) < width(control);
        let (wide, narrow) = if is_mirrored { (control, arm) } else { (arm, control) };
        Some(Self { oriented: WideLessNarrow::new(wide, narrow)?, is_mirrored })
    }

    /// The probabilities that it is negative and positive.
    pub fn at_zero(&self) -> Option<Tails> {
        self.oriented.at_zero().map(|tails| if self.is_mirrored { tails.flipped() } else { tails })
    }

    /// The probabilities on each side of `gap`, to an absolute error.
    pub fn tails(&self, gap: f64) -> Option<Tails> {
        let point = if self.is_mirrored { -gap } else { gap };
        let below = self.oriented.tail(point, !self.is_mirrored, 0.02)?.0;
        Some(Tails::new(below, 1.0 - below))
    }

    pub fn quantile(&self, probability: Probability) -> Option<f64> {
        if self.is_mirrored {
            return Some(-self.oriented.quantile(probability.flipped())?);
        }
        self.oriented.quantile(probability)
    }
}

/// The wider arm minus the narrower, integrated over the narrower, across which the other is smooth.
struct WideLessNarrow {
    wide: Arm,
    narrow: Arm,
    breaks: [f64; 5],
}

impl WideLessNarrow {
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
