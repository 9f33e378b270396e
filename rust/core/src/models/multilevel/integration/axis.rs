//! The map from a standard Normal score to one coordinate, found by scanning a density along it.

use std::sync::LazyLock;

use super::mode::Peak;
use super::{Evaluate, log_densities};
use crate::Result;
use crate::dist::{Probability, Tails};

/// The map is linear between knots, and beyond the last.
const KNOTS_PER_SCORE: usize = 32;
const LAST_SCORE: f64 = 4.5;
const KNOTS: usize = 9 * KNOTS_PER_SCORE + 1;

/// A scan goes on until the log density has fallen this far.
const DEPTH: f64 = 8.0;

/// From there it is taken to fall in a straight line, to this depth.
const FLOOR: f64 = 18.0;

const MAX_ROUNDS: usize = 16;

static KNOT_TAILS: LazyLock<Vec<Tails>> = LazyLock::new(|| {
    let score = |knot: usize| knot as f64 / KNOTS_PER_SCORE as f64 - LAST_SCORE;
    (0..KNOTS).map(|knot| Probability::of_deviate(score(knot)).tails).collect()
});

/// An increasing map that takes a standard Normal to a given distribution.
#[derive(Clone)]
pub struct Axis {
    knots: Vec<f64>,
}

/// The log density, less that at the centre, at this distance from it.
#[derive(Clone, Copy)]
struct Sounding {
    distance: f64,
    rise: f64,
}

impl Axis {
    /// An axis for each coordinate. It has the shape of the density along that coordinate, and is
    /// widened as the peak's marginal is wider than its conditional.
    pub fn scan(evaluate: &mut Evaluate, peak: &Peak) -> Result<Vec<Self>> {
        let mut scans = vec![vec![Sounding { distance: 0.0, rise: 0.0 }]; peak.centre.len()];
        for _ in 0..MAX_ROUNDS {
            let of_axis = |axis: usize| {
                next_distances(&scans[axis], peak.widths[axis])
                    .into_iter()
                    .map(move |own| (axis, own))
            };
            let wanted: Vec<_> = (0..scans.len()).flat_map(of_axis).collect();
            if wanted.is_empty() {
                break;
            }
            let mut points = peak.centre.repeat(wanted.len());
            for (point, &(axis, distance)) in points.chunks_exact_mut(scans.len()).zip(&wanted) {
                point[axis] += distance;
            }
            for (&(axis, distance), height) in wanted.iter().zip(log_densities(evaluate, &points)?)
            {
                scans[axis].push(Sounding { distance, rise: (height - peak.height).max(-1e3) });
            }
            scans
                .iter_mut()
                .for_each(|scan| scan.sort_by(|a, b| a.distance.total_cmp(&b.distance)));
        }
        let of_scan = |(axis, scan): (usize, &Vec<Sounding>)| {
            let widening = peak.covariance[(axis, axis)].sqrt() / peak.widths[axis];
            Self {
                knots: quantiles(&interpolated(scan))
                    .map(|own| peak.centre[axis] + widening * own)
                    .collect(),
            }
        };
        Ok(scans.iter().enumerate().map(of_scan).collect())
    }

    /// The coordinate at a `score`, and its derivative there.
    #[inline(always)]
    pub fn at(&self, score: f64) -> (f64, f64) {
        let place = (score + LAST_SCORE) * KNOTS_PER_SCORE as f64;
        let knot = (place as usize).min(KNOTS - 2);
        let gap = self.knots[knot + 1] - self.knots[knot];
        (self.knots[knot] + (place - knot as f64) * gap, gap * KNOTS_PER_SCORE as f64)
    }
}

/// Where else to sound: beyond an end that is still high, and within a gap that is wide or steep.
fn next_distances(scan: &[Sounding], width: f64) -> Vec<f64> {
    if scan.len() == 1 {
        return [-4.4, -2.0, 2.0, 4.4].map(|sds| sds * width.min(0.25)).to_vec();
    }
    let top = scan.iter().map(|own| own.rise).fold(0.0, f64::max);
    let mut distances = Vec::new();
    for [end, inner] in [[scan[0], scan[1]], [scan[scan.len() - 1], scan[scan.len() - 2]]] {
        if end.rise > top - DEPTH {
            let gaps = (3.0 / (inner.rise - end.rise)).abs().clamp(0.5, 2.0);
            distances.push(end.distance + gaps * (end.distance - inner.distance));
        }
    }
    for pair in scan.windows(2) {
        let depth = top - pair[0].rise.max(pair[1].rise);
        let is_wide = pair[1].distance - pair[0].distance > 0.6 + 0.3 * depth;
        let is_steep = (pair[1].rise - pair[0].rise).abs() > 12.0;
        if depth < DEPTH && (is_wide || is_steep) {
            distances.push(pair[0].distance.midpoint(pair[1].distance));
        }
    }
    distances
}

/// The scan on a fine grid, by polynomials through the nearest five soundings, with straight tails.
fn interpolated(scan: &[Sounding]) -> Vec<Sounding> {
    let top = scan.iter().map(|own| own.rise).fold(0.0, f64::max);
    let steps = (1024 / scan.len()).max(16);
    let mut fine = Vec::new();
    for (index, pair) in scan.windows(2).enumerate() {
        let near = &scan[index.saturating_sub(2).min(scan.len() - 5)..][..5];
        let (low, high) = (pair[0].rise.min(pair[1].rise), pair[0].rise.max(pair[1].rise));
        for step in 0..steps {
            let distance = pair[0].distance
                + (pair[1].distance - pair[0].distance) * step as f64 / steps as f64;
            let term = |own: &Sounding| {
                let others = near.iter().filter(|other| other.distance != own.distance);
                own.rise
                    * others
                        .map(|other| (distance - other.distance) / (own.distance - other.distance))
                        .product::<f64>()
            };
            // Beside a cliff a polynomial overshoots.
            let rise = near.iter().map(term).sum::<f64>().clamp(low - 0.3, high + 0.3);
            fine.push(Sounding { distance, rise: rise - top });
        }
    }
    fine.push(Sounding { rise: scan[scan.len() - 1].rise - top, ..scan[scan.len() - 1] });
    for _ in 0..2 {
        let (end, inner) = (fine[fine.len() - 1], fine[fine.len() - 1 - steps / 4]);
        let run_per_fall = (end.distance - inner.distance) / (inner.rise - end.rise).max(0.01);
        let falls =
            (1..).map(|step| f64::from(step) / 16.0).take_while(|fall| end.rise - fall > -FLOOR);
        fine.extend(falls.map(|fall| Sounding {
            distance: end.distance + fall * run_per_fall,
            rise: end.rise - fall,
        }));
        fine.reverse();
    }
    fine
}

/// The distance at each knot, for the density on a `fine` grid.
fn quantiles(fine: &[Sounding]) -> impl Iterator<Item = f64> {
    let mut masses = vec![0.0];
    for pair in fine.windows(2) {
        let mass =
            (pair[1].distance - pair[0].distance) * pair[0].rise.midpoint(pair[1].rise).exp();
        masses.push(masses[masses.len() - 1] + mass);
    }
    let total = masses[masses.len() - 1];
    KNOT_TAILS.iter().map(move |tails| {
        let mass = tails.below * total;
        let after = masses.partition_point(|&own| own < mass).clamp(1, masses.len() - 1);
        let share = (mass - masses[after - 1]) / (masses[after] - masses[after - 1]);
        fine[after - 1].distance + share * (fine[after].distance - fine[after - 1].distance)
    })
}
