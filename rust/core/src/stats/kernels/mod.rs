//! The kernels that add rows to cross-products, and the choice among them.

pub mod scatter;
pub mod sparse;
pub mod tiles;

use crate::design::{Entry, Rows};

/// Up to a block of usable rows, ready for a kernel.
pub struct RowBlock<'a> {
    /// Those of the design, and then the response.
    pub entries: &'a [Entry<'a>],
    /// Each row's precision times its count; 1 when absent.
    pub weights: Option<&'a [f64]>,
    /// Each row's group.
    pub ids: &'a [u32],
    /// Whether the ids are known to be all the same.
    pub is_one_group: bool,
    /// Whether the records' origins are set already. If not, each is its group's first row.
    pub has_origins: bool,
}

/// How rows are added to the cross-products.
#[derive(Clone, Copy, PartialEq)]
pub enum Kernel {
    /// [`tiles`], for a dense design with no groups.
    Tiles,
    /// [`scatter`], for a narrow design with groups. Long runs of one group still go to [`tiles`].
    Unrolled,
    /// [`sparse`], for everything else.
    Sparse,
}

impl Kernel {
    /// The fastest kernel for `rows`.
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
        let m = rows.design.layout.width();
        let entries = rows.design.entries() + 1;
        match self {
            Self::Tiles => m / 2 + m * m / 60,
            Self::Unrolled => 2 + m * m / 8,
            Self::Sparse => entries + entries * entries / 3,
        }
    }
}
