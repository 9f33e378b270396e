//! A mixture of t distributions that share their degrees of freedom: a quantity over the nodes.

use crate::dist::{Distribution, Probability, QuantileCache, Shapes, StudentT, Summary, Tails};
use crate::numeric::roots::{Bracket, increasing_root};
use crate::numeric::sum_in_lanes;
use crate::runtime::simd;

/// From here on a t counts as Normal.
pub const NORMAL_DF: f64 = 1e17;

/// From these degrees of freedom on, and within this many sds, [`rough_cdf`] finds a quantile to
/// within a thousandth of an sd.
const ROUGH_DF: f64 = 16.0;
const ROUGH_DEVIATE: f64 = 3.5;

#[derive(Clone, Default)]
pub struct StudentMixture {
    /// They sum to one.
    pub weights: Vec<f64>,
    pub locations: Vec<f64>,
    pub squared_scales: Vec<f64>,
    pub df: f64,
}

/// The moments that a mixture would have if its parts were Normal.
#[derive(Clone, Copy)]
struct Cumulants {
    mean: f64,
    /// The mean of the parts' variances.
    within: f64,
    /// The variance of their means.
    between: f64,
    skewness: f64,
    excess_kurtosis: f64,
}

impl StudentMixture {
    fn parts(&self) -> impl Iterator<Item = (f64, StudentT)> {
        let part = |((&weight, &location), squared): ((&f64, &f64), &f64)| {
            (weight, StudentT { df: self.df, location, scale: squared.sqrt() })
        };
        self.weights.iter().zip(&self.locations).zip(&self.squared_scales).map(part)
    }

    fn standard(&self) -> StudentT {
        StudentT { df: self.df, location: 0.0, scale: 1.0 }
    }

    #[inline(always)]
    fn cumulants(&self) -> Cumulants {
        let origin = self.locations[0];
        let mean = origin
            + sum_in_lanes(&self.weights, &self.locations, |weight, own| weight * (own - origin));
        // Fourth powers could overflow, so they are taken in units of one part's variance.
        let unit = 1.0 / self.squared_scales[0].max(1e-300);
        let [mut within, mut between, mut third, mut fourth] = [0.0; 4];
        for ((weight, location), variance) in
            self.weights.iter().zip(&self.locations).zip(&self.squared_scales)
        {
            let gap = location - mean;
            let (squared, variance) = (gap * gap * unit, variance * unit);
            within += weight * variance;
            between += weight * squared;
            third += weight * gap * (squared + 3.0 * variance);
            fourth += weight * (squared * (squared + 6.0 * variance) + 3.0 * variance * variance);
        }
        let total = (within + between).max(f64::MIN_POSITIVE);
        let (skewness, excess_kurtosis) =
            (third / total * (unit / total).sqrt(), fourth / total / total - 3.0);
        Cumulants {
            mean,
            within: within / unit,
            between: between / unit,
            skewness,
            excess_kurtosis,
        }
    }

    #[inline(always)]
    fn sd_from(&self, cumulants: Cumulants) -> Option<f64> {
        let stretch = if cumulants.within > 0.0 { self.standard().sd()? } else { 0.0 };
        Some((cumulants.within * stretch * stretch + cumulants.between).sqrt())
    }

    /// The quantile with this `probability`, where that of the standard t is `standard`.
    #[inline(always)]
    fn quantile_from(
        &self,
        cumulants: Cumulants,
        probability: Probability,
        standard: f64,
    ) -> Option<f64> {
        let Cumulants { mean, within, between, skewness, excess_kurtosis } = cumulants;
        let (z, scale) = (probability.deviate, (within + between).sqrt());
        if scale == 0.0 {
            return Some(mean);
        }
        // Cornish and Fisher's expansion serves if its terms are small, and the t's tails are not
        // mistaken for those of the means.
        let skew_term = skewness * (z * z - 1.0) / 6.0;
        let kurtosis_term = z
            * (excess_kurtosis * (z * z - 3.0) / 24.0
                - skewness * skewness * (2.0 * z * z - 5.0) / 36.0);
        let tail_term = (standard - z) * between / (within + between);
        let guess = mean + scale * (standard - tail_term + skew_term + kurtosis_term);
        let doubt = (skewness.abs() + 0.5 * excess_kurtosis.abs())
            * (1.0 + (standard - z).abs() * 4.0)
            * (z * z).max(4.0)
            / 4.0;
        if doubt + tail_term.abs() < 0.15 {
            return Some(guess);
        }
        self.search(probability, standard, guess, scale)
    }

    #[inline(never)]
    fn search(
        &self,
        probability: Probability,
        standard: f64,
        guess: f64,
        scale: f64,
    ) -> Option<f64> {
        let ends = self.parts().map(|(_, part)| part.rescale(standard));
        let (low, high) =
            ends.fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)));
        let is_rough = self.df >= ROUGH_DF && probability.deviate.abs() <= ROUGH_DEVIATE;
        // The smaller tail is solved for, and `side` turns the upper into a lower.
        let (side, target) =
            (-probability.deviate.signum(), probability.tails.below.min(probability.tails.above));
        let excess = |u: f64| {
            let x = guess + scale * u;
            let (tail, density) = if is_rough {
                self.rough_tail(x, side)
            } else {
                let tails = self.tails(x);
                (if side > 0.0 { tails.below } else { tails.above }, self.density(x))
            };
            (side * (tail / target).ln(), scale * density / tail)
        };
        let bracket =
            Bracket { low: (low - guess) / scale - 0.01, high: (high - guess) / scale + 0.01 };
        increasing_root(excess, bracket, 0.0, 0.02).map(|u| guess + scale * u)
    }

    /// The probability below `x`, or above it if `side` is -1, and the density there.
    fn rough_tail(&self, x: f64, side: f64) -> (f64, f64) {
        const WIDTH: usize = 4;
        let (mut tails, mut densities) = ([0.0; WIDTH], [0.0; WIDTH]);
        let [weights, locations, squares] = [&self.weights, &self.locations, &self.squared_scales]
            .map(|own| own.as_chunks::<WIDTH>().0);
        simd::dispatch(
            #[inline(always)]
            || {
                for ((weights, locations), squares) in weights.iter().zip(locations).zip(squares) {
                    for lane in 0..WIDTH {
                        let inverse = 1.0 / squares[lane].sqrt();
                        let (below, density) =
                            rough_cdf(side * (x - locations[lane]) * inverse, self.df);
                        tails[lane] += weights[lane] * below;
                        densities[lane] += weights[lane] * density * inverse;
                    }
                }
            },
        );
        (tails.iter().sum(), densities.iter().sum())
    }

    /// Its moments, and the interval that `cache` holds.
    #[inline(always)]
    pub fn summary(&self, cache: &mut QuantileCache) -> Summary {
        let (cumulants, standards) = (self.cumulants(), cache.standard_quantiles(&self.standard()));
        let end = |side: usize| {
            let standard = standards[side].get();
            standard
                .and_then(|own| self.quantile_from(cumulants, cache.probabilities()[side], own))
                .into()
        };
        let mean = (self.df > 1.0).then_some(cumulants.mean).into();
        Summary { mean, sd: self.sd_from(cumulants).into(), lower: end(0), upper: end(1) }
    }

    /// The quantiles with these `probabilities`, where those of the standard t are `standards`.
    pub fn quantiles<const N: usize>(
        &self,
        probabilities: &[Probability; N],
        standards: &[f64; N],
    ) -> [f64; N] {
        let cumulants = self.cumulants();
        std::array::from_fn(|index| {
            self.quantile_from(cumulants, probabilities[index], standards[index])
                .unwrap_or(f64::NAN)
        })
    }

    /// The log of the density, which does not underflow far out.
    pub fn log_density(&self, x: f64) -> f64 {
        let kernel = |squared: f64| {
            if self.df >= NORMAL_DF {
                -0.5 * squared
            } else {
                -0.5 * (self.df + 1.0) * (squared / self.df).ln_1p()
            }
        };
        let logs: Vec<_> = self
            .parts()
            .map(|(_, part)| kernel(((x - part.location) / part.scale).powi(2)))
            .collect();
        let top = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = self
            .parts()
            .zip(logs)
            .map(|((weight, part), log)| weight / part.scale * (log - top).exp())
            .sum();
        top + (total * self.standard().density(0.0)).ln()
    }
}

/// The distribution function and roughly the density of a t, in operations that suit SIMD: Wallace's
/// (1959) Normal deviate, and then Abramowitz and Stegun 26.2.19.
#[inline(always)]
fn rough_cdf(t: f64, df: f64) -> (f64, f64) {
    const TERMS: [f64; 6] =
        [0.0498673470, 0.0211410061, 0.0032776263, 0.0000380036, 0.0000488906, 0.0000053830];
    // df ln(1 + y) by a Padé approximant, which is close wherever the tail is not negligible.
    let size = t.abs().min(12.0);
    let y = size * size / df;
    let ratio = (30.0 + y * (21.0 + y)) / (30.0 + y * (36.0 + 9.0 * y));
    let stretch = ratio.sqrt() * (1.0 - 0.25 / df);
    let z = size * stretch;
    let (mut base, mut slope) = (0.0, 0.0);
    for (power, term) in TERMS.iter().enumerate().rev() {
        base = z * (base + term);
        slope = z * slope + (power + 1) as f64 * term;
    }
    let inverse = 1.0 / (1.0 + base);
    let tail = 0.5 * inverse.powi(16);
    (if t < 0.0 { tail } else { 1.0 - tail }, 16.0 * tail * inverse * slope * stretch * ratio)
}

impl Distribution for StudentMixture {
    fn mean(&self) -> Option<f64> {
        (self.df > 1.0).then_some(self.cumulants().mean)
    }

    fn sd(&self) -> Option<f64> {
        self.sd_from(self.cumulants())
    }

    fn tails(&self, x: f64) -> Tails {
        self.parts().fold(Tails::new(0.0, 0.0), |sum, (weight, part)| {
            let tails = part.tails(x);
            let add = |sum: f64, own: f64| (sum + weight * own).min(1.0);
            Tails::new(add(sum.below, tails.below), add(sum.above, tails.above))
        })
    }

    fn density(&self, x: f64) -> f64 {
        self.log_density(x).exp()
    }

    fn shapes(&self) -> Option<Shapes> {
        None
    }

    fn standard_quantile(&self, probability: Probability) -> Option<f64> {
        self.quantile_from(
            self.cumulants(),
            probability,
            self.standard().standard_quantile(probability)?,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The exact tails are the truth for both shortcuts, over weak and strong mixing.
    #[test]
    fn quantiles_are_within_a_hundredth_of_an_sd() {
        for (df, mixing) in [3.0, 8.0, 16.0, 100.0, NORMAL_DF]
            .into_iter()
            .flat_map(|df| [0.02, 0.06, 0.1, 0.15, 0.3, 1.0].map(|own| (df, own)))
        {
            let scores =
                (0..32).map(|node| Probability::below((f64::from(node) + 0.5) / 32.0).deviate);
            for lean in [0.0, 1.0, 3.0] {
                let mixture = StudentMixture {
                    weights: vec![1.0 / 32.0; 32],
                    locations: scores.clone().map(|z| lean * (mixing * z).exp()).collect(),
                    squared_scales: scores.clone().map(|z| (2.0 * mixing * z).exp()).collect(),
                    df,
                };
                for below in [0.005, 0.025, 0.3, 0.5, 0.9, 0.975] {
                    let x = mixture.standard_quantile(Probability::below(below)).unwrap();
                    let error = (mixture.tails(x).below - below)
                        / mixture.density(x)
                        / mixture.sd().unwrap();
                    assert!(error.abs() < 0.01, "{df} {mixing} {lean} {below}: {error}");
                }
            }
        }
    }
}
