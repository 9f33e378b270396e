//! A few values of the spreads, weighted to stand for them all in every other question.
//!
//! They are the first points of the cloud that matter. Their weights are tilted until they agree
//! with the cloud on the functions through which the spreads act. Their number doubles until
//! half of them give the same answers as all.
//!
//! If the spreads of the large groupings are known closely, answers are all but linear in them. They
//! then take only a few values that have the right mean and covariance, which the nodes share.

use faer::Mat;

use super::Progress;
use super::combination::{Combination, Evaluator, UNSEEN};
use super::conditional::Conditional;
use super::dense::{LANES, add_lower_times, cholesky};
use super::density::DEAR;
use super::elimination::LevelPrior;
use super::equations::{Equations, Parts};
use super::integration::{Cloud, Evaluation, Particle, not_converged};
use super::leading::Leading;
use super::mixture::{NORMAL_DF, StudentMixture};
use super::products::Pair;
use super::tilting::{Features, tilted};
use crate::Result;
use crate::dist::{Probability, QuantileCache};
use crate::numeric::squares;
use crate::runtime::{memory, parallel};

/// How far the answers of half the nodes may be from those of all, in sds: the mean, the sd and the
/// two ends. That is about the error of all, so these are a third of what is promised.
const TOLERANCES: [f64; 4] = [0.01, 0.01, 0.035, 0.035];

const MAX_NODES: usize = 16_384;

/// A coordinate is known closely if its sd is no more than this. The error that follows is of the
/// order of its cube.
const NARROW: f64 = 0.08;

/// The weighted posteriors whose mixture is the model's.
#[derive(Default)]
pub struct Nodes {
    /// Row-major.
    pub points: Vec<f64>,
    /// The large groupings of `conditionals[i]` are in `leadings[i % leadings.len()]`.
    pub leadings: Vec<Leading>,
    /// Each holds four nodes.
    pub conditionals: Vec<Conditional>,
    /// They sum to one.
    pub weights: Vec<f64>,
    /// The square of the scale of sigma at each.
    pub variances: Vec<f64>,
    /// Those of sigma.
    pub df: f64,
}

impl Nodes {
    pub fn choose(
        parts: &Parts,
        equations: Equations,
        cloud: &Cloud,
        progress: Progress,
    ) -> Result<Self> {
        let mut nodes = Self { df: equations.sigma.df().min(NORMAL_DF), ..Self::default() };
        let is_leading = parts.leading_coordinates();
        let shared =
            if equations.cost > DEAR { balanced_points(cloud, &is_leading)? } else { None };
        if let Some(points) = &shared {
            nodes.add_leadings(equations, points, progress)?;
            if !is_leading.contains(&false) {
                nodes.add(equations, points)?;
                nodes.weights = vec![1.0 / points.len() as f64; points.len()];
                return Ok(nodes);
            }
        }

        let (features, probes) = (Features::new(parts.groupings(), cloud)?, probes(parts));
        let (mut candidates, mut log_weights, mut values) =
            (thinned(cloud), Vec::new(), Vec::new());
        let least = shared.as_ref().map_or(16, |points| 8 * points.len());
        let mut count = (200_000 / equations.cost)
            .min(128)
            .max(3 * cloud.dimension)
            .max(least)
            .next_power_of_two();
        while count <= MAX_NODES {
            let added: Vec<_> = candidates.by_ref().take(count - log_weights.len()).collect();
            if log_weights.len() + added.len() < count {
                break;
            }
            let mut points: Vec<_> = added.iter().map(|own| own.point.to_vec()).collect();
            match &shared {
                Some(shared) => {
                    for (point, shared) in points.iter_mut().zip(shared.iter().cycle()) {
                        (0..point.len())
                            .filter(|&axis| is_leading[axis])
                            .for_each(|axis| point[axis] = shared[axis]);
                    }
                }
                None => nodes.add_leadings(equations, &points, progress)?,
            }
            for ((candidate, point), own) in
                added.iter().zip(&points).zip(nodes.add(equations, &points)?)
            {
                let exact = own.log_density - candidate.particle.log_proposal;
                log_weights.push(
                    if shared.is_some() { candidate.particle.importance.ln() } else { exact }
                        - candidate.kept.ln(),
                );
                values.push(features.centred(point, own.log_scale));
            }
            nodes.weights = tilted(&log_weights, &values)?;
            // One half might agree by luck, so there are two: the first, and every other quarter.
            let half = |is_in: &dyn Fn(usize) -> bool| {
                let kept = log_weights
                    .iter()
                    .enumerate()
                    .map(|(node, &own)| if is_in(node) { own } else { f64::NEG_INFINITY });
                tilted(&kept.collect::<Vec<_>>(), &values)
            };
            let halves =
                [half(&|node| node < count / 2)?, half(&|node| node / (count / 4) % 2 == 0)?];
            if nodes.agree(equations, &probes, &halves)? {
                return Ok(nodes);
            }
            count *= 2;
        }
        Err(not_converged())
    }

    /// Eliminates the large groupings at `points`, whose number is a multiple of four.
    fn add_leadings(
        &mut self,
        equations: Equations,
        points: &[Vec<f64>],
        progress: Progress,
    ) -> Result<()> {
        let (dense, held) = (equations.plan.dense(), LANES * self.leadings.len() + points.len());
        let at_work = 2 * points.len().min(LANES * parallel::threads());
        memory::require(held / 2 + at_work, dense * dense, || {
            format!("{dense} crossed effects and fixed terms")
        })?;
        for points in slices(points).chunks(equations.points_between_reports()) {
            let tasks = points.chunks(LANES * parallel::grain(LANES * 3 * equations.cost));
            let of_batch = |batch: &[&[f64]]| {
                Leading::new(equations, batch, &LevelPrior::at(equations.groupings, batch), true)
            };
            let of_task =
                |own: &[&[f64]]| own.chunks(LANES).map(of_batch).collect::<Result<Vec<_>>>();
            self.leadings.extend(parallel::map(tasks.collect(), of_task)?.into_iter().flatten());
            progress(points.len())?;
        }
        Ok(())
    }

    /// Adds nodes at `points`, whose leading parts are at hand, and returns the density there.
    fn add(&mut self, equations: Equations, points: &[Vec<f64>]) -> Result<Vec<Evaluation>> {
        let (points, first) = (slices(points), self.conditionals.len());
        let batches: Vec<_> = points.chunks(LANES).zip(first..).collect();
        let of_batch = |&(batch, index): &(&[&[f64]], usize)| {
            let tail = self.leadings[index % self.leadings.len()].tail.clone();
            Conditional::new(equations, LevelPrior::at(equations.groupings, batch), tail)
        };
        let tasks =
            batches.chunks(parallel::grain(LANES * (2000 + equations.plan.tail().pow(3) / 20)));
        let solved = parallel::map(tasks.collect(), |own: &[_]| {
            own.iter().map(of_batch).collect::<Result<Vec<_>>>()
        })?;
        self.conditionals.extend(solved.into_iter().flatten());
        self.points.extend(points.concat());
        let eliminated = self.conditionals[first..].iter().flat_map(|own| &own.eliminated);
        self.variances.extend(eliminated.clone().map(|own| equations.sigma.variance(own.misfit)));
        Ok(points
            .iter()
            .zip(eliminated)
            .map(|(point, &own)| equations.evaluation(point, own))
            .collect())
    }

    /// The leading part of a node.
    pub fn leading(&self, node: usize) -> &Leading {
        &self.leadings[node / LANES % self.leadings.len()]
    }

    /// A mixture with these nodes' weights, for [`Self::fill`].
    pub fn mixture(&self) -> StudentMixture {
        let (weights, df) = (self.weights.clone(), self.df);
        StudentMixture { locations: weights.clone(), squared_scales: weights.clone(), weights, df }
    }

    /// Makes `mixture` the distribution of what was last `evaluated`, plus independent noise of
    /// variance `extra` times sigma².
    #[inline(always)]
    pub fn fill(&self, mixture: &mut StudentMixture, evaluated: &Evaluator, extra: f64) {
        mixture.locations.copy_from_slice(&evaluated.means);
        for (out, (own, unit)) in
            mixture.squared_scales.iter_mut().zip(evaluated.variances.iter().zip(&self.variances))
        {
            *out = (own.max(0.0) + extra) * unit;
        }
    }

    /// Whether the weights of each of the `halves` answer every probe as those of all the nodes do.
    fn agree(
        &self,
        equations: Equations,
        probes: &[Combination],
        halves: &[Vec<f64>],
    ) -> Result<bool> {
        let interval = Probability::interval(0.95)?;
        let tasks = probes.chunks(parallel::grain(100 * self.weights.len()));
        let verdicts = parallel::map(tasks.collect(), |probes: &[Combination]| {
            let mut evaluator = Evaluator::new(equations, &self.leadings, &self.conditionals);
            // How the nodes mix does not depend on the shape of their parts.
            let mut mixture = StudentMixture { df: NORMAL_DF, ..self.mixture() };
            let mut cache = QuantileCache::new(interval);
            let agrees = |probe: &Combination| {
                evaluator.evaluate(probe);
                self.fill(&mut mixture, &evaluator, 0.0);
                let mut summary = |weights: &[f64]| {
                    mixture.weights.copy_from_slice(weights);
                    mixture.summary(&mut cache).row().map(|value| value.or_nan())
                };
                let whole = summary(&self.weights);
                let is_near = |half: [f64; 4]| {
                    (0..4).all(|own| {
                        (half[own] - whole[own]).abs()
                            <= TOLERANCES[own] * whole[1] + 1e-15 * whole[0].abs()
                    })
                };
                halves.iter().all(|weights| is_near(summary(weights)))
            };
            Ok(probes.iter().all(agrees))
        })?;
        Ok(!verdicts.contains(&false))
    }
}

fn slices(points: &[Vec<f64>]) -> Vec<&[f64]> {
    points.iter().map(Vec::as_slice).collect()
}

/// If the coordinates that are `wanted` are all narrow, a few points in which they have the mean and
/// covariance of the `cloud`: the rows of a Hadamard matrix, stretched and turned.
fn balanced_points(cloud: &Cloud, wanted: &[bool]) -> Result<Option<Vec<Vec<f64>>>> {
    let axes: Vec<_> = (0..wanted.len()).filter(|&axis| wanted[axis]).collect();
    let expect = |value: &dyn Fn(&[f64]) -> f64| {
        cloud.iter().map(|(point, own)| own.weight * value(point)).sum::<f64>()
    };
    let mean: Vec<_> = axes.iter().map(|&axis| expect(&|point| point[axis])).collect();
    let entry = |i: usize, j: usize| {
        if i < j {
            0.0
        } else {
            expect(&|point| (point[axes[i]] - mean[i]) * (point[axes[j]] - mean[j]))
        }
    };
    if (0..axes.len()).any(|i| entry(i, i) > NARROW * NARROW) {
        return Ok(None);
    }
    let Some(root) = cholesky(Mat::from_fn(axes.len(), axes.len(), entry))? else {
        return Ok(None);
    };
    let point = |row: usize| {
        let sign =
            |column: usize| if (row & column).count_ones().is_multiple_of(2) { 1.0 } else { -1.0 };
        let (mut values, mut point) = (mean.clone(), vec![0.0; wanted.len()]);
        add_lower_times(&root, &(1..=axes.len()).map(sign).collect::<Vec<_>>(), &mut values);
        axes.iter().zip(values).for_each(|(&axis, value)| point[axis] = value);
        point
    };
    Ok(Some((0..(axes.len() + 1).next_power_of_two().max(LANES)).map(point).collect()))
}

/// A point that may become a node.
struct Candidate<'a> {
    point: &'a [f64],
    particle: &'a Particle,
    /// The chance that it had of being picked.
    kept: f64,
}

/// The cloud's points, of which the light ones are kept with a probability that makes up for it.
fn thinned(cloud: &Cloud) -> impl Iterator<Item = Candidate<'_>> {
    const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
    let importances: Vec<_> = cloud.particles.iter().map(|own| own.importance).collect();
    let typical = squares(&importances) / importances.iter().sum::<f64>();
    // Where most points matter, light ones are kept more often, since they reach the tails.
    let light = typical * if typical < 2.0 { 0.05 } else { 0.5 };
    cloud.iter().zip(1..).filter_map(move |((point, particle), index)| {
        let kept = (particle.importance / light).min(1.0);
        ((f64::from(index) * GOLDEN_RATIO).fract() < kept).then_some(Candidate {
            point,
            particle,
            kept,
        })
    })
}

/// The quantities on which nodes are checked: the fixed terms, fresh effects, and the effects of
/// some levels, among them those that stand out most.
fn probes(parts: &Parts) -> Vec<Combination> {
    const SPREAD_OUT: usize = 12;
    let p = parts.baseline.p;
    let mut probes = Vec::new();
    for term in (0..p).step_by(p.div_ceil(32)).chain([p]) {
        let mut probe = Combination::new(p);
        probe.form.copy_from_slice(parts.baseline.forms().coefficient(term));
        probes.push(probe);
    }
    for (grouping, scales) in parts.scales.iter().enumerate() {
        let (structure, table) = (&parts.products.structure, &parts.products.tables[grouping]);
        let pair = Pair { first: grouping, second: grouping };
        let (k, length, levels) =
            (scales.scales.len(), structure.row_length(pair), parts.products.levels[grouping]);
        for column in 0..k {
            let rows = table
                .sums
                .chunks_exact(structure.width(pair))
                .map(|cell| &cell[column * length..][..length]);
            let scores = rows.map(|row| {
                parts.baseline.residual(&row[k..]).powi(2) / (row[column] + f64::MIN_POSITIVE)
            });
            let outlier = scores
                .zip(&table.levels[0])
                .max_by(|a, b| a.0.total_cmp(&b.0))
                .map(|(_, &level)| level);
            for level in (0..levels as u32)
                .step_by(levels.div_ceil(SPREAD_OUT))
                .chain(outlier)
                .chain([UNSEEN])
            {
                let mut probe = Combination::new(p);
                probe.add_level(grouping, level, k).copy_from_slice(&scales.of_column(column));
                probes.push(probe);
            }
        }
    }
    probes
}
