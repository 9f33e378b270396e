//! Seeded regression data, and the plain loops that its statistics are checked against.

use super::Stats;
use super::kernels::RowBlock;
use crate::columns::{Column, Values};
use crate::design::{
    Block, Design, Entry, Layout, NamedColumn, Place, Rows, Selection, Sizes, Term,
};
use crate::numeric::{Real, triangle};
use crate::runtime::parallel;
use crate::testing::{Random, assert_close, rows_by_key};

/// The kind of model that a [`Table`] holds.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub intercept: bool,
    /// The number of numeric terms.
    pub numeric: usize,
    /// The number of categorical terms. All but the first are multiplied by a number.
    pub factors: usize,
    /// The levels of each factor, of which the first is the baseline.
    pub levels: usize,
    pub is_weighted: bool,
}

impl Shape {
    /// An intercept and `numeric` numeric terms, with no weights.
    pub fn numeric(numeric: usize) -> Self {
        Self { intercept: true, numeric, factors: 0, levels: 1, is_weighted: false }
    }

    /// Shapes that between them take every kernel, with and without weights.
    pub fn examples() -> impl Iterator<Item = Self> {
        let shapes = [
            Self::numeric(0),
            Self::numeric(2),
            Self::numeric(11),
            Self { intercept: false, ..Self::numeric(2) },
            Self { factors: 2, levels: 4, ..Self::numeric(1) },
            Self { factors: 1, levels: 16, ..Self::numeric(0) },
        ];
        shapes.into_iter().flat_map(|shape| [shape, Self { is_weighted: true, ..shape }])
    }
}

/// Random rows to fit.
pub struct Table {
    shape: Shape,
    pub numeric: Vec<Vec<f64>>,
    /// Each factor's level in each row.
    cells: Vec<Vec<u64>>,
    /// What the factors after the first are multiplied by.
    slopes: Vec<f64>,
    pub response: Vec<f64>,
    weights: Option<Vec<f64>>,
}

impl Table {
    pub fn new(shape: Shape, rows: usize) -> Self {
        let mut random = Random::new(rows as u64);
        Self {
            shape,
            numeric: (0..shape.numeric).map(|_| random.normals(rows)).collect(),
            cells: (0..shape.factors).map(|_| random.integers(rows, shape.levels as u64)).collect(),
            slopes: random.normals(rows),
            response: random.normals(rows),
            weights: shape
                .is_weighted
                .then(|| random.normals(rows).into_iter().map(f64::exp).collect()),
        }
    }

    pub fn layout(&self) -> Layout {
        let Shape { intercept, numeric, factors, levels, .. } = self.shape;
        Layout { terms: usize::from(intercept) + numeric + factors * (levels - 1), intercept }
    }

    pub fn rows(&self) -> Rows<'_> {
        let column = |values| Column::from(Values::F64(values));
        let mut design_columns = u32::from(self.shape.intercept)..;
        let mut terms = Vec::new();
        for values in &self.numeric {
            terms.push(Term::numeric(column(values), design_columns.next().unwrap() as usize));
        }
        for (index, cells) in self.cells.iter().enumerate() {
            let dummies = design_columns.by_ref().take(self.shape.levels - 1).map(Some);
            terms.push(Term {
                values: (index > 0).then(|| column(&self.slopes)),
                cells: Some(Values::U64(cells).into()),
                columns: [None].into_iter().chain(dummies).collect(),
            });
        }
        let design = Design::new(self.layout(), self.response.len(), terms).unwrap();
        let weights =
            self.weights.as_ref().map(|all| NamedColumn { name: "w".into(), column: column(all) });
        Rows::new(design, vec![column(&self.response)], None, Sizes { weights, ..Sizes::default() })
            .unwrap()
    }

    /// One row of the design matrix, and then its response.
    fn spelled_out(&self, row: usize) -> Vec<f64> {
        let mut values = vec![1.0; usize::from(self.shape.intercept)];
        values.extend(self.numeric.iter().map(|column| column[row]));
        for (index, cells) in self.cells.iter().enumerate() {
            let value = if index > 0 { self.slopes[row] } else { 1.0 };
            let dummy = |level| if cells[row] == level { value } else { 0.0 };
            values.extend((1..self.shape.levels as u64).map(dummy));
        }
        values.push(self.response[row]);
        values
    }

    fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |all| all[row])
    }

    /// The packed cross-products of `rows`, with columns 1 and up measured from `origin`.
    fn plain_sums<T: Real>(&self, rows: &[usize], origin: &[T]) -> Vec<T> {
        let m = self.layout().width();
        let mut sums = vec![T::default(); triangle::size(m)];
        for &row in rows {
            let mut values: Vec<_> = self.spelled_out(row).into_iter().map(T::from).collect();
            for (value, &origin) in values[1..].iter_mut().zip(origin) {
                *value = *value - origin;
            }
            for i in 0..m {
                let weighted = T::from(self.weight(row)) * values[i];
                for (sum, &value) in sums[triangle::row(m, i)].iter_mut().zip(&values[i..]) {
                    *sum = *sum + weighted * value;
                }
            }
        }
        sums
    }

    /// Asserts that a `group` of `stats` is the statistics of `rows`.
    pub fn assert_group(&self, stats: &Stats, group: usize, rows: impl IntoIterator<Item = usize>) {
        let rows: Vec<_> = rows.into_iter().collect();
        let m = self.layout().width();
        let tolerance = 1e-11 * rows.iter().map(|&row| self.weight(row)).sum::<f64>();
        let log_weights = rows.iter().map(|&row| self.weight(row).ln()).sum();
        assert_eq!(stats.group(group).n, rows.len() as f64);
        assert_close(stats.group(group).log_weights, log_weights, tolerance);
        let root = stats.root(group);
        let pairs = (0..m).flat_map(|i| (i..m).map(move |j| (i, j)));
        for ((i, j), expected) in pairs.zip(self.plain_sums(&rows, &[])) {
            assert_close(root.chunks(m).map(|row| row[i] * row[j]).sum(), expected, tolerance);
        }
    }

    /// The group that [`Self::sum_blocks`] puts each row in.
    fn ids(&self, groups: u64) -> Vec<u32> {
        Random::new(groups)
            .integers(self.response.len(), groups)
            .iter()
            .map(|&id| id as u32)
            .collect()
    }

    /// The records that `kernel` makes of the rows, scattered among `groups`.
    pub fn sum_blocks<T: Real>(
        &self,
        groups: u64,
        dense: bool,
        mut kernel: impl FnMut(&mut [T], &RowBlock),
    ) -> Vec<T> {
        let design = self.rows().design;
        let ids = self.ids(groups);
        let mut records = vec![T::default(); groups as usize * design.layout.stride()];
        let mut block = Block::new(&design, dense);
        for range in parallel::pieces(0..ids.len(), Block::ROWS) {
            let mut entries =
                block.load(&design, &Selection { range: range.clone(), positions: None });
            let place = Place::Fixed(design.layout.terms);
            entries.push(Entry { values: &self.response[range.clone()], place });
            let rows = RowBlock {
                entries: &entries,
                weights: self.weights.as_ref().map(|all| &all[range.clone()]),
                ids: &ids[range],
                is_one_group: groups == 1,
                has_origins: false,
            };
            kernel(&mut records, &rows);
        }
        records
    }

    /// Asserts that `records` from [`Self::sum_blocks`] are right to nearly all the digits of `T`.
    pub fn assert_sums<T: Real>(&self, groups: u64, records: &[T]) {
        let layout = self.layout();
        let ids = self.ids(groups);
        for rows in rows_by_key(&ids) {
            let record = &records[ids[rows[0]] as usize * layout.stride()..][..layout.stride()];
            let (origin, sums) = record.split_at(layout.terms);
            let first_response = if layout.intercept { self.response[rows[0]] } else { 0.0 };
            assert_eq!(origin[layout.terms - 1].high(), first_response);
            let expected = self.plain_sums(&rows, origin);
            let largest = expected.iter().map(|sum| sum.high()).fold(0.0, f64::max);
            for (&found, expected) in sums.iter().zip(expected) {
                assert_close((found - expected).high(), 0.0, 100.0 * T::NOISE * largest);
            }
        }
    }
}
