//! A likelihood's formulas as sums over the rows of one level, given its effects.

use super::odds::{Odds, SharedLogit};
use super::rows::Observation;
use super::{Eight, MAX_COLUMNS, Matrix, Vector, ZEROS};
use crate::design::Layout;
use crate::models::glm::family::{
    Binomial, CLogLog, Dispersion, Gamma, Kind, Likelihood, Logit, NegativeBinomial, Poisson,
    Probit,
};
use crate::numeric::elementary::ln;
use crate::numeric::lanes::LANES;
use crate::runtime::simd;

/// So many factors from 1 to 2 have a finite product.
const FACTORS: usize = 1000;

/// φ for each set of parameters.
#[derive(Clone, Copy)]
pub struct Dispersions {
    /// 1 / φ.
    pub inverses: Eight,
    /// ln φ.
    pub logs: Eight,
}

impl Dispersions {
    #[inline(always)]
    fn at(&self, lane: usize) -> Dispersion {
        Dispersion { inverse: self.inverses.0[lane], log: self.logs.0[lane] }
    }

    /// What the kernel and its derivatives are multiplied by.
    #[inline(always)]
    fn weights<L: Likelihood>(&self) -> Eight {
        if L::IS_SCALED { self.inverses } else { Eight::ONE }
    }
}

/// Rows, with all that their likelihood depends on but the effects.
pub struct Given<'a> {
    pub rows: &'a [Observation],
    /// The fixed part of each row's linear predictor.
    pub fixed: &'a [Eight],
    pub dispersions: &'a Dispersions,
    pub odds: Option<Odds>,
}

impl<'a> Given<'a> {
    pub fn new(
        kernels: &dyn Kernels,
        rows: &'a [Observation],
        fixed: &'a [Eight],
        dispersions: &'a Dispersions,
    ) -> Self {
        Self { rows, fixed, dispersions, odds: kernels.odds(rows, fixed) }
    }
}

#[inline(always)]
fn predictors(row: &Observation, fixed: &Eight, effects: &Vector) -> Eight {
    let mut etas = *fixed;
    for (&value, effect) in row.varying.iter().zip(effects) {
        etas.add_times(value, effect);
    }
    etas
}

/// The loops of a [`Likelihood`]. Effects are those of the standardised columns.
pub trait Kernels: Sync {
    /// What they work out once for all values of the effects, if anything.
    fn odds(&self, _rows: &[Observation], _fixed: &[Eight]) -> Option<Odds> {
        None
    }

    /// The sum of the rows' kernels.
    fn total(&self, given: &Given, effects: &Vector) -> Eight;

    /// Its gradient by the effects, and the lower half of minus its Hessian.
    fn expand(&self, given: &Given, effects: &Vector) -> (Vector, Matrix);

    /// Adds `share` of each row's derivative by η to `slopes`, and gives that share of the gradient.
    fn add_slopes(
        &self,
        given: &Given,
        effects: &Vector,
        share: &Eight,
        slopes: &mut [Eight],
    ) -> Vector;

    /// The sum of the rows' mean responses, each times its count.
    fn total_mean(&self, given: &Given, effects: &Vector) -> Eight;
}

/// Those of a family, with these `varying` terms.
pub fn of(kind: Kind, varying: &[Layout]) -> &'static dyn Kernels {
    match kind {
        Kind::Logit if varying == [Layout { terms: 1, intercept: true }] => &SharedLogit,
        Kind::Logit => &Binomial(Logit),
        Kind::Probit => &Binomial(Probit),
        Kind::CLogLog => &Binomial(CLogLog),
        Kind::Poisson => &Poisson,
        Kind::Gamma => &Gamma,
        Kind::NegativeBinomial => &NegativeBinomial,
    }
}

impl<L: Likelihood> Kernels for L {
    fn total(&self, given: &Given, effects: &Vector) -> Eight {
        simd::dispatch(
            #[inline(always)]
            || {
                let mut sums = Eight::ZERO;
                for (rows, fixed) in given.rows.chunks(FACTORS).zip(given.fixed.chunks(FACTORS)) {
                    let mut products = Eight::ONE;
                    for (row, fixed) in rows.iter().zip(fixed) {
                        let (etas, y) = (predictors(row, fixed, effects), row.response);
                        if L::IS_FACTORED && row.count == 1.0 && y.trials == 1.0 {
                            for lane in 0..LANES {
                                let (term, factor) = L::factored(etas.0[lane], y);
                                sums.0[lane] += term;
                                products.0[lane] *= factor;
                            }
                        } else {
                            for lane in 0..LANES {
                                let kernel = L::kernel(etas.0[lane], y, given.dispersions.at(lane));
                                sums.0[lane] = row.count.mul_add(kernel, sums.0[lane]);
                            }
                        }
                    }
                    if L::IS_FACTORED {
                        for lane in 0..LANES {
                            sums.0[lane] -= ln(products.0[lane]);
                        }
                    }
                }
                sums * given.dispersions.weights::<L>()
            },
        )
    }

    fn expand(&self, given: &Given, effects: &Vector) -> (Vector, Matrix) {
        simd::dispatch(
            #[inline(always)]
            || {
                let (mut gradient, mut information) = (ZEROS, [ZEROS; MAX_COLUMNS]);
                let weights = given.dispersions.weights::<L>();
                for (row, fixed) in given.rows.iter().zip(given.fixed) {
                    let etas = predictors(row, fixed, effects);
                    let [mut slopes, mut curvatures] = [Eight::ZERO; 2];
                    for lane in 0..LANES {
                        let [slope, second, ..] =
                            L::derivatives(etas.0[lane], row.response, given.dispersions.at(lane));
                        slopes.0[lane] = weights.0[lane] * slope;
                        curvatures.0[lane] = weights.0[lane] * second;
                    }
                    for i in 0..MAX_COLUMNS {
                        let value = row.count * row.varying[i];
                        gradient[i].add_times(value, &slopes);
                        for (sum, other) in information[i][..=i].iter_mut().zip(&row.varying) {
                            sum.add_times(-value * other, &curvatures);
                        }
                    }
                }
                (gradient, information)
            },
        )
    }

    fn add_slopes(
        &self,
        given: &Given,
        effects: &Vector,
        share: &Eight,
        slopes: &mut [Eight],
    ) -> Vector {
        simd::dispatch(
            #[inline(always)]
            || {
                let (mut gradient, weights) = (ZEROS, *share * given.dispersions.weights::<L>());
                for ((row, fixed), sum) in given.rows.iter().zip(given.fixed).zip(slopes) {
                    let mut own = predictors(row, fixed, effects);
                    for lane in 0..LANES {
                        let [slope, ..] =
                            L::derivatives(own.0[lane], row.response, given.dispersions.at(lane));
                        own.0[lane] = row.count * weights.0[lane] * slope;
                    }
                    *sum += own;
                    for (sum, &value) in gradient.iter_mut().zip(&row.varying) {
                        sum.add_times(value, &own);
                    }
                }
                gradient
            },
        )
    }

    fn total_mean(&self, given: &Given, effects: &Vector) -> Eight {
        simd::dispatch(
            #[inline(always)]
            || {
                let mut sums = Eight::ZERO;
                for (row, fixed) in given.rows.iter().zip(given.fixed) {
                    let etas = predictors(row, fixed, effects);
                    for lane in 0..LANES {
                        sums.0[lane] = row.count.mul_add(L::mean(etas.0[lane]), sums.0[lane]);
                    }
                }
                sums
            },
        )
    }
}
