//! A finite mixture of Normal distributions.

use super::{Distribution, Normal, Probability, Shapes, Tails};
use crate::numeric::roots::{Bracket, increasing_root};

/// One part of a mixture.
#[derive(Debug, Clone, Copy)]
pub struct Component {
    /// Its probability.
    pub weight: f64,
    /// Its distribution.
    pub normal: Normal,
}

/// A mixture whose moments are given, since a heavy tail may outrun the components.
#[derive(Debug, Clone, Copy)]
pub struct Mixture<'a> {
    /// Their weights sum to one.
    pub components: &'a [Component],
    /// As [`Distribution::mean`] gives it.
    pub mean: Option<f64>,
    /// As [`Distribution::sd`] gives it.
    pub sd: Option<f64>,
}

impl Distribution for Mixture<'_> {
    fn mean(&self) -> Option<f64> {
        self.mean
    }

    fn sd(&self) -> Option<f64> {
        self.sd
    }

    fn tails(&self, x: f64) -> Tails {
        self.components.iter().fold(Tails::new(0.0, 0.0), |sum, part| {
            let tails = part.normal.tails(x);
            Tails::new(sum.below + part.weight * tails.below, sum.above + part.weight * tails.above)
        })
    }

    fn density(&self, x: f64) -> f64 {
        self.components.iter().map(|part| part.weight * part.normal.density(x)).sum()
    }

    fn shapes(&self) -> Option<Shapes> {
        None
    }

    fn standard_quantile(&self, probability: Probability) -> Option<f64> {
        let main = self.components.iter().max_by(|a, b| a.weight.total_cmp(&b.weight))?;
        if main.normal.sd == 0.0 {
            return Some(main.normal.mean);
        }
        // Solving in asinh of the standard score keeps the steps few under heavy tails.
        let score = |x: f64| ((x - main.normal.mean) / main.normal.sd).asinh();
        let ends = self.components.iter().map(|part| part.normal.rescale(probability.deviate));
        let (low, high) =
            ends.fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)));
        let target = probability.tails;
        let excess = |u: f64| {
            let x = main.normal.rescale(u.sinh());
            let (tails, density) = (self.tails(x), self.density(x) * main.normal.sd * u.cosh());
            if target.below <= target.above {
                ((tails.below / target.below).ln(), density / tails.below)
            } else {
                ((target.above / tails.above).ln(), density / tails.above)
            }
        };
        let start = match (self.mean, self.sd) {
            (Some(mean), Some(sd)) if sd.is_finite() => score(mean + sd * probability.deviate),
            _ => probability.deviate.asinh(),
        };
        let bracket = Bracket { low: score(low), high: score(high) };
        increasing_root(excess, bracket, start, 1e-6).map(|u| main.normal.rescale(u.sinh()))
    }
}
