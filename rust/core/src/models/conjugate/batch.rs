//! The posteriors of many groups at once, in passes that can use SIMD.

use super::{Conjugate, Parameters};
use crate::columns::table::{NULL, Sink, filler, is_null};
use crate::dist::{Describer, Distribution};
use crate::runtime::simd::convert;
use crate::stats::Totals;

/// How a batch gives each group's sum of squares.
#[derive(Clone, Copy)]
pub enum Spread<'a> {
    Unneeded,
    Squares(&'a [f64]),
    /// With divisor n.
    Variance(&'a [f64]),
    /// With divisor n - 1.
    Sd(&'a [f64]),
}

/// The aggregates and priors of up to [`Batch::ROWS`] groups. No slice is shorter than `n`.
pub struct Batch<'a> {
    pub n: &'a [f64],
    pub weight: &'a [f64],
    /// Totals if `is_total`, and otherwise means.
    pub centre: &'a [f64],
    pub is_total: bool,
    pub spread: Spread<'a>,
    /// In the order of [`Conjugate::prior`], and then zeros.
    pub prior: [&'a [f64]; 4],
}

/// One value for each group of a batch.
type Lane = [f64; Batch::ROWS];

impl Batch<'_> {
    /// Not a power of two, so that its columns fall in different cache sets.
    pub const ROWS: usize = 384;

    #[inline(always)]
    fn squares(&self) -> Lane {
        let mut squares = [0.0; Self::ROWS];
        match self.spread {
            Spread::Unneeded => {}
            Spread::Squares(all) => convert(all, &mut squares, |value| value),
            Spread::Variance(all) => {
                for ((out, variance), n) in squares.iter_mut().zip(all).zip(self.n) {
                    *out = variance * n;
                }
            }
            Spread::Sd(all) => {
                for ((out, &sd), &n) in squares.iter_mut().zip(all).zip(self.n) {
                    let known = if is_null(sd) { NULL } else { sd * sd * (n - 1.0) };
                    *out = if n > 1.0 { known } else { 0.0 };
                }
            }
        }
        squares
    }

    #[inline(always)]
    pub(super) fn describe<F: Conjugate + ?Sized>(
        &self,
        family: &F,
        describer: &mut Describer,
        sink: &mut Sink,
    ) {
        let (rows, squares) = (self.n.len().min(Self::ROWS), self.squares());
        let (weight, centre) = (&self.weight[..rows], &self.centre[..rows]);
        let prior = self.prior.map(|values| &values[..rows]);
        let [mut counts, mut fillers, mut lower, mut upper] = [[0.0; Self::ROWS]; 4];
        let mut updated = [[0.0; Self::ROWS]; 4];
        for row in 0..rows {
            let is_empty = (self.n[row] == 0.0) | is_null(self.n[row]) | is_null(centre[row]);
            let given = [self.n[row], weight[row], centre[row], squares[row]];
            let given @ [n, weight, centre, squares] = if is_empty { [0.0; 4] } else { given };
            let data = match self.is_total {
                true => Totals::from_total(n, weight, centre, squares),
                false => Totals::from_mean(n, weight, centre, squares),
            };
            let prior = [prior[0][row], prior[1][row], prior[2][row], prior[3][row]];
            let parameters = family.update(&prior, &data).unwrap_or([NULL; 4]);
            counts[row] = n;
            fillers[row] = filler(&given).or(filler(&prior)).or(filler(&parameters)).unwrap_or(0.0);
            for (lane, value) in updated.iter_mut().zip(parameters) {
                lane[row] = value;
            }
        }
        // Only the look-up of quantiles is scalar; the marginal's other parts are unused here.
        for row in 0..rows {
            if fillers[row] == 0.0 {
                let marginal = family.marginal(&parameters_at(&updated, row));
                [lower[row], upper[row]] = describer.standard_quantiles(&marginal);
            }
        }
        sink.push_all(
            rows,
            #[inline(always)]
            |row| {
                let parameters @ [a, b, c, d] = parameters_at(&updated, row);
                let marginal = family.marginal(&parameters);
                let (lower, upper) = (marginal.rescale(lower[row]), marginal.rescale(upper[row]));
                let [sd, lower, upper] = match family.is_degenerate(&parameters) {
                    true => [NULL; 3],
                    false => [marginal.sd(), lower, upper],
                };
                let mut out = [0.0, marginal.mean(), sd, lower, upper, a, b, c, d];
                if fillers[row] != 0.0 {
                    out = [fillers[row]; 9];
                }
                out[0] = counts[row];
                out
            },
        );
    }
}

#[inline(always)]
fn parameters_at(lanes: &[Lane; 4], row: usize) -> Parameters {
    [lanes[0][row], lanes[1][row], lanes[2][row], lanes[3][row]]
}
