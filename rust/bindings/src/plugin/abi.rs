//! The C functions through which Polars calls a plugin.
//!
//! `pyo3-polars` can generate these, but its macro builds all of Polars' query planner, twice.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use polars_arrow::ffi::{ArrowSchema, export_field_to_c, import_field_from_c};
use polars_core::prelude::{CompatLevel, Field, PolarsResult, Series};
use polars_ffi::version_0::{SeriesExport, export_series, import_series_buffer};
use serde::de::DeserializeOwned;

use crate::call::{Error, Result};

/// A function that Polars can call, as the keyword arguments that Python gives it.
pub trait PluginFunction: DeserializeOwned {
    /// Its result's name and dtype, which Polars asks for when it plans the query.
    fn output(&self, inputs: &[Field]) -> Result<Field>;

    /// Its result for one batch.
    fn call(&self, inputs: &[Series]) -> Result<Series>;
}

/// Exports a [`PluginFunction`] under the name that Python registers.
macro_rules! export_plugin_function {
    ($name:literal, $function:ty) => {
        const _: () = {
            use polars_arrow::ffi::ArrowSchema;
            use polars_ffi::version_0::{CallerContext, SeriesExport};

            #[unsafe(export_name = concat!("_polars_plugin_", $name))]
            unsafe extern "C" fn call(
                inputs: *mut SeriesExport,
                count: usize,
                kwargs: *const u8,
                kwargs_length: usize,
                out: *mut SeriesExport,
                _context: *mut CallerContext,
            ) {
                // SAFETY: Polars passes these as that function needs them.
                unsafe {
                    let kwargs = std::slice::from_raw_parts(kwargs, kwargs_length);
                    $crate::plugin::abi::call::<$function>(inputs, count, kwargs, out);
                }
            }

            #[unsafe(export_name = concat!("_polars_plugin_field_", $name))]
            unsafe extern "C" fn output(
                inputs: *const ArrowSchema,
                count: usize,
                out: *mut ArrowSchema,
                kwargs: *const u8,
                kwargs_length: usize,
            ) {
                // SAFETY: the same.
                unsafe {
                    let inputs = std::slice::from_raw_parts(inputs, count);
                    let kwargs = std::slice::from_raw_parts(kwargs, kwargs_length);
                    $crate::plugin::abi::output::<$function>(inputs, kwargs, &mut *out);
                }
            }
        };
    };
}
pub(crate) use export_plugin_function;

/// # Safety
/// `inputs` points to `count` exports, which this takes over, and `out` to an empty one.
pub unsafe fn call<F: PluginFunction>(
    inputs: *mut SeriesExport,
    count: usize,
    kwargs: &[u8],
    out: *mut SeriesExport,
) {
    reporting_errors(|| {
        // SAFETY: as the caller promises.
        let inputs = unsafe { import_series_buffer(inputs, count) }?;
        let result = export_series(&unpickled::<F>(kwargs)?.call(&inputs)?);
        // SAFETY: the same.
        unsafe { *out = result };
        Ok(())
    });
}

/// # Safety
/// Each of `inputs` is a valid Arrow schema.
pub unsafe fn output<F: PluginFunction>(
    inputs: &[ArrowSchema],
    kwargs: &[u8],
    out: &mut ArrowSchema,
) {
    reporting_errors(|| {
        // SAFETY: as the caller promises.
        let import = |schema| unsafe { import_field_from_c(schema) }.map(|own| Field::from(&own));
        let inputs = inputs.iter().map(import).collect::<PolarsResult<Vec<_>>>()?;
        let field = unpickled::<F>(kwargs)?.output(&inputs)?;
        *out = export_field_to_c(&field.to_arrow(CompatLevel::newest()));
        Ok(())
    });
}

pub fn unpickled<F: DeserializeOwned>(kwargs: &[u8]) -> Result<F> {
    serde_pickle::from_slice(kwargs, Default::default())
        .map_err(|error| Error::Type(format!("the plugin cannot read its arguments: {error}")))
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Polars learns of a failure from an empty result, and then asks this thread for the message.
fn reporting_errors(work: impl FnOnce() -> Result<()>) {
    let message = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => return,
        Ok(Err(error)) => error.to_string(),
        // Polars knows this word.
        Err(_) => "PANIC".to_owned(),
    };
    LAST_ERROR.set(CString::new(message.replace('\0', "\\0")).unwrap_or_default());
}

#[unsafe(no_mangle)]
extern "C" fn _polars_plugin_get_last_error_message() -> *const c_char {
    LAST_ERROR.with_borrow(|message| message.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn _polars_plugin_get_version() -> u32 {
    let (major, minor) = polars_ffi::get_version();
    u32::from(major) << 16 | u32::from(minor)
}
