//! Each row's keys as one integer, ordered as the keys are whenever they fit in it.
//!
//! Keys too long for 128 bits are replaced by their 128-bit XXH3 digest. Among a billion groups
//! the chance that two share one is about 1e-21.

use std::ops::{BitOr, Range, Shl};

use xxhash_rust::xxh3::xxh3_128;

use crate::column::{Column, Values, convert, match_values};
use crate::{Result, parallel};

pub trait Word:
    Copy + Default + Ord + Send + Sync + Into<u128> + Shl<u32, Output = Self> + BitOr<Output = Self>
{
    const BITS: u32;

    fn truncate(word: u128) -> Self;

    /// Well mixed in its high bits.
    fn hash(self) -> u64;
}

impl Word for u64 {
    const BITS: u32 = 64;

    #[inline(always)]
    fn truncate(word: u128) -> Self {
        word as Self
    }

    #[inline(always)]
    fn hash(self) -> u64 {
        let mixed = (self ^ self >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (mixed ^ mixed >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93)
    }
}

impl Word for u128 {
    const BITS: u32 = 128;

    #[inline(always)]
    fn truncate(word: u128) -> Self {
        word
    }

    #[inline(always)]
    fn hash(self) -> u64 {
        ((self >> 64) as u64).hash().wrapping_add(self as u64).hash()
    }
}

/// A key column, with the bits its words need and the bias that lifts its integers above null's 0.
struct Key<'a> {
    column: &'a Column<'a>,
    bits: u32,
    bias: i128,
}

impl<'a> Key<'a> {
    fn new(column: &'a Column<'a>) -> Self {
        fn extent<T>(_: &[T], minimum: i128) -> (u32, i128) {
            (8 * size_of::<T>() as u32, -minimum)
        }
        let (mut bits, mut bias) = match column.first_values() {
            None | Some(Values::Text { .. }) => (128, 0),
            Some(Values::F64(_) | Values::F32(_) | Values::Strided { .. }) => (64, 0),
            Some(Values::I64(values)) => extent(values, i64::MIN.into()),
            Some(Values::I32(values)) => extent(values, i32::MIN.into()),
            Some(Values::I16(values)) => extent(values, i16::MIN.into()),
            Some(Values::I8(values)) => extent(values, i8::MIN.into()),
            Some(Values::U64(values)) => extent(values, 0),
            Some(Values::U32(values)) => extent(values, 0),
            Some(Values::U16(values)) => extent(values, 0),
            Some(Values::U8(values)) => extent(values, 0),
        };
        if column.has_nulls() {
            bias += 1;
            // Null takes a bit of its own only when the type's largest value may be in use.
            let is_full =
                column.pieces(0..column.rows()).any(|(chunk, _, _)| match &chunk.values {
                    Values::I64(values) => values.contains(&i64::MAX),
                    Values::U64(values) => values.contains(&u64::MAX),
                    _ => bits < 64,
                });
            bits += u32::from(is_full);
        }
        Self { column, bits, bias }
    }

    #[inline(always)]
    fn read<W: Word>(&self, rows: Range<usize>, out: &mut [W]) {
        for (chunk, own, positions) in self.column.pieces(rows.clone()) {
            let out = &mut out[positions];
            match_values!(&chunk.values,
                values => convert(&values[own], out, |v| W::truncate((i128::from(v) + self.bias) as u128)),
                Values::F64(values) => convert(&values[own], out, float_word),
                Values::F32(values) => convert(&values[own], out, |v| float_word(v.into())),
                Values::Strided { .. } => unreachable!("a matrix has no keys"),
                Values::Text { views, buffers } => convert(&views[own], out, #[inline(always)] |v| W::truncate(text_word(v, buffers))),
            );
        }
        self.column.for_each_null(rows, |position| out[position] = W::default());
    }
}

/// All NaNs are one key, after infinity, and -0 is 0.
#[inline(always)]
fn float_word<W: Word>(value: f64) -> W {
    let bits = (value + 0.0).to_bits();
    let ordered = if bits >> 63 == 1 { !bits } else { bits | 1 << 63 };
    W::truncate(if value.is_nan() { u64::MAX } else { ordered }.into())
}

/// Up to 12 bytes and their length, or else a digest marked by a last byte that no length has.
#[inline(always)]
fn text_word(view @ [length, a, b, c]: [u32; 4], buffers: &[&[u8]]) -> u128 {
    if length <= 12 {
        let [a, b, c] = [a, b, c].map(|part| u128::from(part.to_be()));
        return a << 96 | b << 64 | c << 32 | u128::from(length + 1);
    }
    xxh3_128(text_bytes(&view, buffers)) | 0xFF
}

#[inline(always)]
fn text_bytes<'a>(view: &'a [u32; 4], buffers: &[&'a [u8]]) -> &'a [u8] {
    let [length, _, buffer, start] = view.map(|part| part as usize);
    // The view of a null may point nowhere.
    let stored = || buffers.get(buffer)?.get(start..)?.get(..length);
    bytemuck::bytes_of(view).get(4..4 + length).or_else(stored).unwrap_or_default()
}

/// The order that sorts a column of text, nulls first: by seven bytes at a time, most significant
/// first, which is several times faster than comparing strings.
pub fn text_order(column: &Column) -> Vec<u32> {
    let mut texts = Vec::with_capacity(column.rows());
    for (chunk, own, _) in column.pieces(0..column.rows()) {
        if let Values::Text { views, buffers } = &chunk.values {
            texts.extend(views[own].iter().map(|view| Some(text_bytes(view, buffers))));
        }
    }
    column.for_each_null(0..texts.len(), |row| texts[row] = None);
    let mut order: Vec<(u64, u32)> = (0..texts.len() as u32).map(|row| (0, row)).collect();
    let mut ties = vec![(0..order.len(), 0)];
    while let Some((range, depth)) = ties.pop() {
        let (mut start, tied) = (range.start, &mut order[range]);
        for (word, row) in tied.iter_mut() {
            // The last byte is 1 more than the length left, up to 9: the text goes on.
            *word = texts[*row as usize].map_or(0, |text| {
                let rest = &text[depth..];
                let bytes = rest
                    .iter()
                    .zip((1..8).rev())
                    .map(|(&byte, place)| u64::from(byte) << (8 * place));
                bytes.sum::<u64>() + rest.len().min(8) as u64 + 1
            });
        }
        tied.sort_unstable_by_key(|&(word, _)| word);
        for run in tied.chunk_by(|a, b| a.0 == b.0) {
            if run.len() > 1 && run[0].0 as u8 == 9 {
                ties.push((start..start + run.len(), depth + 7));
            }
            start += run.len();
        }
    }
    order.into_iter().map(|(_, row)| row).collect()
}

#[inline(always)]
fn digest(earlier: u128, word: u128) -> u128 {
    xxh3_128(bytemuck::bytes_of(&[earlier.to_le(), word.to_le()]))
}

pub struct Keys<'a>(Vec<Key<'a>>);

impl<'a> Keys<'a> {
    pub fn new(columns: &'a [Column<'a>]) -> Self {
        Self(columns.iter().map(Key::new).collect())
    }

    pub fn bits(&self) -> u32 {
        self.0.iter().map(|key| key.bits).sum()
    }

    /// Writes the words of `rows` to `out`; `scratch` is as long.
    #[inline(always)]
    pub fn read<W: Word>(&self, rows: Range<usize>, out: &mut [W], scratch: &mut [W]) {
        let mut bits = 0;
        for key in &self.0 {
            key.read(rows.clone(), if bits == 0 { &mut *out } else { &mut *scratch });
            let pairs = out.iter_mut().zip(&scratch[..rows.len()]);
            if bits + key.bits > W::BITS {
                pairs.for_each(|(word, &next)| {
                    *word = W::truncate(digest((*word).into(), next.into()))
                });
            } else if bits > 0 {
                pairs.for_each(|(word, &next)| *word = *word << key.bits | next);
            }
            bits += key.bits;
        }
    }
}

/// A digest of each row's keys that depends on their values, and not on how integers are stored.
pub fn digests(columns: &[Column], rows: usize) -> Result<Vec<u128>> {
    let mut digests = vec![0; rows];
    let grain = parallel::grain(10);
    let tasks = digests.chunks_mut(grain).zip(parallel::pieces(0..rows, grain)).collect();
    parallel::map(tasks, |(digests, rows): (&mut [u128], _)| {
        let mut words = vec![0; digests.len()];
        for column in columns {
            Key { column, bits: 128, bias: 1 << 64 }.read(rows.clone(), &mut words);
            digests.iter_mut().zip(&words).for_each(|(all, &word)| *all = digest(*all, word));
        }
        Ok(())
    })?;
    Ok(digests)
}
