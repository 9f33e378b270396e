//! A log-concave density as a polynomial on each of a row of equal cells, with exponential tails.
//!
//! Each polynomial matches the density and three derivatives at both ends of its cell, so one
//! evaluation of the log density for each cell gives the whole distribution function.

use std::array::from_fn;

use super::Tails;

/// The row ends where the density has fallen to this share of its peak.
const NEGLIGIBLE: f64 = 1e-10;

/// A log density that is zero at its mode, and its first three derivatives.
pub type LogDensity = [f64; 4];

#[derive(Clone)]
struct Cell {
    /// The mass on each side of its start.
    tails: Tails,
    /// The density a share s of the way along it, as a polynomial in s.
    density: [f64; 8],
    /// The mass up to there is s times this.
    mass: [f64; 8],
}

/// The density beyond one end of the row.
#[derive(Clone, Copy)]
struct Tail {
    mass: f64,
    /// How far its log falls in the width of a cell.
    decay: f64,
}

/// A distribution whose mode is at zero.
#[derive(Clone)]
pub struct Cells {
    /// The width of each cell.
    pub step: f64,
    per_step: f64,
    /// How many of the cells lie below zero.
    lower_cells: f64,
    cells: Vec<Cell>,
    ends: [Tail; 2],
    /// One over the total mass.
    norm: f64,
}

impl Cells {
    /// With a `step` of half a standard deviation, probabilities are good to about 1e-9.
    pub fn new(step: f64, log_density: impl Fn(f64) -> LogDensity) -> Self {
        let mut knots = Vec::with_capacity(48);
        let lower_decay = walk(&mut knots, 0, -1, step, &log_density);
        knots.reverse();
        let lower_cells = (knots.len() - 1) as f64;
        let upper_decay = walk(&mut knots, 1, 1, step, &log_density);
        let tail = |knot: &[f64; 4], decay| Tail { mass: knot[0] / decay, decay };
        let ends = [tail(&knots[0], lower_decay), tail(&knots[knots.len() - 1], upper_decay)];

        // For now, `above` holds each cell's own mass.
        let mut below = ends[0].mass;
        let cell = |pair: &[[f64; 4]]| {
            let density = hermite(pair[0], pair[1]);
            let mass: [f64; 8] = from_fn(|power| density[power] * (1.0 / (power + 1) as f64));
            let tails = Tails::new(below, mass.iter().sum());
            below += tails.above;
            Cell { tails, density, mass }
        };
        let mut cells: Vec<Cell> = knots.windows(2).map(cell).collect();
        let mut above = ends[1].mass;
        for cell in cells.iter_mut().rev() {
            above += cell.tails.above;
            cell.tails.above = above;
        }
        let norm = 1.0 / (above + ends[0].mass);
        Self { step, per_step: 1.0 / step, lower_cells, cells, ends, norm }
    }

    /// The tails and the density at `position`.
    #[inline(always)]
    pub fn at(&self, position: f64) -> (Tails, f64) {
        let place = position * self.per_step + self.lower_cells;
        let Some(cell) = self.cells.get(place as i64 as usize).filter(|_| place >= 0.0) else {
            return self.beyond(place);
        };
        let share = place - place as i64 as f64;
        let mass = share * degree_seven(cell.mass, share);
        // In a far tail, the error may exceed what is left.
        let below = (cell.tails.below + mass) * self.norm;
        let above = (cell.tails.above - mass) * self.norm;
        let density = degree_seven(cell.density, share) * self.norm * self.per_step;
        (Tails::new(below.abs(), above.abs()), density)
    }

    /// The same at a `place` outside the row, counted in cells from its start.
    fn beyond(&self, place: f64) -> (Tails, f64) {
        let is_below = place < 0.0;
        let Tail { mass, decay } = self.ends[usize::from(!is_below)];
        let fall = decay * if is_below { -place } else { place - self.cells.len() as f64 };
        let outside = if fall > 40.0 { 0.0 } else { mass * self.norm * (-fall).exp() };
        let tails = Tails::new(outside, 1.0 - outside);
        (if is_below { tails } else { tails.flipped() }, outside * decay * self.per_step)
    }

    /// The positions beyond which each tail is negligible.
    pub fn reach(&self) -> [f64; 2] {
        let [lower, upper] =
            self.ends.map(|end| (end.mass * self.norm / NEGLIGIBLE).ln().max(0.0) / end.decay);
        let upper_cells = self.cells.len() as f64 - self.lower_cells;
        [-(self.lower_cells + lower) * self.step, (upper_cells + upper) * self.step]
    }
}

/// Adds the density's Taylor coefficients, in units of a cell, at each knot from `first` on in one
/// `direction`. It stops where the rest is negligible or exponential, and gives the decay there.
#[inline(always)]
fn walk(
    knots: &mut Vec<[f64; 4]>,
    first: i32,
    direction: i32,
    step: f64,
    log_density: impl Fn(f64) -> LogDensity,
) -> f64 {
    let mut knot = first;
    loop {
        let [log, slope, curvature, third] = log_density(f64::from(knot) * step);
        let (a, b, c) = (slope * step, curvature * step * step, third * step * step * step);
        let density = log.exp();
        let series = [1.0, a, 0.5 * (b + a * a), (c + a * (3.0 * b + a * a)) * (1.0 / 6.0)];
        knots.push(series.map(|term| term * density));
        let goes_on = density > NEGLIGIBLE && curvature.abs() >= 1e-9 * slope.abs();
        if !goes_on {
            return a.abs();
        }
        knot += direction;
    }
}

/// The polynomial with these Taylor coefficients at 0 and 1.
#[inline(always)]
fn hermite([a0, a1, a2, a3]: [f64; 4], [b0, b1, b2, b3]: [f64; 4]) -> [f64; 8] {
    // What the cubic of the start leaves to be made up at the end.
    let r0 = b0 - (a0 + a1 + a2 + a3);
    let r1 = b1 - (a1 + 2.0 * a2 + 3.0 * a3);
    let r2 = b2 - (a2 + 3.0 * a3);
    let r3 = b3 - a3;
    let a4 = 35.0 * r0 - 15.0 * r1 + 5.0 * r2 - r3;
    let a5 = -84.0 * r0 + 39.0 * r1 - 14.0 * r2 + 3.0 * r3;
    let a6 = 70.0 * r0 - 34.0 * r1 + 13.0 * r2 - 3.0 * r3;
    let a7 = -20.0 * r0 + 10.0 * r1 - 4.0 * r2 + r3;
    [a0, a1, a2, a3, a4, a5, a6, a7]
}

/// The polynomial with these `coefficients`, from the constant up, at `t`.
#[inline(always)]
pub fn degree_seven(coefficients: [f64; 8], t: f64) -> f64 {
    // In pairs, which do not wait for each other as the steps of Horner's rule would.
    let pair = |power: usize| coefficients[power] + t * coefficients[power + 1];
    let square = t * t;
    (pair(0) + square * pair(2)) + square * square * (pair(4) + square * pair(6))
}
