//! Numbers keys in the order they appear: by position within a dense window of words, and by
//! hashing outside it.

use std::ops::Range;

use super::buckets::Buckets;
use super::values::KeyValues;
use super::words::{KeyBlock, Keys, Word};
use crate::runtime::simd::{self, BLOCK_ROWS, LOOKAHEAD, convert, prefetch, prefetch_whole};

/// The id of a key that has not been found.
const UNKNOWN: u32 = u32::MAX;

/// This many rows of one group are worth a block of their own, which is summed with SIMD.
pub const LONG_RUN: usize = 96;

/// The rows of a block that a task is to use, and the group of each.
pub struct Routes {
    pub count: usize,
    /// The rows' positions in the block; unset while `count` is the whole block.
    pub positions: [u16; BLOCK_ROWS],
    pub ids: [u32; BLOCK_ROWS],
    /// Whether the whole block, before any row is dropped, belongs to one group.
    pub is_one_group: bool,
}

impl Default for Routes {
    fn default() -> Self {
        Self { count: 0, positions: [0; BLOCK_ROWS], ids: [0; BLOCK_ROWS], is_one_group: false }
    }
}

impl Routes {
    /// Keeps those of a block of `rows` for which `relabel(position, id)` gives `true`, with the id
    /// that it gives.
    #[inline(always)]
    pub fn retain(&mut self, rows: usize, mut relabel: impl FnMut(usize, u32) -> (bool, u32)) {
        let is_whole = self.count == rows;
        let mut kept = 0;
        for row in 0..self.count {
            let position = if is_whole { row as u16 } else { self.positions[row] };
            let (keep, id) = relabel(position as usize, self.ids[row]);
            self.positions[kept] = position;
            self.ids[kept] = id;
            kept += usize::from(keep);
        }
        self.count = kept;
    }
}

/// The words that one task answers for: `from` up to, but not including, `until`.
#[derive(Clone, Copy, Default)]
pub struct Share<W> {
    pub from: W,
    pub until: Option<W>,
}

impl<W: Word> Share<W> {
    /// A test for membership that takes one comparison: words below `from` wrap around.
    #[inline(always)]
    fn membership(self) -> impl Fn(W) -> bool + Copy {
        let above_from = move |word: u128| W::truncate(word.wrapping_sub(self.from.into()));
        let last = above_from(self.until.map_or(0, Into::into).wrapping_sub(1));
        move |word| above_from(word.into()) <= last
    }

    fn is_everything(self) -> bool {
        self.from == W::default() && self.until.is_none()
    }
}

/// The distinct keys among some rows, each with an id.
pub struct KeyTable<'a, W: Word> {
    keys: &'a Keys<'a>,
    share: Share<W>,
    expected: usize,
    /// The first word of the window.
    base: u128,
    /// For each word from `base` on, its id plus one; and a last entry that stays zero.
    window: Vec<u32>,
    /// The same for the words outside the window.
    buckets: Buckets<W>,
    first_rows: Vec<u64>,
    /// The key of each id, unless words are exact. A key whose hash is taken by another is filed
    /// under the next free word.
    values: Option<KeyValues<'a>>,
    /// Buffers for the rows being inserted.
    block: Option<KeyBlock<'a, W>>,
}

/// What is left of a [`KeyTable`] once its rows are read.
pub struct TableContents<'a, W> {
    /// If words are exact, each with its id, in ascending order.
    pub ascending: Vec<(W, u32)>,
    /// If they are not, the key of each id.
    pub values: Option<KeyValues<'a>>,
    /// The first row of each id.
    pub first_rows: Vec<u64>,
}

impl<'a, W: Word> KeyTable<'a, W> {
    /// A table for about `expected` of the keys in `share`, whose words lie mostly in `window`.
    pub fn new(keys: &'a Keys, share: Share<W>, window: Range<u128>, expected: usize) -> Self {
        let size = window.end.saturating_sub(window.start) as usize;
        Self {
            keys,
            share,
            expected,
            base: window.start,
            window: vec![0; size + 1],
            buckets: Buckets::new(if size > 0 { 0 } else { expected }),
            first_rows: Vec::with_capacity(expected),
            values: (!keys.is_exact()).then(|| KeyValues::new(keys)),
            block: None,
        }
    }

    /// The first row of each id so far.
    pub fn first_rows(&self) -> &[u64] {
        &self.first_rows
    }

    pub fn into_first_rows(self) -> Vec<u64> {
        self.first_rows
    }

    /// The number of keys that the table was made for.
    pub fn expected(&self) -> usize {
        self.expected
    }

    /// Gives an id to each of `rows` in this table's share, or only to the first ones if they are
    /// a long run of one key. Returns how many rows it took, at most a block.
    pub fn insert(&mut self, rows: Range<usize>, routes: &mut Routes) -> usize {
        let mut block = self.block.take().unwrap_or_else(|| KeyBlock::new(self.keys));
        let taken = simd::dispatch(
            #[inline(always)]
            || {
                block.read(self.keys, rows);
                self.insert_run(&block, routes).unwrap_or_else(
                    #[inline(always)]
                    || self.insert_each(&mut block, routes),
                )
            },
        );
        self.block = Some(block);
        taken
    }

    /// Writes the id of each key of `block`, or `u32::MAX` if the table lacks it.
    #[inline(always)]
    pub fn find(&self, block: &KeyBlock<'a, W>, ids: &mut [u32]) {
        self.probe_once(block.words(), ids, block, |index| index);
        let mut missed = [0; BLOCK_ROWS];
        let count = select(ids, |id| id == UNKNOWN, &mut missed);
        for position in missed[..count].iter().map(|&position| usize::from(position)) {
            ids[position] = self.locate(block, position).unwrap_or(UNKNOWN);
        }
    }

    /// Routes the run of equal keys that `block` starts with, and gives its length, if it is long.
    #[inline(always)]
    fn insert_run(&mut self, block: &KeyBlock<'a, W>, routes: &mut Routes) -> Option<usize> {
        let words = block.words();
        let first = words[0];
        let is_same = |words: &&[W]| words.iter().fold(true, |all, &word| all & (word == first));
        let whole = words.chunks(32).take_while(is_same).map(<[W]>::len).sum();
        let run = whole + words[whole..].iter().take_while(|&&word| word == first).count();
        if run < LONG_RUN {
            return None;
        }
        routes.is_one_group = true;
        routes.count = 0;
        if self.share.membership()(first) {
            routes.ids.fill(self.find_or_add(block, 0));
            routes.count = run;
            if let Some(values) = &self.values {
                values.confirm(&mut routes.ids[..run], &block.values, |index| index);
                return (!routes.ids[..run].contains(&UNKNOWN)).then_some(run);
            }
        }
        Some(run)
    }

    #[inline(always)]
    fn insert_each(&mut self, block: &mut KeyBlock<'a, W>, routes: &mut Routes) -> usize {
        let rows = block.words().len();
        routes.is_one_group = false;
        if self.share.is_everything() {
            routes.count = rows;
            self.assign(block.words(), &mut routes.ids[..rows], block, |index| index);
        } else {
            routes.count = select(block.words(), self.share.membership(), &mut routes.positions);
            let positions = &routes.positions[..routes.count];
            block.gather(positions);
            let (words, ids) = (&block.scratch[..routes.count], &mut routes.ids[..routes.count]);
            self.assign(words, ids, block, |index| positions[index].into());
        }
        rows
    }

    /// Writes the id of each of `words`, which are those at `position(index)` in `block`.
    #[inline(always)]
    fn assign(
        &mut self,
        words: &[W],
        ids: &mut [u32],
        block: &KeyBlock<'a, W>,
        position: impl Fn(usize) -> usize + Copy,
    ) {
        self.probe_once(words, ids, block, position);
        let mut missed = [0; BLOCK_ROWS];
        let count = select(ids, |id| id == UNKNOWN, &mut missed);
        for index in missed[..count].iter().map(|&index| usize::from(index)) {
            ids[index] = self.find_or_add(block, position(index));
        }
    }

    /// Looks for each word in one place only, which finds nearly all that are known. With no
    /// branches, many cache misses overlap.
    #[inline(always)]
    fn probe_once(
        &self,
        words: &[W],
        ids: &mut [u32],
        block: &KeyBlock<'a, W>,
        position: impl Fn(usize) -> usize,
    ) {
        let words = &words[..ids.len()];
        if self.window.len() > 1 {
            let (base, last) = (self.base, self.window.len() - 1);
            convert(words, ids, |word| window_offset(base, last, word) as u32);
            fetch(&self.window, ids, |_, &entry| entry);
        } else {
            convert(words, ids, |word| self.buckets.home(word) as u32);
            fetch(
                self.buckets.all(),
                ids,
                #[inline(always)]
                |row, bucket| bucket.id_of(words[row]),
            );
        }
        if let Some(values) = &self.values {
            values.confirm(ids, &block.values, position);
        }
    }

    /// The place of `word` in the window, if it has one.
    #[inline(always)]
    fn in_window(&self, word: W) -> Option<usize> {
        let last = self.window.len() - 1;
        Some(window_offset(self.base, last, word)).filter(|&offset| offset < last)
    }

    /// The id of the key at `position` in `block`, or else the free word to file it under.
    #[inline(always)]
    fn locate(&self, block: &KeyBlock<'a, W>, position: usize) -> Result<u32, W> {
        let mut word = block.words()[position];
        loop {
            let entry = match self.in_window(word) {
                Some(offset) => self.window[offset],
                None => self.buckets.get(word),
            };
            let mut id = [entry.checked_sub(1).ok_or(word)?];
            if let Some(values) = &self.values {
                values.confirm(&mut id, &block.values, |_| position);
            }
            if id[0] != UNKNOWN {
                return Ok(id[0]);
            }
            word = W::truncate(word.into().wrapping_add(1));
        }
    }

    #[inline(always)]
    fn find_or_add(&mut self, block: &KeyBlock<'a, W>, position: usize) -> u32 {
        let word = match self.locate(block, position) {
            Ok(id) => return id,
            Err(free) => free,
        };
        self.first_rows.push((block.start + position) as u64);
        let entry = self.first_rows.len() as u32;
        match self.in_window(word) {
            Some(offset) => self.window[offset] = entry,
            None => self.buckets.add(word, entry),
        }
        if let Some(values) = &mut self.values {
            values.extend(&block.values, position..position + 1);
        }
        entry - 1
    }

    pub fn finish(self) -> TableContents<'a, W> {
        let mut ascending = Vec::new();
        if self.values.is_none() {
            let outside = self.buckets.into_sorted();
            let (before, after) =
                outside.split_at(outside.partition_point(|&(word, _)| word.into() < self.base));
            let used = self.window.iter().zip(self.base..).filter(|&(&entry, _)| entry != 0);
            let inside = used.map(|(&entry, word)| (W::truncate(word), entry));
            let all = before.iter().copied().chain(inside).chain(after.iter().copied());
            ascending.reserve(self.first_rows.len());
            all.for_each(|(word, entry)| ascending.push((word, entry - 1)));
        }
        TableContents { ascending, values: self.values, first_rows: self.first_rows }
    }
}

/// The place of `word` in a window that starts at `base`, or `last` if it lies outside.
#[inline(always)]
fn window_offset<W: Word>(base: u128, last: usize, word: W) -> usize {
    let offset = W::truncate(word.into().wrapping_sub(base));
    offset.min(W::truncate(last as u128)).into() as usize
}

/// Writes the positions at which `test` holds, and gives their number. Tests go 64 at a time.
#[inline(always)]
fn select<T: Copy>(
    values: &[T],
    test: impl Fn(T) -> bool,
    positions: &mut [u16; BLOCK_ROWS],
) -> usize {
    let mut count = 0;
    for (start, values) in (0..).step_by(64).zip(values.chunks(64)) {
        let mut bits = simd::mask(values, &test);
        while bits != 0 {
            positions[count % BLOCK_ROWS] = start + bits.trailing_zeros() as u16;
            count += 1;
            bits &= bits - 1;
        }
    }
    count
}

/// Replaces each place in `table` by the id there. `read` gives the id plus one, so that an empty
/// place becomes [`UNKNOWN`].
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
