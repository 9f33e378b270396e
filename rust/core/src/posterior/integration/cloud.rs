//! Weighted points that stand for a density, and the loop that adds to them until they suffice.

use super::proposal::{deviates, effective_size};
use super::{
    Batch, Chains, Ellipsoid, LogDensity, POINTS, Proposal, REPLICATES, annealing, for_each,
    limits, standard_error, worst,
};
use crate::numeric::Upper;
use crate::numeric::elementary::{exp, select};
use crate::runtime::simd;

/// The points that a cloud starts with.
const FIRST_POINTS: usize = 2048;
/// The most points in a cloud.
const MAX_POINTS: usize = 1 << 21;
/// The most coordinates in a cloud: 512 MB.
const MAX_FLOATS: usize = 1 << 26;
/// Chains are cheaper than a proposal of which a smaller share of the points count.
const LEAST_EFFICIENCY: f64 = 0.03;

/// Where points come from.
#[derive(Clone)]
pub enum Source {
    /// Sobol points, weighted by the density's ratio to the proposal.
    Proposal(Proposal),
    /// The positions of chains.
    Chains(Chains),
    /// A product grid, which has no replicates. Its error is its difference from another.
    Grid {
        /// The log of the factor by which its ellipsoid swells volumes.
        log_volume: f64,
        /// Its nodes on each axis.
        order: usize,
        /// The most that the density has of the highest polynomials that any axis can tell.
        roughness: f64,
    },
}

/// Weighted points. Batch number b belongs to replicate b mod 16.
#[derive(Clone)]
pub struct Cloud {
    pub(super) source: Source,
    dimensions: usize,
    /// For each batch, each coordinate as the density reports it.
    points: Vec<Batch>,
    log_weights: Vec<Batch>,
    /// They sum to one.
    weights: Vec<Batch>,
    /// The log of what they summed to.
    log_total: f64,
}

impl Cloud {
    /// Points enough for `judge`, which gives an answer and its worst standard error as a share of
    /// its limit. `start` is a guess at the mean and covariance. `None` if the error stays too large.
    pub fn settled<T>(
        density: &dyn LogDensity,
        start: Ellipsoid,
        judge: impl Fn(&Self) -> (T, f64),
    ) -> Option<(Self, T)> {
        let proposal = Proposal::fitted(density, start.clone());
        let guess = proposal.as_ref().map_or(start, |own| own.ellipsoid.clone());
        let weighted = proposal.filter(|own| own.efficiency >= LEAST_EFFICIENCY);
        weighted.and_then(|own| Self::grown_from(Source::Proposal(own), density, &judge)).or_else(
            || Self::grown_from(Source::Chains(Chains::tuned(density, guess)?), density, &judge),
        )
    }

    fn grown_from<T>(
        source: Source,
        density: &dyn LogDensity,
        judge: &impl Fn(&Self) -> (T, f64),
    ) -> Option<(Self, T)> {
        let mut cloud = Self::new(source, density, FIRST_POINTS)?;
        // The worst of many estimates of an error is well above the worst error itself.
        let aim = if cloud.dimensions < 32 { limits::AIM } else { 1.25 * limits::AIM };
        loop {
            let (answer, error) = judge(&cloud);
            let is_full = cloud.size() >= cloud.capacity();
            if error <= if is_full { limits::ENOUGH } else { aim } {
                return Some((cloud, answer));
            }
            let is_wasteful =
                cloud.efficiency() < 0.3 * LEAST_EFFICIENCY && cloud.size() >= 1 << 16;
            if is_full || is_wasteful {
                return None;
            }
            let factor = if error > 2.5 * aim { 4 } else { 2 };
            cloud.grow(density, factor * cloud.size())?;
        }
    }

    /// The first `size` points of `source`.
    pub fn new(source: Source, density: &dyn LogDensity, size: usize) -> Option<Self> {
        let mut cloud = Self {
            source,
            dimensions: density.dimensions(),
            points: Vec::new(),
            log_weights: Vec::new(),
            weights: Vec::new(),
            log_total: 0.0,
        };
        cloud.grow(density, size)?;
        Some(cloud)
    }

    /// The Gauss-Hermite grid with `order` nodes on each axis of `ellipsoid`.
    pub fn on_grid(density: &dyn LogDensity, ellipsoid: &Ellipsoid, order: usize) -> Option<Self> {
        let d = density.dimensions();
        let nodes = super::grid::nodes(d, order);
        let mut log_weights = vec![Batch::ZERO; nodes.len() / (3 * d + 1)];
        let mut points = vec![Batch::ZERO; log_weights.len() * d];
        let items =
            points.chunks_exact_mut(d).zip(&mut log_weights).zip(nodes.chunks_exact(3 * d + 1));
        for_each(items, density.cost(), |_, ((points, log_weights), nodes)| {
            points.copy_from_slice(&nodes[..d]);
            simd::dispatch(
                #[inline(always)]
                || ellipsoid.place(points),
            );
            *log_weights = nodes[d] + density.evaluate(points, None) + density.report(points);
        })?;
        let (weights, log_total) = normalised(&log_weights)?;
        let mut shares = vec![Batch::ZERO; 2 * d];
        for (nodes, &weights) in nodes.chunks_exact(3 * d + 1).zip(&weights) {
            Batch::add_scaled(&mut shares, weights, &nodes[d + 1..]);
        }
        let roughness = worst(shares.chunks_exact(2).map(|own| own[0].sum().hypot(own[1].sum())));
        let source =
            Source::Grid { log_volume: ellipsoid.root.log_determinant(), order, roughness };
        Some(Self { source, dimensions: d, points, log_weights, weights, log_total })
    }

    /// Adds points until it has `size`, a power of two, or is full. `None` if it was full already.
    pub fn grow(&mut self, density: &dyn LogDensity, size: usize) -> Option<()> {
        let (d, done) = (self.dimensions, self.log_weights.len());
        let batches = size.min(self.capacity()) / POINTS;
        if batches <= done {
            return None;
        }
        self.points.resize(batches * d, Batch::ZERO);
        self.log_weights.resize(batches, Batch::ZERO);
        let new_points = &mut self.points[done * d..];
        match &mut self.source {
            Source::Grid { .. } => return None,
            Source::Proposal(proposal) => {
                let items = new_points.chunks_exact_mut(d).zip(&mut self.log_weights[done..]);
                for_each(items, density.cost(), |number, (points, log_weights)| {
                    let batch = done + number;
                    deviates(batch % REPLICATES, batch / REPLICATES, points);
                    *log_weights = proposal.weigh(density, points);
                })?;
            }
            Source::Chains(chains) => {
                chains.record(density, new_points, &mut self.log_weights[done..])?
            }
        }
        (self.weights, self.log_total) = normalised(&self.log_weights)?;
        Some(())
    }

    /// The number of points.
    pub fn size(&self) -> usize {
        self.weights.len() * POINTS
    }

    /// The most points that it may have.
    pub fn capacity(&self) -> usize {
        (1 << (MAX_FLOATS / self.dimensions).ilog2()).clamp(FIRST_POINTS, MAX_POINTS)
    }

    /// The memory that it takes, in floats.
    pub fn floats(&self) -> usize {
        self.size() * (self.dimensions + 2)
    }

    /// Whether its points come from chains.
    pub fn is_from_chains(&self) -> bool {
        matches!(self.source, Source::Chains(_))
    }

    fn efficiency(&self) -> f64 {
        effective_size(&self.weights) / self.size() as f64
    }

    /// The weight of each point. They sum to one.
    pub fn weights(&self) -> &[Batch] {
        &self.weights
    }

    /// The coordinates of each batch.
    pub fn batches(&self) -> impl ExactSizeIterator<Item = &[Batch]> {
        self.points.chunks_exact(self.dimensions)
    }

    /// One coordinate of every point.
    pub fn coordinate(&self, axis: usize) -> Vec<Batch> {
        self.batches().map(|points| points[axis]).collect()
    }

    /// `shift` plus the combination of each point's first coordinates with these `weights`.
    pub fn combination(&self, weights: &[f64], shift: f64) -> Vec<Batch> {
        let mut values = vec![Batch::ZERO; self.weights.len()];
        simd::dispatch(
            #[inline(always)]
            || {
                for (value, points) in values.iter_mut().zip(self.batches()) {
                    let mut sum = Batch::splat(shift);
                    for (&weight, coordinate) in weights.iter().zip(points) {
                        if weight != 0.0 {
                            sum.add_times(weight, coordinate);
                        }
                    }
                    *value = sum;
                }
            },
        );
        values
    }

    /// What `function` makes of each batch, if that takes so many `nanoseconds`.
    pub fn map(
        &self,
        nanoseconds: usize,
        function: impl Fn(&[Batch]) -> Batch + Sync,
    ) -> Option<Vec<Batch>> {
        let mut values = vec![Batch::ZERO; self.weights.len()];
        let items = values.iter_mut().zip(self.batches());
        for_each(items, nanoseconds, |_, (value, points)| *value = function(points))?;
        Some(values)
    }

    /// The mean and covariance of the points.
    pub fn ellipsoid(&self) -> Option<Ellipsoid> {
        weighted_ellipsoid(&self.points, &self.weights)
    }

    /// The standard error of [`Self::log_integral`], as a share of its limit. Weights that a few
    /// points rule may hide others yet larger, so they count as an error too.
    pub fn weight_error(&self) -> f64 {
        const LARGEST_WEIGHT: f64 = 0.015;
        let mut totals = [0.0; REPLICATES];
        for (batch, weights) in self.weights.iter().enumerate() {
            totals[batch % REPLICATES] += REPLICATES as f64 * weights.sum();
        }
        worst([
            standard_error(totals) / limits::LOG_EVIDENCE,
            self.largest_weight() / LARGEST_WEIGHT,
        ])
    }

    pub(super) fn largest_weight(&self) -> f64 {
        greatest(&self.weights)
    }

    /// The log of the mean weight, before they were scaled.
    pub(super) fn log_mean_weight(&self) -> f64 {
        self.log_total - (self.size() as f64).ln()
    }

    /// Where its points come from.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// [`Self::log_integral`] on a grid, which needs no density; NaN for any other cloud.
    pub fn log_total_on_grid(&self) -> f64 {
        if let Source::Grid { log_volume, .. } = self.source {
            self.log_total + log_volume
        } else {
            f64::NAN
        }
    }

    /// The log of the integral of `density`. With chains this is dear, and it may fail.
    pub fn log_integral(&self, density: &dyn LogDensity) -> Option<f64> {
        match &self.source {
            Source::Grid { .. } => Some(self.log_total_on_grid()),
            Source::Proposal(proposal) => Some(self.log_mean_weight() + proposal.log_volume()),
            Source::Chains(chains) => {
                Some(self.log_mean_weight() + annealing::log_integral(density, chains)?)
            }
        }
    }
}

fn greatest(values: &[Batch]) -> f64 {
    let mut most = Batch::splat(f64::NEG_INFINITY);
    for own in values {
        most = Batch::from_fn(|lane| select(own.0[lane] > most.0[lane], own.0[lane], most.0[lane]));
    }
    most.0.into_iter().fold(f64::NEG_INFINITY, f64::max)
}

/// Weights that sum to one, and the log of what they summed to. NaN counts for nothing.
pub(super) fn normalised(log_weights: &[Batch]) -> Option<(Vec<Batch>, f64)> {
    let mut weights = log_weights.to_vec();
    let most = greatest(log_weights);
    let total = simd::dispatch(
        #[inline(always)]
        || {
            let mut totals = Batch::ZERO;
            for own in &mut weights {
                for value in &mut own.0 {
                    *value = select(*value - most > -200.0, exp(*value - most), 0.0);
                }
                totals += *own;
            }
            let scale = Batch::splat(1.0 / totals.sum());
            for own in &mut weights {
                *own = *own * scale;
            }
            totals.sum()
        },
    );
    most.is_finite().then(|| (weights, most + total.ln()))
}

/// The mean and covariance of `points`, under `weights` that sum to one. The root is found by
/// reflections, a block of points at a time, so nothing is squared.
pub(super) fn weighted_ellipsoid(points: &[Batch], weights: &[Batch]) -> Option<Ellipsoid> {
    const BLOCK: usize = 16;
    let d = points.len() / weights.len();
    simd::dispatch(
        #[inline(always)]
        || {
            let mut sums = vec![Batch::ZERO; d];
            for (points, weights) in points.chunks_exact(d).zip(weights) {
                for (sum, coordinate) in sums.iter_mut().zip(points) {
                    sum.add_product(weights, coordinate);
                }
            }
            let centre: Box<[f64]> = sums.iter().map(|sum| sum.sum()).collect();

            // Row i of the root holds coordinate i's part of the points so far, and is continued by
            // that coordinate's part of the block.
            let mut root = Upper::diagonal(d, 0.0);
            let mut block = vec![[Batch::ZERO; BLOCK]; d];
            for (points, weights) in points.chunks(BLOCK * d).zip(weights.chunks(BLOCK)) {
                block.fill([Batch::ZERO; BLOCK]);
                for (batch, (points, weights)) in points.chunks_exact(d).zip(weights).enumerate() {
                    let scale = Batch::from_fn(|lane| weights.0[lane].sqrt());
                    for axis in 0..d {
                        block[axis][batch] = (points[axis] - Batch::splat(centre[axis])) * scale;
                    }
                }
                for j in (0..d).rev() {
                    let (earlier, rest) = block.split_at_mut(j);
                    let old = root[(j, j)];
                    let length = (old * old + inner(&rest[0], &rest[0])).sqrt();
                    root[(j, j)] = length;
                    if length == 0.0 {
                        continue;
                    }
                    for (i, other) in earlier.iter_mut().enumerate() {
                        // A Householder reflection moves the block's part of row j to the diagonal.
                        let new = (root[(i, j)] * old + inner(other, &rest[0])) / length;
                        let share = (root[(i, j)] + new) / (old + length);
                        for (other, own) in other.iter_mut().zip(&rest[0]) {
                            other.add_times(-share, own);
                        }
                        root[(i, j)] = new;
                    }
                }
            }
            root.log_determinant().is_finite().then_some(Ellipsoid { centre, root })
        },
    )
}

#[inline(always)]
fn inner(a: &[Batch], b: &[Batch]) -> f64 {
    let mut sum = Batch::ZERO;
    for (a, b) in a.iter().zip(b) {
        sum.add_product(a, b);
    }
    sum.folded()
}
