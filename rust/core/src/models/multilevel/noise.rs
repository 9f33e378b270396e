//! A sigma for each level of one key, pooled as `GroupNoise` pools it.
//!
//! The fit with one sigma gives the residuals. Spreads and effects then weigh each level's rows by
//! its own noise. The fixed effects do not, because among skewed rows a high level is also a noisy
//! one, and would count for too little; their covariance allows for the unequal noise instead.

use faer::Mat;

use super::combination::{Combination, UNSEEN};
use super::conditional::Conditional;
use super::dense::LANES;
use super::elimination::LevelPrior;
use super::leading::{Leading, Tail};
use super::products::Pair;
use super::residuals::Residuals;
use super::system::Weighting;
use super::{Multilevel, Progress};
use crate::columns::Table;
use crate::dist::{InverseGamma, Probability, QuantileCache, Summary};
use crate::models::GroupNoise;
use crate::models::group_noise::{PooledNoise, rounded_df};
use crate::models::pooling::{Noise, learn_noise, learn_normal};
use crate::numeric::{add_scaled, dot};
use crate::runtime::parallel;
use crate::stats::{Stats, Totals};
use crate::{Error, Result};

/// With fewer levels that vary, their means tell nothing of skew.
const FEWEST_MEANS: usize = 8;

pub struct LevelNoise {
    /// Of each level, and then of one that is unseen.
    pooled: Vec<PooledNoise>,
    /// The shared sigma² over that by which each level's rows are weighed.
    pub weights: Vec<f64>,
    /// For each grouping that is nested in the key, the degrees of freedom of each level's effects.
    dfs: Vec<Option<Vec<f64>>>,
}

impl LevelNoise {
    /// The posterior of a level's sigma².
    pub fn variance(&self, level: u32) -> InverseGamma {
        self.pooled[(level as usize).min(self.weights.len())].variance()
    }

    /// The degrees of freedom of a new observation in a `level`, whose mean has `df` of its own and
    /// makes up this `share` of its variance.
    pub fn observation_df(&self, level: u32, df: f64, share: f64) -> f64 {
        rounded_df(1.0 / (share / df + (1.0 - share) / (2.0 * self.variance(level).shape)))
    }
}

impl Multilevel {
    /// Fits again, with a sigma for each level of `key`.
    pub(super) fn with_noise_by(self, key: usize, progress: Progress) -> Result<Self> {
        let shared = dot(&self.nodes.weights, &self.nodes.variances);
        let residuals = self.mean_residuals()?;
        let evidence = self.noise_evidence(key, shared, &residuals);
        let summaries = self.level_summaries(key, &evidence, &residuals);
        let (prior, between) = match &summaries {
            Some(summaries) => noise_beside_means(summaries)?,
            None => (learn_noise(&evidence)?, 0.0),
        };
        let pooled: Vec<_> = evidence
            .iter()
            .chain([&(0.0, 0.0)])
            .map(|&(squares, df)| prior.pooled(squares, df))
            .collect();
        let weighting = |(level, own): (usize, &PooledNoise)| {
            let variance = prior.sigma.powi(2) * own.mean_variance();
            let shift = |&Totals { n, weight, .. }: &Totals| {
                variance / (variance + weight * between) * own.skew_correction(n, weight)
            };
            Weighting {
                weight: shared / variance,
                shift: summaries.as_ref().map_or(0.0, |all| shift(&all[level])),
            }
        };
        let weightings: Vec<_> =
            pooled[..evidence.len()].iter().enumerate().map(weighting).collect();
        let weights: Vec<_> = weightings.iter().map(|own| own.weight).collect();

        let mut parts = self.parts;
        parts.baseline.fix_sigma(shared.sqrt());
        parts
            .scales
            .iter_mut()
            .flat_map(|own| &mut own.scales)
            .for_each(|scale| *scale *= shared.sqrt());
        let mut fit = Self::solve(parts, &weightings, progress)?;
        let dfs = (0..fit.parts.groupings().len())
            .map(|grouping| fit.level_dfs(grouping, key, &pooled))
            .collect();
        fit.unweigh_fixed_effects(&weights)?;
        fit.noise = Some(LevelNoise { pooled, weights, dfs });
        Ok(fit)
    }

    /// For each level of `key`, a residual sum of squares and its degrees of freedom. The effects of
    /// the finest grouping within it are fitted freely, so that their shrinkage is not taken for noise.
    fn noise_evidence(&self, key: usize, shared: f64, residuals: &Residuals) -> Vec<(f64, f64)> {
        let (products, stats) = (&self.parts.products, &self.parts.stats);
        let mut evidence: Vec<_> = residuals
            .squares
            .iter()
            .enumerate()
            .map(|(level, &own)| (own, stats.group(level).n))
            .collect();
        let totals = evidence.clone();
        let nested = (0..self.parts.groupings().len())
            .filter_map(|own| Some((own, products.holders(own, key)?)));
        if let Some((grouping, holders)) = nested.max_by_key(|(_, holders)| holders.len()) {
            let (pair, table) =
                (Pair { first: grouping, second: grouping }, &products.tables[grouping]);
            let (k, length) =
                (self.parts.groupings()[grouping].columns(), products.structure.row_length(pair));
            for (cell, &level) in
                table.sums.chunks_exact(products.structure.width(pair)).zip(&table.levels[0])
            {
                let (explained, rank) =
                    explained(cell, length, &residuals.scores[grouping][level as usize * k..][..k]);
                let own = &mut evidence[holders[level as usize] as usize];
                *own = (own.0 - explained, own.1 - rank);
            }
        }
        for (own, total) in evidence.iter_mut().zip(totals) {
            if own.0 < 1e-9 * total.0.max(shared) || own.1 <= 0.0 {
                *own = (0.0, own.1.max(0.0));
            }
        }
        // Whatever else was fitted has taken its degrees of freedom from every level alike.
        let (squares, df) =
            evidence.iter().fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        let left = (squares / shared / df).min(1.0);
        evidence.into_iter().map(|(squares, df)| (squares, df * left)).collect()
    }

    /// If the levels of `key` have intercepts, each one's own mean beside its `evidence` of noise.
    /// Together they show whether the rows are skewed.
    fn level_summaries(
        &self,
        key: usize,
        evidence: &[(f64, f64)],
        residuals: &Residuals,
    ) -> Option<Vec<Totals>> {
        let (grouping, stats) = (self.parts.groupings().get(key)?, &self.parts.stats);
        let (block, _) = grouping.blocks().zip(&grouping.terms).find(|(_, term)| term.intercept)?;
        let summary = |(level, &(squares, df)): (usize, &(f64, f64))| {
            let (place, weight) =
                (level * grouping.columns() + block.start, stats.group(level).high[0]);
            let mean = residuals.effects[key][place] + residuals.scores[key][place] / weight;
            Totals::from_mean(df + 1.0, weight, mean, squares)
        };
        let has_enough = evidence.iter().filter(|&&(_, df)| df >= 1.0).count() >= FEWEST_MEANS;
        (stats.layout().intercept && has_enough)
            .then(|| evidence.iter().enumerate().map(summary).collect())
    }

    /// The more that a level's effects owe to its own rows, the more its uncertain noise matters.
    fn level_dfs(&self, grouping: usize, key: usize, pooled: &[PooledNoise]) -> Option<Vec<f64>> {
        let holders = self.parts.products.holders(grouping, key)?;
        let k = self.parts.groupings()[grouping].columns();
        let (mut evaluator, mut combination) =
            (self.evaluator(), Combination::new(self.parts.baseline.p));
        let mut variance = |level: u32| {
            combination.clear_effects();
            combination.add_level(grouping, level, k)[0] = 1.0;
            evaluator.evaluate(&combination);
            dot(&evaluator.variances, &self.nodes.weights)
        };
        let prior = variance(UNSEEN);
        Some(
            holders
                .iter()
                .zip(0..)
                .map(|(&holder, level)| pooled[holder as usize].df(1.0 - variance(level) / prior))
                .collect(),
        )
    }

    /// Gives the fixed effects the mean that they have under one sigma, and its sandwich covariance
    /// under the noise that `weights` stand for.
    fn unweigh_fixed_effects(&mut self, weights: &[f64]) -> Result<()> {
        // The sandwich is the covariance less its derivative as each level's rows weigh more by
        // their excess variance.
        let excesses: Vec<_> = weights.iter().map(|weight| 1.0 / weight - 1.0).collect();
        let step = 1e-3 / excesses.iter().fold(1.0, |most: f64, own| most.max(own.abs()));
        let moved: Vec<_> =
            excesses.iter().map(|excess| Weighting::by(1.0 + step * excess)).collect();
        let (parts, p) = (&self.parts, self.parts.baseline.p);
        let systems =
            [parts.system(&vec![Weighting::by(1.0); weights.len()]), parts.system(&moved)];
        let points: Vec<_> = self.nodes.points.chunks_exact(self.cloud.dimension).collect();
        let batches: Vec<_> = points.chunks(LANES).collect();
        let priors = |batch: usize| LevelPrior::at(parts.groupings(), batches[batch]);
        let tails_of = |batch: usize| -> Result<Vec<Tail>> {
            let tail = |system| {
                Ok(Leading::new(parts.equations(system), batches[batch], &priors(batch), false)?
                    .tail)
            };
            systems.iter().map(tail).collect()
        };
        let tails = parallel::map((0..self.nodes.leadings.len()).collect(), tails_of)?;
        parallel::map(
            self.nodes.conditionals.iter_mut().enumerate().collect(),
            |(batch, conditional)| {
                let solve = |own: usize| {
                    Conditional::new(
                        parts.equations(&systems[own]),
                        priors(batch),
                        tails[batch % tails.len()][own].clone(),
                    )
                };
                let (plain, moved) = (solve(0)?, solve(1)?);
                for lane in 0..LANES {
                    let ((mean, covariance), (_, other)) =
                        (plain.latents(p, lane), moved.latents(p, lane));
                    let sandwich = Mat::from_fn(p, p, |i, j| {
                        covariance[(i, j)] - (other[(i, j)] - covariance[(i, j)]) / step
                    });
                    conditional.replace_latents(lane, &mean, &sandwich)?;
                }
                Ok(())
            },
        )?;
        Ok(())
    }

    /// The degrees of freedom of a level's effects, given the spreads.
    #[inline(always)]
    pub(super) fn df_of(&self, grouping: usize, level: u32) -> f64 {
        let own =
            self.noise.as_ref().and_then(|noise| noise.dfs[grouping].as_ref()?.get(level as usize));
        own.copied().unwrap_or(self.nodes.df)
    }

    /// `mean`, `sd`, `lower` and `upper` of sigma²: a row for each level of the noise.
    pub fn noise_by_level(&self, level: f64) -> Result<Table> {
        let noise = self.noise.as_ref().ok_or(Error::Size("the model has one sigma"))?;
        let interval = Probability::interval(level)?;
        Table::build(
            &Summary::NAMES,
            parallel::tasks(noise.weights.len(), 200, 1),
            |levels, sink| {
                let mut cache = QuantileCache::new(interval);
                levels.for_each(|own| sink.push(cache.summary(&noise.variance(own as u32)).row()));
                Ok(())
            },
        )
    }
}

/// The prior of the noise that `learn_prior` would find, and the variance between the levels' means.
fn noise_beside_means(summaries: &[Totals]) -> Result<(GroupNoise, f64)> {
    let learned = learn_normal(&Stats::from_summaries(summaries), Noise::ByGroup)?;
    let all_df = summaries.iter().map(|own| own.n - 1.0).sum();
    let (sigma_df, skew) = learned.by_group.map_or((all_df, 0.0), |own| (own.sigma_df, own.skew));
    Ok((GroupNoise { sigma: learned.sigma, sigma_df, skew, growth: 0.0 }, learned.covariance[0]))
}

/// The sum of squares that a level's own columns explain, and their rank. Its `cell` has rows of this
/// `length`, which start with their cross-products, and `scores` are their products with the residuals.
fn explained(cell: &[f64], length: usize, scores: &[f64]) -> (f64, f64) {
    /// A column is collinear if no more than this share of its sum of squares is its own.
    const COLLINEAR: f64 = 1e-9;
    let k = scores.len();
    let row_of = |i: usize| cell[i * length..][..k].iter().copied().chain([scores[i]]);
    let mut rows: Vec<f64> = (0..k).flat_map(row_of).collect();
    let (mut squares, mut rank) = (0.0, 0.0);
    for i in 0..k {
        let (own, later) = rows[i * (k + 1)..].split_at_mut(k + 1);
        if own[i] > COLLINEAR * cell[i * length + i] {
            squares += own[k] * own[k] / own[i];
            rank += 1.0;
            for row in later.chunks_exact_mut(k + 1) {
                let multiple = -row[i] / own[i];
                add_scaled(row, multiple, own);
            }
        }
    }
    (squares, rank)
}
