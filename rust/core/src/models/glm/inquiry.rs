//! Questions about one group that its brief cannot answer. Each checks its own error, and takes
//! more points until that is small enough.

use std::sync::Arc;

use super::Problem;
use super::brief::{Brief, Method, Points, Series, noise_of};
use super::density::{Coordinates, Density};
use super::grid::Ladder;
use super::memory::{Drawer, Slot, TIERS};
use super::shape::Shape;
use crate::dist::{Distribution, Tabulated};
use crate::numeric::length;
use crate::posterior::integration::{Cloud, Estimate, ORDINARY_REACH, Sampler, limits, worst};

/// The largest standard error, as a share of its limit, of an answer that needs no more points.
pub const GOOD: f64 = 0.5 * (limits::AIM + limits::ENOUGH);

/// One solved group, with what has been worked out for the questions so far.
pub struct Inquiry<'a> {
    /// The group.
    pub problem: Problem<'a>,
    /// What is always known of it.
    pub brief: &'a Brief,
    slot: Slot<'a>,
    /// The first tiers of its clouds; `None` for one that could not be had.
    tiers: Vec<Option<Arc<Points>>>,
    ladder: Ladder,
    /// Each row's third derivative at the mode, once it is needed.
    thirds: Vec<f64>,
    /// The log of its integral, once it is needed.
    pub log_integral: Option<Option<f64>>,
}

impl<'a> Inquiry<'a> {
    /// `brief` is the one in `slot`.
    #[inline]
    pub fn new(problem: Problem<'a>, slot: Slot<'a>, brief: &'a Brief) -> Self {
        Self {
            problem,
            brief,
            slot,
            tiers: Vec::new(),
            ladder: Ladder::default(),
            thirds: Vec::new(),
            log_integral: None,
        }
    }

    /// The series, if the group was solved by it.
    #[inline]
    pub fn series(&self) -> Option<&'a Series> {
        match &self.brief.method {
            Method::Series(series) => Some(series),
            _ => None,
        }
    }

    /// The cloud of a `tier`. The first is good enough for every coefficient.
    pub fn points(&mut self, tier: usize) -> Option<Arc<Points>> {
        while self.tiers.len() <= tier {
            let (problem, before) = (&self.problem, self.tiers.last());
            let make = || match before {
                None => Some(problem.by_points(&problem.start().ok()?)?.1),
                Some(before) => {
                    let Points { coordinates, mut cloud } = Points::clone(before.as_ref()?);
                    cloud
                        .grow(&Density { problem, coordinates: &coordinates }, 4 * cloud.size())?;
                    Some(Points { coordinates, cloud })
                }
            };
            self.tiers.push(self.slot.tier(self.tiers.len(), make));
        }
        self.tiers[tier].clone()
    }

    /// What `judge` makes of the first cloud for which its error is small enough, as in
    /// [`Cloud::settled`]. Only the first `tiers` are tried.
    pub fn settled<T>(&mut self, tiers: usize, judge: impl Fn(&Cloud) -> (T, f64)) -> Option<T> {
        let mut last = None;
        for tier in 0..tiers.min(TIERS) {
            let Some(points) = self.points(tier) else { break };
            let (answer, error) = judge(&points.cloud);
            if error <= GOOD {
                return Some(answer);
            }
            last = Some(answer).filter(|_| error <= limits::ENOUGH);
        }
        last
    }

    /// The distribution of one coefficient, checked as far as the Normal score `reach`.
    pub fn term(&mut self, term: usize, reach: f64) -> Option<Box<dyn Distribution>> {
        let ellipsoid = &self.brief.ellipsoid;
        Some(match &self.brief.method {
            Method::Series(series) => Box::new(series.shape_of_term(term)),
            Method::Grid { shapes, .. } if reach <= ORDINARY_REACH => Box::new(shapes[term]),
            Method::Points(quantiles) if reach <= ORDINARY_REACH => {
                let (mean, sd) = (ellipsoid.centre[term], length(ellipsoid.root.row(term)));
                Box::new(Tabulated::new(quantiles[term], Some(mean), Some(sd))?)
            }
            _ => {
                let weights: Vec<f64> =
                    (0..self.problem.rows.terms()).map(|own| f64::from(own == term)).collect();
                Box::new(self.combination(&weights, 0.0, reach)?)
            }
        })
    }

    /// What `measure` gives on grids, as in [`Ladder::settled`].
    pub fn on_grids<T>(
        &mut self,
        measure: impl Fn(&Cloud) -> T,
        gap: impl Fn(&T, &T) -> f64,
    ) -> Option<T> {
        self.ladder.settled(&self.problem, self.brief, measure, gap)
    }

    /// The shape of a combination from grids, if that gives its quantiles as far as `reach`.
    pub fn shape(&mut self, weights: &[f64], reach: f64) -> Option<Shape> {
        let measure = |grid: &Cloud| Shape::of(&grid.combination(weights, 0.0), grid.weights());
        (reach <= ORDINARY_REACH)
            .then(|| self.on_grids(measure, Shape::gap))?
            .filter(Shape::is_mild)
    }

    /// The same for `shift` plus the combination with these `weights`, of which some is not zero.
    pub fn combination(&mut self, weights: &[f64], shift: f64, reach: f64) -> Option<Tabulated> {
        let (mean, sd) = self.brief.ellipsoid.moments_of(weights);
        let quantiles = match self.series() {
            Some(series) => {
                let skew = self.skew(series, weights);
                series.shape(|own| own.moments_of(weights), skew).quantiles()
            }
            None if let Some(shape) = self.shape(weights, reach) => {
                Shape { mean, sd, ..shape }.quantiles()
            }
            None => self.settled(TIERS, |cloud| {
                let values = cloud.combination(weights, 0.0);
                let estimate = Estimate::of(&values, cloud.weights());
                let ends = estimate.ends(&values, cloud.weights(), reach);
                (estimate.quantiles, worst(ends.map(|(_, error)| error / (sd * limits::END))))
            })?,
        };
        let mut distribution = Tabulated::new(quantiles, Some(mean), Some(sd))?;
        distribution.shift(shift);
        Some(distribution)
    }

    /// The skewness of a combination. It takes a pass over the rows, which many rows are spared if
    /// it is bound to be slight.
    fn skew(&mut self, series: &Series, weights: &[f64]) -> f64 {
        const SLIGHT: f64 = 0.1;
        const FEW_ENTRIES: usize = 40_000;
        let (main, rows) = (&series.parts[0], self.problem.rows);
        if main.expansion.greatest_skew <= SLIGHT && rows.len() * rows.entries().len() > FEW_ENTRIES
        {
            return 0.0;
        }
        if self.thirds.is_empty() {
            self.thirds = self.problem.thirds(&main.expansion.mode, main.dispersion);
        }
        self.problem.skew(&main.expansion.mode, &self.thirds, weights)
    }

    /// The distribution of ln φ if that is unknown, checked as far as `reach`.
    pub fn log_dispersion(&mut self, reach: f64) -> Option<Tabulated> {
        let noise = self.brief.noise.as_ref()?;
        if reach <= ORDINARY_REACH || self.series().is_some() {
            return Some(noise.log.clone());
        }
        let axis = self.problem.rows.terms();
        Some(self.settled(TIERS, |cloud| noise_of(cloud, axis, noise.sd.is_finite(), reach))??.log)
    }

    /// The way to draw.
    pub fn drawer(&mut self) -> Option<Arc<Drawer>> {
        let (slot, problem) = (self.slot, self.problem);
        slot.drawer(|| {
            // Draws are of the posterior itself, so they make no use of folded rows.
            if let Method::Points(_) = self.brief.method
                && let Some(points) = self.points(0)
                && !matches!(points.coordinates, Coordinates::Folded(..))
            {
                let coordinates = points.coordinates.clone();
                let sampler = Sampler::of(
                    &points.cloud,
                    &Density { problem: &problem, coordinates: &coordinates },
                )?;
                return Some(Drawer { coordinates, sampler });
            }
            let (coordinates, guess) = problem.coordinates(&problem.start().ok()?)?;
            let sampler =
                Sampler::fitted(&Density { problem: &problem, coordinates: &coordinates }, guess)?;
            Some(Drawer { coordinates, sampler })
        })
    }
}
