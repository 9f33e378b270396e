//! How well the model fits: the DIC given the effects, the evidence, and Pearson's dispersion.

use super::kernels::Given;
use super::quadrature::{self, grid};
use super::rows::push_fixed_parts;
use super::{Eight, Generalised, MAX_COLUMNS, ZEROS};
use crate::Result;
use crate::models::glm::family::Conditional;
use crate::numeric::elementary::select;
use crate::numeric::lanes::{LANES, Lanes};
use crate::numeric::{add_scaled, dot};
use crate::posterior::Criteria;

/// What [`Generalised::assessment`] finds.
pub struct Assessment {
    pub criteria: Criteria,
    pearson_dispersion: Option<f64>,
}

/// The posterior means of the log-likelihood, but for its constant, and of each level's effects.
struct Means {
    log_likelihood: f64,
    effects: Vec<[f64; MAX_COLUMNS]>,
}

impl Generalised {
    /// How many times the family's variance the rows show about their fitted values, with φ = 1.
    pub fn pearson_dispersion(&self) -> Result<Option<f64>> {
        Ok(self.assessment()?.pearson_dispersion)
    }

    /// It is worked out once, from tiers of nodes until `pd` settles.
    pub(super) fn assessment(&self) -> Result<&Assessment> {
        if let Some(known) = self.assessment.get() {
            return Ok(known);
        }
        let problem = &self.problem;
        // Cheap nodes are taken whether or not they seem needed.
        let affordable = (100_000_000 / problem.cost()).max(1).ilog2() as usize;
        let first = affordable.max(self.tiers.first_matched()).min(self.tiers.top() - 1);
        let (mut pd, mut at_means, mut squares) = (f64::NAN, f64::NAN, f64::NAN);
        for tier in first..=self.tiers.top() {
            let (means, before) = (self.means(tier)?, pd);
            (at_means, squares) = self.fit_at(&means.effects);
            pd = 2.0 * (at_means - means.log_likelihood);
            if (pd - before).abs() <= 0.05 + 0.002 * pd {
                break;
            }
        }
        let constant = problem.without_effects().constant() / problem.divisor();
        let log_integral = if problem.divisor() == 1.0 { self.log_integral()? } else { None };
        let freedom = problem.kept.all().observations() - pd;
        let found = Assessment {
            criteria: Criteria {
                dic: Some(2.0 * (pd - at_means - constant)),
                pd: Some(pd),
                log_evidence: log_integral.map(|own| own + constant),
            },
            pearson_dispersion: (freedom > 0.0).then(|| squares / freedom),
        };
        Ok(self.assessment.get_or_init(|| found))
    }

    /// The log of the integral of the density. An error that the quadratures share at all parameters
    /// matters only here, so finer ones are tried until it is gone.
    fn log_integral(&self) -> Result<Option<f64>> {
        const SETTLED: f64 = 0.005;
        let (problem, probes) = (&self.problem, &self.tiers.typical(&self.problem)[..]);
        let mean = |finer: usize| {
            let values = problem.log_densities(probes, 1, finer)?;
            Ok(values.iter().flat_map(|own| own.0).sum::<f64>() / (LANES * values.len()) as f64)
        };
        let planned = mean(0)?;
        let constants = self.coordinates.frame.root.log_determinant()
            + problem.specification.grouping.log_prior_constant();
        let mut last = planned;
        for finer in 1..quadrature::top_rung(problem.columns) {
            let found: f64 = mean(finer)?;
            if (found - last).abs() <= SETTLED {
                return Ok(Some(self.cloud.log_mass + constants + (found - planned)));
            }
            last = found;
        }
        Ok(None)
    }

    fn means(&self, tier: usize) -> Result<Means> {
        let (problem, nodes) = (&self.problem, self.tiers.get(tier));
        let mut found = Means {
            log_likelihood: nodes.mean(|own| problem.dispersion_terms(own)),
            effects: vec![[0.0; MAX_COLUMNS]; problem.levels()],
        };
        let batches = (1_000_000 / problem.levels()).max(1);
        for (points, weights) in nodes.points.chunks(batches).zip(nodes.weights.chunks(batches)) {
            let parts = problem.map_runs(1, points.len(), &|run, batch| {
                let (mut total, mut effects, mut shares) = (0.0, Vec::new(), Vec::new());
                let mean = |own: Eight| {
                    let terms = (own * weights[batch]).0;
                    terms.into_iter().map(|own| select(own.is_finite(), own, 0.0)).sum::<f64>()
                };
                problem.for_each_level(run, &points[batch], &mut |level, conditional, _| {
                    let grid = grid(problem.columns, level.plan.rung);
                    conditional.integrate(grid, &mut shares);
                    let (mut own_total, mut sums) = (Eight::ZERO, ZEROS);
                    for (node, &share) in grid.iter().zip(&shares) {
                        let own = conditional.at(&node.splat()).1;
                        own_total += share * problem.kernels.total(&conditional.given, &own);
                        Lanes::add_scaled(&mut sums, share, &own);
                    }
                    total += mean(own_total);
                    effects.push(sums.map(mean));
                });
                (run.clone(), total, effects)
            })?;
            for (run, total, effects) in parts {
                found.log_likelihood += total;
                let sums = found.effects[run].as_flattened_mut();
                add_scaled(sums, 1.0, effects.as_flattened());
            }
        }
        Ok(found)
    }

    /// The log-likelihood at these `effects` and the mean parameters, and the sum of the squared
    /// Pearson residuals there.
    fn fit_at(&self, effects: &[[f64; MAX_COLUMNS]]) -> (f64, f64) {
        let (problem, family) = (&self.problem, self.problem.specification.family);
        let mut means = self.tiers.ellipsoid.centre.to_vec();
        // The spreads play no part here.
        means.resize(problem.dimensions(), self.mean_dispersion().ln());
        let points = problem.points_of(&means);
        let (mut total, mut squares) = (problem.dispersion_terms(&points), 0.0);
        let mut fixed = Vec::new();
        for (level, effects) in effects.iter().enumerate() {
            let level = problem.level(level);
            fixed.clear();
            push_fixed_parts(level.design, &points.values, &mut fixed);
            let given = Given::new(problem.kernels, level.rows, &fixed, &points.dispersions);
            total += problem.kernels.total(&given, &effects.map(Eight::splat));
            for (row, fixed) in level.rows.iter().zip(&fixed) {
                let mean = family.mean_of_row(fixed.0[0] + dot(&row.varying, effects));
                let given = Conditional { mean, trials: row.response.trials, dispersion: 1.0 };
                let residual = row.response.value - given.trials * mean;
                if residual != 0.0 {
                    squares += row.count * residual * residual / family.variance(given);
                }
            }
        }
        (total.0[0], squares)
    }
}
