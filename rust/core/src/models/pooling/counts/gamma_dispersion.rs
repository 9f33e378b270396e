//! A Gamma prior for rows that vary more than Poisson counts.

use super::moments::{Moments, RateVariance, STEPS};
use super::{GammaDispersion, Group, LearnedGamma, row_size};
use crate::Result;
use crate::dist::Gamma;
use crate::models::pooling::sums::sum_over;

/// Gives `poisson`, the prior for Poisson rows, unless the rows vary more than those.
pub(super) fn allow_for(groups: &[Group], poisson: Gamma) -> Result<LearnedGamma> {
    if !is_overdispersed(groups)? {
        return Ok(LearnedGamma { prior: poisson, overdispersion: None });
    }
    // In this unit of exposure the rates are near 1, so that their fourth powers stay in range.
    let unit = poisson.rate / poisson.shape;
    let rescaled: Vec<_> =
        groups.iter().map(|&own| Group { size: own.size / unit, ..own }).collect();

    let mut moments = Moments { mean: 1.0, error: 0.0, spread: 1.0 / poisson.shape };
    let mut excess = Excess { burst: 0.0, dispersion: 0.0 };
    for _ in 0..STEPS {
        let fitted = excess.refitted(&rescaled, moments)?;
        let mean = moments.mean;
        moments = moments.refined(&rescaled, |group| excess.rate_variance(group, mean))?;
        let multiple = excess.calibration(&rescaled, moments.mean, fitted)?;
        excess = Excess {
            burst: excess.burst.midpoint(multiple * fitted.burst),
            dispersion: excess.dispersion.midpoint(multiple * fitted.dispersion),
        };
    }

    let rate = moments.mean / (moments.spread + moments.error);
    let Excess { burst, dispersion } = excess;
    Ok(LearnedGamma {
        prior: Gamma { shape: rate * moments.mean, rate: rate * unit },
        overdispersion: Some(GammaDispersion { dispersion, burst, row_size: row_size(groups)? }),
    })
}

/// Pearson's test of whether a group's events fall on its rows in proportion to their exposure.
struct Pearson {
    /// χ² over its degrees of freedom, less 1.
    excess: f64,
    /// Twice the inverse of the variance of `excess` if rows are Poisson.
    precision: f64,
}

impl Pearson {
    /// `None` unless there are several rows and several events.
    fn of(group: &Group) -> Option<Self> {
        let df = group.rows - 1.0;
        (df > 0.0 && group.events > 1.0).then(|| Self {
            excess: group.scatter / (group.events * df) - 1.0,
            precision: df * group.events / (group.events - 1.0),
        })
    }
}

/// Whether the groups' χ² together exceed their degrees of freedom by over one standard error.
fn is_overdispersed(groups: &[Group]) -> Result<bool> {
    let [excess, variance] = sum_over(groups, |group| {
        let Some(own) = Pearson::of(group) else { return [0.0; 2] };
        let df = group.rows - 1.0;
        [df * own.excess, 2.0 * df * df / own.precision]
    })?;
    Ok(excess > variance.sqrt())
}

/// A row with mean μ has variance (1 + `burst`) μ + `dispersion` μ².
#[derive(Clone, Copy)]
struct Excess {
    burst: f64,
    dispersion: f64,
}

impl Excess {
    /// Of a group's observed rate, where the true rates have this `mean`.
    #[inline(always)]
    fn rate_variance(self, group: &Group, mean: f64) -> RateVariance {
        let from_rates = self.dispersion * group.lumpiness;
        RateVariance {
            gain: 1.0 + from_rates,
            chance: (1.0 + self.burst) * mean / group.size + from_rates * mean * mean,
        }
    }

    /// The variance over the mean, less 1, of a row with this `mean`.
    #[inline(always)]
    fn at(self, mean: f64) -> f64 {
        self.burst + self.dispersion * mean
    }

    /// The regression of each group's Pearson excess on what bursts and dispersion would give it.
    fn refitted(self, groups: &[Group], moments: Moments) -> Result<Self> {
        let Moments { mean, spread, .. } = moments;
        let [aa, ab, bb, ay, by] = sum_over(groups, |group| {
            let Some(own) = Pearson::of(group) else { return [0.0; 5] };
            let reliability = spread / self.rate_variance(group, mean).at(spread);
            let expected = group.size * (mean + reliability * (group.rate() - mean));
            let row_mean = expected * typical_share(group);
            // Given their total, few events can show only a part of the excess.
            let visible = (group.events - 1.0) / (expected + self.at(row_mean));
            let weight = own.precision / (1.0 + visible * self.at(row_mean)).powi(2);
            let (a, b, y) = (visible, visible * row_mean, own.excess);
            [a * a, a * b, b * b, a * y, b * y].map(|product| weight * product)
        })?;

        // Least squares on both, or on the better one if either coefficient would be negative.
        let determinant = aa * bb - ab * ab;
        let burst = (bb * ay - ab * by) / determinant;
        let dispersion = (aa * by - ab * ay) / determinant;
        if determinant > 1e-9 * aa * bb && burst > 0.0 && dispersion > 0.0 {
            return Ok(Self { burst, dispersion });
        }
        let burst = (ay / aa).max(0.0);
        let dispersion = (by / bb).max(0.0);
        if burst * ay > dispersion * by {
            Ok(Self { burst, dispersion: 0.0 })
        } else {
            Ok(Self { burst: 0.0, dispersion })
        }
    }

    /// The multiple of `fitted` that removes its bias, from an equation whose weights do not depend
    /// on the events. It is kept between a half and two.
    fn calibration(self, groups: &[Group], mean: f64, fitted: Self) -> Result<f64> {
        let [seen, expected] = sum_over(groups, |group| {
            if group.rows <= 1.0 {
                return [0.0; 2];
            }
            let rate = group.rate();
            let poisson_scatter = rate * (group.rows - 1.0);
            // Unbiased for the square of the true rate.
            let squared_rate = rate * (rate - (1.0 + self.burst) / group.size)
                / (1.0 + self.dispersion * group.lumpiness);
            let seen = group.scatter / group.size - poisson_scatter;
            let expected = fitted.burst * poisson_scatter
                + fitted.dispersion * squared_rate * group.size * (1.0 - group.lumpiness);

            let typical = fitted.at(mean * group.size * typical_share(group));
            let weight = typical / (1.0 + typical).powi(2);
            [weight * seen, weight * expected]
        })?;
        Ok(if expected > 0.0 { (seen / expected).clamp(0.5, 2.0) } else { 1.0 })
    }
}

/// The share of a group's exposure in its typical row. There must be several.
#[inline(always)]
fn typical_share(group: &Group) -> f64 {
    (1.0 - group.lumpiness) / (group.rows - 1.0)
}

#[cfg(test)]
mod tests {
    use crate::models::pooling::counts::examples::Rows;
    use crate::models::pooling::counts::{gamma, learn_gamma};
    use crate::models::pooling::wave;
    use crate::testing::assert_close;

    /// Events in clumps of `clump`, at rates whose logs differ between rows by up to `swing`.
    fn clumped(clump: f64, swing: f64, unit: f64) -> Rows {
        Rows::uneven(unit, |group, row, exposure| {
            let mean = exposure * (wave(group) + swing * wave(row + 500)).exp();
            clump * (mean / clump + 0.5 * wave(row + 900)).round()
        })
    }

    #[test]
    fn gives_the_priors_of_an_implementation_in_numpy_in_any_unit_of_exposure() {
        for unit in [1.0, 1e-100, 1e100] {
            for (rows, [shape, rate, burst, dispersion]) in [
                (clumped(3.0, 1.0, unit), [2.307466944, 1.576653255, 3.421696531, 0.18473786]),
                (clumped(6.0, 0.5, unit), [2.449206417, 1.936724574, 2.212763636, 0.0]),
            ] {
                let learned = learn_gamma(&rows.sums()).unwrap();
                let overdispersion = learned.overdispersion.unwrap();
                assert_close(learned.prior.shape, shape, 1e-6);
                assert_close(learned.prior.rate / unit, rate, 1e-6);
                assert_close(overdispersion.burst, burst, 1e-6);
                assert_close(overdispersion.dispersion, dispersion, 1e-6);
                assert_close(overdispersion.row_size / unit, 13.613272311, 1e-8);
            }
        }
    }

    #[test]
    fn rows_that_show_no_excess_keep_the_poisson_prior() {
        let single = Rows::of_totals(&[1.0, 30.0, 9.0], &[2.0; 3]);
        for rows in [clumped(1.0, 0.0, 1.0), single] {
            let learned = learn_gamma(&rows.sums()).unwrap();
            let poisson = gamma::learn(&rows.sums().usable().unwrap()).unwrap();
            assert_eq!(learned.overdispersion, None);
            assert_eq!((learned.prior.shape, learned.prior.rate), (poisson.shape, poisson.rate));
        }
    }

    #[test]
    fn three_groups_with_all_their_events_in_one_row_give_a_proper_prior() {
        let groups = [0.0, 5.0, 40.0].map(|events| [[events, 1.0], [0.0, 1.0], [0.0, 2.0]]);
        let learned = learn_gamma(&Rows::of_groups(groups).sums()).unwrap();
        let overdispersion = learned.overdispersion.unwrap();
        let excess = overdispersion.burst + overdispersion.dispersion;
        for value in [learned.prior.shape, learned.prior.rate, excess] {
            assert!(value > 0.0 && value.is_finite());
        }
    }
}
