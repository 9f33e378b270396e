//! Single-precision lanes, one for each group of a pack.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

use crate::numeric::lanes::{LANES, Lanes};

/// One `f32` from each group.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct Floats(pub [f32; LANES]);

impl Floats {
    pub const ZERO: Self = Self([0.0; LANES]);
    pub const ONE: Self = Self([1.0; LANES]);

    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    fn from_fn(value: impl Fn(usize) -> f32) -> Self {
        let mut lanes = Self::ZERO;
        for lane in 0..LANES {
            lanes.0[lane] = value(lane);
        }
        lanes
    }

    #[inline(always)]
    pub fn narrowed(values: Lanes) -> Self {
        Self::from_fn(
            #[inline(always)]
            |lane| values.0[lane] as f32,
        )
    }

    #[inline(always)]
    pub fn widened(self) -> Lanes {
        Lanes::from_fn(
            #[inline(always)]
            |lane| self.0[lane].into(),
        )
    }

    /// This times `factor`, plus `addend`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self::from_fn(
            #[inline(always)]
            |lane| self.0[lane].mul_add(factor.0[lane], addend.0[lane]),
        )
    }

    /// This where `test` is above `least`, and else zero. NaN is above nothing.
    #[inline(always)]
    pub fn if_above(self, test: Self, least: f32) -> Self {
        Self::from_fn(
            #[inline(always)]
            |lane| std::hint::select_unpredictable(test.0[lane] > least, self.0[lane], 0.0),
        )
    }

    /// eˣ to 6·10⁻⁵, for x up to 80. It is zero for x far below.
    #[inline(always)]
    pub fn exp_or_zero(self) -> Self {
        self.exp::<5>().if_above(self, -80.0)
    }

    /// eˣ for x within ±80, by Taylor's series with so many `TERMS`: good to 6·10⁻⁵ with 5, and to
    /// 3·10⁻⁶ with 6.
    #[inline(always)]
    pub fn exp<const TERMS: usize>(self) -> Self {
        const SERIES: [f32; 6] = [1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0];
        /// Adding this rounds a small number to a whole one, which is then in the low bits.
        const ROUNDER: f32 = (3 << 22) as f32;
        let shifted = self.mul_add(Self::splat(std::f32::consts::LOG2_E), Self::splat(ROUNDER));
        let rest =
            (shifted - Self::splat(ROUNDER)).mul_add(Self::splat(-std::f32::consts::LN_2), self);
        let mut sum = Self::splat(SERIES[TERMS - 1]);
        for power in (0..TERMS - 1).rev() {
            sum = sum.mul_add(rest, Self::splat(SERIES[power]));
        }
        Self::from_fn(
            #[inline(always)]
            |lane| {
                f32::from_bits(sum.0[lane].to_bits().wrapping_add(shifted.0[lane].to_bits() << 23))
            },
        )
    }
}

macro_rules! lane_by_lane {
    ($($operator:ident :: $method:ident),*) => {$(
        impl $operator for Floats {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::from_fn(#[inline(always)] |lane| self.0[lane].$method(other.0[lane]))
            }
        }
    )*};
}
lane_by_lane!(Add::add, Sub::sub, Mul::mul, Div::div);

impl AddAssign for Floats {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}
