//! The mean and spread of weighted rows, kept up to date a row or a part at a time.

use bytemuck::{Pod, Zeroable};

/// The sums are centred (West 1979), and the mean has extra digits, so that neither a large offset
/// nor millions of small steps cost any.
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Moments {
    /// The number of observations.
    pub n: f64,
    /// The sum of their weights.
    pub weight: f64,
    /// Their weighted mean.
    pub mean: f64,
    /// What rounding has left out of `mean`.
    pub remainder: f64,
    /// The weighted sum of squares about the mean.
    pub squares: f64,
}

impl Moments {
    /// Those of `count` observations of `value`, each with this `weight`.
    #[inline(always)]
    pub fn of_row(value: f64, weight: f64, count: f64) -> Self {
        Self { n: count, weight: weight * count, mean: value, remainder: 0.0, squares: 0.0 }
    }

    /// Takes in the rows of `other`, which must have some.
    #[inline(always)]
    pub fn join(&mut self, other: Self) {
        // The step is taken from the heavier mean, since a light one may lie far from the result.
        let (heavy, light) =
            if other.weight > self.weight { (other, *self) } else { (*self, other) };
        let weight = heavy.weight + light.weight;
        let gap = (light.mean - heavy.mean) + (light.remainder - heavy.remainder);
        let shift = gap * (light.weight / weight);
        let step = heavy.remainder + shift;
        let mean = heavy.mean + step;
        *self = Self {
            n: heavy.n + light.n,
            weight,
            mean,
            remainder: step - (mean - heavy.mean),
            squares: heavy.squares + light.squares + heavy.weight * shift * gap,
        };
    }

    /// Makes every row count `share` times as much.
    #[inline(always)]
    pub fn discount(&mut self, share: f64) {
        self.n *= share;
        self.weight *= share;
        self.squares *= share;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    #[test]
    fn steps_below_the_last_digit_of_the_mean_add_up() {
        let mut moments = Moments::default();
        for row in 0..1_000_000 {
            moments.join(Moments::of_row(1e15 + f64::from(row / 500_000), 1.0, 1.0));
        }
        assert_eq!(moments.mean, 1e15 + 0.5);
        assert_close(moments.squares / moments.n, 0.25, 1e-10);
    }

    #[test]
    fn a_light_outlier_does_no_harm_wherever_it_comes() {
        for place in 0..3 {
            let mut rows = vec![Moments::of_row(0.1, 1.0, 1.0), Moments::of_row(0.3, 1.0, 1.0)];
            rows.insert(place, Moments::of_row(1e15, 1e-30, 1.0));
            let mut moments = Moments::default();
            rows.into_iter().for_each(|row| moments.join(row));
            assert_close(moments.mean, 0.2, 1e-14);
            assert_close(moments.squares, 1.02, 1e-14);
        }
    }
}
