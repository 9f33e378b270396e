//! Borrowed columns in Arrow's memory layout: any numeric type, any chunking, with nulls.

use std::borrow::Cow;
use std::ops::Range;

use crate::columns::table::{NULL, forget_nulls, is_null};
use crate::runtime::simd::{self, stream};

#[derive(Clone)]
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
    /// Every `step`-th value: a column of a row-major matrix.
    Strided {
        values: &'a [f64],
        step: usize,
    },
    /// Arrow string views, which serve as keys only.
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
    pub bytes: &'a [u8],
    pub offset: usize,
}

impl Validity<'_> {
    /// Calls `visit` with stretches of `range`: the start of each, counted from `range.start`, and
    /// a bit set for each of its nulls.
    #[inline(always)]
    fn for_each_null_word(self, range: Range<usize>, mut visit: impl FnMut(usize, u64)) {
        // Eight bytes hold this many bits whatever the offset of the first.
        const STRETCH: usize = 56;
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
}

#[derive(Clone)]
pub struct Chunk<'a> {
    pub values: Values<'a>,
    pub validity: Option<Validity<'a>>,
}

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
    pub fn new(chunks: Vec<Chunk<'a>>) -> Self {
        let mut end = 0;
        let ends = chunks.iter().map(|chunk| {
            end += match_values!(&chunk.values, values => values.len(),
                Values::F64(values) => values.len(),
                Values::F32(values) => values.len(),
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

    pub fn rows(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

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
                match_values!(&chunk.values, values => stream(&values[own], out, |v, _| v as f64),
                    Values::F64(values) => stream(&values[own], out, |v, _| v),
                    Values::F32(values) => stream(&values[own], out, |v, _| v.into()),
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

    /// The values of `rows`, with [`NULL`] for nulls, borrowed or else put in `buffer`. A column of
    /// one row is repeated.
    pub fn read_with<'b>(&self, rows: Range<usize>, buffer: &'b mut Vec<f64>) -> &'b [f64]
    where
        'a: 'b,
    {
        self.borrow_whole(rows.clone()).unwrap_or_else(|| {
            self.fill(rows, buffer);
            buffer
        })
    }

    /// The same with no buffer to reuse.
    pub fn read(&self, rows: Range<usize>) -> Cow<'a, [f64]> {
        self.borrow_whole(rows.clone()).map(Cow::from).unwrap_or_else(|| {
            let mut values = Vec::new();
            self.fill(rows, &mut values);
            values.into()
        })
    }

    fn borrow_whole(&self, rows: Range<usize>) -> Option<&'a [f64]> {
        // A NaN from outside may have the bits that stand for null here.
        let is_clean = |values: &&[f64]| {
            simd::dispatch(
                #[inline(always)]
                || values.iter().fold(true, |all, &value| all & !is_null(value)),
            )
        };
        if self.has_nulls { None } else { self.borrow(rows).filter(is_clean) }
    }

    fn fill(&self, rows: Range<usize>, out: &mut Vec<f64>) {
        out.resize(rows.len(), 0.0);
        let own = if self.rows() == 1 { 0..rows.len().min(1) } else { rows };
        simd::dispatch(
            #[inline(always)]
            || {
                self.copy(own.clone(), out);
                forget_nulls(out);
                self.for_each_null(own.clone(), |position| out[position] = NULL);
            },
        );
        if let [first, rest @ ..] = &mut out[..]
            && own.len() == 1
        {
            rest.fill(*first);
        }
    }
}
