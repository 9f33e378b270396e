//! A distribution that is known by its first four moments.

use crate::dist::{Distribution, Probability, Shapes, Tabulated, Tails};
use crate::numeric::dot;
use crate::posterior::integration::{Batch, limits, worst};
use crate::runtime::simd;

const MIDDLE: usize = Tabulated::COUNT / 2;

/// The knot, counted from the middle, that is the upper end of the 95% interval.
const END: usize = 4;

/// For each of [`Tabulated::scores`] from the middle upwards, what the standardised quantile has
/// beyond that score, as a polynomial in skewness g and excess kurtosis k. The terms are g, k, g²,
/// gk, g³, k², g²k and g⁴. It is the series of Cornish and Fisher, refitted by least squares to the
/// marginals of 1,560 small logistic and Poisson regressions.
const SERIES: [[f64; 8]; MIDDLE + 1] = [
    [-0.1747, 0.0000, 0.0000, 0.0607, -0.0864, 0.0000, 0.0000, 0.0000],
    [-0.1306, -0.0655, 0.0705, 0.0382, -0.0534, 0.0240, -0.0492, 0.0183],
    [-0.0012, -0.0899, 0.0863, -0.0182, 0.0284, 0.0238, -0.0345, -0.0028],
    [0.2069, -0.0436, 0.0099, -0.0835, 0.1196, -0.0059, 0.0474, -0.0550],
    [0.4836, 0.0911, -0.1762, -0.1259, 0.1740, -0.0547, 0.1565, -0.1020],
    [0.8244, 0.3279, -0.4742, -0.1187, 0.1451, -0.1114, 0.2471, -0.1161],
    [1.2016, 0.6793, -0.9289, -0.0327, 0.0254, -0.1688, 0.3073, -0.0466],
    [1.6425, 1.0901, -1.3984, 0.0989, -0.2240, -0.0670, -0.1240, 0.2945],
];

/// The moments of a distribution that is not far from Normal.
#[derive(Debug, Clone, Copy, Default)]
pub struct Shape {
    /// Its mean.
    pub mean: f64,
    /// Its standard deviation.
    pub sd: f64,
    /// Its skewness.
    pub skew: f64,
    /// Its kurtosis, less the Normal's 3.
    pub kurtosis: f64,
}

impl Shape {
    /// From the means of the first four powers of (x - `origin`) / `unit`.
    #[inline]
    pub fn of_powers(origin: f64, unit: f64, [first, second, third, fourth]: [f64; 4]) -> Self {
        let square = first * first;
        let variance = second - square;
        let third_central = third - first * (3.0 * second - 2.0 * square);
        let fourth_central = fourth - 4.0 * first * third + square * (6.0 * second - 3.0 * square);
        Self {
            mean: origin + unit * first,
            sd: unit * variance.sqrt(),
            skew: third_central / (variance * variance.sqrt()),
            kurtosis: fourth_central / (variance * variance) - 3.0,
        }
    }

    /// That of `values`, under `weights` that sum to one.
    pub fn of(values: &[Batch], weights: &[Batch]) -> Self {
        simd::dispatch(
            #[inline(always)]
            || {
                let mean = Batch::dot(values, weights).folded();
                let mut sums = [Batch::ZERO; 3];
                for (&values, &weights) in values.iter().zip(weights) {
                    let gaps = values - Batch::splat(mean);
                    let squares = weights * gaps * gaps;
                    sums[0] += squares;
                    sums[1].add_product(&squares, &gaps);
                    sums[2].add_product(&squares, &(gaps * gaps));
                }
                Self::of_powers(
                    mean,
                    1.0,
                    [0.0, sums[0].folded(), sums[1].folded(), sums[2].folded()],
                )
            },
        )
    }

    /// That of a mixture of Normals, each a weight, a mean and an sd, with `skew` added.
    pub fn of_mixture(parts: &[(f64, f64, f64)], skew: f64) -> Self {
        let (_, origin, unit) = parts[0];
        let mut powers = [0.0; 4];
        for &(weight, mean, sd) in parts {
            let (gap, variance) = ((mean - origin) / unit, (sd / unit).powi(2));
            powers[0] += weight * gap;
            powers[1] += weight * (gap * gap + variance);
            powers[2] += weight * gap * (gap * gap + 3.0 * variance);
            powers[3] += weight * (gap.powi(4) + variance * (6.0 * gap * gap + 3.0 * variance));
        }
        let mixed = Self::of_powers(origin, unit, powers);
        // The densities here that are skewed have about this much kurtosis for it.
        Self { skew: mixed.skew + skew, kurtosis: mixed.kurtosis + 2.0 * skew * skew, ..mixed }
    }

    /// Whether it is among the shapes to which [`SERIES`] was fitted.
    #[inline]
    pub fn is_mild(&self) -> bool {
        let square = self.skew * self.skew;
        square <= 1.7 && (0.8 * square - 0.12..=1.1 + 1.2 * square).contains(&self.kurtosis)
    }

    /// The largest difference from `other` in the mean, the sd and the ends of the 95% interval, as
    /// a share of its limit.
    #[inline]
    pub fn gap(&self, other: &Self) -> f64 {
        let end = |side: f64| (self.at_knot(END, side) - other.at_knot(END, side)) / limits::END;
        let gaps = [
            (self.mean - other.mean) / limits::MEAN,
            (self.sd - other.sd) / limits::SD,
            end(-1.0),
            end(1.0),
        ];
        worst(gaps.map(|gap| gap.abs() / self.sd))
    }

    /// The quantile so many knots `away` from the middle, on a `side` of -1 or 1.
    #[inline]
    fn at_knot(&self, away: usize, side: f64) -> f64 {
        let (g, k) = (side * self.skew, self.kurtosis);
        let terms = [g, k, g * g, g * k, g * g * g, k * k, g * g * k, g * g * g * g];
        self.mean
            + side * self.sd * (Tabulated::scores()[MIDDLE + away] + dot(&SERIES[away], &terms))
    }

    /// Its quantiles at [`Tabulated::scores`].
    pub fn quantiles(&self) -> [f64; Tabulated::COUNT] {
        let mut quantiles = [self.at_knot(0, 1.0); Tabulated::COUNT];
        for away in 1..=MIDDLE {
            // Far into a short tail the polynomials could cross.
            let least = 0.03 * self.sd;
            quantiles[MIDDLE + away] =
                self.at_knot(away, 1.0).max(quantiles[MIDDLE + away - 1] + least);
            quantiles[MIDDLE - away] =
                self.at_knot(away, -1.0).min(quantiles[MIDDLE - away + 1] - least);
        }
        quantiles
    }

    /// The distribution, unless it has no width.
    pub fn tabulated(&self) -> Option<Tabulated> {
        Tabulated::new(self.quantiles(), Some(self.mean), Some(self.sd))
    }
}

/// The same as [`Shape::tabulated`], but quicker for the ends of the 95% interval.
impl Distribution for Shape {
    fn mean(&self) -> Option<f64> {
        Some(self.mean)
    }

    fn sd(&self) -> Option<f64> {
        Some(self.sd)
    }

    fn tails(&self, x: f64) -> Tails {
        self.tabulated().map_or(Tails::NAN, |own| own.tails(x))
    }

    fn density(&self, x: f64) -> f64 {
        self.tabulated().map_or(f64::NAN, |own| own.density(x))
    }

    fn shapes(&self) -> Option<Shapes> {
        None
    }

    fn standard_quantile(&self, probability: Probability) -> Option<f64> {
        let scores = Tabulated::scores();
        let is_at =
            |&away: &usize| (probability.deviate.abs() - scores[MIDDLE + away]).abs() < 1e-9;
        match (0..=END).rev().find(is_at) {
            Some(away) => Some(self.at_knot(away, probability.deviate.signum())),
            None => self.tabulated()?.quantile(probability),
        }
    }
}
