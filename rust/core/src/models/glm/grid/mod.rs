//! Posteriors of a few terms, on product grids of Gauss-Hermite nodes.
//!
//! Each grid is placed by the mean and covariance that a coarser one gave, and is believed once the
//! two agree on every coefficient. Quantiles come from the first four moments. Logistic and Poisson
//! groups have a faster form of the same grids, which takes them several at a time.

mod floats;
mod pack;
mod quick;
mod sums;

pub use quick::QuickGrids;

use super::Problem;
use super::brief::{Brief, Method};
use super::density::{Coordinates, Density};
use super::family::Dispersion;
use super::shape::Shape;
use crate::numeric::Upper;
use crate::posterior::integration::{Cloud, Ellipsoid, Source, worst};

/// The most terms on a grid.
const MAX_TERMS: usize = 6;

/// The first grid is this much wider than Laplace's Normal, whose tails are too short.
const WIDENING: f64 = 1.1;

/// The nodes on each axis of the grids for `p` terms, from coarse to fine. The nodes of consecutive
/// orders interlace, so those two cannot miss a steep wall in the same way.
fn orders(p: usize) -> &'static [usize] {
    match p {
        1 | 2 => &[15, 16, 24, 25],
        3 => &[5, 8, 15, 16],
        4 => &[4, 7, 8, 14, 15],
        5 | 6 => &[4, 7, 8],
        _ => &[],
    }
}

/// How far the grid of this order may differ from the one before, as a share of the limits. The gap
/// is mostly the coarser one's error, and the more so the coarser that is.
fn tolerance(order: usize) -> f64 {
    match order {
        7 => 1.4,
        8 => 0.7,
        14 => 0.8,
        // This one only places the next.
        24 => -1.0,
        _ => 0.5,
    }
}

/// Whether a grid resolves the density. Two that do not can still agree by chance.
#[inline]
fn is_smooth(order: usize, roughness: f64) -> bool {
    let most = match order {
        ..=8 => 0.12,
        9..=15 => 0.3,
        _ => 0.06,
    };
    roughness <= most
}

fn is_resolved(grid: &Cloud) -> bool {
    matches!(*grid.source(), Source::Grid { order, roughness, .. } if is_smooth(order, roughness))
}

/// Whether the coefficients' shapes on a grid of this `order` are borne out by the `coarser` ones.
#[inline]
fn is_settled(shapes: &[Shape], coarser: &[Shape], order: usize) -> bool {
    let gaps = shapes.iter().zip(coarser).map(|(fine, coarse)| fine.gap(coarse));
    shapes.iter().all(Shape::is_mild) && worst(gaps) <= tolerance(order)
}

fn brief_of(ellipsoid: Ellipsoid, shapes: &[Shape], rung: usize) -> Brief {
    Brief { ellipsoid, method: Method::Grid { shapes: shapes.into(), rung }, noise: None }
}

impl Problem<'_> {
    /// The grid of this `order` about `ellipsoid`, if φ is known and Sobol points would be no cheaper.
    pub fn grid(&self, ellipsoid: &Ellipsoid, order: usize) -> Option<Cloud> {
        const MOST_NODES: usize = 40_000;
        let coordinates = Coordinates::Plain(Dispersion::new(self.dispersion?));
        let density = Density { problem: self, coordinates: &coordinates };
        (order.pow(self.rows.terms() as u32) <= MOST_NODES)
            .then(|| Cloud::on_grid(&density, ellipsoid, order))?
    }

    /// The brief, if two grids agree. `guess` is at the mean and covariance.
    pub fn by_grids(&self, guess: &Ellipsoid) -> Option<Brief> {
        let p = self.rows.terms();
        let root = Upper::from_fn(p, |i, j| WIDENING * guess.root[(i, j)]);
        let mut ellipsoid = Ellipsoid { centre: guess.centre.clone(), root };
        let mut coarser = Vec::new();
        for (rung, &order) in orders(p).iter().enumerate() {
            let grid = self.grid(&ellipsoid, order)?;
            let shapes: Vec<Shape> =
                (0..p).map(|term| Shape::of(&grid.coordinate(term), grid.weights())).collect();
            ellipsoid = grid.ellipsoid()?;
            if rung > 0 && is_resolved(&grid) && is_settled(&shapes, &coarser, order) {
                return Some(brief_of(ellipsoid, &shapes, rung));
            }
            coarser = shapes;
        }
        None
    }
}

/// The grids about a solved group's mean and covariance, as far as they have been needed.
#[derive(Default)]
pub struct Ladder(Vec<Option<Cloud>>);

impl Ladder {
    /// What `measure` gives on the first grid where its `gap` from the grid before, as a share of its
    /// limit, is small enough. `None` if there is none, or `brief` is not from grids.
    pub fn settled<T>(
        &mut self,
        problem: &Problem,
        brief: &Brief,
        measure: impl Fn(&Cloud) -> T,
        gap: impl Fn(&T, &T) -> f64,
    ) -> Option<T> {
        let Method::Grid { rung, .. } = brief.method else { return None };
        let mut coarser = None;
        for (step, &order) in orders(problem.rows.terms())[rung - 1..].iter().enumerate() {
            if self.0.len() == step {
                self.0.push(problem.grid(&brief.ellipsoid, order));
            }
            let grid = self.0[step].as_ref()?;
            let found = measure(grid);
            if is_resolved(grid)
                && coarser.is_some_and(|coarser| gap(&found, &coarser) <= tolerance(order).min(0.9))
            {
                return Some(found);
            }
            coarser = Some(found);
        }
        None
    }
}
