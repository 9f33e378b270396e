//! Independent draws from a density.

use rand::RngExt;

use super::{Batch, Chains, Cloud, Ellipsoid, LogDensity, POINTS, Proposal, Source};
use crate::runtime::cancel;
use crate::runtime::random::{self, Rng};

/// Chains are cheaper than rejection that accepts a smaller share of its candidates.
const LEAST_ACCEPTANCE: f64 = 0.002;
/// The largest share of the total weight that one point may have in the cloud that sets the bound.
/// The probability that lies above the bound is a fraction of this.
const LARGEST_WEIGHT: f64 = 1e-3;
/// The bound on the weights is this many times the largest that was seen.
const MARGIN: f64 = 1.15;

/// A way to draw.
#[derive(Clone)]
pub enum Sampler {
    /// Candidates from a proposal, each accepted with its weight's share of a bound. The proposal
    /// has heavier tails than the density, so there is one.
    Rejection {
        /// Where candidates come from.
        proposal: Proposal,
        /// The log of the bound.
        log_bound: f64,
        /// The share of candidates that are accepted.
        acceptance: f64,
    },
    /// Each draw is the end of a chain of its own.
    Chains(Chains),
}

impl Sampler {
    /// The sampler for `density`, given a guess at its mean and covariance.
    pub fn fitted(density: &dyn LogDensity, start: Ellipsoid) -> Option<Self> {
        let (cloud, ()) = Cloud::settled(density, start, |cloud| ((), cloud.weight_error()))?;
        Self::of(&cloud, density)
    }

    /// The sampler that goes with a `cloud` of `density`.
    pub fn of(cloud: &Cloud, density: &dyn LogDensity) -> Option<Self> {
        let proposal = match &cloud.source {
            Source::Grid { .. } => return Self::fitted(density, cloud.ellipsoid()?),
            Source::Chains(chains) => return Some(Self::Chains(chains.clone())),
            Source::Proposal(proposal) => proposal.clone(),
        };
        let ceiling = MARGIN * cloud.largest_weight() * cloud.size() as f64;
        if ceiling * LEAST_ACCEPTANCE > 1.0 {
            return Chains::tuned(density, proposal.ellipsoid).map(Self::Chains);
        }
        if cloud.largest_weight() > LARGEST_WEIGHT && cloud.size() < cloud.capacity() {
            let mut larger = cloud.clone();
            larger.grow(density, 2 * cloud.size())?;
            return Self::of(&larger, density);
        }
        let log_bound = cloud.log_mean_weight() + ceiling.ln();
        Some(Self::Rejection { proposal, log_bound, acceptance: 1.0 / ceiling })
    }

    /// The memory that it takes, in floats.
    pub fn floats(&self) -> usize {
        match self {
            Self::Rejection { proposal, .. } => (proposal.ellipsoid.centre.len() + 6).pow(2),
            Self::Chains(chains) => (chains.metric.centre.len() + 512).pow(2),
        }
    }

    /// The nanoseconds that a draw from `density` takes, roughly.
    pub fn cost(&self, density: &dyn LogDensity) -> usize {
        let evaluations = match self {
            Self::Rejection { acceptance, .. } => acceptance.recip().ceil() as usize,
            Self::Chains(chains) => chains.evaluations_per_draw(),
        };
        evaluations * density.cost() / POINTS
    }

    /// Makes `count` draws, and calls `emit` with the number of each, the batch that holds it, and
    /// its lane there. It stops early if it is interrupted.
    pub fn draw(
        &self,
        density: &dyn LogDensity,
        count: usize,
        rng: &mut Rng,
        mut emit: impl FnMut(usize, &[Batch], usize),
    ) {
        let mut points = vec![Batch::ZERO; density.dimensions()];
        let mut drawn = 0;
        while drawn < count && !cancel::is_requested() {
            let log_chances = match self {
                Self::Rejection { proposal, log_bound, .. } => {
                    points.iter_mut().for_each(|own| random::fill_normal(rng, &mut own.0));
                    proposal.weigh(density, &mut points) - Batch::splat(*log_bound)
                }
                Self::Chains(chains) => chains.draw(density, rng, &mut points),
            };
            let accepted = log_chances.0.map(|own| rng.sample::<f64, _>(rand_distr::Exp1) > -own);
            for lane in (0..POINTS).filter(|&lane| accepted[lane]).take(count - drawn) {
                emit(drawn, &points, lane);
                drawn += 1;
            }
        }
    }
}
