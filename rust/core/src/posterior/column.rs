//! A struct column with one posterior in each row. Its field names tell its kind.

use std::ops::Range;

use crate::Result;
use crate::columns::{Column, Missing, Nullable};
use crate::dist::{
    Beta, Gamma, Marginal, Normal, NormalGamma, Parameter, Parameters, StudentT, Summary,
};

/// A row's posterior, or what stands in its place.
pub type MaybeMarginal = std::result::Result<Marginal, Missing>;

/// The posterior of one mean, proportion or rate, as the parameters that a column keeps.
pub trait OneParameter: Parameters {
    /// The distribution of that mean, proportion or rate.
    fn marginal(self) -> Marginal;

    /// Whether there is an estimate but no distribution, as after equal rows.
    #[inline(always)]
    fn is_degenerate(self) -> bool {
        false
    }
}

impl OneParameter for Normal {
    #[inline(always)]
    fn marginal(self) -> Marginal {
        Marginal::Normal(self)
    }
}

impl OneParameter for StudentT {
    #[inline(always)]
    fn marginal(self) -> Marginal {
        Marginal::StudentT(self)
    }
}

impl OneParameter for NormalGamma {
    #[inline(always)]
    fn marginal(self) -> Marginal {
        Marginal::StudentT(self.of_mean())
    }

    #[inline(always)]
    fn is_degenerate(self) -> bool {
        self.rate == 0.0
    }
}

impl OneParameter for Beta {
    #[inline(always)]
    fn marginal(self) -> Marginal {
        Marginal::Beta(self)
    }
}

impl OneParameter for Gamma {
    #[inline(always)]
    fn marginal(self) -> Marginal {
        Marginal::Gamma(self)
    }
}

/// One kind of posterior column.
#[derive(Clone, Copy)]
pub struct ColumnKind {
    /// The fields that hold the posterior.
    pub parameters: &'static [Parameter],
    /// Reads one row, given the values of each of those fields.
    read: fn(&[&[Nullable]], usize) -> MaybeMarginal,
}

impl ColumnKind {
    const ALL: [Self; 5] = [
        Self::of::<Normal>(),
        Self::of::<StudentT>(),
        Self::of::<NormalGamma>(),
        Self::of::<Beta>(),
        Self::of::<Gamma>(),
    ];

    /// The kind that holds a `P`.
    pub const fn of<P: OneParameter>() -> Self {
        Self { parameters: P::ALL, read: read_row::<P> }
    }

    /// The kind that has exactly these `fields`, in any order.
    pub fn with_fields(fields: &[&str]) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| {
            let own = kind.fields();
            own.len() == fields.len() && own.iter().all(|name| fields.contains(name))
        })
    }

    /// The names of its fields: the summary, and then the parameters that are not part of it.
    pub fn fields(self) -> Vec<&'static str> {
        let parameters = self.parameters.iter().map(|parameter| parameter.name);
        let others = parameters.filter(|name| !Summary::NAMES.contains(name));
        Summary::NAMES_WITH_N.into_iter().chain(others).collect()
    }
}

fn read_row<P: OneParameter>(fields: &[&[Nullable]], row: usize) -> MaybeMarginal {
    let missing = fields.iter().filter_map(|field| field[row].finite().err());
    if let Some(missing) = missing.max_by_key(|&missing| missing == Missing::NaN) {
        return Err(missing);
    }
    let posterior = P::from_fn(|place| fields[place][row].or_nan());
    if posterior.is_degenerate() { Err(Missing::Null) } else { Ok(posterior.marginal()) }
}

/// A column of posteriors in the user's table.
pub struct PosteriorColumn<'a> {
    /// What errors call it.
    pub name: &'a str,
    /// Which distributions it holds.
    pub kind: ColumnKind,
    /// One for each of the kind's parameters.
    pub fields: Vec<Column<'a>>,
}

impl PosteriorColumn<'_> {
    /// The number of posteriors.
    pub fn rows(&self) -> usize {
        self.fields[0].rows()
    }

    /// The posteriors of `rows`, whose parameters are checked. A column of one row is repeated.
    pub fn read(&self, rows: Range<usize>) -> Result<Vec<MaybeMarginal>> {
        let mut buffers = Vec::new();
        let fields = Column::read_all(&self.fields, &rows, &mut buffers);
        for (Parameter { name, domain }, values) in self.kind.parameters.iter().zip(&fields) {
            let label = format!("field '{name}' of column '{}'", self.name);
            domain.check(&label, Nullable::unchecked(values))?;
        }
        Ok((0..rows.len()).map(|row| (self.kind.read)(&fields, row)).collect())
    }
}
