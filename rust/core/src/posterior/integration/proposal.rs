//! A heavy-tailed distribution that is fitted to a density, and Sobol points from it.

use std::sync::OnceLock;

use super::cloud::{normalised, weighted_ellipsoid};
use super::{Batch, Ellipsoid, LogDensity, POINTS, REPLICATES, for_each};
use crate::numeric::elementary::{LN_ROOT_TAU, exp, exp_remainder, ln, select};
use crate::numeric::lanes::Lanes;
use crate::numeric::{Upper, sobol, squares};
use crate::runtime::simd;

/// The most times that a proposal is fitted to its own points.
const MAX_ROUNDS: usize = 40;

/// A standard Normal point z moved along its ray to the radius √(ν (exp(|z|² / ν) - 1)), and then
/// placed in an ellipsoid. Its tails are those of Student's t with ν degrees of freedom, but unlike
/// that it needs no further random number.
#[derive(Clone)]
pub struct Proposal {
    /// Its mean and covariance.
    pub ellipsoid: Ellipsoid,
    /// ν.
    df: f64,
    /// The share of its points that count, as last measured.
    pub(super) efficiency: f64,
}

/// Points in standard coordinates, with the logs of their weights.
struct Pilot {
    points: Vec<Batch>,
    log_weights: Vec<Batch>,
    /// The log of the density's ratio to a standard Normal one.
    excesses: Vec<Batch>,
}

impl Proposal {
    /// The heaviest tails that are used. In many dimensions heavier ones would waste most points.
    fn least_df(dimensions: usize) -> f64 {
        4.0 + 0.5 * dimensions as f64
    }

    /// Moves `start` to the mean and covariance of `density`, as far as points can tell them.
    pub fn fitted(density: &dyn LogDensity, start: Ellipsoid) -> Option<Self> {
        let d = density.dimensions();
        let mut proposal = Self { ellipsoid: start, df: Self::least_df(d), efficiency: 0.0 };
        let mut batches = (d / 2).max(16).next_power_of_two();
        let most_batches = 8 * batches;
        for _ in 0..MAX_ROUNDS {
            let pilot = proposal.pilot(density, batches)?;
            let (weights, _) = normalised(&pilot.log_weights)?;
            let count = (batches * POINTS) as f64;
            proposal.efficiency = effective_size(&weights) / count;
            // Where a few points have all the weight, the best eighth share it (Koblents and Míguez 2015).
            let is_poor = proposal.efficiency < 0.125;
            let weights =
                if is_poor { normalised(&clipped(&pilot.log_weights))?.0 } else { weights };
            let found = weighted_ellipsoid(&pilot.points, &weights)?;
            let (step, change) = denoised(&found, noise(&weights, d));
            proposal.ellipsoid = proposal.ellipsoid.around(&step);
            if change > 0.15 {
                continue;
            }
            if proposal.efficiency > 0.25 || batches == most_batches {
                // Lighter tails waste fewer points on a density that is nearly Normal.
                let lightness = (0.2 / variance(&pilot.excesses, &weights)).sqrt();
                proposal.df *= if lightness > 1.0 { lightness.min(16.0) } else { 1.0 };
                break;
            }
            batches *= 2;
        }
        Some(proposal)
    }

    fn pilot(&self, density: &dyn LogDensity, batches: usize) -> Option<Pilot> {
        let d = density.dimensions();
        let mut points = vec![Batch::ZERO; batches * d];
        let mut log_weights = vec![Batch::ZERO; batches];
        let mut excesses = log_weights.clone();
        let items = points.chunks_exact_mut(d).zip(log_weights.iter_mut().zip(&mut excesses));
        for_each(items, density.cost(), |batch, (standard, (log_weight, excess))| {
            deviates(REPLICATES, batch, standard);
            let log_proposal = self.stretch(standard);
            let mut placed = standard.to_vec();
            simd::dispatch(
                #[inline(always)]
                || self.ellipsoid.place(&mut placed),
            );
            let value = density.evaluate(&placed, None);
            *log_weight = value - log_proposal;
            *excess = value + Lanes::dot(standard, standard) * Batch::splat(0.5);
        })?;
        Some(Pilot { points, log_weights, excesses })
    }

    /// Stretches standard Normal `points`, and gives their log density in standard coordinates.
    fn stretch(&self, points: &mut [Batch]) -> Batch {
        let (d, df) = (points.len() as f64, self.df);
        // The mean square of a coordinate, before it is scaled to one.
        let mean_square = df / d * (-0.5 * d * (-2.0 / df).ln_1p()).exp_m1();
        let constant = d * (0.5 * mean_square.ln() - LN_ROOT_TAU);
        simd::dispatch(
            #[inline(always)]
            || {
                let radii = Lanes::dot(points, points);
                let (mut factors, mut log_densities) = (Batch::ZERO, Batch::ZERO);
                for lane in 0..POINTS {
                    let t = radii.0[lane] / df;
                    let growth = select(t < 0.3, 1.0 + t * exp_remainder(t), (exp(t) - 1.0) / t);
                    factors.0[lane] = (growth / mean_square).sqrt();
                    let log_jacobian = (0.5 * d - 1.0) * ln(growth) + t;
                    log_densities.0[lane] = constant - 0.5 * radii.0[lane] - log_jacobian;
                }
                for coordinate in points {
                    *coordinate = *coordinate * factors;
                }
                log_densities
            },
        )
    }

    /// Turns standard Normal `points` into its own, as `density` reports them, and gives the logs of
    /// their weights, less [`Self::log_volume`].
    pub(super) fn weigh(&self, density: &dyn LogDensity, points: &mut [Batch]) -> Batch {
        let log_proposal = self.stretch(points);
        simd::dispatch(
            #[inline(always)]
            || self.ellipsoid.place(points),
        );
        density.evaluate(points, None) - log_proposal + density.report(points)
    }

    /// The log of the factor by which the ellipsoid swells volumes.
    pub(super) fn log_volume(&self) -> f64 {
        self.ellipsoid.root.log_determinant()
    }
}

/// Writes a `batch` of one `scramble` of the Sobol points, as standard Normal deviates.
pub(super) fn deviates(scramble: usize, batch: usize, out: &mut [Batch]) {
    // The first points are kept, since every small group uses them: 8 MB at the most.
    const KEPT_DIMENSIONS: usize = 16;
    const KEPT_BATCHES: usize = 128;
    type Kept = [OnceLock<Vec<Batch>>; KEPT_BATCHES];
    static KEPT: [Kept; REPLICATES + 1] =
        [const { [const { OnceLock::new() }; KEPT_BATCHES] }; REPLICATES + 1];

    let compute = |dimensions: usize| {
        let mut points = vec![0.0; POINTS * dimensions];
        for (lane, point) in points.chunks_exact_mut(dimensions).enumerate() {
            sobol::uniform(batch * POINTS + lane, scramble as u32, point);
        }
        sobol::to_normal(&mut points);
        let coordinate = |axis| Batch::from_fn(|lane| points[lane * dimensions + axis]);
        (0..dimensions).map(coordinate).collect::<Vec<_>>()
    };
    match KEPT[scramble].get(batch).filter(|_| out.len() <= KEPT_DIMENSIONS) {
        Some(kept) => {
            out.copy_from_slice(&kept.get_or_init(|| compute(KEPT_DIMENSIONS))[..out.len()])
        }
        None => out.copy_from_slice(&compute(out.len())),
    }
}

/// The number of equally weighted points that are worth as much as these, whose weights sum to one.
pub(super) fn effective_size(weights: &[Batch]) -> f64 {
    1.0 / Lanes::dot(weights, weights).sum()
}

/// The variance of a weighted mean of Sobol points. What equal weights would leave of it is slight
/// in a few dimensions, and that of independent points in many.
fn noise(weights: &[Batch], dimensions: usize) -> f64 {
    let even = 1.0 / (weights.len() * POINTS) as f64;
    let unevenness = (dimensions as f64 / 24.0).min(1.0);
    unevenness * (1.0 / effective_size(weights) + even)
}

/// `log_weights`, with the greatest eighth lowered to the least of them.
fn clipped(log_weights: &[Batch]) -> Vec<Batch> {
    let mut all: Vec<f64> =
        log_weights.iter().flat_map(|own| own.0).filter(|own| own.is_finite()).collect();
    let rank = (log_weights.len() * POINTS / 8).min(all.len() - 1);
    let ceiling = *all.select_nth_unstable_by(rank, |a, b| b.total_cmp(a)).1;
    log_weights
        .iter()
        .map(|own| Lanes(own.0.map(|own| select(own > ceiling, ceiling, own))))
        .collect()
}

fn variance(values: &[Batch], weights: &[Batch]) -> f64 {
    let pairs = || {
        let all = values
            .iter()
            .zip(weights)
            .flat_map(|(values, weights)| values.0.into_iter().zip(weights.0));
        all.filter(|&(_, weight)| weight > 0.0)
    };
    let mean: f64 = pairs().map(|(value, weight)| weight * value).sum();
    pairs().map(|(value, weight)| weight * (value - mean).powi(2)).sum()
}

/// An ellipsoid that was `found` in standard coordinates, shrunk towards the standard one by James
/// and Stein's rule, if each mean has this variance of `noise`. Also the sum of the squared changes.
pub(super) fn denoised(found: &Ellipsoid, noise: f64) -> (Ellipsoid, f64) {
    let d = found.centre.len();
    let root = &found.root;
    let kept_share = |squares: f64, count: usize| {
        if squares > 0.0 { (1.0 - noise * count as f64 / squares).max(0.0) } else { 0.0 }
    };
    let of_centre = squares(&found.centre);
    let of_scales: f64 = (0..d).map(|i| 2.0 * root[(i, i)].ln().powi(2)).sum();
    let of_shears: f64 = (0..d).map(|i| squares(&root.row(i)[1..])).sum();
    let parts = [(of_centre, d), (of_scales, d), (of_shears, d * (d - 1) / 2)];
    let [centre, scales, shears] = parts.map(|(squares, count)| kept_share(squares, count));
    let step = Ellipsoid {
        centre: found.centre.iter().map(|own| centre * own).collect(),
        root: Upper::from_fn(d, |i, j| {
            if i == j { root[(i, i)].powf(scales) } else { shears * root[(i, j)] }
        }),
    };
    (step, centre.powi(2) * of_centre + scales.powi(2) * of_scales + shears.powi(2) * of_shears)
}
