//! A distribution of any shape, known by its quantiles at fixed Normal scores.
//!
//! The value is taken to be a smooth increasing function of a standard Normal score: a cubic spline
//! through the quantiles, which goes on straight beyond them. That is exact for a Normal.

use std::array::from_fn;
use std::sync::LazyLock;

use super::{Distribution, Normal, Probability, Shapes, Tails};
use crate::numeric::roots::{Bracket, increasing_root};
use crate::runtime::random::Rng;

const COUNT: usize = 15;
const MIDDLE: usize = COUNT / 2;
const LAST: usize = COUNT - 1;

/// The gap between scores. Four of them reach the ends of the 95% interval.
const STEP: f64 = 1.959_963_984_540_054 / 4.0;

/// The distribution with these quantiles at [`Tabulated::probabilities`].
#[derive(Debug, Clone)]
pub struct Tabulated {
    median: f64,
    /// Each quantile less the median.
    offsets: [f64; COUNT],
    /// The spline's slope at each, for a step of one.
    slopes: [f64; COUNT],
    mean: Option<f64>,
    sd: Option<f64>,
}

impl Tabulated {
    /// The number of quantiles.
    pub const COUNT: usize = COUNT;

    /// The Normal scores of the quantiles: from -3.43 to 3.43, in equal steps.
    pub fn scores() -> [f64; COUNT] {
        from_fn(|knot| (knot as f64 - MIDDLE as f64) * STEP)
    }

    /// The probability below each quantile.
    pub fn probabilities() -> &'static [Probability; COUNT] {
        static ALL: LazyLock<[Probability; COUNT]> =
            LazyLock::new(|| Tabulated::scores().map(Probability::of_deviate));
        &ALL
    }

    /// The quantiles that stand for `distribution`, unless the search for one fails.
    pub fn quantiles_of(distribution: &(impl Distribution + ?Sized)) -> Option<[f64; COUNT]> {
        let mut quantiles = [0.0; COUNT];
        for (quantile, &probability) in quantiles.iter_mut().zip(Self::probabilities()) {
            *quantile = distribution.quantile(probability)?;
        }
        Some(quantiles)
    }

    /// `quantiles` must be finite and in order; there is no distribution if they are all equal.
    /// The moments are given, since a heavy tail may outrun the quantiles.
    pub fn new(quantiles: [f64; COUNT], mean: Option<f64>, sd: Option<f64>) -> Option<Self> {
        // Equal neighbours are moved a little apart, so that there is a density everywhere.
        let least_rise = 1e-12 * (quantiles[LAST] - quantiles[0]);
        let rises: [f64; LAST] = from_fn(|gap| least_rise.max(quantiles[gap + 1] - quantiles[gap]));
        let mut offsets = [0.0; COUNT];
        for away in 1..=MIDDLE {
            offsets[MIDDLE + away] = offsets[MIDDLE + away - 1] + rises[MIDDLE + away - 1];
            offsets[MIDDLE - away] = offsets[MIDDLE - away + 1] - rises[MIDDLE - away];
        }
        let median = quantiles[MIDDLE];
        (least_rise > 0.0).then(|| Self { median, offsets, slopes: slopes(&rises), mean, sd })
    }

    /// The value with half the probability on each side.
    pub fn median(&self) -> f64 {
        self.median
    }

    /// The quantile at a Normal `score`, and its derivative by the score.
    #[inline(always)]
    pub(crate) fn at_score(&self, score: f64) -> (f64, f64) {
        let (offset, slope) = self.offset_at(score);
        (self.median + offset, slope)
    }

    /// The sd of the Normal whose central 67% is as wide.
    pub(crate) fn width(&self) -> f64 {
        (self.offsets[MIDDLE + 2] - self.offsets[MIDDLE - 2]) / (4.0 * STEP)
    }

    /// Adds `amount` to the variable.
    pub(crate) fn shift(&mut self, amount: f64) {
        self.median += amount;
        self.mean = self.mean.map(|mean| mean + amount);
    }

    /// The offset from the median, and its slope, a `share` of the way from `knot` to the next.
    #[inline(always)]
    fn between(&self, knot: usize, share: f64) -> (f64, f64) {
        let rise = self.offsets[knot + 1] - self.offsets[knot];
        let (start, end) = (self.slopes[knot], self.slopes[knot + 1]);
        let (square, cube) = (3.0 * rise - 2.0 * start - end, start + end - 2.0 * rise);
        (
            self.offsets[knot] + share * (start + share * (square + share * cube)),
            start + share * (2.0 * square + 3.0 * share * cube),
        )
    }

    /// The offset from the median at a Normal `score`, and its derivative by the score.
    #[inline(always)]
    pub(super) fn offset_at(&self, score: f64) -> (f64, f64) {
        let place = score / STEP + MIDDLE as f64;
        let inside = place.clamp(0.0, LAST as f64);
        let knot = (inside as usize).min(LAST - 1);
        let (offset, slope) = self.between(knot, inside - knot as f64);
        (offset + slope * (place - inside), slope / STEP)
    }

    /// The Normal score at `offset` from the median, and its derivative.
    pub(super) fn score_at(&self, offset: f64) -> (f64, f64) {
        let passed = self.offsets.iter().filter(|&&own| own <= offset).count();
        let knot = passed.saturating_sub(1);
        let beyond = offset - self.offsets[knot];
        let (share, slope) = if passed == 0 || passed == COUNT {
            (beyond / self.slopes[knot], self.slopes[knot])
        } else {
            let excess = |share| {
                let (found, slope) = self.between(knot, share);
                (found - offset, slope)
            };
            let start = beyond / (self.offsets[knot + 1] - self.offsets[knot]);
            let share = increasing_root(excess, Bracket { low: 0.0, high: 1.0 }, start, 1e-7);
            let share = share.unwrap_or(f64::NAN);
            (share, self.between(knot, share).1)
        };
        ((knot as f64 - MIDDLE as f64 + share) * STEP, STEP / slope)
    }

    /// The highest point of the density, to a hundredth of a Normal score.
    pub fn mode(&self) -> Option<f64> {
        let points = (-350..=350).map(|hundredths| {
            let score = f64::from(hundredths) / 100.0;
            let (offset, slope) = self.offset_at(score);
            (offset, Normal::STANDARD.density(score) / slope)
        });
        points.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(offset, _)| self.median + offset)
    }

    /// Fills `out` with independent draws.
    pub fn draw(&self, rng: &mut Rng, out: &mut [f64]) {
        Normal::STANDARD.draw(rng, out);
        out.iter_mut().for_each(|score| *score = self.median + self.offset_at(*score).0);
    }
}

/// The slopes at the knots of a cubic spline that `rises` so much from each to the next.
fn slopes(rises: &[f64; LAST]) -> [f64; COUNT] {
    let mut slopes = [0.0; COUNT];
    // At the ends, the rises are taken to go on growing or shrinking by the same factor.
    slopes[0] = rises[0] * (rises[0] / rises[1]).sqrt().min(2.5);
    slopes[LAST] = rises[LAST - 1] * (rises[LAST - 1] / rises[LAST - 2]).sqrt().min(2.5);
    // Continuous curvature needs s[k - 1] + 4 s[k] + s[k + 1] = 3 (rise[k - 1] + rise[k]).
    let mut ratios = [0.0; COUNT];
    for knot in 1..LAST {
        ratios[knot] = 1.0 / (4.0 - ratios[knot - 1]);
        slopes[knot] = ratios[knot] * (3.0 * (rises[knot - 1] + rises[knot]) - slopes[knot - 1]);
    }
    for knot in (1..LAST).rev() {
        slopes[knot] -= ratios[knot] * slopes[knot + 1];
    }
    // A cubic is increasing if its end slopes are from 0 to 3 times its rise (Fritsch and Carlson).
    from_fn(|knot| {
        let lesser = rises[knot.saturating_sub(1)].min(rises[knot.min(LAST - 1)]);
        slopes[knot].max(0.25 * lesser).min(2.5 * lesser)
    })
}

impl Distribution for Tabulated {
    fn mean(&self) -> Option<f64> {
        self.mean
    }

    fn sd(&self) -> Option<f64> {
        self.sd
    }

    fn tails(&self, x: f64) -> Tails {
        Normal::STANDARD.tails(self.score_at(x - self.median).0)
    }

    fn density(&self, x: f64) -> f64 {
        let (score, slope) = self.score_at(x - self.median);
        Normal::STANDARD.density(score) * slope
    }

    fn shapes(&self) -> Option<Shapes> {
        None
    }

    fn standard_quantile(&self, probability: Probability) -> Option<f64> {
        Some(self.median + self.offset_at(probability.deviate).0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dist::{Component, Gamma, Mixture, StudentT};
    use crate::testing::assert_close;

    fn tabulated(distribution: &dyn Distribution) -> Tabulated {
        let quantiles = Tabulated::quantiles_of(distribution).unwrap();
        Tabulated::new(quantiles, distribution.mean(), distribution.sd()).unwrap()
    }

    #[test]
    fn a_normal_is_kept_exactly_even_beyond_the_quantiles() {
        let normal = Normal { mean: 3.0, sd: 0.5 };
        let table = tabulated(&normal);
        for x in [-1.0, 2.2, 3.0, 3.1, 4.71, 7.0] {
            assert_close(table.tails(x).below / normal.tails(x).below, 1.0, 1e-10);
            assert_close(table.density(x) / normal.density(x), 1.0, 1e-10);
        }
        assert_close(table.mode().unwrap(), 3.0, 1e-12);
    }

    #[test]
    fn skewed_heavy_and_peaked_shapes_keep_their_quantiles_to_a_fiftieth_of_an_sd() {
        // Normals whose sd is half-t on three degrees of freedom: a spike with heavy tails.
        let spread = StudentT { df: 3.0, location: 0.0, scale: 1.0 };
        let component = |step: i32| {
            let sd = (0.1 * f64::from(step)).exp();
            Component { weight: 0.2 * sd * spread.density(sd), normal: Normal { mean: 0.0, sd } }
        };
        let components: Vec<_> = (-200..90).map(component).collect();
        let spike = Mixture { components: &components, mean: Some(0.0), sd: Some(3f64.sqrt()) };
        let shapes: [&dyn Distribution; 3] = [&spike, &spread, &Gamma { shape: 0.7, rate: 2.0 }];
        for shape in shapes {
            let table = tabulated(shape);
            for step in -33..=33 {
                let probability = Probability::of_deviate(0.1 * f64::from(step));
                let found = table.quantile(probability).unwrap();
                let error = found - shape.quantile(probability).unwrap();
                assert!(error.abs() < 0.02 * shape.sd().unwrap(), "{step}: {error}");
                assert_close(table.tails(found).below, probability.tails.below, 1e-10);
            }
        }
    }

    #[test]
    fn jumps_and_ties_leave_it_increasing() {
        let quantiles =
            from_fn(|knot| if knot < 9 { (knot / 3) as f64 } else { 1e6 + knot as f64 });
        let table = Tabulated::new(quantiles, None, None).unwrap();
        assert!((-500..500).map(|step| table.offset_at(0.01 * f64::from(step)).0).is_sorted());
        assert!(Tabulated::new([2.0; COUNT], None, None).is_none());
    }
}
