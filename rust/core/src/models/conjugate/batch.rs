//! The posteriors of many groups at once, in passes that can use SIMD.

use std::array;

use super::normal::next_of_ratio;
use super::{Aggregates, Centre, Conjugate, Predictive, Spread};
use crate::columns::{Missing, Nullable, Sink};
use crate::dist::{Distribution, Parameters, QuantileCache};
use crate::posterior::OneParameter;
use crate::runtime::simd;
use crate::stats::Totals;

/// The most parameters that a prior and a likelihood have between them.
const MAX_PARAMETERS: usize = 6;

/// The most that a posterior has.
const MAX_POSTERIOR: usize = 4;

/// One value for each group of a batch.
type Lane<T> = [T; Batch::ROWS];

/// The aggregates and parameters of up to [`Batch::ROWS`] groups.
pub struct Batch<'a> {
    pub rows: usize,
    pub aggregates: Aggregates,
    /// What `aggregates` refers to.
    pub columns: &'a [&'a [Nullable]],
    /// Those of the prior, and then those of the likelihood.
    pub parameters: &'a [&'a [Nullable]],
}

/// What one group's posterior follows from.
struct Case<P, L> {
    prior: P,
    likelihood: L,
    data: Totals,
    n: Nullable,
    /// What every answer must be, if a statistic or a parameter is null or not finite.
    missing: Option<Missing>,
}

/// The posteriors of a batch.
struct Updated {
    n: Lane<Nullable>,
    /// Zero for a group that has a posterior, and otherwise what stands in its place.
    stand_ins: Lane<Nullable>,
    parameters: [Lane<f64>; MAX_POSTERIOR],
}

impl Batch<'_> {
    /// Not a power of two, so that its columns fall in different cache sets.
    pub const ROWS: usize = 384;

    /// Pushes a row for each group: n, the summary, and the posterior's parameters.
    pub fn describe<P: Conjugate<L>, L: Parameters>(
        &self,
        cache: &mut QuantileCache,
        sink: &mut Sink,
    ) {
        simd::dispatch(
            #[inline(always)]
            || {
                let rows = self.rows.min(Self::ROWS);
                let mut updated = Updated::new();
                self.update::<P, L>(rows, &mut updated);
                updated.describe::<P::Posterior>(rows, cache, sink);
            },
        );
    }

    /// Writes how surprising each of `responses` is as the next row of its group, given its size.
    pub fn surprises<P: Conjugate<L>, L: Parameters>(
        &self,
        responses: &[f64],
        sizes: &[f64],
        out: &mut [Nullable],
    ) {
        let is_ratio = matches!(self.aggregates.spread, Spread::Ratio(_));
        self.for_each_case::<P, L>(self.rows.min(Self::ROWS), |row, case| {
            let Case { prior, likelihood, data, missing, .. } = case;
            let (response, size) = (responses[row], sizes[row]);
            let surprise = |law: Predictive| law.surprise(response);
            out[row] = match missing {
                _ if !(response.is_finite() && size.is_finite()) => Missing::NaN.into(),
                Some(missing) => missing.into(),
                None if is_ratio => next_of_ratio(&data, size).map(surprise).into(),
                None if size == 0.0 => surprise(Predictive::Zero).into(),
                None => prior.predict(likelihood, &data, size).map(surprise).into(),
            };
        });
    }

    #[inline(always)]
    fn update<P: Conjugate<L>, L: Parameters>(&self, rows: usize, out: &mut Updated) {
        let zero = Nullable::default();
        self.for_each_case::<P, L>(
            rows,
            #[inline(always)]
            |row, case| {
                let posterior = case.prior.update(case.likelihood, &case.data);
                let mut results = [zero; MAX_POSTERIOR];
                for (place, result) in results.iter_mut().enumerate() {
                    *result = posterior.map(|own| own.get(place)).into();
                    out.parameters[place][row] = posterior.map_or(0.0, |own| own.get(place));
                }
                out.n[row] = case.n;
                out.stand_ins[row] =
                    case.missing.or(Missing::among(&results)).map_or(zero, Nullable::from);
            },
        );
    }

    #[inline(always)]
    fn for_each_case<P: Conjugate<L>, L: Parameters>(
        &self,
        rows: usize,
        mut visit: impl FnMut(usize, Case<P, L>),
    ) {
        let count = const {
            assert!(P::ALL.len() + L::ALL.len() <= MAX_PARAMETERS);
            assert!(P::Posterior::ALL.len() <= MAX_POSTERIOR);
            P::ALL.len() + L::ALL.len()
        };
        let zero = Nullable::default();
        let mut squares = [zero; Self::ROWS];
        self.aggregates.squares(self.columns, self.parameters, &mut squares[..rows]);
        let Aggregates { n, weight, centre, .. } = self.aggregates;
        let is_total = matches!(centre, Centre::Total(_));
        let (Centre::Total(centre) | Centre::Mean(centre)) = centre;
        let column = |place: usize| &self.columns[place][..rows];
        let (n, weight, centre) = (column(n), column(weight), column(centre));
        let lanes: [_; MAX_PARAMETERS] =
            array::from_fn(|place| if place < count { &self.parameters[place][..rows] } else { n });
        for row in 0..rows {
            let is_empty = (n[row].or_nan() == 0.0) | n[row].is_null() | centre[row].is_null();
            let given = [n[row], weight[row], centre[row], squares[row]];
            let given = if is_empty { [zero; 4] } else { given };
            let known = Nullable::unchecked(&given);
            let data = if is_total {
                Totals::from_total(known[0], known[1], known[2], known[3])
            } else {
                Totals::from_mean(known[0], known[1], known[2], known[3])
            };
            let mut parameters = [zero; MAX_PARAMETERS];
            for place in 0..count {
                parameters[place] = lanes[place][row];
            }
            let values = Nullable::unchecked(&parameters);
            let case = Case {
                prior: P::from_fn(|place| values[place]),
                likelihood: L::from_fn(|place| values[P::ALL.len() + place]),
                data,
                n: given[0],
                missing: Missing::among(&given).or(Missing::among(&parameters)),
            };
            visit(row, case);
        }
    }
}

impl Updated {
    #[inline(always)]
    fn new() -> Self {
        let zeros = [Nullable::default(); Batch::ROWS];
        Self { n: zeros, stand_ins: zeros, parameters: [[0.0; Batch::ROWS]; MAX_POSTERIOR] }
    }

    #[inline(always)]
    fn posterior<P: OneParameter>(&self, row: usize) -> P {
        P::from_fn(|place| self.parameters[place][row])
    }

    #[inline(always)]
    fn describe<P: OneParameter>(&self, rows: usize, cache: &mut QuantileCache, sink: &mut Sink) {
        // Only this look-up of the quantiles is scalar.
        let [mut lower, mut upper] = [[Nullable::default(); Batch::ROWS]; 2];
        for row in (0..rows).filter(|&row| self.stand_ins[row].is_finite()) {
            [lower[row], upper[row]] =
                cache.standard_quantiles(&self.posterior::<P>(row).marginal());
        }
        sink.push_all(
            rows,
            #[inline(always)]
            |row| {
                let posterior = self.posterior::<P>(row);
                let marginal = posterior.marginal();
                let rescaled = |end: Nullable| end.map(|standard| marginal.rescale(standard));
                let mut out = [Nullable::NULL; 5 + MAX_POSTERIOR];
                out[1] = marginal.mean().into();
                if !posterior.is_degenerate() {
                    out[2] = marginal.sd().into();
                    out[3] = rescaled(lower[row]);
                    out[4] = rescaled(upper[row]);
                }
                for place in 0..MAX_POSTERIOR {
                    out[5 + place] = posterior.get(place).into();
                }
                if !self.stand_ins[row].is_finite() {
                    out = [self.stand_ins[row]; 5 + MAX_POSTERIOR];
                }
                out[0] = self.n[row];
                out
            },
        );
    }
}
