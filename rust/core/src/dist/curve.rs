//! A posterior's distribution function, tabulated once so that each later value costs a few
//! nanoseconds. Its error is absolute, so it is no use for remote tails.

use std::borrow::Cow;
use std::sync::LazyLock;

use super::cells::{Cells, LogDensity};
use super::{Beta, Marginal, Posterior, Tabulated, Tails};

/// The axis on which all posteriors of one family are smooth and unbounded.
#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    /// The value itself.
    Linear,
    /// The log of a Gamma.
    Log,
    /// The logit of a Beta.
    Logit,
}

impl Axis {
    /// The value at a `point` of the axis, and its derivative.
    #[inline(always)]
    pub fn value(self, point: f64) -> (f64, f64) {
        match self {
            Self::Linear => (point, 1.0),
            Self::Log => (point.exp(), point.exp()),
            Self::Logit => {
                let (value, complement) = Beta::from_logit(point);
                (value, value * complement)
            }
        }
    }
}

/// How closely a curve follows its posterior.
#[derive(Clone, Copy)]
pub enum Precision {
    /// To about 1e-9.
    Fine,
    /// To about 1e-6, at half the cost.
    Coarse,
}

/// How an offset along the [`Axis`] becomes a position among the [`Cells`].
enum Stretch<'a> {
    /// It is multiplied by this.
    Linear(f64),
    /// It is multiplied by this, and 2 asinh is taken. That makes a t the logit of a Beta.
    Asinh(f64),
    /// It becomes its Normal score.
    Score(&'a Tabulated),
}

/// One posterior, as a function of the offset from its centre along its [`Axis`].
pub struct Curve<'a> {
    /// That of its family.
    pub axis: Axis,
    /// Its mode on the axis, or its median.
    pub centre: f64,
    stretch: Stretch<'a>,
    cells: Cow<'static, Cells>,
}

static STANDARD_NORMAL: LazyLock<Cells> =
    LazyLock::new(|| Cells::new(0.4, |z| [-0.5 * z * z, -z, -1.0, 0.0]));

/// Beyond this shape, a Beta or Gamma is Normal on its axis to within the rounding of its density.
const NORMAL_SHAPE: f64 = 1e14;

/// A smaller shape is raised to this, so that the slopes of its density do not underflow.
const LEAST_SHAPE: f64 = 1e-290;

/// The tails and the density of the standard Normal, to about 1e-9.
#[inline(always)]
pub fn standard_normal(score: f64) -> (Tails, f64) {
    STANDARD_NORMAL.at(score)
}

impl<'a> Curve<'a> {
    /// The curve of `posterior`, which must not be a point mass.
    pub fn new(posterior: &'a Posterior, precision: Precision) -> Self {
        let normal = |axis, centre, stretch| Self {
            axis,
            centre,
            stretch,
            cells: Cow::Borrowed(&STANDARD_NORMAL),
        };
        let of_shapes = |axis, centre, stretch, alpha: f64, beta: f64| {
            let (alpha, beta) = (alpha.max(LEAST_SHAPE), beta.max(LEAST_SHAPE));
            let curvature = 1.0 / (1.0 / alpha + 1.0 / beta);
            if curvature > NORMAL_SHAPE {
                return normal(axis, centre, Stretch::Linear(curvature.sqrt()));
            }
            let deviations = match precision {
                Precision::Fine => 0.42,
                Precision::Coarse => 0.8,
            };
            let step = deviations / (curvature + 3.0).sqrt();
            let cells = Cells::new(step, logit_beta(alpha, beta));
            Self { axis, centre, stretch, cells: Cow::Owned(cells) }
        };
        match *posterior {
            Posterior::Tabulated(ref table) => {
                normal(Axis::Linear, table.median(), Stretch::Score(table))
            }
            Posterior::Exact(Marginal::Normal(own)) => {
                normal(Axis::Linear, own.mean, Stretch::Linear(1.0 / own.sd))
            }
            Posterior::Exact(Marginal::StudentT(t)) if t.df > 1e9 => {
                normal(Axis::Linear, t.location, Stretch::Linear(1.0 / t.scale))
            }
            Posterior::Exact(Marginal::StudentT(t)) => {
                let stretch = Stretch::Asinh(1.0 / (t.scale * t.df.sqrt()));
                of_shapes(Axis::Linear, t.location, stretch, 0.5 * t.df, 0.5 * t.df)
            }
            Posterior::Exact(Marginal::Beta(Beta { alpha, beta })) => {
                of_shapes(Axis::Logit, (alpha / beta).ln(), Stretch::Linear(1.0), alpha, beta)
            }
            Posterior::Exact(Marginal::Gamma(own)) => {
                let centre = (own.shape / own.rate).ln();
                of_shapes(Axis::Log, centre, Stretch::Linear(1.0), own.shape, f64::INFINITY)
            }
        }
    }

    /// The tails and the density at `offset` from the centre.
    #[inline(always)]
    pub fn at(&self, offset: f64) -> (Tails, f64) {
        let (position, slope) = match self.stretch {
            Stretch::Linear(factor) => (offset * factor, factor),
            Stretch::Asinh(factor) => {
                let sinh = (offset * factor).abs();
                let cosh = if sinh < 1e150 { (sinh * sinh + 1.0).sqrt() } else { sinh };
                ((2.0 * (sinh + cosh).ln()).copysign(offset), 2.0 * factor / cosh)
            }
            Stretch::Score(table) => table.score_at(offset),
        };
        let (tails, density) = self.cells.at(position);
        (tails, density * slope)
    }

    fn offset(&self, position: f64) -> f64 {
        match self.stretch {
            Stretch::Linear(factor) => position / factor,
            Stretch::Asinh(factor) => (0.5 * position).sinh() / factor,
            Stretch::Score(table) => table.offset_at(position).0,
        }
    }

    /// The offsets beyond which each tail is below 1e-10. They may be infinite.
    pub fn reach(&self) -> [f64; 2] {
        self.cells.reach().map(|position| self.offset(position))
    }

    /// A distance that resolves its peak: under half a standard deviation, if it is `Fine`.
    pub fn step(&self) -> f64 {
        self.offset(self.cells.step).min(-self.offset(-self.cells.step))
    }

    /// The offsets and weights of a trapezoid rule for expectations, with `refinement` points to a
    /// step, unless there would be more than `most`.
    pub fn points(&self, refinement: f64, most: usize) -> Option<impl Iterator<Item = (f64, f64)>> {
        let spacing = self.cells.step / refinement;
        let [start, end] = self.cells.reach();
        let gaps = (end - start) / spacing;
        let point = move |index: usize| {
            let position = start + index as f64 * spacing;
            (self.offset(position), self.cells.at(position).1 * spacing)
        };
        (gaps < most as f64).then(|| (0..gaps as usize + 1).map(point))
    }
}

/// The log density of the logit of a Beta, as a function of the offset from its mode. With an
/// infinite `beta`, it is that of the log of a Gamma.
fn logit_beta(alpha: f64, beta: f64) -> impl Fn(f64) -> LogDensity {
    // Working from the side of the smaller shape keeps the digits that large shapes would cancel.
    let (sign, small, large) = if alpha <= beta { (1.0, alpha, beta) } else { (-1.0, beta, alpha) };
    let share = small / (small + large);
    let rest = 1.0 - share;
    move |offset| {
        let growth = (sign * offset).exp_m1();
        let log_total = if share > 1e-30 { (share * growth).ln_1p() / share } else { growth };
        let shrink = 1.0 / (1.0 + share * growth);
        let pull = -small * rest * shrink;
        let curvature = pull * (1.0 + growth) * shrink;
        let asymmetry = 2.0 * rest * shrink - 1.0;
        let log = small * (sign * offset - log_total);
        [log, sign * pull * growth, curvature, sign * curvature * asymmetry]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dist::{Distribution, Gamma, Normal, StudentT};

    #[test]
    fn curves_follow_their_posteriors_for_any_shape() {
        let shapes = [0.002, 0.1, 0.5, 1.0, 2.5, 11.0, 300.0, 1e7];
        let mut marginals = vec![Marginal::Normal(Normal { mean: 3.0, sd: 0.2 })];
        for alpha in shapes {
            marginals.push(Marginal::Gamma(Gamma { shape: alpha, rate: 7.0 }));
            marginals.push(Marginal::StudentT(StudentT { df: alpha, location: 1.0, scale: 3.0 }));
            marginals.extend(shapes.map(|beta| Marginal::Beta(Beta { alpha, beta })));
        }
        for (precision, tolerance) in [(Precision::Fine, 1e-8), (Precision::Coarse, 2e-6)] {
            for marginal in &marginals {
                let posterior = Posterior::Exact(*marginal);
                let curve = Curve::new(&posterior, precision);
                for index in -200..=200 {
                    let offset = curve.step() * (0.04 * f64::from(index)).sinh();
                    let point = curve.centre + offset;
                    let exact = match marginal {
                        Marginal::Beta(beta) => beta.local(point).tails,
                        Marginal::Gamma(gamma) => gamma.local(point + gamma.rate.ln()).tails,
                        other => other.tails(point),
                    };
                    let found = curve.at(offset).0;
                    let error = (found.below - exact.below).hypot(found.above - exact.above);
                    assert!(error < tolerance, "{marginal:?} at {offset}: {error}");
                }
            }
        }
    }
}
