//! Integrates over the coordinates of the spreads, to an accuracy that it measures.
//!
//! A first proposal comes from the density's peak and its shape along each axis. Points from it are
//! evaluated until they are worth [`DRAWS`] independent draws: a few where the proposal fits, as it
//! does when levels are many and each evaluation is dear, and otherwise thousands, to which the
//! proposal adapts.

mod axis;
mod mode;
mod proposal;
mod sample;

use crate::{Error, Result};
use axis::Axis;
pub use mode::Peak;
use proposal::Proposal;
use sample::{Comparison, Sample};

/// The accuracy to reach, as a number of independent draws.
const DRAWS: f64 = 25_000.0;

/// A posterior that takes more than so many points is far from Normal. Its long tails have less
/// certain quantiles, and so it is given more draws.
const FEW_POINTS: f64 = 256.0;
const DRAWS_IF_SKEWED: f64 = 60_000.0;

/// Among many points, none may move more probability than this.
const LARGEST_MOVE: f64 = 0.002;

const MAX_REFITS: u32 = 8;

/// The most points evaluated from one proposal.
const MAX_POINTS: usize = 1 << 21;

/// The density at one point.
#[derive(Debug, Clone, Copy)]
pub struct Evaluation {
    /// Up to a constant.
    pub log_density: f64,
    /// Given the point, sigma is the exponential of this times √(df / χ²(df)).
    pub log_scale: f64,
}

/// Evaluates the density at each row of a row-major matrix of points.
pub type Evaluate<'a> = dyn FnMut(&[f64]) -> Result<Vec<Evaluation>> + 'a;

fn log_densities(evaluate: &mut Evaluate, points: &[f64]) -> Result<Vec<f64>> {
    Ok(evaluate(points)?.iter().map(|own| own.log_density).collect())
}

pub fn not_converged() -> Error {
    Error::Model(
        "the integral over the spreads did not reach its accuracy; drop some varying terms, or \
         their correlations with (x || g)"
            .into(),
    )
}

/// One point of a [`Cloud`].
#[derive(Clone, Copy)]
pub struct Particle {
    /// Its share of an integral. A few may be slightly negative.
    pub weight: f64,
    /// Its importance weight, or a guess at that, on a scale where the mean is one.
    pub importance: f64,
    /// That guess, which takes the posterior for the proposal's mixture.
    pub guess: f64,
    /// The log of the density that it was drawn from.
    pub log_proposal: f64,
    /// As in [`Evaluation`].
    pub log_scale: f64,
    /// A draw of sigma to go with the point.
    pub sigma: f64,
}

/// Weighted points that stand for the posterior of the spreads and sigma.
pub struct Cloud {
    pub dimension: usize,
    /// Row-major. Any number of the first are evenly spread.
    pub points: Vec<f64>,
    pub particles: Vec<Particle>,
    /// The log of the integral of the density.
    pub log_mass: f64,
    /// How many of the first points were evaluated.
    pub evaluated: usize,
    /// The mean square of the errors in their guesses.
    pub mismatch: f64,
    /// The points are what these make of scores from the `proposal`.
    pub axes: Vec<Axis>,
    pub proposal: Proposal,
}

impl Cloud {
    /// Integrates from near `start`. An evaluation takes about `cost` nanoseconds, and sigma has
    /// `df` degrees of freedom, which are infinite if it is known.
    pub fn new(evaluate: &mut Evaluate, start: Vec<f64>, cost: usize, df: f64) -> Result<Self> {
        let peak = mode::find(evaluate, start)?;
        Self::around(evaluate, &peak, cost, 16, df)
    }

    /// The same, from a `peak` that is already known, and with at least the `fewest` evaluations.
    pub fn around(
        evaluate: &mut Evaluate,
        peak: &Peak,
        cost: usize,
        fewest: usize,
        df: f64,
    ) -> Result<Self> {
        let dimension = peak.centre.len();
        let axes = Axis::scan(evaluate, peak)?;
        let mut proposal = Proposal::of_peak(peak)?;
        let scale_error = if df.is_finite() { (0.5 / df).sqrt() } else { 1.0 };
        // A millisecond of evaluations is spent whether or not they seem needed.
        let mut least =
            (1_000_000 / cost).min(1024).max(4 * dimension).max(fewest).next_power_of_two();

        // The dearer the points, the sooner a better proposal pays.
        let (per_axis, patience) = if cost > 20_000 { (128, 5.0) } else { (256, 16.0) };

        for refits in 0.. {
            let refit_size = (per_axis * dimension).next_power_of_two() << (refits / 2);
            let mut sample = Sample::new(&axes, &proposal, refits);
            let mut count = least;
            proposal = loop {
                sample.evaluate(evaluate, count)?;
                let comparison = sample.compare(scale_error)?;
                let is_skewed = DRAWS * comparison.mismatch > FEW_POINTS;
                let needed = comparison.mismatch * if is_skewed { DRAWS_IF_SKEWED } else { DRAWS };
                if needed <= count as f64
                    && (count < 1024 || comparison.largest_move < LARGEST_MOVE)
                {
                    return Self::of_sample(sample, &comparison, dimension, df);
                }
                if refits < MAX_REFITS
                    && count >= refit_size
                    && (needed > patience * count as f64 || count >= 64 * refit_size)
                {
                    break proposal
                        .refitted(&sample.scores[..count * dimension], &comparison.weights)?;
                }
                if count >= MAX_POINTS || needed.is_nan() {
                    return Err(not_converged());
                }
                // Dear points are added a few at a time, and cheap ones keep to powers of two.
                count = if count < 128 {
                    ((1.1 * needed) as usize).clamp(count + 1, 2 * count).next_multiple_of(8)
                } else {
                    (count + 1).next_power_of_two()
                };
            };
            least = refit_size / 2;
        }
        unreachable!("the last proposal ends in a result or an error")
    }

    fn of_sample(
        mut sample: Sample,
        comparison: &Comparison,
        dimension: usize,
        df: f64,
    ) -> Result<Self> {
        // Even spacing is worth less in more dimensions.
        let least = match dimension {
            ..=3 => 1 << 13,
            4..=5 => 1 << 15,
            _ => 1 << 16,
        };
        sample.draw((4 * comparison.weights.len()).clamp(least, 1 << 17))?;
        let (evaluated, total) =
            (comparison.weights.len(), sample.drawn.iter().map(|own| own.weight).sum::<f64>());
        let evaluated_total: f64 = comparison.weights.iter().sum();
        let pivot = if df.is_finite() { Some(log_chi_square(df)?) } else { None };
        let particle = |(index, (drawn, log_scale)): (usize, (&sample::Drawn, f64))| {
            let importance =
                if index < evaluated { comparison.weights[index] } else { drawn.weight };
            Particle {
                weight: drawn.weight / total + (importance - drawn.weight) / evaluated_total,
                importance,
                guess: drawn.weight,
                log_proposal: drawn.log_proposal,
                log_scale,
                sigma: (log_scale
                    - 0.5 * pivot.as_ref().map_or(0.0, |axis| axis.at(drawn.spare).0))
                .exp(),
            }
        };
        let particles = sample
            .drawn
            .iter()
            .zip(sample.log_scales(comparison))
            .enumerate()
            .map(particle)
            .collect();
        Ok(Self {
            dimension,
            particles,
            log_mass: comparison.log_mass,
            evaluated,
            mismatch: comparison.mismatch,
            axes: sample.axes.to_vec(),
            proposal: sample.proposal.clone(),
            points: sample.points,
        })
    }

    /// Each point with its particle.
    pub fn iter(&self) -> impl Iterator<Item = (&[f64], &Particle)> + Clone {
        self.points.chunks_exact(self.dimension).zip(&self.particles)
    }

    /// The mean of a quantity with these `values`.
    pub fn mean(&self, values: &[f64]) -> f64 {
        values.iter().zip(&self.particles).map(|(value, own)| value * own.weight).sum()
    }

    /// The quantiles with each of the probabilities `below`, of a quantity with these `values`.
    pub fn quantiles<const N: usize>(&self, values: &[f64], below: [f64; N]) -> [f64; N] {
        let mut weighted: Vec<_> =
            values.iter().zip(&self.particles).map(|(&value, own)| (value, own.weight)).collect();
        below.map(|mut left| {
            let mut rest = &mut weighted[..];
            while rest.len() > 1 {
                let middle = rest.len() / 2;
                rest.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
                let (lower, upper) = rest.split_at_mut(middle);
                let mass: f64 = lower.iter().map(|own| own.1).sum();
                (rest, left) = if mass >= left { (lower, left) } else { (upper, left - mass) };
            }
            rest[0].0
        })
    }
}

/// The axis of ln(χ²(`df`) / `df`).
fn log_chi_square(df: f64) -> Result<Axis> {
    let at = |u: &f64| Evaluation { log_density: 0.5 * df * (u - u.exp_m1()), log_scale: 0.0 };
    let evaluate: &mut Evaluate = &mut |points| Ok(points.iter().map(at).collect());
    let peak = mode::find(evaluate, vec![0.0])?;
    Ok(Axis::scan(evaluate, &peak)?.remove(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Neal's funnel: x is N(0, 1), and y given x is N(x², exp(x)).
    #[test]
    fn a_bent_funnel_is_integrated() {
        let at = |own: &[f64]| {
            let (x, y) = (own[0], own[1]);
            let log_density = -0.5 * (x * x + x + (y - x * x).powi(2) * (-x).exp());
            Evaluation { log_density, log_scale: 0.0 }
        };
        let evaluate: &mut Evaluate = &mut |points| Ok(points.chunks(2).map(at).collect());
        let cloud = Cloud::new(evaluate, vec![1.0, 1.0], 1_000_000, f64::INFINITY).unwrap();
        assert!((cloud.log_mass - std::f64::consts::TAU.ln()).abs() < 0.02);
        let mean: f64 = cloud.iter().map(|(point, own)| own.weight * point[1]).sum();
        assert!((mean - 1.0).abs() < 0.03 * 1.9, "{mean}");
        let xs: Vec<_> = cloud.iter().map(|(point, _)| point[0]).collect();
        for (found, expected) in cloud.quantiles(&xs, [0.025, 0.975]).iter().zip([-1.96, 1.96]) {
            assert!((found - expected).abs() < 0.1, "{found}");
        }
    }
}
