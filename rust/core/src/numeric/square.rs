//! Small square matrices that own their entries, for algebra that is done once and not per group.

use std::ops::{Index, IndexMut};

use super::{add_scaled, length, svd};

/// A square matrix, indexed by row and then column.
#[derive(Debug, Clone)]
pub struct Square {
    size: usize,
    /// Row-major.
    entries: Vec<f64>,
}

/// A symmetric matrix as V diag(values) V'.
pub struct Eigen {
    /// Largest first.
    pub values: Vec<f64>,
    /// V, with a vector in each column.
    pub vectors: Square,
}

impl Square {
    /// The matrix whose entries `entry` gives, from their row and column.
    pub fn from_fn(size: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let entries = (0..size * size).map(|index| entry(index / size, index % size)).collect();
        Self { size, entries }
    }

    /// `value` times the identity.
    pub fn diagonal(size: usize, value: f64) -> Self {
        Self::from_fn(size, |i, j| if i == j { value } else { 0.0 })
    }

    /// Row `i`.
    #[inline(always)]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.entries[i * self.size..][..self.size]
    }

    /// Every row, from the top.
    pub fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.entries.chunks_exact(self.size)
    }

    /// The matrix with rows and columns exchanged.
    pub fn transposed(&self) -> Self {
        Self::from_fn(self.size, |i, j| self[(j, i)])
    }

    /// The matrix with every entry multiplied by `scale`.
    pub fn scaled(&self, scale: f64) -> Self {
        Self::from_fn(self.size, |i, j| scale * self[(i, j)])
    }

    /// The matrix product, with `other` on the right.
    pub fn times(&self, other: &Self) -> Self {
        let mut product = Self::diagonal(self.size, 0.0);
        for (target, own) in product.entries.chunks_exact_mut(self.size).zip(self.rows()) {
            for (&entry, source) in own.iter().zip(other.rows()) {
                add_scaled(target, entry, source);
            }
        }
        product
    }

    /// B'AB, where A is this matrix and B is `basis`.
    pub fn in_basis(&self, basis: &Self) -> Self {
        basis.transposed().times(self).times(basis)
    }

    /// The upper triangular U with UU' = AA', where A is this matrix, by rotating pairs of columns.
    pub fn into_upper_root(mut self) -> Self {
        for i in (0..self.size).rev() {
            for j in 0..i {
                if self[(i, j)] == 0.0 {
                    continue;
                }
                let radius = self[(i, i)].hypot(self[(i, j)]);
                let cosine = self[(i, i)] / radius;
                let sine = self[(i, j)] / radius;
                for row in self.entries.chunks_exact_mut(self.size).take(i + 1) {
                    (row[i], row[j]) =
                        (cosine * row[i] + sine * row[j], cosine * row[j] - sine * row[i]);
                }
                self[(i, j)] = 0.0;
            }
        }
        self
    }

    /// The eigenvalues and eigenvectors of a symmetric matrix. `None` if it holds NaN or infinity,
    /// or the work was interrupted.
    pub fn eigen(&self) -> Option<Eigen> {
        /// Added to the diagonal of a matrix of norm 1, this makes it positive definite, and then
        /// its singular values are its eigenvalues.
        const SHIFT: f64 = 2.0;
        let size = self.size;
        if !self.entries.iter().all(|entry| entry.is_finite()) {
            return None;
        }
        let norm = length(&self.entries).max(f64::MIN_POSITIVE);

        // An identity rides along on the right, and ends as the vectors.
        let mut rows = vec![0.0; 2 * size * size];
        for (i, row) in rows.chunks_exact_mut(2 * size).enumerate() {
            add_scaled(row, 1.0 / norm, self.row(i));
            row[i] += SHIFT;
            row[size + i] = 1.0;
        }
        svd::orthogonalise_rows(size, 2 * size, &mut rows)?;

        let value = |row: &[f64]| norm * (length(&row[..size]) - SHIFT);
        let mut rows: Vec<&[f64]> = rows.chunks_exact(2 * size).collect();
        rows.sort_by(|a, b| value(b).total_cmp(&value(a)));
        Some(Eigen {
            values: rows.iter().map(|row| value(row)).collect(),
            vectors: Self::from_fn(size, |i, j| rows[j][size + i]),
        })
    }
}

impl Index<(usize, usize)> for Square {
    type Output = f64;

    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.entries[i * self.size + j]
    }
}

impl IndexMut<(usize, usize)> for Square {
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        &mut self.entries[i * self.size + j]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_indefinite_matrix_gives_its_known_eigenvalues_at_any_scale() {
        // Ones beside the diagonal: the eigenvalues are 2 cos(k π / 6), for k from 1 to 5.
        for scale in [1.0, 1e-200, 1e200] {
            let matrix = Square::from_fn(5, |i, j| if i.abs_diff(j) == 1 { scale } else { 0.0 });
            let Eigen { values, vectors } = matrix.eigen().unwrap();
            let images = matrix.times(&vectors);
            for (k, value) in values.iter().enumerate() {
                let expected = 2.0 * ((k + 1) as f64 * std::f64::consts::FRAC_PI_6).cos();
                assert!((value / scale - expected).abs() < 1e-13);
                assert!((length(vectors.row(k)) - 1.0).abs() < 1e-13);
                for i in 0..5 {
                    assert!((images[(i, k)] / scale - expected * vectors[(i, k)]).abs() < 1e-13);
                }
            }
        }
    }

    #[test]
    fn an_undefined_matrix_has_no_eigenvalues() {
        assert!(Square::diagonal(2, f64::NAN).eigen().is_none());
    }

    #[test]
    fn the_upper_root_keeps_the_products_of_rows() {
        let matrix = Square::from_fn(4, |i, j| ((3 * i + j * j + i * j) as f64).sin());
        let root = matrix.clone().into_upper_root();
        for i in 0..4 {
            assert!(root.row(i)[..i].iter().all(|&entry| entry == 0.0));
            for j in 0..4 {
                let product = |of: &Square| crate::numeric::dot(of.row(i), of.row(j));
                assert!((product(&root) - product(&matrix)).abs() < 1e-14);
            }
        }
    }
}
