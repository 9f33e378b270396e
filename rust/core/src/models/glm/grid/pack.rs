//! Several small groups side by side, one in each lane, and their modes.
//!
//! A lane's result never depends on the others: a short group is padded with rows that count for
//! nothing, and a lane that has converged stops moving.

use super::{MAX_TERMS, WIDENING};
use crate::models::glm::Prior;
use crate::models::glm::family::{Derivatives, Dispersion, Family, Kind, Responses};
use crate::models::glm::rows::{BLOCK, Group};
use crate::numeric::elementary::select;
use crate::numeric::lanes::{LANES, Lanes};

pub type Vector = [Lanes; MAX_TERMS];

/// Upper triangular, or the upper half of a symmetric matrix.
pub type Matrix = [Vector; MAX_TERMS];

pub const ZEROS: Vector = [Lanes::ZERO; MAX_TERMS];

/// The rows of a pack that are differentiated together.
const ROWS: usize = BLOCK / LANES;

/// A centre and the root of a covariance, in each lane.
#[derive(Clone)]
pub struct Placement {
    pub centre: Vector,
    pub root: Matrix,
}

/// The rows of up to [`LANES`] groups. A binomial row is spelled out as one row for each trial.
pub struct Pack<'a> {
    pub family: &'a dyn Family,
    /// The number of terms, with one that nothing depends on if there would be only one.
    pub p: usize,
    pub prior_mean: Vector,
    /// The root of the prior's precision.
    pub prior_root: Matrix,
    /// Row-major.
    pub terms: Vec<Lanes>,
    pub responses: Vec<[f64; LANES]>,
    offsets: Vec<Lanes>,
    counts: Vec<[f64; LANES]>,
    etas: Vec<[f64; LANES]>,
    /// Each row's slope, curvature and third derivative, as last found.
    pub derivatives: Vec<[Lanes; 3]>,
    found: Box<Derivatives>,
    /// While a block is loaded, the row that each place is a copy of.
    sources: Vec<usize>,
}

impl<'a> Pack<'a> {
    pub fn new(family: &'a dyn Family, prior: &Prior) -> Self {
        let (mut prior_mean, mut prior_root) = (ZEROS, [ZEROS; MAX_TERMS]);
        prior_root[1][1] = Lanes::ONE;
        for (i, &mean) in prior.mean.iter().enumerate() {
            prior_mean[i] = Lanes::splat(mean);
            (i..prior.mean.len()).for_each(|j| prior_root[i][j] = Lanes::splat(prior.root[(i, j)]));
        }
        Self {
            family,
            p: prior.mean.len().max(2),
            prior_mean,
            prior_root,
            terms: Vec::new(),
            responses: Vec::new(),
            offsets: Vec::new(),
            counts: Vec::new(),
            etas: Vec::new(),
            derivatives: Vec::new(),
            found: Box::default(),
            sources: Vec::new(),
        }
    }

    /// Takes these `groups`, none of which spells out to more than `rows`.
    #[inline(always)]
    pub fn load<'g>(&mut self, groups: impl Iterator<Item = Group<'g>>, rows: usize) {
        fn reset<T: Clone>(values: &mut Vec<T>, count: usize, zero: T) {
            values.clear();
            values.resize(count, zero);
        }
        let (p, is_logit) = (self.p, self.family.kind() == Kind::Logit);
        reset(&mut self.terms, rows * p, Lanes::ZERO);
        reset(&mut self.offsets, rows, Lanes::ZERO);
        reset(&mut self.responses, rows, [0.0; LANES]);
        reset(&mut self.counts, rows, [0.0; LANES]);
        self.etas.resize(rows, [0.0; LANES]);
        self.derivatives.resize(rows, [Lanes::ZERO; 3]);
        for (lane, group) in groups.enumerate() {
            let mut place = 0;
            for block in group.pieces(BLOCK) {
                let Responses { values, trials, counts } = block.responses();
                let start = place;
                self.sources.clear();
                for (row, &offset) in block.offsets().iter().enumerate() {
                    let copies = if is_logit { (trials[row] * counts[row]) as u32 } else { 1 };
                    for copy in 0..copies {
                        let is_success = f64::from(copy) < values[row] * counts[row];
                        self.responses[place][lane] =
                            if is_logit { is_success.into() } else { values[row] };
                        self.counts[place][lane] = if is_logit { 1.0 } else { counts[row] };
                        self.offsets[place].0[lane] = offset;
                        self.sources.push(row);
                        place += 1;
                    }
                }
                for entry in block.entries() {
                    let values = block.values(entry);
                    for (terms, &row) in
                        self.terms[start * p..].chunks_exact_mut(p).zip(&self.sources)
                    {
                        if let Some(term) = terms[..block.terms()].get_mut(block.column(entry, row))
                        {
                            term.0[lane] = values[row];
                        }
                    }
                }
            }
        }
    }

    /// Finds the derivatives at `beta`. If `is_start`, they are instead those of each row's quadratic
    /// about a point near its response.
    #[inline(always)]
    pub fn differentiate(&mut self, beta: &Vector, is_start: bool) {
        static ONES: [f64; BLOCK] = [1.0; BLOCK];
        for ((eta, terms), &offset) in
            self.etas.iter_mut().zip(self.terms.chunks_exact(self.p)).zip(&self.offsets)
        {
            *eta = (offset + Lanes::dot(terms, beta)).0;
        }
        let blocks =
            self.etas.chunks(ROWS).zip(self.responses.chunks(ROWS)).zip(self.counts.chunks(ROWS));
        for (((etas, values), counts), out) in blocks.zip(self.derivatives.chunks_mut(ROWS)) {
            let rows = Responses {
                values: values.as_flattened(),
                trials: &ONES,
                counts: counts.as_flattened(),
            };
            let mut starts = [[0.0; LANES]; ROWS];
            let starts = &mut starts[..etas.len()];
            if is_start {
                self.family.start(rows, starts.as_flattened_mut());
            }
            let origins = if is_start { starts } else { etas };
            self.family.expand(rows, origins.as_flattened(), Dispersion::ONE, &mut self.found);
            for (row, out) in out.iter_mut().enumerate() {
                let lanes = |all: &[f64]| Lanes(all.as_chunks::<LANES>().0[row]);
                let curvature = lanes(&self.found.curvatures);
                let slope = lanes(&self.found.slopes)
                    + curvature * (Lanes(origins[row]) - Lanes(etas[row]));
                *out = [slope, curvature, lanes(&self.found.thirds)];
            }
        }
    }

    /// The prior's root times `beta` less its mean.
    #[inline(always)]
    pub fn prior_gaps(&self, beta: &Vector) -> Vector {
        let mut gaps = *beta;
        Lanes::add_scaled(&mut gaps[..self.p], Lanes::splat(-1.0), &self.prior_mean);
        apply(self.p, &self.prior_root, &gaps)
    }

    /// Where to put the first grid: Laplace's Normal, moved as in the series about the mode, and
    /// widened. A lane whose mode is not found gets NaN.
    #[inline(always)]
    pub fn first_placement(&mut self) -> Placement {
        const MAX_STEPS: usize = 25;
        /// No row's η moves further than this in a step that could overshoot.
        const LONGEST: f64 = 2.0;
        let p = self.p;
        let precision = gram(p, &self.prior_root);
        let (mut beta, mut is_moving) = (self.prior_mean, Lanes::ONE);
        let mut root = [ZEROS; MAX_TERMS];
        for count in 0..MAX_STEPS {
            self.differentiate(&beta, count == 0);
            let (mut gradient, mut information) = (ZEROS, precision);
            Lanes::add_scaled(
                &mut gradient,
                Lanes::splat(-1.0),
                &apply_transposed(p, &self.prior_root, &self.prior_gaps(&beta)),
            );
            for (terms, [slope, curvature, _]) in self.terms.chunks_exact(p).zip(&self.derivatives)
            {
                for (i, term) in terms.iter().enumerate() {
                    gradient[i].add_product(slope, term);
                    Lanes::add_scaled(&mut information[i][i..p], *curvature * *term, &terms[i..]);
                }
            }
            root = inverse(p, &cholesky(p, information));
            let standard = apply_transposed(p, &root, &gradient);
            let (decrement, step) =
                (Lanes::dot(&standard[..p], &standard), apply(p, &root, &standard));
            let mut longest: Lanes = Lanes::splat(LONGEST);
            if count > 0 {
                for terms in self.terms.chunks_exact(p) {
                    let own = Lanes::dot(terms, &step);
                    longest = Lanes::from_fn(|lane| {
                        select(
                            own.0[lane].abs() > longest.0[lane],
                            own.0[lane].abs(),
                            longest.0[lane],
                        )
                    });
                }
                is_moving = Lanes::from_fn(|lane| select(decrement.0[lane] > 2e-3, 1.0, 0.0));
            }
            if is_moving.sum() == 0.0 {
                break;
            }
            Lanes::add_scaled(&mut beta[..p], is_moving * Lanes::splat(LONGEST) / longest, &step);
        }

        let mut drift = ZEROS;
        for (terms, [.., third]) in self.terms.chunks_exact(p).zip(&self.derivatives) {
            let loadings = apply_transposed(p, &root, terms);
            let variance = Lanes::dot(&loadings[..p], &loadings);
            let width: Lanes =
                Lanes::from_fn(|lane| select(variance.0[lane] > 1.0, variance.0[lane], 1.0).sqrt());
            Lanes::add_scaled(
                &mut drift[..p],
                Lanes::splat(0.5) * *third * variance / width,
                &loadings,
            );
        }
        let failures: Lanes = Lanes::from_fn(|lane| select(is_moving.0[lane] > 0.0, f64::NAN, 1.0));
        Lanes::add_scaled(&mut beta[..p], failures, &apply(p, &root, &drift));
        root.as_flattened_mut()
            .iter_mut()
            .for_each(|entry| *entry = *entry * Lanes::splat(WIDENING));
        Placement { centre: beta, root }
    }
}

/// Ux.
#[inline(always)]
pub fn apply(p: usize, matrix: &Matrix, x: &[Lanes]) -> Vector {
    let mut product = ZEROS;
    for i in 0..p {
        product[i] = Lanes::dot(&matrix[i][i..p], &x[i..]);
    }
    product
}

/// U'x.
#[inline(always)]
pub fn apply_transposed(p: usize, matrix: &Matrix, x: &[Lanes]) -> Vector {
    let mut product = ZEROS;
    for i in 0..p {
        Lanes::add_scaled(&mut product[i..p], x[i], &matrix[i][i..]);
    }
    product
}

/// The product of two upper triangular matrices.
#[inline(always)]
pub fn times(p: usize, left: &Matrix, right: &Matrix) -> Matrix {
    let mut product = [ZEROS; MAX_TERMS];
    for i in 0..p {
        product[i] = apply_transposed(p, right, &left[i]);
    }
    product
}

/// U'U.
#[inline(always)]
pub fn gram(p: usize, matrix: &Matrix) -> Matrix {
    let mut gram = [ZEROS; MAX_TERMS];
    for (k, row) in matrix[..p].iter().enumerate() {
        for i in k..p {
            Lanes::add_scaled(&mut gram[i][i..p], row[i], &row[i..]);
        }
    }
    gram
}

/// The R with R'R = A, or NaN where a pivot has lost most of its digits.
#[inline(always)]
pub fn cholesky(p: usize, mut matrix: Matrix) -> Matrix {
    for i in 0..p {
        let (earlier, rest) = matrix.split_at_mut(i);
        let (row, whole) = (
            &mut rest[0][i..p],
            earlier.iter().fold(Lanes::ZERO, |sum, above| sum + above[i] * above[i]),
        );
        for above in &*earlier {
            Lanes::add_scaled(row, Lanes::ZERO - above[i], &above[i..]);
        }
        let scale: Lanes = Lanes::from_fn(|lane| {
            select(row[0].0[lane] > 1e-12 * whole.0[lane], 1.0 / row[0].0[lane].sqrt(), f64::NAN)
        });
        row.iter_mut().for_each(|entry| *entry = *entry * scale);
    }
    matrix
}

/// The matrix reflected in its other diagonal.
#[inline(always)]
pub fn mirrored(p: usize, matrix: &Matrix) -> Matrix {
    let mut mirror = [ZEROS; MAX_TERMS];
    for (i, row) in mirror[..p].iter_mut().enumerate() {
        for j in i..p {
            row[j] = matrix[p - 1 - j][p - 1 - i];
        }
    }
    mirror
}

#[inline(always)]
fn inverse(p: usize, matrix: &Matrix) -> Matrix {
    let mut inverse = [ZEROS; MAX_TERMS];
    for i in (0..p).rev() {
        let (mut row, scale) =
            (apply_transposed(p, &inverse, &matrix[i]), Lanes::splat(-1.0) / matrix[i][i]);
        row[i] = Lanes::splat(-1.0);
        Lanes::add_scaled(&mut inverse[i][i..p], scale, &row[i..]);
    }
    inverse
}
