//! Finds the root of an increasing function in a bounded number of steps.

/// After this many steps a search gives up.
pub const MAX_STEPS: usize = 200;

/// An interval known to hold a root. Either end may still be infinite.
pub struct Bracket {
    /// The root is at or above this.
    pub low: f64,
    /// The root is at or below this.
    pub high: f64,
}

impl Bracket {
    /// Moves one end to `at`, and returns `proposal` if it lies inside, or else a safe step.
    pub fn step(&mut self, at: f64, root_is_above: bool, proposal: f64) -> f64 {
        if root_is_above {
            self.low = at;
        } else {
            self.high = at;
        }
        if proposal > self.low && proposal < self.high {
            proposal
        } else if self.low.is_finite() && self.high.is_finite() {
            self.low.midpoint(self.high)
        } else {
            // With one end open, steps towards it double in size.
            let direction = if root_is_above { 1.0 } else { -1.0 };
            at + at.abs().max(1.0) * direction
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
        let proposal = if converging { x + step } else { f64::NAN };
        let next = bracket.step(x, value < 0.0, proposal);
        if next == x || bracket.high - bracket.low < 1e-6 * tolerance {
            return (!value.is_nan()).then_some(next);
        }
        last_move = (next - x).abs();
        x = next;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    const ANYWHERE: Bracket = Bracket { low: f64::NEG_INFINITY, high: f64::INFINITY };

    #[test]
    fn a_root_is_found_where_newtons_method_alone_diverges() {
        let arctangent = |x: f64| ((x - 3.0).atan(), 1.0 / (1.0 + (x - 3.0).powi(2)));
        for start in [-1e4, 0.0, 3.0, 50.0] {
            assert_close(increasing_root(arctangent, ANYWHERE, start, 1e-8).unwrap(), 3.0, 1e-14);
        }
    }

    #[test]
    fn a_jump_is_found_by_bisection() {
        let jump = |x: f64| ((x + 777.7).signum(), 0.0);
        assert_close(increasing_root(jump, ANYWHERE, 0.0, 1e-6).unwrap(), -777.7, 1e-11);
    }

    #[test]
    fn the_search_gives_up_when_its_steps_run_out() {
        let mut steps = 0;
        let never_zero = |_| {
            steps += 1;
            (-1.0, 0.0)
        };
        assert_eq!(increasing_root(never_zero, ANYWHERE, 0.0, 1e-8), None);
        assert_eq!(steps, MAX_STEPS);
        let undefined = |_| (f64::NAN, f64::NAN);
        assert_eq!(increasing_root(undefined, Bracket { low: 0.0, high: 1.0 }, 0.5, 1e-8), None);
    }
}
