//! Which rows of a block are used, and the group that each goes to.

use crate::runtime::simd::BLOCK_ROWS;

/// This many rows of one group are worth a block of their own, which is summed with SIMD.
pub const LONG_RUN: usize = 96;

/// The rows of a block that a task is to use, and the group of each.
#[derive(Clone)]
pub struct Routes {
    /// The number of rows to use.
    pub count: usize,
    /// The rows' positions in the block; unset while `count` is the whole block.
    pub positions: [u16; BLOCK_ROWS],
    /// The group of each row to use.
    pub ids: [u32; BLOCK_ROWS],
    /// Whether the whole block, before any row is dropped, belongs to one group.
    pub is_one_group: bool,
}

impl Default for Routes {
    fn default() -> Self {
        Self { count: 0, positions: [0; BLOCK_ROWS], ids: [0; BLOCK_ROWS], is_one_group: false }
    }
}

impl Routes {
    /// Drops and renumbers rows of a block that had `rows` rows at first. `relabel(position, id)`
    /// gives whether to keep a row, and its new id: a pair, so that the loop has no branch.
    #[inline(always)]
    pub fn retain(&mut self, rows: usize, mut relabel: impl FnMut(usize, u32) -> (bool, u32)) {
        let is_whole = self.count == rows;
        let mut kept = 0;
        for row in 0..self.count {
            let position = if is_whole { row as u16 } else { self.positions[row] };
            let (keep, id) = relabel(position as usize, self.ids[row]);
            self.positions[kept] = position;
            self.ids[kept] = id;
            kept += usize::from(keep);
        }
        self.count = kept;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn rows_keep_their_positions_through_two_filters() {
        let mut routes = Routes { count: 10, ..Routes::default() };
        routes.retain(10, |position, _| (position % 2 == 1, 10 * position as u32));
        routes.retain(10, |position, id| (position > 4, id + 1));
        assert_eq!(routes.positions[..routes.count], [5, 7, 9]);
        assert_eq!(routes.ids[..routes.count], [51, 71, 91]);
    }
}
