//! The logit when only an intercept varies. A row's odds are then its own times its level's, so a
//! node costs it a multiplication and no exponential.

use super::kernels::{Given, Kernels};
use super::rows::Observation;
use super::{Eight, MAX_COLUMNS, Matrix, Vector, ZEROS};
use crate::models::glm::family::{Binomial, Logit};
use crate::numeric::elementary::{exp, ln, select};
use crate::numeric::lanes::LANES;
use crate::runtime::simd;

/// The log of a product that is well within the range of a float.
const LARGEST_LOG: f64 = 300.0;

/// The loops, which leave extreme odds to the general ones.
pub struct SharedLogit;

/// What does not depend on the effect.
pub struct Odds {
    /// The exponential of each row's fixed part.
    own: Vec<Eight>,
    /// The greatest of those parts.
    highest: Eight,
    successes: f64,
    /// The sum of the fixed parts over the successes.
    of_successes: Eight,
}

/// The odds at one value of the effect.
struct Shifted<'a> {
    odds: &'a Odds,
    /// What the effect adds to each linear predictor, and its exponential.
    shift: Eight,
    factor: Eight,
    /// So many rows have a finite product of one plus their odds.
    chunk: usize,
}

#[inline(always)]
fn shifted<'a>(given: &'a Given, effects: &Vector) -> Option<Shifted<'a>> {
    let odds = given.odds.as_ref()?;
    let shift = effects[0] * Eight::splat(given.rows.first()?.varying[0]);
    let (mut factor, mut most, mut is_moderate) = (shift, 1.0, true);
    for lane in 0..LANES {
        factor.0[lane] = exp(shift.0[lane]);
    }
    for lane in 0..LANES {
        let highest = odds.highest.0[lane] + shift.0[lane];
        most = select(highest > most, highest, most);
        is_moderate &= shift.0[lane].abs() < LARGEST_LOG;
    }
    let chunk = (LARGEST_LOG / most) as usize;
    (is_moderate && chunk > 0).then_some(Shifted { odds, shift, factor, chunk })
}

impl Shifted<'_> {
    /// The probabilities of a success and of a failure, for a row with these `own` odds.
    #[inline(always)]
    fn chances(&self, own: Eight) -> (Eight, Eight) {
        let odds = own * self.factor;
        let failure = Eight::ONE / (Eight::ONE + odds);
        (odds * failure, failure)
    }
}

#[inline(always)]
fn trials(row: &Observation) -> f64 {
    row.count * row.response.trials
}

#[inline(always)]
fn logs(mut values: Eight) -> Eight {
    for value in &mut values.0 {
        *value = ln(*value);
    }
    values
}

impl Kernels for SharedLogit {
    fn odds(&self, rows: &[Observation], fixed: &[Eight]) -> Option<Odds> {
        simd::dispatch(
            #[inline(always)]
            || {
                let mut own = fixed[..rows.len()].to_vec();
                let (mut highest, mut successes, mut of_successes) =
                    (*own.first()?, 0.0, Eight::ZERO);
                for (row, own) in rows.iter().zip(&mut own) {
                    successes += row.count * row.response.value;
                    of_successes.add_times(row.count * row.response.value, own);
                    for lane in 0..LANES {
                        highest.0[lane] =
                            select(own.0[lane] > highest.0[lane], own.0[lane], highest.0[lane]);
                        own.0[lane] = exp(own.0[lane]);
                    }
                }
                Some(Odds { own, highest, successes, of_successes })
            },
        )
    }

    fn total(&self, given: &Given, effects: &Vector) -> Eight {
        let found = simd::dispatch(
            #[inline(always)]
            || {
                let Shifted { odds, shift, factor, chunk } = shifted(given, effects)?;
                let mut sums = odds.of_successes + shift * Eight::splat(odds.successes);
                for (rows, own) in given.rows.chunks(chunk).zip(odds.own.chunks(chunk)) {
                    let mut products = Eight::ONE;
                    for (row, own) in rows.iter().zip(own) {
                        let mut term = Eight::ONE;
                        term.add_product(own, &factor);
                        if trials(row) == 1.0 {
                            products = products * term;
                        } else {
                            sums.add_times(-trials(row), &logs(term));
                        }
                    }
                    sums = sums - logs(products);
                }
                Some(sums * given.dispersions.inverses)
            },
        );
        found.unwrap_or_else(|| Binomial(Logit).total(given, effects))
    }

    fn expand(&self, given: &Given, effects: &Vector) -> (Vector, Matrix) {
        let found = simd::dispatch(
            #[inline(always)]
            || {
                let at = shifted(given, effects)?;
                let (mut slope, mut curvature) = (Eight::splat(at.odds.successes), Eight::ZERO);
                for (row, &own) in given.rows.iter().zip(&at.odds.own) {
                    let (success, failure) = at.chances(own);
                    slope.add_times(-trials(row), &success);
                    curvature.add_times(trials(row), &(success * failure));
                }
                let scale = Eight::splat(given.rows[0].varying[0]);
                let (mut gradient, mut information) = (ZEROS, [ZEROS; MAX_COLUMNS]);
                gradient[0] = slope * scale * given.dispersions.inverses;
                information[0][0] = curvature * scale * scale * given.dispersions.inverses;
                Some((gradient, information))
            },
        );
        found.unwrap_or_else(|| Binomial(Logit).expand(given, effects))
    }

    fn add_slopes(
        &self,
        given: &Given,
        effects: &Vector,
        share: &Eight,
        slopes: &mut [Eight],
    ) -> Vector {
        let found = simd::dispatch(
            #[inline(always)]
            || {
                let at = shifted(given, effects)?;
                let (mut total, weights) = (Eight::ZERO, *share * given.dispersions.inverses);
                for ((row, &own), sum) in given.rows.iter().zip(&at.odds.own).zip(&mut *slopes) {
                    let mut slope = Eight::splat(row.count * row.response.value);
                    slope.add_times(-trials(row), &at.chances(own).0);
                    sum.add_product(&weights, &slope);
                    total += slope;
                }
                Some([
                    total * weights * Eight::splat(given.rows[0].varying[0]),
                    Eight::ZERO,
                    Eight::ZERO,
                ])
            },
        );
        found.unwrap_or_else(|| Binomial(Logit).add_slopes(given, effects, share, slopes))
    }

    fn total_mean(&self, given: &Given, effects: &Vector) -> Eight {
        let found = simd::dispatch(
            #[inline(always)]
            || {
                let (at, mut sums) = (shifted(given, effects)?, Eight::ZERO);
                for (row, &own) in given.rows.iter().zip(&at.odds.own) {
                    sums.add_times(row.count, &at.chances(own).0);
                }
                Some(sums)
            },
        );
        found.unwrap_or_else(|| Binomial(Logit).total_mean(given, effects))
    }
}

#[cfg(test)]
mod tests {
    use super::super::kernels::Dispersions;
    use super::*;
    use crate::models::glm::family::response;

    #[test]
    fn the_loops_match_the_general_ones() {
        let row = |index: usize| Observation {
            response: response((index % 2) as f64, 1.0 + f64::from(index.is_multiple_of(7))),
            count: if index.is_multiple_of(11) { 2.5 } else { 1.0 },
            varying: [0.8, 0.0, 0.0],
        };
        let rows: Vec<_> = (0..900).map(row).collect();
        let part =
            |index: usize| Eight::from_fn(|lane| 3.0 * ((index * LANES + lane) as f64).sin());
        let fixed: Vec<_> = (0..rows.len()).map(part).collect();
        let dispersions =
            Dispersions { inverses: Eight::splat(0.5), logs: Eight::splat(2f64.ln()) };
        let given = Given::new(&SharedLogit, &rows, &fixed, &dispersions);
        for effect in [-900.0, -2.0, 0.3, 60.0, 900.0] {
            let effects = [Eight::splat(effect), Eight::ZERO, Eight::ZERO];
            let answers = |kernels: &dyn Kernels| {
                let mut slopes = vec![Eight::ZERO; rows.len()];
                let pull = kernels.add_slopes(&given, &effects, &Eight::splat(0.3), &mut slopes)[0];
                let (gradient, information) = kernels.expand(&given, &effects);
                let totals =
                    [kernels.total(&given, &effects), kernels.total_mean(&given, &effects)];
                [totals[0], totals[1], gradient[0], information[0][0], pull, slopes[77]]
            };
            for (ours, general) in answers(&SharedLogit).iter().zip(answers(&Binomial(Logit))) {
                assert!((ours.0[3] - general.0[3]).abs() <= 1e-10 * (1.0 + general.0[3].abs()));
            }
        }
    }
}
