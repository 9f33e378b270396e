//! Judging a prior against the data, and models against one another.

use crate::Result;
use crate::columns::{Column, Missing, Nullable, OutputColumn, Table};
use crate::runtime::parallel;

/// The gap between the centres of two intervals over the sum of their radii, which is above 1 where
/// they do not meet. `ends` are the lower and upper ends of one, and then those of the other.
pub fn conflict_ratios(ends: &[Column; 4]) -> Result<OutputColumn> {
    let tasks = parallel::tasks(Column::broadcast_rows(ends)?, 5, 1);
    let table = Table::build(&["ratio"], tasks, |rows, sink| {
        let ends = ends.each_ref().map(|column| column.read(rows.clone()));
        let ratio = |row: usize| {
            let [lower, upper] = [ends[0][row].get()?, ends[1][row].get()?];
            let [other_lower, other_upper] = [ends[2][row].get()?, ends[3][row].get()?];
            let gap = ((other_lower + other_upper) - (lower + upper)).abs();
            Some(gap / ((other_upper - other_lower) + (upper - lower)))
        };
        (0..rows.len()).for_each(|row| sink.push([ratio(row)]));
        Ok(())
    })?;
    Ok(table.into_column())
}

/// Each model's share of its group's evidence, given a column of log evidence for each model. The
/// shares of a group are null if any of its evidence is.
pub fn model_probabilities(log_evidences: &[Column]) -> Result<Table> {
    let names = vec!["probability"; log_evidences.len()];
    let tasks = parallel::tasks(Column::broadcast_rows(log_evidences)?, 10 * names.len(), 1);
    Table::build(&names, tasks, |groups, sink| {
        let read = |column: &Column| column.read(groups.clone()).into_owned();
        let mut columns: Vec<_> = log_evidences.iter().map(read).collect();
        let mut values = vec![0.0; columns.len()];
        for group in 0..groups.len() {
            let is_null = columns.iter().any(|column| column[group].is_null());
            for (value, column) in values.iter_mut().zip(&columns) {
                *value = column[group].or_nan();
            }
            normalise_logs(&mut values);
            for (&share, column) in values.iter().zip(&mut columns) {
                column[group] = if is_null { Missing::Null.into() } else { Nullable::from(share) };
            }
        }
        sink.append(|model| &columns[model]);
        Ok(())
    })
}

/// Turns logs of weights into shares that add up to 1.
fn normalise_logs(values: &mut [f64]) {
    let greatest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    values.iter_mut().for_each(|value| *value = (*value - greatest).exp());
    let total: f64 = values.iter().sum();
    values.iter_mut().for_each(|value| *value /= total);
}
