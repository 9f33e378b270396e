//! Finds the root of an increasing function in a bounded number of steps.

/// After this many steps a search gives up.
pub const MAX_STEPS: usize = 200;

/// An interval known to hold a root. Either end may still be infinite.
pub struct Bracket {
    pub low: f64,
    pub high: f64,
}

impl Bracket {
    /// Moves one end to `at`, and returns `proposal` if it lies inside, or else a safe step.
    pub fn step(&mut self, at: f64, root_is_above: bool, proposal: f64) -> f64 {
        *(if root_is_above { &mut self.low } else { &mut self.high }) = at;
        if proposal > self.low && proposal < self.high {
            proposal
        } else if self.low.is_finite() && self.high.is_finite() {
            self.low.midpoint(self.high)
        } else {
            at + at.abs().max(1.0) * if root_is_above { 1.0 } else { -1.0 }
        }
    }
}

/// Newton's method inside a bracket, for an increasing function given as `(value, slope)`.
/// It stops once a Newton step is below `tolerance`, which leaves an error of about its square.
pub fn increasing_root(
    mut function: impl FnMut(f64) -> (f64, f64),
    mut bracket: Bracket,
    start: f64,
    tolerance: f64,
) -> Option<f64> {
    let mut x = start.max(bracket.low).min(bracket.high);
    let mut last_move = f64::INFINITY;
    for _ in 0..MAX_STEPS {
        let (value, slope) = function(x);
        let step = -value / slope;
        if value == 0.0 {
            return Some(x);
        }
        if step.abs() <= tolerance && slope.is_finite() && step.abs() < 0.1 * last_move {
            return Some(x + step);
        }
        // Bisect when Newton's method is not at least halving its steps.
        let converging = step.abs() <= 0.5 * last_move;
        let next = bracket.step(x, value < 0.0, if converging { x + step } else { f64::NAN });
        if next == x || bracket.high - bracket.low < 1e-6 * tolerance {
            return (!value.is_nan()).then_some(next);
        }
        (last_move, x) = ((next - x).abs(), next);
    }
    None
}
