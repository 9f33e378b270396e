//! Predicts a fitted row from the others: in closed form, or by taking it out of the statistics.
//!
//! Given sigma², a row of leverage h and residual e has the residual e / (1 - h) without it, and
//! the variance of its mean grows by the same factor (Cook and Weisberg 1982, section 2.2).

use super::law::{LinearLaw, Noise};
use super::solver::LinearSolver;
use crate::dist::{Component, InverseGamma};
use crate::numeric::{length, rank, triangle};
use crate::posterior::{FittedRow, FormMarginal, Law, RowRemover, Solver};
use crate::stats::{Group, Stats};

/// A closed form is trusted while a subtraction in it leaves at least this share.
pub(super) const LEAST_SHARE: f64 = 1e-6;

/// A pivot that keeps less than this share of itself is rounding noise.
const VANISHED: f64 = 1e-12;

/// A row whose squared residual is more than so many noise variances has swamped those of the
/// others, which the statistics then hold too few digits of.
const SWAMPING: f64 = 1e10;

pub struct Remover<'a> {
    stats: &'a Stats,
    solver: LinearSolver<'a>,
    triangle: Vec<f64>,
    values: Vec<f64>,
    scratch: Vec<f64>,
}

impl RowRemover<LinearLaw> for Remover<'_> {
    #[inline(always)]
    fn predicted<'a>(
        &mut self,
        law: &LinearLaw,
        row: &FittedRow,
        components: &'a mut Vec<Component>,
    ) -> Option<FormMarginal<'a>> {
        let extra = 1.0 / row.precision;
        if let Noise::Independent(posterior) = &law.noise {
            if posterior.reweight_without(row, components) {
                return Some(FormMarginal::Mixture(posterior.mixture_without(row, components)));
            }
        } else if let Some((law, form)) = closed_form(law, row) {
            return Some(law.marginal(&form, extra, components));
        }
        let law = self.solved_without(row)?;
        Some(law.marginal(&self.values, extra, components))
    }
}

/// The law without `row`, and the form of its mean with one loading that stands for all.
#[inline(always)]
fn closed_form(law: &LinearLaw, row: &FittedRow) -> Option<(LinearLaw, [f64; 2])> {
    let weight = row.count * row.precision;
    let (centre, leverage) = law.centre_and_leverage(row.form);
    let left = 1.0 - weight * leverage;
    let residual = (row.response - centre) / left;
    let noise = match law.noise {
        Noise::Known { sigma } => Noise::Known { sigma },
        Noise::Conjugate(whole) => {
            let shape = whole.shape - 0.5 * row.count;
            let rate = whole.rate - 0.5 * weight * left * residual * residual;
            let is_sound = shape > LEAST_SHARE && rate * left > LEAST_SHARE * whole.rate;
            is_sound.then_some(Noise::Conjugate(InverseGamma { shape, rate }))?
        }
        _ => return None,
    };
    let location = centre - weight * leverage * residual;
    let form = [location, length(&row.form[1..]) / left.sqrt()];
    (left > LEAST_SHARE).then_some((LinearLaw { noise, residual_variance: f64::NAN }, form))
}

impl<'a> Remover<'a> {
    /// The `solver` must give forms.
    pub fn new(stats: &'a Stats, solver: LinearSolver<'a>) -> Self {
        let m = stats.layout().width();
        let (values, scratch) = (vec![0.0; m], vec![0.0; m]);
        Self { stats, solver, triangle: vec![0.0; triangle::size(m)], values, scratch }
    }

    /// Solves the group again without `row`, and leaves the form of its mean in `values`.
    fn solved_without(&mut self, row: &FittedRow) -> Option<LinearLaw> {
        let (group, p) = (self.stats.group(row.group), row.terms.len());
        let n = group.n - row.count;
        self.triangle.copy_from_slice(group.high);
        rank::fold_collinear(p + 1, &mut self.triangle, &mut self.scratch, &mut self.values);
        let squares = self.triangle[self.triangle.len() - 1];
        self.values[..p].copy_from_slice(row.terms);
        self.values[p] = row.response;
        self.values[1..].iter_mut().zip(group.origin).for_each(|(own, origin)| *own -= origin);
        remove_row(&mut self.triangle, &mut self.values, row.count * row.precision)?;
        let removed_squares = squares - self.triangle[self.triangle.len() - 1];

        let rest = Group { n: n.max(0.0), high: &self.triangle, low: None, ..group };
        let posterior = self.solver.solve_other(rest);
        let forms = self.solver.forms(p);
        forms.combine(row.terms, &mut self.values);
        let noise_variance = match &posterior.law.noise {
            Noise::Known { .. } | Noise::Improper => f64::INFINITY,
            Noise::Conjugate(noise) => noise.rate / noise.shape,
            Noise::ByGroup(_) | Noise::Independent(_) => posterior.law.residual_variance,
        };
        let is_sound = posterior.missing(forms, row.terms, &self.values).is_none()
            && removed_squares <= SWAMPING * noise_variance;
        is_sound.then_some(posterior.law)
    }
}

/// Gentleman's rotations with a negative weight. `values` are overwritten. It fails if the
/// triangle cannot have held the row.
fn remove_row(triangle: &mut [f64], values: &mut [f64], mut weight: f64) -> Option<()> {
    let m = values.len();
    for i in 0..m {
        let (own, lead) = (&mut triangle[triangle::row(m, i)], values[i]);
        if own[0] == 0.0 {
            continue;
        }
        let pivot = own[0] - weight * lead * lead;
        if pivot <= VANISHED * own[0] {
            // No other row had this direction, so nothing of this one reaches the later columns.
            let was_held = i + 1 == m || pivot >= -LEAST_SHARE * own[0];
            own.fill(0.0);
            return was_held.then_some(());
        }
        let take = weight * lead / pivot;
        weight *= own[0] / pivot;
        own[0] = pivot;
        for (element, value) in own[1..].iter_mut().zip(&mut values[i + 1..]) {
            *value -= lead * *element;
            *element -= take * *value;
        }
    }
    Some(())
}
