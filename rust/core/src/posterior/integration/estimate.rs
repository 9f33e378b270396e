//! The distribution of one quantity over a cloud of points, with its errors.

use super::{Batch, POINTS, REPLICATES, limits, standard_error, worst};
use crate::dist::Tabulated;
use crate::numeric::elementary::select;
use crate::runtime::simd;

/// The Normal score up to which every marginal's quantiles are checked: the ends of 95%.
pub const ORDINARY_REACH: f64 = 1.96;

/// The bins of the histogram from which quantiles are read.
const BINS: usize = 1024;

/// A tail with fewer points than this is extrapolated.
const FEWEST_TAIL_POINTS: u32 = 5;

/// The mean and sd of a quantity.
#[derive(Debug, Clone, Copy)]
pub struct Moments {
    /// Its mean.
    pub mean: f64,
    /// Its standard deviation.
    pub sd: f64,
    /// The standard error of the mean, in sds.
    pub mean_error: f64,
    /// The worse standard error of the two, as a share of its limit.
    pub error: f64,
}

/// The total in each replicate of what `term` makes of each point's value and weight, scaled so
/// that each stands for the whole cloud.
#[inline(always)]
fn replicate_sums(
    values: &[Batch],
    weights: &[Batch],
    term: impl Fn(f64, f64) -> f64,
) -> [f64; REPLICATES] {
    let mut totals = [0.0; REPLICATES];
    for (replicate, total) in totals.iter_mut().enumerate() {
        let mut sums = Batch::ZERO;
        for (values, weights) in values.iter().zip(weights).skip(replicate).step_by(REPLICATES) {
            for lane in 0..POINTS {
                sums.0[lane] += term(values.0[lane], weights.0[lane]);
            }
        }
        *total = REPLICATES as f64 * sums.folded();
    }
    totals
}

fn average(values: [f64; REPLICATES]) -> f64 {
    values.iter().sum::<f64>() / REPLICATES as f64
}

impl Moments {
    /// Those of `values`, under a cloud's `weights`. A point with no weight may hold anything.
    pub fn of(values: &[Batch], weights: &[Batch]) -> Self {
        /// The largest share of the variance that one point may have.
        const LARGEST_SHARE: f64 = 0.15;
        simd::dispatch(
            #[inline(always)]
            || {
                let weighted = |value: f64, weight: f64| select(weight > 0.0, weight * value, 0.0);
                let mean = average(replicate_sums(values, weights, weighted));
                let (mut firsts, mut seconds, mut totals) =
                    ([0.0; REPLICATES], [0.0; REPLICATES], [0.0; REPLICATES]);
                let mut largest = Batch::ZERO;
                for replicate in 0..REPLICATES {
                    let [mut total, mut first, mut second] = [Batch::ZERO; 3];
                    for (values, weights) in
                        values.iter().zip(weights).skip(replicate).step_by(REPLICATES)
                    {
                        for lane in 0..POINTS {
                            let weight = weights.0[lane];
                            let gap = select(weight > 0.0, values.0[lane] - mean, 0.0);
                            let square = weight * gap * gap;
                            total.0[lane] += weight;
                            first.0[lane] += weight * gap;
                            second.0[lane] += square;
                            largest.0[lane] =
                                select(square > largest.0[lane], square, largest.0[lane]);
                        }
                    }
                    totals[replicate] = REPLICATES as f64 * total.folded();
                    firsts[replicate] = REPLICATES as f64 * first.folded();
                    seconds[replicate] = REPLICATES as f64 * second.folded();
                }
                let variance = average(seconds);
                if variance == 0.0 {
                    return Self { mean, sd: 0.0, mean_error: 0.0, error: 0.0 };
                }
                let sd = variance.sqrt();
                let mean_error = standard_error(firsts.map(|first| first / sd));
                let excesses = std::array::from_fn(|own| seconds[own] / variance - totals[own]);
                let error = worst([
                    mean_error / limits::MEAN,
                    0.5 * standard_error(excesses) / limits::SD,
                    worst(largest.0) / variance / LARGEST_SHARE,
                ]);
                Self { mean, sd, mean_error, error }
            },
        )
    }
}

/// The distribution of a quantity.
pub struct Estimate {
    /// Its mean and sd.
    pub moments: Moments,
    /// Its quantiles at [`Tabulated::scores`].
    pub quantiles: [f64; Tabulated::COUNT],
}

impl Estimate {
    /// That of `values`, under a cloud's `weights`.
    pub fn of(values: &[Batch], weights: &[Batch]) -> Self {
        let moments = Moments::of(values, weights);
        let scores = standard_quantiles(values, weights, moments);
        Self { moments, quantiles: scores.map(|score| moments.mean + moments.sd * score) }
    }

    /// The distribution; `None` if the quantity does not vary.
    pub fn tabulated(&self) -> Option<Tabulated> {
        Tabulated::new(self.quantiles, Some(self.moments.mean), Some(self.moments.sd))
    }

    /// The quantiles at the Normal scores ±`reach`, each with its standard error.
    pub fn ends(&self, values: &[Batch], weights: &[Batch], reach: f64) -> [(f64, f64); 2] {
        let Some(curve) = self.tabulated() else { return [(self.moments.mean, 0.0); 2] };
        let reach = reach.min(Tabulated::scores()[Tabulated::COUNT - 1]);
        let density = (-0.5 * reach * reach - crate::numeric::elementary::LN_ROOT_TAU).exp();
        let tail = cdflib::special::cumnor(reach).1;
        [-1.0, 1.0].map(|side: f64| {
            let (end, slope) = curve.at_score(side * reach);
            let excess = |value: f64, weight: f64| {
                weight * select(side * (value - end) > 0.0, 1.0 - tail, -tail)
            };
            let excesses = simd::dispatch(
                #[inline(always)]
                || replicate_sums(values, weights, excess),
            );
            (end, standard_error(excesses).hypot(average(excesses)) * slope / density)
        })
    }

    /// The worst standard error of the moments and of those ends, as a share of its limit.
    pub fn error(&self, values: &[Batch], weights: &[Batch], reach: f64) -> f64 {
        let scale = (self.moments.sd * limits::END).max(f64::MIN_POSITIVE);
        let [lower, upper] = self.ends(values, weights, reach).map(|(_, error)| error / scale);
        worst([self.moments.error, lower, upper])
    }
}

/// The quantiles in sds from the mean. Bins are even in s / (2 + |s|), so that they are finest in
/// the middle and hold every value.
fn standard_quantiles(
    values: &[Batch],
    weights: &[Batch],
    moments: Moments,
) -> [f64; Tabulated::COUNT] {
    const HALF: f64 = 0.5 * BINS as f64;
    const MIDDLE: usize = Tabulated::COUNT / 2;
    let (mut masses, mut counts) = ([0.0; BINS], [0u32; BINS]);
    let scale = 1.0 / moments.sd;
    simd::dispatch(
        #[inline(always)]
        || {
            for (values, weights) in values.iter().zip(weights) {
                let mut bins = [0; POINTS];
                for (bin, value) in bins.iter_mut().zip(values.0) {
                    let score = (value - moments.mean) * scale;
                    let place = (HALF - 1e-9) * score / (2.0 + score.abs()) + (HALF - 0.5);
                    // Adding 2^52 leaves a whole number in the low bits, faster than a cast.
                    *bin = (place + (1u64 << 52) as f64).to_bits() as usize % BINS;
                }
                for (bin, weight) in bins.into_iter().zip(weights.0) {
                    masses[bin] += weight;
                    counts[bin] += u32::from(weight > 0.0);
                }
            }
        },
    );

    // Each half is read from its own end inwards, as if it were the lower one.
    let half = |bin_at: &dyn Fn(usize) -> usize| {
        let mut scores = [f64::NAN; MIDDLE + 1];
        let (mut step, mut mass, mut count) = (0, 0.0, 0);
        for (score, probability) in scores.iter_mut().zip(Tabulated::probabilities()) {
            let wanted = probability.tails.below;
            while step < BINS - 1 && mass + masses[bin_at(step)] < wanted {
                mass += masses[bin_at(step)];
                count += counts[bin_at(step)];
                step += 1;
            }
            let place = (step as f64 + (wanted - mass) / masses[bin_at(step)]) / HALF - 1.0;
            if count + counts[bin_at(step)] >= FEWEST_TAIL_POINTS {
                *score = 2.0 * place / (1.0 - place.abs());
            }
        }
        for knot in (0..MIDDLE - 1).rev() {
            if scores[knot].is_nan() {
                scores[knot] = 2.0 * scores[knot + 1] - scores[knot + 2];
            }
        }
        scores
    };
    let (lower, upper) = (half(&|step| step), half(&|step| BINS - 1 - step));
    let score = |knot: usize| if knot <= MIDDLE { lower[knot] } else { -upper[2 * MIDDLE - knot] };
    std::array::from_fn(|knot| if moments.sd == 0.0 { 0.0 } else { score(knot) })
}
