//! Polars Series to the core's borrowed columns, and its tables back.

use polars_arrow::array::{Array, BinaryViewArrayGeneric, BooleanArray, ViewType};
use polars_arrow::bitmap::Bitmap;
use polars_bayes_core::columns::{Arrow, Chunk, Column, OutputColumn, Table, Validity, Values};
use polars_bayes_core::runtime::parallel;
use polars_core::prelude::*;

use crate::call::{Error, Result};
use crate::series::PySeries;

/// Refuses every dtype that is not plainly a number; `what` names the column or argument.
pub fn require_numeric(what: &str, dtype: &DataType) -> Result<()> {
    if dtype.is_numeric() || dtype.is_bool() || dtype.is_null() {
        return Ok(());
    }
    Err(Error::Type(format!(
        "{what} must be numeric or Boolean, got {}; convert it to numbers first",
        dtype_name(dtype)
    )))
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

pub fn dtype_name(dtype: &DataType) -> String {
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
        DataType::Boolean => series.clone(),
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

fn booleans(array: &BooleanArray) -> Chunk<'_> {
    let (bytes, offset, count) = array.values().as_slice();
    chunk(array, Values::Bits { bits: Validity { bytes, offset }, count })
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
        DataType::Boolean => series.bool()?.downcast_iter().map(booleans).collect(),
        DataType::String => series.str()?.downcast_iter().map(text).collect(),
        DataType::Binary => series.binary()?.downcast_iter().map(text).collect(),
        _ => chunks!(f64, F64),
    }))
}

pub fn borrow_all(series: &[Series]) -> Result<Vec<Column<'_>>> {
    series.iter().map(borrow).collect()
}

fn chunked<T: PolarsNumericType>(name: &str, arrow: Arrow<T::Native>) -> ChunkedArray<T> {
    let validity = arrow.validity.map(|bytes| Bitmap::from_u8_vec(bytes, arrow.values.len()));
    ChunkedArray::from_vec_validity(name.into(), arrow.values, validity)
}

/// A column of the core as `Float64`.
pub fn floats(column: OutputColumn) -> Series {
    chunked::<Float64Type>(column.name, column.into_arrow()).into_series()
}

/// The same, but a column named `n` holds numbers of observations, which are `Int64`.
pub fn column_into_series(column: OutputColumn) -> polars_bayes_core::Result<Series> {
    Ok(match column.name {
        "n" => chunked::<Int64Type>("n", column.into_counts()?).into_series(),
        _ => floats(column),
    })
}

/// Each column of `table` under its name.
pub fn into_series(table: Table) -> Result<Vec<Series>> {
    let rows = table.columns.first().map_or(0, |column| column.values().len());
    Ok(if rows > parallel::grain(1) {
        parallel::map(table.columns, column_into_series)
    } else {
        table.columns.into_iter().map(column_into_series).collect()
    }?)
}

/// The same as the fields of one struct.
pub fn into_struct(name: PlSmallStr, table: Table) -> Result<Series> {
    let fields = into_series(table)?;
    Ok(StructChunked::from_series(name, fields[0].len(), fields.iter())?.into_series())
}

/// The columns of `table`, for Python.
pub fn exported(table: Table) -> Result<Vec<PySeries>> {
    Ok(into_series(table)?.into_iter().map(PySeries).collect())
}
