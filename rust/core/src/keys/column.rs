//! One column of a key, read as words that are ordered as its values are.

use std::ops::Range;

use super::word::Word;
use crate::Result;
use crate::columns::{Column, Values, match_values};
use crate::runtime::parallel;
use crate::runtime::simd::{self};

/// Arrow keeps text of up to this length inside its view, and a word holds it whole.
pub const SHORT_TEXT_BYTES: usize = 12;

/// The width of the word of a short text: its bytes, and one more for its length.
const SHORT_TEXT_BITS: u32 = 8 * (SHORT_TEXT_BYTES as u32 + 1);

/// One column of a key.
pub struct KeyColumn<'a> {
    pub column: &'a Column<'a>,
    /// The width of its words in bits.
    pub bits: u32,
    /// Added to an integer to give its word.
    bias: i128,
    /// Whether any text is too long for a word. The column is then read as text instead.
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

    /// The extent of `values` if they `are_measured`, or else that of their type, `min` to `max`.
    fn of<T: Copy + Ord + Into<i128>>(values: &[T], min: T, max: T, are_measured: bool) -> Self {
        if !are_measured {
            return Self { least: min.into(), greatest: max.into() };
        }
        simd::dispatch(
            #[inline(always)]
            || {
                let mut least = max;
                let mut greatest = min;
                for &value in values {
                    least = least.min(value);
                    greatest = greatest.max(value);
                }
                Self { least: least.into(), greatest: greatest.into() }
            },
        )
    }

    /// [`Self::of`] for `rows` of a column of integers.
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
    /// Chooses the width of the words. Integers that share a word with another column or with null
    /// are first measured, at the cost of a pass, so that they take as few bits as they can.
    pub fn new(column: &'a Column<'a>, is_alone: bool) -> Result<Self> {
        let rows = 0..column.rows();
        let plain = |bits, has_long_text| Self { column, bits, bias: 0, has_long_text };
        match column.pieces(rows.clone()).next().map(|(chunk, ..)| &chunk.values) {
            None => return Ok(plain(1, false)),
            Some(Values::Text { .. }) => return Ok(plain(SHORT_TEXT_BITS, has_long_text(column))),
            Some(Values::F64(_) | Values::F32(_)) => return Ok(plain(64, false)),
            Some(Values::Bits { .. }) => return Ok(Self { bias: 1, ..plain(2, false) }),
            Some(_) => {}
        }
        let extent = if is_alone && !column.has_nulls() {
            Extent::of_rows(column, rows, false)
        } else {
            let tasks = parallel::pieces(rows, 4 * parallel::grain(1)).collect();
            let parts = parallel::map(tasks, |own| Ok(Extent::of_rows(column, own, true)))?;
            parts.into_iter().fold(Extent::EMPTY, Extent::union)
        };
        // The least value becomes zero, or one if zero is needed for null.
        let bias = i128::from(column.has_nulls()) - extent.least;
        let bits = (extent.greatest + bias).max(1).ilog2() + 1;
        Ok(Self { column, bits, bias, has_long_text: false })
    }

    /// A column whose words depend on each value alone, not on its integer type or the other rows.
    pub fn by_value(column: &'a Column<'a>) -> Self {
        Self { column, bits: 128, bias: 1 << 64, has_long_text: false }
    }

    /// Writes the words of `rows`. The word of a long text means nothing.
    #[inline(always)]
    pub fn read_words<W: Word>(&self, rows: Range<usize>, out: &mut [W]) {
        let least = W::truncate(-self.bias as u128);
        let integer_word = |value: i128| W::truncate(value as u128).minus(least);
        for (chunk, own, positions) in self.column.pieces(rows.clone()) {
            let out = &mut out[positions];
            match_values!(&chunk.values,
                values => convert_prefetching(&values[own], out, |value| integer_word(value.into())),
                Values::F64(values) => convert_prefetching(&values[own], out, |value| float_word(value)),
                Values::F32(values) => convert_prefetching(&values[own], out, |value| float_word(value.into())),
                Values::Bits { bits, .. } => bits.expand(own, out, [integer_word(0), integer_word(1)]),
                Values::Strided { .. } => unreachable!("a matrix has no keys"),
                Values::Text { views, .. } => convert_prefetching(&views[own], out, |view| W::truncate(short_text_word(view))),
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

/// Writes the `word` of each of `values`, and asks for the next block of their column.
#[inline(always)]
fn convert_prefetching<T: Copy, W>(values: &[T], out: &mut [W], word: impl Fn(T) -> W) {
    const STEP: usize = 64;
    for (values, out) in values.chunks(STEP).zip(out.chunks_mut(STEP)) {
        if values.len() == STEP {
            (0..STEP)
                .step_by(STEP / size_of::<T>())
                .for_each(|row| simd::prefetch_next_block(values, row));
        }
        for (slot, &value) in out.iter_mut().zip(values) {
            *slot = word(value);
        }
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

/// A word that is ordered as floats are. All NaNs are one key, after infinity, and -0 is 0.
#[inline(always)]
fn float_word<W: Word>(value: f64) -> W {
    let bits = (value + 0.0).to_bits();
    let ordered = if bits >> 63 == 1 { !bits } else { bits | 1 << 63 };
    W::truncate(if value.is_nan() { u64::MAX } else { ordered }.into())
}

/// A word that is ordered as short texts are: the text's bytes from the top down, and then its
/// length plus one, which sets the empty text apart from null.
#[inline(always)]
fn short_text_word([length, a, b, c]: [u32; 4]) -> u128 {
    let (first, rest) = (u64::from(a.to_be()), u64::from_be(bytemuck::cast([b, c])));
    u128::join(rest << 8 | (u64::from(length) + 1), first << 8 | rest >> 56)
}

/// The text of an Arrow view, which is inside the view if it is short and otherwise in a buffer.
#[inline(always)]
fn text_bytes<'a>(view: &'a [u32; 4], buffers: &[&'a [u8]]) -> &'a [u8] {
    let (length, buffer, start) = (view[0] as usize, view[2] as usize, view[3] as usize);
    if length <= SHORT_TEXT_BYTES {
        return &bytemuck::bytes_of(view)[4..4 + length];
    }
    // The view of a null may point nowhere.
    let text =
        buffers.get(buffer).and_then(|all| all.get(start..start + length)).unwrap_or_default();
    // Texts usually lie in the order of their rows.
    simd::prefetch(text, 2048);
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cmp::Ordering;

    use crate::testing::Stored;

    /// How each row's word compares with the next row's.
    fn steps(column: &Column) -> Vec<Ordering> {
        let key = KeyColumn::new(column, true).unwrap();
        let mut words = vec![0u128; column.rows()];
        key.read_words(0..column.rows(), &mut words);
        assert!(words.iter().all(|word| word >> key.bits == 0));
        words.windows(2).map(|pair| pair[0].cmp(&pair[1])).collect()
    }

    #[test]
    fn words_ascend_as_values_do_with_null_first() {
        let integers = Stored::new(&[None, Some(i64::MIN), Some(-1), Some(0), Some(i64::MAX)]);
        assert_eq!(steps(&integers.column(2, Values::I64)), [Ordering::Less; 4]);
        assert_eq!(steps(&Values::I8(&[-128, 0, 127]).into()), [Ordering::Less; 2]);
        let floats = [f64::NEG_INFINITY, -1.0, 0.0, 5e-324, f64::INFINITY, f64::NAN];
        assert_eq!(steps(&Values::F64(&floats).into()), [Ordering::Less; 5]);
        let texts =
            [None, Some(""), Some("\0"), Some("a"), Some("abcdefghijkl"), Some("b"), Some("é")];
        assert_eq!(steps(&Stored::texts(&texts).text_column()), [Ordering::Less; 6]);
    }

    #[test]
    fn the_sign_of_zero_or_nan_makes_no_difference() {
        assert_eq!(steps(&Values::F64(&[-0.0, 0.0]).into()), [Ordering::Equal]);
        assert_eq!(steps(&Values::F32(&[-f32::NAN, f32::NAN]).into()), [Ordering::Equal]);
    }
}
