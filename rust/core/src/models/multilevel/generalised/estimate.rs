//! The distribution of a quantity from its weighted values, and whether two such estimates agree.

use super::Eight;
use crate::dist::{Distribution, Tabulated};
use crate::models::glm::shape::Shape;
use crate::numeric::lanes::{LANES, Lanes};
use crate::posterior::integration::{ORDINARY_REACH, limits};
use crate::runtime::simd;

/// Up to this skewness and kurtosis, quantiles follow from the moments, which are far less noisy.
const NEARLY_NORMAL: [f64; 2] = [0.35, 0.5];

/// The bins of the histogram from which they are read otherwise.
const BINS: usize = 256;

/// That of finite `values`. It is `None` if the `weights`, of which some may be negative, make none.
pub fn estimate(values: &[Eight], weights: &[Eight]) -> Option<Tabulated> {
    let (total, shape) = simd::dispatch(
        #[inline(always)]
        || moments(values, weights),
    );
    let Shape { mean, sd, skew, kurtosis } = shape;
    // A quantity that does not vary gets a width that no sum can show.
    let (width, scores) = if sd <= 1e-15 * mean.abs() {
        (1e-200, Tabulated::scores())
    } else if skew.abs() <= NEARLY_NORMAL[0] && kurtosis.abs() <= NEARLY_NORMAL[1] {
        (sd, Shape { mean: 0.0, sd: 1.0, ..shape }.quantiles())
    } else {
        (sd, standard_quantiles(values, weights, total, shape))
    };
    let mut found = Tabulated::new(scores.map(|own| width * own), Some(0.0), Some(sd))?;
    found.shift(mean);
    (mean + sd).is_finite().then_some(found)
}

/// The total weight, and the moments.
#[inline(always)]
fn moments(values: &[Eight], weights: &[Eight]) -> (f64, Shape) {
    let (origin, mut total, mut first) = (values[0].0[0], Eight::ZERO, Eight::ZERO);
    for (&value, &weight) in values.iter().zip(weights) {
        total += weight;
        first += weight * (value - Eight::splat(origin));
    }
    let total = total.folded();
    let mean = origin + first.folded() / total;
    let mut sums = [Eight::ZERO; 3];
    for (&value, &weight) in values.iter().zip(weights) {
        let gap = value - Eight::splat(mean);
        let square = weight * gap * gap;
        sums = [sums[0] + square, sums[1] + square * gap, sums[2] + square * gap * gap];
    }
    let [second, third, fourth] = sums.map(|sum| Lanes::folded(sum) / total);
    let sd = second.sqrt();
    (
        total,
        Shape { mean, sd, skew: third / (second * sd), kurtosis: fourth / (second * second) - 3.0 },
    )
}

/// The quantiles in sds from the mean. Bins are even in s / (2 + |s|), so that they are finest in
/// the middle and hold every value.
fn standard_quantiles(
    values: &[Eight],
    weights: &[Eight],
    total: f64,
    shape: Shape,
) -> [f64; Tabulated::COUNT] {
    const HALF: f64 = 0.5 * BINS as f64;
    let (mut masses, scale) = ([0.0; BINS], 1.0 / shape.sd);
    for (values, weights) in values.iter().zip(weights) {
        let scores = (*values - Eight::splat(shape.mean)) * Eight::splat(scale);
        let places = scores.0.map(|score| HALF + HALF * score / (2.0 + score.abs()));
        (0..LANES)
            .for_each(|lane| masses[(places[lane] as usize).min(BINS - 1)] += weights.0[lane]);
    }
    let (mut bin, mut passed) = (0, 0.0);
    Tabulated::probabilities().map(|probability| {
        let wanted = total * probability.tails.below;
        while bin < BINS - 1 && passed + masses[bin] < wanted {
            passed += masses[bin];
            bin += 1;
        }
        let place = (bin as f64 + ((wanted - passed) / masses[bin]).clamp(0.0, 0.99)) / HALF - 1.0;
        2.0 * place / (1.0 - place.abs())
    })
}

/// The largest gap between two estimates, as a share of its limit. Quantiles are compared at the
/// ends of 95%, and also at the Normal score `reach` if that is further out.
pub fn disagreement(first: Option<&Tabulated>, second: Option<&Tabulated>, reach: f64) -> f64 {
    /// Further out than this, few particles are left to compare.
    const FURTHEST: f64 = 3.0;
    let gap = |first: &Tabulated, second: &Tabulated| {
        let end = |score: f64| (first.at_score(score).0 - second.at_score(score).0) / limits::END;
        let reach = reach.clamp(ORDINARY_REACH, FURTHEST);
        let gaps = [
            (first.mean()? - second.mean()?) / limits::MEAN,
            (first.sd()? - second.sd()?) / limits::SD,
            end(ORDINARY_REACH),
            end(-ORDINARY_REACH),
            end(reach),
            end(-reach),
        ];
        let largest = gaps.into_iter().fold(0.0, |most, own| own.abs().max(most));
        Some(if largest == 0.0 { 0.0 } else { largest / second.sd()? })
    };
    first.zip(second).and_then(|(first, second)| gap(first, second)).unwrap_or(f64::INFINITY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exponential_and_a_constant_get_their_quantiles() {
        let value = |index: usize| -(1.0 - (index as f64 + 0.5) / 8000.0).ln();
        let batch = |batch: usize| Eight::from_fn(|lane| value(LANES * batch + lane));
        let (values, weights) = ((0..1000).map(batch).collect::<Vec<_>>(), [Eight::ONE; 1000]);
        let found = estimate(&values, &weights).unwrap();
        assert!((found.at_score(1.96).0 + 0.025f64.ln()).abs() < 0.01);
        assert!((found.at_score(-1.96).0 + 0.975f64.ln()).abs() < 0.01);
        let constant = estimate(&[Eight::splat(0.3); 4], &weights).unwrap();
        assert_eq!((constant.at_score(2.0).0, constant.sd()), (0.3, Some(0.0)));
    }
}
