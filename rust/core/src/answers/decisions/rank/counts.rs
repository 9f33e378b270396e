//! The distribution of the number of groups above a point: a sum of independent events.
//!
//! Where its variance is small it is found by convolution, and elsewhere by Edgeworth's expansion.

use std::collections::HashMap;

use super::Accuracy;
use super::tree::{Place, Tree, higher_cumulants};
use crate::dist::standard_normal;

/// The points that are remembered at once.
const MOST_REMEMBERED: usize = 20_000;

/// The mean, the variance, and the third and fourth cumulants of the number above a `place`.
pub fn cumulants(tree: &Tree, place: Place) -> [f64; 4] {
    let mut totals = [tree.mean_above(place), 0.0, 0.0, 0.0];
    let mut add = |own: [f64; 3]| (0..3).for_each(|order| totals[order + 1] += own[order]);
    for node in tree.around(place) {
        let t = node.interval.coordinate(place.point);
        match &node.sums {
            Some(sums) => add(sums.cumulants.each_ref().map(|own| own.at(t))),
            None => {
                for member in tree.members_of(node) {
                    add(higher_cumulants(member.piece.above.at(t)));
                }
            }
        }
    }
    totals
}

/// The number above one point.
struct Count {
    place: Place,
    cumulants: [f64; 4],
    exact: Option<Lattice>,
}

/// Answers about any point. Neighbouring groups ask about the same points, so they are remembered.
pub struct Counts<'a> {
    pub tree: &'a Tree<'a>,
    pub accuracy: &'a Accuracy,
    remembered: HashMap<u64, Count>,
}

impl<'a> Counts<'a> {
    pub fn new(tree: &'a Tree, accuracy: &'a Accuracy) -> Self {
        Self { tree, accuracy, remembered: HashMap::new() }
    }

    /// The probability that fewer than `limit` groups are above `point`, leaving out one that is
    /// above it with probability `own`.
    pub fn fewer_than(&mut self, limit: f64, point: f64, own: f64) -> f64 {
        if self.remembered.len() > MOST_REMEMBERED {
            self.remembered.clear();
        }
        let count = self.remembered.entry(point.to_bits()).or_insert_with(|| {
            let place = self.tree.place(point);
            Count { place, cumulants: cumulants(self.tree, place), exact: None }
        });
        let [mean, variance, third, fourth] = count.cumulants;
        let gap = limit - 0.5 - (mean - own);
        if gap.abs() > 6.0 * variance.max(0.0).sqrt() + 4.0 {
            return f64::from(gap > 0.0);
        }
        if variance > self.accuracy.most_exact_variance {
            let left_out = higher_cumulants(own);
            return edgeworth(
                gap,
                variance - left_out[0],
                third - left_out[1],
                fourth - left_out[2],
            );
        }
        let new = || Lattice::new(self.tree, count.place, self.accuracy.rare);
        count.exact.get_or_insert_with(new).at_most(limit - 1.0, own)
    }
}

/// The probability that a whole number is below a half-integer that is `gap` above its mean.
fn edgeworth(gap: f64, variance: f64, third: f64, fourth: f64) -> f64 {
    // Sheppard's corrections give the continuous variable that rounds to the whole number.
    let precision = 1.0 / (variance - 1.0 / 12.0);
    let per_sd = precision.sqrt();
    let skewness = third * precision * per_sd;
    let kurtosis = (fourth + 1.0 / 120.0) * precision * precision;
    let (z, square) = (gap * per_sd, gap * gap * precision);
    let correction = skewness / 6.0 * (square - 1.0)
        + kurtosis / 24.0 * z * (square - 3.0)
        + skewness * skewness / 72.0 * z * (square * (square - 10.0) + 15.0);
    let (tails, density) = standard_normal(z);
    (tails.below - density * correction).clamp(0.0, 1.0)
}

/// A distribution on whole numbers.
struct Lattice {
    least: f64,
    /// The probability of at most `least`, of at most one more, and so on.
    cumulative: Vec<f64>,
}

impl Lattice {
    /// The number above a `place`. Events less likely than `rare` are taken together.
    fn new(tree: &Tree, place: Place, rare: f64) -> Self {
        let mut least = f64::from(place.wholly_above);
        let mut masses = Vec::with_capacity(32);
        masses.push(1.0);
        // The sums of the rare events' probabilities, and of their squares.
        let (mut gains, mut losses) = ([0.0; 2], [0.0; 2]);
        let add = |sums: &mut [f64; 2], own: [f64; 2]| *sums = [sums[0] + own[0], sums[1] + own[1]];
        for node in tree.around(place) {
            let t = node.interval.coordinate(place.point);
            let mut members = tree.members_of(node);
            if let Some(sums) = &node.sums {
                members = &members[..sums.contenders];
                least += sums.mostly_above as f64;
                add(&mut gains, sums.rarely_above.each_ref().map(|own| own.at(t)));
                add(&mut losses, sums.rarely_below.each_ref().map(|own| own.at(t)));
            }
            for member in members {
                let above = member.piece.above.at(t);
                let below = 1.0 - above;
                if above < rare {
                    add(&mut gains, [above, above * above]);
                } else if below < rare {
                    least += 1.0;
                    add(&mut losses, [below, below * below]);
                } else {
                    convolve(&mut masses, &[below, above]);
                }
            }
        }
        convolve(&mut masses, &rare_events(gains));
        let mut lost = rare_events(losses);
        least -= (lost.len() - 1) as f64;
        lost.reverse();
        convolve(&mut masses, &lost);

        let mut total = 0.0;
        for mass in &mut masses {
            total += *mass;
            *mass = total;
        }
        let start = masses.iter().take_while(|&&below| below.abs() < 1e-12).count();
        let end = masses
            .iter()
            .rposition(|&below| (total - below).abs() > 1e-12)
            .map_or(0, |last| last + 1);
        let cumulative = masses[start.min(end)..end].iter().map(|below| below / total).collect();
        Self { least: least + start.min(end) as f64, cumulative }
    }

    /// The probability of at most `most`, without one event that has probability `own`.
    ///
    /// With C for the whole and R for the rest, C(k) = (1 - own) R(k) + own R(k - 1). That is solved
    /// from the end at which errors shrink.
    fn at_most(&self, most: f64, own: f64) -> f64 {
        let place = most - self.least + 1.0;
        if place < 0.0 || place > self.cumulative.len() as f64 + 1.0 {
            return f64::from(place > 0.0);
        }
        let place = place as usize;
        let rest = if own <= 0.5 {
            let scale = 1.0 / (1.0 - own);
            let upwards = self.cumulative.iter().chain(&[1.0]).take(place);
            upwards.fold(0.0, |previous, whole| (whole - own * previous) * scale)
        } else {
            let scale = 1.0 / own;
            let downwards = self.cumulative.iter().skip(place).rev();
            downwards.fold(1.0, |next, whole| (whole - (1.0 - own) * next) * scale)
        };
        rest.clamp(0.0, 1.0)
    }
}

/// Replaces `masses` by those of its sum with an independent number that has the masses `other`.
#[inline(always)]
fn convolve(masses: &mut Vec<f64>, other: &[f64]) {
    masses.resize(masses.len() + other.len() - 1, 0.0);
    for total in (0..masses.len()).rev() {
        let terms = other.iter().zip(masses[..=total].iter().rev());
        masses[total] = terms.map(|(first, second)| first * second).sum();
    }
}

/// The masses of the number of rare events, given the sums of their probabilities and squares.
///
/// Its generating function is exp(sum (z - 1) - squares (z - 1)² / 2): Poisson's, to one more term.
fn rare_events([sum, squares]: [f64; 2]) -> Vec<f64> {
    let mut masses = vec![(-sum - 0.5 * squares).exp()];
    let mut previous = 0.0;
    loop {
        let (count, last) = (masses.len() as f64, masses[masses.len() - 1]);
        let next = ((sum + squares) * last - squares * previous) / count;
        let goes_on = count < sum || next.abs() > 1e-10;
        if !goes_on {
            return masses;
        }
        masses.push(next);
        previous = last;
    }
}
