//! Exact questions about each row of a posterior column.

use crate::Result;
use crate::columns::{Column, Missing, Nullable, OutputColumn, Table};
use crate::dist::{Distribution, Posterior, Probability, QuantileCache};
use crate::posterior::PosteriorColumn;
use crate::runtime::parallel;

/// What to ask of a posterior, given a number.
#[derive(Clone, Copy, PartialEq)]
pub enum Query {
    /// The value with that probability below it.
    Quantile,
    /// The probability below that value.
    ProbBelow,
    /// The probability above it.
    ProbAbove,
    /// The density there.
    Density,
    /// The highest point of the density, whatever the number.
    Mode,
}

/// Asks `query` of each posterior with its row of `arguments`, which errors call `label`.
pub fn query(
    posteriors: &PosteriorColumn,
    query: Query,
    arguments: &Column,
    label: &str,
) -> Result<OutputColumn> {
    let rows = Column::broadcast_rows([&posteriors.fields[0], arguments])?;
    let table = Table::build(&["answer"], parallel::tasks(rows, 100, 1), |rows, sink| {
        let mut cache = None;
        let mut answer = |posterior: &Posterior, argument: f64| -> Result<Nullable> {
            Ok(match query {
                // One probability for all rows lets them share the quantiles of their shapes.
                Query::Quantile if arguments.rows() == 1 => {
                    let cache = match &mut cache {
                        Some(cache) => cache,
                        None => {
                            let probability = Probability::checked(label, argument)?;
                            cache.insert(QuantileCache::new([probability; 2]))
                        }
                    };
                    cache.standard_quantiles(posterior)[0].map(|own| posterior.rescale(own))
                }
                Query::Quantile => {
                    posterior.quantile(Probability::checked(label, argument)?).into()
                }
                Query::ProbBelow => posterior.tails(argument).below.into(),
                Query::ProbAbove => posterior.tails(argument).above.into(),
                Query::Density => posterior.density(argument).into(),
                Query::Mode => posterior.mode().into(),
            })
        };
        for (posterior, argument) in
            posteriors.read(rows.clone())?.iter().zip(&*arguments.read(rows))
        {
            sink.push([match (posterior, argument.get()) {
                (_, None) => Nullable::NULL,
                (&Err(missing), _) => missing.into(),
                (_, Some(argument)) if argument.is_nan() => Missing::NaN.into(),
                (Ok(posterior), Some(argument)) => answer(posterior, argument)?,
            }]);
        }
        Ok(())
    })?;
    Ok(table.into_column())
}
