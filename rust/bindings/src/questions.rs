//! The core's answers, which are generic over the model, behind one type that Python can hold.

use polars_bayes_core::answers::{self, NewRows, Prediction, Question};
use polars_bayes_core::columns::Table;
use polars_bayes_core::posterior::{Model, Status};

use crate::call::Result;

/// The owner of whatever one kind of model borrows.
pub trait Solved: Send + Sync + 'static {
    fn core(&self) -> Result<impl Model>;

    /// The same, for a model that must know how far into the tails it will be asked about.
    fn core_at(&self, _level: f64) -> Result<impl Model> {
        self.core()
    }

    fn predict(&self, rows: &NewRows, prediction: Prediction) -> Result<Table> {
        Ok(answers::predict(&self.core()?, rows, prediction)?)
    }

    fn simulate(
        &self,
        rows: &NewRows,
        draws: usize,
        seed: u64,
        stream_ids: &[u128],
    ) -> Result<Vec<f64>> {
        Ok(answers::simulate(&self.core()?, rows, draws, seed, stream_ids)?)
    }
}

/// Each is the function of that name in [`answers`].
pub trait Questions: Send + Sync {
    fn groups(&self) -> Result<usize>;
    fn statuses(&self) -> Result<Vec<Status>>;
    fn inestimable_terms(&self) -> Result<Vec<usize>>;
    fn summary(&self, level: f64) -> Result<Table>;
    fn term_posterior(&self, term: usize, level: f64) -> Result<Table>;
    fn dispersion(&self, level: f64) -> Result<Table>;
    fn criteria(&self) -> Result<Table>;
    fn covariance(&self) -> Result<Vec<f64>>;
    fn combinations(&self, weights: &[f64], points: &[f64], question: Question) -> Result<Table>;
    fn sample(&self, draws: usize, seed: u64, stream_ids: &[u128]) -> Result<Table>;
    fn predict(&self, rows: &NewRows, prediction: Prediction) -> Result<Table>;
    fn simulate(
        &self,
        rows: &NewRows,
        draws: usize,
        seed: u64,
        stream_ids: &[u128],
    ) -> Result<Vec<f64>>;
}

impl<S: Solved> Questions for S {
    fn groups(&self) -> Result<usize> {
        Ok(self.core()?.groups())
    }

    fn statuses(&self) -> Result<Vec<Status>> {
        Ok(answers::statuses(&self.core()?)?)
    }

    fn inestimable_terms(&self) -> Result<Vec<usize>> {
        Ok(answers::inestimable_terms(&self.core()?, 0))
    }

    fn summary(&self, level: f64) -> Result<Table> {
        Ok(answers::summary(&self.core_at(level)?, level)?)
    }

    fn term_posterior(&self, term: usize, level: f64) -> Result<Table> {
        Ok(answers::decisions::term_posterior(&self.core_at(level)?, term, level)?)
    }

    fn dispersion(&self, level: f64) -> Result<Table> {
        Ok(answers::dispersion(&self.core_at(level)?, level)?)
    }

    fn criteria(&self) -> Result<Table> {
        Ok(answers::criteria(&self.core()?)?)
    }

    fn covariance(&self) -> Result<Vec<f64>> {
        Ok(answers::covariance(&self.core()?)?)
    }

    fn combinations(&self, weights: &[f64], points: &[f64], question: Question) -> Result<Table> {
        Ok(match question {
            Question::TailsAndInterval { level } => {
                answers::combinations(&self.core_at(level)?, weights, points, question)
            }
            _ => answers::combinations(&self.core()?, weights, points, question),
        }?)
    }

    fn sample(&self, draws: usize, seed: u64, stream_ids: &[u128]) -> Result<Table> {
        Ok(answers::sample(&self.core()?, draws, seed, stream_ids)?)
    }

    fn predict(&self, rows: &NewRows, prediction: Prediction) -> Result<Table> {
        Solved::predict(self, rows, prediction)
    }

    fn simulate(
        &self,
        rows: &NewRows,
        draws: usize,
        seed: u64,
        stream_ids: &[u128],
    ) -> Result<Vec<f64>> {
        Solved::simulate(self, rows, draws, seed, stream_ids)
    }
}
