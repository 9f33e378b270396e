//! Rows as a model sees them: terms, responses, offset and sizes, and which rows are usable.

mod block;
mod matrix;
mod new_rows;
mod rows;
mod usable;

pub(crate) use block::{Block, Entry, Place, Selection};
pub use matrix::{Design, Layout, Term};
pub use new_rows::NewRows;
pub(crate) use new_rows::{NewBlock, Row};
pub(crate) use rows::SizeBuffers;
pub use rows::{NamedColumn, Rows, Sizes};
pub use usable::Usable;
