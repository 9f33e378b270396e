//! Upper triangular matrices that own their entries: roots of precisions and covariances.

use std::ops::{Index, IndexMut};

use super::lanes::Lanes;
use super::{add_scaled, dot};

/// An upper triangular matrix U, indexed by row and then column.
#[derive(Debug, Clone)]
pub struct Upper {
    size: usize,
    /// Row-major, with zeros below the diagonal.
    entries: Box<[f64]>,
}

impl Upper {
    /// The matrix whose entries on and above the diagonal `entry` gives.
    #[inline(always)]
    pub fn from_fn(size: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Self {
        let mut matrix = Self { size, entries: vec![0.0; size * size].into() };
        for i in 0..size {
            for j in i..size {
                matrix[(i, j)] = entry(i, j);
            }
        }
        matrix
    }

    /// `value` times the identity.
    pub fn diagonal(size: usize, value: f64) -> Self {
        Self::from_fn(size, |i, j| if i == j { value } else { 0.0 })
    }

    /// The number of rows, and of columns.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Row `i`, from the diagonal onwards.
    #[inline(always)]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.entries[i * self.size + i..(i + 1) * self.size]
    }

    /// Adds `scale` times `other`.
    pub fn add_scaled(&mut self, scale: f64, other: &Self) {
        add_scaled(&mut self.entries, scale, &other.entries);
    }

    /// Reads this as the upper half of a symmetric A, and gives the R with R'R = A. It fails, with
    /// the row, if a pivot is no more than `least_share` of its entry of A.
    pub fn cholesky(mut self, least_share: f64) -> Result<Self, usize> {
        let size = self.size;
        for i in 0..size {
            let (earlier, rest) = self.entries.split_at_mut(i * size);
            let row = &mut rest[i..size];
            let least = least_share * row[0];
            for above in earlier.chunks_exact(size) {
                add_scaled(row, -above[i], &above[i..]);
            }
            if !(row[0] > least.max(0.0) && row[0].is_finite()) {
                return Err(i);
            }
            let scale = 1.0 / row[0].sqrt();
            row.iter_mut().for_each(|entry| *entry *= scale);
        }
        Ok(self)
    }

    /// The same, but it gives the W with WW' = A.
    pub fn reverse_cholesky(&self, least_share: f64) -> Result<Self, usize> {
        let last = self.size - 1;
        let mirrored = |of: &Self| Self::from_fn(of.size, |i, j| of[(last - j, last - i)]);
        mirrored(self).cholesky(least_share).map(|root| mirrored(&root)).map_err(|row| last - row)
    }

    /// The upper half of U'U.
    pub fn gram(&self) -> Self {
        let mut gram = Self::diagonal(self.size, 0.0);
        for k in 0..self.size {
            let row = self.row(k);
            for (i, &entry) in (k..).zip(row).filter(|&(_, &entry)| entry != 0.0) {
                add_scaled(&mut gram.entries[i * self.size + i..], entry, &row[i - k..]);
            }
        }
        gram
    }

    /// Rotates `row` in, which adds its outer product to U'U without squaring anything.
    pub fn add_row(&mut self, row: &mut [f64]) {
        for i in 0..self.size {
            if row[i] == 0.0 {
                continue;
            }
            let own = &mut self.entries[i * self.size + i..(i + 1) * self.size];
            let radius = super::length(&[own[0], row[i]]);
            let (cosine, sine) = (own[0] / radius, row[i] / radius);
            for (own, new) in own.iter_mut().zip(&mut row[i..]) {
                (*own, *new) = (cosine * *own + sine * *new, cosine * *new - sine * *own);
            }
        }
    }

    /// The log of the determinant, for a positive diagonal.
    pub fn log_determinant(&self) -> f64 {
        (0..self.size).map(|i| self[(i, i)].ln()).sum()
    }

    /// U⁻¹.
    pub fn inverse(&self) -> Self {
        let size = self.size;
        let mut inverse = Self::diagonal(size, 1.0);
        for i in (0..size).rev() {
            let (row, later) = inverse.entries[i * size..].split_at_mut(size);
            for (k, below) in (i + 1..).zip(later.chunks_exact(size)) {
                add_scaled(&mut row[k..], -self[(i, k)], &below[k..]);
            }
            row[i..].iter_mut().for_each(|entry| *entry /= self[(i, i)]);
        }
        inverse
    }

    /// The matrix product, with `other` on the right.
    pub fn times(&self, other: &Self) -> Self {
        let mut product = Self::diagonal(self.size, 0.0);
        for (i, target) in product.entries.chunks_exact_mut(self.size).enumerate() {
            for (k, &entry) in (i..).zip(self.row(i)) {
                add_scaled(&mut target[k..], entry, other.row(k));
            }
        }
        product
    }

    /// Replaces x by Ux.
    #[inline(always)]
    pub fn apply(&self, x: &mut [f64]) {
        for i in 0..self.size {
            x[i] = dot(self.row(i), &x[i..]);
        }
    }

    /// Replaces x by U'x.
    #[inline(always)]
    pub fn apply_transposed(&self, x: &mut [f64]) {
        for i in (0..self.size).rev() {
            let own = std::mem::take(&mut x[i]);
            if own != 0.0 {
                add_scaled(&mut x[i..], own, self.row(i));
            }
        }
    }

    /// Replaces each lane's x by Ux.
    #[inline(always)]
    pub fn apply_lanes<const N: usize>(&self, x: &mut [Lanes<N>]) {
        for i in 0..self.size {
            let mut sum = Lanes::ZERO;
            for (&entry, source) in self.row(i).iter().zip(&x[i..]) {
                if entry != 0.0 {
                    sum.add_times(entry, source);
                }
            }
            x[i] = sum;
        }
    }

    /// Replaces each lane's x by U'x.
    #[inline(always)]
    pub fn apply_transposed_lanes<const N: usize>(&self, x: &mut [Lanes<N>]) {
        for j in (0..self.size).rev() {
            let mut sum = Lanes::ZERO;
            for (i, source) in x[..=j].iter().enumerate() {
                if self[(i, j)] != 0.0 {
                    sum.add_times(self[(i, j)], source);
                }
            }
            x[j] = sum;
        }
    }
}

impl Index<(usize, usize)> for Upper {
    type Output = f64;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.entries[i * self.size + j]
    }
}

impl IndexMut<(usize, usize)> for Upper {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        &mut self.entries[i * self.size + j]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example() -> Upper {
        Upper::from_fn(5, |i, j| ((3 * i + j * j) as f64).sin() + if i == j { 2.0 } else { 0.0 })
    }

    fn assert_same(found: &Upper, expected: &Upper) {
        let mut pairs = found.entries.iter().zip(&expected.entries);
        assert!(pairs.all(|(a, b)| (a - b).abs() < 1e-13), "{found:?} {expected:?}");
    }

    #[test]
    fn each_root_is_recovered_from_its_product() {
        let root = example();
        assert_same(&root.gram().cholesky(0.0).unwrap(), &root);
        let outer = Upper::from_fn(5, |i, j| dot(&root.row(i)[j - i..], root.row(j)));
        assert_same(&outer.reverse_cholesky(0.0).unwrap(), &root);
        assert_same(&root.times(&root.inverse()), &Upper::diagonal(5, 1.0));
        assert_eq!(Upper::from_fn(3, |_, _| 1.0).cholesky(1e-9).unwrap_err(), 1);
    }

    #[test]
    fn a_rotated_row_adds_its_outer_product() {
        let (mut root, row) = (example(), [1.0, 0.0, -2.0, 0.5, 3.0]);
        let mut expected = root.gram();
        expected.add_scaled(1.0, &Upper::from_fn(5, |i, j| row[i] * row[j]));
        root.add_row(&mut row.clone());
        assert_same(&root.gram(), &expected);
    }

    #[test]
    fn products_with_vectors_match_plain_sums() {
        let (root, x) = (example(), [1.0, 0.0, -2.0, 0.5, 3.0]);
        let (mut right, mut left) = (x, x);
        let [mut right_lanes, mut left_lanes] = [x.map(Lanes::<2>::splat); 2];
        root.apply(&mut right);
        root.apply_transposed(&mut left);
        root.apply_lanes(&mut right_lanes);
        root.apply_transposed_lanes(&mut left_lanes);
        for i in 0..5 {
            let by_row: f64 = (0..5).map(|j| root[(i, j)] * x[j]).sum();
            let by_column: f64 = (0..5).map(|j| root[(j, i)] * x[j]).sum();
            assert!((right[i] - by_row).abs() + (right_lanes[i].0[1] - by_row).abs() < 1e-13);
            assert!((left[i] - by_column).abs() + (left_lanes[i].0[1] - by_column).abs() < 1e-13);
        }
    }
}
