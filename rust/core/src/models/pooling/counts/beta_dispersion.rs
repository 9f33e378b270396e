//! A Beta prior for rows whose trials are correlated.

use super::moments::{Moments, RateVariance, STEPS};
use super::{BetaDispersion, Group, LearnedBeta, row_size};
use crate::Result;
use crate::dist::Beta;
use crate::models::pooling::sums::sum_over;

/// Gives `binomial`, the prior for binomial rows, unless the rows vary more than those.
pub(super) fn allow_for(groups: &[Group], binomial: Beta) -> Result<LearnedBeta> {
    let Some(correlation) = row_correlation(groups)? else {
        return Ok(LearnedBeta { prior: binomial, overdispersion: None });
    };
    let concentration = binomial.alpha + binomial.beta;
    let mean = binomial.alpha / concentration;
    let spread = trial_variance(mean) / (concentration + 1.0);
    let mut moments = Moments { mean, error: 0.0, spread };
    for _ in 0..STEPS {
        let of_one_trial = trial_variance(moments.mean);
        moments = moments.refined(groups, |group| {
            let inflation = 1.0 + correlation * (group.lumpiness * group.size - 1.0).max(0.0);
            let share = (inflation / group.size).min(1.0);
            RateVariance { gain: 1.0 - share, chance: of_one_trial * share }
        })?;
        moments.spread = moments.spread.min(0.9 * trial_variance(moments.mean));
    }

    // A Beta's variance is below that of one trial.
    let Moments { mean, error, spread } = moments;
    let concentration = 1.0 / ((spread + error) / trial_variance(mean)).min(0.95) - 1.0;
    Ok(LearnedBeta {
        prior: Beta { alpha: concentration * mean, beta: concentration * (1.0 - mean) },
        overdispersion: Some(BetaDispersion {
            dispersion: correlation,
            row_size: row_size(groups)?,
        }),
    })
}

fn trial_variance(chance: f64) -> f64 {
    chance * (1.0 - chance)
}

/// One group's analysis of variance of its trials, by row.
struct Components {
    /// The variance between the trials of a row.
    within: f64,
    /// The variance between the rows' true chances.
    between: f64,
    /// The variance that `within` adds to a row's rate, per unit.
    noise: f64,
    /// The degrees of freedom between rows, discounted where few trials share a row.
    df: f64,
    /// The sampling variance of `between` if rows are binomial.
    chance: f64,
}

impl Components {
    /// `None` unless there are several rows, and some row has several trials.
    fn of(group: &Group) -> Option<Self> {
        let Group { rows, events, size, lumpiness, scatter } = *group;
        let reach = size * (1.0 - lumpiness);
        if rows <= 1.0 || size <= rows || reach <= 0.0 {
            return None;
        }
        let squares_between = scatter / size;
        let within = (events * (1.0 - group.rate()) - squares_between) / (size - rows);
        let noise = (rows - 1.0) / reach;
        Some(Self {
            within,
            between: squares_between / reach - noise * within,
            noise,
            df: (rows - 1.0) * (1.0 - rows / size),
            chance: 2.0 * within * within * noise / reach * (size - 1.0) / (size - rows),
        })
    }
}

/// The correlation between two trials of one row, if it is over one standard error.
fn row_correlation(groups: &[Group]) -> Result<Option<f64>> {
    const REWEIGHTINGS: usize = 3;
    let is_mixed = |group: &Group| 0.0 < group.events && group.events < group.size;
    let telling = groups.iter().filter(|group| is_mixed(group)).find_map(Components::of);
    if telling.is_none() {
        return Ok(None);
    }

    let mut correlation = 0.0;
    let mut stands_out = false;
    for _ in 0..REWEIGHTINGS {
        let [between, within, chance] = sum_over(groups, |group| {
            let Some(own) = Components::of(group) else { return [0.0; 3] };
            let weight = own.df / (own.noise + correlation).powi(2);
            [weight * own.between, weight * own.within, weight * weight * own.chance]
        })?;
        correlation = (between / (between + within)).clamp(0.0, 1.0);
        stands_out = between > chance.sqrt();
    }
    Ok(stands_out.then_some(correlation))
}

#[cfg(test)]
mod tests {
    use crate::models::pooling::counts::examples::Rows;
    use crate::models::pooling::counts::{beta, learn_beta};
    use crate::models::pooling::wave;
    use crate::testing::assert_close;

    #[test]
    fn gives_the_prior_of_an_implementation_in_numpy() {
        let rows = Rows::uneven(1.0, |group, row, trials| {
            (trials * (0.45 + 0.15 * wave(group) + 0.3 * wave(row + 500))).round()
        });
        let learned = learn_beta(&rows.sums()).unwrap();
        let overdispersion = learned.overdispersion.unwrap();
        assert_close(learned.prior.alpha, 13.279494, 1e-5);
        assert_close(learned.prior.beta, 16.579183, 1e-5);
        assert_close(overdispersion.dispersion, 0.110262932, 1e-8);
        assert_close(overdispersion.row_size, 13.613272311, 1e-8);
    }

    #[test]
    fn rows_that_show_no_excess_keep_the_binomial_prior() {
        let even =
            Rows::uneven(1.0, |group, _, trials| (trials * (0.5 + 0.3 * wave(group))).round());
        let bernoulli =
            Rows::of_groups((0..9).map(|k| (0..9).map(move |i| [f64::from(i < k), 1.0])));
        let single = Rows::of_totals(&[1.0, 30.0, 9.0], &[40.0; 3]);
        for rows in [even, bernoulli, single] {
            let learned = learn_beta(&rows.sums()).unwrap();
            let binomial = beta::learn(&rows.sums().usable().unwrap()).unwrap();
            assert_eq!(learned.overdispersion, None);
            assert_eq!((learned.prior.alpha, learned.prior.beta), (binomial.alpha, binomial.beta));
        }
    }

    #[test]
    fn rows_that_are_all_or_nothing_have_a_correlation_of_one() {
        let rows = Rows::uneven(1.0, |_, row, trials| if wave(row) > 0.0 { trials } else { 0.0 });
        let learned = learn_beta(&rows.sums()).unwrap();
        assert_close(learned.overdispersion.unwrap().dispersion, 1.0, 1e-12);
        assert!(learned.prior.alpha > 0.0 && learned.prior.beta > 0.0);
    }
}
