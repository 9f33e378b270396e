//! Polars Series to the core's borrowed columns, and its tables back.

use std::ops::Range;

use polars_arrow::array::{Array, BinaryViewArrayGeneric, ViewType};
use polars_arrow::bitmap::Bitmap;
use polars_bayes_core::columns::table::{Output, Table, is_null};
use polars_bayes_core::columns::{Chunk, Column, Validity, Values};
use polars_bayes_core::runtime::parallel;
use polars_core::prelude::*;

use crate::call::{Error, Result};
use crate::series::PySeries;

/// Refuses every dtype that is not plainly a number; `what` names the column or argument.
pub fn require_numeric(what: &str, dtype: &DataType) -> Result<()> {
    match dtype.is_numeric() || dtype.is_bool() || dtype.is_null() {
        true => Ok(()),
        false => Err(Error::Type(format!(
            "{what} must be numeric or Boolean, got {}; convert it to numbers first",
            dtype_name(dtype)
        ))),
    }
}

/// The same for a quantity with a unit, which may also be a Duration.
pub fn require_measure(what: &str, dtype: &DataType) -> Result<()> {
    if dtype.is_duration() { Ok(()) } else { require_numeric(what, dtype) }
}

pub fn ticks_per_second(unit: TimeUnit) -> f64 {
    match unit {
        TimeUnit::Nanoseconds => 1e9,
        TimeUnit::Microseconds => 1e6,
        TimeUnit::Milliseconds => 1e3,
    }
}

fn dtype_name(dtype: &DataType) -> String {
    let name = format!("{dtype:?}");
    name.split('(').next().unwrap_or_default().to_owned()
}

/// `series`, cast to `Float64` unless the core reads its dtype as it is. A Duration is in seconds.
pub fn numeric(series: &Series) -> Result<Series> {
    use DataType::{Float32, Float64, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64};
    require_measure(&format!("column '{}'", series.name()), series.dtype())?;
    Ok(match series.dtype() {
        Float64 | Float32 | Int64 | Int32 | Int16 | Int8 | UInt64 | UInt32 | UInt16 | UInt8 => {
            series.clone()
        }
        DataType::Duration(unit) => {
            &series.to_physical_repr().cast(&Float64)? / ticks_per_second(*unit)
        }
        _ => series.cast(&Float64)?,
    })
}

pub fn all_numeric<'a>(series: impl IntoIterator<Item = &'a Series>) -> Result<Vec<Series>> {
    series.into_iter().map(numeric).collect()
}

fn chunk<'a>(array: &'a dyn Array, values: Values<'a>) -> Chunk<'a> {
    let validity = array.validity().filter(|bitmap| bitmap.unset_bits() > 0).map(|bitmap| {
        let (bytes, offset, _) = bitmap.as_slice();
        Validity { bytes, offset }
    });
    Chunk { values, validity }
}

fn text<T: ViewType + ?Sized>(array: &BinaryViewArrayGeneric<T>) -> Chunk<'_> {
    let buffers = array.data_buffers().iter().map(|buffer| &buffer[..]).collect();
    chunk(array, Values::Text { views: bytemuck::cast_slice(array.views()), buffers })
}

/// Borrows the result of [`numeric`], or a key of text.
pub fn borrow(series: &Series) -> Result<Column<'_>> {
    macro_rules! chunks {
        ($unpack:ident, $variant:ident) => {
            series
                .$unpack()?
                .downcast_iter()
                .map(|array| chunk(array, Values::$variant(array.values())))
                .collect()
        };
    }
    Ok(Column::new(match series.dtype() {
        DataType::Float32 => chunks!(f32, F32),
        DataType::Int64 => chunks!(i64, I64),
        DataType::Int32 => chunks!(i32, I32),
        DataType::Int16 => chunks!(i16, I16),
        DataType::Int8 => chunks!(i8, I8),
        DataType::UInt64 => chunks!(u64, U64),
        DataType::UInt32 => chunks!(u32, U32),
        DataType::UInt16 => chunks!(u16, U16),
        DataType::UInt8 => chunks!(u8, U8),
        DataType::String => series.str()?.downcast_iter().map(text).collect(),
        DataType::Binary => series.binary()?.downcast_iter().map(text).collect(),
        _ => chunks!(f64, F64),
    }))
}

pub fn borrow_all(series: &[Series]) -> Result<Vec<Column<'_>>> {
    series.iter().map(borrow).collect()
}

/// The same `rows` of every column, converted in `buffers` where they must be.
pub fn read_all<'a>(
    columns: &[Column<'a>],
    rows: &Range<usize>,
    buffers: &'a mut Vec<Vec<f64>>,
) -> Vec<&'a [f64]> {
    buffers.resize(columns.len(), Vec::new());
    columns.iter().zip(buffers).map(|(column, own)| column.read_with(rows.clone(), own)).collect()
}

fn validity(output: &Output, is_present: impl Fn(f64) -> bool) -> Option<Bitmap> {
    let words = output.presence(is_present)?;
    Some(Bitmap::from_u8_slice(bytemuck::cast_slice::<_, u8>(&words), output.values.len()))
}

/// A `Float64` column with the core's null marker turned into nulls.
pub fn floats(output: Output) -> Series {
    let validity = validity(&output, |value| !is_null(value));
    Float64Chunked::from_vec_validity(PlSmallStr::EMPTY, output.values, validity).into_series()
}

/// Observations as `Int64`: fractional counts are rounded, and an undefined count is null.
fn counts(output: Output) -> polars_bayes_core::Result<Series> {
    let validity = validity(&output, f64::is_finite);
    let mut values: Vec<i64> = bytemuck::cast_vec(output.values);
    parallel::map(values.chunks_mut(parallel::grain(1)).collect(), |own| {
        own.iter_mut().for_each(|bits| *bits = (f64::from_bits(*bits as u64) + 0.5) as i64);
        Ok(())
    })?;
    Ok(Int64Chunked::from_vec_validity(PlSmallStr::EMPTY, values, validity).into_series())
}

/// The columns of `table` under `names`; one named `n` holds [`counts`].
pub fn named(table: Table, names: &[&str]) -> Result<Vec<Series>> {
    let is_large = table.first().is_some_and(|column| column.values.len() > parallel::grain(1));
    let convert = |(values, &name): (Output, &&str)| {
        Ok(if name == "n" { counts(values)? } else { floats(values) }.with_name(name.into()))
    };
    let columns = table.into_iter().zip(names);
    Ok(if is_large {
        parallel::map(columns.collect(), convert)
    } else {
        columns.map(convert).collect()
    }?)
}

/// The same, for Python.
pub fn exported(table: Table, names: &[&str]) -> Result<Vec<PySeries>> {
    Ok(named(table, names)?.into_iter().map(PySeries).collect())
}

/// The length of a result whose inputs of length one are repeated.
pub fn broadcast_length(columns: &[Column]) -> Result<usize> {
    let length = columns.iter().map(Column::rows).find(|&rows| rows != 1).unwrap_or(1);
    match columns.iter().all(|column| [1, length].contains(&column.rows())) {
        true => Ok(length),
        false => Err(polars_bayes_core::Error::Size("the columns differ in length").into()),
    }
}
