//! Rows as a model sees them: a design, responses, an offset, and what each row counts for.

use super::block::{Block, Selection};
use super::{Design, Usable};
use crate::columns::{Column, Domain};
use crate::runtime::simd::convert;
use crate::{Error, Result};

/// A column whose values are checked, with the name that errors give it.
#[derive(Clone)]
pub struct NamedColumn<'a> {
    /// What the user calls the column.
    pub name: String,
    /// Its values.
    pub column: Column<'a>,
}

/// What each row counts for. Its noise has variance `sigma`² / `weights`.
#[derive(Clone, Default)]
pub struct Sizes<'a> {
    /// Relative precisions.
    pub weights: Option<NamedColumn<'a>>,
    /// How many times each row was observed.
    pub counts: Option<NamedColumn<'a>>,
    /// Known standard deviations of the noise.
    pub sigma: Option<NamedColumn<'a>>,
}

/// [`Sizes`] for some rows, as numbers.
pub struct BlockSizes<'a> {
    /// Weights over sigma². It is infinite only where sigma is zero, and NaN where a weight or a
    /// sigma is not finite.
    pub precisions: Option<&'a [f64]>,
    /// How many times each row was observed.
    pub counts: Option<&'a [f64]>,
}

/// Scratch space for reading [`Sizes`].
pub type SizeBuffers = [[f64; Block::ROWS]; 3];

impl<'a> Sizes<'a> {
    /// Whether every row counts as one observation of unit weight.
    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    fn all(&self) -> impl Iterator<Item = &Column<'a>> {
        self.multipliers().chain(self.sigma.iter().map(|named| &named.column))
    }

    /// The sizes for which a zero drops the row.
    fn multipliers(&self) -> impl Iterator<Item = &Column<'a>> {
        self.weights.iter().chain(&self.counts).map(|named| &named.column)
    }

    /// Reads and checks the sizes of usable rows.
    #[inline(always)]
    pub(crate) fn read<'b>(
        &self,
        selection: &Selection,
        [own_weights, own_counts, precisions]: &'b mut SizeBuffers,
    ) -> Result<BlockSizes<'b>>
    where
        'a: 'b,
    {
        let counts = read_size(self.counts.as_ref(), selection, own_counts)?;
        let precisions = &mut precisions[..selection.count()];
        let finite_or_nan = |value: f64| if value < f64::INFINITY { value } else { f64::NAN };
        match read_size(self.weights.as_ref(), selection, own_weights)? {
            Some(weights) => convert(weights, precisions, finite_or_nan),
            None if self.sigma.is_some() => precisions.fill(1.0),
            None => return Ok(BlockSizes { precisions: None, counts }),
        }
        if let Some(sigmas) = read_size(self.sigma.as_ref(), selection, own_weights)? {
            for (precision, &sigma) in precisions.iter_mut().zip(sigmas) {
                *precision /= finite_or_nan(sigma * sigma);
            }
        }
        Ok(BlockSizes { precisions: Some(precisions), counts })
    }
}

/// The selected values of `size`, if there is one. A negative value is an error.
#[inline(always)]
fn read_size<'a>(
    size: Option<&NamedColumn<'a>>,
    selection: &Selection,
    buffer: &'a mut [f64],
) -> Result<Option<&'a [f64]>> {
    let Some(NamedColumn { name, column }) = size else { return Ok(None) };
    let values = selection.read(column, buffer);
    Domain::NonNegative.check(name, values)?;
    Ok(Some(values))
}

/// Rows to fit, or to put to a fit.
pub struct Rows<'a> {
    pub(crate) design: Design<'a>,
    /// Rows to predict have none.
    pub(crate) responses: Vec<Column<'a>>,
    /// A known part of each row's linear predictor.
    pub(crate) offset: Option<Column<'a>>,
    pub(crate) sizes: Sizes<'a>,
    /// The trials of which a response counts the successes.
    pub(crate) trials: Option<NamedColumn<'a>>,
    /// The time or area over which a response counts events.
    pub(crate) exposure: Option<NamedColumn<'a>>,
}

impl<'a> Rows<'a> {
    /// Every column must have the design's number of rows.
    pub fn new(
        design: Design<'a>,
        responses: Vec<Column<'a>>,
        offset: Option<Column<'a>>,
        sizes: Sizes<'a>,
    ) -> Result<Self> {
        let rows = Self { design, responses, offset, sizes, trials: None, exposure: None };
        let mut columns = rows.responses.iter().chain(&rows.offset).chain(rows.sizes.all());
        let is_consistent = columns.all(|column| column.rows() == rows.design.rows());
        drop(columns);
        is_consistent.then_some(rows).ok_or(Error::Size("the columns differ in length"))
    }

    /// The same rows, with responses that count events among `trials` or over an `exposure`. As
    /// under counts, a null or a zero there drops the row.
    pub fn out_of(
        self,
        trials: Option<NamedColumn<'a>>,
        exposure: Option<NamedColumn<'a>>,
    ) -> Result<Self> {
        let rows = Self { trials, exposure, ..self };
        let is_consistent = rows.extents().all(|column| column.rows() == rows.design.rows());
        is_consistent.then_some(rows).ok_or(Error::Size("the columns differ in length"))
    }

    fn extents(&self) -> impl Iterator<Item = &Column<'a>> {
        self.trials.iter().chain(&self.exposure).map(|named| &named.column)
    }

    /// The response of a model that takes just one.
    pub(crate) fn only_response(&self) -> Result<&Column<'a>> {
        match &self.responses[..] {
            [response] => Ok(response),
            _ => Err(Error::Size("this model takes exactly one response")),
        }
    }

    /// The rows that can be fitted if `needs_response`, and otherwise those that can be predicted.
    pub(crate) fn usable(&self, needs_response: bool) -> Usable<'_> {
        Usable::new(self.others(needs_response), self.sizes.multipliers().chain(self.extents()))
    }

    /// The rows that could be fitted if they had trials or exposure, which they may lack.
    pub(crate) fn usable_at_any_extent(&self) -> Usable<'_> {
        Usable::new(self.others(true).chain(self.extents()), self.sizes.multipliers())
    }

    /// The columns in which a null drops a row, but a zero does not.
    fn others(&self, needs_response: bool) -> impl Iterator<Item = &Column<'a>> {
        let sigma = self.sizes.sigma.iter().map(|named| &named.column);
        let responses = self.responses.iter().filter(move |_| needs_response);
        self.design.sources().chain(responses).chain(&self.offset).chain(sigma)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Values;

    fn named(values: &[f64]) -> Option<NamedColumn<'_>> {
        Some(NamedColumn { name: "size".into(), column: Values::F64(values).into() })
    }

    fn precisions(sizes: &Sizes) -> Result<Option<Vec<f64>>> {
        let mut buffers = [[0.0; Block::ROWS]; 3];
        let read = sizes.read(&Selection { range: 0..2, positions: None }, &mut buffers)?;
        Ok(read.precisions.map(Vec::from))
    }

    #[test]
    fn a_precision_is_the_weight_over_the_variance() {
        let mut sizes = Sizes::default();
        assert_eq!(precisions(&sizes), Ok(None));
        sizes.sigma = named(&[2.0, 0.5]);
        assert_eq!(precisions(&sizes), Ok(Some(vec![0.25, 4.0])));
        sizes.weights = named(&[3.0, 5.0]);
        assert_eq!(precisions(&sizes), Ok(Some(vec![0.75, 20.0])));
        sizes.weights = named(&[3.0, f64::INFINITY]);
        assert!(precisions(&sizes).unwrap().unwrap()[1].is_nan());
        sizes.counts = named(&[1.0, -1.0]);
        assert_eq!(precisions(&sizes), Err(Error::value("size", "zero or more", -1.0)));
    }
}
