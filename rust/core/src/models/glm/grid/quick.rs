//! Takes many small logistic or Poisson groups up the ladder of grids, a pack at a time.

use super::pack::{Pack, Placement, ZEROS};
use super::sums::Grid;
use super::{MAX_TERMS, brief_of, is_settled, is_smooth, orders};
use crate::Result;
use crate::models::glm::Problem;
use crate::models::glm::brief::Brief;
use crate::models::glm::family::Kind;
use crate::models::glm::rows::{BLOCK, Group};
use crate::models::glm::shape::Shape;
use crate::numeric::Upper;
use crate::numeric::lanes::LANES;
use crate::posterior::integration::Ellipsoid;
use crate::runtime::{cancel, simd};

/// The most rows times nodes, past which Sobol points are cheaper for a group on its own.
const MOST_WORK: usize = 30_000_000;

/// A group on its way up.
struct Climber<'a> {
    number: usize,
    rows: Group<'a>,
    /// Its rows in a pack.
    size: usize,
    /// What the last grid gave.
    centre: [f64; MAX_TERMS],
    root: [[f64; MAX_TERMS]; MAX_TERMS],
    shapes: [Shape; MAX_TERMS],
}

/// Groups of one fit that wait for their grids.
#[derive(Default)]
pub struct QuickGrids<'a> {
    problem: Option<Problem<'a>>,
    climbers: Vec<Climber<'a>>,
}

impl Problem<'_> {
    /// The rows that it takes in a pack, if those are at most `most` and single precision will do.
    fn packed_size(&self, most: usize) -> Option<usize> {
        /// With more events, or more of the rarer outcome, sums lose digits and products overflow.
        const MOST_EVENTS: [f64; 2] = [2000.0, 200.0];
        let is_logit = self.family.kind() == Kind::Logit;
        let is_suited = (is_logit || self.family.kind() == Kind::Poisson)
            && self.dispersion == Some(1.0)
            && self.rows.terms() <= MAX_TERMS
            && (1..=most).contains(&self.rows.len())
            && self.rows.first_not_finite().is_none();
        if !is_suited {
            return None;
        }
        let (mut events, mut trials, mut are_whole) = (0.0, 0.0, true);
        for own in self.rows.pieces(BLOCK).map(Group::responses) {
            for ((y, size), &count) in own.values.iter().zip(own.trials).zip(own.counts) {
                events += count * y;
                trials += count * size;
                are_whole &= count == f64::from(count as u32);
            }
        }
        if is_logit {
            (are_whole && trials <= most as f64 && events.min(trials - events) <= MOST_EVENTS[1])
                .then_some(trials as usize)
        } else {
            (events <= MOST_EVENTS[0]).then_some(self.rows.len())
        }
    }
}

impl<'a> QuickGrids<'a> {
    /// Takes the group with this `number`, if it suits them and has at most `most` rows in a pack.
    pub fn offer(&mut self, number: usize, problem: Problem<'a>, most: usize) -> bool {
        let Some(size) = problem.packed_size(most).filter(|&size| size > 0) else { return false };
        self.problem = Some(problem);
        let (centre, root, shapes) = Default::default();
        self.climbers.push(Climber { number, rows: problem.rows, size, centre, root, shapes });
        true
    }

    /// Calls `settle` with the number and the brief of each group on which two grids agree.
    pub fn solve(mut self, mut settle: impl FnMut(usize, Brief)) -> Result<()> {
        let Some(problem) = self.problem else { return Ok(()) };
        let terms = problem.rows.terms();
        let (mut pack, mut grid) = (Pack::new(problem.family, problem.prior), Grid::default());
        let mut waiting: Vec<&mut Climber> = self.climbers.iter_mut().collect();
        waiting.sort_by_key(|own| own.size);
        for (rung, &order) in orders(terms).iter().enumerate() {
            waiting.retain(|own| {
                own.size * order.pow(pack.p as u32) <= MOST_WORK && own.centre[0].is_finite()
            });
            for climbers in waiting.chunks_mut(LANES) {
                cancel::check()?;
                let (placement, (shapes, roughness)) = simd::dispatch(
                    #[inline(always)]
                    || {
                        pack.load(
                            climbers.iter().map(|own| own.rows),
                            climbers[climbers.len() - 1].size,
                        );
                        let mut placement = if rung == 0 {
                            pack.first_placement()
                        } else {
                            placement_of(climbers, pack.p)
                        };
                        let shapes = grid.run(&mut pack, &mut placement, order);
                        (placement, shapes)
                    },
                );
                for (lane, (climber, shapes)) in climbers.iter_mut().zip(&shapes).enumerate() {
                    for i in 0..pack.p {
                        climber.centre[i] = placement.centre[i].0[lane];
                        (i..pack.p).for_each(|j| climber.root[i][j] = placement.root[i][j].0[lane]);
                    }
                    if rung > 0
                        && is_smooth(order, roughness.0[lane])
                        && is_settled(&shapes[..terms], &climber.shapes, order)
                    {
                        let root = Upper::from_fn(terms, |i, j| climber.root[i][j]);
                        let ellipsoid = Ellipsoid { centre: climber.centre[..terms].into(), root };
                        settle(climber.number, brief_of(ellipsoid, &shapes[..terms], rung));
                        climber.centre[0] = f64::NAN;
                    }
                    climber.shapes = *shapes;
                }
            }
        }
        Ok(())
    }
}

/// What the last grid gave. Spare lanes repeat a group, so that they hold nothing slow.
#[inline(always)]
fn placement_of(climbers: &[&mut Climber], p: usize) -> Placement {
    let mut placement = Placement { centre: ZEROS, root: [ZEROS; MAX_TERMS] };
    for (lane, climber) in climbers.iter().cycle().take(LANES).enumerate() {
        for i in 0..p {
            placement.centre[i].0[lane] = climber.centre[i];
            (i..p).for_each(|j| placement.root[i][j].0[lane] = climber.root[i][j]);
        }
    }
    placement
}
