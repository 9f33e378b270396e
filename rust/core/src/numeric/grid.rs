//! Finds the points of a fine grid where a density is not negligible, however many modes it has.
//!
//! A bound on the curvature limits how high the log density can rise between two points, so a
//! stretch of the grid is halved until it is either a single step or provably negligible.

/// Points whose log density is this far below the peak are dropped.
pub const NEGLIGIBLE: f64 = 36.0;

/// The most points that one search may try.
const MAX_POINTS: usize = 1 << 20;

/// The multiples of `step`, with a density over them.
pub struct Grid<F, C> {
    /// The distance between neighbouring points u.
    pub step: f64,
    /// A point is also kept if it matters to the density times exp(`power` u).
    pub power: f64,
    /// The log density at u, up to a constant.
    pub log_density: F,
    /// A bound on minus the second derivative of the log density between two points.
    pub curvature_bound: C,
}

#[derive(Clone, Copy)]
struct Point {
    /// Which multiple of the step it is.
    index: f64,
    logs: Logs,
}

/// The logs of the two functions that decide whether a point is kept.
#[derive(Clone, Copy)]
struct Logs {
    density: f64,
    /// Of the density times exp([`Grid::power`] u).
    tilted: f64,
}

impl Logs {
    fn max(self, other: Self) -> Self {
        Self { density: self.density.max(other.density), tilted: self.tilted.max(other.tilted) }
    }

    /// Whether either is within [`NEGLIGIBLE`] of its peak.
    fn matter_beside(self, peaks: Self) -> bool {
        self.density >= peaks.density - NEGLIGIBLE || self.tilted >= peaks.tilted - NEGLIGIBLE
    }
}

impl<F: Fn(f64) -> f64, C: Fn(f64, f64) -> f64> Grid<F, C> {
    /// Among the multiples `bottom` to `top`: each u that matters with its log density, in
    /// descending order, and the greatest log density. `None` if the search takes too long.
    pub fn search(&self, bottom: f64, top: f64) -> Option<(Vec<(f64, f64)>, f64)> {
        let mut points = vec![self.point(top), self.point(bottom)];
        let mut peaks = points[0].logs.max(points[1].logs);
        // All the stretches are halved in each round, so that the peaks are soon nearly known.
        let mut stretches = vec![(points[0], points[1])];
        let mut halves = Vec::new();
        while !stretches.is_empty() {
            for (high, low) in stretches.drain(..) {
                if high.index - low.index < 2.0 || !self.ceilings(low, high).matter_beside(peaks) {
                    continue;
                }
                let middle = self.point(low.index.midpoint(high.index).floor());
                peaks = peaks.max(middle.logs);
                points.push(middle);
                halves.extend([(high, middle), (middle, low)]);
            }
            if points.len() > MAX_POINTS {
                return None;
            }
            std::mem::swap(&mut stretches, &mut halves);
        }
        points.retain(|point| point.logs.matter_beside(peaks));
        points.sort_unstable_by(|a, b| b.index.total_cmp(&a.index));
        let found = points.iter().map(|point| (point.index * self.step, point.logs.density));
        Some((found.collect(), peaks.density))
    }

    fn point(&self, index: f64) -> Point {
        let u = index * self.step;
        let log = (self.log_density)(u);
        Point { index, logs: Logs { density: log, tilted: log + self.power * u } }
    }

    /// The most that each of [`Point::logs`] can be between two points.
    fn ceilings(&self, low: Point, high: Point) -> Logs {
        let (start, end) = (low.index * self.step, high.index * self.step);
        let bulge = (self.curvature_bound)(start, end) * (end - start).powi(2) / 8.0;
        // The top of the parabola of that curvature through the values `a` and `b` at the two ends.
        let ceiling = |a: f64, b: f64| {
            let slack = (1.0 - (a - b).abs() / (4.0 * bulge)).max(0.0);
            a.max(b) + bulge * slack * slack
        };
        Logs {
            density: ceiling(low.logs.density, high.logs.density),
            tilted: ceiling(low.logs.tilted, high.logs.tilted),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn two_far_modes_are_found_as_by_trying_every_point() {
        let log_density =
            |u: f64| (-0.5 * (u + 700.0).powi(2)).max(-50.0 - 0.5 * (u - 333.0).powi(2));
        // The lower mode is negligible, unless the tilt raises it.
        for (power, modes) in [(0.0, 1), (0.05, 2)] {
            let grid = Grid { step: 0.25, power, log_density, curvature_bound: |_, _| 1.0 };
            let all = || (-8000..=8000).rev().map(|index| 0.25 * f64::from(index));
            let tilted = |u: f64| log_density(u) + power * u;
            let tilted_peak = all().map(tilted).fold(f64::MIN, f64::max);
            let kept = all().filter(|&u| {
                log_density(u) >= -NEGLIGIBLE || tilted(u) >= tilted_peak - NEGLIGIBLE
            });
            let expected: Vec<_> = kept.map(|u| (u, log_density(u))).collect();
            assert_eq!(expected.chunk_by(|a, b| a.0 - b.0 < 1.0).count(), modes);
            assert_eq!(grid.search(-8000.0, 8000.0), Some((expected, 0.0)));
        }
    }

    #[test]
    fn the_search_gives_up_when_too_many_points_matter() {
        let flat =
            Grid { step: 1.0, power: 0.0, log_density: |_| 0.0, curvature_bound: |_, _| 1.0 };
        assert_eq!(flat.search(0.0, 1e9), None);
    }
}
