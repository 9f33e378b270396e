//! What a model offers if it can predict a row that it was fitted to as if it had not been.

use super::{FormMarginal, Model};
use crate::dist::Component;

/// A fitted row, all of whose values are finite.
pub struct FittedRow<'a> {
    /// Its group in the model.
    pub group: usize,
    /// The value of each term.
    pub terms: &'a [f64],
    /// The form of its mean, given all the rows and with no offset.
    pub form: &'a [f64],
    /// Its response, less any offset.
    pub response: f64,
    /// Its noise has variance sigma² over this.
    pub precision: f64,
    /// How much of an observation is left out: one, or the row's count if that is less.
    pub count: f64,
}

/// A model that needs no second pass over the data to leave a row out.
pub trait LeavesRowsOut: Model {
    /// Buffers with which one thread does so.
    fn remover(&self) -> impl RowRemover<Self::Law>;
}

/// Leaves out one row after another, each time from the whole fit.
pub trait RowRemover<L> {
    /// The distribution of the row's response given the others, if there is one that can be
    /// trusted. `law` is that of its group, and a mixture keeps its parts in `components`.
    fn predicted<'a>(
        &mut self,
        law: &L,
        row: &FittedRow,
        components: &'a mut Vec<Component>,
    ) -> Option<FormMarginal<'a>>;
}
