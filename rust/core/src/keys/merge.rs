//! Joins the tables that several tasks made of the same key columns.

use std::ops::Range;

use super::order::Sorted;
use super::table::TableContents;
use super::values::KeyValues;
use super::word::Word;
use crate::Result;
use crate::runtime::parallel;

/// A group of one of several parts.
#[derive(Debug, Clone, Copy)]
pub struct Member {
    /// The part's place in the list of parts.
    pub part: u32,
    /// The group's number within that part.
    pub group: u32,
}

/// The distinct keys of all the tables, in ascending order.
pub struct Merged {
    /// Each key's group in every table that has it, in the order of the tables.
    pub members: Vec<Member>,
    /// Where each key starts in `members`, and then where the last one ends.
    pub bounds: Vec<usize>,
    /// The first row that holds each key.
    pub first_rows: Vec<u64>,
}

/// Merges `tables`. The first `per_shard` cover the lowest shard of the words, the next as many
/// cover the next shard, and so on.
pub fn merge<W: Word>(tables: &[TableContents<W>], per_shard: usize) -> Result<Merged> {
    if let Some(first) = &tables[0].values {
        return Ok(merge_by_value(tables, first.clone()));
    }
    let tasks = parallel::pieces(0..tables.len(), per_shard).collect();
    let shards = parallel::map(tasks, |parts| merge_shard(tables, parts))?;
    Ok(shards.into_iter().reduce(Merged::followed_by).expect("there is a table"))
}

/// Hashes say nothing of order, so the keys of all the shards are sorted together. `values` starts
/// as those of the first table.
fn merge_by_value<'a, W>(tables: &[TableContents<'a, W>], mut values: KeyValues<'a>) -> Merged {
    let mut members = Vec::new();
    for (table, part) in tables.iter().zip(0..) {
        let groups = table.first_rows.len();
        members.extend((0..groups as u32).map(|group| Member { part, group }));
        if let Some(own) = table.values.as_ref().filter(|_| part > 0) {
            values.extend(own, 0..groups);
        }
    }
    arrange(tables, &members, Sorted::of_values(&values, members.len()))
}

/// Merges the tables at `parts`, which hold exact words of one shard.
fn merge_shard<W: Word>(tables: &[TableContents<W>], parts: Range<usize>) -> Result<Merged> {
    let mut members = Vec::new();
    for part in parts.clone() {
        let groups = tables[part].ascending.iter();
        members.extend(groups.map(|&(_, group)| Member { part: part as u32, group }));
    }
    if parts.len() == 1 {
        let bounds = (0..=members.len()).collect();
        return Ok(Merged::new(tables, members, bounds));
    }
    let ascending = tables[parts].iter().flat_map(|table| &table.ascending);
    let words: Vec<_> = ascending.map(|&(word, _)| word).collect();
    Ok(arrange(tables, &members, Sorted::of_words(&words)?))
}

/// Puts `members` in the order that their keys were `sorted` into.
fn arrange<W>(tables: &[TableContents<W>], members: &[Member], sorted: Sorted) -> Merged {
    let members = sorted.order.iter().map(|&place| members[place as usize]).collect();
    Merged::new(tables, members, sorted.bounds)
}

impl Merged {
    fn new<W>(tables: &[TableContents<W>], members: Vec<Member>, bounds: Vec<usize>) -> Self {
        let first_row = |run: &[usize]| {
            let Member { part, group } = members[run[0]];
            tables[part as usize].first_rows[group as usize]
        };
        Self { first_rows: bounds.windows(2).map(first_row).collect(), members, bounds }
    }

    /// Appends `later`, whose keys are all greater.
    fn followed_by(mut self, later: Self) -> Self {
        let start = self.members.len();
        self.bounds.extend(later.bounds[1..].iter().map(|bound| start + bound));
        self.members.extend(later.members);
        self.first_rows.extend(later.first_rows);
        self
    }
}
