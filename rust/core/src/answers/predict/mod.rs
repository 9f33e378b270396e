//! Answers for new rows, each from its own group's posterior.

mod by_column;
mod by_row;

use std::ops::Range;

use super::sparse_forms::SparseForms;
use crate::Result;
use crate::columns::{Nullable, Sink, Table};
use crate::design::Block;
use crate::design::NewRows;
use crate::dist::{Component, Probability, QuantileCache, Summary};
use crate::posterior::{Detail, Forms, Law, Likelihood, Model, Solution, Solver};
use crate::runtime::simd::{self, unrolled};
use crate::runtime::{memory, parallel};

/// What to tell of each new row.
#[derive(Clone, Copy)]
pub enum Prediction {
    /// `mean`, `sd`, `lower` and `upper` of the expected response.
    Interval {
        /// The probability within the interval.
        level: f64,
        /// Whether it is for a new observation instead.
        is_noisy: bool,
    },
    /// `residual`, `fitted`, `std_residual`, `leverage` and `cooks_distance`.
    Influence,
    /// The `residual` alone.
    Residual,
}

const INFLUENCE: [&str; 5] = ["residual", "fitted", "std_residual", "leverage", "cooks_distance"];

/// The summary of one latent variable, of which every prediction's is a stretched copy.
#[derive(Clone, Copy)]
struct UnitSummary {
    mean: f64,
    sd: f64,
    lower: f64,
    upper: f64,
}

impl UnitSummary {
    /// `None` if any part of `summary` is null or infinite.
    fn new(summary: Summary) -> Option<Self> {
        let [mean, sd, lower, upper] = summary.row().map(|value| value.finite().ok());
        Some(Self { mean: mean?, sd: sd?, lower: lower?, upper: upper? })
    }

    #[inline(always)]
    fn stretched(self, centre: f64, spread: f64) -> Summary {
        Summary {
            mean: (spread * self.mean + centre).into(),
            sd: (spread * self.sd).into(),
            lower: (spread * self.lower + centre).into(),
            upper: (spread * self.upper + centre).into(),
        }
    }
}

pub(super) struct SolvedGroup<L> {
    pub solution: Solution<L>,
    /// Present if intervals are wanted, and can be had that way.
    unit: Option<UnitSummary>,
}

/// Every group's posterior, kept because rows come in any order.
pub(super) struct Solved<L> {
    pub groups: Vec<SolvedGroup<L>>,
    pub forms: Vec<f64>,
}

pub(super) fn solve_all<M: Model>(
    model: &M,
    interval: Option<[Probability; 2]>,
    is_noisy: bool,
) -> Result<Solved<M::Law>> {
    let (p, groups) = (model.layout().terms, model.groups());
    let size = Forms::size(p);
    memory::require(groups, size, || format!("{groups} groups of {p} terms"))?;
    let mut forms = vec![0.0; groups * size];
    let grain = parallel::grain(model.cost());
    let tasks = forms.chunks_mut(grain * size).zip(parallel::pieces(0..groups, grain));
    let pieces = parallel::map(tasks.collect(), |(forms, groups): (&mut [f64], Range<usize>)| {
        let mut solver = model.solver(Detail::Forms);
        let mut cache = interval.map(QuantileCache::new);
        let solve = |(out, group): (&mut [f64], usize)| {
            let solution = solver.solve(p, group);
            out.copy_from_slice(solver.forms(p).values);
            let unit = cache.as_mut().and_then(|cache| {
                UnitSummary::new(cache.summary(&solution.law.unit_marginal(is_noisy)?))
            });
            SolvedGroup { solution, unit }
        };
        Ok(forms.chunks_exact_mut(size).zip(groups).map(solve).collect::<Vec<_>>())
    })?;
    Ok(Solved { groups: pieces.into_iter().flatten().collect(), forms })
}

/// One row of answers for each new row.
pub fn predict<M: Model>(model: &M, rows: &NewRows, prediction: Prediction) -> Result<Table> {
    rows.check(model.layout(), model.groups())?;
    let (names, interval, is_noisy) = match prediction {
        Prediction::Interval { level, is_noisy } => {
            (&Summary::NAMES[..], Some(Probability::interval(level)?), is_noisy)
        }
        Prediction::Influence => (&INFLUENCE[..], None, false),
        Prediction::Residual => (&INFLUENCE[..1], None, false),
    };
    let (p, design) = (model.layout().terms, rows.design());
    let solved = solve_all(model, interval, is_noisy)?;
    let is_dense = rows.groups.is_none() && design.is_dense();
    let (sparse, cost) = if model.is_spherical() {
        let has_lengths = !matches!(prediction, Prediction::Residual);
        let cost = design.entries().pow(2) / 4 + if is_dense { names.len() } else { 10 };
        (SparseForms::new(&solved.forms, design, has_lengths)?, cost)
    } else {
        (None, 5000)
    };
    let misses_cache = size_of_val(&solved.forms[..]) > simd::CACHE_BYTES;
    Table::build(names, parallel::tasks(design.rows(), cost, 1), |range, sink| {
        let mut predictor = Predictor::<M> {
            solved: &solved,
            sparse: sparse.as_ref(),
            prediction,
            ahead: rows.groups.filter(|_| misses_cache).unwrap_or_default(),
            cache: interval.map(QuantileCache::new),
            components: Vec::new(),
            centres: [0.0; Block::ROWS],
            squares: [0.0; Block::ROWS],
            scratch: vec![0.0; (p + 1) * if is_dense { Block::ROWS } else { 1 }],
        };
        simd::dispatch(
            #[inline(always)]
            || predictor.run(p, rows, range, is_dense, sink),
        )
    })
}

/// What one task needs to answer for its rows.
struct Predictor<'a, M: Model> {
    solved: &'a Solved<M::Law>,
    sparse: Option<&'a SparseForms>,
    prediction: Prediction,
    /// The rows' groups, if their posteriors are worth prefetching.
    ahead: &'a [u32],
    /// Present if intervals are wanted.
    cache: Option<QuantileCache>,
    components: Vec<Component>,
    /// From `sparse`: the locations of the block's rows.
    centres: [f64; Block::ROWS],
    /// The sums of squares of their loadings.
    squares: [f64; Block::ROWS],
    scratch: Vec<f64>,
}

impl<M: Model> Predictor<'_, M> {
    #[inline(always)]
    fn run(
        &mut self,
        p: usize,
        rows: &NewRows,
        range: Range<usize>,
        is_dense: bool,
        sink: &mut Sink,
    ) -> Result<()> {
        rows.for_each_block(
            range,
            is_dense,
            #[inline(always)]
            |block| {
                if let Some(sparse) = self.sparse {
                    sparse.combine(block, &mut self.centres, &mut self.squares);
                }
                let has_columns = is_dense || (self.sparse.is_some() && block.groups.is_none());
                if !(has_columns && self.by_column(p, block, sink).is_some()) {
                    unrolled!(p in [1 2 3 4 5] => self.by_row(p, block, sink));
                }
            },
        )
    }
}

/// One fitted row, and what its diagnostics are made of.
struct Influence {
    response: Nullable,
    fitted: f64,
    leverage: f64,
    /// Of this row's noise.
    variance: f64,
    /// Of the design.
    rank: usize,
}

impl Influence {
    /// The values of the columns that [`INFLUENCE`] names.
    #[inline(always)]
    fn row<L: Likelihood>(self) -> [Nullable; 5] {
        let Self { response, fitted, leverage, variance, rank } = self;
        let residual = L::residual(response.or_nan(), fitted);
        let standardised = residual / (variance * (1.0 - leverage)).sqrt();
        let distance = standardised * standardised * leverage / (rank as f64 * (1.0 - leverage));
        [residual.into(), fitted.into(), standardised.into(), leverage.into(), distance.into()]
    }
}

/// A row's `answers`, unless its `mark` is null or NaN and takes their place. A null response also
/// makes null of all but the fitted value, which comes second.
#[inline(always)]
fn settled<const N: usize>(
    mut answers: [Nullable; N],
    mark: Nullable,
    response: Nullable,
) -> [Nullable; N] {
    for (index, answer) in answers.iter_mut().enumerate() {
        let own = if mark.is_finite() { *answer } else { mark };
        *answer = if response.is_null() & (index != 1) { Nullable::NULL } else { own };
    }
    answers
}
