//! The kernels that add rows to cross-products, and the choice among them.

pub mod scatter;
pub mod sparse;
pub mod tiles;

use crate::design::{Entry, Rows};

/// Usable rows, ready for a kernel. The response is the last entry.
pub struct Batch<'a> {
    pub entries: &'a [Entry<'a>],
    pub weights: Option<&'a [f64]>,
    pub ids: &'a [u32],
    pub is_one_group: bool,
    /// Whether the records' origins are set already. If not, each is its group's first row.
    pub has_origins: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kernel {
    Tiles,
    Unrolled,
    Sparse,
}

impl Kernel {
    pub fn choose(rows: &Rows, is_ungrouped: bool) -> Self {
        let layout = rows.design.layout;
        if is_ungrouped && rows.design.is_dense() {
            Self::Tiles
        } else if layout.intercept && layout.width() <= scatter::MAX_UNROLLED {
            Self::Unrolled
        } else {
            Self::Sparse
        }
    }

    /// A rough cost per row, in nanoseconds.
    pub fn cost(self, rows: &Rows) -> usize {
        let (m, entries) = (rows.design.layout.width(), rows.design.entries() + 1);
        match self {
            Self::Tiles => m / 2 + m * m / 60,
            Self::Unrolled => 2 + m * m / 8,
            Self::Sparse => entries + entries * entries / 3,
        }
    }
}
