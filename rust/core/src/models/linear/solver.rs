//! The update: the prior's imaginary rows join the data's, and back-substitution does the rest.

use std::sync::Arc;

use super::criteria::CriteriaScratch;
use super::independent::IndependentPosterior;
use super::law::{LinearLaw, Noise};
use super::memo::{Kept, Memo};
use super::prior::{Gaussian, Prior};
use crate::columns::Missing;
use crate::design::Layout;
use crate::dist::InverseGamma;
use crate::numeric::{DoubleDouble, Real, triangle};
use crate::posterior::{Aliases, Criteria, Detail, Forms, Solution, Solver, Status};
use crate::runtime::{cancel, simd};
use crate::stats::{Group, Stats};

/// One group's posterior under the linear model.
pub type Posterior = Solution<LinearLaw>;

/// A term is collinear, or the response fitted exactly, when what is left of it is this small beside
/// the spread that cancelled...
const COLLINEAR_SPREAD: f64 = 1e-11;
/// ...or beside the size of the values, which is to say within their rounding.
const COLLINEAR_SIZE: f64 = 1e-15;

/// From this many terms on, SIMD pays for a call that is not inlined.
const WIDE: usize = 16;

/// Buffers in one precision.
struct Workspace<T> {
    triangle: Vec<T>,
    column: Vec<T>,
}

impl<T: Real> Workspace<T> {
    fn new(m: usize) -> Self {
        Self { triangle: vec![T::default(); triangle::size(m)], column: vec![T::default(); m] }
    }
}

/// Solves group after group without allocating.
pub struct LinearSolver<'a> {
    stats: &'a Stats,
    update: Update<'a>,
    fast: Workspace<f64>,
    precise: Workspace<DoubleDouble>,
    /// Made when criteria are first asked for.
    criteria_scratch: Option<Box<CriteriaScratch>>,
    memo: Option<&'a Memo>,
    /// That of the group last solved, if it came from the memo.
    kept_log_precision: Option<f64>,
}

/// The part of a solver that both precisions share.
pub(super) struct Update<'a> {
    pub layout: Layout,
    prior: &'a Prior,
    pub needs_forms: bool,
    pub forms: Vec<f64>,
    /// The origin about which a proper prior is stated.
    pub zeros: Vec<f64>,
    /// For each column, the sum of squares that rounding alone could leave of it.
    pub rounding: Vec<f64>,
}

impl Solver for LinearSolver<'_> {
    type Law = LinearLaw;

    #[inline(always)]
    fn solve(&mut self, p: usize, group: usize) -> Posterior {
        match self.memo {
            None => self.solve_group(p, self.stats.group(group)),
            Some(memo) => self.recalled(memo, group),
        }
    }

    #[inline(always)]
    fn forms(&self, p: usize) -> Forms<'_> {
        Forms { p, values: &self.update.forms[..Forms::size(p)] }
    }

    #[inline(always)]
    fn criteria(&mut self, p: usize, group: usize) -> Result<Criteria, Missing> {
        let posterior = self.solve(p, group);
        let group = self.stats.group(group);
        if let Some(missing) = posterior.missing_noise() {
            return Err(missing);
        }
        let mut scratch = self.criteria_scratch.take().unwrap_or_else(|| CriteriaScratch::new(p));
        let criteria = scratch.criteria(self, p, group, &posterior);
        self.criteria_scratch = Some(scratch);
        Ok(criteria)
    }
}

impl<'a> LinearSolver<'a> {
    pub fn new(stats: &'a Stats, prior: &'a Prior, memo: Option<&'a Memo>, detail: Detail) -> Self {
        let layout = stats.layout();
        let m = layout.width();
        let needs_forms = match detail {
            // What is kept must serve any later question.
            _ if memo.is_some() => true,
            Detail::Forms => true,
            Detail::Noise => false,
            Detail::Criteria => !matches!(prior, Prior::Flat),
        };
        let forms = vec![0.0; Forms::size(layout.terms)];
        let (zeros, rounding) = (vec![0.0; m], vec![0.0; m]);
        Self {
            stats,
            update: Update { layout, prior, needs_forms, forms, zeros, rounding },
            fast: Workspace::new(m),
            precise: Workspace::new(m),
            criteria_scratch: None,
            memo,
            kept_log_precision: None,
        }
    }

    pub fn prior(&self) -> &'a Prior {
        self.update.prior
    }

    #[inline(always)]
    fn solve_group(&mut self, p: usize, group: Group) -> Posterior {
        match group.low {
            None if p < WIDE => self.update.run(p, group, &mut self.fast),
            _ => self.solve_with_simd(group),
        }
    }

    /// The posterior of statistics that are not among the model's own.
    #[inline(never)]
    pub fn solve_other(&mut self, group: Group) -> Posterior {
        self.kept_log_precision = None;
        self.solve_group(self.update.layout.terms, group)
    }

    #[inline(never)]
    fn recalled(&mut self, memo: &Memo, index: usize) -> Posterior {
        let copy = |own: &Posterior| Posterior {
            status: own.status,
            law: own.law.clone(),
            aliases: own.aliases.clone(),
        };
        if let Some(kept) = memo.place(index).get() {
            self.update.forms.copy_from_slice(&kept.forms);
            self.kept_log_precision = Some(kept.log_precision);
            return copy(&kept.posterior);
        }
        let group = self.stats.group(index);
        let posterior = self.solve_other(group);
        // Work that was interrupted has left anything behind.
        if !cancel::is_requested_at_width(self.update.layout.terms) {
            memo.place(index).get_or_init(|| Kept {
                posterior: copy(&posterior),
                forms: self.update.forms.clone(),
                log_precision: self.log_precision(group),
            });
        }
        posterior
    }

    #[inline(never)]
    fn solve_with_simd(&mut self, group: Group) -> Posterior {
        let p = self.update.layout.terms;
        simd::dispatch(
            #[inline(always)]
            || match group.low {
                None => self.update.run(p, group, &mut self.fast),
                Some(_) => self.update.run(p, group, &mut self.precise),
            },
        )
    }

    /// The log determinant of the posterior precision of `group`, the one last solved.
    pub fn log_precision(&self, group: Group) -> f64 {
        let p = self.update.layout.terms;
        self.kept_log_precision.unwrap_or_else(|| match group.low {
            None => triangle::log_determinant(p + 1, &self.fast.triangle, p),
            Some(_) => triangle::log_determinant(p + 1, &self.precise.triangle, p),
        })
    }
}

#[inline(always)]
pub(super) fn solved(noise: Noise, residual_variance: f64) -> Posterior {
    Posterior { status: Status::Ok, law: LinearLaw { noise, residual_variance }, aliases: None }
}

#[inline(always)]
fn failed(status: Status) -> Posterior {
    Posterior { status, ..solved(Noise::Known { sigma: f64::NAN }, f64::NAN) }
}

/// From the prior's `shape` and `rate`, and a sum of squares with its degrees of `freedom`.
#[inline(always)]
fn conjugate(shape: f64, rate: f64, misfit: f64, freedom: f64) -> Posterior {
    let noise = InverseGamma { shape: shape + 0.5 * freedom, rate: rate + 0.5 * misfit };
    if noise.rate > 0.0 {
        solved(Noise::Conjugate(noise), misfit / freedom)
    } else {
        Posterior { status: Status::ExactFit, ..solved(Noise::Improper, f64::NAN) }
    }
}

/// The flat posterior from a triangle of `n` observations, whose terms have this `rank`.
#[inline(always)]
fn flat<T: Real>(n: f64, rank: usize, explained: Explained, triangle: &[T]) -> Posterior {
    if n <= rank as f64 {
        return failed(Status::TooFewRows);
    }
    let is_exact = explained == Explained::Response;
    let misfit = if is_exact { 0.0 } else { triangle[triangle.len() - 1].high() };
    conjugate(0.0, 0.0, misfit, n - rank as f64)
}

/// Which column of a flat fit is explained by those before it.
#[derive(Clone, Copy, PartialEq)]
enum Explained {
    Nothing,
    Term,
    Response,
}

/// Takes the collinear term `j` out of a triangle, given its inverse `column`, which is overwritten.
#[inline(always)]
fn remove_term<T: Real>(
    m: usize,
    triangle: &mut [T],
    j: usize,
    column: &mut [T],
    threshold: f64,
    aliases: &mut Aliases,
) {
    // A column of zeros has a threshold of zero.
    let scale = 1.0 / threshold.max(1e-300).sqrt();
    aliases.push(column[..=j].iter().map(|entry| scale * entry.high()));
    // A pivot of rounding noise has taken a real share of the later columns, which they get back.
    let own = &mut triangle[triangle::row(m, j)];
    let pivot = own[0];
    column[j..m].copy_from_slice(own);
    own.fill(T::default());
    triangle::add_row(m, triangle, j + 1, column, pivot);
}

impl Update<'_> {
    #[inline(always)]
    fn run<T: Real>(&mut self, p: usize, group: Group, work: &mut Workspace<T>) -> Posterior {
        let (m, n) = (p + 1, group.n);
        if let Some(column) = group.undefined_column(m) {
            let is_known = matches!(self.prior, Prior::KnownNoise { .. });
            let has_zero_sigma = is_known && group.log_weights == f64::INFINITY && n.is_finite();
            return failed(if has_zero_sigma {
                Status::ZeroSigma
            } else {
                Status::NotFinite(column)
            });
        }
        if cancel::is_requested_at_width(p) {
            return failed(Status::NotConverged);
        }
        let (triangle, column) = (&mut work.triangle[..triangle::size(m)], &mut work.column[..m]);
        // A proper prior is stated about zero, but residuals are best found at the data's origin.
        let needs_residuals = matches!(self.prior, Prior::Flat | Prior::ByGroup { .. });
        group.load(if needs_residuals { &group.origin[..p] } else { &self.zeros[..p] }, triangle);
        match self.prior {
            Prior::Flat if n == 0.0 => failed(Status::NoRows),
            Prior::Flat if n <= 1.0 => failed(Status::TooFewRows),
            Prior::Flat => {
                match self.substitute(p, triangle, column, Some(&group.origin[..p]), None) {
                    Explained::Term => self.with_collinear_terms(group, triangle, column),
                    explained => flat(n, p, explained, triangle),
                }
            }
            Prior::KnownNoise { coefficients, sigma } => {
                for position in (0..m).map(|i| triangle::diagonal(m, i)) {
                    triangle[position] = triangle[position] / T::from(sigma * sigma);
                }
                let misfit = self.add_prior(p, coefficients, triangle, column);
                solved(Noise::Known { sigma: *sigma }, sigma * sigma * misfit / n)
            }
            Prior::ByGroup { coefficients, noise } => {
                self.with_group_noise(group, coefficients, *noise, triangle, column)
            }
            Prior::Conjugate { coefficients, shape, rate } => {
                conjugate(*shape, *rate, self.add_prior(p, coefficients, triangle, column), n)
            }
            Prior::KnownCoefficients { coefficients, shape, rate } => {
                simd::convert(coefficients, column, T::from);
                coefficients
                    .iter()
                    .enumerate()
                    .for_each(|(term, &value)| self.forms[term * m] = value);
                self.forms[p * m] = coefficients[0];
                conjugate(*shape, *rate, triangle::residual_squares(m, triangle, column), n)
            }
            Prior::Independent { coefficients, shape, rate } => {
                let mut root = vec![0.0; m * m];
                triangle::root(m, triangle, &mut root);
                let posterior = IndependentPosterior::new(
                    coefficients,
                    (*shape, *rate),
                    n,
                    &root,
                    &mut self.forms,
                );
                self.forms.copy_within(..m, p * m);
                match posterior {
                    Ok(posterior) => {
                        let residual_variance = 1.0 / posterior.expect(|variance| 1.0 / variance);
                        solved(Noise::Independent(Arc::new(posterior)), residual_variance)
                    }
                    Err(status) => failed(status),
                }
            }
        }
    }

    /// The flat posterior of what can be estimated. It is kept apart so that the loops of the usual
    /// case are small enough to unroll.
    #[inline(never)]
    fn with_collinear_terms<T: Real>(
        &mut self,
        group: Group,
        triangle: &mut [T],
        column: &mut [T],
    ) -> Posterior {
        let p = self.layout.terms;
        let mut aliases = Box::<Aliases>::default();
        let explained = simd::dispatch(
            #[inline(always)]
            || self.substitute(p, triangle, column, Some(&group.origin[..p]), Some(&mut aliases)),
        );
        let posterior = flat(group.n, p - aliases.count(), explained, triangle);
        if posterior.status == Status::TooFewRows {
            return posterior;
        }
        let status = Status::Collinear(aliases.first_term());
        Posterior { status, aliases: Some(aliases), ..posterior }
    }

    /// Returns the least sum of squares of the data and the prior together.
    #[inline(always)]
    pub(super) fn add_prior<T: Real>(
        &mut self,
        p: usize,
        prior: &Gaussian,
        triangle: &mut [T],
        column: &mut [T],
    ) -> f64 {
        triangle::add_triangle(p + 1, triangle, &prior.rows, column);
        if self.needs_forms {
            self.substitute(p, triangle, column, None, None);
        }
        triangle[triangle::size(p + 1) - 1].high()
    }

    /// Fills the forms. Given the `origin` of a flat fit, it stops at a collinear term, or else
    /// sets each aside in `aliases`.
    #[inline(always)]
    fn substitute<T: Real>(
        &mut self,
        p: usize,
        triangle: &mut [T],
        column: &mut [T],
        origin: Option<&[f64]>,
        mut aliases: Option<&mut Aliases>,
    ) -> Explained {
        let m = p + 1;
        let (forms, rounding) = (&mut self.forms[..Forms::size(p)], &mut self.rounding[..m]);
        if let Some(origin) = origin {
            triangle::column_squares(m, triangle, rounding);
            rounding[0] *= COLLINEAR_SPREAD.powi(2);
            for j in 1..m {
                let size = COLLINEAR_SIZE * (origin[j - 1] + triangle[j].high());
                rounding[j] =
                    COLLINEAR_SPREAD.powi(2) * rounding[j] + triangle[0].high() * size * size;
            }
            forms[m * m + 1..].copy_from_slice(&origin[..p - 1]);
        }
        let mut explained = Explained::Nothing;
        for j in 0..m {
            triangle::inverse_column(m, triangle, j, column);
            let pivot = triangle[triangle::diagonal(m, j)].high();
            if origin.is_some() {
                let threshold = triangle::cancelled(&column[..=j], rounding);
                if pivot <= threshold && j == p {
                    explained = Explained::Response;
                } else if pivot <= threshold {
                    let Some(aliases) = &mut aliases else { return Explained::Term };
                    remove_term(m, triangle, j, column, threshold, aliases);
                    (0..m).for_each(|form| forms[form * m + j + 1] = 0.0);
                    continue;
                }
            }
            if !self.needs_forms {
                continue;
            }
            // The response's column gives the locations, and each other one the loadings of
            // a latent variable.
            let (slot, scale) = if j == p { (0, -1.0) } else { (j + 1, 1.0 / pivot.sqrt()) };
            let mut at_origin = column[0];
            let mut first = column[0];
            if let Some(origin) = origin {
                first = (1..=j).fold(first, |sum, k| sum - T::from(origin[k - 1]) * column[k]);
                if j == p {
                    at_origin = at_origin - T::from(origin[p - 1]);
                }
            }
            // Adding zero keeps a location of zero from being printed as -0.
            forms[slot] = scale * first.high() + 0.0;
            forms[p * m + slot] = scale * at_origin.high();
            for term in 1..p.min(j + 1) {
                forms[term * m + slot] = scale * column[term].high() + 0.0;
            }
        }
        explained
    }
}
