//! One column of a spline basis, as a cubic between each pair of knots.

use crate::{Error, Result};

/// A piece starts at each break, and one more lies before the first.
pub struct PiecewiseCubic {
    breaks: Vec<f64>,
    /// Each in the distance from its start, or from the first break; highest power first.
    pieces: Vec<[f64; 4]>,
}

impl PiecewiseCubic {
    /// The `breaks` must be in ascending order.
    pub fn new(breaks: Vec<f64>, pieces: Vec<[f64; 4]>) -> Result<Self> {
        if breaks.is_empty() || pieces.len() != breaks.len() + 1 {
            return Err(Error::Size("a spline needs one more piece than it has breaks"));
        }
        Ok(Self { breaks, pieces })
    }

    /// Its value at `x`.
    #[inline]
    pub fn at(&self, x: f64) -> f64 {
        let piece = self.breaks.partition_point(|&start| start <= x);
        let distance = x - self.breaks[piece.saturating_sub(1)];
        let [cube, square, slope, constant] = self.pieces[piece];
        ((cube * distance + square) * distance + slope) * distance + constant
    }
}
