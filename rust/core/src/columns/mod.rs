//! Arrow columns in, tables out, and the only code that knows how null is stored.

mod ahead;
mod column;
mod domain;
mod nullable;
mod sink;
mod table;

pub(crate) use ahead::Ahead;
pub(crate) use column::match_values;
pub use column::{Chunk, Column, Validity, Values};
pub use domain::{CheckedColumn, Domain, Size};
pub use nullable::{Missing, Nullable};
pub use sink::Sink;
pub use table::{Arrow, OutputColumn, Table};
