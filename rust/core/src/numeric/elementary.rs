//! Exponentials, logs and Normal tails with no branch or call, so that loops over them use SIMD.
//!
//! Each is good to about 10⁻¹⁵, and rounds alike on every processor. The polynomials are Chebyshev
//! fits. Call them inside [`dispatch`](crate::runtime::simd::dispatch), or they are slow.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

/// ln √(2π).
pub const LN_ROOT_TAU: f64 = 0.918_938_533_204_672_8;

/// Adding this rounds a small number to a whole one, which is then in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// `a` if `condition` holds, and else `b`. Both are computed, so it needs no branch.
#[inline(always)]
pub fn select(condition: bool, a: f64, b: f64) -> f64 {
    std::hint::select_unpredictable(condition, a, b)
}

/// The polynomial with these `coefficients`, from the constant upwards.
#[inline(always)]
pub fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let mut sum = coefficients[N - 1];
    for power in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[power]);
    }
    sum
}

/// (eˣ - 1 - x) / x², for x within ±0.35.
#[inline(always)]
pub fn exp_remainder(x: f64) -> f64 {
    polynomial(
        x,
        [
            0.5,
            0.166_666_666_666_482_92,
            0.041_666_666_666_651_36,
            0.008_333_333_353_726_484,
            0.001_388_888_890_587_911_6,
            0.000_198_412_087_383_569_9,
            2.480_153_639_353_969_4e-5,
            2.762_511_234_813_209_3e-6,
            2.761_380_417_063_004e-7,
        ],
    )
}

/// eˣ, with x kept within ±700 so that the result is neither zero nor infinite.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    /// What `LN_2` lacks of ln 2.
    const LN_2_LOW: f64 = 2.319_046_813_846_299_6e-17;
    let x = select(x < -700.0, -700.0, x);
    let x = select(x > 700.0, 700.0, x);
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let power = shifted - ROUNDER;
    let rest = power.mul_add(-LN_2_LOW, power.mul_add(-LN_2, x));
    let near_one = exp_remainder(rest).mul_add(rest, 1.0).mul_add(rest, 1.0);
    f64::from_bits(near_one.to_bits().wrapping_add(shifted.to_bits() << 52))
}

/// exp(-|x|), to only 3·10⁻⁹.
#[inline(always)]
pub fn rough_decay(x: f64) -> f64 {
    let series = [
        1.000_000_000_592,
        1.000_000_036_142,
        0.499_999_914_892,
        0.166_664_207_579,
        0.041_668_358_547,
        0.008_374_777_795,
        0.001_382_941_155,
    ];
    let x = select(x.abs() > 700.0, 700.0, x.abs());
    let shifted = x.mul_add(-LOG2_E, ROUNDER);
    let near_one = polynomial((shifted - ROUNDER).mul_add(-LN_2, -x), series);
    f64::from_bits(near_one.to_bits().wrapping_add(shifted.to_bits() << 52))
}

/// ln((1 + s) / (1 - s)), for s within ±0.172.
#[inline(always)]
fn twice_atanh(s: f64) -> f64 {
    let series = [
        1.0,
        0.333_333_333_333_310_4,
        0.200_000_000_056_059_1,
        0.142_857_120_683_181_35,
        0.111_114_312_318_995_32,
        0.090_700_928_864_790_63,
        0.083_109_692_359_022_56,
    ];
    (s + s) * polynomial(s * s, series)
}

/// ln x, for x that is positive, finite and not subnormal.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    const ONE: u64 = 1f64.to_bits();
    // The biased power of two that leaves a factor between √½ and √2.
    let biased = x.to_bits().wrapping_add(ONE - (0.5 * SQRT_2).to_bits()) >> 52;
    let factor = f64::from_bits(x.to_bits().wrapping_sub(biased << 52).wrapping_add(ONE));
    let power = f64::from_bits(ROUNDER.to_bits() | biased) - (ROUNDER + 1023.0);
    power.mul_add(LN_2, twice_atanh((factor - 1.0) / (factor + 1.0)))
}

/// ln(1 + x), for x from 0 to 1.
#[inline(always)]
pub fn ln_1p(x: f64) -> f64 {
    let is_halved = x > SQRT_2 - 1.0;
    let ratio = (x - select(is_halved, 1.0, 0.0)) / (x + select(is_halved, 3.0, 2.0));
    twice_atanh(ratio) + select(is_halved, LN_2, 0.0)
}

/// x, or zero if that is greater.
#[inline(always)]
pub fn positive_part(x: f64) -> f64 {
    select(x < 0.0, 0.0, x)
}

/// ln(1 + eˣ).
#[inline(always)]
pub fn softplus(x: f64) -> f64 {
    positive_part(x) + ln_1p(exp(-x.abs()))
}

/// The standard Normal's probability above `x`, times exp(x² / 2), for x of zero or more.
#[inline(always)]
pub fn scaled_normal_tail(x: f64) -> f64 {
    let series = [
        0.153_838_609_950_010_56,
        0.133_076_500_578_011_6,
        0.099_061_123_194_404_8,
        0.062_706_631_334_210_26,
        0.033_004_073_220_506_65,
        0.013_823_727_742_947_014,
        0.004_159_013_535_032_231,
        0.000_598_675_331_950_983,
        -0.000_159_575_031_344_854_87,
        -0.000_108_979_662_522_286_98,
        -1.187_077_040_899_933_1e-5,
        9.951_964_007_201_825e-6,
        3.326_050_691_356_560_4e-6,
        -7.946_915_613_000_88e-7,
        -5.390_097_264_937_152e-7,
        6.495_752_140_246_31e-8,
        7.336_742_898_900_913e-8,
        -6.094_224_599_338_587_5e-9,
        -6.466_452_704_793_566_4e-9,
        4.995_166_373_967_269e-10,
    ];
    let t = 5.0 / (5.0 + x);
    t * polynomial(t.mul_add(2.0, -1.0), series)
}

/// The standard Normal's quantile, to about 10⁻¹⁰.
#[inline(always)]
pub fn normal_deviate(probability: f64) -> f64 {
    let is_low = probability < 0.5;
    let tail = select(is_low, probability, 1.0 - probability);
    // Abramowitz and Stegun 26.2.23, and then one step of Halley's method.
    let t = (-2.0 * ln(tail)).sqrt();
    let rough = t - polynomial(t, [2.515_517, 0.802_853, 0.010_328])
        / polynomial(t, [1.0, 1.432_788, 0.189_269, 0.001_308]);
    let step = (scaled_normal_tail(rough) - tail * exp(0.5 * rough * rough)) * exp(LN_ROOT_TAU);
    let deviate = rough + step / (1.0 - 0.5 * rough * step);
    select(is_low, -deviate, deviate)
}

/// ln Γ(x) less Stirling's (x - ½) ln x - x + ln √(2π), to 10⁻¹⁴ for x of 10 or more.
#[inline(always)]
pub fn stirling_series(x: f64) -> f64 {
    let series = [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0];
    let inverse = 1.0 / x;
    inverse * polynomial(inverse * inverse, series)
}

/// The same for any positive x.
#[inline(always)]
pub fn stirling_remainder(x: f64) -> f64 {
    // Γ(x + 10) = x (x + 1) ... (x + 9) Γ(x).
    let is_small = x < 10.0;
    let small = select(is_small, x, 1.0);
    let mut product = 1.0;
    for step in 1..10 {
        product *= small + f64::from(step);
    }
    let shift = (small + 9.5) * ln(small + 10.0) - (small + 0.5) * ln(small) - ln(product) - 10.0;
    stirling_series(select(is_small, x + 10.0, x)) + select(is_small, shift, 0.0)
}

#[cfg(test)]
mod tests {
    use cdflib::special::{cumnor, dinvnr, gamma_log};

    use super::*;

    fn assert_follows(
        ours: fn(f64) -> f64,
        exact: fn(f64) -> f64,
        [low, high]: [f64; 2],
        most: f64,
    ) {
        for step in 0..=2000 {
            let x = low + (high - low) * f64::from(step) / 2000.0;
            assert!((ours(x) - exact(x)).abs() <= most * exact(x).abs(), "at {x}: {}", ours(x));
        }
    }

    #[test]
    fn exponentials_and_logs_match_the_standard_library() {
        assert_follows(exp, f64::exp, [-700.0, 700.0], 4e-15);
        assert_follows(|x| ln(x.exp()), |x| x.exp().ln(), [-700.0, 700.0], 2e-15);
        assert_follows(rough_decay, |x| (-x.abs()).exp(), [-600.0, 600.0], 3e-9);
        assert_follows(ln, f64::ln, [0.3, 3.0], 2e-15);
        assert_follows(ln_1p, f64::ln_1p, [0.0, 1.0], 2e-15);
        assert_follows(softplus, |x| x.exp().ln_1p(), [-600.0, 600.0], 4e-15);
        assert!(exp(f64::NEG_INFINITY) > 0.0 && exp(f64::INFINITY).is_finite());
    }

    #[test]
    fn special_functions_match_cdflib() {
        assert_follows(
            scaled_normal_tail,
            |x| cumnor(x).1 * (0.5 * x * x).exp(),
            [0.0, 30.0],
            1e-12,
        );
        assert_follows(
            |p| normal_deviate(p) + 9.0,
            |p| dinvnr(p, 1.0 - p) + 9.0,
            [1e-8, 0.9999],
            1e-9,
        );
        let stirling = |x: f64| gamma_log(x) - (x - 0.5) * x.ln() + x - LN_ROOT_TAU;
        assert_follows(stirling_remainder, stirling, [1e-6, 30.0], 1e-10);
    }
}
