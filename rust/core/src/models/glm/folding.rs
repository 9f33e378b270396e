//! Spares weighted points most of the rows of a large group.
//!
//! One rare level can keep a million rows from the series about the mode, though the log-likelihood
//! of nearly every row is as good as quadratic. Those rows are folded into the Normal prior, and
//! only the others are evaluated at each point. In the terms of [`expansion`](super::expansion), a
//! row is folded only if its part of the matrix that gives λ is a small share of its own w uu'.
//! Those add up to less than the identity, so λ is less than that share for them all together.

use super::Problem;
use super::family::{Derivatives, Dispersion};
use super::prior::Prior;
use super::rows::{BLOCK, Kept};
use crate::numeric::lanes::Lanes;
use crate::posterior::integration::{Batch, Ellipsoid, POINTS};
use crate::runtime::{cancel, simd};

/// The bound on λ, which leaves out a skewness of less than 0.08.
const SHARE: f64 = 0.003;

/// With fewer rows than this, there is little to save.
const FEWEST_ROWS: usize = 4096;

/// The same posterior from fewer rows.
pub struct Folded {
    /// The rows that are not folded.
    pub rows: Kept,
    /// The prior times the others.
    pub prior: Prior,
}

impl Problem<'_> {
    /// The problem with its rows folded about `laplace`, if at least half of them can be.
    pub fn folded(&self, laplace: &Ellipsoid, dispersion: Dispersion) -> Option<Folded> {
        if self.rows.len() < FEWEST_ROWS {
            return None;
        }
        let p = self.rows.terms();
        let (mut quiet, mut loud) = (Vec::new(), Vec::new());
        // What the third and fourth derivatives add, on average, to the slope and the value.
        let (mut pull, mut lift) = (vec![0.0; p], 0.0);
        let (mut found, mut buffer) = (Derivatives::default(), [0.0; BLOCK]);
        let mut loadings = vec![Batch::ZERO; p];
        simd::dispatch(
            #[inline(always)]
            || {
                for piece in self.rows.pieces(POINTS).take_while(|_| !cancel::is_requested()) {
                    let etas = piece.predictors(&laplace.centre, &mut buffer);
                    self.family.expand(piece.responses(), etas, dispersion, &mut found);
                    piece.write_columns(&mut loadings, |column| &mut column.0);
                    laplace.root.apply_transposed_lanes(&mut loadings);
                    let mut pulls = [0.0; POINTS];
                    for (row, &h) in
                        Lanes::dot(&loadings, &loadings).0[..piece.len()].iter().enumerate()
                    {
                        let (w, t, f) =
                            (found.curvatures[row], found.thirds[row], found.fourths[row]);
                        if h < 10.0 * SHARE && 0.5 * h * (f.abs() * w + t * t) <= SHARE * w * w {
                            pulls[row] = 0.5 * t * h;
                            lift += f * h * h / 8.0;
                            quiet.push(piece.start() + row);
                        } else {
                            loud.push(piece.start() + row);
                        }
                    }
                    piece.add_transposed_product(&pulls, &mut pull);
                }
            },
        );
        if quiet.len() < loud.len() || cancel::is_requested() {
            return None;
        }
        let quiet = self.rows.copy_of(&quiet);
        let mut prior =
            Problem { rows: quiet.all(), ..*self }.quadratic(&laplace.centre, &pull, dispersion)?;
        prior.log_peak += lift;
        Some(Folded { rows: self.rows.copy_of(&loud), prior })
    }
}
