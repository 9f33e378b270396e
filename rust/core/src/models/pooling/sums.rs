//! Sums over all groups, on all threads. They do not depend on how many threads there are.

use crate::Result;
use crate::numeric::add_scaled;
use crate::runtime::{parallel, simd};

/// The sums of the `N` `terms` of each item, which should take some nanoseconds.
pub fn sum_over<T: Sync, const N: usize>(
    items: &[T],
    terms: impl Fn(&T) -> [f64; N] + Sync,
) -> Result<[f64; N]> {
    sum_over_shares(
        items,
        #[inline(always)]
        |share| {
            let mut sums = [0.0; N];
            for item in share {
                add_scaled(&mut sums, 1.0, &terms(item));
            }
            sums
        },
    )
}

/// [`sum_over`], where `sums` adds up a whole share of the items. It must be `#[inline(always)]`.
pub fn sum_over_shares<T: Sync, const N: usize>(
    items: &[T],
    sums: impl Fn(&[T]) -> [f64; N] + Sync,
) -> Result<[f64; N]> {
    let parts = parallel::map(items.chunks(parallel::grain(10)).collect(), |share| {
        Ok(simd::dispatch(
            #[inline(always)]
            || sums(share),
        ))
    })?;
    let mut totals = [0.0; N];
    for part in parts {
        add_scaled(&mut totals, 1.0, &part);
    }
    Ok(totals)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_shares_add_up_to_the_plain_sum() {
        let items: Vec<f64> = (1..=100_001).map(f64::from).collect();
        assert_eq!(sum_over(&items, |&item| [1.0, item]), Ok([100_001.0, 5_000_150_001.0]));
    }
}
