//! A struct column with one posterior in each row. Its field names tell its kind.

use std::ops::Range;
use std::slice;

use crate::columns::{Column, Domain, Missing, Nullable, Sink};
use crate::dist::{
    Beta, Distribution, Gamma, Marginal, Normal, NormalGamma, Parameter, Parameters, Posterior,
    QuantileCache, StudentT, Summary, Tabulated,
};
use crate::{Error, Result};

/// A row's posterior, or what stands in its place.
pub type MaybeMarginal = std::result::Result<Posterior, Missing>;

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

/// Reads the column of this name, given the values of each of the fields that hold its posteriors.
type Reader = fn(&str, &[&[Nullable]]) -> Result<Vec<MaybeMarginal>>;

/// One kind of posterior column.
#[derive(Clone, Copy)]
pub struct ColumnKind {
    /// The fields that hold the posterior.
    pub parameters: &'static [Parameter],
    read: Reader,
}

impl ColumnKind {
    /// The kind for a posterior of any shape.
    pub const TABULATED: Self = Self { parameters: &TABULATED_FIELDS, read: read_tabulated };

    const ALL: [Self; 6] = [
        Self::of::<Normal>(),
        Self::of::<StudentT>(),
        Self::of::<NormalGamma>(),
        Self::of::<Beta>(),
        Self::of::<Gamma>(),
        Self::TABULATED,
    ];

    /// The kind that holds a `P`.
    pub const fn of<P: OneParameter>() -> Self {
        Self { parameters: P::ALL, read: read_exact::<P> }
    }

    /// The kind that has exactly these `fields`, in any order.
    pub fn with_fields(fields: &[&str]) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| {
            let own = kind.fields();
            own.len() == fields.len() && own.iter().all(|name| fields.contains(name))
        })
    }

    /// Writes a row to a table with the fields of [`Self::TABULATED`], given the number of
    /// observations `n` and the `quantiles` at [`Tabulated::probabilities`].
    pub fn push_quantiles(
        sink: &mut Sink,
        n: f64,
        summary: Summary,
        quantiles: std::result::Result<[f64; Tabulated::COUNT], Missing>,
    ) {
        const START: usize = Summary::NAMES_WITH_N.len();
        let mut row = [Nullable::from(n); START + Tabulated::COUNT];
        row[1..START].copy_from_slice(&summary.row());
        match quantiles {
            Ok(quantiles) => {
                // Quantiles that are found one by one may be out of order in their last digits.
                let mut highest = f64::NEG_INFINITY;
                for (field, quantile) in row[START..].iter_mut().zip(quantiles) {
                    highest = if quantile < highest { highest } else { quantile };
                    *field = highest.into();
                }
            }
            Err(missing) => row[START..].fill(missing.into()),
        }
        sink.append(|field| slice::from_ref(&row[field]));
    }

    /// The same for any `distribution`, with the interval that `cache` holds.
    pub fn push_distribution(
        sink: &mut Sink,
        n: f64,
        distribution: &dyn Distribution,
        cache: &mut QuantileCache,
    ) {
        let quantiles = Tabulated::quantiles_of(distribution).ok_or(Missing::Null);
        Self::push_quantiles(sink, n, cache.summary(distribution), quantiles);
    }

    /// The names of its fields: the summary, and then the parameters that are not part of it.
    pub fn fields(self) -> Vec<&'static str> {
        let parameters = self.parameters.iter().map(|parameter| parameter.name);
        let others = parameters.filter(|name| !Summary::NAMES.contains(name));
        Summary::NAMES_WITH_N.into_iter().chain(others).collect()
    }
}

/// What stands for `row`, if it has no finite value in one of the `fields`.
#[inline(always)]
fn missing_in(fields: &[&[Nullable]], row: usize) -> Option<Missing> {
    let missing = fields.iter().filter_map(|field| field[row].finite().err());
    missing.max_by_key(|&missing| missing == Missing::NaN)
}

fn read_exact<P: OneParameter>(_name: &str, fields: &[&[Nullable]]) -> Result<Vec<MaybeMarginal>> {
    let read = |row| {
        if let Some(missing) = missing_in(fields, row) {
            return Err(missing);
        }
        let posterior = P::from_fn(|place| fields[place][row].or_nan());
        if posterior.is_degenerate() {
            return Err(Missing::Null);
        }
        Ok(Posterior::Exact(posterior.marginal()))
    };
    Ok((0..fields[0].len()).map(read).collect())
}

/// The moments, and then the quantiles from the lowest to the highest.
const TABULATED_FIELDS: [Parameter; 2 + Tabulated::COUNT] = {
    macro_rules! real {
        ($($name:ident)*) => { [$(Parameter { name: stringify!($name), domain: Domain::Real }),*] };
    }
    real!(mean sd q1 q2 q3 q4 q5 q6 q7 q8 q9 q10 q11 q12 q13 q14 q15)
};

fn read_tabulated(name: &str, fields: &[&[Nullable]]) -> Result<Vec<MaybeMarginal>> {
    let (means, sds, fields) = (fields[0], fields[1], &fields[2..]);
    let read = |row: usize| {
        if let Some(missing) = missing_in(fields, row) {
            return Ok(Err(missing));
        }
        let quantiles = std::array::from_fn(|place| fields[place][row].or_nan());
        if let Some(pair) = quantiles.windows(2).find(|pair| pair[1] < pair[0]) {
            let label = format!("each of the fields q1 to q15 of column '{name}'");
            return Err(Error::value(&label, "at least the one before it", pair[1]));
        }
        let table = Tabulated::new(quantiles, means[row].get(), sds[row].get());
        Ok(table.map(|table| Posterior::Tabulated(Box::new(table))).ok_or(Missing::Null))
    };
    (0..means.len()).map(read).collect()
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
        (self.kind.read)(self.name, &fields)
    }
}
