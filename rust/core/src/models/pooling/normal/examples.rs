//! Groups of rows for the tests.

use crate::columns::{Column, Values};
use crate::design::{Design, Layout, Rows, Sizes, Term};
use crate::models::pooling::wave;
use crate::numeric::dot;
use crate::stats::{Stats, Totals};
use crate::testing::{Random, assert_close};

/// Rows in runs by group.
#[derive(Clone)]
pub struct Table {
    /// The terms other than the intercept, and then the response.
    columns: Vec<Vec<f64>>,
    bounds: Vec<usize>,
}

impl Table {
    /// No rows yet. The `terms` include an intercept.
    pub fn new(terms: usize) -> Self {
        Self { columns: vec![Vec::new(); terms], bounds: vec![0] }
    }

    pub fn add_group(&mut self, rows: impl Iterator<Item = Vec<f64>>) {
        for row in rows {
            for (column, value) in self.columns.iter_mut().zip(row) {
                column.push(value);
            }
        }
        self.bounds.push(self.columns[0].len());
    }

    /// Fixed groups of 1 to 12 rows, with skewed noise whose size differs between them.
    pub fn uneven(groups: usize, terms: usize) -> Self {
        let mut table = Self::new(terms);
        let mut numbers = 0..;
        for group in 0..groups {
            let sigma = wave(7 * group + 3).exp();
            let truth: Vec<f64> = (0..terms).map(|j| 1.0 + sigma * wave(11 * group + j)).collect();
            table.add_group(numbers.by_ref().take(1 + group % 12).map(|number: usize| {
                let mut row: Vec<f64> =
                    (1..terms).map(|j| j as f64 + wave(terms * number + j)).collect();
                let noise = sigma * (1.5 * wave(number + 5000)).exp();
                row.push(truth[0] + dot(&row, &truth[1..]) + noise);
                row
            }));
        }
        table
    }

    /// Standard Normal terms and noise, with coefficients whose sds between groups are `spreads`.
    pub fn simulated(groups: usize, rows: usize, spreads: &[f64]) -> Self {
        let terms = spreads.len();
        let mut random = Random::new(groups as u64);
        let mut table = Self::new(terms);
        for _ in 0..groups {
            let truth: Vec<f64> =
                random.normals(terms).iter().zip(spreads).map(|(z, sd)| z * sd).collect();
            table.add_group((0..rows).map(|_| {
                let mut row = random.normals(terms);
                row[terms - 1] += truth[0] + dot(&truth[1..], &row);
                row
            }));
        }
        table
    }

    /// With the response multiplied by `scale`.
    pub fn scaled(&self, scale: f64) -> Self {
        let mut table = self.clone();
        for value in table.columns.last_mut().unwrap() {
            *value *= scale;
        }
        table
    }

    pub fn stats(&self) -> Stats {
        self.summed(true)
    }

    pub fn stats_without_intercept(&self) -> Stats {
        self.summed(false)
    }

    fn summed(&self, intercept: bool) -> Stats {
        let (response, predictors) = self.columns.split_last().unwrap();
        let first = usize::from(intercept);
        let terms = predictors.iter().zip(first..);
        let terms = terms.map(|(values, index)| Term::numeric(Values::F64(values).into(), index));
        let layout = Layout { terms: first + predictors.len(), intercept };
        let design = Design::new(layout, response.len(), terms.collect()).unwrap();
        let response = Column::from(Values::F64(response));
        let rows = Rows::new(design, vec![response], None, Sizes::default()).unwrap();
        Stats::by_segment(&rows, &self.bounds).unwrap()
    }
}

/// From each group's rows, mean and sum of squares about that mean.
pub fn of_means(n: &[f64], means: &[f64], squares: &[f64]) -> Stats {
    let totals = |i: usize| Totals::from_mean(n[i], n[i], means[i], squares[i]);
    Stats::from_summaries(&(0..n.len()).map(totals).collect::<Vec<_>>())
}

/// The `tolerance` is relative for values beyond 1.
#[track_caller]
pub fn assert_all_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (&found, &expected) in found.iter().zip(expected) {
        assert_close(found, expected, tolerance * expected.abs().max(1.0));
    }
}
