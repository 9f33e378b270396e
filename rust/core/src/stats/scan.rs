//! Sums a range of rows in `f64`, and again in double-double for the groups that need more digits.

use std::ops::Range;

use super::Stats;
use super::kernels::tiles::Tiles;
use super::kernels::{Kernel, scatter, sparse};
use super::pass::{Pass, Router};
use super::precision::SMALL_WORK;
use crate::Result;
use crate::design::Rows;
use crate::numeric::DoubleDouble;

/// The statistics of the groups that `router` finds in `range`.
pub fn scan(rows: &Rows, range: Range<usize>, router: &mut dyn Router) -> Result<Stats> {
    let layout = rows.design.layout;
    let kernel = Kernel::choose(rows, router.is_ungrouped());
    let mut tiles = Tiles::new(layout);
    let mut earlier = None;
    if rows.design.rows * layout.width().pow(2) > SMALL_WORK {
        let mut scratch = Vec::new();
        let mut margins = router.is_ungrouped().then(sparse::Margins::default);
        let pass = Pass { rows, range: range.clone(), only: None, dense: kernel != Kernel::Sparse };
        let mut sums = pass.run::<f64>(
            router,
            None,
            #[inline(always)]
            |records, block| match kernel {
                Kernel::Sparse => {
                    sparse::add(layout, records, block, &mut scratch, margins.as_mut())
                }
                _ if block.is_one_group => tiles.add(records, block),
                _ => scatter::add_dense(records, block),
            },
        )?;
        margins.unwrap_or_default().join(layout.width(), &mut sums.records);
        let first = sums.finish();
        if first.doubtful.is_empty() {
            return Ok(first.stats);
        }
        earlier = Some(first);
    }
    let only = earlier.as_ref().map(|first| &first.doubtful[..]);
    let pass = Pass { rows, range, only, dense: kernel == Kernel::Tiles };
    let is_weighted = layout.intercept && !rows.sizes.is_empty();
    let origins = is_weighted.then(|| pass.heaviest_rows(router)).transpose()?;
    let mut scratch = Vec::new();
    let sums = pass.run::<DoubleDouble>(
        router,
        origins,
        #[inline(always)]
        |records, block| match kernel {
            Kernel::Tiles => tiles.add_precisely(records, block),
            _ => sparse::add(layout, records, block, &mut scratch, None),
        },
    )?;
    Ok(sums.finish(earlier))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::testing::{Shape, Table};
    use crate::testing::assert_close;

    #[test]
    fn only_a_nearly_exact_fit_is_summed_again_and_it_keeps_its_residuals() {
        for is_weighted in [false, true] {
            let mut table = Table::new(Shape { is_weighted, ..Shape::numeric(1) }, 9000);
            // These values have few enough bits that the sums below are exact.
            for value in table.numeric[0].iter_mut().chain(&mut table.response) {
                *value = (*value * 64.0).round();
            }
            let bounds = [0, 4000, 9000];
            let residual_squares = |stats: &Stats| stats.group(1).high[5];
            let plain = Stats::by_segment(&table.rows(), &bounds).unwrap();
            assert!(plain.low.groups.is_empty());

            // Adding a line to the response leaves its residuals as they were.
            for row in 4000..9000 {
                table.response[row] += 1e14 + 1e7 * table.numeric[0][row];
            }
            let steep = Stats::by_segment(&table.rows(), &bounds).unwrap();
            assert_eq!(steep.low.groups, [1]);
            assert_close(residual_squares(&steep) / residual_squares(&plain), 1.0, 1e-13);
            table.assert_group(&steep, 0, 0..4000);
        }
    }
}
