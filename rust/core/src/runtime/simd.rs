//! The instruction set, chosen once at run time, and small loops that vectorise or prefetch.

use std::sync::OnceLock;

use pulp::Arch;

/// The widest instructions this processor has; `POLARS_BAYES_SIMD=off` or `avx2` narrows them.
pub fn arch() -> Arch {
    static ARCH: OnceLock<Arch> = OnceLock::new();
    *ARCH.get_or_init(|| match std::env::var("POLARS_BAYES_SIMD").as_deref() {
        Ok("off") => Arch::Scalar,
        #[cfg(target_arch = "x86_64")]
        Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
        _ => Arch::new(),
    })
}

/// The name of [`arch`], as `POLARS_BAYES_SIMD` spells it.
pub fn name() -> &'static str {
    match arch() {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(_) => "avx512",
        #[cfg(target_arch = "x86_64")]
        Arch::V3(_) => "avx2",
        Arch::Scalar => "off",
        _ => "neon",
    }
}

/// Runs `work`, which must be `#[inline(always)]`, compiled for the chosen instructions.
///
/// The `FnOnce` bound matters: any other closure is called through a shim that is not inlined, and
/// so is compiled for the baseline.
#[inline(always)]
pub fn dispatch<R>(work: impl FnOnce() -> R) -> R {
    arch().dispatch(work)
}

/// A bit for each of up to 64 `values`, set where `test` holds; the first is the least significant.
#[inline(always)]
pub fn mask<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> u64 {
    let mut bits = 0;
    for (index, &value) in values.iter().enumerate() {
        bits |= u64::from(test(value)) << (index % 64);
    }
    bits
}

const CACHE_LINE_BYTES: usize = 64;

/// Tables larger than this miss the cache often enough to be worth prefetching.
pub const CACHE_BYTES: usize = 1 << 19;

/// How many rows ahead of a short loop its table entries are fetched. Asking for a whole block's
/// at once is slower.
pub const LOOKAHEAD: usize = 40;

/// Asks for the cache line of `values[index]`, which may be out of bounds.
#[inline(always)]
pub fn prefetch<T>(values: &[T], index: usize) {
    prefetch_line(values.as_ptr().wrapping_add(index).cast());
}

/// Asks for every cache line of `values[index]`, which may be out of bounds.
#[inline(always)]
pub fn prefetch_whole<T>(values: &[T], index: usize) {
    let start = values.as_ptr().wrapping_add(index).cast::<i8>();
    let size = size_of::<T>();
    for offset in (0..size).step_by(CACHE_LINE_BYTES) {
        prefetch_line(start.wrapping_add(offset));
    }
    // A value whose size is not a power of two may straddle one more line.
    if !size.is_power_of_two() {
        prefetch_line(start.wrapping_add(size - 1));
    }
}

/// The rows that are worked on together, and so how far ahead a column is fetched.
pub const BLOCK_ROWS: usize = 512;

/// Asks for the value a block after `values[index]`. The processor does not look that far.
#[inline(always)]
pub fn prefetch_next_block<T>(values: &[T], index: usize) {
    prefetch(values, index + BLOCK_ROWS);
}

/// Writes `convert` of each of `values` to `out`.
#[inline(always)]
pub fn convert<T: Copy, U>(values: &[T], out: &mut [U], convert: impl Fn(T) -> U) {
    for (slot, &value) in out.iter_mut().zip(values) {
        *slot = convert(value);
    }
}

/// Replaces each of `out` by `update(value, old)`, and meanwhile prefetches the next block of the
/// column that `values` is part of.
#[inline(always)]
pub fn update_prefetching<T: Copy, U: Copy>(
    values: &[T],
    out: &mut [U],
    update: impl Fn(T, U) -> U,
) {
    const STEP: usize = 32;
    // A block of narrow values is only a few cache lines, which the processor fetches by itself.
    let fetched = if size_of::<T>() < 4 { 0 } else { values.len().min(out.len()) / STEP * STEP };
    let (values, last_values) = values.split_at(fetched);
    let (out, last_out) = out.split_at_mut(fetched);
    for (values, out) in values.as_chunks::<STEP>().0.iter().zip(out.as_chunks_mut::<STEP>().0) {
        (0..STEP)
            .step_by(CACHE_LINE_BYTES / size_of::<T>())
            .for_each(|row| prefetch_next_block(values, row));
        let values = *values;
        for row in 0..STEP {
            out[row] = update(values[row], out[row]);
        }
    }
    for (&value, out) in last_values.iter().zip(last_out) {
        *out = update(value, *out);
    }
}

#[inline(always)]
fn prefetch_line(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Evaluates `$body` with `$size` bound to a constant when it is small, so that its loops unroll.
macro_rules! unrolled {
    ($size:ident in [$($small:literal)*] => $body:expr) => {
        match $size {
            $($small => { let $size = $small; $body })*
            _ => $body,
        }
    };
}
pub(crate) use unrolled;

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn a_mask_has_a_bit_for_each_value() {
        let values: Vec<u32> = (0..64).collect();
        assert_eq!(mask(&values, |value| value % 2 == 1), 0xAAAA_AAAA_AAAA_AAAA);
        assert_eq!(mask(&values[..5], |value| value != 1), 0b11101);
    }

    #[test]
    fn streaming_and_converting_match_a_plain_loop() {
        for count in [0, 1, 31, 32, 33, 200] {
            let narrow: Vec<u8> = (0..count).collect();
            let mut wide = vec![0; narrow.len()];
            convert(&narrow, &mut wide, u64::from);
            let mut out = vec![7; narrow.len() + 1];
            dispatch(|| update_prefetching(&wide, &mut out, |value, old| old + value));
            dispatch(|| update_prefetching(&narrow, &mut out, |value, old| old * u64::from(value)));
            let expected = (0..u64::from(count)).map(|value| (7 + value) * value);
            assert_eq!(out, expected.chain([7]).collect::<Vec<_>>());
        }
    }

    #[test]
    fn unrolling_keeps_the_size() {
        for size in 0..5 {
            assert_eq!(unrolled!(size in [2 3] => 10 * size), 10 * size);
        }
    }
}
