//! The mean response averaged over rows, and the difference between two such averages.

use super::memory::TIERS;
use super::rows::Group;
use super::shape::Shape;
use super::{GlmModel, Inquiry};
use crate::Result;
use crate::columns::{Missing, Table};
use crate::design::Rows;
use crate::dist::{Distribution, QuantileCache, Summary, Tabulated};
use crate::numeric::lanes::Lanes;
use crate::numeric::{hermite, length};
use crate::posterior::integration::{Batch, Cloud, Estimate, ORDINARY_REACH, POINTS};
use crate::runtime::{parallel, simd};

/// While the rows' η have no greater sd, on average, the average is nearly a function of one
/// combination of the coefficients.
const NARROW: f64 = 0.2;

/// Rows, with what the sum of their mean responses is multiplied by.
type Term<'a> = (Group<'a>, f64);

impl GlmModel<'_> {
    /// `mean`, `sd`, `lower` and `upper` for each group: of the mean response averaged over its
    /// `rows`, less that over its `control` rows. Each comes with the group of every row.
    pub fn averaged(
        &self,
        rows: (&Rows, Option<&[u32]>),
        control: Option<(&Rows, Option<&[u32]>)>,
    ) -> Result<Table> {
        let place = |(rows, groups): (&Rows, Option<&[u32]>)| {
            self.placed(rows, groups, &[])?.kept.distinct()
        };
        let sets = [Some(place(rows)?), control.map(place).transpose()?];
        Table::build(
            &Summary::NAMES,
            parallel::tasks(self.glm.groups(), 250_000, 1),
            |groups, sink| {
                let mut cache = QuantileCache::new(self.interval);
                for group in groups {
                    let parts =
                        sets.iter().flatten().map(|kept| kept.group(group)).zip([1.0, -1.0]);
                    let terms: Vec<Term> =
                        parts.map(|(rows, sign)| (rows, sign / rows.observations())).collect();
                    let summary = match self.glm.inquiry(group) {
                        Err(failure) => failure.missing().into(),
                        _ if terms.iter().any(|(rows, _)| rows.first_not_finite().is_some()) => {
                            Missing::NaN.into()
                        }
                        _ if terms.iter().any(|(rows, _)| rows.is_empty()) => Missing::Null.into(),
                        Ok(mut inquiry) => inquiry.averaged(&terms, self.reach(), &mut cache),
                    };
                    sink.push(Summary::row(summary));
                }
                Ok(())
            },
        )
    }
}

impl Inquiry<'_> {
    fn averaged(&mut self, terms: &[Term], reach: f64, cache: &mut QuantileCache) -> Summary {
        if let Some(found) = self.series().and_then(|_| self.along_gradient(terms)) {
            return cache.summary(&found);
        }
        let family = self.problem.family;
        let cost = terms.iter().map(|(rows, _)| rows.len() * (30 + 2 * rows.entries().len())).sum();
        let of_grid = |grid: &Cloud| {
            grid.map(cost, |points| sum_at(family, terms, points))
                .map(|values| Shape::of(&values, grid.weights()))
                .unwrap_or_default()
        };
        let on_grids = (reach <= ORDINARY_REACH).then(|| self.on_grids(of_grid, Shape::gap));
        // An average is not log-concave, so its moments are trusted only near the Normal's.
        if let Some(shape) = on_grids.flatten().filter(|own| own.is_mild() && own.skew.abs() <= 0.5)
        {
            return cache.summary(&shape);
        }
        let estimate = self.settled(TIERS, |cloud| {
            let Some(values) = cloud.map(cost, |points| sum_at(family, terms, points)) else {
                return (None, f64::INFINITY);
            };
            let estimate = Estimate::of(&values, cloud.weights());
            let error = estimate.error(&values, cloud.weights(), reach);
            (Some(estimate), error)
        });
        match estimate.flatten() {
            None => Missing::Null.into(),
            Some(own) => own.tabulated().map_or_else(
                || {
                    let mean = own.moments.mean.into();
                    Summary { mean, sd: 0.0.into(), lower: mean, upper: mean }
                },
                |found| cache.summary(&found),
            ),
        }
    }

    /// The distribution along the direction in which the average grows fastest, moved to the mean
    /// that the rows give one by one. `None` unless their η are narrow.
    fn along_gradient(&mut self, terms: &[Term]) -> Option<Tabulated> {
        let (family, ellipsoid) = (self.problem.family, &self.brief.ellipsoid);
        let p = self.problem.rows.terms();
        let (mut mean, mut spread, mut gradient) = (0.0, 0.0, vec![0.0; p]);
        let mut loadings = vec![Batch::ZERO; p];
        simd::dispatch(
            #[inline(always)]
            || {
                for (piece, scale) in terms
                    .iter()
                    .flat_map(|&(rows, scale)| rows.pieces(POINTS).map(move |own| (own, scale)))
                {
                    let (mut etas, mut weights) = (Batch::ZERO, Batch::ZERO);
                    piece.predictors(&ellipsoid.centre, &mut etas.0);
                    crate::numeric::add_scaled(&mut weights.0, scale, piece.responses().counts);
                    piece.write_columns(&mut loadings, |column| &mut column.0);
                    ellipsoid.root.apply_transposed_lanes(&mut loadings);
                    let variances = Lanes::dot(&loadings, &loadings) + Batch::splat(1e-16);
                    let mut means = [etas - variances.sqrt(), etas + variances.sqrt()];
                    family.to_means(&mut means);
                    let halves = weights * Batch::splat(0.5);
                    mean += (halves * (means[0] + means[1])).folded();
                    spread += (weights * variances).folded().abs() / terms.len() as f64;
                    piece.add_transposed_product(
                        &(halves * (means[1] - means[0]) / variances.sqrt()).0,
                        &mut gradient,
                    );
                }
            },
        );
        if spread > NARROW * NARROW {
            return None;
        }
        let form = self.combination(&gradient, 0.0, 0.0)?;
        let mut direction = gradient;
        ellipsoid.root.apply_transposed(&mut direction);
        let variance = length(&direction).powi(2);
        ellipsoid.root.apply(&mut direction);

        // The first lanes are at the scores of the quantiles, and the others at those of a rule.
        let rule = hermite::rule(POINTS - Tabulated::COUNT);
        let scores = [&Tabulated::scores()[..], &rule.nodes].concat();
        let centre = form.mean()?;
        let steps = Batch::from_fn(|lane| (form.at_score(scores[lane]).0 - centre) / variance);
        let point = |term: usize| {
            Batch::splat(ellipsoid.centre[term]) + steps * Batch::splat(direction[term])
        };
        let values = sum_at(family, terms, &(0..p).map(point).collect::<Vec<_>>()).0;
        let (quantiles, nodes) = values.split_at(Tabulated::COUNT);
        let on_line = crate::numeric::dot(nodes, &rule.weights);
        let squares: f64 = nodes
            .iter()
            .zip(&rule.weights)
            .map(|(own, weight)| weight * (own - on_line).powi(2))
            .sum();
        let moved = std::array::from_fn(|knot| quantiles[knot] + (mean - on_line));
        Tabulated::new(moved, Some(mean), Some(squares.sqrt())).filter(|_| quantiles.is_sorted())
    }
}

/// The weighted sum of the rows' mean responses, at a batch of coefficients.
fn sum_at(family: &dyn super::Family, terms: &[Term], points: &[Batch]) -> Batch {
    let mut means = [Batch::ZERO; POINTS];
    let of_term = |&(rows, scale): &Term| {
        simd::dispatch(
            #[inline(always)]
            || {
                let mut sum = Batch::ZERO;
                for tile in rows.pieces(POINTS) {
                    tile.predictors_at(points, &mut means);
                    family.to_means(&mut means[..tile.len()]);
                    for (&count, mean) in tile.responses().counts.iter().zip(&means) {
                        sum.add_times(scale * count, mean);
                    }
                }
                sum
            },
        )
    };
    terms.iter().map(of_term).fold(Batch::ZERO, |sum, own| sum + own)
}
