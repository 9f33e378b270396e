//! Arrow columns in, tables out, and the only code that knows how null is stored.

mod column;
mod domain;
pub mod table;

pub(crate) use column::match_values;
pub use column::{Chunk, Column, Validity, Values};
pub use domain::{Domain, Size};
