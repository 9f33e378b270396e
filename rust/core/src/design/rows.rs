//! Rows as a model sees them: a design, a response, an offset, and what each row counts for.

use super::Design;
use super::block::{Block, Selection};
use crate::columns::{Column, Domain};
use crate::design::Usable;
use crate::{Error, Result};

/// A column whose values are checked, with the name that errors give it.
#[derive(Clone)]
pub struct Named<'a> {
    pub name: String,
    pub column: Column<'a>,
}

/// What each row counts for. Its noise has variance `sigma`² / `weights`.
#[derive(Clone, Default)]
pub struct Sizes<'a> {
    /// Precisions.
    pub weights: Option<Named<'a>>,
    /// Repeats.
    pub counts: Option<Named<'a>>,
    /// Known noise sds.
    pub sigma: Option<Named<'a>>,
}

/// [`Sizes`] for some rows, as numbers.
pub struct BlockSizes<'a> {
    /// Weights over sigma². It is infinite only where sigma is zero, and NaN where a weight or a
    /// sigma is not finite.
    pub precisions: Option<&'a [f64]>,
    pub counts: Option<&'a [f64]>,
}

pub type SizeBuffers = [[f64; Block::ROWS]; 3];

impl<'a> Sizes<'a> {
    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    fn all(&self) -> impl Iterator<Item = &Column<'a>> {
        self.multipliers().chain(self.sigma.iter().map(|named| &named.column))
    }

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
            Some(weights) => crate::runtime::simd::convert(weights, precisions, finite_or_nan),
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

#[inline(always)]
fn read_size<'a>(
    size: Option<&Named<'a>>,
    selection: &Selection,
    buffer: &'a mut [f64],
) -> Result<Option<&'a [f64]>> {
    let Some(Named { name, column }) = size else { return Ok(None) };
    let values = selection.read(column, buffer);
    Domain::NonNegative.check(name, values)?;
    Ok(Some(values))
}

/// Rows to fit, or to put to a fit.
pub struct Rows<'a> {
    pub(crate) design: Design<'a>,
    /// Absent in rows to predict.
    pub(crate) response: Option<Column<'a>>,
    pub(crate) offset: Option<Column<'a>>,
    pub(crate) sizes: Sizes<'a>,
}

impl<'a> Rows<'a> {
    /// Every column must have the design's number of rows.
    pub fn new(
        design: Design<'a>,
        response: Option<Column<'a>>,
        offset: Option<Column<'a>>,
        sizes: Sizes<'a>,
    ) -> Result<Self> {
        let rows = Self { design, response, offset, sizes };
        let mut columns = rows.response.iter().chain(&rows.offset).chain(rows.sizes.all());
        let is_consistent = columns.all(|column| column.rows() == rows.design.rows());
        drop(columns);
        is_consistent.then_some(rows).ok_or(Error::Size("the columns differ in length"))
    }

    /// The rows that can be fitted if the response `is_needed`, and otherwise predicted.
    pub(crate) fn usable(&self, is_needed: bool) -> Usable<'_> {
        let sigma = self.sizes.sigma.iter().map(|named| &named.column);
        let response = self.response.iter().filter(|_| is_needed);
        let others = self.design.sources().chain(response).chain(&self.offset).chain(sigma);
        Usable::new(others, self.sizes.multipliers())
    }
}
