//! One library with two faces: the Python module `polars_bayes._core`, and a Polars plugin.

mod arrays;
mod call;
mod columns;
mod decisions;
mod keys;
mod learning;
mod model;
mod plugin;
mod posterior_column;
mod prior;
mod rows;
mod series;
mod stats;
mod usable;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _core {
    #[pymodule_export]
    use super::{
        arrays::rlmb,
        call::{instruction_set, total_memory},
        decisions::{compare, conflict_ratios, model_probabilities, sample_column},
        keys::{distinct_keys, find_keys, number_keys},
        learning::{g_prior, learn_beta, learn_gamma, learn_normal},
        model::Model,
        prior::RegressionPrior,
        stats::Stats,
        usable::usable_rows,
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
