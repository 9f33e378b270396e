//! Many independent chains of Hamiltonian Monte Carlo (Neal 2011), which tune themselves together.

use rand::RngExt;

use super::cloud::weighted_ellipsoid;
use super::proposal::denoised;
use super::{Batch, Ellipsoid, LogDensity, POINTS, REPLICATES, for_each};
use crate::numeric::elementary::select;
use crate::numeric::lanes::Lanes;
use crate::runtime::random::{self, Purpose, Rng};
use crate::runtime::{cancel, simd};

/// How long a trajectory is. A quarter turn, π/2, would make a standard Normal's draws independent.
const DURATION: f64 = 1.7;
/// The most steps in a trajectory.
const MAX_STEPS: usize = 400;
/// The share of trajectories that should be accepted.
const ACCEPTANCE: f64 = 0.8;
/// The most times that the metric is fitted to the chains' positions.
const MAX_WINDOWS: usize = 30;

/// A density in the standard coordinates of `metric`, raised to `power`, times a standard Normal
/// raised to what is left of one.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub density: &'a dyn LogDensity,
    pub metric: &'a Ellipsoid,
    pub power: f64,
}

/// Where a batch of chains is.
#[derive(Clone)]
pub(super) struct State {
    /// In standard coordinates.
    pub position: Vec<Batch>,
    /// The log of the density there, whatever the power.
    pub value: Batch,
    /// Of that, in standard coordinates.
    pub gradient: Vec<Batch>,
}

impl Target<'_> {
    pub(super) fn state_at(self, position: Vec<Batch>) -> State {
        let mut state = State { gradient: position.clone(), position, value: Batch::ZERO };
        self.evaluate(&mut state, true, &mut Vec::new());
        state
    }

    /// Brings the gradient up to date, and the value too if it `has_value`.
    fn evaluate(self, state: &mut State, has_value: bool, placed: &mut Vec<Batch>) {
        simd::dispatch(
            #[inline(always)]
            || {
                placed.clone_from(&state.position);
                self.metric.place(placed);
                if has_value {
                    state.value = self.density.evaluate(placed, Some(&mut state.gradient));
                } else {
                    self.density.differentiate(placed, &mut state.gradient);
                }
                self.metric.root.apply_transposed_lanes(&mut state.gradient);
            },
        );
    }

    #[inline(always)]
    fn energy(self, state: &State, momentum: &[Batch]) -> Batch {
        let squares = Lanes::dot(momentum, momentum)
            + Lanes::dot(&state.position, &state.position) * Batch::splat(1.0 - self.power);
        squares * Batch::splat(0.5) - state.value * Batch::splat(self.power)
    }

    #[inline(always)]
    fn push(self, state: &State, momentum: &mut [Batch], time: Batch) {
        let pull = time * Batch::splat(self.power);
        let spring = time * Batch::splat(self.power - 1.0);
        for (axis, momentum) in momentum.iter_mut().enumerate() {
            momentum.add_product(&pull, &state.gradient[axis]);
            momentum.add_product(&spring, &state.position[axis]);
        }
    }

    /// Moves each chain along one trajectory of about this `step`, and gives the share accepted.
    pub(super) fn advance(self, state: &mut State, step: f64, rng: &mut Rng) -> f64 {
        // One in eight takes far shorter steps, so that no chain sticks where the density is steep.
        let times = Batch::from_fn(|_| {
            let shortening = if rng.random_ratio(1, 8) { rng.random::<f64>().powi(3) } else { 1.0 };
            step * shortening * rng.random_range(0.7..1.3)
        });
        let mut momentum = vec![Batch::ZERO; state.position.len()];
        momentum.iter_mut().for_each(|own| random::fill_normal(rng, &mut own.0));
        let (mut moved, mut placed) = (state.clone(), Vec::new());
        simd::dispatch(
            #[inline(always)]
            || {
                let (before, halves) = (self.energy(state, &momentum), times * Batch::splat(0.5));
                for left in (0..steps(step)).rev() {
                    self.push(&moved, &mut momentum, halves);
                    for (position, momentum) in moved.position.iter_mut().zip(&momentum) {
                        position.add_product(&times, momentum);
                    }
                    self.evaluate(&mut moved, left == 0, &mut placed);
                    self.push(&moved, &mut momentum, halves);
                    if cancel::is_requested() {
                        break;
                    }
                }
                let gains = before - self.energy(&moved, &momentum);
                let accepted = gains.0.map(|gain| rng.random::<f64>().ln() < gain);
                let keep = |old: &mut Batch, new: &Batch| {
                    *old = Batch::from_fn(|lane| select(accepted[lane], new.0[lane], old.0[lane]));
                };
                keep(&mut state.value, &moved.value);
                for axis in 0..momentum.len() {
                    keep(&mut state.position[axis], &moved.position[axis]);
                    keep(&mut state.gradient[axis], &moved.gradient[axis]);
                }
                accepted.iter().filter(|&&own| own).count() as f64 / POINTS as f64
            },
        )
    }

    /// Advances every batch once, and gives a better step.
    pub(super) fn advance_all(self, walkers: &mut [(State, Rng)], step: f64) -> Option<f64> {
        let mut shares = vec![0.0; walkers.len()];
        let cost = 2 * steps(step) * self.density.cost();
        for_each(walkers.iter_mut().zip(&mut shares), cost, |_, ((state, rng), share)| {
            *share = self.advance(state, step, rng);
        })?;
        let accepted = shares.iter().sum::<f64>() / shares.len() as f64;
        Some((step * (1.5 * (accepted - ACCEPTANCE)).exp()).min(0.9))
    }
}

fn steps(step: f64) -> usize {
    ((DURATION / step).round() as usize).clamp(2, MAX_STEPS)
}

/// A generator for each batch of chains, the same on every run.
pub(super) fn fixed_stream(stage: u64, batch: usize) -> Rng {
    random::stream(stage, Purpose::Parameters, u128::MAX, batch)
}

/// A batch of chains for each replicate, which have forgotten where they started.
#[derive(Clone)]
pub struct Chains {
    pub(super) metric: Ellipsoid,
    pub(super) step: f64,
    /// The trajectories after which less than a thousandth of a chain's start is left in it.
    pub(super) memory: usize,
    walkers: Vec<(State, Rng)>,
}

impl Chains {
    /// Starts them at the centre of `guess`, and fits the step and the metric until these hold still.
    pub fn tuned(density: &dyn LogDensity, guess: Ellipsoid) -> Option<Self> {
        let d = density.dimensions();
        let start = Target { density, metric: &guess, power: 1.0 }.state_at(vec![Batch::ZERO; d]);
        let walkers =
            (0..REPLICATES).map(|batch| (start.clone(), fixed_stream(0, batch))).collect();
        let mut chains = Self { metric: guess, step: 0.3, memory: 0, walkers };
        chains.window(density, 4)?;
        let length = (d / 16).max(6);
        let mut has_settled = false;
        for _ in 0..MAX_WINDOWS {
            let positions = chains.window(density, length)?;
            let count = length * REPLICATES * POINTS;
            let weights = vec![Batch::splat(1.0 / count as f64); length * REPLICATES];
            let found = weighted_ellipsoid(&positions, &weights)?;
            let (change, size) = denoised(&found, 2.0 / count as f64);
            chains.change_metric(density, &change);
            has_settled = size < 0.02 * d as f64;
            if has_settled {
                break;
            }
        }
        // Chains that all still drift one way would agree with each other, and so hide their error.
        chains.memory = memory(&chains.window(density, 6)?, d).filter(|_| has_settled)?;
        chains.window(density, chains.memory.saturating_sub(length + 6))?;
        Some(chains)
    }

    /// Advances `length` times while tuning the step, and gives the positions after each.
    fn window(&mut self, density: &dyn LogDensity, length: usize) -> Option<Vec<Batch>> {
        let target = Target { density, metric: &self.metric, power: 1.0 };
        let mut positions = Vec::new();
        for _ in 0..length {
            self.step = target.advance_all(&mut self.walkers, self.step)?;
            positions.extend(self.walkers.iter().flat_map(|(state, _)| &state.position));
        }
        Some(positions)
    }

    /// Takes the ellipsoid that is `change` in the present standard coordinates.
    fn change_metric(&mut self, density: &dyn LogDensity, change: &Ellipsoid) {
        self.metric = self.metric.around(change);
        let inverse = change.root.inverse();
        let target = Target { density, metric: &self.metric, power: 1.0 };
        for (state, _) in &mut self.walkers {
            let mut position = std::mem::take(&mut state.position);
            for (coordinate, &centre) in position.iter_mut().zip(&change.centre) {
                *coordinate = *coordinate - Batch::splat(centre);
            }
            simd::dispatch(
                #[inline(always)]
                || inverse.apply_lanes(&mut position),
            );
            *state = target.state_at(position);
        }
    }

    /// Fills `out` with later positions, as the density reports them, taking the replicates in turn.
    pub(super) fn record(
        &mut self,
        density: &dyn LogDensity,
        out: &mut [Batch],
        log_weights: &mut [Batch],
    ) -> Option<()> {
        let mut places: Vec<Vec<_>> = (0..REPLICATES).map(|_| Vec::new()).collect();
        for (batch, place) in
            out.chunks_exact_mut(density.dimensions()).zip(log_weights).enumerate()
        {
            places[batch % REPLICATES].push(place);
        }
        let (target, step) = (Target { density, metric: &self.metric, power: 1.0 }, self.step);
        let thinning = self.memory.div_ceil(MEMORY_PER_RECORD);
        for_each(self.walkers.iter_mut().zip(places), usize::MAX, |_, ((state, rng), places)| {
            for (place, log_weights) in places.into_iter().take_while(|_| !cancel::is_requested()) {
                for _ in 0..thinning {
                    target.advance(state, step, rng);
                }
                *log_weights = target.report(state, place);
            }
        })
    }

    /// Writes the ends of a batch of new chains, which share nothing but the point where they start,
    /// and gives the logs of their weights.
    pub(super) fn draw(&self, density: &dyn LogDensity, rng: &mut Rng, out: &mut [Batch]) -> Batch {
        let target = Target { density, metric: &self.metric, power: 1.0 };
        let mut state = target.state_at(vec![Batch::ZERO; out.len()]);
        // Leaving the centre, long steps would all err the same way and be refused.
        for share in [0.25, 0.5].into_iter().chain(std::iter::repeat_n(1.0, self.memory)) {
            target.advance(&mut state, share * self.step, rng);
        }
        target.report(&state, out)
    }

    /// The nanoseconds that [`Self::draw`] takes, for each that an evaluation does.
    pub(super) fn evaluations_per_draw(&self) -> usize {
        2 * steps(self.step) * (self.memory + 6)
    }
}

/// Chains with a longer memory than this record only some of their positions.
const MEMORY_PER_RECORD: usize = 24;

impl Target<'_> {
    fn report(self, state: &State, out: &mut [Batch]) -> Batch {
        out.copy_from_slice(&state.position);
        simd::dispatch(
            #[inline(always)]
            || self.metric.place(out),
        );
        self.density.report(out)
    }
}

/// [`Chains::memory`], from the slowest of the coordinates, their squares and the sum of those,
/// given the `positions` of a window. `None` if they hardly move.
fn memory(positions: &[Batch], d: usize) -> Option<usize> {
    const LAG: usize = 2;
    const LONGEST: f64 = 2000.0;
    let correlation = |quantity: &dyn Fn(&[Batch]) -> Batch| {
        let values: Vec<Batch> = positions.chunks_exact(d).map(quantity).collect();
        let mean = values.iter().map(|own| own.sum()).sum::<f64>() / (values.len() * POINTS) as f64;
        let gaps: Vec<Batch> = values.iter().map(|&own| own - Batch::splat(mean)).collect();
        let (earlier, later) = (&gaps[..gaps.len() - LAG * REPLICATES], &gaps[LAG * REPLICATES..]);
        let inner = |a: &[Batch], b: &[Batch]| Lanes::dot(a, b).sum();
        inner(earlier, later) / (inner(earlier, earlier) * inner(later, later)).sqrt()
    };
    let of_axes = (0..d).flat_map(|axis| {
        [correlation(&|point| point[axis]), correlation(&|point| point[axis] * point[axis])]
    });
    let slowest =
        super::worst(of_axes.chain([0.25, correlation(&|point| Lanes::dot(point, point))]));
    let trajectories = LAG as f64 * (1e-3 / (d as f64).sqrt()).ln() / slowest.ln();
    (slowest < 1.0 && trajectories < LONGEST).then(|| trajectories.ceil() as usize)
}
