//! The update where each group has its own noise: its rows are weighed by that, and then join the
//! prior's as if it were known.

use super::law::{Noise, OwnNoise};
use super::prior::Gaussian;
use super::solver::{Posterior, Update, solved};
use crate::models::GroupNoise;
use crate::numeric::{Real, rank, triangle};
use crate::posterior::Forms;
use crate::runtime::simd::unrolled;
use crate::stats::Group;

impl Update<'_> {
    /// `triangle` holds the group's statistics about their own origin.
    #[inline(never)]
    pub(super) fn with_group_noise<T: Real>(
        &mut self,
        group: Group,
        prior: &Gaussian,
        noise: GroupNoise,
        triangle: &mut [T],
        column: &mut [T],
    ) -> Posterior {
        let p = self.layout.terms;
        unrolled!(p in [1 2 3] => {
            let (triangle, column) = (&mut triangle[..triangle::size(p + 1)], &mut column[..=p]);
            self.weigh_and_solve(p, group, (prior, noise), triangle, column)
        })
    }

    #[inline(always)]
    fn weigh_and_solve<T: Real>(
        &mut self,
        p: usize,
        group: Group,
        (prior, noise): (&Gaussian, GroupNoise),
        triangle: &mut [T],
        column: &mut [T],
    ) -> Posterior {
        let m = p + 1;
        // Skew is corrected in the group's mean, which only a model with an intercept fits.
        let skew = if self.layout.intercept { noise.skew } else { 0.0 };
        let rank = rank::fold_collinear(m, triangle, &mut self.rounding[..m], column);
        let squares = triangle[triangle::size(m) - 1].high();
        let pooled = GroupNoise { skew, ..noise }.pooled(squares, group.n - rank as f64);
        let (stretch, unit) = (pooled.stretch(), noise.sigma * noise.sigma);
        let mean_variance = unit * pooled.mean_variance();

        // About zero, the first row holds the group's weight, and then the means of its columns.
        group.load(&self.zeros[..p], triangle);
        let weight = triangle[0].high();
        if skew != 0.0 && weight > 0.0 {
            let mean_of = |term: usize| if term == 0 { 1.0 } else { triangle[term].high() };
            let between = weight * stretch * prior.variance_of(p, mean_of);
            let prior_share = mean_variance / (mean_variance + between);
            triangle[p] =
                triangle[p] + T::from(prior_share * pooled.skew_correction(group.n, weight));
        }

        // A prior that is stretched is the same as rows that weigh more, and loadings that are longer.
        for row in 0..m {
            let variance = if row == 0 { mean_variance } else { unit * pooled.slope_variance() };
            let pivot = &mut triangle[triangle::diagonal(m, row)];
            *pivot = *pivot * T::from(stretch / variance);
        }
        self.add_prior(p, prior, triangle, column);
        if self.needs_forms {
            Forms::scale_loadings(p, &mut self.forms, stretch.sqrt());
        }

        // The posterior's generalised variance, as a share of the prior's.
        let pivots = (0..p).map(|row| triangle::diagonal(m, row));
        let left: f64 = pivots.map(|place| prior.rows[place] / triangle[place].high()).product();
        let (df, variance) = (pooled.df(1.0 - left), pooled.variance());
        solved(
            Noise::ByGroup(OwnNoise { df, variance, mean_variance }),
            variance.rate / variance.shape,
        )
    }
}
