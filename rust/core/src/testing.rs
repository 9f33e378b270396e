//! Seeded inputs for the tests of the kernels, and the plain loops that they are checked against.

use rand::{RngExt, SeedableRng};

use crate::runtime::random::{self, Rng};

/// A seeded source of test values.
pub struct Random(Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Rng::seed_from_u64(seed))
    }

    /// `count` standard Normal values.
    pub fn normals(&mut self, count: usize) -> Vec<f64> {
        let mut values = vec![0.0; count];
        random::fill_normal(&mut self.0, &mut values);
        values
    }

    /// `count` whole numbers below `limit`.
    pub fn integers(&mut self, count: usize, limit: u64) -> Vec<u64> {
        (0..count).map(|_| self.0.random_range(0..limit)).collect()
    }
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance,
        "{found} is not within {tolerance} of {expected}"
    );
}
