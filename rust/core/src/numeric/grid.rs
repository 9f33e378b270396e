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
    pub step: f64,
    /// A point is also kept if it matters to the density times exp(`power` u).
    pub power: f64,
    pub log_density: F,
    /// A bound on minus the second derivative of the log density between two points.
    pub curvature_bound: C,
}

#[derive(Clone, Copy)]
struct Point {
    /// Which multiple of the step it is.
    index: f64,
    /// The log density, and the same plus `power` u.
    logs: [f64; 2],
}

impl<F: Fn(f64) -> f64, C: Fn(f64, f64) -> f64> Grid<F, C> {
    /// Among the multiples `bottom` to `top`: each u that matters with its log density, in
    /// descending order, and the greatest log density. `None` if the search takes too long.
    pub fn search(&self, bottom: f64, top: f64) -> Option<(Vec<(f64, f64)>, f64)> {
        let mut points = vec![self.point(top), self.point(bottom)];
        let mut peaks = [0, 1].map(|which| points[0].logs[which].max(points[1].logs[which]));
        let matters = |logs: [f64; 2], peaks: [f64; 2]| {
            logs[0] >= peaks[0] - NEGLIGIBLE || logs[1] >= peaks[1] - NEGLIGIBLE
        };
        // All the stretches are halved in each round, so that the peaks are soon nearly known.
        let (mut stretches, mut halves) = (vec![(points[0], points[1])], Vec::new());
        while !stretches.is_empty() {
            for (high, low) in stretches.drain(..) {
                if high.index - low.index < 2.0 || !matters(self.ceilings(low, high), peaks) {
                    continue;
                }
                let middle = self.point(low.index.midpoint(high.index).floor());
                peaks = [0, 1].map(|which| peaks[which].max(middle.logs[which]));
                points.push(middle);
                halves.extend([(high, middle), (middle, low)]);
            }
            if points.len() > MAX_POINTS {
                return None;
            }
            std::mem::swap(&mut stretches, &mut halves);
        }
        points.retain(|point| matters(point.logs, peaks));
        points.sort_unstable_by(|a, b| b.index.total_cmp(&a.index));
        let found = points.iter().map(|point| (point.index * self.step, point.logs[0]));
        Some((found.collect(), peaks[0]))
    }

    fn point(&self, index: f64) -> Point {
        let u = index * self.step;
        let log = (self.log_density)(u);
        Point { index, logs: [log, log + self.power * u] }
    }

    /// The most that each of [`Point::logs`] can be between two points.
    fn ceilings(&self, low: Point, high: Point) -> [f64; 2] {
        let (start, end) = (low.index * self.step, high.index * self.step);
        let bulge = (self.curvature_bound)(start, end) * (end - start).powi(2) / 8.0;
        [0, 1].map(|which| {
            // The top of the parabola of that curvature through both points.
            let (a, b) = (low.logs[which], high.logs[which]);
            let slack = (1.0 - (a - b).abs() / (4.0 * bulge)).max(0.0);
            a.max(b) + bulge * slack * slack
        })
    }
}
