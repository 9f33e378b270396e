//! Multilevel models.

mod fit;
mod generalised;
mod products;

use polars_bayes_core::models::multilevel as core;
use pyo3::prelude::*;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("MAX_SPREADS", core::MAX_SPREADS)?;
    module.add("MAX_GENERALISED_COLUMNS", core::generalised::MAX_COLUMNS)?;
    module.add("MAX_GENERALISED_TERMS", core::generalised::MAX_TERMS)?;
    module.add_class::<generalised::Generalised>()?;
    module.add_class::<products::CrossProducts>()?;
    module.add_class::<fit::Multilevel>()
}
