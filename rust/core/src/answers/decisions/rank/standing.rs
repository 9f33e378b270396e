//! The distribution of one group's rank: the number of others above it, averaged over its value.

use super::FEW_GROUPS;
use super::counts::{Counts, cumulants};
use super::pieces::{Group, Interval, Piece};
use crate::dist::{Probability, standard_normal};

/// One point of the integral of a chance, which rises along the axis, over a group's posterior.
#[derive(Clone, Copy)]
struct Sample {
    /// The group's probability above the point.
    above: f64,
    /// That it is within the limit, if it lies there.
    chance: f64,
}

/// The trapezoid rule between two samples, and twice the most that it can be out, as both are monotone.
fn trapezoid(start: Sample, end: Sample) -> (f64, f64) {
    let mass = start.above - end.above;
    (mass * start.chance.midpoint(end.chance), (mass * (end.chance - start.chance)).abs())
}

/// The probability that a group's rank is at most `limit`.
struct Within<'a, 'b> {
    counts: &'a mut Counts<'b>,
    limit: f64,
    tolerance: f64,
}

impl Within<'_, '_> {
    fn probability(&mut self, group: Group) -> f64 {
        let (start, end) = (self.sample(group.start(), 1.0), self.sample(group.end(), 0.0));
        self.over_pieces(group.0, start, end).clamp(0.0, 1.0)
    }

    fn sample(&mut self, point: f64, above: f64) -> Sample {
        Sample { above, chance: self.counts.fewer_than(self.limit, point, above) }
    }

    fn over_pieces(&mut self, pieces: &[Piece], start: Sample, end: Sample) -> f64 {
        let (estimate, bound) = trapezoid(start, end);
        if bound <= 0.2 * self.tolerance {
            return estimate;
        }
        if let [piece] = pieces {
            let middle = self.middle(piece, piece.interval);
            return self.over_interval(piece, piece.interval, [start, middle, end]);
        }
        let (lower, upper) = pieces.split_at(pieces.len() / 2);
        let middle = self.sample(upper[0].interval.start, upper[0].above_start);
        self.over_pieces(lower, start, middle) + self.over_pieces(upper, middle, end)
    }

    fn middle(&mut self, piece: &Piece, interval: Interval) -> Sample {
        let point = interval.start + 0.5 * interval.width;
        self.sample(point, piece.at(point))
    }

    /// Romberg's extrapolation of the trapezoid rule, on halves of `interval` until it settles.
    fn over_interval(&mut self, piece: &Piece, interval: Interval, samples: [Sample; 3]) -> f64 {
        let [start, middle, end] = samples;
        let sum = |samples: &[Sample]| -> f64 {
            samples.windows(2).map(|pair| trapezoid(pair[0], pair[1]).0).sum()
        };
        let (whole, bound) = trapezoid(start, end);
        let halved = sum(&samples);
        let Some([lower, upper]) = interval.halves().filter(|_| bound > self.tolerance) else {
            return halved;
        };
        let (first, third) = (self.middle(piece, lower), self.middle(piece, upper));
        let quarters = [start, first, middle, third, end];
        let quartered = sum(&quarters);
        let coarse = halved + (halved - whole) / 3.0;
        let fine = quartered + (quartered - halved) / 3.0;
        // Where the chance jumps within one quarter, the two may agree by accident.
        let rises = quarters.windows(2).map(|pair| pair[1].chance - pair[0].chance);
        let is_gradual = rises.fold(0.0, f64::max) <= 0.6 * (end.chance - start.chance);
        if (fine - coarse).abs() <= self.tolerance && (is_gradual || bound <= 8.0 * self.tolerance)
        {
            return fine + (fine - coarse) / 15.0;
        }
        self.over_interval(piece, lower, [start, first, middle])
            + self.over_interval(piece, upper, [middle, third, end])
    }
}

/// Gauss-Hermite's seven Normal scores, and their weights.
const HERMITE: [(f64, f64); 7] = [
    (-3.750_439_717_725_742, 0.000_548_268_855_972_217),
    (-2.366_759_410_734_541, 0.030_757_123_967_586_5),
    (-1.154_405_394_739_968, 0.240_123_178_605_012_7),
    (0.0, 0.457_142_857_142_857_1),
    (1.154_405_394_739_968, 0.240_123_178_605_012_7),
    (2.366_759_410_734_541, 0.030_757_123_967_586_5),
    (3.750_439_717_725_742, 0.000_548_268_855_972_217),
];

/// The best `size` groups.
pub struct Top {
    size: f64,
    is_everyone: bool,
    /// Among many groups, the value of the last one in the top, at each score of [`HERMITE`].
    threshold: Option<[f64; 7]>,
    /// A group with less probability than this in the threshold's range has no say in it.
    slight: f64,
}

impl Top {
    pub fn new(size: f64, groups: &[Group], counts: &mut Counts) -> Self {
        let is_everyone = size >= groups.len() as f64;
        if groups.len() <= FEW_GROUPS || is_everyone {
            return Self { size, is_everyone, threshold: None, slight: 0.0 };
        }
        let lowest = groups.iter().map(|group| group.start()).fold(f64::INFINITY, f64::min);
        let highest = groups.iter().map(|group| group.end()).fold(lowest, f64::max);
        let threshold = HERMITE.map(|(score, _)| {
            let target = standard_normal(score).0.below;
            let (mut low, mut high) = (lowest, highest);
            loop {
                let middle = low.midpoint(high);
                let chance = counts.fewer_than(size, middle, 0.0);
                let is_near = (chance - target).abs() < 1e-5 * target.min(1.0 - target);
                if is_near || middle <= low || middle >= high {
                    return middle;
                }
                *(if chance < target { &mut low } else { &mut high }) = middle;
            }
        });
        let variance = cumulants(counts.tree, counts.tree.place(threshold[3]))[1];
        let slight = (0.003 * variance.max(0.0).sqrt()).min(0.05);
        Self { size, is_everyone, threshold: Some(threshold), slight }
    }

    /// The probability that `group` is among them.
    pub fn probability(&self, group: Group, counts: &mut Counts) -> f64 {
        if self.is_everyone {
            return 1.0;
        }
        if let Some(threshold) = self.threshold {
            let above = threshold.map(|point| group.above(point));
            if above[0] - above[6] <= self.slight {
                let terms =
                    above.iter().zip(HERMITE).map(|(own, (_, weight))| weight * (own - above[3]));
                return above[3] + terms.sum::<f64>();
            }
        }
        Within { limit: self.size, tolerance: counts.accuracy.top, counts }.probability(group)
    }
}

/// One end of the interval of a rank: the least rank that is reached with some probability.
pub struct End {
    probability: Probability,
    /// The probability itself, between those of a slightly lower and a slightly higher score.
    nearby: [f64; 3],
    groups: f64,
}

/// How far the scores of [`End::nearby`] are apart.
const NEARBY: f64 = 0.3;

impl End {
    pub fn new(probability: Probability, groups: usize) -> Self {
        let below = |shift: f64| Probability::of_deviate(probability.deviate + shift).tails.below;
        Self { probability, nearby: [-NEARBY, 0.0, NEARBY].map(below), groups: groups as f64 }
    }

    /// That of `group`.
    pub fn rank(&self, group: Group, counts: &mut Counts) -> f64 {
        let (tree, score) = (counts.tree, self.probability.deviate);
        let places = self.nearby.map(|above| tree.place(group.point_below(above)));
        let [better, own, worse] =
            [0, 1, 2].map(|index| 1.0 + tree.mean_above(places[index]) - self.nearby[index]);
        let variance = cumulants(tree, places[1])[1].max(0.0);
        // The ranks that the group loses for each Normal score by which its own value falls.
        let slope = (own - better).min(worse - own) / NEARBY;
        if self.groups > 1000.0 && variance > 25.0 && variance < 0.01 * slope * slope {
            // Beside that, chance in the other groups matters little, and adds as a variance does.
            let widening = score * variance * NEARBY / (worse - better);
            return (own + widening).round().clamp(1.0, self.groups);
        }
        let middle = 0.5 + tree.mean_above(tree.place(group.point_below(0.5)));
        let reach = (own - middle).hypot(score * variance.sqrt());
        let stride = (0.01 * reach).floor().max(1.0);
        self.search(group, (middle + reach.copysign(score)).round(), stride, counts)
    }

    /// Brackets the rank, starting at `guess`, to within `stride`, and interpolates.
    fn search(&self, group: Group, guess: f64, stride: f64, counts: &mut Counts) -> f64 {
        let tails = self.probability.tails;
        let tolerance = (counts.accuracy.interval * tails.below.min(tails.above)).max(1e-9);
        // Among equal groups a rank may have just the probability that is sought.
        let target = tails.below - 0.1 * tolerance;
        let (mut low, mut high) = ((0.0, 0.0), (self.groups, 1.0));
        let (mut limit, mut step) = (guess, stride);
        while high.0 - low.0 > stride {
            if !(limit > low.0 && limit < high.0) {
                limit = limit.max(low.0 + 1.0).min(high.0 - 1.0);
            }
            let found = Within { counts, limit, tolerance }.probability(group);
            let direction = if found < target { 1.0 } else { -1.0 };
            *(if found < target { &mut low } else { &mut high }) = (limit, found);
            limit += direction * step.min((0.5 * (high.0 - low.0)).floor());
            step *= 2.0;
        }
        let along = ((target - low.1) / (high.1 - low.1)).clamp(0.0, 1.0);
        (low.0 + along * (high.0 - low.0)).ceil().max(low.0 + 1.0)
    }
}
