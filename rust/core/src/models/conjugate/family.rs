//! A prior and a likelihood chosen at run time, and their posteriors for a table of groups.

use std::borrow::Cow;
use std::ops::Range;

use super::batch::Batch;
use super::{
    Aggregates, Binomial, Conjugate, Flat, GammaResponse, KnownNoise, NormalGammaPrior,
    OverdispersedBinomial, OverdispersedPoisson, Poisson, UnknownNoise,
};
use crate::Result;
use crate::columns::{CheckedColumn, Column, Domain, Nullable, Sink, Table};
use crate::dist::{Beta, Gamma, Normal, Parameter, Parameters, Probability, QuantileCache};
use crate::models::{GroupNoise, ParameterColumn};
use crate::posterior::ColumnKind;
use crate::runtime::parallel;

/// A prior together with a likelihood.
#[derive(Clone, Copy)]
pub struct Family {
    /// The column that holds its posteriors.
    pub kind: ColumnKind,
    prior: &'static [Parameter],
    likelihood: &'static [Parameter],
    pub(super) is_normal: bool,
    pub(super) describe: fn(&Batch, &mut QuantileCache, &mut Sink),
    pub(super) surprise: fn(&Batch, &[f64], &[f64], &mut [Nullable]),
}

/// Where one parameter of a [`Family`] comes from.
pub enum ParameterSource<'a> {
    /// The same value for every group.
    Constant(f64),
    /// A value for each.
    Column(ParameterColumn<'a>),
}

impl Family {
    /// The family that Python calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "flat" => Self::of::<Flat, UnknownNoise>(),
            "normal_gamma" => Self::of::<NormalGammaPrior, UnknownNoise>(),
            "normal_normal" => Self::of::<Normal, KnownNoise>(),
            "normal_by_group" => Self::of::<Normal, GroupNoise>(),
            "beta_binomial" => Self::of::<Beta, Binomial>(),
            "beta_overdispersed" => Self::of::<Beta, OverdispersedBinomial>(),
            "gamma_poisson" => Self::of::<Gamma, Poisson>(),
            "gamma_overdispersed" => Self::of::<Gamma, OverdispersedPoisson>(),
            "gamma_gamma" => Self::of::<Gamma, GammaResponse>(),
            _ => return None,
        })
    }

    fn of<P: Conjugate<L>, L: Parameters>() -> Self {
        Self {
            kind: ColumnKind::of::<P::Posterior>(),
            prior: P::ALL,
            likelihood: L::ALL,
            is_normal: P::IS_NORMAL,
            describe: |batch, cache, sink| batch.describe::<P, L>(cache, sink),
            surprise: |batch, responses, sizes, out| batch.surprises::<P, L>(responses, sizes, out),
        }
    }

    /// The parameters of the prior, and then those of the likelihood.
    pub fn parameters(&self) -> impl Iterator<Item = &'static Parameter> {
        self.prior.iter().chain(self.likelihood)
    }

    /// The fields of [`Self::kind`], with a row for each group. `aggregates` refers to `inputs`,
    /// and there is one of `sources` for each of [`Self::parameters`].
    pub fn posteriors(
        &self,
        inputs: &[CheckedColumn],
        aggregates: Aggregates,
        sources: &[ParameterSource],
        level: f64,
    ) -> Result<Table> {
        let interval = Probability::interval(level)?;
        let columns: Vec<_> = inputs.iter().map(|input| input.column.clone()).collect();
        let readers: Vec<_> = sources.iter().zip(self.parameters()).map(Reader::new).collect();
        let tasks = parallel::tasks(Column::broadcast_rows(&columns)?, 30, 1);
        Table::build(&self.kind.fields(), tasks, |groups, sink| {
            let mut cache = QuantileCache::new(interval);
            let mut buffers = Vec::new();
            for groups in parallel::pieces(groups, Batch::ROWS) {
                let columns = Column::read_all(&columns, &groups, &mut buffers);
                for (input, values) in inputs.iter().zip(&columns) {
                    input.check(Nullable::unchecked(values))?;
                }
                let parameters = readers.iter().map(|reader| reader.read(groups.clone()));
                let parameters = parameters.collect::<Result<Vec<_>>>()?;
                let parameters: Vec<_> = parameters.iter().map(AsRef::as_ref).collect();
                let batch = Batch {
                    rows: groups.len(),
                    aggregates,
                    columns: &columns,
                    parameters: &parameters,
                };
                (self.describe)(&batch, &mut cache, sink);
            }
            Ok(())
        })
    }
}

/// Gives a parameter's values for one batch after another.
enum Reader<'a> {
    Repeated(Vec<Nullable>),
    Column(&'a ParameterColumn<'a>, Domain),
}

impl<'a> Reader<'a> {
    fn new((source, parameter): (&'a ParameterSource<'a>, &Parameter)) -> Self {
        match source {
            &ParameterSource::Constant(value) => Self::Repeated(vec![value.into(); Batch::ROWS]),
            ParameterSource::Column(column) => Self::Column(column, parameter.domain),
        }
    }

    fn read(&self, groups: Range<usize>) -> Result<Cow<'_, [Nullable]>> {
        match self {
            Self::Repeated(values) => Ok(values.into()),
            Self::Column(column, domain) => column.read(groups, *domain),
        }
    }
}
