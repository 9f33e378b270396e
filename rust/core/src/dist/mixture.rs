//! A finite mixture of Normal distributions.

use super::{Distribution, Normal, Probability, Tails};
use crate::columns::table::NULL;
use crate::numeric::roots::{Bracket, increasing_root};

#[derive(Debug, Clone, Copy)]
pub struct Component {
    pub weight: f64,
    pub normal: Normal,
}

/// The weights sum to one. The moments are given, since a heavy tail may outrun the components.
#[derive(Debug, Clone, Copy)]
pub struct Mixture<'a> {
    pub components: &'a [Component],
    pub mean: f64,
    pub sd: f64,
}

impl Distribution for Mixture<'_> {
    fn mean(&self) -> f64 {
        self.mean
    }

    fn sd(&self) -> f64 {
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

    fn shapes(&self) -> Option<[f64; 2]> {
        None
    }

    fn standard_quantile(&self, probability: Probability) -> f64 {
        let Some(main) = self.components.iter().max_by(|a, b| a.weight.total_cmp(&b.weight)) else {
            return f64::NAN;
        };
        if main.normal.sd == 0.0 {
            return main.normal.mean;
        }
        // Solving in asinh of the standard score keeps the steps few under heavy tails.
        let score = |x: f64| ((x - main.normal.mean) / main.normal.sd).asinh();
        let ends = self.components.iter().map(|part| part.normal.quantile(probability));
        let (low, high) =
            ends.fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)));
        let target = probability.tails;
        let excess = |u: f64| {
            let x = main.normal.rescale(u.sinh());
            let (tails, density) = (self.tails(x), self.density(x) * main.normal.sd * u.cosh());
            match target.below <= target.above {
                true => ((tails.below / target.below).ln(), density / tails.below),
                false => ((target.above / tails.above).ln(), density / tails.above),
            }
        };
        let start = match self.sd.is_finite() {
            true => score(self.mean + self.sd * probability.deviate),
            false => probability.deviate.asinh(),
        };
        let bracket = Bracket { low: score(low), high: score(high) };
        increasing_root(excess, bracket, start, 1e-6)
            .map_or(NULL, |u| main.normal.rescale(u.sinh()))
    }
}
