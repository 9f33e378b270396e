//! Several numbers that go through the same arithmetic side by side, which compiles to SIMD.

use std::array::from_fn;
use std::ops::{Add, AddAssign, Div, Mul, Sub};

/// How many lanes there are unless stated.
pub const LANES: usize = 8;

/// One number from each of `N` independent calculations.
#[derive(Debug, Clone, Copy)]
#[repr(align(32))]
pub struct Lanes<const N: usize = LANES>(pub [f64; N]);

impl<const N: usize> Lanes<N> {
    /// Zero in every lane.
    pub const ZERO: Self = Self([0.0; N]);
    /// One in every lane.
    pub const ONE: Self = Self([1.0; N]);

    /// `value` in every lane.
    #[inline(always)]
    pub fn splat(value: f64) -> Self {
        Self([value; N])
    }

    /// The lanes that `value` gives from their numbers.
    #[inline(always)]
    pub fn from_fn(mut value: impl FnMut(usize) -> f64) -> Self {
        let mut lanes = Self::ZERO;
        for lane in 0..N {
            lanes.0[lane] = value(lane);
        }
        lanes
    }

    /// Adds `scale` times `source`, rounding once.
    #[inline(always)]
    pub fn add_times(&mut self, scale: f64, source: &Self) {
        for lane in 0..N {
            self.0[lane] = scale.mul_add(source.0[lane], self.0[lane]);
        }
    }

    /// Adds the product of `a` and `b`, rounding once.
    #[inline(always)]
    pub fn add_product(&mut self, a: &Self, b: &Self) {
        for lane in 0..N {
            self.0[lane] = a.0[lane].mul_add(b.0[lane], self.0[lane]);
        }
    }

    /// The square root of each lane.
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(from_fn(|lane| self.0[lane].sqrt()))
    }

    /// The total of the lanes.
    pub fn sum(self) -> f64 {
        self.0.iter().sum()
    }

    /// The same total by repeated halving, which is faster. `N` must be a power of two.
    #[inline(always)]
    pub fn folded(self) -> f64 {
        // If the compiler sees the lanes added up, it does not vectorise the loop that fills them.
        let mut lanes = std::hint::black_box(self).0;
        let mut width = N / 2;
        while width > 0 {
            for lane in 0..width {
                lanes[lane] += lanes[lane + width];
            }
            width /= 2;
        }
        lanes[0]
    }

    /// The dot product of each lane's two vectors.
    #[inline(always)]
    pub fn dot(a: &[Self], b: &[Self]) -> Self {
        let mut sum = Self::ZERO;
        for (&a, &b) in a.iter().zip(b) {
            sum += a * b;
        }
        sum
    }

    /// The dot product of each lane's vector with one that all lanes share.
    #[inline(always)]
    pub fn dot_shared(own: &[Self], shared: &[f64]) -> Self {
        let mut sum = Self::ZERO;
        for (&own, &shared) in own.iter().zip(shared) {
            sum += own * Self::splat(shared);
        }
        sum
    }

    /// Adds `scale` times `source` to `target`.
    #[inline(always)]
    pub fn add_scaled(target: &mut [Self], scale: Self, source: &[Self]) {
        for (target, &source) in target.iter_mut().zip(source) {
            *target += scale * source;
        }
    }
}

macro_rules! lane_by_lane {
    ($($operator:ident :: $method:ident),*) => {$(
        impl<const N: usize> $operator for Lanes<N> {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for lane in 0..N {
                    self.0[lane] = self.0[lane].$method(other.0[lane]);
                }
                self
            }
        }
    )*};
}
lane_by_lane!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<const N: usize> AddAssign for Lanes<N> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Each lane's sum of logs. Values are multiplied, and a log is taken only when a product grows
/// very large or small.
pub struct LogSum<const N: usize = LANES> {
    logs: Lanes<N>,
    product: Lanes<N>,
}

impl<const N: usize> LogSum<N> {
    /// The sum of no logs.
    pub const EMPTY: Self = Self { logs: Lanes::ZERO, product: Lanes::ONE };

    /// Adds the logs of `values`, which must lie within 1e±200.
    #[inline(always)]
    pub fn add(&mut self, values: Lanes<N>) {
        self.product = self.product * values;
        let mut is_extreme = false;
        for product in self.product.0 {
            is_extreme |= product > 1e100;
            is_extreme |= product < 1e-100;
        }
        if is_extreme {
            *self = Self { logs: self.total(), product: Lanes::ONE };
        }
    }

    /// The sums so far.
    #[inline(never)]
    pub fn total(&self) -> Lanes<N> {
        self.logs + Lanes(self.product.0.map(f64::ln))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_do_not_mix() {
        let a = [Lanes([1.0, 2.0]), Lanes([3.0, 4.0])];
        let mut b = [Lanes([5.0, 6.0]), Lanes([7.0, 8.0])];
        assert_eq!(Lanes::dot(&a, &b).0, [26.0, 44.0]);
        assert_eq!(Lanes::dot_shared(&a, &[10.0, 1.0]).0, [13.0, 24.0]);
        Lanes::add_scaled(&mut b, Lanes([1.0, -1.0]), &a);
        assert_eq!([b[0].0, b[1].0], [[6.0, 4.0], [10.0, 4.0]]);
    }

    #[test]
    fn a_sum_of_logs_outlives_the_range_of_its_product() {
        let values = [1e190, 1e-190, 1.5];
        let mut sum = LogSum::EMPTY;
        for _ in 0..1000 {
            sum.add(Lanes(values));
        }
        for (found, value) in sum.total().0.into_iter().zip(values) {
            assert!((found / (1000.0 * value.ln()) - 1.0).abs() < 1e-12);
        }
    }
}
