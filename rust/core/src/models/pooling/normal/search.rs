//! The search for the best Λ, in a number of passes that does not grow with the number of groups.
//!
//! Fisher scoring gets near it from afar, and BFGS, told the curvature there, finishes.

use super::groups::Groups;
use super::likelihood::{Estimate, Likelihood};
use crate::Result;
use crate::models::pooling::{kept_off_zero, refuse};
use crate::numeric::minimise::{Evaluation, Reached, bfgs};
use crate::numeric::square::{Eigen, Square};
use crate::numeric::squares;
use crate::runtime::cancel;

/// The fit at the Λ of least deviance.
pub fn best_estimate(likelihood: &Likelihood) -> Result<Estimate> {
    best_by(likelihood, &|root| likelihood.estimate(root))
}

/// [`best_estimate`], where `estimate` evaluates the `likelihood` at a root of Λ.
fn best_by(
    likelihood: &Likelihood,
    estimate: &dyn Fn(Square) -> Result<Estimate>,
) -> Result<Estimate> {
    // The start is the same in every direction, from the moments of z.
    let groups = likelihood.groups;
    let variance = likelihood.variance.unwrap_or_else(|| groups.pooled_variance());
    let mean_square = groups.between / (groups.count() * groups.p as f64);
    let spread = (mean_square / variance - 1.0).max(1.0 / groups.count().sqrt());
    let search = Search { groups, estimate };
    search.run(Square::diagonal(groups.p, spread.sqrt()))
}

struct Search<'a> {
    groups: &'a Groups,
    /// The fit at a root of Λ.
    estimate: &'a dyn Fn(Square) -> Result<Estimate>,
}

/// Where a round of polishing ended.
struct Polished {
    estimate: Estimate,
    has_converged: bool,
}

impl Search<'_> {
    fn run(&self, start: Square) -> Result<Estimate> {
        const ROUNDS: usize = 25;
        let mut best = self.approach((self.estimate)(start)?)?;
        for _ in 0..ROUNDS {
            let Some(axes) = self.axes(&best) else { break };
            let polished = self.polish(best, &axes)?;
            best = polished.estimate;
            if self.has_run_away(&best) {
                break;
            }
            if polished.has_converged {
                return Ok(best);
            }
        }
        cancel::check()?;
        refuse(
            "the fit did not converge, because the groups put no bound on the spread of some term; drop the terms that few groups can estimate",
        )
    }

    /// Whether a spread that nothing bounds has grown so far that rounding could fake a minimum.
    fn has_run_away(&self, at: &Estimate) -> bool {
        const ILL_CONDITIONED: f64 = 1e10;
        let columns = at.information_root.transposed();
        let pairs = columns.rows().zip(at.mean.error_root.rows());
        let mut inflations = pairs.map(|(column, row)| squares(column) * squares(row));
        inflations.any(|inflation| inflation > ILL_CONDITIONED) && self.groups.has_sole_source()
    }

    /// Takes scoring steps until one gains less than 1 in deviance.
    fn approach(&self, mut best: Estimate) -> Result<Estimate> {
        const MAX_STEPS: usize = 100;
        let mut length = 1.0;
        for _ in 0..MAX_STEPS {
            let Some(root) = self.scoring_step(&best, length) else { break };
            let trial = (self.estimate)(root)?;
            let gain = best.deviance - trial.deviance;
            if gain.is_nan() || gain < -1e-12 * best.deviance.abs() {
                length /= 2.0;
                continue;
            }
            best = trial;
            if gain < 1.0 {
                break;
            }
        }
        Ok(best)
    }

    /// The root of Λ in coordinates where the groups' average information about the mean is I.
    /// There, Λ's eigenvalues are the shares of each direction's variance that are real spread.
    fn standardised_root(&self, at: &Estimate) -> Square {
        at.information_root.times(&at.root).scaled(1.0 / self.groups.count().sqrt())
    }

    /// The root after a step of Fisher scoring of this `length`, taken as if every group had the
    /// average information. The penalty is met exactly, which keeps Λ positive definite.
    fn scoring_step(&self, from: &Estimate, length: f64) -> Option<Square> {
        let root = self.standardised_root(from);
        let spread = root.times(&root.transposed());
        let gradient = from.gradient.in_basis(&from.mean.error_root);
        let target =
            Square::from_fn(self.groups.p, |i, j| spread[(i, j)] - length * gradient[(i, j)]);
        let Eigen { values, vectors } = target.eigen()?;

        let sd = |&value: &f64| {
            (self.groups.count() * kept_off_zero(value, length / self.groups.count())).sqrt()
        };
        let sds: Vec<f64> = values.iter().map(sd).collect();
        Some(
            from.mean
                .error_root
                .times(&Square::from_fn(self.groups.p, |i, j| vectors[(i, j)] * sds[j])),
        )
    }

    /// The rotation of the root that makes its columns independent, with each one's share of real
    /// spread.
    fn axes(&self, at: &Estimate) -> Option<Eigen> {
        let root = self.standardised_root(at);
        root.transposed().times(&root).eigen()
    }

    /// One round of BFGS. The root is that of `start`, turned to `axes`, times a lower triangular
    /// step. The coordinates are the step's entries, with logs on its diagonal.
    fn polish(&self, start: Estimate, axes: &Eigen) -> Result<Polished> {
        let base = start.root.times(&axes.vectors);
        let cells: Vec<_> = (0..self.groups.p).flat_map(|i| (0..=i).map(move |j| (i, j))).collect();
        let inverse_curvature = |&(i, j): &(usize, usize)| {
            let information = self.groups.count() * axes.values[i] * axes.values[j] + 1.0;
            if i == j { 0.25 / information } else { 0.5 / information }
        };
        let inverse_curvatures: Vec<f64> = cells.iter().map(inverse_curvature).collect();

        // The latest estimate is kept, which saves a pass at each end of the round.
        let mut latest = start;
        let mut latest_point = vec![0.0; cells.len()];
        let mut evaluate = |point: &[f64]| {
            let mut step = Square::diagonal(self.groups.p, 0.0);
            for (&(i, j), &x) in cells.iter().zip(point) {
                step[(i, j)] = if i == j { x.exp() } else { x };
            }
            if point != latest_point {
                latest = (self.estimate)(base.times(&step))?;
                latest_point.copy_from_slice(point);
            }
            let slopes = latest.gradient.in_basis(&base).times(&step);
            let slope = |&(i, j): &(usize, usize)| {
                let plain = 2.0 * slopes[(i, j)];
                // The penalty is minus twice the sum of the diagonal coordinates.
                if i == j { plain * step[(i, i)] - 2.0 } else { plain }
            };
            Ok(Evaluation { value: latest.deviance, gradient: cells.iter().map(slope).collect() })
        };
        let Reached { point, has_converged } = bfgs(&mut evaluate, &inverse_curvatures)?;
        evaluate(&point)?;
        Ok(Polished { estimate: latest, has_converged })
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::models::pooling::normal::examples::{Table, assert_all_close};
    use crate::models::pooling::{Noise, learn_normal};

    /// How many estimates the search takes, once its result is shown to be a stationary point.
    fn estimates(table: &Table, variance: Option<f64>) -> usize {
        let groups = Groups::new(&table.stats()).unwrap();
        let likelihood = Likelihood::new(&groups, variance, None);
        let count = Cell::new(0);
        let counted = |root| {
            count.set(count.get() + 1);
            likelihood.estimate(root)
        };
        let best = best_by(&likelihood, &counted).unwrap();
        // There the gradient equals that of ln det Λ, which is the inverse of Λ.
        let product = best.gradient.in_basis(&best.root);
        for (found, expected) in product.rows().zip(Square::diagonal(groups.p, 1.0).rows()) {
            assert_all_close(found, expected, 1e-2);
        }
        count.get()
    }

    #[test]
    fn slopes_that_do_not_vary_take_few_passes_however_many_the_groups() {
        let mut spreads = [0.0; 13];
        spreads[0] = 1.0;
        for groups in [100, 400] {
            let table = Table::simulated(groups, 23, &spreads);
            assert!(estimates(&table, None) <= 20);
            assert!(estimates(&table, Some(1.0)) <= 20);
        }
    }

    #[test]
    fn spreads_of_very_different_sizes_are_all_found() {
        for spreads in [[1e4, 0.5, 1.0, 30.0], [1.0, 1e5, 0.5, 30.0], [1e9, 0.5, 1.0, 30.0]] {
            let stats = Table::simulated(300, 12, &spreads).stats();
            for noise in [Noise::Shared, Noise::ByGroup] {
                let prior = learn_normal(&stats, noise).unwrap();
                let ratio = |i: usize| prior.covariance[5 * i].sqrt() / spreads[i];
                assert_all_close(&[0, 1, 2, 3].map(ratio), &[1.0; 4], 0.2);
            }
        }
    }
}
