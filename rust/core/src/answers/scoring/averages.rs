//! The mean response averaged over rows, which is one linear combination of the coefficients.

use crate::answers::NewRows;
use crate::columns::{Missing, Table};
use crate::design::{Block, Entry, Place};
use crate::dist::{Probability, QuantileCache, Summary};
use crate::numeric::sum_in_lanes;
use crate::posterior::{Detail, Law, Model, Solver};
use crate::runtime::{memory, parallel};

/// For each group, the sums over its rows of each term, of the offset and of one.
struct Sums {
    p: usize,
    values: Vec<f64>,
}

impl Sums {
    /// A row with a null is skipped, and one with NaN spoils its group.
    fn of(model: &impl Model, rows: &NewRows) -> crate::Result<Self> {
        rows.check(model.layout(), model.groups())?;
        let (p, groups) = (model.layout().terms, model.groups());
        memory::require(groups, p + 2, || format!("{groups} groups of {p} terms"))?;
        let mut values = vec![0.0; groups * (p + 2)];
        let counts = rows.rows.sizes.counts.as_ref().map(|counts| counts.column.to_floats());
        let mut weights = [0.0; Block::ROWS];
        rows.for_each_block(0..rows.design().rows(), false, |block| {
            let weights = &mut weights[..block.range.len()];
            for ((weight, mark), index) in
                weights.iter_mut().zip(block.marks).zip(block.range.clone())
            {
                *weight = match mark.finite() {
                    Ok(_) => counts.as_ref().map_or(1.0, |counts| counts[index]),
                    Err(Missing::NaN) => f64::NAN,
                    Err(Missing::Null) => 0.0,
                };
            }
            let totals = [
                Entry { values: block.offsets, place: Place::Fixed(p) },
                Entry { values: &ONES[..weights.len()], place: Place::Fixed(p + 1) },
            ];
            for entry in block.entries.iter().chain(&totals) {
                add_entry(&mut values, p + 2, entry, weights, block.groups);
            }
        })?;
        Ok(Self { p, values })
    }

    /// Adds `sign` times a group's means of the terms and the offset to `out`.
    fn add_means(&self, group: usize, sign: f64, out: &mut [f64]) -> Result<(), Missing> {
        let own = &self.values[group * (self.p + 2)..][..self.p + 2];
        let count = own[self.p + 1];
        if count == 0.0 || !count.is_finite() {
            return Err(if count == 0.0 { Missing::Null } else { Missing::NaN });
        }
        out.iter_mut().zip(own).for_each(|(mean, sum)| *mean += sign * (sum / count));
        Ok(())
    }
}

static ONES: [f64; Block::ROWS] = [1.0; Block::ROWS];

/// Adds the weighted values of `entry` to the `sums` of their groups, which have `width` each.
fn add_entry(
    sums: &mut [f64],
    width: usize,
    entry: &Entry,
    weights: &[f64],
    groups: Option<&[u32]>,
) {
    // A row of no weight may hold anything.
    let weighted = |weight: f64, value: f64| if weight == 0.0 { 0.0 } else { weight * value };
    if let (None, Place::Fixed(column)) = (groups, entry.place) {
        sums[column] += sum_in_lanes(weights, entry.values, weighted);
        return;
    }
    for (row, (&weight, &value)) in weights.iter().zip(entry.values).enumerate() {
        if let Some(column) = entry.column(row) {
            let group = groups.map_or(0, |ids| ids[row] as usize);
            sums[group * width + column] += weighted(weight, value);
        }
    }
}

/// For each group, `mean`, `sd`, `lower` and `upper` of the mean response averaged over its rows,
/// less the same average over its rows of `control`.
pub fn averages(
    model: &impl Model,
    rows: &NewRows,
    control: Option<&NewRows>,
    level: f64,
) -> crate::Result<Table> {
    let (p, interval) = (model.layout().terms, Probability::interval(level)?);
    let sums = Sums::of(model, rows)?;
    let control = control.map(|rows| Sums::of(model, rows)).transpose()?;
    let tasks = parallel::tasks(model.groups(), model.cost() + 200, 1);
    Table::build(&Summary::NAMES, tasks, |groups, sink| {
        let (mut solver, mut cache) = (model.solver(Detail::Forms), QuantileCache::new(interval));
        let (mut means, mut form, mut components) = (vec![0.0; p + 1], vec![0.0; p + 1], vec![]);
        let mut summary = |group| {
            means.fill(0.0);
            sums.add_means(group, 1.0, &mut means)?;
            if let Some(control) = &control {
                control.add_means(group, -1.0, &mut means)?;
            }
            let solution = solver.solve(p, group);
            let (forms, weights, offset) = (solver.forms(p), &means[..p], means[p]);
            forms.combine(weights, &mut form);
            if let Some(missing) = solution.missing(forms, weights, &form) {
                return Err(missing);
            }
            form[0] += offset;
            Ok(solution.law.marginal(&form, 0.0, &mut components).summary(&mut cache))
        };
        groups.for_each(|group| sink.push(summary(group).unwrap_or_else(Summary::from).row()));
        Ok(())
    })
}
