//! Dense symmetric matrices: four side by side, and faer's factorisations of one at a time.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, Mat, MatRef, Par};

use crate::Result;
use crate::numeric::lanes::Lanes;
use crate::numeric::{add_scaled, dot};
use crate::runtime::{cancel, parallel};

/// How many values of the spreads go through the algebra side by side.
pub const LANES: usize = 4;

/// A number for each of them.
pub type Four = Lanes<LANES>;

/// Columns that are taken together, between checks for an interruption.
const PANEL: usize = 256;

/// The upper triangle of a symmetric matrix in each lane, row by row.
#[derive(Clone)]
pub struct Packed {
    /// The number of rows.
    pub size: usize,
    values: Vec<Four>,
}

impl Packed {
    pub fn zeros(size: usize) -> Self {
        Self { size, values: vec![Four::ZERO; size * (size + 1) / 2] }
    }

    /// Where row `i` would start if it were not cut off before the diagonal.
    #[inline(always)]
    fn start(&self, i: usize) -> usize {
        i * self.size - i * (i + 1) / 2
    }

    /// Row `i`, indexed by column. Only the entries from the diagonal on are its own.
    #[inline(always)]
    pub fn row(&self, i: usize) -> &[Four] {
        &self.values[self.start(i)..][..self.size]
    }

    /// As [`Self::row`].
    #[inline(always)]
    pub fn row_mut(&mut self, i: usize) -> &mut [Four] {
        let start = self.start(i);
        &mut self.values[start..][..self.size]
    }

    /// The entry of two variables, in either order.
    #[inline(always)]
    pub fn entry(&self, i: usize, j: usize) -> Four {
        self.row(i.min(j))[i.max(j)]
    }

    /// Every entry, row by row.
    #[inline(always)]
    pub fn entries_mut(&mut self) -> &mut [Four] {
        &mut self.values
    }

    /// The entries among the last `count` variables, packed in the same way.
    #[inline(always)]
    pub fn corner_mut(&mut self, count: usize) -> &mut [Four] {
        let start = self.values.len() - count * (count + 1) / 2;
        &mut self.values[start..]
    }

    /// The matrices of the last `count` variables.
    pub fn corner(&self, count: usize) -> Self {
        let start = self.values.len() - count * (count + 1) / 2;
        Self { size: count, values: self.values[start..].to_vec() }
    }

    /// Eliminates variable `i` from those after it, and returns its pivot.
    #[inline(always)]
    pub fn eliminate(&mut self, i: usize) -> Four {
        let start = self.start(i) + i;
        let (own, mut later) = self.values[start..].split_at_mut(self.size - i);
        let inverse = Four::ZERO - Four::ONE / own[0];
        for j in 1..own.len() {
            let row = later.split_off_mut(..own.len() - j).unwrap_or_default();
            Four::add_scaled(row, own[j] * inverse, &own[j..]);
        }
        own[0]
    }

    /// One lane's matrix of the last `count` variables, as a lower triangle.
    pub fn lane(&self, lane: usize, count: usize) -> Mat<f64> {
        let first = self.size - count;
        let mut matrix = Mat::zeros(count, count);
        for i in 0..count {
            let column = matrix.col_as_slice_mut(i).iter_mut();
            column
                .zip(&self.row(first + i)[first..])
                .skip(i)
                .for_each(|(out, entry)| *out = entry.0[lane]);
        }
        matrix
    }

    /// The lower triangles of `matrices`, one in each lane. The last fills any lanes left over.
    pub fn of_lanes(matrices: &[MatRef<f64>]) -> Self {
        let size = matrices[0].nrows();
        let mut values = Vec::with_capacity(size * (size + 1) / 2);
        let lanes: [_; LANES] = std::array::from_fn(|lane| matrices[lane.min(matrices.len() - 1)]);
        for i in 0..size {
            values.extend((i..size).map(|j| Lanes(lanes.map(|matrix| matrix[(j, i)]))));
        }
        Self { size, values }
    }

    /// Takes one lane from a lane of `other`.
    pub fn copy_lane(&mut self, lane: usize, other: &Self, other_lane: usize) {
        for (own, other) in self.values.iter_mut().zip(&other.values) {
            own.0[lane] = other.0[other_lane];
        }
    }
}

/// Replaces the first `count` columns of a lower triangle by their Cholesky factor, and the rest by
/// its Schur complement. It returns their log determinant: NaN if they are not positive definite.
pub fn eliminate(matrix: &mut Mat<f64>, count: usize) -> Result<f64> {
    let size = matrix.nrows();
    let mut buffer = MemBuffer::new(cholesky_in_place_scratch::<f64>(
        PANEL.min(size),
        Par::Seq,
        Default::default(),
    ));
    for panel in parallel::pieces(0..count, PANEL) {
        if size > PANEL {
            cancel::check()?;
        }
        let left = matrix.as_mut().submatrix_mut(
            panel.start,
            panel.start,
            size - panel.start,
            size - panel.start,
        );
        let (mut own, _, mut below, later) = left.split_at_mut(panel.len(), panel.len());
        let stack = MemStack::new(&mut buffer);
        if cholesky_in_place(own.rb_mut(), Default::default(), Par::Seq, stack, Default::default())
            .is_err()
        {
            return Ok(f64::NAN);
        }
        solve_lower_triangular_in_place(own.rb(), below.rb_mut().transpose_mut(), Par::Seq);
        let (lower, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
        matmul(
            later,
            lower,
            Accum::Add,
            below.rb(),
            whole,
            below.rb().transpose(),
            whole,
            -1.0,
            Par::Seq,
        );
    }
    Ok((0..count).map(|i| 2.0 * matrix[(i, i)].ln()).sum())
}

/// The lower triangular Cholesky factor of a matrix, with zeros above, if it is positive definite.
pub fn cholesky(mut matrix: Mat<f64>) -> Result<Option<Mat<f64>>> {
    let size = matrix.nrows();
    let is_definite = eliminate(&mut matrix, size)?.is_finite();
    (0..size).for_each(|j| matrix.col_as_slice_mut(j)[..j].fill(0.0));
    Ok(is_definite.then_some(matrix))
}

/// Once the first `count` variables are eliminated, the regression of each later one on them: a
/// column of coefficients for each.
pub fn regression(matrix: &Mat<f64>, count: usize) -> Mat<f64> {
    let mut slopes =
        matrix.submatrix(count, 0, matrix.nrows() - count, count).transpose().to_owned();
    solve_upper_triangular_in_place(
        matrix.submatrix(0, 0, count, count).transpose(),
        slopes.as_mut(),
        Par::Seq,
    );
    slopes
}

/// Replaces the Cholesky factor of the first `count` variables by the lower triangle of their inverse.
pub fn invert(matrix: &mut Mat<f64>, count: usize) -> Result<()> {
    // The inverse's corner from a variable on depends only on the factor's corner from there.
    for panel in parallel::pieces(0..count, PANEL) {
        if count > PANEL {
            cancel::check()?;
        }
        let (start, rows) = (panel.start, count - panel.start);
        let factor = matrix.as_ref().submatrix(start, start, rows, rows);
        let mut columns = Mat::identity(rows, panel.len());
        solve_lower_triangular_in_place(factor, columns.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(factor.transpose(), columns.as_mut(), Par::Seq);
        matrix.as_mut().submatrix_mut(start, start, rows, panel.len()).copy_from(&columns);
    }
    Ok(())
}

/// Solves Lx = `values` in place, where L is the lower triangle at the start of `factor`.
pub fn solve_lower(factor: &Mat<f64>, values: &mut [f64]) {
    for i in 0..values.len() {
        let column = &factor.col_as_slice(i)[i..values.len()];
        let (own, later) = values[i..].split_at_mut(1);
        own[0] /= column[0];
        add_scaled(later, -own[0], &column[1..]);
    }
}

/// Solves L'x = `values` likewise.
pub fn solve_upper(factor: &Mat<f64>, values: &mut [f64]) {
    for i in (0..values.len()).rev() {
        let column = &factor.col_as_slice(i)[i..values.len()];
        values[i] = (values[i] - dot(&column[1..], &values[i + 1..])) / column[0];
    }
}

/// Adds L times `values` to `out`, where L is the lower triangle of `factor`.
#[inline(always)]
pub fn add_lower_times(factor: &Mat<f64>, values: &[f64], out: &mut [f64]) {
    for (j, &value) in values.iter().enumerate() {
        add_scaled(&mut out[j..], value, &factor.col_as_slice(j)[j..]);
    }
}
