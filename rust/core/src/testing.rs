//! Seeded inputs for the tests of the kernels, and the plain loops that they are checked against.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};

use crate::columns::{Chunk, Column, Validity, Values};
use crate::runtime::parallel;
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

/// Values that may be null, stored as Arrow stores them.
pub struct Stored<T> {
    values: Vec<T>,
    validity: Vec<u8>,
    /// Where long texts are kept.
    buffer: Vec<u8>,
}

impl<T: Copy + Default> Stored<T> {
    pub fn new(values: &[Option<T>]) -> Self {
        let mut validity = vec![0; values.len().div_ceil(8)];
        for (row, value) in values.iter().enumerate() {
            validity[row / 8] |= u8::from(value.is_some()) << (row % 8);
        }
        let values = values.iter().map(|value| value.unwrap_or_default()).collect();
        Self { values, validity, buffer: Vec::new() }
    }

    /// A column in chunks of `chunk_rows`, whose bitmaps so start at many offsets.
    pub fn column<'a>(
        &'a self,
        chunk_rows: usize,
        wrap: impl Fn(&'a [T]) -> Values<'a>,
    ) -> Column<'a> {
        let chunks = parallel::pieces(0..self.values.len(), chunk_rows).map(|rows| Chunk {
            validity: Some(Validity { bytes: &self.validity, offset: rows.start }),
            values: wrap(&self.values[rows]),
        });
        Column::new(chunks.collect())
    }
}

impl Stored<[u32; 4]> {
    /// Arrow's string views of `texts`.
    pub fn texts(texts: &[Option<impl AsRef<str>>]) -> Self {
        let mut buffer = Vec::new();
        let mut view_of = |text: &[u8]| {
            let mut view = [text.len() as u32, 0, 0, 0];
            if text.len() <= 12 {
                bytemuck::bytes_of_mut(&mut view)[4..][..text.len()].copy_from_slice(text);
            } else {
                view[3] = buffer.len() as u32;
                buffer.extend(text);
            }
            view
        };
        let views: Vec<_> =
            texts.iter().map(|text| Some(view_of(text.as_ref()?.as_ref().as_bytes()))).collect();
        Self { buffer, ..Self::new(&views) }
    }

    pub fn text_column(&self) -> Column<'_> {
        self.column(1001, |views| Values::Text { views, buffers: vec![&self.buffer] })
    }
}

/// A text too long for a word, for each of `numbers`, in the same order as they are.
pub fn long_texts(numbers: &[u64]) -> Stored<[u32; 4]> {
    let texts: Vec<_> =
        numbers.iter().map(|number| Some(format!("customer-{number:020}"))).collect();
    Stored::texts(&texts)
}

/// Two texts with the same XXH3-128 hash.
pub const COLLIDING_TEXTS: [&str; 2] =
    ["customer-0000001\u{9dbd}:We\u{0145}G+TgaZ<K", "customer-0000001\u{bfdd}*Uy\u{030f}E\"twcF5A"];

/// The rows that hold each distinct key, in ascending order of key.
pub fn rows_by_key<K: Ord>(keys: &[K]) -> Vec<Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (row, key) in keys.iter().enumerate() {
        groups.entry(key).or_default().push(row);
    }
    groups.into_values().collect()
}

/// Each key's number, counting distinct keys in order of appearance.
pub fn ids_by_appearance<K: Ord>(keys: &[K]) -> Vec<u32> {
    let mut ids = BTreeMap::new();
    let id_of = |key| {
        let next = ids.len() as u32;
        *ids.entry(key).or_insert(next)
    };
    keys.iter().map(id_of).collect()
}
