//! Coordinates in which the coefficients are nearly standard Normal, whatever the other parameters.
//!
//! The coefficients' mean drifts with the spreads and φ. With few levels their covariance does too,
//! which makes a funnel. Any such map is right, since its Jacobian is counted; a good one saves work.

use super::super::Progress;
use super::super::integration;
use super::drift::Drift;
use super::kernels::Given;
use super::peak::Peak;
use super::problem::{Points, Problem};
use super::quadrature::{posterior_root, transposed_times};
use super::rows::{Observation, push_fixed_parts};
use super::{Eight, MAX_COLUMNS, Matrix, Vector, ZEROS, not_converged};
use crate::Result;
use crate::models::glm::family::Kind;
use crate::numeric::lanes::{LANES, Lanes};
use crate::numeric::square::Square;
use crate::numeric::{Upper, add_scaled, dot, length};
use crate::posterior::integration::Ellipsoid;
use crate::runtime::{cancel, parallel, simd};

/// With more levels than this the funnel is slight.
const FEW_LEVELS: usize = 60;

/// The map from coordinates to parameters. All but the coefficients are their own coordinates.
pub struct Coordinates {
    /// The coefficients at the peak, given the other parameters.
    pub frame: Ellipsoid,
    /// Takes the coefficients' coordinates to the frame's.
    rotation: Square,
    drifts: Vec<Drift>,
    funnel: Option<Funnel>,
}

impl Coordinates {
    /// Those that suit the `peak`, and that peak in them.
    pub fn new(problem: &mut Problem, peak: &Peak) -> Result<(Self, integration::Peak)> {
        let (p, d) = (problem.terms(), problem.dimensions());
        let root = peak.root.clone().into_upper_root();
        let entry = |i: usize, j: usize| root[(i, j)] * root[(j, j)].signum();
        let frame = Ellipsoid { centre: peak.centre[..p].into(), root: Upper::from_fn(p, entry) };
        let others = Upper::from_fn(d - p, |i, j| entry(p + i, p + j)).inverse();
        let drift = |axis: usize| {
            let slope = |i: usize| (0..=axis).map(|j| entry(i, p + j) * others[(j, axis)]).sum();
            let slopes: Vec<f64> = (0..p).map(slope).collect();
            Drift::new(problem, peak, &frame.root, p + axis, &slopes)
        };
        let drifts = (0..d - p).map(drift).collect::<Result<_>>()?;
        let is_few = problem.levels() <= FEW_LEVELS;
        let funnel = is_few.then(|| Funnel::new(problem, peak, &frame.root)).transpose()?;
        let coordinates = Self { rotation: rotation(&frame.root), frame, drifts, funnel };

        let centre = [&vec![0.0; p], &peak.centre[p..]].concat();
        let covariance = |i: usize, j: usize| {
            if i.min(j) < p { f64::from(i == j) } else { dot(root.row(i), root.row(j)) }
        };
        let width = |axis: usize| {
            let column = |own| length(&(0..=own).map(|j| others[(j, own)]).collect::<Vec<_>>());
            axis.checked_sub(p).map_or(1.0, |own| column(own).recip())
        };
        let start = integration::Peak {
            height: coordinates.log_densities(problem, &centre, &|_| Ok(()))?[0],
            centre,
            covariance: Square::from_fn(d, covariance),
            widths: (0..d).map(width).collect(),
        };
        start.height.is_finite().then_some((coordinates, start)).ok_or_else(not_converged)
    }

    /// The parameters at row-major coordinates, each batch with the log of the Jacobian there, less
    /// that of the frame.
    pub fn placed(&self, problem: &Problem, rows: &[f64]) -> Result<Vec<(Points, Eight)>> {
        let (p, batch) = (problem.terms(), LANES * problem.dimensions());
        let levels = self.funnel.as_ref().map_or(0, |own| own.levels.len());
        let cost = 1500 + p * p + levels * problem.columns * (50 + p * p);
        let place = |rows: &[f64]| {
            let mut points = problem.points_of(rows);
            let log_jacobian = simd::dispatch(
                #[inline(always)]
                || self.place(&mut points),
            );
            (points, log_jacobian)
        };
        let tasks = rows.chunks(batch * parallel::grain(cost)).collect();
        let parts: Vec<Vec<_>> =
            parallel::map(tasks, |rows: &[f64]| Ok(rows.chunks(batch).map(place).collect()))?;
        Ok(parts.into_iter().flatten().collect())
    }

    #[inline(always)]
    fn place(&self, points: &mut Points) -> Eight {
        let scores = points.values[..self.frame.centre.len()].to_vec();
        for (value, row) in points.values.iter_mut().zip(self.rotation.rows()) {
            *value = Lanes::dot_shared(&scores, row);
        }
        let log_jacobian = match &self.funnel {
            Some(funnel) => funnel.widen(points),
            None => Eight::ZERO,
        };
        let (coefficients, others) = points.values.split_at_mut(self.frame.centre.len());
        self.frame.root.apply_lanes(coefficients);
        for (coefficient, &centre) in coefficients.iter_mut().zip(&self.frame.centre) {
            *coefficient += Eight::splat(centre);
        }
        self.drifts
            .iter()
            .zip(&*others)
            .for_each(|(drift, values)| drift.add(values, coefficients));
        log_jacobian
    }

    /// The log density of each of the row-major coordinates, but for constants.
    pub fn log_densities(
        &self,
        problem: &Problem,
        rows: &[f64],
        progress: Progress,
    ) -> Result<Vec<f64>> {
        const NANOSECONDS_BETWEEN_REPORTS: usize = 200_000_000;
        let batches = (NANOSECONDS_BETWEEN_REPORTS / problem.cost()).clamp(4, 1024);
        let (d, mut all) = (problem.dimensions(), Vec::new());
        for rows in rows.chunks(batches * LANES * d) {
            let (points, log_jacobians): (Vec<_>, Vec<_>) =
                self.placed(problem, rows)?.into_iter().unzip();
            let values = problem.log_densities(&points, 1, 0)?.into_iter().zip(log_jacobians);
            let values = values.flat_map(|(value, log_jacobian)| (value + log_jacobian).0);
            // The greater of NaN and a number is that number.
            all.extend(values.take(rows.len() / d).map(|own| own.max(f64::NEG_INFINITY)));
            progress(rows.len() / d)?;
        }
        Ok(all)
    }
}

/// The orthogonal Q for which `root` times Q is lower triangular. Each coordinate then moves only its
/// own term and later ones, so that a rare level of a factor has an axis to itself, and its skew too.
fn rotation(root: &Upper) -> Square {
    let (p, inverse) = (root.size(), root.inverse());
    let mirrored = Square::from_fn(p, |i, j| root[(p - 1 - i, j)]).into_upper_root();
    let lower = Square::from_fn(p, |i, j| mirrored[(p - 1 - i, p - 1 - j)]);
    Square::from_fn(p, |i, j| inverse[(i, j)]).times(&lower)
}

/// The precision of the coefficients in the linear model that matches the rows at the peak, as the
/// spreads change. The coefficients are in the standard coordinates of the frame.
struct Funnel {
    columns: usize,
    prior: Upper,
    /// X'WX.
    information: Upper,
    /// Z'WZ of each level, and each row of its X'WZ.
    levels: Vec<(Matrix, Vec<Vector>)>,
    /// ln φ at the peak, if that divides W.
    log_dispersion: Option<f64>,
    /// The root of the precision at the peak.
    at_peak: Upper,
}

impl Funnel {
    fn new(problem: &Problem, peak: &Peak, frame: &Upper) -> Result<Self> {
        let (p, points) = (problem.terms(), problem.points_of(&peak.centre));
        let is_scaled = problem.specification.family.kind() == Kind::Gamma;
        let mut funnel = Self {
            columns: problem.columns,
            prior: problem.specification.prior.root.times(frame).gram(),
            information: Upper::diagonal(p, 0.0),
            levels: Vec::new(),
            log_dispersion: is_scaled.then_some(points.dispersions.logs.0[0]),
            at_peak: Upper::diagonal(p, 1.0),
        };
        let (mut terms, mut products) = (vec![0.0; p], vec![0.0; p * p]);
        for level in (0..problem.levels()).map(|level| problem.level(level)) {
            let (mut fixed, mut own, mut mixed) =
                (Vec::new(), [ZEROS; MAX_COLUMNS], vec![ZEROS; p]);
            push_fixed_parts(level.design, &points.values, &mut fixed);
            for (index, row) in level.rows.iter().enumerate() {
                cancel::check()?;
                // A row whose one column is 1 gives its own weight as its information.
                let rows = &[Observation { varying: [1.0, 0.0, 0.0], ..*row }];
                let given = Given {
                    rows,
                    fixed: &fixed[index..],
                    dispersions: &points.dispersions,
                    odds: None,
                };
                let effect = Eight::splat(dot(&row.varying, &level.plan.start));
                let effects = [effect, Eight::ZERO, Eight::ZERO];
                let weight = problem.kernels.expand(&given, &effects).1[0][0].0[0];
                level.design.write_row(index, &mut terms);
                frame.apply_transposed(&mut terms);
                let weighted = row.varying.map(|value| Eight::splat(weight * value));
                let sums = own.iter_mut().zip(&row.varying).chain(mixed.iter_mut().zip(&terms));
                sums.for_each(|(sum, &value)| {
                    Lanes::add_scaled(sum, Eight::splat(value), &weighted)
                });
                for (i, sums) in products.chunks_exact_mut(p).enumerate() {
                    add_scaled(&mut sums[i..], weight * terms[i], &terms[i..]);
                }
            }
            funnel.levels.push((own, mixed));
        }
        funnel.information = Upper::from_fn(p, |i, j| products[i * p + j]);
        let root = funnel.root(&points);
        funnel.at_peak = Upper::from_fn(p, |i, j| root[i * p + j].0[0]);
        Ok(funnel)
    }

    /// The row-major upper triangular R for which R'R is the precision.
    #[inline(always)]
    fn root(&self, points: &Points) -> Vec<Eight> {
        let (p, k, inverses) = (self.prior.size(), self.columns, points.dispersions.inverses);
        let scale =
            self.log_dispersion.map_or(Eight::ONE, |log| Eight::splat(log.exp()) * inverses);
        let root = points.root.map(|row| row.map(|entry| entry * scale.sqrt()));
        let entry = |at: usize| {
            let place = (at / p, at % p);
            Eight::splat(self.prior[place]) + scale * Eight::splat(self.information[place])
        };
        let mut precision: Vec<Eight> = (0..p * p).map(entry).collect();
        // The effects take up as much of it as the outer products of these.
        let mut absorbed = vec![Eight::ZERO; k * p];
        for (own, mixed) in &self.levels {
            let spread = posterior_root(k, &root, own);
            for (term, mixed) in mixed.iter().enumerate() {
                let scores = transposed_times(k, &spread, &transposed_times(k, &root, mixed));
                (0..k).for_each(|column| absorbed[column * p + term] = scores[column]);
            }
            for absorbed in absorbed.chunks_exact(p) {
                for (i, row) in precision.chunks_exact_mut(p).enumerate() {
                    let factor = Eight::ZERO - scale * absorbed[i];
                    Lanes::add_scaled(&mut row[i..], factor, &absorbed[i..]);
                }
            }
        }
        for i in 0..p {
            let (earlier, rest) = precision.split_at_mut(i * p);
            let row = &mut rest[i..p];
            for above in earlier.chunks_exact(p) {
                Lanes::add_scaled(row, Eight::ZERO - above[i], &above[i..]);
            }
            let inverse = Eight::ONE / row[0].sqrt();
            row.iter_mut().for_each(|entry| *entry = *entry * inverse);
        }
        precision
    }

    /// Gives the coefficients' coordinates the covariance that goes with their spreads, and returns
    /// the log of the Jacobian.
    #[inline(always)]
    fn widen(&self, points: &mut Points) -> Eight {
        let (p, root) = (self.prior.size(), self.root(points));
        let (scores, mut jacobian) = (&mut points.values[..p], Eight::ONE);
        self.at_peak.apply_lanes(scores);
        for (i, row) in root.chunks_exact(p).enumerate().rev() {
            scores[i] = (scores[i] - Lanes::dot(&row[i + 1..], &scores[i + 1..])) / row[i];
            jacobian = jacobian * Eight::splat(self.at_peak[(i, i)]) / row[i];
        }
        Lanes(jacobian.0.map(f64::ln))
    }
}
