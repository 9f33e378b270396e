//! A number for each key that chooses its random stream. It depends on the key's values alone: not
//! on how integers are stored, nor on the other keys. Changing it changes every seeded draw.

use siphasher::sip128::SipHasher13;
use xxhash_rust::xxh3::xxh3_128;

use super::words::{KeyColumn, SHORT_TEXT_BYTES};
use crate::Result;
use crate::columns::Column;
use crate::runtime::parallel;

/// The stream id of each of `rows` keys.
pub fn stream_ids(columns: &[Column], rows: usize) -> Result<Vec<u128>> {
    let mut ids = vec![0; rows];
    let grain = parallel::grain(10);
    let tasks = ids.chunks_mut(grain).zip(parallel::pieces(0..rows, grain)).collect();
    parallel::map(tasks, |(ids, rows): (&mut [u128], _)| {
        let mut words = vec![0; ids.len()];
        for column in columns {
            let key = KeyColumn::by_value(column);
            key.read_words(rows.clone(), &mut words);
            let mut texts = vec![None; ids.len()];
            key.read_text(rows.clone(), &mut texts);
            for ((id, &word), text) in ids.iter_mut().zip(&words).zip(texts) {
                // XXH3 would be faster, but texts can be made to collide under it.
                let word = match text.filter(|text| text.len() > SHORT_TEXT_BYTES) {
                    Some(text) => SipHasher13::new().hash(text).as_u128(),
                    None => word,
                };
                *id = xxh3_128(bytemuck::bytes_of(&[id.to_le(), word.to_le()]));
            }
        }
        Ok(())
    })?;
    Ok(ids)
}
