//! Numbers keys in the order they appear: by table within a dense window, and by hashing outside it.

use std::ops::Range;

use super::Block;
use super::keys::{Keys, Word};
use super::scan::{Router, Routes};
use crate::simd::{self, prefetch};

/// How many rows ahead a slot is fetched.
const LOOKAHEAD: usize = 16;

/// Tables of up to this many slots stay in cache; they are kept sparse and never prefetched.
const CACHED: usize = 1 << 15;

/// The words that one task answers for: `from` up to, but not including, `until`.
#[derive(Clone, Copy)]
pub struct Share<W> {
    pub from: W,
    pub until: Option<W>,
}

pub struct Index<'a, W> {
    keys: &'a Keys<'a>,
    share: Share<W>,
    expected: usize,
    base: u128,
    /// For each word from `base` on, its id plus one.
    window: Vec<u32>,
    /// Words outside the window, each with its id plus one, by linear probing.
    slots: Vec<(W, u32)>,
    hashed: usize,
    pub first_rows: Vec<u64>,
    words: Vec<W>,
}

impl<'a, W: Word> Index<'a, W> {
    pub fn new(keys: &'a Keys, share: Share<W>, window: Range<u128>, expected: usize) -> Self {
        let size = window.end.saturating_sub(window.start) as usize;
        let slots = if size > 0 { 64 } else { Self::slots_for(expected) };
        Self {
            keys,
            share,
            expected,
            base: window.start,
            window: vec![0; size],
            slots: vec![Default::default(); slots],
            hashed: 0,
            first_rows: Vec::with_capacity(expected),
            words: vec![W::default(); 2 * Block::ROWS],
        }
    }

    fn slots_for(words: usize) -> usize {
        (2 * words).max((16 * words).min(CACHED)).max(64).next_power_of_two()
    }

    #[inline(always)]
    fn home(&self, word: W) -> usize {
        (word.hash() >> (64 - self.slots.len().trailing_zeros())) as usize
    }

    /// The slot that holds `word`, or the empty one where it belongs.
    #[inline(always)]
    fn probe(&self, word: W) -> usize {
        let mut slot = self.home(word);
        while self.slots[slot].0 != word && self.slots[slot].1 != 0 {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }

    fn next_id(&mut self, row: usize) -> u32 {
        self.first_rows.push(row as u64);
        self.first_rows.len() as u32
    }

    #[inline(never)]
    fn insert(&mut self, slot: usize, word: W, row: usize) -> u32 {
        let id = self.next_id(row);
        self.slots[slot] = (word, id);
        self.hashed += 1;
        if Self::slots_for(self.hashed) > self.slots.len() {
            let larger = vec![Default::default(); 2 * self.slots.len()];
            for entry in std::mem::replace(&mut self.slots, larger) {
                if entry.1 != 0 {
                    let slot = self.probe(entry.0);
                    self.slots[slot] = entry;
                }
            }
        }
        id
    }

    #[inline(always)]
    fn hashed_id(&mut self, word: W, row: impl Fn() -> usize) -> u32 {
        let slot = self.probe(word);
        match self.slots[slot].1 {
            0 => self.insert(slot, word, row()),
            id => id,
        }
    }

    #[inline(always)]
    fn assign(&mut self, words: &[W], ids: &mut [u32], row_of: impl Fn(usize) -> usize) {
        let is_large = self.window.len().max(self.slots.len()) > CACHED;
        let later = |index: usize| words.get(index + LOOKAHEAD).filter(|_| is_large);
        if self.window.is_empty() {
            for (index, (&word, id)) in words.iter().zip(ids).enumerate() {
                if let Some(&later) = later(index) {
                    prefetch(&self.slots, self.home(later));
                }
                *id = self.hashed_id(word, || row_of(index)) - 1;
            }
            return;
        }
        let base = self.base;
        let offset = |word: W| {
            usize::try_from(W::truncate(word.into().wrapping_sub(base)).into())
                .unwrap_or(usize::MAX)
        };
        for (index, (&word, id)) in words.iter().zip(ids).enumerate() {
            if let Some(&later) = later(index) {
                prefetch(&self.window, offset(later));
            }
            *id = match self.window.get(offset(word)) {
                None => self.hashed_id(word, || row_of(index)),
                Some(0) => {
                    let id = self.next_id(row_of(index));
                    self.window[offset(word)] = id;
                    id
                }
                Some(&id) => id,
            } - 1;
        }
    }

    /// Each word with its id, in the order of the words, and the first row of each id.
    pub fn finish(mut self) -> (Vec<(W, u32)>, Vec<u64>) {
        self.slots.retain(|entry| entry.1 != 0);
        self.slots.sort_unstable_by_key(|entry| entry.0);
        let (before, after) =
            self.slots.split_at(self.slots.partition_point(|entry| entry.0.into() < self.base));
        let window = self.window.iter().enumerate().filter(|&(_, &id)| id != 0);
        let window = window.map(|(offset, &id)| (W::truncate(self.base + offset as u128), id));
        let mut order = Vec::with_capacity(self.first_rows.len());
        let all = before.iter().copied().chain(window).chain(after.iter().copied());
        all.for_each(|(word, id)| order.push((word, id - 1)));
        (order, self.first_rows)
    }
}

impl<W: Word> Router for Index<'_, W> {
    fn route(&mut self, rows: Range<usize>, routes: &mut Routes) {
        let mut buffer = std::mem::take(&mut self.words);
        let (words, scratch) = buffer.split_at_mut(Block::ROWS);
        simd::arch().dispatch(
            #[inline(always)]
            || self.keys.read(rows.clone(), words, scratch),
        );
        let Share { from, until } = self.share;
        if from == W::default() && until.is_none() {
            routes.count = rows.len();
            self.assign(&words[..rows.len()], &mut routes.ids, |index| rows.start + index);
        } else {
            let lift = |word: W| W::truncate(word.into().wrapping_sub(from.into()));
            let last = W::truncate(until.map_or(0, Into::into).wrapping_sub(1));
            let (span, mut kept) = (lift(last), 0);
            for (position, &word) in words[..rows.len()].iter().enumerate() {
                (scratch[kept % Block::ROWS], routes.positions[kept % Block::ROWS]) =
                    (word, position as u16);
                kept += usize::from(lift(word) <= span);
            }
            routes.count = kept;
            self.assign(&scratch[..kept], &mut routes.ids, |index| {
                rows.start + routes.positions[index] as usize
            });
        }
        self.words = buffer;
    }

    fn groups(&self) -> usize {
        self.first_rows.len()
    }

    fn expected_groups(&self) -> usize {
        self.expected + self.expected / 2
    }
}
