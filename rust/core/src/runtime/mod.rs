//! Threads, SIMD, cancellation, checked memory and random streams.

pub mod cancel;
pub mod memory;
pub mod parallel;
pub mod random;
pub mod simd;
