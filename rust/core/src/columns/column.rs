//! Borrowed columns in Arrow's memory layout: any numeric type, any chunking, with nulls.

use std::borrow::Cow;
use std::ops::Range;

use super::Nullable;
use crate::runtime::simd::{self, update_prefetching};
use crate::{Error, Result};

/// The values of one chunk. Each numeric variant is a plain slice of its type.
#[derive(Clone)]
#[expect(missing_docs, reason = "the numeric variants are named by their types")]
pub enum Values<'a> {
    F64(&'a [f64]),
    F32(&'a [f32]),
    I64(&'a [i64]),
    I32(&'a [i32]),
    I16(&'a [i16]),
    I8(&'a [i8]),
    U64(&'a [u64]),
    U32(&'a [u32]),
    U16(&'a [u16]),
    U8(&'a [u8]),
    /// So many Booleans, a bit each, which are read as 0 and 1.
    Bits {
        bits: Validity<'a>,
        count: usize,
    },
    /// Every `step`-th value: a column of a row-major matrix.
    Strided {
        values: &'a [f64],
        step: usize,
    },
    /// Arrow string views and the buffers that they point into. They serve as keys only.
    Text {
        views: &'a [[u32; 4]],
        buffers: Vec<&'a [u8]>,
    },
}

/// Matches every integer variant with one arm, and the other variants as given.
macro_rules! match_values {
    ($values:expr, $integers:ident => $body:expr, $($others:tt)*) => {
        match $values {
            Values::I64($integers) => $body,
            Values::I32($integers) => $body,
            Values::I16($integers) => $body,
            Values::I8($integers) => $body,
            Values::U64($integers) => $body,
            Values::U32($integers) => $body,
            Values::U16($integers) => $body,
            Values::U8($integers) => $body,
            $($others)*
        }
    };
}
pub(crate) use match_values;

/// A validity bitmap: a set bit marks a value that is present.
#[derive(Clone, Copy)]
pub struct Validity<'a> {
    /// The bits, least significant first.
    pub bytes: &'a [u8],
    /// The bit of the first value.
    pub offset: usize,
}

/// Eight bytes hold this many bits whatever the offset of the first.
const STRETCH: usize = 56;

impl Validity<'_> {
    /// Calls `visit` with stretches of `range`: the start of each, counted from `range.start`, and
    /// a bit set for each of its nulls.
    #[inline(always)]
    fn for_each_null_word(self, range: Range<usize>, mut visit: impl FnMut(usize, u64)) {
        for start in (0..range.len()).step_by(STRETCH) {
            let bit = self.offset + range.start + start;
            let bytes = &self.bytes[bit / 8..];
            let word = bytes.first_chunk().map_or_else(
                || bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
                |&eight| u64::from_le_bytes(eight),
            );
            let in_range = (1 << (range.len() - start).min(STRETCH)) - 1;
            visit(start, !(word >> (bit % 8)) & in_range);
        }
    }

    /// Writes `unset` or `set` for each bit of `range`.
    #[inline(always)]
    pub(crate) fn expand<T: Copy>(self, range: Range<usize>, out: &mut [T], [unset, set]: [T; 2]) {
        self.for_each_null_word(
            range,
            #[inline(always)]
            |start, zeros| {
                let value = |place: usize| if zeros & 1 << place == 0 { set } else { unset };
                match out[start..].first_chunk_mut::<STRETCH>() {
                    Some(whole) => (0..STRETCH).for_each(|place| whole[place] = value(place)),
                    None => out[start..]
                        .iter_mut()
                        .zip(0..)
                        .for_each(|(slot, place)| *slot = value(place)),
                }
            },
        );
    }
}

/// Consecutive rows that are stored together.
#[derive(Clone)]
pub struct Chunk<'a> {
    /// What a null holds is arbitrary.
    pub values: Values<'a>,
    /// Absent if no value is null.
    pub validity: Option<Validity<'a>>,
}

/// A column of the user's table, read in place.
#[derive(Clone)]
pub struct Column<'a> {
    chunks: Vec<Chunk<'a>>,
    /// The row after each chunk's last.
    ends: Vec<usize>,
    has_nulls: bool,
}

impl<'a> From<Values<'a>> for Column<'a> {
    fn from(values: Values<'a>) -> Self {
        Self::new(vec![Chunk { values, validity: None }])
    }
}

impl<'a> Column<'a> {
    /// The rows of `chunks`, one after another.
    pub fn new(chunks: Vec<Chunk<'a>>) -> Self {
        let mut end = 0;
        let ends = chunks.iter().map(|chunk| {
            end += match_values!(&chunk.values, values => values.len(),
                Values::F64(values) => values.len(),
                Values::F32(values) => values.len(),
                Values::Bits { count, .. } => *count,
                Values::Strided { values, step } => values.len().div_ceil(*step),
                Values::Text { views, .. } => views.len(),
            );
            end
        });
        Self {
            ends: ends.collect(),
            has_nulls: chunks.iter().any(|chunk| chunk.validity.is_some()),
            chunks,
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Whether any chunk may hold a null.
    pub fn has_nulls(&self) -> bool {
        self.has_nulls
    }

    /// The chunks that cover `rows`, each with its own rows and their positions within `rows`.
    #[inline(always)]
    pub(crate) fn pieces(
        &self,
        rows: Range<usize>,
    ) -> impl Iterator<Item = (&Chunk<'a>, Range<usize>, Range<usize>)> {
        let first = self.ends.partition_point(|&end| end <= rows.start);
        (first..self.chunks.len()).map_while(move |index| {
            let origin = index.checked_sub(1).map_or(0, |before| self.ends[before]);
            let (start, end) = (rows.start.max(origin), rows.end.min(self.ends[index]));
            (start < rows.end).then(|| {
                let positions = start - rows.start..end - rows.start;
                (&self.chunks[index], start - origin..end - origin, positions)
            })
        })
    }

    /// Calls `visit` with a position within `rows`, and a bit set for each null from there on.
    #[inline(always)]
    pub(crate) fn for_each_null_word(&self, rows: Range<usize>, mut visit: impl FnMut(usize, u64)) {
        if !self.has_nulls {
            return;
        }
        for (chunk, own, positions) in self.pieces(rows) {
            if let Some(validity) = chunk.validity {
                validity
                    .for_each_null_word(own, |start, nulls| visit(positions.start + start, nulls));
            }
        }
    }

    /// Calls `visit` with the position within `rows` of each null.
    #[inline(always)]
    pub fn for_each_null(&self, rows: Range<usize>, mut visit: impl FnMut(usize)) {
        self.for_each_null_word(rows, |start, mut nulls| {
            while nulls != 0 {
                visit(start + nulls.trailing_zeros() as usize);
                nulls &= nulls - 1;
            }
        });
    }

    /// The values of `rows` if they are stored as one run of `f64`.
    #[inline(always)]
    pub fn borrow(&self, rows: Range<usize>) -> Option<&'a [f64]> {
        match self.pieces(rows.clone()).next()? {
            (Chunk { values: Values::F64(values), .. }, own, _) if own.len() == rows.len() => {
                Some(&values[own])
            }
            _ => None,
        }
    }

    /// Converts `rows` into `out`; what a null holds is arbitrary.
    #[inline(always)]
    pub fn copy(&self, rows: Range<usize>, out: &mut [f64]) {
        for (chunk, own, positions) in self.pieces(rows) {
            let out = &mut out[positions];
            #[allow(clippy::cast_lossless)]
            {
                match_values!(&chunk.values, values => update_prefetching(&values[own], out, |v, _| v as f64),
                    Values::F64(values) => update_prefetching(&values[own], out, |v, _| v),
                    Values::F32(values) => update_prefetching(&values[own], out, |v, _| v.into()),
                    Values::Bits { bits, .. } => bits.expand(own, out, [0.0, 1.0]),
                    Values::Strided { values, step } => {
                        for (slot, row) in out.iter_mut().zip(own) {
                            *slot = values[row * step];
                        }
                    }
                    Values::Text { .. } => out.fill(f64::NAN),
                );
            }
        }
    }

    /// The values of `rows`, borrowed or else put in `buffer`. A column of one row is repeated.
    pub fn read_with<'b>(&self, rows: Range<usize>, buffer: &'b mut Vec<Nullable>) -> &'b [Nullable]
    where
        'a: 'b,
    {
        self.borrow_whole(rows.clone()).unwrap_or_else(|| {
            self.fill(rows, buffer);
            buffer
        })
    }

    /// The same with no buffer to reuse.
    pub fn read(&self, rows: Range<usize>) -> Cow<'a, [Nullable]> {
        self.borrow_whole(rows.clone()).map(Cow::from).unwrap_or_else(|| {
            let mut values = Vec::new();
            self.fill(rows, &mut values);
            values.into()
        })
    }

    /// Every value, with NaN for null.
    pub fn to_floats(&self) -> Vec<f64> {
        self.read(0..self.rows()).iter().map(|value| value.or_nan()).collect()
    }

    /// The same `rows` of every column, converted in `buffers` where they must be.
    pub(crate) fn read_all(
        columns: &[Self],
        rows: &Range<usize>,
        buffers: &'a mut Vec<Vec<Nullable>>,
    ) -> Vec<&'a [Nullable]> {
        buffers.resize(columns.len(), Vec::new());
        let pairs = columns.iter().zip(buffers);
        pairs.map(|(column, buffer)| column.read_with(rows.clone(), buffer)).collect()
    }

    /// The rows of a result of `columns`, among which those of one row are repeated.
    pub fn broadcast_rows<'b>(columns: impl IntoIterator<Item = &'b Self>) -> Result<usize>
    where
        'a: 'b,
    {
        let mut lengths = columns.into_iter().map(Self::rows).filter(|&rows| rows != 1);
        let rows = lengths.next().unwrap_or(1);
        if lengths.any(|other| other != rows) {
            return Err(Error::Size("the columns differ in length"));
        }
        Ok(rows)
    }

    fn borrow_whole(&self, rows: Range<usize>) -> Option<&'a [Nullable]> {
        if self.has_nulls {
            return None;
        }
        let values = Nullable::slice(self.borrow(rows)?);
        // A NaN from outside may have the bits that stand for null here.
        let is_clean = simd::dispatch(
            #[inline(always)]
            || values.iter().fold(true, |all, value| all & !value.is_null()),
        );
        is_clean.then_some(values)
    }

    fn fill(&self, rows: Range<usize>, out: &mut Vec<Nullable>) {
        out.resize(rows.len(), Nullable::default());
        let own = if self.rows() == 1 { 0..rows.len().min(1) } else { rows };
        let converted = &mut out[..own.len()];
        simd::dispatch(
            #[inline(always)]
            || {
                let floats: &mut [f64] = bytemuck::cast_slice_mut(converted);
                self.copy(own.clone(), floats);
                for value in floats {
                    *value = bytemuck::cast(Nullable::imported(*value));
                }
                self.for_each_null(own.clone(), |position| converted[position] = Nullable::NULL);
            },
        );
        if let [first, rest @ ..] = &mut out[..]
            && own.len() == 1
        {
            rest.fill(*first);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_rows_read_as_a_plain_loop_does_across_chunks_and_bit_offsets() {
        let integers: Vec<i32> = (0..300).collect();
        let floats: Vec<f64> = (300..700).map(f64::from).collect();
        let bytes: Vec<u8> = (0..40u8).map(|index| index.wrapping_mul(37) | 0x11).collect();
        let validity = Some(Validity { bytes: &bytes, offset: 5 });
        let column = Column::new(vec![
            Chunk { values: Values::I32(&integers), validity },
            Chunk { values: Values::F64(&[]), validity: None },
            Chunk { values: Values::F64(&floats), validity: None },
        ]);
        let is_present =
            |row: usize| row >= 300 || bytes[(row + 5) / 8] >> ((row + 5) % 8) & 1 == 1;
        for rows in [0..700, 3..4, 57..299, 299..301, 350..700, 10..10] {
            let expected = rows.clone().map(|row| is_present(row).then_some(row as f64));
            assert!(column.read(rows).iter().map(|value| value.get()).eq(expected));
        }
    }

    #[test]
    fn one_row_is_repeated() {
        let (one, three) = (Column::from(Values::U8(&[7])), Column::from(Values::U8(&[1, 2, 3])));
        assert_eq!(Nullable::unchecked(&one.read(5..8)), [7.0; 3]);
        assert_eq!(Column::broadcast_rows([&one, &three, &one]), Ok(3));
        assert!(Column::broadcast_rows([&three, &Values::U8(&[]).into()]).is_err());
    }
}
