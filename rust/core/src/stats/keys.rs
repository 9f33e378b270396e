//! Each row's keys as one integer, ordered as the keys are whenever they fit in it.
//!
//! Longer text, and longer combinations, are replaced by an XXH3 digest of at least 96 bits. Among
//! a billion groups the chance that two share one is below 1e-11.

use std::ops::{BitOr, Range, Shl};

use xxhash_rust::xxh3::xxh3_128;

use crate::column::{Column, Values, match_values};
use crate::simd::stream;
use crate::{Result, parallel, simd};

pub trait Word:
    Copy + Default + Ord + Send + Sync + Into<u128> + Shl<u32, Output = Self> + BitOr<Output = Self>
{
    const BITS: u32;

    /// What the word holds above its low 64 bits.
    type High: Copy + Default + Eq;

    fn split(self) -> (u64, Self::High);

    fn join(low: u64, high: Self::High) -> Self;

    fn truncate(word: u128) -> Self;

    /// Well mixed in its high bits.
    fn hash(self) -> u64;
}

impl Word for u64 {
    const BITS: u32 = 64;

    type High = ();

    #[inline(always)]
    fn split(self) -> (u64, ()) {
        (self, ())
    }

    fn join(low: u64, (): ()) -> Self {
        low
    }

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

    type High = u64;

    #[inline(always)]
    fn split(self) -> (u64, u64) {
        (self as u64, (self >> 64) as u64)
    }

    fn join(low: u64, high: u64) -> Self {
        Self::from(high) << 64 | Self::from(low)
    }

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

/// The bits in a word of text.
const TEXT_BITS: u32 = 104;

/// The least and greatest of `values` if they are to be measured, or else the type's `limits`.
fn extent<T: Copy + Ord + Into<i128>>(values: &[T], limits: [T; 2], measure: bool) -> [i128; 2] {
    let mut found = limits;
    if measure {
        found.reverse();
        simd::dispatch(
            #[inline(always)]
            || {
                let [mut low, mut high] = found;
                for &value in values {
                    (low, high) = (low.min(value), high.max(value));
                }
                found = [low, high];
            },
        );
    }
    found.map(Into::into)
}

/// The least and greatest integers in `rows`, as [`extent`] finds them; or else the bits of a word.
fn extent_of(column: &Column, rows: Range<usize>, measure: bool) -> Extent {
    let [mut low, mut high] = [i128::MAX, i128::MIN];
    for (chunk, own, _) in column.pieces(rows) {
        let [least, greatest] = match &chunk.values {
            Values::Text { .. } => return Err(TEXT_BITS),
            Values::F64(_) | Values::F32(_) | Values::Strided { .. } => return Err(64),
            Values::I64(values) => extent(&values[own], [i64::MIN, i64::MAX], measure),
            Values::I32(values) => extent(&values[own], [i32::MIN, i32::MAX], measure),
            Values::I16(values) => extent(&values[own], [i16::MIN, i16::MAX], measure),
            Values::I8(values) => extent(&values[own], [i8::MIN, i8::MAX], measure),
            Values::U64(values) => extent(&values[own], [u64::MIN, u64::MAX], measure),
            Values::U32(values) => extent(&values[own], [u32::MIN, u32::MAX], measure),
            Values::U16(values) => extent(&values[own], [u16::MIN, u16::MAX], measure),
            Values::U8(values) => extent(&values[own], [u8::MIN, u8::MAX], measure),
        };
        (low, high) = (low.min(least), high.max(greatest));
    }
    Ok([low, high])
}

type Extent = std::result::Result<[i128; 2], u32>;

impl<'a> Key<'a> {
    /// Integers are measured, at the cost of a pass, when they must share a word with anything.
    fn new(column: &'a Column<'a>, is_alone: bool) -> Result<Self> {
        let rows = 0..column.rows();
        let [mut low, mut high] = match extent_of(column, rows.clone(), false) {
            Ok(limits) => limits,
            Err(bits) => return Ok(Self { column, bits, bias: 0 }),
        };
        if !is_alone || column.has_nulls() {
            let tasks = parallel::pieces(rows, 4 * parallel::grain(1)).collect();
            let parts = parallel::map(tasks, |own| Ok(extent_of(column, own, true)))?;
            [low, high] = parts
                .into_iter()
                .flatten()
                .fold([high, low], |all, own| [all[0].min(own[0]), all[1].max(own[1])]);
        }
        let (low, high) = if low > high { (0, 0) } else { (low, high) };
        let bias = i128::from(column.has_nulls()) - low;
        Ok(Self { column, bits: (high + bias).max(1).ilog2() + 1, bias })
    }

    #[inline(always)]
    fn read<W: Word>(&self, rows: Range<usize>, out: &mut [W]) {
        for (chunk, own, positions) in self.column.pieces(rows.clone()) {
            let out = &mut out[positions];
            match_values!(&chunk.values,
                values => stream(&values[own], out, |v, _| W::truncate((i128::from(v) + self.bias) as u128)),
                Values::F64(values) => stream(&values[own], out, |v, _| float_word(v)),
                Values::F32(values) => stream(&values[own], out, |v, _| float_word(v.into())),
                Values::Strided { .. } => unreachable!("a matrix has no keys"),
                Values::Text { views, buffers } => {
                    for (word, row) in out.iter_mut().zip(own) {
                        simd::prefetch_next_block(views, row);
                        *word = W::truncate(text_word(views[row], buffers));
                    }
                }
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
        return a << 72 | b << 40 | c << 8 | u128::from(length + 1);
    }
    xxh3_128(text_bytes(&view, buffers)) >> (128 - TEXT_BITS) | 0xFF
}

#[inline(always)]
pub fn text_bytes<'a>(view: &'a [u32; 4], buffers: &[&'a [u8]]) -> &'a [u8] {
    let [length, _, buffer, start] = view.map(|part| part as usize);
    // The view of a null may point nowhere.
    let stored = || buffers.get(buffer)?.get(start..)?.get(..length);
    bytemuck::bytes_of(view).get(4..4 + length).or_else(stored).unwrap_or_default()
}

#[inline(always)]
fn digest(earlier: u128, word: u128) -> u128 {
    xxh3_128(bytemuck::bytes_of(&[earlier.to_le(), word.to_le()]))
}

pub struct Keys<'a>(Vec<Key<'a>>);

impl<'a> Keys<'a> {
    pub fn new(columns: &'a [Column<'a>]) -> Result<Self> {
        columns
            .iter()
            .map(|column| Key::new(column, columns.len() == 1))
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn bits(&self) -> u32 {
        self.0.iter().map(|key| key.bits).sum()
    }

    pub fn word<W: Word>(&self, row: usize) -> W {
        let mut word = [W::default()];
        self.read(row..row + 1, &mut word, &mut [W::default()]);
        word[0]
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
