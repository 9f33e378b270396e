//! Each row's key as one integer: the key itself where it fits, and otherwise a hash of it.

use std::ops::{BitOr, Range, Shl};

use super::values::KeyValues;
use crate::columns::{Column, Values, match_values};
use crate::runtime::parallel;
use crate::runtime::simd::{self, BLOCK_ROWS, convert, stream};
use crate::{Error, Result};

/// An unsigned integer that stands for a key. Null is zero.
pub trait Word:
    Copy + Default + Ord + Send + Sync + Into<u128> + Shl<u32, Output = Self> + BitOr<Output = Self>
{
    /// What the word holds above its low 64 bits.
    type High: Copy + Default + Eq + Send + Sync;

    /// The low 64 bits, and the rest.
    fn split(self) -> (u64, Self::High);

    fn join(low: u64, high: Self::High) -> Self;

    /// The low bits of `word`.
    fn truncate(word: u128) -> Self;

    /// Well mixed in its high bits.
    fn hash(self) -> u64;
}

impl Word for u64 {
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

/// Evaluates `$body` with the type `$word` being the narrowest [`Word`] that serves `$keys`.
macro_rules! with_word {
    ($keys:expr, $word:ident => $body:expr) => {
        if $keys.needs_wide_words() {
            type $word = u128;
            $body
        } else {
            type $word = u64;
            $body
        }
    };
}
pub(crate) use with_word;

/// Arrow keeps text of up to this length inside its view, and a word holds it whole.
pub const SHORT_TEXT_BYTES: usize = 12;

/// Those bytes and one for their number.
const SHORT_TEXT_BITS: u32 = 8 * (SHORT_TEXT_BYTES as u32 + 1);

/// One column of a key.
pub struct KeyColumn<'a> {
    column: &'a Column<'a>,
    /// The width of its words.
    bits: u32,
    /// Added to an integer to give its word.
    bias: i128,
    /// If so, it has no words, and is read as text.
    pub has_long_text: bool,
}

/// The least and greatest of some integers.
#[derive(Clone, Copy)]
struct Extent {
    least: i128,
    greatest: i128,
}

impl Extent {
    const EMPTY: Self = Self { least: i128::MAX, greatest: i128::MIN };

    fn union(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), greatest: self.greatest.max(other.greatest) }
    }

    /// That of `values` if they `are_measured`, or else that of their type, `min` to `max`.
    fn of<T: Copy + Ord + Into<i128>>(values: &[T], min: T, max: T, are_measured: bool) -> Self {
        if !are_measured {
            return Self { least: min.into(), greatest: max.into() };
        }
        simd::dispatch(
            #[inline(always)]
            || {
                let (mut least, mut greatest) = (max, min);
                for &value in values {
                    least = least.min(value);
                    greatest = greatest.max(value);
                }
                Self { least: least.into(), greatest: greatest.into() }
            },
        )
    }

    /// The same for `rows` of a column of integers.
    fn of_rows(column: &Column, rows: Range<usize>, are_measured: bool) -> Self {
        let of_chunk = |values: &Values, own: Range<usize>| match values {
            Values::I64(all) => Self::of(&all[own], i64::MIN, i64::MAX, are_measured),
            Values::I32(all) => Self::of(&all[own], i32::MIN, i32::MAX, are_measured),
            Values::I16(all) => Self::of(&all[own], i16::MIN, i16::MAX, are_measured),
            Values::I8(all) => Self::of(&all[own], i8::MIN, i8::MAX, are_measured),
            Values::U64(all) => Self::of(&all[own], u64::MIN, u64::MAX, are_measured),
            Values::U32(all) => Self::of(&all[own], u32::MIN, u32::MAX, are_measured),
            Values::U16(all) => Self::of(&all[own], u16::MIN, u16::MAX, are_measured),
            Values::U8(all) => Self::of(&all[own], u8::MIN, u8::MAX, are_measured),
            _ => Self::EMPTY,
        };
        let extents = column.pieces(rows).map(|(chunk, own, _)| of_chunk(&chunk.values, own));
        extents.fold(Self::EMPTY, Self::union)
    }
}

impl<'a> KeyColumn<'a> {
    /// Integers are measured, at the cost of a pass, when they must share a word with anything.
    fn new(column: &'a Column<'a>, is_alone: bool) -> Result<Self> {
        let rows = 0..column.rows();
        let plain = |bits, has_long_text| Self { column, bits, bias: 0, has_long_text };
        match column.pieces(rows.clone()).next().map(|(chunk, ..)| &chunk.values) {
            None => return Ok(plain(1, false)),
            Some(Values::Text { .. }) => return Ok(plain(SHORT_TEXT_BITS, has_long_text(column))),
            Some(Values::F64(_) | Values::F32(_)) => return Ok(plain(64, false)),
            Some(_) => {}
        }
        let extent = if is_alone && !column.has_nulls() {
            Extent::of_rows(column, rows, false)
        } else {
            let tasks = parallel::pieces(rows, 4 * parallel::grain(1)).collect();
            let parts = parallel::map(tasks, |own| Ok(Extent::of_rows(column, own, true)))?;
            parts.into_iter().fold(Extent::EMPTY, Extent::union)
        };
        let bias = i128::from(column.has_nulls()) - extent.least;
        let bits = (extent.greatest + bias).max(1).ilog2() + 1;
        Ok(Self { column, bits, bias, has_long_text: false })
    }

    /// With words that depend on each value alone, whatever its integer type and the other rows.
    pub fn by_value(column: &'a Column<'a>) -> Self {
        Self { column, bits: 128, bias: 1 << 64, has_long_text: false }
    }

    /// Writes the words of `rows`. That of a long text means nothing.
    #[inline(always)]
    pub fn read_words<W: Word>(&self, rows: Range<usize>, out: &mut [W]) {
        let integer_word = |value: i128| W::truncate((value + self.bias) as u128);
        for (chunk, own, positions) in self.column.pieces(rows.clone()) {
            let out = &mut out[positions];
            match_values!(&chunk.values,
                values => stream(&values[own], out, |value, _| integer_word(value.into())),
                Values::F64(values) => stream(&values[own], out, |value, _| float_word(value)),
                Values::F32(values) => stream(&values[own], out, |value, _| float_word(value.into())),
                Values::Strided { .. } => unreachable!("a matrix has no keys"),
                Values::Text { views, .. } => {
                    for (word, row) in out.iter_mut().zip(own) {
                        simd::prefetch_next_block(views, row);
                        *word = W::truncate(short_text_word(views[row]));
                    }
                }
            );
        }
        self.column.for_each_null(rows, |position| out[position] = W::default());
    }

    /// Writes the bytes of `rows`, if they are text.
    #[inline(always)]
    pub fn read_text(&self, rows: Range<usize>, out: &mut [Option<&'a [u8]>]) {
        for (chunk, own, positions) in self.column.pieces(rows.clone()) {
            if let Values::Text { views, buffers } = &chunk.values {
                for (text, row) in out[positions].iter_mut().zip(own) {
                    simd::prefetch_next_block(views, row);
                    *text = Some(text_bytes(&views[row], buffers));
                }
            }
        }
        self.column.for_each_null(rows, |position| out[position] = None);
    }
}

fn has_long_text(column: &Column) -> bool {
    column.pieces(0..column.rows()).any(|(chunk, ..)| match &chunk.values {
        Values::Text { views, buffers } => {
            !buffers.is_empty() && views.iter().any(|view| view[0] as usize > SHORT_TEXT_BYTES)
        }
        _ => false,
    })
}

/// All NaNs are one key, after infinity, and -0 is 0.
#[inline(always)]
fn float_word<W: Word>(value: f64) -> W {
    let bits = (value + 0.0).to_bits();
    let ordered = if bits >> 63 == 1 { !bits } else { bits | 1 << 63 };
    W::truncate(if value.is_nan() { u64::MAX } else { ordered }.into())
}

/// The bytes of an Arrow view, most significant first, and then one more than their number.
#[inline(always)]
fn short_text_word([length, a, b, c]: [u32; 4]) -> u128 {
    let [a, b, c] = [a, b, c].map(|part| u128::from(part.to_be()));
    a << 72 | b << 40 | c << 8 | (u128::from(length) + 1)
}

#[inline(always)]
fn text_bytes<'a>(view: &'a [u32; 4], buffers: &[&'a [u8]]) -> &'a [u8] {
    let [length, _, buffer, start] = view.map(|part| part as usize);
    // The view of a null may point nowhere.
    let stored = || buffers.get(buffer)?.get(start..)?.get(..length);
    bytemuck::bytes_of(view).get(4..4 + length).or_else(stored).unwrap_or_default()
}

/// The columns that together make each row's key.
pub struct Keys<'a> {
    pub(super) columns: Vec<KeyColumn<'a>>,
    /// The width of a whole key, if a word can hold it.
    bits: Option<u32>,
}

impl<'a> Keys<'a> {
    pub fn new(columns: &'a [Column<'a>]) -> Result<Self> {
        if columns.is_empty() || columns.iter().any(|column| column.rows() != columns[0].rows()) {
            return Err(Error::Size("the key columns differ in length"));
        }
        let is_alone = columns.len() == 1;
        let columns = columns.iter().map(|column| KeyColumn::new(column, is_alone));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let bits = columns.iter().map(|column| column.bits).sum();
        let fits = bits <= u128::BITS && !columns.iter().any(|column| column.has_long_text);
        Ok(Self { columns, bits: fits.then_some(bits) })
    }

    pub fn rows(&self) -> usize {
        self.columns[0].column.rows()
    }

    /// Whether words are equal and ordered exactly as their keys are. If not, they are hashes.
    pub fn is_exact(&self) -> bool {
        self.bits.is_some()
    }

    pub fn needs_wide_words(&self) -> bool {
        self.bits.is_some_and(|bits| bits > u64::BITS)
    }

    /// Writes the exact words of `rows` to `out`; `scratch` is as long.
    #[inline(always)]
    pub fn pack<W: Word>(&self, rows: Range<usize>, out: &mut [W], scratch: &mut [W]) {
        for (index, column) in self.columns.iter().enumerate() {
            column.read_words(rows.clone(), if index == 0 { &mut *out } else { &mut *scratch });
            if index > 0 {
                for (word, &next) in out.iter_mut().zip(&scratch[..rows.len()]) {
                    *word = *word << column.bits | next;
                }
            }
        }
    }

    /// The words of scattered `rows`.
    pub fn words_at<W: Word>(&self, rows: impl Iterator<Item = usize>) -> Vec<W> {
        let mut block = KeyBlock::new(self);
        let word = |row: usize| {
            block.read(self, row..row + 1);
            block.words[0]
        };
        rows.map(word).collect()
    }
}

/// The keys of up to a block of consecutive rows.
pub struct KeyBlock<'a, W> {
    /// The first row.
    pub start: usize,
    count: usize,
    words: Vec<W>,
    /// Where [`Self::gather`] puts its words.
    pub scratch: Vec<W>,
    /// Read only if words are not exact.
    pub values: KeyValues<'a>,
}

impl<'a, W: Word> KeyBlock<'a, W> {
    pub fn new(keys: &Keys) -> Self {
        let words = vec![W::default(); keys.rows().min(BLOCK_ROWS)];
        Self { start: 0, count: 0, scratch: words.clone(), words, values: KeyValues::new(keys) }
    }

    #[inline(always)]
    pub fn read(&mut self, keys: &Keys<'a>, rows: Range<usize>) {
        self.start = rows.start;
        self.count = rows.len();
        if keys.is_exact() {
            keys.pack(rows, &mut self.words, &mut self.scratch);
        } else {
            self.values.read(keys, rows);
            self.values.hash(&mut self.words[..self.count]);
        }
    }

    #[inline(always)]
    pub fn words(&self) -> &[W] {
        &self.words[..self.count]
    }

    /// Copies the words at `positions` to the start of `scratch`.
    #[inline(always)]
    pub fn gather(&mut self, positions: &[u16]) {
        convert(positions, &mut self.scratch, |position| self.words[usize::from(position)]);
    }
}
