//! Sums of outer products of rows, X'WX.

use super::rows::{BLOCK, Group};
use crate::numeric::Upper;
use crate::numeric::lanes::Lanes;

/// The columns that are multiplied together: so many by twice as many.
const TILE: usize = 2;

/// A block of a dense matrix, by column, with columns of zeros to fill the last tile.
pub struct Panel {
    /// Rows past the last that is used must be zero, up to a multiple of four.
    pub columns: Vec<[f64; BLOCK]>,
}

impl Panel {
    /// Room for `p` columns.
    pub fn new(p: usize) -> Self {
        Self { columns: vec![[0.0; BLOCK]; p.next_multiple_of(2 * TILE)] }
    }

    /// Adds the outer products of the first `rows` to the upper half `gram`.
    #[inline(always)]
    pub fn add_to(&self, rows: usize, gram: &mut Upper) {
        let (p, steps) = (gram.size(), rows.min(BLOCK).div_ceil(4));
        for (wide, right) in self.columns.as_chunks::<{ 2 * TILE }>().0.iter().enumerate() {
            for (tall, left) in
                self.columns.as_chunks::<TILE>().0[..2 * (wide + 1)].iter().enumerate()
            {
                let mut sums = [[Lanes::<4>::ZERO; 2 * TILE]; TILE];
                for step in 0..steps {
                    for i in 0..TILE {
                        let own = Lanes(left[i].as_chunks().0[step]);
                        for j in 0..2 * TILE {
                            sums[i][j].add_product(&own, &Lanes(right[j].as_chunks().0[step]));
                        }
                    }
                }
                // If the compiler sees the lanes added up, it does not vectorise the loop above.
                for (i, sums) in (TILE * tall..).zip(std::hint::black_box(sums)) {
                    for (j, Lanes(sum)) in (2 * TILE * wide..p).zip(sums).filter(|&(j, _)| j >= i) {
                        gram[(i, j)] += (sum[0] + sum[2]) + (sum[1] + sum[3]);
                    }
                }
            }
        }
    }
}

/// Adds up X'WX, block by block.
pub struct Gram {
    /// The upper half of the sum so far.
    pub sum: Upper,
    /// Absent if the rows are mostly zeros.
    panel: Option<Panel>,
}

impl Gram {
    /// Zero, for the design of `rows`.
    pub fn new(rows: Group) -> Self {
        let p = rows.terms();
        let is_dense = p <= 4 * rows.entries().len();
        Self { sum: Upper::diagonal(p, 0.0), panel: is_dense.then(|| Panel::new(p)) }
    }

    /// Adds a block of rows, whose `weights` are not negative.
    #[inline(always)]
    pub fn add(&mut self, block: Group, weights: &[f64]) {
        let (p, rows) = (block.terms(), block.len());
        if let Some(panel) = &mut self.panel {
            let mut roots = [0.0; BLOCK];
            for (root, weight) in roots.iter_mut().zip(&weights[..rows]) {
                *root = weight.abs().sqrt();
            }
            block.write_columns(&mut panel.columns, |column| {
                &mut column[..rows.next_multiple_of(4)]
            });
            for column in &mut panel.columns[..p] {
                for (value, root) in column.iter_mut().zip(&roots[..rows]) {
                    *value *= root;
                }
            }
            return panel.add_to(rows, &mut self.sum);
        }
        for (index, first) in block.entries().iter().enumerate() {
            for second in &block.entries()[index..] {
                let products = block.values(first).iter().zip(block.values(second)).zip(weights);
                for (row, ((a, b), weight)) in products.enumerate() {
                    let (i, j) = (block.column(first, row), block.column(second, row));
                    if i.max(j) < p {
                        self.sum[(i.min(j), i.max(j))] += weight * a * b;
                    }
                }
            }
        }
    }
}
