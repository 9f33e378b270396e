//! A distribution that is known by its first four moments.

use crate::dist::Tabulated;

/// The moments of a distribution that is not far from Normal.
#[derive(Debug, Clone, Copy)]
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
    /// That of a mixture of Normals, each a weight, a mean and an sd, with `skew` added.
    pub fn of_mixture(parts: &[(f64, f64, f64)], skew: f64) -> Self {
        let mean: f64 = parts.iter().map(|(weight, mean, _)| weight * mean).sum();
        let unit = parts.iter().map(|own| own.2).fold(f64::MIN_POSITIVE, f64::max);
        let mut sums = [0.0; 3];
        for &(weight, own_mean, sd) in parts {
            let (gap, variance) = ((own_mean - mean) / unit, (sd / unit).powi(2));
            sums[0] += weight * (gap * gap + variance);
            sums[1] += weight * gap * (gap * gap + 3.0 * variance);
            sums[2] += weight * (gap.powi(4) + variance * (6.0 * gap * gap + 3.0 * variance));
        }
        let [second, third, fourth] = sums;
        let skew = skew + third / (second * second.sqrt());
        // The densities here that are skewed have about this much kurtosis for it.
        let kurtosis = fourth / (second * second) - 3.0 + 2.0 * skew * skew;
        Self { mean, sd: unit * second.sqrt(), skew, kurtosis }
    }

    /// The quantile at a Normal score `z`, by the series of Cornish and Fisher.
    #[inline]
    fn at_score(&self, z: f64) -> f64 {
        let Self { mean, sd, skew, kurtosis } = *self;
        let bend = skew * (z * z - 1.0) / 6.0;
        let stretch =
            kurtosis * z * (z * z - 3.0) / 24.0 - skew * skew * z * (2.0 * z * z - 5.0) / 36.0;
        mean + sd * (z + bend + stretch)
    }

    /// Its quantiles at [`Tabulated::scores`].
    pub fn quantiles(&self) -> [f64; Tabulated::COUNT] {
        Tabulated::scores().map(|score| self.at_score(score))
    }
}
