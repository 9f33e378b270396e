//! The integral over one level's effects, by adaptive Gauss-Hermite quadrature (Liu and Pierce 1994).
//!
//! The effects are Lv, where v is standard Normal under the prior, so a spread of zero is no trouble.
//! *Scores* are the standard coordinates of the Normal that matches the posterior of v at its mode.

use std::sync::OnceLock;

use super::kernels::{Given, Kernels};
use super::problem::{Level, Points, Problem};
use super::{Eight, MAX_COLUMNS, Matrix, Vector, ZEROS};
use crate::numeric::elementary::{LN_ROOT_TAU, exp, ln, select};
use crate::numeric::hermite;
use crate::numeric::lanes::{LANES, Lanes};
use crate::runtime::simd;

/// The nodes along each axis, at each rung.
const ORDERS: [usize; 13] = [3, 4, 6, 8, 11, 15, 21, 30, 42, 60, 90, 140, 256];

/// The most steps towards a mode. From far above, a log link comes down by less than one a step.
const MAX_STEPS: usize = 300;

/// The highest rung for so many varying columns.
pub fn top_rung(columns: usize) -> usize {
    [12, 12, 11, 8][columns]
}

/// The number of nodes at a `rung`.
pub fn size(columns: usize, rung: usize) -> usize {
    ORDERS[rung].pow(columns as u32)
}

/// One point of a product rule.
pub struct Node {
    pub scores: [f64; MAX_COLUMNS],
    /// The log of the volume that it stands for.
    pub log_volume: f64,
}

impl Node {
    /// The scores in every lane.
    #[inline(always)]
    pub fn splat(&self) -> Vector {
        let [first, second, third] = self.scores;
        [Eight::splat(first), Eight::splat(second), Eight::splat(third)]
    }
}

/// The product rule at a `rung`. Each is computed once.
pub fn grid(columns: usize, rung: usize) -> &'static [Node] {
    type Grids = [OnceLock<Vec<Node>>; ORDERS.len()];
    static GRIDS: [Grids; MAX_COLUMNS] =
        [const { [const { OnceLock::new() }; ORDERS.len()] }; MAX_COLUMNS];
    GRIDS[columns - 1][rung].get_or_init(|| {
        let (order, rule) = (ORDERS[rung], hermite::rule(ORDERS[rung]));
        let node = |number: usize| {
            let mut node = Node { scores: [0.0; MAX_COLUMNS], log_volume: 0.0 };
            for axis in 0..columns {
                let index = number / order.pow(axis as u32) % order;
                let score = rule.nodes[index];
                node.scores[axis] = score;
                node.log_volume += rule.weights[index].ln() + 0.5 * score * score + LN_ROOT_TAU;
            }
            node
        };
        (0..size(columns, rung)).map(node).collect()
    })
}

/// Mx, for the first `k` rows and columns.
#[inline(always)]
pub fn times(k: usize, matrix: &Matrix, vector: &Vector) -> Vector {
    let mut product = ZEROS;
    for i in 0..k {
        for j in 0..k {
            product[i].add_product(&matrix[i][j], &vector[j]);
        }
    }
    product
}

/// M'x, likewise.
#[inline(always)]
pub fn transposed_times(k: usize, matrix: &Matrix, vector: &Vector) -> Vector {
    let mut product = ZEROS;
    for i in 0..k {
        for j in 0..k {
            product[i].add_product(&matrix[j][i], &vector[j]);
        }
    }
    product
}

/// The upper triangular W for which WW' is the inverse of I + L'HL, where L is `root` and H is
/// `information`. That is the covariance of v under a Normal likelihood.
#[inline(always)]
pub fn posterior_root(k: usize, root: &Matrix, information: &Matrix) -> Matrix {
    // Gram and Schmidt's process makes the columns orthonormal under that matrix.
    let mut columns = [ZEROS; MAX_COLUMNS];
    let mut images = [ZEROS; MAX_COLUMNS];
    let mut found = [ZEROS; MAX_COLUMNS];
    for j in 0..k {
        let mut column = ZEROS;
        column[j] = Eight::ONE;
        for earlier in 0..j {
            Lanes::add_scaled(&mut column, Eight::ZERO - images[earlier][j], &columns[earlier]);
        }
        let effects = times(k, root, &column);
        let image = transposed_times(k, root, &times(k, information, &effects));
        let mut square = Eight::ZERO;
        for i in 0..k {
            square += column[i] * (column[i] + image[i]);
        }
        let scale = Eight::ONE / square.sqrt();
        for i in 0..k {
            columns[j][i] = column[i] * scale;
            images[j][i] = (column[i] + image[i]) * scale;
            found[i][j] = columns[j][i];
        }
    }
    found
}

/// The posterior of one level's effects, given each of eight sets of parameters.
pub struct Conditional<'a> {
    pub given: Given<'a>,
    kernels: &'a dyn Kernels,
    columns: usize,
    root: &'a Matrix,
    /// The mode of v. It is NaN where the search failed.
    mode: Vector,
    /// What takes scores to deviations from that.
    spread: Matrix,
    /// The part of the log density of the scores that is the same for all.
    constant: Eight,
}

impl<'a> Conditional<'a> {
    /// Finds the mode by Newton's method. `fixed` has the fixed part of each of the level's rows.
    pub fn new(
        problem: &'a Problem,
        level: &Level<'a>,
        points: &'a Points,
        fixed: &'a [Eight],
    ) -> Self {
        let mut found = Self {
            given: Given::new(problem.kernels, level.rows, fixed, &points.dispersions),
            kernels: problem.kernels,
            columns: problem.columns,
            root: &points.root,
            mode: ZEROS,
            spread: [ZEROS; MAX_COLUMNS],
            constant: Eight::ZERO,
        };
        simd::dispatch(
            #[inline(always)]
            || match found.columns {
                1 => found.climb(1, level),
                k => found.climb(k.min(MAX_COLUMNS), level),
            },
        );
        found
    }

    #[inline(always)]
    fn climb(&mut self, k: usize, level: &Level) {
        let [first, second, third] = level.plan.start;
        let mut effects = [Eight::splat(first), Eight::splat(second), Eight::splat(third)];
        let mut is_moving = [false; LANES];
        for _ in 0..MAX_STEPS {
            let (mut pull, mut information) = self.kernels.expand(&self.given, &effects);
            for (i, j) in [(1, 0), (2, 0), (2, 1)] {
                information[j][i] = information[i][j];
            }
            Lanes::add_scaled(&mut pull[..k], Eight::ONE, &times(k, &information, &effects));
            self.spread = posterior_root(k, self.root, &information);
            let scores = transposed_times(k, &self.spread, &transposed_times(k, self.root, &pull));
            self.mode = times(k, &self.spread, &scores);

            // `change` bounds the move of any row's η, and so that of the log of its curvature.
            let (mut step, mut change) = (times(k, self.root, &self.mode), Eight::ZERO);
            for i in 0..k {
                step[i] = step[i] - effects[i];
                change
                    .add_times(level.plan.reach[i], &Eight::from_fn(|lane| step[i].0[lane].abs()));
            }
            let squared_sds = Lanes::dot(&step[..k], &times(k, &information, &step));
            let squared_miss = squared_sds * change * change;
            for (lane, is_moving) in is_moving.iter_mut().enumerate() {
                *is_moving = (change.0[lane] > 0.1) | (squared_miss.0[lane] > 1e-3);
            }
            if is_moving == [false; LANES] {
                break;
            }
            // This share of the step always climbs (Sun and Tran-Dinh 2019).
            let mut share = Eight::ONE;
            for lane in 0..LANES {
                let change = change.0[lane];
                share.0[lane] = select(change > 1e-3, ln(1.0 + change) / change, 1.0);
            }
            Lanes::add_scaled(&mut effects[..k], share, &step);
        }
        let mut volume = Eight::ONE;
        for i in 0..k {
            volume = volume * self.spread[i][i];
        }
        for (lane, is_moving) in is_moving.into_iter().enumerate() {
            self.constant.0[lane] = ln(volume.0[lane]) - k as f64 * LN_ROOT_TAU;
            self.mode[0].0[lane] = select(is_moving, f64::NAN, self.mode[0].0[lane]);
        }
    }

    /// v and the effects, at these `scores`.
    #[inline(always)]
    pub fn at(&self, scores: &Vector) -> (Vector, Vector) {
        if self.columns == 1 {
            let v = self.mode[0] + self.spread[0][0] * scores[0];
            let effect = self.root[0][0] * v;
            return ([v, Eight::ZERO, Eight::ZERO], [effect, Eight::ZERO, Eight::ZERO]);
        }
        let mut v = times(MAX_COLUMNS, &self.spread, scores);
        Lanes::add_scaled(&mut v, Eight::ONE, &self.mode);
        (v, times(MAX_COLUMNS, self.root, &v))
    }

    /// The effects at these `scores`, and the log of the prior density there times the kernels.
    #[inline(always)]
    pub fn log_density(&self, scores: &Vector) -> (Vector, Eight) {
        let (v, effects) = self.at(scores);
        let prior = self.constant - Eight::splat(0.5) * Lanes::dot(&v, &v);
        (effects, prior + self.kernels.total(&self.given, &effects))
    }

    /// The log of the integral of that. `shares` become each node's part of it.
    pub fn integrate(&self, grid: &[Node], shares: &mut Vec<Eight>) -> Eight {
        simd::dispatch(
            #[inline(always)]
            || {
                shares.clear();
                let (mut most, mut total) = (Eight::splat(f64::NEG_INFINITY), Eight::ZERO);
                for node in grid {
                    let log = self.log_density(&node.splat()).1 + Eight::splat(node.log_volume);
                    for lane in 0..LANES {
                        most.0[lane] =
                            select(log.0[lane] > most.0[lane], log.0[lane], most.0[lane]);
                    }
                    shares.push(log);
                }
                for share in shares.iter_mut() {
                    *share = exponentials(*share - most);
                    total += *share;
                }
                let scale = Eight::ONE / total;
                for share in shares.iter_mut() {
                    *share = *share * scale;
                }
                for lane in 0..LANES {
                    most.0[lane] += ln(total.0[lane]);
                }
                most
            },
        )
    }
}

/// The exponential of each lane, with zero for NaN and for what would soon be subnormal.
#[inline(always)]
pub fn exponentials(mut logs: Eight) -> Eight {
    for log in &mut logs.0 {
        *log = select(*log > -200.0, exp(*log), 0.0);
    }
    logs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_posterior_root_whitens_the_precision() {
        let matrix = |rows: [[f64; 3]; 3]| rows.map(|row| row.map(Eight::splat));
        let root = matrix([[2.0, 0.0, 0.0], [-1.0, 0.5, 0.0], [0.3, 0.7, 1e-9]]);
        let information = matrix([[9.0, 2.0, -1.0], [2.0, 4.0, 0.5], [-1.0, 0.5, 3.0]]);
        let spread = posterior_root(3, &root, &information);
        for j in 0..3 {
            let column = spread.map(|row| row[j]);
            let effects = times(3, &root, &column);
            let mut image = transposed_times(3, &root, &times(3, &information, &effects));
            Lanes::add_scaled(&mut image, Eight::ONE, &column);
            for (i, entry) in transposed_times(3, &spread, &image).iter().enumerate() {
                assert!((entry.0[0] - f64::from(i == j)).abs() < 1e-12);
            }
        }
    }
}
