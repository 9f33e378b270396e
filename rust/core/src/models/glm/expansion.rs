//! The posterior as a series about its mode, with a bound on the first term that is left out.
//!
//! Let u be a row in the standard coordinates of Laplace's Normal, h = |u|² the variance of its η,
//! and -w, t and f the second to fourth derivatives of its log-likelihood. To first order the mean
//! moves by δ = ½ Σ t h u, and a unit combination a has skewness Σ t (a·u)³. The next order changes
//! its variance by a share of at most λ + √(2λ) |δ|, by Cauchy and Schwarz, where λ is the largest
//! eigenvalue of ½ Σ (|f| + t² / w) h uu'. The series is used only where that is small.

use super::Problem;
use super::family::{Derivatives, Dispersion};
use super::gram::Panel;
use super::mode::Mode;
use super::rows::{BLOCK, Group};
use crate::numeric::elementary::select;
use crate::numeric::lanes::Lanes;
use crate::numeric::{Upper, add_scaled, length, squares, sum_in_lanes};
use crate::posterior::integration::{Batch, Ellipsoid, POINTS, worst};
use crate::runtime::simd;

/// The largest bound on the share by which a variance may be wrong.
const TOLERANCE: f64 = 0.04;

/// Where a row's η has a larger variance, its derivatives at the mode may not show what lies ahead.
const WIDE: f64 = 0.1;

/// Such a row is looked at this many sds to each side.
const LOOKAHEAD: f64 = 4.0;

/// The series, at one dispersion.
#[derive(Clone)]
pub struct Expansion {
    /// Where it is taken.
    pub mode: Mode,
    /// The mean and covariance of the posterior.
    pub ellipsoid: Ellipsoid,
    /// That of each coefficient.
    pub skews: Vec<f64>,
    /// No combination of them has a greater skewness.
    pub greatest_skew: f64,
    /// The log of the integral of the prior times the rows' kernels.
    pub log_integral: f64,
    /// A bound on its error.
    pub log_integral_error: f64,
    /// The effective number of parameters.
    pub pd: f64,
    /// Whether the next term is small enough for all this to be used.
    pub is_accurate: bool,
}

/// The sums of one pass over the rows.
struct Sums {
    /// δ, with the part of a row whose η is wide held to half an sd.
    drift: Vec<f64>,
    /// Each coefficient's third cumulant.
    cubes: Vec<f64>,
    /// Σ f h², Σ t² h² / w, and Σ w h.
    totals: Vec<f64>,
    /// The upper half of the matrix that gives λ.
    doubt: Upper,
}

impl Sums {
    fn plus(mut self, other: Self) -> Self {
        add_scaled(&mut self.drift, 1.0, &other.drift);
        add_scaled(&mut self.cubes, 1.0, &other.cubes);
        add_scaled(&mut self.totals, 1.0, &other.totals);
        self.doubt.add_scaled(1.0, &other.doubt);
        self
    }
}

impl Problem<'_> {
    /// The series about `mode`. Even where it is not accurate, its ellipsoid is a fair guess.
    pub fn expansion(&self, mode: Mode, dispersion: Dispersion) -> Option<Expansion> {
        let p = self.rows.terms();
        let Ellipsoid { centre, root } = &mode.ellipsoid;
        let of_part = |part: Group| {
            simd::dispatch(
                #[inline(always)]
                || self.expansion_sums(part, &mode.ellipsoid, dispersion),
            )
        };
        let Sums { mut drift, cubes, totals, doubt } =
            self.rows.reduce(8 + p * p / 5, of_part, Sums::plus).ok()?;
        let [fourths, most_cubes, pd] = totals[..] else { unreachable!() };
        let row_sum = |i: usize| (0..p).map(|j| doubt[(i.min(j), i.max(j))].abs()).sum();
        let largest = worst((0..p).map(row_sum));
        let shift = squares(&drift);
        let is_accurate = largest + (2.0 * largest * shift).sqrt() <= TOLERANCE;

        // The sum of the squares of the third derivatives lies between this and `most_cubes`.
        let least_cubes = 12.0 * shift / (p + 2) as f64;
        let swelling = (0.5 * fourths + 2.0 * shift + 0.5 * least_cubes) / p as f64;
        let scale = if is_accurate { (1.0 + swelling).sqrt() } else { 1.0 };
        root.apply(&mut drift);
        add_scaled(&mut drift, 1.0, centre);
        Some(Expansion {
            ellipsoid: Ellipsoid {
                centre: drift.into(),
                root: Upper::from_fn(p, |i, j| scale * root[(i, j)]),
            },
            skews: (0..p).map(|term| cubes[term] / length(root.row(term)).powi(3)).collect(),
            greatest_skew: (2.0 * largest).sqrt(),
            log_integral: mode.log_integral + fourths / 8.0 + 0.5 * shift + least_cubes / 12.0,
            log_integral_error: (most_cubes - least_cubes).abs() / 12.0
                + 0.5 * p as f64 * largest * largest,
            pd: pd * scale * scale,
            is_accurate,
            mode,
        })
    }

    #[inline(always)]
    fn expansion_sums(&self, part: Group, laplace: &Ellipsoid, dispersion: Dispersion) -> Sums {
        let p = part.terms();
        let (mut panel, mut doubt) = (Panel::new(p), Upper::diagonal(p, 0.0));
        let (mut found, mut buffer) = (Derivatives::default(), [0.0; BLOCK]);
        let [mut rows, mut drift, mut cubes] = [(); 3].map(|()| vec![Batch::ZERO; p]);
        let mut totals = [Batch::ZERO; 3];
        for block in part.pieces(BLOCK) {
            let etas = block.predictors(&laplace.centre, &mut buffer);
            self.family.expand(block.responses(), etas, dispersion, &mut found);
            for (index, piece) in block.pieces(POINTS).enumerate() {
                // Lanes past the last row keep old derivatives, but their rows are zero.
                let lanes = |all: &[f64]| Lanes(all.as_chunks().0[index]);
                let [w, t, f]: [Batch; 3] =
                    [lanes(&found.curvatures), lanes(&found.thirds), lanes(&found.fourths)];
                piece.write_columns(&mut rows, |column| &mut column.0);
                laplace.root.apply_transposed_lanes(&mut rows);
                let h = Lanes::dot(&rows, &rows);
                let steepness = t * (t / (w + Batch::splat(1e-300)));
                let mut weights =
                    Batch::from_fn(|lane| 0.5 * h.0[lane] * (f.0[lane].abs() + steepness.0[lane]));
                let mut pull = Batch::splat(0.5) * t * h;
                if h.0.iter().fold(false, |any, &own| any | (own > WIDE)) {
                    weights += self.unforeseen(piece, &etas[index * POINTS..], h, dispersion);
                    pull = pull / Batch::from_fn(|lane| h.0[lane].max(1.0).sqrt());
                }
                totals[0].add_product(&(f * h), &h);
                totals[1].add_product(&(steepness * h), &h);
                totals[2].add_product(&w, &h);
                let roots = Batch::from_fn(|lane| weights.0[lane].abs().sqrt());
                for ((sum, column), own) in drift.iter_mut().zip(&mut panel.columns).zip(&rows) {
                    sum.add_product(&pull, own);
                    column.as_chunks_mut().0[index] = (roots * *own).0;
                }
                laplace.root.apply_lanes(&mut rows);
                for (sum, &own) in cubes.iter_mut().zip(&rows) {
                    sum.add_product(&(t * own), &(own * own));
                }
            }
            panel.add_to(block.len(), &mut doubt);
        }
        let folded = |sums: &[Batch]| sums.iter().map(|own| own.folded()).collect();
        Sums { drift: folded(&drift), cubes: folded(&cubes), totals: folded(&totals), doubt }
    }

    /// For each row whose η is wide, the change in curvature that its series does not foresee. The
    /// slope only ever falls, so no wall within reach can hide from it.
    #[inline(never)]
    fn unforeseen(
        &self,
        piece: Group,
        etas: &[f64],
        variances: Batch,
        dispersion: Dispersion,
    ) -> Batch {
        let (count, mut found) = (piece.len(), Derivatives::default());
        let mut at = |side: f64| {
            let steps = variances.sqrt() * Batch::splat(side * LOOKAHEAD);
            let moved =
                Batch::from_fn(|lane| etas.get(lane).map_or(0.0, |eta| eta + steps.0[lane]));
            self.family.expand(piece.responses(), &moved.0[..count], dispersion, &mut found);
            let lanes = |all: &[f64]| -> Batch { Lanes(all.as_chunks().0[0]) };
            (steps, [lanes(&found.slopes), lanes(&found.curvatures), lanes(&found.thirds)])
        };
        let (_, [slope, w, t]) = at(0.0);
        let [below, above] = [-1.0, 1.0].map(|side| {
            let (step, [moved, ..]) = at(side);
            (moved - slope) / step + w - Batch::splat(0.5) * t * step
        });
        Batch::from_fn(|lane| {
            select(
                variances.0[lane] > WIDE,
                0.25 * (below.0[lane].abs() + above.0[lane].abs()),
                0.0,
            )
        })
    }

    /// Each row's third derivative at `mode`.
    pub fn thirds(&self, mode: &Mode, dispersion: Dispersion) -> Vec<f64> {
        let (mut found, mut buffer) = (Derivatives::default(), [0.0; BLOCK]);
        let mut thirds = Vec::with_capacity(self.rows.len());
        for block in self.rows.pieces(BLOCK) {
            let etas = block.predictors(&mode.ellipsoid.centre, &mut buffer);
            self.family.expand(block.responses(), etas, dispersion, &mut found);
            thirds.extend(&found.thirds[..block.len()]);
        }
        thirds
    }

    /// The skewness of the combination with these `weights`, given the rows' [`Self::thirds`].
    pub fn skew(&self, mode: &Mode, thirds: &[f64], weights: &[f64]) -> f64 {
        let mut direction = weights.to_vec();
        mode.ellipsoid.root.apply_transposed(&mut direction);
        let sd = length(&direction);
        direction.iter_mut().for_each(|own| *own /= sd);
        mode.ellipsoid.root.apply(&mut direction);
        simd::dispatch(
            #[inline(always)]
            || {
                let mut skew = 0.0;
                for (block, thirds) in self.rows.pieces(BLOCK).zip(thirds.chunks(BLOCK)) {
                    let mut loadings = [0.0; BLOCK];
                    block.add_product(&direction, &mut loadings[..block.len()]);
                    skew += sum_in_lanes(thirds, &loadings, |third, own| third * own * own * own);
                }
                skew
            },
        )
    }
}
