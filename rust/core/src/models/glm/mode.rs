//! The mode of the coefficients at a given dispersion, by Newton's method, and Laplace's Normal there.

use super::family::{Derivatives, Dispersion};
use super::gram::Gram;
use super::rows::{BLOCK, Group};
use super::{Prior, Problem};
use crate::numeric::elementary::LN_ROOT_TAU;
use crate::numeric::{Upper, add_scaled, dot, squares, sum_in_lanes};
use crate::posterior::integration::Ellipsoid;
use crate::runtime::{cancel, simd};

/// The most passes over the rows. From far above, a log link comes down by only one a step.
const MAX_PASSES: usize = 1500;

/// A pivot that is a smaller share of its entry has lost too many digits to squaring.
const LEAST_PIVOT: f64 = 1e-11;

/// The peak of a posterior.
#[derive(Clone)]
pub struct Mode {
    /// The coefficients there, and the inverse of the curvature.
    pub ellipsoid: Ellipsoid,
    /// Laplace's approximation to the log of the integral of the prior times the rows' kernels.
    pub log_integral: f64,
}

/// The sums of one pass over the rows.
struct Sums {
    value: f64,
    gradient: Vec<f64>,
    /// The upper half of minus the Hessian.
    information: Upper,
}

impl Sums {
    fn plus(mut self, other: Self) -> Self {
        self.value += other.value;
        add_scaled(&mut self.gradient, 1.0, &other.gradient);
        self.information.add_scaled(1.0, &other.information);
        self
    }
}

/// Where a pass takes each row's quadratic.
#[derive(Clone, Copy)]
enum Origin<'a> {
    /// At these coefficients.
    Coefficients(&'a [f64]),
    /// Near each row's own response, as R's `glm` starts. The gradient is then for the prior's mean.
    Responses,
}

impl Problem<'_> {
    /// The mode, searched for from `start` if one is known. `None` if the search fails.
    pub fn mode(&self, dispersion: Dispersion, start: Option<&[f64]>) -> Option<Mode> {
        let from_rows = || {
            let (mut beta, sums) =
                (self.prior.mean.clone(), self.sums(Origin::Responses, dispersion)?);
            let (_, step) = self.newton_step(sums, Origin::Responses, dispersion)?;
            add_scaled(&mut beta, 1.0, &step.centre);
            self.climb(beta, dispersion)
        };
        let from_start = start.and_then(|start| self.climb(start.to_vec(), dispersion));
        from_start
            .or_else(from_rows)
            .or_else(|| self.climb(vec![0.0; self.rows.terms()], dispersion))
    }

    /// The prior times the rows' quadratics at `beta`, with `pull` added to their gradient. It is a
    /// Normal density, but for its height.
    pub fn quadratic(&self, beta: &[f64], pull: &[f64], dispersion: Dispersion) -> Option<Prior> {
        let mut sums = self.sums(Origin::Coefficients(beta), dispersion)?;
        let value = sums.value + self.prior.evaluate(beta, &mut sums.gradient);
        add_scaled(&mut sums.gradient, 1.0, pull);
        let (decrement, mut step) =
            self.newton_step(sums, Origin::Coefficients(beta), dispersion)?;
        add_scaled(&mut step.centre, 1.0, beta);
        Some(Prior {
            log_peak: value + 0.5 * decrement,
            ..Prior::new(step.centre.into(), step.root.inverse())
        })
    }

    fn climb(&self, mut beta: Vec<f64>, dispersion: Dispersion) -> Option<Mode> {
        let mut step = vec![0.0; beta.len()];
        let (mut best, mut last_volume) = (f64::NEG_INFINITY, f64::NAN);
        for _ in 0..MAX_PASSES {
            let mut sums = self.sums(Origin::Coefficients(&beta), dispersion)?;
            let value = sums.value + self.prior.evaluate(&beta, &mut sums.gradient);
            let rounding = 1e-9 + 1e-14 * best.abs();
            if value.is_nan() || value < best - rounding {
                if !best.is_finite() {
                    return None;
                }
                step.iter_mut().for_each(|own| *own *= 0.5);
                add_scaled(&mut beta, -1.0, &step);
                continue;
            }
            let (decrement, mut next) =
                self.newton_step(sums, Origin::Coefficients(&beta), dispersion)?;
            step.copy_from_slice(&next.centre);
            add_scaled(&mut beta, 1.0, &step);
            // Under separation the steps are short in sds long before the curvature has settled.
            let volume = next.root.log_determinant();
            let is_still = (volume - last_volume).abs();
            if (decrement < 0.02 && is_still < 0.1 && decrement * is_still < 2e-4)
                || decrement < 1e-24
            {
                next.centre = beta.into();
                let log_integral =
                    value + 0.5 * decrement + volume + step.len() as f64 * LN_ROOT_TAU;
                return log_integral.is_finite().then_some(Mode { ellipsoid: next, log_integral });
            }
            (best, last_volume) = (value, volume);
        }
        None
    }

    /// The step's squared length in sds, and the step with the inverse of the curvature.
    fn newton_step(
        &self,
        mut sums: Sums,
        origin: Origin,
        dispersion: Dispersion,
    ) -> Option<(f64, Ellipsoid)> {
        sums.information.add_scaled(1.0, &self.prior.precision);
        let factor = sums
            .information
            .cholesky(LEAST_PIVOT)
            .ok()
            .or_else(|| self.rotated(origin, dispersion))?;
        let (root, mut step) = (factor.inverse(), sums.gradient);
        root.apply_transposed(&mut step);
        let decrement = squares(&step);
        root.apply(&mut step);
        dot(&step, &step).is_finite().then(|| (decrement, Ellipsoid { centre: step.into(), root }))
    }

    /// Fills `found` for a block.
    #[inline(always)]
    fn differentiate(
        &self,
        block: Group,
        origin: Origin,
        dispersion: Dispersion,
        found: &mut Derivatives,
    ) {
        let (mut buffer, responses) = ([0.0; BLOCK], block.responses());
        let Origin::Coefficients(beta) = origin else {
            let mut etas = [0.0; BLOCK];
            self.family.start(responses, &mut etas[..block.len()]);
            self.family.differentiate(responses, &etas[..block.len()], dispersion, found);
            for (row, at_prior) in
                block.predictors(&self.prior.mean, &mut buffer).iter().enumerate()
            {
                found.slopes[row] += found.curvatures[row] * (etas[row] - at_prior);
            }
            return;
        };
        self.family.differentiate(
            responses,
            block.predictors(beta, &mut buffer),
            dispersion,
            found,
        );
    }

    fn sums(&self, origin: Origin, dispersion: Dispersion) -> Option<Sums> {
        let of_part = |part: Group| {
            let (mut gram, mut found) = (Gram::new(part), Derivatives::default());
            let (mut value, mut gradient) = (0.0, vec![0.0; part.terms()]);
            simd::dispatch(
                #[inline(always)]
                || {
                    for block in part.pieces(BLOCK) {
                        self.differentiate(block, origin, dispersion, &mut found);
                        let values = &found.values[..block.len()];
                        value += sum_in_lanes(values, values, |own, _| own);
                        block.add_transposed_product(&found.slopes, &mut gradient);
                        gram.add(block, &found.curvatures);
                    }
                },
            );
            Sums { value, gradient, information: gram.sum }
        };
        let nanoseconds = 6 + self.rows.entries().len().pow(2) / 16;
        self.rows.reduce(nanoseconds, of_part, Sums::plus).ok().filter(|_| !cancel::is_requested())
    }

    /// The root of the curvature by rotations, which is slow but keeps the digits of columns that
    /// are nearly collinear or far from zero.
    fn rotated(&self, origin: Origin, dispersion: Dispersion) -> Option<Upper> {
        let p = self.rows.terms();
        let of_part = |part: Group| {
            let (mut root, mut terms) = (Upper::diagonal(p, 0.0), vec![0.0; p]);
            let mut found = Derivatives::default();
            for block in part.pieces(BLOCK) {
                self.differentiate(block, origin, dispersion, &mut found);
                for (row, curvature) in found.curvatures[..block.len()].iter().enumerate() {
                    block.write_row(row, &mut terms);
                    terms.iter_mut().for_each(|term| *term *= curvature.abs().sqrt());
                    root.add_row(&mut terms);
                }
            }
            root
        };
        let joined = |mut root: Upper, other: Upper| {
            (0..p)
                .for_each(|i| root.add_row(&mut (0..p).map(|j| other[(i, j)]).collect::<Vec<_>>()));
            root
        };
        Some(joined(
            self.rows.reduce(20 * p + p * p, of_part, joined).ok()?,
            self.prior.root.clone(),
        ))
    }
}
