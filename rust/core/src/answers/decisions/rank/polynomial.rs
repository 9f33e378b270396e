//! Polynomials of degree seven on -1 to 1.

use std::array::from_fn;
use std::f64::consts::PI;
use std::ops::AddAssign;
use std::sync::LazyLock;

use crate::dist::degree_seven;
use crate::numeric::add_scaled;

/// The number of coefficients.
pub const ORDER: usize = 8;

/// Chebyshev's points, from -1 to 1.
pub static NODES: LazyLock<[f64; ORDER]> =
    LazyLock::new(|| from_fn(|node| -(PI * node as f64 / (ORDER - 1) as f64).cos()));

/// For each node, the polynomial that is one there and zero at the others.
static LAGRANGE: LazyLock<[[f64; ORDER]; ORDER]> = LazyLock::new(|| {
    from_fn(|own| {
        let mut product: [f64; ORDER] = from_fn(|power| f64::from(power == 0));
        for other in (0..ORDER).filter(|&other| other != own) {
            let raised = |power: usize| power.checked_sub(1).map_or(0.0, |lower| product[lower]);
            let gap = NODES[own] - NODES[other];
            product = from_fn(|power| (raised(power) - NODES[other] * product[power]) / gap);
        }
        product
    })
});

/// Where an interval lies within -1 to 1: its own t is `centre + radius * t` there.
#[derive(Clone, Copy)]
pub struct Window {
    pub centre: f64,
    pub radius: f64,
}

/// The coefficients, from the constant up.
#[derive(Clone, Copy, Default)]
pub struct Polynomial(pub [f64; ORDER]);

impl Polynomial {
    /// The one with these `values` at the [`NODES`].
    #[inline(always)]
    pub fn through(values: &[f64; ORDER]) -> Self {
        let mut coefficients = [0.0; ORDER];
        for (basis, value) in LAGRANGE.iter().zip(values) {
            add_scaled(&mut coefficients, *value, basis);
        }
        Self(coefficients)
    }

    /// The size of its last two Chebyshev terms, which is well above its error as an interpolant.
    #[inline(always)]
    pub fn roughness(&self) -> f64 {
        self.0[6].abs() / 32.0 + self.0[7].abs() / 64.0
    }

    #[inline(always)]
    pub fn at(&self, t: f64) -> f64 {
        degree_seven(self.0, t)
    }

    #[inline(always)]
    pub fn derivative(&self) -> Self {
        Self(from_fn(|power| self.0.get(power + 1).map_or(0.0, |own| own * (power + 1) as f64)))
    }

    /// The same function in the coordinate of a `window`.
    pub fn within(mut self, window: Window) -> Self {
        for first in 0..ORDER - 1 {
            for power in (first..ORDER - 1).rev() {
                self.0[power] += window.centre * self.0[power + 1];
            }
        }
        Self(scaled(self.0, window.radius))
    }
}

impl AddAssign for Polynomial {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        add_scaled(&mut self.0, 1.0, &other.0);
    }
}

/// Each entry times that power of `factor`.
fn scaled(mut entries: [f64; ORDER], factor: f64) -> [f64; ORDER] {
    let mut power = 1.0;
    for entry in &mut entries {
        *entry *= power;
        power *= factor;
    }
    entries
}

/// The integral of each power of t under some measure on -1 to 1.
#[derive(Clone, Copy, Default)]
pub struct Moments([f64; ORDER]);

impl Moments {
    /// Those of the measure that has `above` beyond each point.
    pub fn of_tail(above: &Polynomial) -> Self {
        let slope = above.derivative().0;
        Self(from_fn(|power| {
            // Odd powers integrate to zero.
            let terms = (power % 2..ORDER).step_by(2);
            terms.map(|other| slope[other] * (-2.0 / (power + other + 1) as f64)).sum()
        }))
    }

    /// Those of a measure on a `window`, in the coordinate around it.
    pub fn seen_from_outside(self, window: Window) -> Self {
        let mut moments = scaled(self.0, window.radius);
        for first in (0..ORDER - 1).rev() {
            for power in first..ORDER - 1 {
                moments[power + 1] += window.centre * moments[power];
            }
        }
        Self(moments)
    }

    /// The whole measure.
    pub fn mass(&self) -> f64 {
        self.0[0]
    }

    #[inline(always)]
    pub fn integral(&self, polynomial: &Polynomial) -> f64 {
        self.0.iter().zip(polynomial.0).map(|(moment, coefficient)| moment * coefficient).sum()
    }
}

impl AddAssign for Moments {
    fn add_assign(&mut self, other: Self) {
        add_scaled(&mut self.0, 1.0, &other.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    #[test]
    fn interpolation_windows_and_moments_are_exact() {
        let function = |t: f64| 2.0 - t + 3.0 * t.powi(4) - 0.5 * t.powi(7);
        let polynomial = Polynomial::through(&NODES.map(function));
        let window = Window { centre: 0.375, radius: 0.125 };
        assert_close(polynomial.at(0.3), function(0.3), 1e-13);
        assert_close(polynomial.within(window).at(-0.4), function(0.325), 1e-13);

        // A unit of mass, spread evenly from 0.25 to 0.5.
        let even = Moments::of_tail(&Polynomial::through(&NODES.map(|t| 0.5 - 0.5 * t)));
        let primitive = |t: f64| 2.0 * t - 0.5 * t * t + 0.6 * t.powi(5) - t.powi(8) / 16.0;
        let mean = even.seen_from_outside(window).integral(&polynomial);
        assert_close(mean, 4.0 * (primitive(0.5) - primitive(0.25)), 1e-12);
    }
}
