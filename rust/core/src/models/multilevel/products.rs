//! The cross-products that involve group effects. Those of the fixed terms alone are `Stats`.
//!
//! A *key* is a grouping, or after them the key of the noise if that is none of them. There is a
//! table for each grouping and for each pair of groupings, which the key of the noise also splits.
//! A varying column that has an intercept beside it is measured from its mean.

use super::cells::{Cells, KeyLevels, level_of_each};
use super::grouping::{Grouping, Moments};
use crate::design::Layout;
use crate::numeric::add_scaled;
use crate::runtime::parallel;
use crate::{Error, Result};

/// What a multilevel model is made of, whatever its rows.
#[derive(Debug, Clone, PartialEq)]
pub struct Structure {
    /// The fixed terms.
    pub fixed: Layout,
    /// In the order of the formula.
    pub groupings: Vec<Grouping>,
    /// The key whose levels each have their own noise.
    pub noise: Option<usize>,
}

/// Two groupings whose columns are multiplied, the earlier first.
///
/// A cell of different groupings holds a row for each column of the first, with its products with
/// those of the second. If they are the same, each row goes on with the fixed terms and the
/// response, and the number of observations follows the last.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pair {
    /// That of the rows.
    pub first: usize,
    /// That of the columns.
    pub second: usize,
}

impl Structure {
    /// The number of keys.
    pub fn keys(&self) -> usize {
        self.groupings.len().max(self.noise.map_or(0, |key| key + 1))
    }

    /// The pair of each table. Those of one grouping come first, in order.
    pub fn pairs(&self) -> Vec<Pair> {
        let all = 0..self.groupings.len();
        let own = all.clone().map(|first| Pair { first, second: first });
        own.chain(all.flat_map(|second| (0..second).map(move |first| Pair { first, second })))
            .collect()
    }

    /// The keys of a pair's table.
    pub fn keys_of(&self, Pair { first, second }: Pair) -> Vec<usize> {
        let mut keys = vec![first, second];
        keys.dedup();
        keys.extend(self.noise.filter(|noise| !keys.contains(noise)));
        keys
    }

    /// The length of a row in a cell of the pair's table.
    pub(super) fn row_length(&self, Pair { first, second }: Pair) -> usize {
        self.groupings[second].columns() + if first == second { self.fixed.width() } else { 0 }
    }

    /// The sums in such a cell.
    pub fn width(&self, pair: Pair) -> usize {
        let count = usize::from(pair.first == pair.second);
        self.groupings[pair.first].columns() * self.row_length(pair) + count
    }
}

/// Mergeable statistics of a multilevel model.
#[derive(Debug, Clone)]
pub struct CrossProducts {
    /// Of the model.
    pub structure: Structure,
    /// The number of levels of each key.
    pub levels: Vec<usize>,
    /// The number of observations.
    pub n: f64,
    /// The sum over them of the square of the sigma known by row, or else of one.
    pub sigma_squares: f64,
    /// Of each column of each grouping.
    pub moments: Vec<Vec<Moments>>,
    /// One for each of [`Structure::pairs`].
    pub tables: Vec<Cells>,
}

impl CrossProducts {
    /// Refuses parts that do not fit together, as from a damaged file.
    pub fn checked(self) -> Result<Self> {
        let structure = &self.structure;
        let pairs = structure.pairs();
        let is_whole = |(&pair, table): (&Pair, &Cells)| {
            let keys = structure.keys_of(pair);
            let has_key = |(ids, &key): (&Vec<u32>, &usize)| {
                let mut is_seen = vec![false; self.levels[key]];
                let is_valid = ids
                    .iter()
                    .all(|&id| is_seen.get_mut(id as usize).map(|own| *own = true).is_some());
                ids.len() == table.count() && is_valid && !is_seen.contains(&false)
            };
            table.levels.len() == keys.len()
                && table.levels.iter().zip(&keys).all(has_key)
                && table.sums.len() == table.count() * structure.width(pair)
        };
        let fits = self.levels.len() == structure.keys()
            && self
                .moments
                .iter()
                .map(Vec::len)
                .eq(structure.groupings.iter().map(Grouping::columns))
            && self.tables.len() == pairs.len()
            && pairs.iter().zip(&self.tables).all(is_whole);
        fits.then_some(self).ok_or(Error::Size("the cross-products do not fit the model"))
    }

    /// Each table, with its pair.
    pub(super) fn tables(&self) -> impl Iterator<Item = (Pair, &Cells)> {
        self.structure.pairs().into_iter().zip(&self.tables)
    }

    /// The level of `key` in each cell of the pair's `table`, if that is one of its keys.
    pub(super) fn levels_in<'a>(
        &self,
        pair: Pair,
        table: &'a Cells,
        key: usize,
    ) -> Option<KeyLevels<'a>> {
        let place = self.structure.keys_of(pair).iter().position(|&own| own == key)?;
        Some(KeyLevels { ids: &table.levels[place], count: self.levels[key] })
    }

    /// The levels of two keys in each cell of some table that has both.
    pub(super) fn levels_of_both(&self, a: usize, b: usize) -> [KeyLevels<'_>; 2] {
        let both = |(pair, table)| {
            Some([self.levels_in(pair, table, a)?, self.levels_in(pair, table, b)?])
        };
        self.tables().find_map(both).expect("any two keys share a table")
    }

    /// The level of the key `outer` that holds each level of `inner`, if that is nested in it.
    pub(super) fn holders(&self, inner: usize, outer: usize) -> Option<Vec<u32>> {
        let [inner, outer] = self.levels_of_both(inner, outer);
        level_of_each(&inner, &outer)
    }

    /// The observations in each level of a grouping.
    pub fn observations(&self, grouping: usize) -> Vec<f64> {
        let table = &self.tables[grouping];
        let width = self.structure.width(Pair { first: grouping, second: grouping });
        let mut totals = vec![0.0; self.levels[grouping]];
        for (cell, &level) in table.sums.chunks_exact(width).zip(&table.levels[0]) {
            totals[level as usize] += cell[width - 1];
        }
        totals
    }

    /// The same rows, each counted `share` times as much.
    pub fn discounted(&self, share: f64) -> Self {
        let mut own = self.clone();
        let squares = own.moments.iter_mut().flatten().map(|own| &mut own.squares);
        let sums = own.tables.iter_mut().flat_map(|table| &mut table.sums);
        sums.chain(squares)
            .chain([&mut own.n, &mut own.sigma_squares])
            .for_each(|sum| *sum *= share);
        own
    }

    /// Those of the rows of all `parts`. For each key, `levels` counts the merged levels, and
    /// `targets[key][part]` gives the one that each level of that part becomes.
    pub fn merged(parts: &[&Self], targets: &[Vec<&[u32]>], levels: Vec<usize>) -> Result<Self> {
        let structure = parts[0].structure.clone();
        let n = parts.iter().map(|part| part.n).sum();
        let merged_moments = |grouping: usize, column: usize| {
            let all = || {
                parts
                    .iter()
                    .filter(|part| part.n > 0.0)
                    .map(|part| (part.n, part.moments[grouping][column]))
            };
            let origin = all().next().map_or(0.0, |(_, own)| own.mean);
            let mean =
                origin + all().map(|(own_n, own)| own_n / n * (own.mean - origin)).sum::<f64>();
            let squares =
                all().map(|(own_n, own)| own.squares + own_n * (own.mean - mean).powi(2)).sum();
            Moments { mean, squares }
        };
        let of_grouping = |(index, grouping): (usize, &Grouping)| {
            (0..grouping.columns()).map(|column| merged_moments(index, column)).collect()
        };
        let moments: Vec<Vec<_>> =
            structure.groupings.iter().enumerate().map(of_grouping).collect();

        let tables =
            parallel::map(structure.pairs().into_iter().enumerate().collect(), |(index, pair)| {
                let keys = structure.keys_of(pair);
                let aligned = |(place, part): (usize, &&Self)| {
                    let mut table = part.tables[index].clone();
                    for (ids, &key) in table.levels.iter_mut().zip(&keys) {
                        ids.iter_mut().for_each(|id| *id = targets[key][place][*id as usize]);
                    }
                    part.recentre(pair, &mut table, &moments);
                    table
                };
                let tables: Vec<_> = parts.iter().enumerate().map(aligned).collect();
                let counts: Vec<_> = keys.iter().map(|&key| levels[key]).collect();
                Cells::added(&tables, &counts, structure.width(pair))
            })?;
        let sigma_squares = parts.iter().map(|part| part.sigma_squares).sum();
        Ok(Self { structure, levels, n, sigma_squares, moments, tables })
    }

    /// Measures the varying columns of one of its tables from the means in `moments` instead.
    fn recentre(&self, pair: Pair, table: &mut Cells, moments: &[Vec<Moments>]) {
        // Each column gains a multiple of its term's intercept.
        let shifts = |grouping: usize| -> Vec<(usize, usize, f64)> {
            let shift = |column: usize| {
                self.moments[grouping][column].mean - moments[grouping][column].mean
            };
            let anchors = self.structure.groupings[grouping].anchors().into_iter().enumerate();
            anchors.filter_map(|(column, anchor)| Some((column, anchor?, shift(column)))).collect()
        };
        let (of_rows, of_columns) = (shifts(pair.first), shifts(pair.second));
        let length = self.structure.row_length(pair);
        for cell in table.sums.chunks_exact_mut(self.structure.width(pair)) {
            for &(row, anchor, shift) in &of_rows {
                let (earlier, own) = cell.split_at_mut(row * length);
                add_scaled(&mut own[..length], shift, &earlier[anchor * length..][..length]);
            }
            for &(column, anchor, shift) in &of_columns {
                cell.chunks_exact_mut(length).for_each(|row| row[column] += shift * row[anchor]);
            }
        }
    }
}
