//! The instruction set, chosen once at run time.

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

/// The same for every line of a large value.
#[inline(always)]
pub fn prefetch_whole<T>(values: &[T], index: usize) {
    let (start, size) = (values.as_ptr().wrapping_add(index).cast::<i8>(), size_of::<T>());
    for offset in (0..size).step_by(64) {
        prefetch_line(start.wrapping_add(offset));
    }
    // Any other size may straddle one more line.
    if !size.is_power_of_two() {
        prefetch_line(start.wrapping_add(size - 1));
    }
}

/// The rows that are worked on together, and so how far ahead a column is fetched.
pub const BLOCK_ROWS: usize = 512;

/// Asks for the value a block after `values[index]`. The processor does not look that far by itself.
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

/// Updates each of `out` from its value, in a column whose next block is fetched meanwhile.
#[inline(always)]
pub fn stream<T: Copy, U: Copy>(values: &[T], out: &mut [U], update: impl Fn(T, U) -> U) {
    const STEP: usize = 32;
    // Narrow values are few lines to a block, and come in time unasked.
    let fetched = if size_of::<T>() < 4 { 0 } else { values.len().min(out.len()) / STEP * STEP };
    let ((values, last_values), (out, last_out)) =
        (values.split_at(fetched), out.split_at_mut(fetched));
    for (values, out) in values.as_chunks::<STEP>().0.iter().zip(out.as_chunks_mut::<STEP>().0) {
        (0..STEP).step_by(64 / size_of::<T>()).for_each(|line| prefetch_next_block(values, line));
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
