//! Answers for new rows, in levels that the fit has seen or not.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Multilevel;
use super::baseline::Sigma;
use super::combination::{Combination, Evaluator, UNSEEN};
use super::gather::VaryingReader;
use super::grouping::Grouping;
use super::mixture::StudentMixture;
use crate::columns::{Missing, Nullable, Table};
use crate::design::{NewRows, Row, Rows};
use crate::dist::{Probability, QuantileCache, Summary};
use crate::numeric::{add_scaled, dot};
use crate::runtime::parallel;
use crate::{Error, Result};

/// A row is left out only if the nodes, weighted anew, are worth this share of what they were.
const LEAST_EFFICIENCY: f64 = 0.5;

/// Where new rows lie among the levels of one key.
#[derive(Clone, Copy)]
pub struct Placement<'a> {
    /// The number of each row's value. Anything past the last stands for a null.
    pub ids: &'a [u32],
    /// The level of each such value, or [`UNSEEN`].
    pub levels: &'a [u32],
}

impl Placement<'_> {
    #[inline(always)]
    pub(super) fn level(&self, row: usize) -> Option<u32> {
        self.levels.get(self.ids[row] as usize).copied()
    }
}

/// New rows of a multilevel model.
pub struct PlacedRows<'a> {
    /// Their fixed terms, and any response and sizes.
    pub rows: NewRows<'a>,
    /// For each grouping, the columns of each of its terms.
    pub varying: Vec<Vec<Rows<'a>>>,
    /// For each grouping, and then for the key of the noise if that is wanted and is none of them.
    pub keys: Vec<Placement<'a>>,
}

/// The expected response of a row, or what stands in its place.
pub(super) type MaybeCombination<'a> = std::result::Result<&'a Combination, Missing>;

/// What one task needs to find the distribution of row after row.
struct Predictor<'a> {
    model: &'a Multilevel,
    keys: &'a [Placement<'a>],
    evaluator: Evaluator<'a>,
    mixture: StudentMixture,
}

impl Predictor<'_> {
    /// That of a row's expected response, or if `is_noisy` of a new observation.
    fn predict(&mut self, row: &Row, combination: &Combination, is_noisy: bool) -> &StudentMixture {
        let (model, groupings) = (self.model, 0..self.model.parts.groupings().len());
        let level = |key: usize| self.keys[key].level(row.index).unwrap_or(UNSEEN);
        let extra = if is_noisy { model.noise_variance(self.keys, row) } else { 0.0 };
        self.evaluator.evaluate(combination);
        model.nodes.fill(&mut self.mixture, &self.evaluator, extra);
        if let (Some(noise), Some(key)) = (&model.noise, model.parts.products.structure.noise) {
            self.mixture.df =
                groupings.map(|own| model.df_of(own, level(own))).fold(f64::INFINITY, f64::min);
            if is_noisy {
                let own = dot(&self.evaluator.variances, &model.nodes.weights);
                self.mixture.df =
                    noise.observation_df(level(key), self.mixture.df, own / (own + extra));
            }
        }
        &self.mixture
    }

    /// The distribution of an observation, given all the others. It is one of `count` in its row.
    fn leave_out(
        &mut self,
        row: &Row,
        combination: &Combination,
        count: f64,
    ) -> Option<&StudentMixture> {
        let (nodes, sigma) = (&self.model.nodes, self.model.parts.baseline.sigma);
        let (response, removed) = (row.response.or_nan(), count.min(1.0));
        let precision = removed * self.model.fitted_precision(self.keys, row);
        let extra = self.model.noise_variance(self.keys, row);
        self.predict(row, combination, true);
        let mixture = &mut self.mixture;
        for node in 0..nodes.weights.len() {
            let (variance, residual) =
                (self.evaluator.variances[node], response - self.evaluator.means[node]);
            let left = 1.0 - precision * variance;
            let squares = precision * residual * residual / left;
            let (unit, log_gain) = match sigma {
                Sigma::Known(_) => (1.0, 0.5 * squares),
                Sigma::Unknown { df, .. } => {
                    let own = nodes.variances[node];
                    let unit = (df * own - squares) / (df - removed);
                    (unit, 0.5 * (removed * unit.ln() - df * (unit / own).ln()))
                }
            };
            if !(left > 1e-9 && unit > 0.0 && nodes.df > removed) {
                return None;
            }
            mixture.locations[node] = response - residual / left;
            mixture.squared_scales[node] = unit * (variance / left + extra);
            mixture.weights[node] = log_gain - 0.5 * left.ln();
        }
        if matches!(sigma, Sigma::Unknown { .. }) {
            mixture.df = nodes.df - removed;
        }
        let top = mixture.weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let (mut total, mut squares) = (0.0, 0.0);
        for (weight, old) in mixture.weights.iter_mut().zip(&nodes.weights) {
            let ratio = (*weight - top).exp();
            *weight = old * ratio;
            total += old * ratio;
            squares += old * ratio * ratio;
        }
        mixture.weights.iter_mut().for_each(|weight| *weight /= total);
        // Few nodes are checked only for a posterior very near their own.
        let least = LEAST_EFFICIENCY.max(1.0 - 0.01 * nodes.weights.len() as f64);
        (total * total / squares >= least).then_some(mixture)
    }
}

impl Multilevel {
    /// The variance of a row's noise, relative to sigma².
    pub(super) fn noise_variance(&self, keys: &[Placement], row: &Row) -> f64 {
        let own = match (&self.noise, self.parts.products.structure.noise) {
            (Some(noise), Some(key)) => {
                let variance = noise.variance(keys[key].level(row.index).unwrap_or(UNSEEN));
                variance.rate / variance.shape
            }
            _ => self.parts.baseline.sigma.unit().powi(2),
        };
        own / row.precision
    }

    /// The precision that a fitted row was given, relative to that of sigma².
    fn fitted_precision(&self, keys: &[Placement], row: &Row) -> f64 {
        let level = self.parts.products.structure.noise.and_then(|key| keys[key].level(row.index));
        let weight = self
            .noise
            .as_ref()
            .zip(level)
            .and_then(|(noise, level)| noise.weights.get(level as usize));
        row.precision * weight.copied().unwrap_or(1.0) / self.parts.baseline.sigma.unit().powi(2)
    }

    pub(super) fn check_rows(&self, rows: &PlacedRows, is_noisy: bool) -> Result<()> {
        let (structure, levels, height) = (
            &self.parts.products.structure,
            &self.parts.products.levels,
            rows.rows.design().rows(),
        );
        let is_valid = |(key, &count): (&Placement, &usize)| {
            key.ids.len() == height
                && key.levels.iter().all(|&own| own == UNSEEN || (own as usize) < count)
        };
        let has_terms = |(own, terms): (&Grouping, &Vec<Rows>)| {
            terms.iter().map(|own| own.design.layout()).eq(own.terms.iter().copied())
        };
        let fits = rows.rows.design().layout() == structure.fixed
            && rows.keys.len()
                >= if is_noisy { structure.keys() } else { structure.groupings.len() }
            && rows.keys.iter().zip(levels).all(is_valid)
            && rows.varying.len() == structure.groupings.len()
            && structure.groupings.iter().zip(&rows.varying).all(has_terms);
        fits.then_some(()).ok_or(Error::Size("the new rows do not fit the model"))
    }

    /// Visits each row in `range`, with its expected response.
    pub(super) fn for_each_row(
        &self,
        rows: &PlacedRows,
        range: Range<usize>,
        visit: &mut dyn FnMut(&Row, MaybeCombination),
    ) -> Result<()> {
        let baseline = &self.parts.baseline;
        let mut readers: Vec<_> =
            rows.varying.iter().map(|terms| VaryingReader::new(terms)).collect();
        let mut combination = Combination::new(baseline.p);
        rows.rows.for_each_block(range, false, |block| {
            let varying: Vec<_> =
                readers.iter_mut().map(|reader| reader.read(block.range.clone(), &[])).collect();
            block.for_each_row(baseline.p, |row| {
                if rows.keys.iter().any(|key| key.level(row.index).is_none()) {
                    return visit(row, Err(Missing::Null));
                }
                let mut missing =
                    row.missing.or_else(|| baseline.combine(row.terms, &mut combination.form));
                combination.form[0] += row.offset;
                combination.clear_effects();
                for (grouping, (scales, values)) in
                    self.parts.scales.iter().zip(&varying).enumerate()
                {
                    let k = scales.scales.len();
                    let values = &values[(row.index - block.range.start) * k..][..k];
                    missing = missing
                        .or(values.iter().any(|own| !own.is_finite()).then_some(Missing::NaN));
                    let level = rows.keys[grouping].level(row.index).unwrap_or(UNSEEN);
                    scales.apply(values, combination.add_level(grouping, level, k));
                }
                visit(row, missing.map_or(Ok(&combination), Err));
            });
        })
    }

    /// A row of answers for each of the `rows`. They are null where it has a null response.
    fn row_table<const N: usize>(
        &self,
        names: [&'static str; N],
        rows: &PlacedRows,
        level: f64,
        answer: impl Fn(&mut Predictor, &mut QuantileCache, &Row, &Combination) -> [Nullable; N] + Sync,
    ) -> Result<Table> {
        let interval = Probability::interval(level)?;
        Table::build(
            &names,
            parallel::tasks(rows.rows.design().rows(), self.combination_cost(), 1),
            |range, sink| {
                let mut predictor = Predictor {
                    model: self,
                    keys: &rows.keys,
                    evaluator: self.evaluator(),
                    mixture: self.nodes.mixture(),
                };
                let mut cache = QuantileCache::new(interval);
                self.for_each_row(rows, range, &mut |row, combination| match row
                    .response
                    .finite()
                    .and(combination)
                {
                    Ok(combination) => {
                        sink.push(answer(&mut predictor, &mut cache, row, combination))
                    }
                    Err(missing) => sink.push([missing; N]),
                })
            },
        )
    }

    /// `mean`, `sd`, `lower` and `upper` of each row's expected response, or if `is_noisy` of a new
    /// observation.
    pub fn predict(&self, rows: &PlacedRows, level: f64, is_noisy: bool) -> Result<Table> {
        self.check_rows(rows, is_noisy)?;
        self.row_table(Summary::NAMES, rows, level, |predictor, cache, row, combination| {
            predictor.predict(row, combination, is_noisy).summary(cache).row()
        })
    }

    /// Each row's `residual`: its response less the posterior mean.
    pub fn residuals(&self, rows: &PlacedRows) -> Result<Table> {
        self.check_rows(rows, false)?;
        self.row_table(["residual"], rows, 0.5, |predictor, _, row, combination| {
            predictor.evaluator.evaluate(combination);
            [(row.response.or_nan() - dot(&predictor.evaluator.means, &self.nodes.weights)).into()]
        })
    }

    /// Each row's `log_density`: that of its response as a new observation.
    pub fn log_densities(&self, rows: &PlacedRows) -> Result<Table> {
        self.check_rows(rows, true)?;
        self.row_table(["log_density"], rows, 0.5, |predictor, _, row, combination| {
            [predictor.predict(row, combination, true).log_density(row.response.or_nan()).into()]
        })
    }

    /// `mean`, `lower`, `upper` and `log_density` of each fitted row, as predicted without it.
    pub fn left_out(&self, rows: &PlacedRows, level: f64) -> Result<Table> {
        self.check_rows(rows, true)?;
        let counts = rows.counts();
        self.row_table(
            ["mean", "lower", "upper", "log_density"],
            rows,
            level,
            |predictor, cache, row, combination| {
                let count = counts.as_ref().map_or(1.0, |all| all[row.index]);
                let Some(mixture) = predictor.leave_out(row, combination, count) else {
                    return [Nullable::NULL; 4];
                };
                let Summary { mean, lower, upper, .. } = mixture.summary(cache);
                [mean, lower, upper, mixture.log_density(row.response.or_nan()).into()]
            },
        )
    }

    /// `mean`, `sd`, `lower` and `upper` of the expected response averaged over `rows`, less the
    /// same over any `control`. Rows with nulls are left out.
    pub fn averaged(
        &self,
        rows: &PlacedRows,
        control: Option<&PlacedRows>,
        level: f64,
    ) -> Result<Table> {
        let p = self.parts.baseline.p;
        let (mut terms, mut offset, mut missing) = (vec![0.0; p], 0.0, None);
        // By grouping and level. Unseen levels differ by the number of their value.
        let mut effects: BTreeMap<(usize, u32, u32), Vec<f64>> = BTreeMap::new();
        for (rows, sign) in [(rows, 1.0)].into_iter().chain(control.map(|own| (own, -1.0))) {
            self.check_rows(rows, false)?;
            let (all, counts) = (0..rows.rows.design().rows(), rows.counts());
            let count = |row: &Row| counts.as_ref().map_or(1.0, |all| all[row.index]);
            let is_null = |row: &Row| {
                row.missing == Some(Missing::Null)
                    || rows.keys.iter().any(|key| key.level(row.index).is_none())
            };
            let mut total = 0.0;
            self.for_each_row(rows, all.clone(), &mut |row, _| {
                total += if is_null(row) { 0.0 } else { count(row) }
            })?;
            missing = missing.or((total == 0.0).then_some(Missing::Null));
            self.for_each_row(rows, all, &mut |row, combination| match combination {
                Ok(combination) => {
                    let share = sign * count(row) / total;
                    add_scaled(&mut terms, share, row.terms);
                    offset += share * row.offset;
                    for (grouping, level, weights) in combination.levels() {
                        let value =
                            if level == UNSEEN { rows.keys[grouping].ids[row.index] } else { 0 };
                        add_scaled(
                            effects
                                .entry((grouping, level, value))
                                .or_insert_with(|| vec![0.0; weights.len()]),
                            share,
                            weights,
                        );
                    }
                }
                Err(own) => missing = missing.or((!is_null(row)).then_some(own)),
            })?;
        }

        let mut combination = Combination::new(p);
        self.parts.baseline.combine(&terms, &mut combination.form);
        combination.form[0] += offset;
        for (&(grouping, level, _), weights) in &effects {
            combination.add_level(grouping, level, weights.len()).copy_from_slice(weights);
        }
        let (mut evaluator, mut mixture) = (self.evaluator(), self.nodes.mixture());
        evaluator.evaluate(&combination);
        self.nodes.fill(&mut mixture, &evaluator, 0.0);
        let mut cache = QuantileCache::new(Probability::interval(level)?);
        let summary = missing.map_or_else(|| mixture.summary(&mut cache), Summary::from);
        Table::build(&Summary::NAMES, vec![((), 1)], |(), sink| {
            sink.push(summary.row());
            Ok(())
        })
    }
}

impl PlacedRows<'_> {
    fn counts(&self) -> Option<Vec<f64>> {
        self.rows.rows.sizes.counts.as_ref().map(|own| own.column.to_floats())
    }
}
