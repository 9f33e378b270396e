//! What the groups' mean responses show of how their level and their noise are related.
//!
//! All variances here are in units of the pooled one.

use super::WorkingPrior;
use super::groups::{Groups, Residuals, batch_size, batches_per_task};
use super::variances::{Evidence, VariancePrior};
use crate::Result;
use crate::models::pooling::sums::{sum_over, sum_over_shares};
use crate::numeric::lanes::{LANES, Lanes, LogSum};
use crate::runtime::parallel;

/// One group's mean response beside the prior, scaled so that its own noise is that of one row.
#[derive(Clone, Copy)]
struct Mean<'a> {
    /// The mean less what the prior expects.
    deviation: f64,
    /// The variance that the prior gives it.
    between: f64,
    /// What `between` gains from a unit of variance in the intercept.
    weight: f64,
    residuals: &'a Residuals,
    evidence: &'a Evidence,
}

/// Every group's mean.
pub struct Means<'a> {
    groups: Vec<Mean<'a>>,
    variances: &'a VariancePrior,
}

impl<'a> Means<'a> {
    /// The `groups` must have an intercept.
    pub(super) fn new(
        groups: &'a Groups,
        evidence: &'a [Evidence],
        variances: &'a VariancePrior,
        prior: &WorkingPrior,
    ) -> Result<Self> {
        let p = groups.p;
        let sigma = Lanes::splat(groups.pooled_variance().sqrt());
        let blank = |(residuals, evidence)| Mean {
            deviation: 0.0,
            between: 0.0,
            weight: 0.0,
            residuals,
            evidence,
        };
        let mut means: Vec<_> = groups.residuals.iter().zip(evidence).map(blank).collect();
        let step = batches_per_task(p);
        let tasks = means.chunks_mut(step * LANES).zip(groups.batches.chunks(step * batch_size(p)));
        parallel::map(tasks.collect(), |(means, batches)| {
            for (means, batch) in means.chunks_mut(LANES).zip(batches.chunks(batch_size(p))) {
                let terms = &batch[..p];
                let deviation = (batch[p] - Lanes::dot_shared(terms, &prior.mean)) / sigma;
                let mut between = Lanes::ZERO;
                for loading in &prior.loadings {
                    let image = Lanes::dot_shared(terms, loading);
                    between += image * image;
                }
                for (lane, mean) in means.iter_mut().enumerate() {
                    mean.deviation = deviation.0[lane];
                    mean.between = between.0[lane];
                    mean.weight = terms[0].0[lane].powi(2);
                }
            }
            Ok(())
        })?;
        Ok(Self { groups: means, variances })
    }

    /// A group's variance, as a multiple of the typical one.
    fn loudness(&self, mean: &Mean) -> f64 {
        self.variances.estimate(mean.evidence) / self.variances.typical
    }

    /// The likeliest k, from zero and some powers of two, if the variance between groups is the
    /// prior's times 1 + k × loudness.
    pub fn growth_slope(&self) -> Result<f64> {
        const CANDIDATES: usize = 15;
        /// The deviance that growth must save before it is believed.
        const HURDLE: f64 = 4.0;
        let slopes: [f64; CANDIDATES] =
            std::array::from_fn(|i| if i == 0 { 0.0 } else { 2.0_f64.powi(i as i32 - 11) });
        let mut deviances = sum_over_shares(
            &self.groups,
            #[inline(always)]
            |means| {
                let mut logs = LogSum::EMPTY;
                let mut misfits = Lanes::ZERO;
                for mean in means {
                    let fixed = mean.between + self.variances.cautious_estimate(mean.evidence);
                    let growing = mean.between * self.loudness(mean);
                    let totals = Lanes::splat(fixed) + Lanes(slopes) * Lanes::splat(growing);
                    logs.add(totals);
                    misfits += Lanes::splat(mean.deviation.powi(2)) / totals;
                }
                (logs.total() + misfits).0
            },
        )?;
        deviances[0] -= HURDLE;
        let best = (0..CANDIDATES).min_by(|&a, &b| deviances[a].total_cmp(&deviances[b]));
        Ok(best.map_or(0.0, |best| slopes[best]))
    }

    /// The variance that the intercept still lacks, by moments, less one standard error.
    ///
    /// Weighting by noise understates the spread where the quiet groups are alike, as are the
    /// groups of rare 0/1 rows that hold only zeros.
    pub fn shortfall(&self, slope: f64) -> Result<f64> {
        let [excess, squares, unit] = sum_over(&self.groups, |mean| {
            if mean.residuals.spare < 1.0 {
                return [0.0; 3];
            }
            let between = mean.between * (1.0 + slope * self.loudness(mean));
            let within = mean.evidence.squares / mean.residuals.spare;
            let weight = mean.weight / (mean.between + 1.0).powi(2);
            let excess = weight * (mean.deviation.powi(2) - between - within);
            [excess, excess * excess, weight * mean.weight]
        })?;
        Ok(((excess - squares.sqrt()) / unit).max(0.0))
    }

    /// The skewness of the rows, which is what makes a group's mean and variance rise together.
    /// It is shrunk to zero unless it stands out from chance.
    pub fn skew(&self) -> Result<f64> {
        let [products, squares, unit] = sum_over(&self.groups, |mean| {
            if !mean.evidence.varies() {
                return [0.0; 3];
            }
            let n = mean.residuals.n;
            let weight = 1.0 / (n.sqrt() * (mean.between + 1.0));
            let log_loudness = mean.evidence.log_variance - self.variances.mean_log;
            let product = weight * mean.deviation * log_loudness;
            let error = (self.variances.estimate(mean.evidence) / n).sqrt();
            [product, product * product, weight * error]
        })?;
        let size = (products * products - 2.0 * squares).max(0.0).sqrt() / unit;
        Ok(if size > 0.0 { size.copysign(products) } else { 0.0 })
    }

    /// Whether a group's variance mostly repeats the luck in its mean, as when rows are mostly
    /// zeros with a few large values. A group that missed those values then looks both low and
    /// precise, and one noise for all gives the better intervals.
    ///
    /// The limits were found by simulation.
    pub fn is_luck_taken_for_noise(&self, slope: f64, shortfall: f64, skew: f64) -> Result<bool> {
        /// Luck matters while real spread is less than this share of the means' variance.
        const RELIABLE: f64 = 0.8;
        /// Beyond this share of constant groups, most rows must hold one value.
        const MANY_CONSTANT: f64 = 0.25;
        /// More skewness than a posterior corrects for.
        const EXTREME_SKEW: f64 = 5.0;
        /// Beyond this correlation with the means, log variances have little of their own.
        const CLOSE_CORRELATION: f64 = 0.7;

        let has_many_constant = self.variances.constant_share > MANY_CONSTANT;
        if !has_many_constant && skew.abs() <= EXTREME_SKEW {
            return Ok(false);
        }
        let between = |mean: &Mean| mean.between * (1.0 + slope) + mean.weight * shortfall;
        let [reliability] = sum_over(&self.groups, |mean| [1.0 - 1.0 / (between(mean) + 1.0)])?;
        if reliability >= RELIABLE * self.groups.len() as f64 {
            return Ok(false);
        }
        if has_many_constant {
            return Ok(true);
        }

        let [n, x, y, xx, yy, xy] = sum_over(&self.groups, |mean| {
            if !mean.evidence.varies() {
                return [0.0; 6];
            }
            let x = mean.deviation / (between(mean) + 1.0).sqrt();
            let y = mean.evidence.log_variance - self.variances.mean_log;
            [1.0, x, y, x * x, y * y, x * y]
        })?;
        let correlation = (n * xy - x * y) / ((n * xx - x * x) * (n * yy - y * y)).sqrt();
        Ok(correlation.abs() > CLOSE_CORRELATION)
    }
}
