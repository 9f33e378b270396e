//! What Python says of each input of a plugin function.

use polars_bayes_core::Error;
use polars_bayes_core::columns::{CheckedColumn, Domain, Size};
use polars_bayes_core::stats::{Observations, Others};
use polars_core::prelude::{DataType, Series};
use serde::Deserialize;

use crate::call::Result;
use crate::columns::{borrow, require_measure, require_numeric};

/// How Python spells a [`Domain`].
#[derive(Deserialize)]
#[serde(remote = "Domain", rename_all = "snake_case")]
enum DomainName {
    Real,
    Positive,
    NonNegative,
    Whole,
    Binary,
    Proportion,
}

/// How Python spells [`Others`].
#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "snake_case")]
pub enum OthersName {
    Multipliers,
    Trials,
    Exposure,
    Per,
}

impl OthersName {
    /// A response and such others, of which the last may be counts.
    pub fn observations<'a>(
        self,
        inputs: &'a [CheckedColumn<'a>],
        has_counts: bool,
    ) -> Observations<'a> {
        let others = match self {
            Self::Multipliers => Others::Multipliers,
            Self::Trials => Others::Size(Size::Trials),
            Self::Exposure => Others::Size(Size::Exposure),
            Self::Per => Others::Denominator,
        };
        Observations { inputs, others, has_counts }
    }
}

/// An input's name in errors, and the values that it may hold.
#[derive(Deserialize)]
pub struct Input {
    pub label: String,
    #[serde(with = "DomainName")]
    domain: Domain,
    /// Whether it may be a Duration, which is read in seconds.
    is_measure: bool,
}

impl Input {
    /// Refuses a `dtype` that this input may not have.
    pub fn require(&self, dtype: &DataType) -> Result<()> {
        let require = if self.is_measure { require_measure } else { require_numeric };
        require(&self.label, dtype)
    }
}

/// Borrows each of the numeric `series`. Those past the end of `inputs` may hold any number.
pub fn checked_columns<'a>(
    series: &'a [Series],
    inputs: &'a [Input],
) -> Result<Vec<CheckedColumn<'a>>> {
    let checked = |(place, series): (usize, &'a Series)| {
        let input = inputs.get(place);
        Ok(CheckedColumn {
            label: input.map_or(series.name(), |input| &input.label),
            domain: input.map_or(Domain::Real, |input| input.domain),
            column: borrow(series)?,
        })
    };
    series.iter().enumerate().map(checked).collect()
}

/// Repeats each of `series` that has a single value.
pub fn of_one_length(mut series: Vec<Series>) -> Result<Vec<Series>> {
    let rows = series.iter().map(|own| own.len()).find(|&rows| rows != 1).unwrap_or(1);
    for own in series.iter_mut().filter(|own| own.len() != rows) {
        if own.len() != 1 {
            return Err(Error::Size("the columns differ in length").into());
        }
        *own = own.new_from_index(0, rows);
    }
    Ok(series)
}
