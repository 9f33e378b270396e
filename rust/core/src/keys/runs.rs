//! Finds the groups of keys that are already in order.

use std::ops::Range;

use super::rows::Keys;
use super::word::Word;
use crate::Result;
use crate::runtime::parallel;
use crate::runtime::simd::{self, BLOCK_ROWS};

/// The boundaries of the runs of equal keys, if the keys ascend.
///
/// Every key is read. Polars' flag for sorted columns would spare that, but anyone can set it.
pub fn ascending_runs<W: Word>(keys: &Keys, rows: usize) -> Result<Option<Vec<usize>>> {
    if !keys.is_exact() {
        return Ok(None);
    }
    // A few spaced rows rule out nearly all keys that are not in order.
    if !keys.words_at::<W>((0..rows).step_by(rows.div_ceil(64))).is_sorted() {
        return Ok(None);
    }
    let tasks = parallel::pieces(1..rows, parallel::grain(1)).collect();
    let parts = parallel::map(tasks, |own| {
        Ok(simd::dispatch(
            #[inline(always)]
            || run_starts::<W>(keys, own),
        ))
    })?;
    let all = [Some(vec![0])].into_iter().chain(parts).chain([Some(vec![rows])]);
    Ok(all.collect::<Option<Vec<_>>>().map(|parts| parts.concat()))
}

/// The rows whose key is above the one before; `None` as soon as one is below it.
#[inline(always)]
fn run_starts<W: Word>(keys: &Keys, rows: Range<usize>) -> Option<Vec<usize>> {
    let [mut words, mut scratch] = [[W::default(); BLOCK_ROWS + 1]; 2];
    let mut starts = Vec::new();
    for own in parallel::pieces(rows, BLOCK_ROWS) {
        keys.pack(own.start - 1..own.end, &mut words, &mut scratch);
        // Each row is compared with the one before it, 64 rows at a time.
        for (start, after) in own.clone().step_by(64).zip(words[1..=own.len()].chunks(64)) {
            let before = &words[start - own.start..];
            let mut changes = 0u64;
            for (offset, (word, before)) in after.iter().zip(before).enumerate() {
                changes |= u64::from(word != before) << (offset % 64);
            }
            while changes != 0 {
                let offset = changes.trailing_zeros() as usize;
                if after[offset] < before[offset] {
                    return None;
                }
                starts.push(start + offset);
                changes &= changes - 1;
            }
        }
    }
    Some(starts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Values;
    use crate::testing::Random;

    fn runs(numbers: &[u64]) -> Option<Vec<usize>> {
        ascending_runs::<u64>(&Keys::new(&[Values::U64(numbers).into()]).unwrap(), numbers.len())
            .unwrap()
    }

    #[test]
    fn runs_match_a_plain_loop_across_blocks_and_tasks() {
        for (rows, groups) in [(1, 1), (3000, 2000), (parallel::grain(1) + 2000, 500)] {
            let mut numbers = Random::new(1).integers(rows, groups);
            numbers.sort_unstable();
            let starts = (0..rows).filter(|&row| row == 0 || numbers[row] != numbers[row - 1]);
            assert_eq!(runs(&numbers), Some(starts.chain([rows]).collect()));
        }
    }

    #[test]
    fn one_key_out_of_order_is_noticed_anywhere() {
        let task = parallel::grain(1);
        for row in [1, 64, 65, BLOCK_ROWS, BLOCK_ROWS + 1, task, task + 1, task + 99] {
            let mut numbers = vec![5; task + 100];
            numbers[row] = 4;
            assert_eq!(runs(&numbers), None, "row {row}");
        }
    }
}
