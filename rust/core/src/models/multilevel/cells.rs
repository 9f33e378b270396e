//! Sums over the rows that share a level of each of some keys.

use std::borrow::Cow;

use crate::Result;
use crate::columns::{Column, Values};
use crate::keys;
use crate::numeric::add_scaled;
use crate::runtime::memory;

/// A table with a row of sums for each *cell*: a combination of levels that the data hold.
#[derive(Debug, Clone)]
pub struct Cells {
    /// For each of the table's keys, the level of every cell.
    pub levels: Vec<Vec<u32>>,
    /// Row-major.
    pub sums: Vec<f64>,
}

/// The levels of one key in some rows.
#[derive(Clone, Copy)]
pub struct KeyLevels<'a> {
    /// The level of each row.
    pub ids: &'a [u32],
    /// How many levels there are. Each is in some row.
    pub count: usize,
}

impl Cells {
    /// A table of zeros, `width` wide, for the rows with these `keys`; and the cell of each row.
    pub(super) fn for_rows<'a>(
        keys: &[KeyLevels<'a>],
        width: usize,
    ) -> Result<(Self, Cow<'a, [u32]>)> {
        let finest = keys.iter().max_by_key(|key| key.count).expect("a table has a key");
        let nested: Option<Vec<_>> = keys.iter().map(|key| level_of_each(finest, key)).collect();
        let (levels, cells) = match nested {
            Some(levels) => (levels, Cow::Borrowed(finest.ids)),
            None => {
                let columns: Vec<_> =
                    keys.iter().map(|key| Column::from(Values::U32(key.ids))).collect();
                let keys::Numbering { ids, first_rows } = keys::number(&columns)?;
                let of_key =
                    |key: &KeyLevels| first_rows.iter().map(|&row| key.ids[row as usize]).collect();
                (keys.iter().map(of_key).collect(), Cow::Owned(ids))
            }
        };
        let count = levels[0].len();
        memory::require(count, 4 * width, || format!("{count} levels with {width} sums each"))?;
        Ok((Self { levels, sums: vec![0.0; count * width] }, cells))
    }

    /// The sum of tables whose keys have the same `counts` of levels, numbered alike.
    pub(super) fn added(parts: &[Self], counts: &[usize], width: usize) -> Result<Self> {
        let stack = |key: usize| parts.iter().flat_map(|part| &part.levels[key]).copied().collect();
        let stacked: Vec<Vec<u32>> = (0..counts.len()).map(stack).collect();
        let keys: Vec<_> =
            stacked.iter().zip(counts).map(|(ids, &count)| KeyLevels { ids, count }).collect();
        let (mut total, cells) = Self::for_rows(&keys, width)?;
        let rows = parts.iter().flat_map(|part| part.sums.chunks_exact(width));
        for (row, &cell) in rows.zip(cells.iter()) {
            add_scaled(&mut total.sums[cell as usize * width..][..width], 1.0, row);
        }
        Ok(total)
    }

    /// The number of cells.
    pub fn count(&self) -> usize {
        self.levels[0].len()
    }
}

/// The level of `outer` that holds each level of `inner`, if `inner` is nested in it.
pub(super) fn level_of_each(inner: &KeyLevels, outer: &KeyLevels) -> Option<Vec<u32>> {
    if std::ptr::eq(inner.ids, outer.ids) {
        return Some((0..inner.count as u32).collect());
    }
    const NONE_YET: u32 = u32::MAX;
    let mut holders = vec![NONE_YET; inner.count];
    for (&level, &holder) in inner.ids.iter().zip(outer.ids) {
        let known = std::mem::replace(&mut holders[level as usize], holder);
        if known != holder && known != NONE_YET {
            return None;
        }
    }
    Some(holders)
}
