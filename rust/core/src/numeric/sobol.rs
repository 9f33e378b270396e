//! Scrambled Sobol points in any dimension (Burley 2020, "Practical hash-based Owen scrambling").
//!
//! A run of points is most even if its length is a power of two and it starts at a multiple of
//! that. Each `scramble` is an independent copy, so the spread between copies measures the error.

use sobol_burley::{NUM_DIMENSION_SETS_4D, sample_4d};
use xxhash_rust::xxh3::xxh3_64;

use super::elementary::normal_deviate;
use crate::runtime::simd;

/// The points of one sequence. Later points and dimensions come from independent sequences.
const SEQUENCE_POINTS: usize = 1 << 16;

/// Writes point number `index`, with a coordinate strictly between 0 and 1 in each place of `out`.
pub fn uniform(index: usize, scramble: u32, out: &mut [f64]) {
    /// The library's points are the left ends of cells 2⁻²³ wide.
    const HALF_CELL: f64 = 1.0 / (1 << 24) as f64;
    for (part, out) in out.chunks_mut(4 * NUM_DIMENSION_SETS_4D as usize).enumerate() {
        let key = [scramble, (index / SEQUENCE_POINTS) as u32, part as u32].map(u32::to_le);
        let seed = xxh3_64(bytemuck::bytes_of(&key)) as u32;
        for (set, out) in out.chunks_mut(4).enumerate() {
            let point = sample_4d((index % SEQUENCE_POINTS) as u32, set as u32, seed);
            out.iter_mut().zip(point).for_each(|(out, u)| *out = f64::from(u) + HALF_CELL);
        }
    }
}

/// The same point as standard Normal deviates, which lie within ±5.3.
pub fn normal(index: usize, scramble: u32, out: &mut [f64]) {
    uniform(index, scramble, out);
    to_normal(out);
}

/// Replaces uniform coordinates by their standard Normal deviates.
pub fn to_normal(coordinates: &mut [f64]) {
    simd::dispatch(
        #[inline(always)]
        || {
            for coordinate in coordinates {
                *coordinate = normal_deviate(*coordinate);
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_dimension_has_one_point_in_each_cell() {
        let mut seen = vec![[false; 64]; 300];
        let mut point = [0.0; 300];
        for index in SEQUENCE_POINTS..SEQUENCE_POINTS + 64 {
            uniform(index, 3, &mut point);
            seen.iter_mut().zip(point).for_each(|(cells, u)| cells[(64.0 * u) as usize] = true);
        }
        assert!(seen.iter().flatten().all(|&is_seen| is_seen));
    }

    #[test]
    fn deviates_are_standard_and_uncorrelated() {
        let mut point = [0.0; 260];
        let mut means = [0.0; 3];
        for index in 0..4096 {
            normal(index, 0, &mut point);
            let terms = [point[0] * point[0] - 1.0, point[0] * point[1], point[0] * point[256]];
            means.iter_mut().zip(terms).for_each(|(mean, term)| *mean += term / 4096.0);
        }
        assert!(means[0].abs() < 3e-3 && means[1].abs() < 5e-3 && means[2].abs() < 0.05);
    }
}
