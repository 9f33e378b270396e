//! The one definition of when two keys are equal, and of their order.
//!
//! A key is a row of one or more columns. Null equals null and comes first, all NaNs are one value
//! after infinity, -0 is 0, and text is compared byte by byte.
//!
//! Keys that fit in 128 bits are packed into an integer, their `Word`, which is equal and ordered
//! exactly as they are. For any other key the word is only a hash, and the `KeyTable` compares
//! the values themselves.

mod buckets;
mod column;
mod find;
mod merge;
mod order;
mod routes;
mod rows;
mod runs;
mod sample;
mod shard;
mod shortcuts;
mod stream_id;
mod table;
mod text;
mod values;
mod word;

pub(crate) use find::{Numberer, count};
pub use find::{Numbering, find, number, rank};
pub use merge::Member;
pub(crate) use merge::{Merged, merge};
pub use order::distinct;
pub(crate) use routes::{LONG_RUN, Routes};
pub(crate) use rows::Keys;
pub(crate) use runs::ascending_runs;
pub(crate) use sample::{KeySample, MIN_SAMPLED_ROWS};
pub use stream_id::stream_ids;
pub(crate) use table::KeyTable;
pub(crate) use word::{Word, with_word};

/// The id of a key that has not been found.
const UNKNOWN: u32 = u32::MAX;
