//! Linear combinations of the coefficients.

use crate::columns::{Missing, Nullable, Table};
use crate::dist::{Probability, QuantileCache, Summary};
use crate::posterior::{Detail, FormMarginal, Law, Model, Solver};
use crate::runtime::parallel;
use crate::{Error, Result};

/// What to tell of a linear combination at a point.
#[derive(Clone, Copy)]
pub enum Question {
    /// The `density`.
    Density,
    /// `prob_below` and `prob_above`.
    Tails,
    /// Those, and then `mean`, `sd`, `lower` and `upper`.
    TailsAndInterval {
        /// The probability within the interval.
        level: f64,
    },
}

const NAMES: [&str; 6] = ["prob_below", "prob_above", "mean", "sd", "lower", "upper"];

/// For each group, answers about each combination (a row of `weights`) at its entry of `points`.
pub fn combinations(
    model: &impl Model,
    weights: &[f64],
    points: &[f64],
    question: Question,
) -> Result<Table> {
    let p = model.layout().terms;
    if weights.len() != points.len() * p {
        return Err(Error::Size("each combination needs a weight for every term"));
    }
    let (names, interval) = match question {
        Question::Density => (&["density"][..], None),
        Question::Tails => (&NAMES[..2], None),
        Question::TailsAndInterval { level } => (&NAMES[..], Some(Probability::interval(level)?)),
    };
    let tasks = parallel::tasks(model.groups(), model.cost() + 200 * points.len(), points.len());
    Table::build(names, tasks, |groups, sink| {
        let mut solver = model.solver(Detail::Forms);
        let mut cache = interval.map(QuantileCache::new);
        let (mut form, mut components) = (vec![0.0; p + 1], Vec::new());
        for group in groups {
            let solution = solver.solve(p, group);
            let forms = solver.forms(p);
            for (weights, &point) in weights.chunks_exact(p).zip(points) {
                forms.combine(weights, &mut form);
                if let Some(missing) = solution.missing(forms, weights, &form) {
                    sink.push([missing; 6]);
                    continue;
                }
                let marginal = solution.law.marginal(&form, 0.0, &mut components);
                match question {
                    Question::Density => {
                        sink.push([marginal.distribution().map(|own| own.density(point))]);
                    }
                    _ => sink.push(tails_and_summary(&marginal, point, cache.as_mut())),
                }
            }
        }
        Ok(())
    })
}

#[inline(always)]
fn tails_and_summary(
    marginal: &FormMarginal,
    point: f64,
    cache: Option<&mut QuantileCache>,
) -> [Nullable; 6] {
    let tails = marginal.distribution().map(|own| own.tails(point));
    let below = tails.map(|tails| tails.below).into();
    let above = tails.map(|tails| tails.above).into();
    let Summary { mean, sd, lower, upper } =
        cache.map_or(Missing::Null.into(), |cache| marginal.summary(cache));
    [below, above, mean, sd, lower, upper]
}
