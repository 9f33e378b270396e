//! The mean response averaged over rows, and the difference between two such averages.
//!
//! Given the parameters the levels are independent, so the cumulants of their parts add up.

use std::collections::BTreeMap;
use std::ops::Range;

use super::super::{PlacedRows, UNSEEN};
use super::estimate::{disagreement, estimate};
use super::kernels::Given;
use super::nodes::Nodes;
use super::particles::{AGREEMENT, LAST_AGREEMENT};
use super::problem::Points;
use super::quadrature::{self, Conditional, grid};
use super::responses::Sorted;
use super::rows::push_fixed_parts;
use super::{Eight, Generalised};
use crate::Result;
use crate::columns::{Missing, Table};
use crate::dist::{Distribution, Probability, QuantileCache, Summary, Tabulated};
use crate::numeric::lanes::{LANES, Lanes};
use crate::numeric::{sobol, squares};
use crate::posterior::integration::Ellipsoid;
use crate::runtime::{cancel, parallel};

/// The fewest values that a distribution is estimated from.
const VALUES: usize = 1 << 14;

/// Some new rows of one level, and what the sum of their mean responses is multiplied by.
type Part<'a> = (&'a Sorted, Range<usize>, f64);

/// By level. Unseen levels differ by the number of their value.
type Parts<'a> = BTreeMap<(u32, usize), Vec<Part<'a>>>;

impl Generalised {
    /// `mean`, `sd`, `lower` and `upper` of the mean response averaged over `rows`, less the same
    /// over any `control`. Rows with nulls are left out.
    pub fn averaged(
        &self,
        rows: &PlacedRows,
        control: Option<&PlacedRows>,
        level: f64,
    ) -> Result<Table> {
        let mut cache = QuantileCache::new(Probability::interval(level)?);
        let sets = [Some(self.sorted(rows)?), control.map(|own| self.sorted(own)).transpose()?];
        let (mut parts, mut missing) = (Parts::new(), None);
        for (sorted, sign) in sets.iter().flatten().zip([1.0, -1.0]) {
            let used = 0..sorted.places(sorted.levels.len()).start;
            let total = sorted.placed.kept.all().part(used.clone()).observations();
            if used.clone().any(|place| sorted.row(place).is_none()) {
                missing = Some(Missing::NaN);
            }
            missing = missing.or(used.is_empty().then_some(Missing::Null));
            for (value, &level) in sorted.levels.iter().enumerate() {
                let key = (level, if level == UNSEEN { value } else { 0 });
                parts.entry(key).or_default().push((sorted, sorted.places(value), sign / total));
            }
        }
        let found = if missing.is_none() { self.settled_average(&parts)? } else { None };
        let summary = found.map(|own| cache.summary(&own));
        Table::build(&Summary::NAMES, vec![((), 1)], |(), sink| {
            sink.push(summary.unwrap_or(missing.unwrap_or(Missing::Null).into()).row());
            Ok(())
        })
    }

    /// From the first tier that agrees with the two before it.
    fn settled_average(&self, parts: &Parts) -> Result<Option<Tabulated>> {
        let top = self.tiers.top();
        // Cheap nodes are taken whether or not they seem needed.
        let affordable = (20_000_000 / self.problem.cost()).max(1).ilog2() as usize;
        let mut earlier = [None, None];
        for tier in affordable.max(self.tiers.first_matched()).min(top - 2)..=top {
            let found = self.average_at(parts, tier)?;
            let [far, near] = earlier
                .each_ref()
                .map(|own: &Option<_>| disagreement(own.as_ref(), found.as_ref(), 0.0));
            if near.max(0.5 * far) <= AGREEMENT || (tier == top && near <= LAST_AGREEMENT) {
                return Ok(found);
            }
            earlier = [earlier[1].take(), found];
        }
        Ok(None)
    }

    /// The part of the average that is linear in the coefficients serves as a control variate: the
    /// whole cloud shows how far the tier has its quantiles wrong.
    fn average_at(&self, parts: &Parts, tier: usize) -> Result<Option<Tabulated>> {
        let (nodes, Ellipsoid { centre, root }) = (self.tiers.get(tier), &self.tiers.ellipsoid);
        let cumulants =
            parallel::map(nodes.points.iter().collect(), |own| self.cumulants(parts, own))?;
        let Some(found) = mixed(nodes, &cumulants) else { return Ok(None) };
        let (Some(mean), Some(sd)) = (found.mean(), found.sd()) else { return Ok(None) };

        let mut slopes = vec![0.0; centre.len()];
        for ((points, &weights), own) in nodes.points.iter().zip(&nodes.weights).zip(&cumulants) {
            let gaps = weights * (own[0] - Eight::splat(mean));
            for ((slope, &values), &centre) in slopes.iter_mut().zip(&points.values).zip(centre) {
                let terms = (gaps * (values - Eight::splat(centre))).0;
                *slope += terms.into_iter().filter(|own| own.is_finite()).sum::<f64>();
            }
        }
        let inverse = root.inverse();
        inverse.apply(&mut slopes);
        let rest = Eight::splat((sd * sd - squares(&slopes)).max(0.0));
        inverse.apply_transposed(&mut slopes);
        let linear = |nodes: &Nodes| {
            let own = |own: &Points| [Lanes::dot_shared(&own.values, &slopes), rest, Eight::ZERO];
            mixed(nodes, &nodes.points.iter().map(own).collect::<Vec<_>>())
        };
        let Some((all, own)) = linear(&self.tiers.whole).zip(linear(nodes)) else {
            return Ok(None);
        };
        let quantile = |at: f64| found.at_score(at).0 + (all.at_score(at).0 - own.at_score(at).0);
        Ok(Tabulated::new(Tabulated::scores().map(quantile), Some(mean), Some(sd)).or(Some(found)))
    }

    /// The first three of the average, given each of the `points`.
    fn cumulants(&self, parts: &Parts, points: &Points) -> Result<[Eight; 3]> {
        let (problem, mut totals) = (&self.problem, [Eight::ZERO; 3]);
        let (mut fixed, mut new_fixed, mut shares) = (Vec::new(), Vec::new(), Vec::new());
        for (&(level, _), parts) in parts {
            cancel::check()?;
            let level = problem.level(level as usize);
            // The mean response is further from a polynomial than a level's own integrand.
            let rung = level.plan.rung.max(if level.rows.len() < 10 { 4 } else { 2 });
            let grid = grid(problem.columns, rung.min(quadrature::top_rung(problem.columns)));
            fixed.clear();
            push_fixed_parts(level.design, &points.values, &mut fixed);
            let conditional = Conditional::new(problem, &level, points, &fixed);
            conditional.integrate(grid, &mut shares);
            let mut values = vec![Eight::ZERO; grid.len()];
            for (sorted, places, scale) in parts {
                new_fixed.clear();
                let design = sorted.placed.kept.all().part(places.clone());
                push_fixed_parts(design, &points.values, &mut new_fixed);
                let rows = &sorted.observations[places.clone()];
                let given = Given::new(problem.kernels, rows, &new_fixed, &points.dispersions);
                for (value, node) in values.iter_mut().zip(grid) {
                    let total =
                        problem.kernels.total_mean(&given, &conditional.at(&node.splat()).1);
                    *value += Eight::splat(*scale) * total;
                }
            }
            let mean = Lanes::dot(&values, &shares);
            totals[0] += mean;
            for (&value, &share) in values.iter().zip(&shares) {
                let square = share * (value - mean) * (value - mean);
                totals[1] += square;
                totals[2] += square * (value - mean);
            }
        }
        Ok(totals)
    }
}

/// The distribution of a quantity that has these `cumulants` at each of the `nodes`.
fn mixed(nodes: &Nodes, cumulants: &[[Eight; 3]]) -> Option<Tabulated> {
    /// The cloud's own scrambles are small numbers.
    const SCRAMBLE: u32 = 2000;
    let rounds = (VALUES / (LANES * cumulants.len())).max(1);
    let (mut values, mut weights) = (Vec::new(), Vec::new());
    for (batch, (cumulants, weight)) in cumulants.iter().zip(&nodes.weights).enumerate() {
        for round in 0..rounds {
            let own = Eight::from_fn(|lane| {
                let mut score = [0.0];
                sobol::normal((batch * LANES + lane) * rounds + round, SCRAMBLE, &mut score);
                lognormal_quantile(cumulants.map(|own| own.0[lane]), score[0])
            });
            let finite = |of: &Eight| {
                Eight::from_fn(|lane| if own.0[lane].is_finite() { of.0[lane] } else { 0.0 })
            };
            values.push(finite(&own));
            weights.push(finite(weight));
        }
    }
    estimate(&values, &weights)
}

/// The quantile at a Normal `score` of the shifted lognormal with these three cumulants. That is
/// exact for one level with a low rate, and for many levels.
fn lognormal_quantile([mean, variance, third]: [f64; 3], score: f64) -> f64 {
    let skew = if variance > 0.0 { third / variance / variance.sqrt() } else { 0.0 };
    // The lognormal's sd over its mean, c, solves c³ + 3c = skew.
    let ratio = 2.0 * ((0.5 * skew).asinh() / 3.0).sinh();
    let log_sd = (ratio * ratio).ln_1p().sqrt().copysign(ratio);
    let skewed = (log_sd * (score - 0.5 * log_sd)).exp_m1() / ratio;
    mean + variance.sqrt() * if ratio.abs() < 1e-8 { score } else { skewed }
}
