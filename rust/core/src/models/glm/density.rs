//! A group's posterior as a log density, in coordinates in which it is nearly an ellipsoid.

use std::sync::Arc;

use super::Problem;
use super::family::{Dispersion, Dispersions};
use super::folding::Folded;
use super::prior::log_dispersion_prior;
use super::profile::{Profile, Tally};
use super::rows::Group;
use crate::dist::Tabulated;
use crate::numeric::elementary::{exp, ln};
use crate::numeric::lanes::Lanes;
use crate::numeric::{Upper, dot};
use crate::posterior::integration::{Batch, Ellipsoid, LogDensity, POINTS};
use crate::runtime::simd;

/// The rows whose predictors are held at once.
const TILE: usize = 32;

/// The weight of each moment of φ in what is sampled, where the posterior itself has one.
const EMPHASIS: f64 = 0.3;

impl Problem<'_> {
    /// The nanoseconds that one row takes at a batch of points.
    fn row_cost(&self) -> usize {
        40 + 2 * self.rows.entries().len()
    }

    /// The nanoseconds that [`Self::kernels_at`] takes.
    pub fn batch_cost(&self) -> usize {
        let p = self.rows.terms();
        500 + 100 * p + 2 * p * p + self.rows.len() * self.row_cost()
    }

    /// The sum of the rows' kernels at a batch of coefficients, whose gradient is added to `gradient`.
    pub fn kernels_at(
        &self,
        points: &[Batch],
        dispersions: &Dispersions,
        gradient: Option<&mut [Batch]>,
    ) -> Batch {
        self.sums_at(points, dispersions, true, gradient)
    }

    /// The same, but the sum is left at zero unless it `has_value`.
    fn sums_at(
        &self,
        points: &[Batch],
        dispersions: &Dispersions,
        has_value: bool,
        gradient: Option<&mut [Batch]>,
    ) -> Batch {
        let width = if gradient.is_some() { self.rows.terms() } else { 0 };
        let of_part = |part: Group| {
            let (mut total, mut slopes) = (Batch::ZERO, vec![Batch::ZERO; width]);
            let mut etas = vec![Batch::ZERO; TILE.min(part.len())];
            simd::dispatch(
                #[inline(always)]
                || {
                    for tile in part.pieces(TILE) {
                        let etas = &mut etas[..tile.len()];
                        tile.predictors_at(points, etas);
                        if has_value {
                            total += self.family.total(tile.responses(), etas, dispersions);
                        }
                        if width > 0 {
                            self.family.to_slopes(tile.responses(), etas, dispersions);
                            tile.add_transposed_product_at(etas, &mut slopes);
                        }
                    }
                },
            );
            (total, slopes)
        };
        let add = |(total, mut slopes): (Batch, Vec<Batch>),
                   (more, others): (Batch, Vec<Batch>)| {
            Lanes::add_scaled(&mut slopes, Batch::ONE, &others);
            (total + more, slopes)
        };
        // Batches are shared among threads already, so only a long one is split again.
        let Ok((total, slopes)) = self.rows.reduce(self.row_cost() / 8, of_part, add) else {
            return Batch::splat(f64::NAN);
        };
        Lanes::add_scaled(gradient.unwrap_or_default(), Batch::ONE, &slopes);
        total
    }

    /// The log of the prior, whose gradient overwrites `gradient`.
    pub fn prior_at(&self, points: &[Batch], mut gradient: Option<&mut [Batch]>) -> Batch {
        gradient.iter_mut().for_each(|own| own.fill(Batch::ZERO));
        simd::dispatch(
            #[inline(always)]
            || self.prior.evaluate_at(points, gradient),
        )
    }

    /// That plus the rows' kernels.
    fn posterior_at(
        &self,
        points: &[Batch],
        dispersions: &Dispersions,
        mut gradient: Option<&mut [Batch]>,
    ) -> Batch {
        self.prior_at(points, gradient.as_deref_mut())
            + self.kernels_at(points, dispersions, gradient)
    }
}

/// The coordinates of a posterior.
#[derive(Clone)]
pub enum Coordinates {
    /// The coefficients themselves, at a known dispersion.
    Plain(Dispersion),
    /// The same, with most rows folded into the prior.
    Folded(Dispersion, Arc<Folded>),
    /// Those of an unknown dispersion.
    Warped(Box<Warp>),
}

impl Coordinates {
    /// The memory that they take, in floats.
    pub fn floats(&self) -> usize {
        match self {
            Self::Plain(_) => 0,
            Self::Folded(_, folded) => folded.rows.columns().iter().map(Vec::len).sum(),
            Self::Warped(warp) => {
                warp.ellipsoids.iter().map(|own| (own.centre.len() + 2).pow(2)).sum()
            }
        }
    }
}

/// The coefficients spread as φ grows, which makes a funnel. So they are measured in the standard
/// coordinates z of their Normal at each λ = ln φ, and λ by its Normal score s.
///
/// The moments of φ may be ruled by a tail with next to no probability, so the density that is
/// sampled is the posterior times 1 + aφ + bφ², and the weights undo that.
#[derive(Clone)]
pub struct Warp {
    logs: Vec<f64>,
    /// The Normal at each of those. In between it changes linearly, and beyond them not at all.
    ellipsoids: Vec<Ellipsoid>,
    /// λ by s.
    marginal: Tabulated,
    /// a and b.
    emphasis: [f64; 2],
    /// The rows' responses.
    pub tally: Tally,
}

impl Warp {
    /// The warp that follows `profile`, and a guess at the posterior in its coordinates.
    pub fn new(problem: &Problem, profile: &Profile) -> Option<(Self, Ellipsoid)> {
        let mut pieces = profile.pieces();
        let share = |power: i32| EMPHASIS / pieces.mean_of(|value| value.powi(power));
        let emphasis = [share(1), if profile.moments > 1 { share(2) } else { 0.0 }];
        for piece in &mut pieces.pieces {
            piece.mass *= Self::stress(emphasis, piece.log.exp());
        }
        let marginal = pieces.tabulated()?;

        let live = profile.live();
        let first = live.iter().position(|&own| own)?.saturating_sub(1);
        let knots = &profile.knots[first..live.len().min(live.iter().rposition(|&own| own)? + 2)];
        let guess = |knot: &super::profile::Knot| {
            Some(problem.expansion(knot.mode.clone(), Dispersion::from_log(knot.log))?.ellipsoid)
        };
        let ellipsoids = knots.iter().map(guess).collect::<Option<_>>()?;
        let logs = knots.iter().map(|knot| knot.log).collect();
        let d = problem.rows.terms() + 1;
        let standard = Ellipsoid { centre: vec![0.0; d].into(), root: Upper::diagonal(d, 1.0) };
        Some((
            Self { logs, ellipsoids, marginal, emphasis, tally: profile.tally.clone() },
            standard,
        ))
    }

    #[inline(always)]
    fn stress([a, b]: [f64; 2], dispersion: f64) -> f64 {
        1.0 + dispersion * (a + dispersion * b)
    }

    /// The Normals on each side of `log`, and the share of the way from one to the other.
    #[inline(always)]
    fn around(&self, log: f64) -> (&Ellipsoid, &Ellipsoid, f64) {
        let gap = self.logs.partition_point(|&own| own < log).clamp(1, self.logs.len() - 1) - 1;
        let share = (log - self.logs[gap]) / (self.logs[gap + 1] - self.logs[gap]);
        (&self.ellipsoids[gap], &self.ellipsoids[gap + 1], share.clamp(0.0, 1.0))
    }

    /// Replaces (z, s) by (β, λ), and gives the log of the Jacobian and the log of the stress.
    fn apply(&self, points: &mut [Batch]) -> (Batch, Batch) {
        /// Beyond this the prior alone leaves nothing, and powers of φ would overflow.
        const EXTREME: f64 = 70.0;
        let p = points.len() - 1;
        let (mut factors, mut z) = (vec![Batch::ZERO; p + 1], vec![0.0; p]);
        simd::dispatch(
            #[inline(always)]
            || {
                let mut log_jacobians = Batch::ZERO;
                for lane in 0..POINTS {
                    let (log, slope) = self.marginal.at_score(points[p].0[lane]);
                    if log.is_nan() || log.abs() > EXTREME {
                        log_jacobians.0[lane] = f64::NEG_INFINITY;
                    }
                    points[p].0[lane] = log.clamp(-EXTREME, EXTREME);
                    factors[p].0[lane] = slope;
                    let (before, after, share) = self.around(log);
                    let mix = |before: f64, after: f64| before + share * (after - before);
                    z.iter_mut().zip(&*points).for_each(|(z, own)| *z = own.0[lane]);
                    for i in 0..p {
                        let at = |own: &Ellipsoid| own.centre[i] + dot(own.root.row(i), &z[i..]);
                        points[i].0[lane] = mix(at(before), at(after));
                        factors[i].0[lane] = mix(before.root[(i, i)], after.root[(i, i)]);
                    }
                }
                for factor in &factors {
                    for lane in 0..POINTS {
                        log_jacobians.0[lane] += ln(factor.0[lane]);
                    }
                }
                let stress = Batch::from_fn(
                    #[inline(always)]
                    |lane| ln(Self::stress(self.emphasis, exp(points[p].0[lane]))),
                );
                (log_jacobians, stress)
            },
        )
    }

    /// The log density at `points`. If `gradient` is given, all but its last place is filled.
    fn evaluate(
        &self,
        problem: &Problem,
        points: &[Batch],
        mut gradient: Option<&mut [Batch]>,
    ) -> Batch {
        let (p, mut placed) = (points.len() - 1, points.to_vec());
        let (log_jacobians, stress) = self.apply(&mut placed);
        let dispersions = Dispersions::from_logs(placed[p]);
        let of_coefficients = problem.posterior_at(&placed, &dispersions, gradient.as_deref_mut());
        if let Some(gradient) = gradient {
            for lane in 0..POINTS {
                let (before, after, share) = self.around(placed[p].0[lane]);
                let [before, after] = [before, after].map(|own| {
                    let mut slopes: Vec<f64> =
                        gradient[..p].iter().map(|own| own.0[lane]).collect();
                    own.root.apply_transposed(&mut slopes);
                    slopes
                });
                (0..p)
                    .for_each(|i| gradient[i].0[lane] = before[i] + share * (after[i] - before[i]));
            }
        }
        let prior = simd::dispatch(
            #[inline(always)]
            || {
                Batch::from_fn(
                    #[inline(always)]
                    |lane| log_dispersion_prior(placed[p].0[lane]),
                )
            },
        );
        of_coefficients
            + prior
            + problem.family.dispersion_terms(&self.tally, &dispersions)
            + log_jacobians
            + stress
    }
}

/// The prior times the rows' kernels, and with φ unknown also the terms that depend on it.
#[derive(Clone, Copy)]
pub struct Density<'a> {
    /// Whose posterior it is.
    pub problem: &'a Problem<'a>,
    /// It reports β, and then λ if that is unknown.
    pub coordinates: &'a Coordinates,
}

impl Density<'_> {
    /// The problem whose rows are evaluated.
    fn evaluated(&self) -> Problem<'_> {
        match self.coordinates {
            Coordinates::Folded(_, folded) => {
                Problem { rows: folded.rows.all(), prior: &folded.prior, ..*self.problem }
            }
            _ => *self.problem,
        }
    }
}

impl LogDensity for Density<'_> {
    fn dimensions(&self) -> usize {
        self.problem.rows.terms() + usize::from(matches!(self.coordinates, Coordinates::Warped(_)))
    }

    fn cost(&self) -> usize {
        let warp = match self.coordinates {
            Coordinates::Plain(_) | Coordinates::Folded(..) => 0,
            Coordinates::Warped(warp) => {
                3000 + 40 * self.dimensions().pow(2) + 60 * warp.tally.len()
            }
        };
        self.evaluated().batch_cost() + warp
    }

    fn evaluate(&self, points: &[Batch], mut gradient: Option<&mut [Batch]>) -> Batch {
        const NUDGE: f64 = 1e-4;
        let warp = match self.coordinates {
            Coordinates::Plain(known) | Coordinates::Folded(known, _) => {
                return self.evaluated().posterior_at(
                    points,
                    &Dispersions::splat(*known),
                    gradient,
                );
            }
            Coordinates::Warped(warp) => warp,
        };
        let value = warp.evaluate(self.problem, points, gradient.as_deref_mut());
        if let Some([.., last]) = gradient {
            let mut nudged = points.to_vec();
            nudged[points.len() - 1] += Batch::splat(NUDGE);
            *last = (warp.evaluate(self.problem, &nudged, None) - value) / Batch::splat(NUDGE);
        }
        value
    }

    fn differentiate(&self, points: &[Batch], gradient: &mut [Batch]) {
        let (Coordinates::Plain(known) | Coordinates::Folded(known, _)) = self.coordinates else {
            self.evaluate(points, Some(gradient));
            return;
        };
        let problem = self.evaluated();
        problem.prior_at(points, Some(gradient));
        problem.sums_at(points, &Dispersions::splat(*known), false, Some(gradient));
    }

    fn report(&self, points: &mut [Batch]) -> Batch {
        match self.coordinates {
            Coordinates::Plain(_) | Coordinates::Folded(..) => Batch::ZERO,
            Coordinates::Warped(warp) => Batch::ZERO - warp.apply(points).1,
        }
    }
}
