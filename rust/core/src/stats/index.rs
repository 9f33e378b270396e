//! Numbers keys in the order they appear: by table within a dense window, and by hashing outside it.

use std::ops::Range;

use super::Block;
use super::hashed::Hashed;
use super::keys::{Keys, Word};
use super::scan::{LONG_RUN, Router, Routes};
use crate::column::convert;
use crate::simd::{self, LOOKAHEAD, prefetch, prefetch_whole};

/// The id of a row whose word was not at the first place looked.
const UNKNOWN: u32 = u32::MAX;

/// The words that one task answers for: `from` up to, but not including, `until`.
#[derive(Clone, Copy, Default)]
pub struct Share<W> {
    pub from: W,
    pub until: Option<W>,
}

pub struct Index<'a, W: Word> {
    keys: &'a Keys<'a>,
    share: Share<W>,
    expected: usize,
    base: u128,
    /// For each word from `base` on, its id plus one; and a last entry that stays zero.
    window: Vec<u32>,
    /// The words outside the window.
    hashed: Hashed<W>,
    pub first_rows: Vec<u64>,
    words: Vec<W>,
}

impl<'a, W: Word> Index<'a, W> {
    pub fn new(keys: &'a Keys, share: Share<W>, window: Range<u128>, expected: usize) -> Self {
        let size = window.end.saturating_sub(window.start) as usize;
        Self {
            keys,
            share,
            expected,
            base: window.start,
            window: vec![0; size + 1],
            hashed: Hashed::new(if size > 0 { 0 } else { expected }),
            first_rows: Vec::with_capacity(expected),
            words: vec![W::default(); 2 * Block::ROWS],
        }
    }

    /// The place of `word` in the window: the last entry if it lies outside.
    #[inline(always)]
    fn offset(base: u128, last: usize, word: W) -> usize {
        let offset = W::truncate(word.into().wrapping_sub(base));
        offset.min(W::truncate(last as u128)).into() as usize
    }

    /// The id of `word`, which is new if `row` is its first.
    #[inline(always)]
    fn find(&mut self, word: W, row: usize) -> u32 {
        let offset = Self::offset(self.base, self.window.len() - 1, word);
        let id = match offset + 1 < self.window.len() {
            true => &mut self.window[offset],
            false => self.hashed.entry(word),
        };
        if *id == 0 {
            self.first_rows.push(row as u64);
            *id = self.first_rows.len() as u32;
        }
        *id - 1
    }

    /// Looks each word up in one place only. With no branches, many cache misses overlap.
    #[inline(always)]
    fn glance(&self, words: &[W], ids: &mut [u32]) {
        if let [_, .., _] = self.window[..] {
            let (window, base) = (&self.window[..], self.base);
            convert(words, ids, |word| Self::offset(base, window.len() - 1, word) as u32);
            return fetch(window, ids, |_, &entry| entry);
        }
        convert(words, ids, |word| self.hashed.home(word) as u32);
        let words = &words[..ids.len()];
        fetch(
            self.hashed.buckets(),
            ids,
            #[inline(always)]
            |row, bucket| bucket.id_of(words[row]),
        );
    }

    #[inline(always)]
    fn assign(&mut self, words: &[W], ids: &mut [u32], row_of: impl Fn(usize) -> usize) {
        self.glance(words, ids);
        let mut unknown = [0; Block::ROWS];
        let count = select(ids, |id| id == UNKNOWN, &mut unknown);
        for index in unknown[..count].iter().map(|&index| usize::from(index)) {
            ids[index] = self.find(words[index], row_of(index));
        }
    }

    #[inline(always)]
    fn route_with(&mut self, rows: Range<usize>, routes: &mut Routes, buffer: &mut [W]) -> usize {
        let (words, scratch) = buffer.split_at_mut(Block::ROWS);
        self.keys.read(rows.clone(), words, scratch);
        let (words, Share { from, until }) = (&words[..rows.len()], self.share);
        let lift = |word: W| W::truncate(word.into().wrapping_sub(from.into()));
        let span = lift(W::truncate(until.map_or(0, Into::into).wrapping_sub(1)));
        let first = words[0];
        let is_same = |words: &&[W]| words.iter().fold(true, |all, &word| all & (word == first));
        let whole = words.chunks(32).take_while(is_same).map(<[W]>::len).sum();
        let run = whole + words[whole..].iter().take_while(|&&word| word == first).count();
        routes.is_one_group = run >= LONG_RUN;
        routes.count = rows.len();
        if routes.is_one_group {
            routes.count = if lift(first) <= span { run } else { 0 };
            if routes.count > 0 {
                routes.ids.fill(self.find(first, rows.start));
            }
            return run;
        } else if from == W::default() && until.is_none() {
            self.assign(words, &mut routes.ids[..rows.len()], |index| rows.start + index);
        } else {
            let kept = select(words, |word| lift(word) <= span, &mut routes.positions);
            convert(&routes.positions[..kept], scratch, |position| words[usize::from(position)]);
            routes.count = kept;
            let row_of = |index: usize| rows.start + routes.positions[index] as usize;
            self.assign(&scratch[..kept], &mut routes.ids[..kept], row_of);
        }
        rows.len()
    }

    /// Each word with its id, in the order of the words, and the first row of each id.
    pub fn finish(self) -> (Vec<(W, u32)>, Vec<u64>) {
        let hashed = self.hashed.into_sorted();
        let (before, after) =
            hashed.split_at(hashed.partition_point(|entry| entry.0.into() < self.base));
        let window = self.window.iter().enumerate().filter(|&(_, &id)| id != 0);
        let window = window.map(|(offset, &id)| (W::truncate(self.base + offset as u128), id));
        let mut order = Vec::with_capacity(self.first_rows.len());
        let all = before.iter().copied().chain(window).chain(after.iter().copied());
        all.for_each(|(word, id)| order.push((word, id - 1)));
        (order, self.first_rows)
    }
}

/// Writes the positions at which `test` holds, and gives their number. Tests go 64 at a time.
#[inline(always)]
fn select<T: Copy>(
    values: &[T],
    test: impl Fn(T) -> bool,
    positions: &mut [u16; Block::ROWS],
) -> usize {
    let mut count = 0;
    for (start, values) in (0..).step_by(64).zip(values.chunks(64)) {
        let mut bits = simd::mask(values, &test);
        while bits != 0 {
            positions[count % Block::ROWS] = start + bits.trailing_zeros() as u16;
            (count, bits) = (count + 1, bits & (bits - 1));
        }
    }
    count
}

/// Replaces each place in `table` by the id that `read` finds there, plus one; zero is [`UNKNOWN`].
#[inline(always)]
fn fetch<T>(table: &[T], places: &mut [u32], read: impl Fn(usize, &T) -> u32) {
    let mut done = 0;
    if size_of_val(table) > simd::CACHE_BYTES {
        places.iter().take(LOOKAHEAD).for_each(|&place| prefetch(table, place as usize));
        done = places.len().saturating_sub(LOOKAHEAD);
        for row in 0..done {
            prefetch_whole(table, places[row + LOOKAHEAD] as usize);
            places[row] = read(row, &table[places[row] as usize]).wrapping_sub(1);
        }
    }
    for (row, place) in (done..).zip(&mut places[done..]) {
        *place = read(row, &table[*place as usize]).wrapping_sub(1);
    }
}

impl<W: Word> Router for Index<'_, W> {
    fn route(&mut self, rows: Range<usize>, routes: &mut Routes) -> usize {
        let mut buffer = std::mem::take(&mut self.words);
        let taken = simd::dispatch(
            #[inline(always)]
            || self.route_with(rows, routes, &mut buffer),
        );
        self.words = buffer;
        taken
    }

    fn groups(&self) -> usize {
        self.first_rows.len()
    }

    fn expected_groups(&self) -> usize {
        self.expected + self.expected / 2
    }
}
