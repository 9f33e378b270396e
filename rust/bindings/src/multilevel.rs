//! Multilevel linear models.

mod fit;
mod products;

use pyo3::prelude::*;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("MAX_SPREADS", polars_bayes_core::models::multilevel::MAX_SPREADS)?;
    module.add_class::<products::CrossProducts>()?;
    module.add_class::<fit::Multilevel>()
}
