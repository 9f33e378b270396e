//! The order in which effects are eliminated, and which of them each one touches.
//!
//! The grouping with the most effects, and any large ones that it is nested in, form the *chain*.
//! Their levels are eliminated one at a time, each after those that it holds. All else is *dense*:
//! the large groupings (the *head*), and then the *tail*: the small ones, the fixed terms and the response.
//! Bates, Alday and Kokandakar (2025, arXiv 2505.11674) describe such blocks.
//!
//! The *front* is the matrix that elimination updates. It has a *slot* for each effect of one level
//! of each stage of the chain but the first, and then one for each dense variable.

use std::ops::Range;

use super::products::CrossProducts;
use crate::{Error, Result};

/// With fewer effects than this, a grouping costs little wherever it is.
const LARGE: usize = 128;

/// The most effects outside the chain.
pub const MAX_DENSE_EFFECTS: usize = 20_000;

/// One grouping of the chain. Its levels have *positions*, in the order of their elimination.
pub struct Stage {
    pub grouping: usize,
    /// The effects of each level.
    pub columns: usize,
    /// The slots of the stages above it.
    pub above: Range<usize>,
    /// The position of each level.
    pub positions: Vec<u32>,
    /// The level at each position.
    pub order: Vec<u32>,
    /// For each position, that of the level above that holds it. The last stage has none.
    pub parents: Vec<u32>,
    /// The slots of the dense effects that each position touches, in ascending order.
    crossed: Vec<u32>,
    /// Where each position's start in `crossed`, and then where the last ends.
    starts: Vec<usize>,
    /// The length of a row, but for its crossed slots.
    least_width: usize,
}

impl Stage {
    pub fn levels(&self) -> usize {
        self.positions.len()
    }

    /// The first of its own slots, unless it is the first stage.
    #[inline(always)]
    pub fn slot(&self) -> usize {
        self.above.start - self.columns
    }

    #[inline(always)]
    pub fn crossed(&self, position: usize) -> &[u32] {
        &self.crossed[self.starts[position]..self.starts[position + 1]]
    }

    /// Where a position's rows lie among those of the stage. It has one for each of its effects,
    /// with an entry for its own effects, those above, its crossed ones, and the fixed terms and
    /// the response.
    #[inline(always)]
    pub fn rows(&self, position: usize) -> Range<usize> {
        let start =
            |position: usize| self.columns * (position * self.least_width + self.starts[position]);
        start(position)..start(position + 1)
    }

    /// The entries in all its rows.
    pub fn entries(&self) -> usize {
        self.rows(self.levels() - 1).end
    }
}

/// Where a grouping's effects are.
#[derive(Clone, Copy)]
pub enum Home {
    /// In this stage of the chain.
    Stage(usize),
    /// From this slot on, level by level.
    Dense(usize),
}

pub struct Plan {
    /// From the finest grouping up.
    pub stages: Vec<Stage>,
    /// For each grouping.
    pub homes: Vec<Home>,
    /// The slots of the head.
    pub head: Range<usize>,
    /// The slots of the fixed terms. The response has the next, which is the last.
    pub fixed: Range<usize>,
}

impl Plan {
    pub fn new(products: &CrossProducts) -> Result<Self> {
        let groupings = &products.structure.groupings;
        let effects = |grouping: usize| products.levels[grouping] * groupings[grouping].columns();
        let mut by_size: Vec<_> = (0..groupings.len()).collect();
        by_size.sort_by_key(|&grouping| std::cmp::Reverse(effects(grouping)));

        let (mut chain, mut holders, mut dense) = (vec![by_size[0]], Vec::new(), Vec::new());
        for &grouping in &by_size[1..] {
            let is_large = effects(grouping) >= LARGE;
            match is_large.then(|| products.holders(chain[chain.len() - 1], grouping)).flatten() {
                Some(own) => {
                    chain.push(grouping);
                    holders.push(own);
                }
                None => dense.push(grouping),
            }
        }
        let dense_effects: usize = dense.iter().map(|&grouping| effects(grouping)).sum();
        if dense_effects > MAX_DENSE_EFFECTS {
            let [largest, crossed] = [chain[0], dense[0]].map(|own| &groupings[own].name);
            return Err(Error::Model(format!(
                "'{crossed}' and any others that cross '{largest}' have {dense_effects} effects, \
                 and the limit is {MAX_DENSE_EFFECTS}; merge rare levels, or if one lies within \
                 the other, write (1 | outer/inner)"
            )));
        }

        let mut homes = vec![Home::Stage(0); groupings.len()];
        chain.iter().enumerate().for_each(|(stage, &own)| homes[own] = Home::Stage(stage));
        let chain_slots = chain[1..].iter().map(|&own| groupings[own].columns()).sum();
        let (mut slot, mut head) = (chain_slots, chain_slots..chain_slots);
        for &grouping in &dense {
            homes[grouping] = Home::Dense(slot);
            slot += effects(grouping);
            if effects(grouping) >= LARGE {
                head.end = slot;
            }
        }
        let fixed = slot..slot + products.structure.fixed.terms;
        let mut plan = Self { stages: Vec::new(), homes, head, fixed };
        for (&grouping, (positions, parents)) in
            chain.iter().zip(depth_first(products, &chain, &holders))
        {
            let stage = plan.next_stage(products, grouping, positions, parents);
            plan.stages.push(stage);
        }
        Ok(plan)
    }

    /// The stage that follows those planned so far. A level has the rows of those that it holds, so
    /// it touches whatever they do.
    fn next_stage(
        &self,
        products: &CrossProducts,
        grouping: usize,
        positions: Vec<u32>,
        parents: Vec<u32>,
    ) -> Stage {
        let groupings = &products.structure.groupings;
        let mut touches: Vec<(u32, u32)> = Vec::new();
        for (other, home) in self.homes.iter().enumerate() {
            let &Home::Dense(first) = home else { continue };
            let columns = groupings[other].columns() as u32;
            let [own, theirs] = products.levels_of_both(grouping, other);
            for (&level, &crossed) in own.ids.iter().zip(theirs.ids) {
                let start = first as u32 + crossed * columns;
                touches
                    .extend((start..start + columns).map(|slot| (positions[level as usize], slot)));
            }
        }
        touches.sort_unstable();
        touches.dedup();
        let mut starts = vec![0; positions.len() + 1];
        touches.iter().for_each(|&(position, _)| starts[position as usize + 1] += 1);
        (1..starts.len()).for_each(|position| starts[position] += starts[position - 1]);

        let columns = groupings[grouping].columns();
        let above =
            self.stages.last().map_or(0, |below| below.above.start + columns)..self.head.start;
        let least_width = columns + above.len() + self.fixed.len() + 1;
        let crossed = touches.into_iter().map(|(_, slot)| slot).collect();
        let mut order = vec![0; positions.len()];
        positions.iter().zip(0..).for_each(|(&position, level)| order[position as usize] = level);
        Stage { grouping, columns, above, positions, order, parents, crossed, starts, least_width }
    }

    /// The number of slots.
    #[inline(always)]
    pub fn slots(&self) -> usize {
        self.fixed.end + 1
    }

    /// The number of dense variables, the response among them.
    pub fn dense(&self) -> usize {
        self.slots() - self.head.start
    }

    /// The number of variables after the head.
    #[inline(always)]
    pub fn tail(&self) -> usize {
        self.slots() - self.head.end
    }

    /// Whether a grouping is eliminated with the chain or the head, which is the dear part.
    pub fn is_leading(&self, grouping: usize) -> bool {
        !matches!(self.homes[grouping], Home::Dense(slot) if slot >= self.head.end)
    }

    /// The position in the stage `upper` that holds a `position` of `stage`.
    #[inline(always)]
    pub fn holder(&self, stage: usize, position: usize, upper: usize) -> usize {
        self.stages[stage..upper].iter().fold(position, |own, stage| stage.parents[own] as usize)
    }

    /// Lists the slots of the entries that follow its own effects in a row of a position.
    #[inline(always)]
    pub fn list_slots(&self, stage: &Stage, position: usize, slots: &mut Vec<u32>) {
        slots.clear();
        slots.extend(stage.above.start as u32..stage.above.end as u32);
        slots.extend_from_slice(stage.crossed(position));
        slots.extend(self.fixed.start as u32..=self.fixed.end as u32);
    }

    /// How many dense variables a level at the top of the chain touches, on average.
    pub fn reach(&self) -> usize {
        let top = &self.stages[self.stages.len() - 1];
        top.crossed.len() / top.levels() + self.fixed.len()
    }

    /// A rough cost of the elimination at one value of the spreads, in nanoseconds.
    pub fn cost(&self) -> usize {
        let of_stage = |stage: &Stage| -> usize {
            (0..stage.levels())
                .map(|own| 8 + stage.rows(own).len().pow(2) / stage.columns / 6)
                .sum()
        };
        let dense = self.head.len() * self.dense().pow(2) / 80 + self.tail().pow(3) / 30;
        300 + self.stages.iter().map(of_stage).sum::<usize>() + dense
    }
}

/// The positions and parents of each stage, such that the levels in one parent are consecutive.
/// `holders` gives the level above each level, for every stage but the last.
fn depth_first(
    products: &CrossProducts,
    chain: &[usize],
    holders: &[Vec<u32>],
) -> Vec<(Vec<u32>, Vec<u32>)> {
    let top = products.levels[chain[chain.len() - 1]] as u32;
    let mut stages = vec![((0..top).collect::<Vec<_>>(), Vec::new())];
    for holders in holders.iter().rev() {
        let above = &stages[stages.len() - 1].0;
        let mut order: Vec<(u32, u32)> =
            holders.iter().map(|&own| above[own as usize]).zip(0..).collect();
        order.sort_unstable();
        let mut positions = vec![0; order.len()];
        order
            .iter()
            .zip(0..)
            .for_each(|(&(_, level), position)| positions[level as usize] = position);
        stages.push((positions, order.into_iter().map(|(parent, _)| parent).collect()));
    }
    stages.reverse();
    stages
}
