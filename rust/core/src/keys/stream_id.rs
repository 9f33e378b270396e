//! A number for each key that chooses its random stream. It depends on the key's values alone: not
//! on how integers are stored, nor on the other keys. Changing it changes every seeded draw.

use siphasher::sip128::SipHasher13;
use xxhash_rust::xxh3::xxh3_128;

use super::column::{KeyColumn, SHORT_TEXT_BYTES};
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Values;
    use crate::testing::{COLLIDING_TEXTS, Stored, rows_by_key};

    #[test]
    fn an_id_depends_on_the_value_alone() {
        let many: Vec<i64> = (-30_000..30_000).collect();
        let ids = stream_ids(&[Values::I64(&many).into()], many.len()).unwrap();
        assert_eq!(rows_by_key(&ids).len(), many.len());
        assert_eq!(stream_ids(&[Values::U8(&[7]).into()], 1).unwrap(), [ids[30_007]]);
    }

    #[test]
    fn texts_made_to_collide_get_different_ids() {
        let [first, second] = COLLIDING_TEXTS.map(|text| xxh3_128(text.as_bytes()));
        assert_eq!(first, second);
        let texts = Stored::texts(&COLLIDING_TEXTS.map(Some));
        let ids = stream_ids(&[texts.text_column()], 2).unwrap();
        assert_ne!(ids[0], ids[1]);
    }
}
