//! Each group's probability of lying above a point, as polynomials on dyadic intervals.
//!
//! Two such intervals are either apart or one within the other, whatever the groups' widths.

use super::Accuracy;
use super::polynomial::{NODES, ORDER, Polynomial};
use crate::dist::{Curve, Posterior, Tails};
use crate::numeric::roots::{Bracket, increasing_root};

/// Tails are cut off here, which only a t on a small fraction of a degree of freedom notices.
const FARTHEST: f64 = 1e300;

/// From a multiple of `width`, which is a power of two, up to the next.
#[derive(Clone, Copy, PartialEq)]
pub struct Interval {
    pub start: f64,
    pub width: f64,
}

impl Interval {
    pub fn end(self) -> f64 {
        self.start + self.width
    }

    /// Where `point` lies, from -1 at the start to 1 at the end.
    #[inline(always)]
    pub fn coordinate(self, point: f64) -> f64 {
        2.0 * (point - self.start) / self.width - 1.0
    }

    /// Its halves, unless floats are too coarse to tell points within them apart.
    pub fn halves(self) -> Option<[Self; 2]> {
        let width = 0.5 * self.width;
        let halves = [Self { width, ..self }, Self { start: self.start + width, width }];
        (width >= least_width(self.start)).then_some(halves)
    }
}

fn least_width(point: f64) -> f64 {
    (2.0 * f64::EPSILON * point.abs()).max(1e-300)
}

/// How much of a group lies above each point of an interval.
#[derive(Clone, Copy, PartialEq)]
pub enum Share {
    /// Next to none of it.
    Little,
    /// Nearly all of it.
    Most,
    /// Neither.
    Some,
}

/// One group on one interval.
pub struct Piece {
    pub interval: Interval,
    /// The probability above each point, in the interval's coordinate.
    pub above: Polynomial,
    /// That at the start of the interval.
    pub above_start: f64,
    pub share: Share,
}

impl Piece {
    #[inline(always)]
    pub fn at(&self, point: f64) -> f64 {
        self.above.at(self.interval.coordinate(point))
    }
}

/// A group's pieces, from the lowest up. All of it lies within them.
#[derive(Clone, Copy)]
pub struct Group<'a>(pub &'a [Piece]);

impl Group<'_> {
    pub fn start(self) -> f64 {
        self.0[0].interval.start
    }

    pub fn end(self) -> f64 {
        self.0[self.0.len() - 1].interval.end()
    }

    /// The probability above `point`.
    pub fn above(self, point: f64) -> f64 {
        match self.0.partition_point(|piece| piece.interval.start <= point) {
            0 => 1.0,
            _ if point >= self.end() => 0.0,
            after => self.0[after - 1].at(point).clamp(0.0, 1.0),
        }
    }

    /// The point with this `probability` above it.
    pub fn point_below(self, probability: f64) -> f64 {
        let after = self.0.partition_point(|piece| piece.above_start >= probability).max(1);
        let piece = &self.0[after - 1];
        let above_end = self.0.get(after).map_or(0.0, |next| next.above_start);
        let start = 2.0 * (piece.above_start - probability) / (piece.above_start - above_end) - 1.0;
        let slope = piece.above.derivative();
        let excess = |t| (probability - piece.above.at(t), -slope.at(t));
        let t = increasing_root(excess, Bracket { low: -1.0, high: 1.0 }, start, 1e-3);
        piece.interval.start
            + 0.5 * piece.interval.width * (1.0 + t.unwrap_or(start).clamp(-1.0, 1.0))
    }
}

/// Appends the pieces of `posterior`, on the axis of its family times `sign`.
pub fn cut(posterior: &Posterior, sign: f64, accuracy: &Accuracy, pieces: &mut Vec<Piece>) {
    let curve = Curve::new(posterior, accuracy.precision);
    let centre = (sign * curve.centre).clamp(-FARTHEST, FARTHEST);
    let [first, second] = curve.reach().map(|end| (centre + sign * end).clamp(-FARTHEST, FARTHEST));
    let low = first.min(second).next_down();
    let length = (first.max(second) - low).max(2.0 * least_width(low));
    let width = length.log2().ceil().exp2();
    let start = (low / width).floor() * width;

    let mut cutter = Cutter { curve, centre, sign, accuracy, pieces };
    let middle = cutter.tails(start + width - centre);
    cutter.cover(Interval { start, width }, Tails::NONE_BELOW, middle);
    cutter.cover(Interval { start: start + width, width }, middle, Tails::NONE_ABOVE);
}

struct Cutter<'a> {
    curve: Curve<'a>,
    centre: f64,
    sign: f64,
    accuracy: &'a Accuracy,
    pieces: &'a mut Vec<Piece>,
}

impl Cutter<'_> {
    /// The tails at `offset` from the centre, of which a negligible one is zero.
    #[inline(always)]
    fn tails(&self, offset: f64) -> Tails {
        let tails = self.curve.at(self.sign * offset).0;
        match if self.sign < 0.0 { tails.flipped() } else { tails } {
            own if own.below < self.accuracy.negligible => Tails::NONE_BELOW,
            own if own.above < self.accuracy.negligible => Tails::NONE_ABOVE,
            own => own,
        }
    }

    /// Appends pieces for `interval`, given the tails at its ends.
    fn cover(&mut self, interval: Interval, start: Tails, end: Tails) {
        // The most and the least that the smaller tail can be.
        let (most, least) = (start.above.min(end.below), start.below.min(end.above));
        if most == 0.0 {
            return;
        }
        let share = match most < self.accuracy.rare {
            true if start.above < end.below => Share::Little,
            true => Share::Most,
            false => Share::Some,
        };
        // A group that is in contention on part of a piece must not be far from it on the rest, or
        // a point could have a great many contenders.
        let is_too_wide = start.above - end.above > 0.7 || (most > 0.05 && least < 3e-4);
        let halves = interval.halves();
        if !is_too_wide || halves.is_none() {
            let above = self.interpolant(interval, start, end, halves.is_some());
            let allowed = self.accuracy.roughness * most.sqrt() + 2.0 * self.accuracy.negligible;
            let is_rough = above.roughness() > allowed;
            if !is_rough || halves.is_none() {
                self.pieces.push(Piece { interval, above, above_start: start.above, share });
                return;
            }
        }
        if let Some([lower, upper]) = halves {
            let middle = self.tails(upper.start - self.centre);
            self.cover(lower, start, middle);
            self.cover(upper, middle, end);
        }
    }

    /// The probability above each point of `interval`: a straight line, unless it `is_resolved`.
    #[inline(always)]
    fn interpolant(
        &self,
        interval: Interval,
        start: Tails,
        end: Tails,
        is_resolved: bool,
    ) -> Polynomial {
        let (offset, nodes) = (interval.start - self.centre, &*NODES);
        let mut values = [start.above; ORDER];
        values[ORDER - 1] = end.above;
        for node in 1..ORDER - 1 {
            let along = 0.5 * (1.0 + nodes[node]);
            values[node] = if is_resolved {
                self.tails(offset + along * interval.width).above
            } else {
                start.above + along * (end.above - start.above)
            };
        }
        Polynomial::through(&values)
    }
}
