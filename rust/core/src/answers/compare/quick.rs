//! The same answers by the trapezoid rule on [`Curve`]s, some ten times faster.
//!
//! That rule converges geometrically for smooth integrands, and checks itself. It declines arms that
//! are very unequal, heavy-tailed or piled against a bound, which adaptive quadrature then takes.

use super::best::{Race, Standing};
use super::search::{self, Crossing};
use crate::dist::{Axis, Curve, Marginal, Posterior, Precision, Probability, Tails};

/// The most points in a rule. Beyond that, adaptive quadrature is as fast.
const MOST_POINTS: usize = 1500;

/// The least tail probability whose quantile a curve gives to enough digits.
const LEAST_TAIL: f64 = 4e-4;

/// A tail that ends like a power of at least this order is as good as smooth.
const SMOOTH_ORDER: f64 = 8.0;

/// A value, measured from its arm's origin, and its weight.
type Point = (f64, f64);

/// One posterior, ready for any number of comparisons.
pub struct QuickArm<'a> {
    posterior: &'a Posterior,
    curve: Curve<'a>,
    /// What values are measured from, so that a large offset costs no digits.
    origin: f64,
    /// A rule for expectations; empty if it was not asked for, or would be too long.
    points: Vec<Point>,
    /// Measured from the origin.
    mean: f64,
    variance: f64,
    third_moment: f64,
}

impl<'a> QuickArm<'a> {
    /// It can be one of a [`Pair`] only if it `needs_points`.
    pub fn new(posterior: &'a Posterior, needs_points: bool) -> Self {
        let curve = Curve::new(posterior, Precision::Fine);
        let origin = if curve.axis == Axis::Linear { curve.centre } else { 0.0 };
        let points =
            needs_points.then(|| points(&curve, origin, 1.0)).flatten().unwrap_or_default();
        let mean: f64 = points.iter().map(|(value, weight)| weight * value).sum();
        let moment = |power| points.iter().map(|(x, weight)| weight * (x - mean).powi(power)).sum();
        let (variance, third_moment) = (moment(2), moment(3));
        Self { posterior, curve, origin, points, mean, variance, third_moment }
    }

    /// The tails and the density at `value`, which is measured from the origin.
    #[inline(always)]
    fn at(&self, value: f64) -> (Tails, f64) {
        let (odds, slope) = match self.curve.axis {
            Axis::Linear => return self.curve.at(value),
            _ if value <= 0.0 => return (Tails::NONE_BELOW, 0.0),
            Axis::Log => (value, value),
            Axis::Logit if value >= 1.0 => return (Tails::NONE_ABOVE, 0.0),
            Axis::Logit => (value / (1.0 - value), value * (1.0 - value)),
        };
        let (tails, density) = self.curve.at(odds.ln() - self.curve.centre);
        (tails, density / slope)
    }

    /// Whether its distribution function has a kink strictly between two values.
    fn has_kink_within(&self, low: f64, high: f64) -> bool {
        let is_kink = |end: f64, order: f64| order < SMOOTH_ORDER && low < end && end < high;
        match self.posterior {
            Posterior::Exact(Marginal::Beta(own)) => {
                is_kink(0.0, own.alpha) || is_kink(1.0, own.beta)
            }
            Posterior::Exact(Marginal::Gamma(own)) => is_kink(0.0, own.shape),
            _ => false,
        }
    }

    /// How much more error is allowed: a table of quantiles is itself good to only a few digits.
    fn slack(&self) -> f64 {
        if matches!(self.posterior, Posterior::Tabulated(_)) { 300.0 } else { 1.0 }
    }

    fn is_positive(&self) -> bool {
        self.points.first().is_some_and(|(least, _)| self.origin + least > 0.0)
    }
}

fn points(curve: &Curve, origin: f64, refinement: f64) -> Option<Vec<Point>> {
    let centre = curve.centre - origin;
    let on_axis = curve.points(refinement, MOST_POINTS)?;
    Some(on_axis.map(|(offset, weight)| (curve.axis.value(centre + offset).0, weight)).collect())
}

/// The totals of `race` among the `arms`, with the leader's loss in the unit of the values.
fn run(arms: &[&QuickArm], race: &mut Race, needs_loss: bool) -> Option<Vec<f64>> {
    let (sign, leader) = (race.sign, &arms[race.leader].curve);
    let ends = |arm: &QuickArm| {
        let [low, high] =
            arm.curve.reach().map(|end| sign * (arm.curve.centre - leader.centre + end));
        [low.min(high), low.max(high)]
    };
    let low = ends(arms[race.leader])[0];
    let high = arms.iter().map(|arm| ends(arm)[1]).fold(low, f64::max);
    let mut step = arms.iter().map(|arm| arm.curve.step()).fold(f64::INFINITY, f64::min);
    let count = arms.len();
    let mut values = vec![0.0; count + 1];
    while (high - low) / step < MOST_POINTS as f64 {
        let mut totals = vec![0.0; count + 1];
        // The rule on every second point, less that on all.
        let mut errors = vec![0.0; count];
        for index in 0..=((high - low) / step) as usize {
            let offset = sign * (low + index as f64 * step);
            let at = |arm: usize| {
                let curve = &arms[arm].curve;
                curve.at(leader.centre - curve.centre + offset)
            };
            race.integrands(at, &mut values);
            if needs_loss {
                values[count] *= leader.axis.value(leader.centre + offset).1;
            }
            let signed = if index % 2 == 0 { step } else { -step };
            totals.iter_mut().zip(&values).for_each(|(total, value)| *total += step * value);
            errors.iter_mut().zip(&values).for_each(|(error, value)| *error += signed * value);
        }
        let slack = arms[0].slack();
        let is_whole = (totals[..count].iter().sum::<f64>() - 1.0).abs() < 3e-8 * slack;
        if is_whole && errors.iter().all(|error| error.abs() < 1e-4) {
            return Some(totals);
        }
        step *= 0.5;
    }
    None
}

/// Each arm's standing.
pub fn standings(arms: &[&QuickArm], lower_is_better: bool) -> Option<Vec<Standing>> {
    let posteriors: Vec<_> = arms.iter().map(|arm| arm.posterior).collect();
    let mut race = Race::new(&posteriors, lower_is_better);
    let totals = run(arms, &mut race, true)?;
    Some(race.standings(&posteriors, &totals[..arms.len()], totals[arms.len()]))
}

/// An arm and its control.
pub struct Pair<'a> {
    pub arm: &'a QuickArm<'a>,
    pub control: &'a QuickArm<'a>,
}

impl Pair<'_> {
    /// The tails of the difference at zero. They are found on the axis, since mass may lie closer to
    /// 0 or 1 than a float can tell.
    pub fn at_zero(&self) -> Option<Tails> {
        let mut race = Race::new(&[self.control.posterior, self.arm.posterior], false);
        let totals = run(&[self.control, self.arm], &mut race, false)?;
        let total = totals[0] + totals[1];
        Some(Tails::new(totals[0] / total, totals[1] / total))
    }

    /// The tails of the difference at `gap`.
    pub fn difference_tails(&self, gap: f64) -> Option<Tails> {
        Some(self.against_line(1.0, gap, 0.02)?.tails)
    }

    /// A quantile of the difference.
    pub fn difference_quantile(&self, probability: Probability) -> Option<f64> {
        let Self { arm, control } = self;
        let size = tail_size(probability)?;
        let centre = (arm.origin - control.origin) + (arm.mean - control.mean);
        let sd = (arm.variance + control.variance).sqrt();
        // The first term of Cornish and Fisher's expansion.
        let skewness = ((arm.third_moment - control.third_moment) / sd.powi(3)).clamp(-2.0, 2.0);
        let start = probability.deviate + skewness * (probability.deviate.powi(2) - 1.0) / 6.0;
        let crossing = |score: f64| {
            let found = self.against_line(1.0, centre + sd * score, size)?;
            Some(Crossing { tails: found.tails, density: found.by_gap * sd })
        };
        Some(centre + sd * search::quantile(crossing, probability, start)?)
    }

    /// The tails of the arm over the control at `ratio`.
    pub fn ratio_tails(&self, ratio: f64) -> Option<Tails> {
        let applies = ratio > 0.0 && self.control.is_positive();
        Some(applies.then(|| self.against_line(ratio, 0.0, 0.02))??.tails)
    }

    /// The log of a quantile of the arm over the control.
    pub fn log_ratio_quantile(&self, probability: Probability) -> Option<f64> {
        let size = tail_size(probability)?.min(0.025);
        // The mean and the variance of the log, were it lognormal.
        let log_moments = |own: &QuickArm| {
            let mean = own.origin + own.mean;
            let variance = (own.variance / (mean * mean)).ln_1p();
            own.is_positive().then(|| (mean.ln() - 0.5 * variance, variance))
        };
        let (arm, control) = (log_moments(self.arm)?, log_moments(self.control)?);
        let (centre, sd) = (arm.0 - control.0, (arm.1 + control.1).sqrt());
        let crossing = |score: f64| {
            let ratio = (centre + sd * score).exp();
            let found = self.against_line(ratio, 0.0, size)?;
            Some(Crossing { tails: found.tails, density: found.by_slope * ratio * sd })
        };
        Some(centre + sd * search::quantile(crossing, probability, probability.deviate)?)
    }

    /// The arm against a positive `slope` times the control, plus `gap`. The smaller tail is
    /// expected to be near `size`.
    fn against_line(&self, slope: f64, gap: f64, size: f64) -> Option<Comparison> {
        let Self { arm, control } = *self;
        if arm.points.is_empty() || control.points.is_empty() {
            return None;
        }
        let shift = (slope * control.origin - arm.origin) + gap;
        let widths = slope * (control.variance / arm.variance).sqrt();
        let tolerance = 4e-5 * size * arm.slack();
        let over_control = || {
            let line = Line { slope, shift };
            let sums = expectation(control, arm, line, widths, tolerance)?;
            let by_slope = sums.moment + control.origin * sums.density;
            Some(Comparison { tails: sums.tails, by_gap: sums.density, by_slope })
        };
        let over_arm = || {
            let line = Line { slope: 1.0 / slope, shift: -shift / slope };
            let sums = expectation(arm, control, line, 1.0 / widths, tolerance)?;
            let by_gap = sums.density / slope;
            let by_slope = (sums.moment + (arm.origin - gap) * sums.density) / (slope * slope);
            Some(Comparison { tails: sums.tails.flipped(), by_gap, by_slope })
        };
        // Across the narrower the other changes slowly, but it may end there with a kink.
        if widths <= 1.0 {
            over_control().or_else(over_arm)
        } else {
            over_arm().or_else(over_control)
        }
    }
}

fn tail_size(probability: Probability) -> Option<f64> {
    Some(probability.tails.below.min(probability.tails.above)).filter(|&size| size >= LEAST_TAIL)
}

/// The probabilities that an arm is below and above a line in its control, and the derivatives of
/// the first.
struct Comparison {
    tails: Tails,
    by_gap: f64,
    by_slope: f64,
}

/// Takes one arm's values to another's.
#[derive(Clone, Copy)]
struct Line {
    slope: f64,
    shift: f64,
}

/// Means, over one arm, of what another has on a [`Line`].
struct Expectation {
    tails: Tails,
    density: f64,
    /// Of the density times the first arm's value.
    moment: f64,
}

/// The means `over` one arm of the `other`, which the `line` makes so many `widths` narrower.
fn expectation(
    over: &QuickArm,
    other: &QuickArm,
    line: Line,
    widths: f64,
    tolerance: f64,
) -> Option<Expectation> {
    let on_line = |value: f64| line.slope * value + line.shift;
    if other.has_kink_within(on_line(over.points.first()?.0), on_line(over.points.last()?.0)) {
        return None;
    }
    let sum = |points: &[Point]| {
        let mut sums = Expectation { tails: Tails::new(0.0, 0.0), density: 0.0, moment: 0.0 };
        // The rule on every second point less that on all, up to its sign.
        let mut errors = [0.0; 2];
        for &(value, weight) in points {
            let (tails, density) = other.at(on_line(value));
            sums.tails.below += weight * tails.below;
            sums.tails.above += weight * tails.above;
            sums.density += weight * density;
            sums.moment += weight * density * value;
            errors = [weight * tails.below - errors[0], weight * tails.above - errors[1]];
        }
        let error = errors[usize::from(sums.tails.above < sums.tails.below)];
        (error.abs() <= tolerance).then_some(sums)
    };
    let mut refinement = widths.max(1.0);
    loop {
        let sums = if refinement == 1.0 {
            sum(&over.points)
        } else {
            sum(&points(&over.curve, over.origin, refinement)?)
        };
        if sums.is_some() {
            return sums;
        }
        refinement *= 2.0;
    }
}
