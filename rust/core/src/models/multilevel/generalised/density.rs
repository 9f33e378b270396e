//! The density of the parameters with every level integrated out, its gradient and its error.

use std::ops::Range;

use super::problem::{Level, Points, Problem, lane_of};
use super::quadrature::{self, Conditional, grid};
use super::rows::{add_transposed_product, push_fixed_parts};
use super::{Eight, MAX_COLUMNS, Matrix, ZEROS};
use crate::Result;
use crate::models::glm::rows::Group;
use crate::numeric::lanes::{LANES, Lanes};
use crate::runtime::{cancel, parallel, simd};

/// No level's log integral may be further out, so that its moments are right too.
const LEVEL_ERROR: f64 = 2e-3;

/// What a run of levels adds to the gradient of the log density.
struct Slopes {
    value: Eight,
    by_coefficient: Vec<Eight>,
    by_root: Matrix,
    /// The mode of each level's effects, in the first lane.
    modes: Vec<[f64; MAX_COLUMNS]>,
}

impl Problem {
    /// The nanoseconds that eight sets of parameters take for one level, roughly.
    pub fn level_cost(&self, level: usize) -> usize {
        let level = self.level(level);
        let nodes = quadrature::size(self.columns, level.plan.rung);
        (level.rows.len() + 3) * (8 * nodes + 30 + level.design.entries().len())
    }

    /// The same for all levels.
    pub fn cost(&self) -> usize {
        let stride = self.levels().div_ceil(256);
        let levels = (0..self.levels()).step_by(stride);
        2000 + stride * levels.map(|level| self.level_cost(level)).sum::<usize>()
    }

    fn design_of(&self, run: &Range<usize>) -> Group<'_> {
        let [start, end] = [run.start, run.end].map(|level| self.kept.group(level).start());
        self.kept.all().part(start..end)
    }

    /// Visits each level of a `run`, with its posterior and the places of its rows in the run.
    pub fn for_each_level(
        &self,
        run: &Range<usize>,
        points: &Points,
        visit: &mut dyn FnMut(&Level, &Conditional, Range<usize>),
    ) {
        let design = self.design_of(run);
        let (mut fixed, mut start) = (Vec::with_capacity(design.len()), 0);
        push_fixed_parts(design, &points.values, &mut fixed);
        for level in run.clone().map(|level| self.level(level)) {
            let rows = start..start + level.rows.len();
            start = rows.end;
            visit(&level, &Conditional::new(self, &level, points, &fixed[rows.clone()]), rows);
        }
    }

    /// What `work` makes of every `stride`-th run at each of so many `batches`, run by run.
    pub fn map_runs<T: Send>(
        &self,
        stride: usize,
        batches: usize,
        work: &(dyn Fn(&Range<usize>, usize) -> T + Sync),
    ) -> Result<Vec<T>> {
        let items = self.runs.len().div_ceil(stride) * batches;
        let tasks = parallel::pieces(0..items, parallel::grain(self.cost() / self.runs.len()));
        let of_item = |item: usize| {
            cancel::check().map(|()| work(&self.runs[item / batches * stride], item % batches))
        };
        let parts: Vec<Vec<T>> = parallel::map(tasks.collect(), |own| own.map(of_item).collect())?;
        Ok(parts.into_iter().flatten().collect())
    }

    /// How many times the levels of every `stride`-th run count, to stand for all.
    fn weight_of(&self, stride: usize) -> Eight {
        Eight::splat(self.runs.len() as f64 / self.runs.len().div_ceil(stride) as f64)
    }

    /// The log density at each batch, but for constants. It takes every `stride`-th run of levels,
    /// and quadratures that are `finer` by so many rungs than planned.
    pub fn log_densities(
        &self,
        batches: &[Points],
        stride: usize,
        finer: usize,
    ) -> Result<Vec<Eight>> {
        let parts = self.map_runs(stride, batches.len(), &|run, batch| {
            let (mut total, mut shares) = (Eight::ZERO, Vec::new());
            self.for_each_level(run, &batches[batch], &mut |level, conditional, _| {
                let rung = (level.plan.rung + finer).min(quadrature::top_rung(self.columns));
                total += conditional.integrate(grid(self.columns, rung), &mut shares);
            });
            total
        })?;
        let of_batch = |(batch, points): (usize, &Points)| {
            let own = parts[batch..].iter().step_by(batches.len());
            self.completed(points, own.fold(Eight::ZERO, |sum, &own| sum + own), stride)
        };
        Ok(batches.iter().enumerate().map(of_batch).collect())
    }

    /// The log density, given the `total` of the levels' log integrals.
    fn completed(&self, points: &Points, total: Eight, stride: usize) -> Eight {
        let all = self.weight_of(stride) * total + self.dispersion_terms(points);
        let all = all + self.log_prior(points);
        Lanes(all.0.map(|own| if own.is_finite() { own } else { f64::NEG_INFINITY }))
    }

    /// The log density at each batch, and its gradient. Later searches for the levels' modes start
    /// from those at the first point.
    pub fn gradients(
        &mut self,
        batches: &[Points],
        stride: usize,
    ) -> Result<Vec<(Eight, Vec<Eight>)>> {
        let parts =
            self.map_runs(stride, batches.len(), &|run, batch| self.slopes(run, &batches[batch]))?;
        let firsts = parts.iter().step_by(batches.len());
        for (run, slopes) in self.runs.iter().step_by(stride).zip(firsts) {
            for (plan, &mode) in self.plans[run.clone()].iter_mut().zip(&slopes.modes) {
                plan.start = if mode.iter().all(|own| own.is_finite()) { mode } else { plan.start };
            }
        }
        let of_batch = |(batch, points): (usize, &Points)| {
            let (weight, mut total) = (self.weight_of(stride), Eight::ZERO);
            let mut gradient = vec![Eight::ZERO; self.dimensions()];
            let mut by_root = [ZEROS; MAX_COLUMNS];
            for part in parts[batch..].iter().step_by(batches.len()) {
                total += part.value;
                Lanes::add_scaled(&mut gradient, weight, &part.by_coefficient);
                Lanes::add_scaled(by_root.as_flattened_mut(), weight, part.by_root.as_flattened());
            }
            (0..LANES).for_each(|lane| self.complete(points, &by_root, lane, &mut gradient));
            if self.specification.dispersion.is_none() {
                gradient[self.dimensions() - 1] = self.dispersion_slope(points, stride)?;
            }
            Ok((self.completed(points, total, stride), gradient))
        };
        batches.iter().enumerate().map(of_batch).collect()
    }

    /// The gradient of a log integral is the posterior mean of that of its integrand.
    fn slopes(&self, run: &Range<usize>, points: &Points) -> Slopes {
        let (design, k) = (self.design_of(run), self.columns);
        let (mut by_row, mut shares) = (vec![Eight::ZERO; design.len()], Vec::new());
        let mut found = Slopes {
            value: Eight::ZERO,
            by_coefficient: vec![Eight::ZERO; self.terms()],
            by_root: [ZEROS; MAX_COLUMNS],
            modes: Vec::with_capacity(run.len()),
        };
        self.for_each_level(run, points, &mut |level, conditional, rows| {
            let (grid, by_row) = (grid(k, level.plan.rung), &mut by_row[rows]);
            found.value += conditional.integrate(grid, &mut shares);
            simd::dispatch(
                #[inline(always)]
                || {
                    found.modes.push(conditional.at(&ZEROS).1.map(|own| own.0[0]));
                    for (node, share) in grid.iter().zip(&shares) {
                        let (v, effects) = conditional.at(&node.splat());
                        let pull =
                            self.kernels.add_slopes(&conditional.given, &effects, share, by_row);
                        for (row, &pull) in found.by_root[..k].iter_mut().zip(&pull) {
                            Lanes::add_scaled(row, pull, &v);
                        }
                    }
                },
            );
        });
        simd::dispatch(
            #[inline(always)]
            || add_transposed_product(design, &by_row, &mut found.by_coefficient),
        );
        found
    }

    /// Adds the priors to one lane of the `gradient`, and takes that `by_root` to the coordinates.
    fn complete(&self, points: &Points, by_root: &Matrix, lane: usize, gradient: &mut [Eight]) {
        const NUDGE: f64 = 1e-5;
        let (p, k, grouping) = (self.terms(), self.columns, &self.specification.grouping);
        let (point, mut added) = (lane_of(&points.values, lane), vec![0.0; gradient.len()]);
        self.specification.prior.evaluate(&point[..p], &mut added[..p]);
        for axis in 0..grouping.coordinates() {
            let nudged = |by: f64| {
                let mut coordinates = point[p..].to_vec();
                coordinates[axis] += by;
                let root = self.root_at(&coordinates);
                let term = |entry: usize| root[entry] * by_root[entry / k][entry % k].0[lane];
                grouping.log_prior(&coordinates) + (0..k * k).map(term).sum::<f64>()
            };
            added[p + axis] = (nudged(NUDGE) - nudged(-NUDGE)) / (2.0 * NUDGE);
        }
        gradient.iter_mut().zip(added).for_each(|(sum, own)| sum.0[lane] += own);
    }

    /// The derivative by ln φ.
    fn dispersion_slope(&self, points: &Points, stride: usize) -> Result<Eight> {
        const NUDGE: f64 = 0.004;
        let nudged = [NUDGE, -NUDGE].map(|by| {
            let mut values = points.values.clone();
            values[self.dimensions() - 1] += Eight::splat(by);
            self.points(values)
        });
        let found = self.log_densities(&nudged, stride, 0)?;
        Ok((found[0] - found[1]) / Eight::splat(2.0 * NUDGE))
    }

    /// Raises each level's rung until its error, as the next rung shows it, varies by no more than
    /// `tolerance` among the `probes`. An error that is the same everywhere changes no posterior.
    pub fn refine(&mut self, probes: &[Points], tolerance: f64) -> Result<()> {
        let highest = quadrature::top_rung(self.columns) - 1;
        for points in probes {
            let rungs = self.map_runs(1, 1, &|run, _| {
                let (mut rungs, mut shares) = (Vec::new(), Vec::new());
                self.for_each_level(run, points, &mut |level, conditional, _| {
                    let mut at =
                        |rung| conditional.integrate(grid(self.columns, rung), &mut shares);
                    let (mut rung, mut value) = (level.plan.rung, at(level.plan.rung));
                    while rung < highest && !cancel::is_requested() {
                        let finer = at(rung + 1);
                        let errors = (finer - value).0;
                        let [least, most] =
                            [f64::min, f64::max].map(|end| errors.into_iter().fold(f64::NAN, end));
                        if most - least <= tolerance && most.max(-least) <= LEVEL_ERROR {
                            break;
                        }
                        (rung, value) = (rung + 1, finer);
                    }
                    rungs.push(rung);
                });
                rungs
            })?;
            self.plans.iter_mut().zip(rungs.concat()).for_each(|(plan, rung)| plan.rung = rung);
        }
        Ok(())
    }

    /// The sd among the `probes` of what the next rung changes in the log density.
    pub fn quadrature_error(&self, probes: &[Points]) -> Result<f64> {
        let (planned, finer) =
            (self.log_densities(probes, 1, 0)?, self.log_densities(probes, 1, 1)?);
        let errors: Vec<f64> = finer.iter().zip(planned).flat_map(|(&a, b)| (a - b).0).collect();
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        let squares: f64 = errors.iter().map(|own| (own - mean).powi(2)).sum();
        Ok((squares / (errors.len() - 1) as f64).sqrt())
    }
}
