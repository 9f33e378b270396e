//! Finds the groups of keys that are already in order.

use std::ops::Range;

use super::words::{Keys, Word};
use crate::Result;
use crate::runtime::parallel;
use crate::runtime::simd::{self, BLOCK_ROWS};

/// The boundaries of the runs of equal keys, if the keys ascend.
///
/// Every key is read. Polars' flag for sorted columns would spare that, but anyone can set it.
pub fn ascending_runs<W: Word>(keys: &Keys, rows: usize) -> Result<Option<Vec<usize>>> {
    if !keys.is_exact() || !keys.words_at::<W>((0..rows).step_by(rows.div_ceil(64))).is_sorted() {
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
        for (start, after) in own.clone().step_by(64).zip(words[1..=own.len()].chunks(64)) {
            let before = &words[start - own.start..];
            let mut is_level = true;
            for &word in after {
                is_level &= word == before[0];
            }
            if is_level {
                continue;
            }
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
