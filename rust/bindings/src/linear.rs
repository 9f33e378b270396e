//! The linear model: statistics with a prior.

use polars_bayes_core::models::linear::LinearModel;
use polars_bayes_core::posterior;
use pyo3::prelude::*;

use crate::call::Result;
use crate::model::Model;
use crate::prior::RegressionPrior;
use crate::questions::Solved;
use crate::stats::Stats;

struct Linear {
    stats: Py<Stats>,
    prior: Py<RegressionPrior>,
}

impl Solved for Linear {
    fn core(&self) -> Result<impl posterior::Model> {
        Ok(LinearModel::new(&self.stats.get().0, &self.prior.get().0)?)
    }
}

#[pyfunction]
pub fn linear_model(stats: Py<Stats>, prior: Py<RegressionPrior>) -> Model {
    Model::new(Linear { stats, prior })
}
