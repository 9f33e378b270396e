//! One library with two faces: the Python module `polars_bayes._core`, and a Polars plugin.

mod arrays;
mod call;
mod columns;
mod decisions;
mod glm;
mod grouped;
mod keys;
mod learning;
mod linear;
mod model;
mod multilevel;
mod plugin;
mod posterior_column;
mod prior;
mod questions;
mod rows;
mod series;
mod stats;
mod usable;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        arrays::rlmb,
        call::{instruction_set, total_memory},
        keys::{distinct_keys, find_keys, number_keys},
        learning::{g_prior, learn_beta, learn_gamma, learn_normal},
        linear::linear_model,
        model::Model,
        prior::RegressionPrior,
        stats::Stats,
        usable::usable_rows,
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn register(module: &Bound<PyModule>) -> PyResult<()> {
        super::decisions::register(module)?;
        super::glm::register(module)?;
        super::grouped::register(module)?;
        super::linear::register(module)?;
        super::multilevel::register(module)
    }
}
