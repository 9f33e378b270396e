//! The forms of rows whose terms are mostly zero, at a cost that does not grow with the terms.

use crate::Result;
use crate::design::NewBlock;
use crate::design::{Block, Design, Place};
use crate::numeric::{SAFE_SQUARES, sum_in_lanes};
use crate::posterior::Forms;
use crate::runtime::simd::{self, convert};
use crate::runtime::{memory, parallel};

/// A variance below this share of what was summed to find it has lost too many digits.
const CANCELLATION: f64 = 1e-3;

/// For each group, a table with a column for each term and a last one of zeros, for baselines.
///
/// Its rows are the forms' locations, the origin and, if lengths are wanted, the dot product of
/// each two forms' loadings. The first term's form is the one at the origin.
pub struct SparseForms {
    width: usize,
    height: usize,
    tables: Vec<f64>,
}

impl SparseForms {
    /// From every group's `forms`; `None` where that would not pay, or not be right.
    pub fn new(forms: &[f64], design: &Design, has_lengths: bool) -> Result<Option<Self>> {
        let p = design.layout().terms;
        let groups = || forms.chunks_exact(Forms::size(p)).map(|values| Forms { p, values });
        // A dummy with an origin would count even in the rows where it is zero.
        let is_shifted = |forms: Forms| design.dummies().any(|term| forms.origin()[term] != 0.0);
        let has_few_rows = has_lengths && 4 * design.rows() <= groups().len() * p * p;
        if design.is_dense() || has_few_rows || groups().any(is_shifted) {
            return Ok(None);
        }
        let (width, height) = (p + 1, if has_lengths { p + 3 } else { 2 });
        if !memory::can_hold(2 * groups().len(), width * height) {
            return Ok(None);
        }
        let mut tables = vec![0.0; groups().len() * width * height];
        let tasks = tables.chunks_exact_mut(width * height).zip(groups()).collect();
        parallel::map(tasks, |(table, forms)| {
            simd::dispatch(
                #[inline(always)]
                || tabulate(forms, table),
            );
            Ok(())
        })?;
        Ok(Some(Self { width, height, tables }))
    }

    /// Writes each row's location and, if lengths are wanted, the sum of squares of its loadings.
    /// That is NaN where it has to be found from the loadings themselves.
    #[inline(always)]
    pub fn combine(&self, block: &NewBlock, centres: &mut [f64], squares: &mut [f64]) {
        let (width, rows) = (self.width, block.range.len());
        let (centres, squares) = (&mut centres[..rows], &mut squares[..rows]);
        let [mut crosses, mut found] = [[0.0; Block::ROWS]; 2];
        let (crosses, found) = (&mut crosses[..rows], &mut found[..rows]);
        centres.fill(0.0);
        squares.fill(0.0);
        let mut shares = vec![0.0; rows * block.entries.len()];
        for (index, entry) in block.entries.iter().enumerate() {
            let (earlier, own) = shares.split_at_mut(index * rows);
            let (own, values) = (&mut own[..rows], &entry.values[..rows]);
            self.look_up(block, width, [Place::Fixed(0), entry.place], found);
            (0..rows).for_each(|row| own[row] = values[row] - found[row]);
            self.look_up(block, 0, [Place::Fixed(0), entry.place], found);
            (0..rows).for_each(|row| centres[row] += own[row] * found[row]);
            if self.height == 2 {
                continue;
            }
            self.look_up(block, 2 * width, [entry.place; 2], found);
            (0..rows).for_each(|row| squares[row] += own[row] * own[row] * found[row]);
            for (other, shares) in block.entries.iter().zip(earlier.chunks_exact(rows)) {
                self.look_up(block, 2 * width, [other.place, entry.place], found);
                (0..rows).for_each(|row| crosses[row] += own[row] * shares[row] * found[row]);
            }
        }
        for (square, cross) in squares.iter_mut().zip(crosses) {
            let sum = *square + 2.0 * *cross;
            let is_accurate = (sum > CANCELLATION * *square) & SAFE_SQUARES.contains(&sum);
            *square = if is_accurate { sum } else { f64::NAN };
        }
    }

    /// For each row of `block`, the value at this row and column of its table, counted from `start`.
    #[inline(always)]
    fn look_up(&self, block: &NewBlock, start: usize, places: [Place; 2], out: &mut [f64]) {
        let (width, mut positions) = (self.width, [start; Block::ROWS]);
        let positions = &mut positions[..out.len()];
        let (mut fixed, mut varies) = (0, block.groups.is_some());
        for (place, step) in places.into_iter().zip([width, 1]) {
            match place {
                Place::Fixed(term) => fixed += step * term,
                Place::Varying(terms) => {
                    varies = true;
                    for (position, &term) in positions.iter_mut().zip(terms) {
                        *position += step * (term as usize).min(width - 1);
                    }
                }
            }
        }
        for (position, &group) in positions.iter_mut().zip(block.groups.unwrap_or_default()) {
            *position += group as usize * width * self.height;
        }
        if varies {
            convert(positions, out, |position| self.tables[position + fixed])
        } else {
            out.fill(self.tables[start + fixed])
        }
    }
}

#[inline(always)]
fn tabulate(forms: Forms, table: &mut [f64]) {
    let (p, m) = (forms.p, forms.p + 1);
    let form = |term: usize| forms.coefficient(if term == 0 { p } else { term });
    let (head, products) = table.split_at_mut(2 * m);
    (0..p).for_each(|term| head[term] = form(term)[0]);
    head[m + 1..m + p].copy_from_slice(&forms.origin()[1..]);
    for i in 0..if products.is_empty() { 0 } else { p } {
        for j in 0..=i {
            products[i * m + j] = sum_in_lanes(&form(i)[1..], &form(j)[1..], |a, b| a * b);
            products[j * m + i] = products[i * m + j];
        }
    }
}
