//! An unknown dispersion, by Laplace's approximation at many values of λ = ln φ.

use super::family::{Dispersion, Dispersions, Kind};
use super::mode::Mode;
use super::prior::log_dispersion_prior;
use super::rows::BLOCK;
use super::{Failure, Problem};
use crate::dist::Tabulated;
use crate::posterior::Status;

/// The λ that are always tried, since a prior in conflict with the rows can make a second mode.
const FIRST_SCAN: [f64; 10] = [0.0, 3.0, 6.0, 9.0, -3.0, -6.0, -9.0, -12.0, -15.0, -18.0];
/// The gap between those.
const STRIDE: f64 = 3.0;
/// Below this λ the noise is only rounding.
const LOWEST: f64 = -57.0;
/// No λ above this is tried.
const HIGHEST: f64 = 45.0;
/// What lies this far below the peak of a log density is left out.
const DEPTH: f64 = 12.0;
/// The most values of λ.
const MAX_KNOTS: usize = 400;
/// The pieces into which the gap between two knots is cut, to integrate over it.
const PIECES: usize = 8;

/// The distinct responses of a group in order, each with its count.
pub type Tally = Vec<(f64, f64)>;

/// The posterior at one λ.
#[derive(Clone)]
pub struct Knot {
    /// λ.
    pub log: f64,
    /// That of the coefficients.
    pub mode: Mode,
    /// The log density of λ, but for the rows' constants.
    pub value: f64,
}

/// Knots in order, which are close together wherever the density matters.
#[derive(Clone)]
pub struct Profile {
    /// At least four.
    pub knots: Vec<Knot>,
    /// The rows' responses.
    pub tally: Tally,
    /// How many moments of φ are finite, up to two.
    pub moments: usize,
}

impl Problem<'_> {
    /// What [`Family::dispersion_terms`](super::Family::dispersion_terms) needs of the rows.
    pub fn tally(&self) -> Tally {
        match self.family.kind() {
            Kind::NegativeBinomial => {}
            Kind::Gamma => return vec![(1.0, self.rows.observations())],
            _ => return Vec::new(),
        }
        let blocks = self.rows.pieces(BLOCK).map(|block| block.responses());
        let mut all: Tally = blocks
            .flat_map(|own| own.values.iter().copied().zip(own.counts.iter().copied()))
            .collect();
        all.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        all.chunk_by(|a, b| a.0 == b.0)
            .map(|run| (run[0].0, run.iter().map(|own| own.1).sum()))
            .collect()
    }

    /// The part of the log-likelihood that depends on φ alone.
    pub fn dispersion_term(&self, tally: &Tally, dispersion: Dispersion) -> f64 {
        self.family.dispersion_terms(tally, &Dispersions::splat(dispersion)).0[0]
    }

    /// The profile of λ.
    pub fn profile(&self) -> Result<Profile, Failure> {
        let tally = self.tally();
        // The prior's tail is φ^-1.5, and each response above zero steepens it by one.
        let steepness = 1.5 + tally.iter().filter(|own| own.0 > 0.0).map(|own| own.1).sum::<f64>();
        let mut profile =
            Profile { knots: Vec::new(), tally, moments: if steepness > 2.0 { 2 } else { 1 } };
        let mut wanted = FIRST_SCAN.to_vec();
        while !wanted.is_empty() {
            for log in wanted {
                profile.add(self, log).ok_or(Status::NotConverged)?;
            }
            wanted = profile.wanted();
        }
        let lowest = &profile.knots[0];
        if lowest.log <= LOWEST && lowest.value > profile.peak(0) - 0.5 * DEPTH {
            return Err(Failure {
                status: Status::ExactFit,
                estimates: lowest.mode.ellipsoid.centre.clone(),
            });
        }
        Ok(profile)
    }
}

impl Profile {
    fn add(&mut self, problem: &Problem, log: f64) -> Option<()> {
        let place = self.knots.partition_point(|knot| knot.log < log);
        let neighbours = self.knots[place.saturating_sub(1)..].iter().take(2);
        let nearest = neighbours.min_by(|a, b| (a.log - log).abs().total_cmp(&(b.log - log).abs()));
        let dispersion = Dispersion::from_log(log);
        let mode = problem.mode(dispersion, nearest.map(|knot| &knot.mode.ellipsoid.centre[..]))?;
        let value = mode.log_integral
            + problem.dispersion_term(&self.tally, dispersion)
            + log_dispersion_prior(log);
        self.knots.insert(place, Knot { log, mode, value });
        (self.knots.len() <= MAX_KNOTS).then_some(())
    }

    /// The highest log of the density times φ to this `power`.
    fn peak(&self, power: usize) -> f64 {
        self.knots
            .iter()
            .map(|knot| knot.value + power as f64 * knot.log)
            .fold(f64::NEG_INFINITY, f64::max)
    }

    /// Whether each knot bears on the density or a moment of φ, or is a peak that might.
    pub fn live(&self) -> Vec<bool> {
        let peaks: Vec<f64> = (0..=self.moments).map(|power| self.peak(power)).collect();
        let is_live = |(index, knot): (usize, &Knot)| {
            let is_high =
                |(power, peak): (usize, &f64)| knot.value + power as f64 * knot.log > peak - DEPTH;
            let around = index.checked_sub(1).and_then(|before| self.knots.get(before..index + 2));
            let may_hide_peak = around.is_some_and(|own| {
                let (low, high) = (own[0].value.min(own[2].value), own[0].value.max(own[2].value));
                high < knot.value && 2.0 * knot.value - low > peaks[0] - DEPTH
            });
            peaks.iter().enumerate().any(is_high) || may_hide_peak
        };
        self.knots.iter().enumerate().map(is_live).collect()
    }

    /// Where to put more knots: past an end that is live, and in gaps that are wider than an sd.
    fn wanted(&self) -> Vec<f64> {
        let (knots, live) = (&self.knots, self.live());
        let last = knots.len() - 1;
        let slope = |gap: usize| {
            (knots[gap + 1].value - knots[gap].value) / (knots[gap + 1].log - knots[gap].log)
        };
        let curvature = |index: usize| {
            let index = index.clamp(1, last - 1);
            2.0 * (slope(index) - slope(index - 1)).abs()
                / (knots[index + 1].log - knots[index - 1].log)
        };
        let is_coarse = |&gap: &usize| {
            let width = knots[gap + 1].log - knots[gap].log;
            let higher = if slope(gap) > 0.0 { gap + 1 } else { gap };
            (live[gap] || live[gap + 1])
                && (width > 0.5 * STRIDE
                    || (curvature(higher) * width * width > 2.0 && width > 1e-7))
        };
        let middles =
            (0..last).filter(is_coarse).map(|gap| knots[gap].log.midpoint(knots[gap + 1].log));
        let below =
            (knots[0].log > LOWEST && (live[0] || slope(0) < 0.0)).then(|| knots[0].log - STRIDE);
        let above = (knots[last].log < HIGHEST && (live[last] || slope(last - 1) > 0.0))
            .then(|| knots[last].log + STRIDE);
        middles.chain(below).chain(above).collect()
    }

    /// The probability that each knot stands for, by the trapezium rule. Zero if it is not live.
    pub fn weights(&self) -> Vec<f64> {
        let (knots, peak) = (&self.knots, self.peak(0));
        let weight = |(index, is_live): (usize, bool)| {
            let width =
                knots[(index + 1).min(knots.len() - 1)].log - knots[index.saturating_sub(1)].log;
            if is_live { width * (knots[index].value - peak).exp() } else { 0.0 }
        };
        let weights: Vec<f64> = self.live().into_iter().enumerate().map(weight).collect();
        let total: f64 = weights.iter().sum();
        weights.into_iter().map(|weight| weight / total).collect()
    }

    /// The density in small pieces, by a cubic through the nearest four knots.
    pub fn pieces(&self) -> Pieces {
        let (knots, live, peak) = (&self.knots, self.live(), self.peak(0));
        let mut pieces = Vec::new();
        for gap in (0..knots.len() - 1).filter(|&gap| live[gap] || live[gap + 1]) {
            let (start, end) = (&knots[gap], &knots[gap + 1]);
            let nearest = &knots[gap.saturating_sub(1).min(knots.len() - 4)..][..4];
            let width = (end.log - start.log) / PIECES as f64;
            pieces.extend((0..PIECES).map(|piece| {
                let log = start.log + (piece as f64 + 0.5) * width;
                let part = |knot: &Knot| {
                    let others = nearest.iter().filter(|other| other.log != knot.log);
                    (knot.value - peak)
                        * others
                            .map(|other| (log - other.log) / (knot.log - other.log))
                            .product::<f64>()
                };
                let ceiling = start.value.max(end.value) - peak + 0.5;
                Piece {
                    log,
                    width,
                    mass: width * nearest.iter().map(part).sum::<f64>().min(ceiling).exp(),
                }
            }));
        }
        Pieces { pieces, log_scale: peak }
    }
}

/// A short stretch of λ.
pub struct Piece {
    /// Its middle.
    pub log: f64,
    width: f64,
    /// Its probability, up to a factor.
    pub mass: f64,
}

/// A density of λ.
pub struct Pieces {
    /// In order.
    pub pieces: Vec<Piece>,
    /// The log of what their masses must be multiplied by.
    log_scale: f64,
}

impl Pieces {
    fn total(&self) -> f64 {
        self.pieces.iter().map(|piece| piece.mass).sum()
    }

    /// The log of its integral.
    pub fn log_integral(&self) -> f64 {
        self.log_scale + self.total().ln()
    }

    /// The mean of a `function` of φ.
    pub fn mean_of(&self, function: impl Fn(f64) -> f64) -> f64 {
        self.pieces.iter().map(|piece| piece.mass * function(piece.log.exp())).sum::<f64>()
            / self.total()
    }

    /// The distribution of λ.
    pub fn tabulated(&self) -> Option<Tabulated> {
        let total = self.total();
        let (mut rest, mut passed) = (&self.pieces[..], 0.0);
        let mut quantiles = [0.0; Tabulated::COUNT];
        for (quantile, probability) in quantiles.iter_mut().zip(Tabulated::probabilities()) {
            let wanted = total * probability.tails.below;
            while passed + rest.first()?.mass < wanted {
                passed += rest[0].mass;
                rest = &rest[1..];
            }
            *quantile = rest[0].log + rest[0].width * ((wanted - passed) / rest[0].mass - 0.5);
        }
        Tabulated::new(quantiles, None, None)
    }
}
