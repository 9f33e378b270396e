//! Weighted sets of parameters that stand for their posterior, in tiers that double in size.
//!
//! The last tier is the whole cloud. The others are its first points, weighted and moved until
//! their moments are the cloud's.

use std::sync::OnceLock;

use super::super::integration::Cloud;
use super::coordinates::Coordinates;
use super::problem::{Points, Problem, lane_of};
use super::{Eight, not_converged};
use crate::Result;
use crate::numeric::Upper;
use crate::numeric::lanes::{LANES, Lanes};
use crate::posterior::integration::Ellipsoid;
use crate::runtime::simd;

/// A covariance is matched only by at least so many nodes for each of its rows.
const NODES_PER_MOMENT: usize = 4;

/// One tier.
pub struct Nodes {
    pub points: Vec<Points>,
    /// They sum to one. A few may be negative.
    pub weights: Vec<Eight>,
}

impl Nodes {
    /// The weighted mean of a `quantity`.
    pub fn mean(&self, quantity: impl Fn(&Points) -> Eight) -> f64 {
        let terms =
            self.points.iter().zip(&self.weights).map(|(own, &weight)| weight * quantity(own));
        terms.fold(Eight::ZERO, |sum, own| sum + own).sum()
    }

    /// The mean of the coefficients in the standard coordinates of `frame`, and if `with_root` the
    /// root of their covariance there.
    fn moments(&self, frame: &Ellipsoid, with_root: bool) -> (Vec<f64>, Option<Upper>) {
        let (p, inverse) = (frame.centre.len(), frame.root.inverse());
        let mut sums = vec![Eight::ZERO; p];
        let mut products = vec![Eight::ZERO; if with_root { p * p } else { 0 }];
        simd::dispatch(
            #[inline(always)]
            || {
                for (points, &weights) in self.points.iter().zip(&self.weights) {
                    let mut scores = points.values[..p].to_vec();
                    shift(&mut scores, -1.0, &frame.centre);
                    inverse.apply_lanes(&mut scores);
                    Lanes::add_scaled(&mut sums, weights, &scores);
                    for (i, row) in products.chunks_exact_mut(p).enumerate() {
                        Lanes::add_scaled(&mut row[i..], weights * scores[i], &scores[i..]);
                    }
                }
            },
        );
        let mean: Vec<f64> = sums.iter().map(|own| own.sum()).collect();
        let covariance = |i: usize, j: usize| products[i * p + j].sum() - mean[i] * mean[j];
        let root = with_root.then(|| Upper::from_fn(p, covariance).reverse_cholesky(0.0).ok());
        (mean, root.flatten())
    }

    /// Moves the coefficients until they have the mean of `target`, and its covariance if the
    /// nodes are enough for that.
    fn match_coefficients(&mut self, target: &Ellipsoid) {
        let p = target.centre.len();
        let (mut mean, root) =
            self.moments(target, self.points.len() * LANES >= NODES_PER_MOMENT * p);
        target.root.apply(&mut mean);
        let stretch = root.map(|own| target.root.times(&target.root.times(&own).inverse()));
        for coefficients in self.points.iter_mut().map(|own| &mut own.values[..p]) {
            shift(coefficients, -1.0, &target.centre);
            shift(coefficients, -1.0, &mean);
            stretch.iter().for_each(|own| own.apply_lanes(coefficients));
            shift(coefficients, 1.0, &target.centre);
        }
    }

    /// Changes the weights as little as will make the mean of each of the `features` zero (Deville
    /// and Särndal 1992), if the nodes are enough for that.
    fn calibrate(&mut self, features: &Features) {
        let with_one = |points: &Points| [vec![Eight::ONE], features.at(points)].concat();
        let values: Vec<Vec<Eight>> = self.points.iter().map(with_one).collect();
        let sizes: Vec<Eight> = self.weights.iter().map(|own| Lanes(own.0.map(f64::abs))).collect();
        let total = |weights: &[Eight], i: usize, j: usize| {
            let terms = values.iter().zip(weights).map(|(own, &weight)| weight * own[i] * own[j]);
            terms.fold(Eight::ZERO, |sum, own| sum + own).sum()
        };
        let count = values[0].len();
        let root = Upper::from_fn(count, |i, j| total(&sizes, i, j)).cholesky(1e-9);
        let (Ok(root), true) = (root, 2 * count < values.len() * LANES) else { return };
        let excess = |i: usize| total(&self.weights, i, 0) - f64::from(i == 0);
        let (inverse, mut tilt) = (root.inverse(), (0..count).map(excess).collect::<Vec<_>>());
        inverse.apply_transposed(&mut tilt);
        inverse.apply(&mut tilt);
        for ((weight, size), own) in self.weights.iter_mut().zip(sizes).zip(&values) {
            *weight = *weight - size * Lanes::dot_shared(own, &tilt);
        }
    }
}

#[inline(always)]
fn shift(values: &mut [Eight], sign: f64, by: &[f64]) {
    values.iter_mut().zip(by).for_each(|(value, by)| *value += Eight::splat(sign * by));
}

/// Bounded functions of the spreads and φ, whose posterior means are zero.
struct Features {
    /// The mean of each of the last parameters.
    centres: Vec<f64>,
    means: Vec<f64>,
}

impl Features {
    fn new(problem: &Problem, whole: &Nodes) -> Self {
        let axes = problem.terms()..problem.dimensions();
        let centres = axes.map(|axis| whole.mean(|own| own.values[axis])).collect();
        let mut features = Self { centres, means: Vec::new() };
        let mut sums = vec![Eight::ZERO; 2 * features.centres.len()];
        for (points, &weights) in whole.points.iter().zip(&whole.weights) {
            Lanes::add_scaled(&mut sums, weights, &features.at(points));
        }
        features.means = sums.iter().map(|own| own.sum()).collect();
        features
    }

    fn at(&self, points: &Points) -> Vec<Eight> {
        let others = &points.values[points.values.len() - self.centres.len()..];
        let mut features = Vec::with_capacity(2 * others.len());
        for (values, centre) in others.iter().zip(&self.centres) {
            let bounded = Lanes(values.0.map(|value| (value - centre).tanh()));
            features.extend([bounded, bounded * bounded]);
        }
        shift(&mut features, -1.0, &self.means);
        features
    }
}

/// Tier t has 8 × 2ᵗ nodes.
pub struct Tiers {
    pub whole: Nodes,
    /// The mean and covariance of the coefficients.
    pub ellipsoid: Ellipsoid,
    features: Features,
    /// For each point, its importance if it was evaluated, and the proposal's guess at that.
    importances: Vec<(Option<f64>, f64)>,
    lower: Vec<OnceLock<Nodes>>,
}

impl Tiers {
    pub fn new(problem: &Problem, coordinates: &Coordinates, cloud: &Cloud) -> Result<Self> {
        let placed = coordinates.placed(problem, &cloud.points)?;
        let mut points: Vec<Points> = placed.into_iter().map(|(points, _)| points).collect();
        let particles = cloud.particles.iter().enumerate();
        let mut importances: Vec<_> = particles
            .map(|(index, own)| ((index < cloud.evaluated).then_some(own.importance), own.guess))
            .collect();
        // A point so remote that it has no coefficients counts for nothing.
        for (index, importance) in importances.iter_mut().enumerate() {
            let coefficients = &mut points[index / LANES].values[..problem.terms()];
            if !coefficients[0].0[index % LANES].is_finite() {
                *importance = (importance.0.and(Some(0.0)), 0.0);
                let centres = coefficients.iter_mut().zip(&coordinates.frame.centre);
                centres.for_each(|(own, &centre)| own.0[index % LANES] = centre);
            }
        }
        let whole = Nodes { points, weights: weights_of(&importances) };
        let frame = &coordinates.frame;
        let (mut centre, root) = whole.moments(frame, true);
        frame.root.apply(&mut centre);
        crate::numeric::add_scaled(&mut centre, 1.0, &frame.centre);
        let root = frame.root.times(&root.ok_or_else(not_converged)?);
        Ok(Self {
            ellipsoid: Ellipsoid { centre: centre.into(), root },
            features: Features::new(problem, &whole),
            lower: (0..whole.points.len().ilog2()).map(|_| OnceLock::new()).collect(),
            importances,
            whole,
        })
    }

    /// Whether the spreads and φ are known to about a tenth.
    pub fn is_narrow(&self) -> bool {
        self.features.means.iter().skip(1).step_by(2).all(|&mean_square| mean_square < 0.01)
    }

    /// The number of the last.
    pub fn top(&self) -> usize {
        self.lower.len()
    }

    /// The first that has the covariance of the coefficients.
    pub fn first_matched(&self) -> usize {
        let nodes = NODES_PER_MOMENT * self.ellipsoid.centre.len();
        nodes.div_ceil(LANES).next_power_of_two().ilog2() as usize
    }

    pub fn get(&self, tier: usize) -> &Nodes {
        let Some(slot) = self.lower.get(tier) else { return &self.whole };
        slot.get_or_init(|| {
            let points = self.whole.points[..1 << tier].to_vec();
            let mut nodes =
                Nodes { points, weights: weights_of(&self.importances[..LANES << tier]) };
            nodes.calibrate(&self.features);
            nodes.match_coefficients(&self.ellipsoid);
            nodes
        })
    }

    /// Points at evenly spaced quantiles of the sum of the effects' variances: more if they are cheap.
    pub fn typical(&self, problem: &Problem) -> Vec<Points> {
        let count = LANES * (20_000_000 / problem.cost()).clamp(1, 4);
        let point = |index: usize| (&self.whole.points[index / LANES], index % LANES);
        let weighed = self.importances.iter().enumerate().filter_map(|(index, own)| {
            let (points, lane) = point(index);
            let variance = points.root.as_flattened().iter().map(|own| own.0[lane].powi(2));
            Some((variance.sum::<f64>(), own.0?, index))
        });
        let mut weighed: Vec<_> = weighed.collect();
        weighed.sort_by(|a, b| a.0.total_cmp(&b.0));
        let step = weighed.iter().map(|own| own.1).sum::<f64>() / count as f64;
        let (mut rows, mut left) = (Vec::new(), 0.5 * step);
        for (_, weight, index) in weighed {
            left -= weight;
            while left < 0.0 {
                let (points, lane) = point(index);
                rows.extend(lane_of(&points.values, lane));
                left += step;
            }
        }
        rows.chunks(LANES * problem.dimensions()).map(|own| problem.points_of(own)).collect()
    }
}

/// All the points integrate the proposal's guess, and the evaluated ones its error.
fn weights_of(importances: &[(Option<f64>, f64)]) -> Vec<Eight> {
    let evaluated = || importances.iter().map_while(|&(own, guess)| Some((own?, guess)));
    let all_guesses: f64 = importances.iter().map(|own| own.1).sum();
    let (total, guesses) = evaluated().fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
    let weight = |(own, guess): (Option<f64>, f64)| {
        guess / all_guesses + own.map_or(0.0, |own| own / total - guess / guesses)
    };
    importances.as_chunks().0.iter().map(|own| Lanes(own.map(weight))).collect()
}
