//! The integral of a density that no proposal fits, by sequential Monte Carlo (Del Moral, Doucet
//! and Jasra 2006): particles are carried from a Normal to the density in small steps.

use rand::RngExt;

use super::chains::{State, Target, fixed_stream};
use super::cloud::normalised;
use super::proposal::effective_size;
use super::{Batch, Chains, LogDensity, POINTS, REPLICATES, limits, standard_error};
use crate::numeric::elementary::LN_ROOT_TAU;
use crate::numeric::lanes::Lanes;
use crate::runtime::random::{self, Rng};

/// The share of the particles that should still count after each step.
const KEPT_SHARE: f64 = 0.8;
/// The most steps from the Normal to the density.
const MAX_STAGES: usize = 2000;
/// The batches of particles in each replicate, at first and at the most.
const BATCHES: [usize; 2] = [8, 128];

/// The log of the integral of `density`, unless its error stays too large.
pub(super) fn log_integral(density: &dyn LogDensity, chains: &Chains) -> Option<f64> {
    let mut batches = BATCHES[0];
    loop {
        let logs = replicates(density, chains, batches)?;
        let most = logs.into_iter().fold(f64::NEG_INFINITY, f64::max);
        let ratios = logs.map(|own| (own - most).exp());
        let mean = ratios.iter().sum::<f64>() / REPLICATES as f64;
        let error = standard_error(ratios) / mean / limits::LOG_EVIDENCE;
        let is_last = batches == BATCHES[1];
        if error <= if is_last { limits::ENOUGH } else { 1.25 * limits::AIM } {
            return Some(most + mean.ln() + chains.metric.root.log_determinant());
        }
        if is_last {
            return None;
        }
        let wanted = batches as f64 * (error / limits::AIM).powi(2);
        batches = (wanted as usize).clamp(batches + 1, BATCHES[1]);
    }
}

/// Each replicate's log integral in standard coordinates, from so many `batches` of particles.
fn replicates(
    density: &dyn LogDensity,
    chains: &Chains,
    batches: usize,
) -> Option<[f64; REPLICATES]> {
    let d = density.dimensions();
    let mut target = Target { density, metric: &chains.metric, power: 0.0 };
    let start = |batch: usize| {
        let mut rng = fixed_stream(batches as u64, batch);
        let mut position = vec![Batch::ZERO; d];
        position.iter_mut().for_each(|own| random::fill_normal(&mut rng, &mut own.0));
        (target.state_at(position), rng)
    };
    let mut walkers: Vec<(State, Rng)> = (0..REPLICATES * batches).map(start).collect();
    let mut logs = [d as f64 * LN_ROOT_TAU; REPLICATES];
    let mut step = chains.step;
    for _ in 0..MAX_STAGES {
        let excess = |(state, _): &(State, Rng)| {
            state.value + Lanes::dot(&state.position, &state.position) * Batch::splat(0.5)
        };
        let excesses: Vec<Batch> = walkers.iter().map(excess).collect();
        let rise = largest_rise(&excesses, 1.0 - target.power)?;
        for (replicate, own) in walkers.chunks_exact_mut(batches).enumerate() {
            let excesses = &excesses[replicate * batches..][..batches];
            let (weights, log_total) = normalised(&scaled(excesses, rise))?;
            logs[replicate] += log_total - ((batches * POINTS) as f64).ln();
            resample(own, &weights);
        }
        if rise == 1.0 - target.power {
            return Some(logs);
        }
        target.power += rise;
        for _ in 0..chains.memory.div_ceil(16) {
            step = target.advance_all(&mut walkers, step)?;
        }
    }
    None
}

fn scaled(values: &[Batch], scale: f64) -> Vec<Batch> {
    values.iter().map(|&own| own * Batch::splat(scale)).collect()
}

/// The largest rise in power, up to `most`, that keeps enough of the particles with any weight.
fn largest_rise(excesses: &[Batch], most: f64) -> Option<f64> {
    let size = |rise: f64| Some(effective_size(&normalised(&scaled(excesses, rise))?.0));
    let (mut low, mut high) = (-690.0, most.ln());
    let wanted = KEPT_SHARE * size(f64::exp(low))?;
    if size(most)? >= wanted {
        return Some(most);
    }
    for _ in 0..14 {
        let middle = f64::midpoint(low, high);
        if size(middle.exp())? >= wanted { low = middle } else { high = middle }
    }
    Some(low.exp())
}

/// Replaces the particles by a systematic sample of them.
fn resample(walkers: &mut [(State, Rng)], weights: &[Batch]) {
    let count = walkers.len() * POINTS;
    let old: Vec<State> = walkers.iter().map(|(state, _)| state.clone()).collect();
    let start: f64 = walkers[0].1.random();
    let (mut source, mut reached) = (0, weights[0].0[0]);
    for place in 0..count {
        while source + 1 < count && reached <= (place as f64 + start) / count as f64 {
            source += 1;
            reached += weights[source / POINTS].0[source % POINTS];
        }
        let (from, from_lane) = (&old[source / POINTS], source % POINTS);
        let (to, to_lane) = (&mut walkers[place / POINTS].0, place % POINTS);
        to.value.0[to_lane] = from.value.0[from_lane];
        for axis in 0..from.position.len() {
            to.position[axis].0[to_lane] = from.position[axis].0[from_lane];
            to.gradient[axis].0[to_lane] = from.gradient[axis].0[from_lane];
        }
    }
}
