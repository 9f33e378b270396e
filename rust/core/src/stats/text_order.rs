//! Sorts text keys.

use super::keys::text_bytes;
use crate::column::{Column, Values};

/// The order that sorts a column of text, nulls first: by 15 bytes at a time, most significant
/// first, which is several times faster than comparing strings.
pub fn text_order(column: &Column) -> Vec<u32> {
    let mut texts = Vec::with_capacity(column.rows());
    for (chunk, own, _) in column.pieces(0..column.rows()) {
        if let Values::Text { views, buffers } = &chunk.values {
            texts.extend(views[own].iter().map(|view| Some(text_bytes(view, buffers))));
        }
    }
    column.for_each_null(0..texts.len(), |row| texts[row] = None);
    let mut order: Vec<([u64; 2], u32)> =
        (0..texts.len() as u32).map(|row| ([0; 2], row)).collect();
    let mut ties = vec![(0..order.len(), 0)];
    while let Some((range, depth)) = ties.pop() {
        let (mut start, tied) = (range.start, &mut order[range]);
        for (word, row) in tied.iter_mut() {
            // The last byte is 1 more than the length left, up to 17: the text goes on.
            let mut bytes = [0; 16];
            if let Some(rest) = texts[*row as usize].map(|text| &text[depth..]) {
                bytes[..rest.len().min(15)].copy_from_slice(&rest[..rest.len().min(15)]);
                bytes[15] = rest.len().min(16) as u8 + 1;
            }
            *word = bytemuck::cast::<_, [u64; 2]>(bytes).map(u64::from_be);
        }
        tied.sort_unstable_by_key(|&([high, low], _)| u128::from(high) << 64 | u128::from(low));
        for run in tied.chunk_by(|a, b| a.0 == b.0) {
            if run.len() > 1 && run[0].0[1] as u8 == 17 {
                ties.push((start..start + run.len(), depth + 15));
            }
            start += run.len();
        }
    }
    order.into_iter().map(|(_, row)| row).collect()
}
