//! Dense algebra, roots, quadrature and optimisers, on borrowed slices.

pub mod digamma;
pub mod elementary;
pub mod grid;
pub mod hermite;
pub mod lanes;
pub mod minimise;
pub mod quadrature;
pub mod rank;
mod real;
pub mod roots;
pub mod sobol;
pub mod square;
pub mod svd;
pub mod triangle;
mod upper;
mod vectors;

pub use real::{DoubleDouble, Real};
pub use upper::Upper;
pub use vectors::{SAFE_SQUARES, add_scaled, dot, length, squares, sum_in_lanes};
