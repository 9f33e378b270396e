//! Numbers keys in the order they appear: by position within a dense window of words, and by
//! hashing outside it.

use std::ops::Range;

use super::UNKNOWN;
use super::buckets::Buckets;
use super::routes::{LONG_RUN, Routes};
use super::rows::{KeyBlock, Keys};
use super::shard::Shard;
use super::shortcuts::Shortcuts;
use super::values::KeyValues;
use super::word::Word;
use crate::columns::Ahead;
use crate::runtime::simd::{self, BLOCK_ROWS, LOOKAHEAD, prefetch_whole};

/// The distinct keys among some rows, each with an id.
pub struct KeyTable<'a, W: Word> {
    keys: &'a Keys<'a>,
    shard: Shard<W>,
    expected: usize,
    /// The first word of the window.
    base: u128,
    /// For each word from `base` on, its id plus one, or zero if it has none. The last place stays
    /// zero, and stands for every word outside the window.
    window: Vec<u32>,
    /// Present if the id of a word in the window is its place there.
    occupied: Option<Occupied>,
    /// The id plus one of each word outside the window.
    buckets: Buckets<W>,
    /// Most of the same, while they are few and there is no window.
    shortcuts: Option<Shortcuts<W>>,
    first_rows: Vec<u64>,
    /// The key of each id, unless words are exact. A key whose hash is taken by another is filed
    /// under the next free word.
    values: Option<KeyValues<'a>>,
    /// Buffers for the rows being inserted.
    block: Option<KeyBlock<'a, W>>,
}

/// What is left of a [`KeyTable`] once its rows are read.
pub struct TableContents<'a, W> {
    /// If words are exact, each word with its id, in ascending order.
    pub ascending: Vec<(W, u32)>,
    /// If words are hashes, the key of each id.
    pub values: Option<KeyValues<'a>>,
    /// The first row of each id.
    pub first_rows: Vec<u64>,
}

/// The places of a window that hold a key.
#[derive(Clone, Copy)]
struct Occupied {
    count: usize,
    first: usize,
    last: usize,
}

/// The result of looking for one key.
enum Lookup<W> {
    /// Its id.
    Found(u32),
    /// The free word to file it under.
    Vacant(W),
}

impl<'a, W: Word> KeyTable<'a, W> {
    /// A table for about `expected` of the keys in `shard`, whose words lie mostly in `window`.
    pub fn new(keys: &'a Keys, shard: Shard<W>, window: Range<u128>, expected: usize) -> Self {
        let size = window.end.saturating_sub(window.start) as usize;
        Self {
            keys,
            shard,
            expected,
            base: window.start,
            window: vec![0; size + 1],
            occupied: None,
            buckets: Buckets::new(if size > 0 { 0 } else { expected }),
            shortcuts: Shortcuts::new(if size > 0 { 0 } else { expected }),
            first_rows: Vec::with_capacity(expected),
            values: (!keys.is_exact()).then(|| KeyValues::new(keys)),
            block: None,
        }
    }

    /// The same table, whose ids are the places in its window if keys are likely to fill most of
    /// those. Some ids may then have no key; but once there is no gap, no key need be looked up.
    pub fn numbering_by_place(mut self) -> Self {
        let places = self.window.len() - 1;
        if self.values.is_none() && (1..=2 * self.expected + 64).contains(&places) {
            self.occupied = Some(Occupied { count: 0, first: places, last: 0 });
            self.first_rows.resize(places, 0);
        }
        self
    }

    /// The first row of each id so far.
    pub fn first_rows(&self) -> &[u64] {
        &self.first_rows
    }

    /// The first row of each id.
    pub fn into_first_rows(self) -> Vec<u64> {
        self.first_rows
    }

    /// The number of keys that the table was made for.
    pub fn expected(&self) -> usize {
        self.expected
    }

    /// Gives an id to each of `rows` in this table's shard, or only to the first ones if they are
    /// a long run of one key. Returns how many rows it took, at most a block.
    pub fn insert(&mut self, rows: Range<usize>, routes: &mut Routes) -> usize {
        let mut block = self.block.take().unwrap_or_else(|| KeyBlock::new(self.keys));
        let taken = simd::dispatch(
            #[inline(always)]
            || {
                block.read(self.keys, rows);
                match self.insert_run(&block, routes) {
                    Some(run) => run,
                    None => self.insert_each(&mut block, routes),
                }
            },
        );
        self.block = Some(block);
        taken
    }

    /// Writes the id of each key of `block`, or [`UNKNOWN`] if the table lacks it.
    #[inline(always)]
    pub fn find(&self, block: &KeyBlock<'a, W>, ids: &mut [u32]) {
        self.probe_once(block.words(), ids, block, |index| index);
        let mut missed = [0; BLOCK_ROWS];
        let count = select(ids, |id| id == UNKNOWN, &mut missed);
        for position in missed[..count].iter().map(|&position| usize::from(position)) {
            ids[position] = match self.locate(block, position) {
                Lookup::Found(id) => id,
                Lookup::Vacant(_) => UNKNOWN,
            };
        }
    }

    /// Routes the run of equal keys that `block` starts with, and gives its length, if it is long.
    #[inline(always)]
    fn insert_run(&mut self, block: &KeyBlock<'a, W>, routes: &mut Routes) -> Option<usize> {
        let words = block.words();
        let first = words[0];
        if words.get(LONG_RUN - 1) != Some(&first) {
            return None;
        }
        // The run is measured 32 words at a time, with SIMD, and then its end one word at a time.
        let mut whole = 0;
        for some in words.as_chunks::<32>().0 {
            if simd::mask(some, |word| word != first) != 0 {
                break;
            }
            whole += some.len();
        }
        let run = whole + words[whole..].iter().take_while(|&&word| word == first).count();
        if run < LONG_RUN {
            return None;
        }
        routes.is_one_group = true;
        routes.count = 0;
        if self.shard.membership()(first) {
            routes.ids.fill(self.find_or_add(block, 0));
            routes.count = run;
            if let Some(values) = &self.values {
                values.confirm(&mut routes.ids[..run], &block.values, |index| index);
                return (!routes.ids[..run].contains(&UNKNOWN)).then_some(run);
            }
        }
        Some(run)
    }

    /// Routes each row of `block` that is in this table's shard, and gives the length of the block.
    #[inline(always)]
    fn insert_each(&mut self, block: &mut KeyBlock<'a, W>, routes: &mut Routes) -> usize {
        let rows = block.words().len();
        routes.is_one_group = false;
        if self.shard.is_everything() {
            routes.count = rows;
            self.assign(block.words(), &mut routes.ids[..rows], block, |index| index);
        } else {
            routes.count = block.keep(self.shard, &mut routes.positions);
            let positions = &routes.positions[..routes.count];
            let words = &block.scratch[..routes.count];
            let ids = &mut routes.ids[..routes.count];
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
        if self.place_all(words, ids) || self.probe_once(words, ids, block, position) {
            return;
        }
        let mut missed = [0; BLOCK_ROWS];
        let count = select(ids, |id| id == UNKNOWN, &mut missed);
        for index in missed[..count].iter().map(|&index| usize::from(index)) {
            ids[index] = self.find_or_add(block, position(index));
        }
    }

    /// Writes the place of each word, and gives true if all lie in a stretch of known keys whose ids
    /// are their places.
    #[inline(always)]
    fn place_all(&self, words: &[W], ids: &mut [u32]) -> bool {
        let Some(Occupied { count, first, last }) = self.occupied else { return false };
        if count == 0 || count != last + 1 - first {
            return false;
        }
        let (least, span) =
            (W::truncate(self.base + first as u128), W::truncate((last - first) as u128));
        let mut high_bits = W::default();
        for (id, &word) in ids.iter_mut().zip(words) {
            let offset = word.minus(least);
            // One of these two has high bits set if the word lies outside.
            high_bits = high_bits | offset | span.minus(offset);
            *id = (offset.split().0 as u32).wrapping_add(first as u32);
        }
        high_bits.into() >> u32::BITS == 0
    }

    /// Looks for each word in one place only, which finds nearly all that are known. With no
    /// branches, many cache misses overlap. It gives true if it is sure to have found them all.
    #[inline(always)]
    fn probe_once(
        &self,
        words: &[W],
        ids: &mut [u32],
        block: &KeyBlock<'a, W>,
        position: impl Fn(usize) -> usize,
    ) -> bool {
        let words = &words[..ids.len()];
        let ahead = block.ahead;
        let has_all = if self.window.len() > 1 {
            let (base, last) = (self.base, self.window.len() - 1);
            let place = |word| window_offset(base, last, word);
            look_up(&self.window, words, ids, ahead, place, |&id_plus_one, _| id_plus_one)
        } else if let Some(shortcuts) = &self.shortcuts {
            // They find their own places, so the loop is given a table of one.
            look_up(
                &[()],
                words,
                ids,
                ahead,
                |_| 0,
                #[inline(always)]
                |(), word| shortcuts.get_or_else(word, || self.buckets.get(word)),
            )
        } else {
            let place = |word| self.buckets.home(word);
            look_up(
                self.buckets.all(),
                words,
                ids,
                ahead,
                place,
                #[inline(always)]
                |bucket, word| bucket.id_of(word),
            )
        };
        let Some(values) = &self.values else { return has_all };
        values.confirm(ids, &block.values, position);
        false
    }

    /// The place of `word` in the window, if it has one.
    #[inline(always)]
    fn in_window(&self, word: W) -> Option<usize> {
        let last = self.window.len() - 1;
        Some(window_offset(self.base, last, word)).filter(|&offset| offset < last)
    }

    /// Looks for the key at `position` in `block`, wherever it may be filed.
    #[inline(always)]
    fn locate(&self, block: &KeyBlock<'a, W>, position: usize) -> Lookup<W> {
        let mut word = block.words()[position];
        loop {
            let id_plus_one = match self.in_window(word) {
                Some(offset) => self.window[offset],
                None => self.buckets.get(word),
            };
            if id_plus_one == 0 {
                return Lookup::Vacant(word);
            }
            let mut id = [id_plus_one - 1];
            if let Some(values) = &self.values {
                values.confirm(&mut id, &block.values, |_| position);
            }
            if id[0] != UNKNOWN {
                return Lookup::Found(id[0]);
            }
            word = W::truncate(word.into().wrapping_add(1));
        }
    }

    /// The id of the key at `position` in `block`, which is added if it is new.
    #[inline(always)]
    fn find_or_add(&mut self, block: &KeyBlock<'a, W>, position: usize) -> u32 {
        let word = match self.locate(block, position) {
            Lookup::Found(id) => return id,
            Lookup::Vacant(free) => free,
        };
        let row = (block.start + position) as u64;
        if let (Some(place), Some(occupied)) = (self.in_window(word), &mut self.occupied) {
            let Occupied { count, first, last } = *occupied;
            *occupied =
                Occupied { count: count + 1, first: first.min(place), last: last.max(place) };
            self.first_rows[place] = row;
            self.window[place] = place as u32 + 1;
            return place as u32;
        }
        self.first_rows.push(row);
        let id_plus_one = self.first_rows.len() as u32;
        match self.in_window(word) {
            Some(offset) => self.window[offset] = id_plus_one,
            None => {
                self.buckets.add(word, id_plus_one);
                self.shortcuts =
                    self.shortcuts.take().and_then(|own| own.offered(word, id_plus_one));
            }
        }
        if let Some(values) = &mut self.values {
            values.extend(&block.values, position..position + 1);
        }
        id_plus_one - 1
    }

    /// Keeps only what is needed to merge this table with others.
    pub fn finish(self) -> TableContents<'a, W> {
        let mut ascending = Vec::new();
        if self.values.is_none() {
            let outside = self.buckets.into_sorted();
            let below_window = outside.partition_point(|&(word, _)| word.into() < self.base);
            let (before, after) = outside.split_at(below_window);
            let used =
                self.window.iter().zip(self.base..).filter(|&(&id_plus_one, _)| id_plus_one != 0);
            let inside = used.map(|(&id_plus_one, word)| (W::truncate(word), id_plus_one));
            let all = before.iter().copied().chain(inside).chain(after.iter().copied());
            ascending.reserve(self.first_rows.len());
            all.for_each(|(word, id_plus_one)| ascending.push((word, id_plus_one - 1)));
        }
        TableContents { ascending, values: self.values, first_rows: self.first_rows }
    }
}

/// The place of `word` in a window that starts at `base`, or `last` if it lies outside.
#[inline(always)]
fn window_offset<W: Word>(base: u128, last: usize, word: W) -> usize {
    let offset = word.minus(W::truncate(base));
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

/// Writes the id of each of `words`, from its `place` in `table`, and gives true if all had one.
/// `read` gives the id plus one, so that an empty place becomes [`UNKNOWN`].
#[inline(always)]
fn look_up<T, W: Word>(
    table: &[T],
    words: &[W],
    ids: &mut [u32],
    ahead: Ahead,
    place: impl Fn(W) -> usize,
    read: impl Fn(&T, W) -> u32,
) -> bool {
    const STEP: usize = Ahead::STEP;
    let mut all_bits = 0;
    let mut done = 0;
    if size_of_val(table) > simd::CACHE_BYTES / 2 {
        // Each id holds its place until its turn comes.
        for (&word, id) in words.iter().zip(&mut *ids).take(LOOKAHEAD) {
            *id = place(word) as u32;
            prefetch_whole(table, *id as usize);
        }
        for step in 0..ids.len().saturating_sub(LOOKAHEAD) / STEP {
            ahead.fetch_wide(step);
            let (words, ids) =
                (&words[done..][..LOOKAHEAD + STEP], &mut ids[done..][..LOOKAHEAD + STEP]);
            for row in 0..STEP {
                let later = place(words[row + LOOKAHEAD]);
                prefetch_whole(table, later);
                ids[row + LOOKAHEAD] = later as u32;
                ids[row] = read(&table[ids[row] as usize], words[row]).wrapping_sub(1);
                all_bits |= ids[row];
            }
            done += STEP;
        }
    } else {
        for (words, ids) in words.as_chunks::<STEP>().0.iter().zip(ids.as_chunks_mut::<STEP>().0) {
            ahead.fetch_wide(done / STEP);
            for row in 0..STEP {
                ids[row] = read(&table[place(words[row])], words[row]).wrapping_sub(1);
                all_bits |= ids[row];
            }
            done += STEP;
        }
    }
    for (&word, id) in words[done..].iter().zip(&mut ids[done..]) {
        *id = read(&table[place(word)], word).wrapping_sub(1);
        all_bits |= *id;
    }
    all_bits >> (u32::BITS - 1) == 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::{Column, Values};
    use crate::testing::{Random, ids_by_appearance, long_texts, rows_by_key};

    /// Inserts every row, and gives those that were routed, with their ids.
    fn routed<W: Word>(table: &mut KeyTable<W>) -> (Vec<usize>, Vec<u32>) {
        let end = table.keys.rows();
        let mut routes = Routes::default();
        let (mut rows, mut ids) = (Vec::new(), Vec::new());
        let mut start = 0;
        while start < end {
            let taken = table.insert(start..end.min(start + BLOCK_ROWS), &mut routes);
            routes.retain(taken, |position, id| {
                rows.push(start + position);
                ids.push(id);
                (true, id)
            });
            start += taken;
        }
        (rows, ids)
    }

    /// Checks a table of the `numbers` in `shard`, each of which is its own word.
    fn check_numbers<W: Word>(numbers: &[u64], shard: Shard<W>, window: Range<u128>) {
        let columns = [Values::U64(numbers).into()];
        let keys = Keys::new(&columns).unwrap();
        let mut table = KeyTable::new(&keys, shard, window, 200);
        let word = |row: usize| W::truncate(numbers[row].into());
        let is_own =
            |&row: &usize| word(row) >= shard.from && shard.until.is_none_or(|end| word(row) < end);
        let rows: Vec<_> = (0..numbers.len()).filter(is_own).collect();
        let words: Vec<_> = rows.iter().map(|&row| word(row)).collect();
        let ids = ids_by_appearance(&words);
        assert!(routed(&mut table) == (rows.clone(), ids.clone()));

        let contents = table.finish();
        let groups = rows_by_key(&words);
        assert_eq!(contents.ascending.len(), groups.len());
        for (group, (word, id)) in groups.iter().zip(contents.ascending) {
            assert!(word == words[group[0]] && id == ids[group[0]]);
            assert_eq!(contents.first_rows[id as usize], rows[group[0]] as u64);
        }
    }

    /// Scattered keys below `limit`, among runs of about the length that counts as long.
    fn with_runs(limit: u64) -> Vec<u64> {
        let mut numbers = Vec::new();
        for (seed, run) in (0..).zip([1, LONG_RUN - 1, LONG_RUN, 2000, 700, 1500]) {
            numbers.extend(Random::new(seed).integers(1, limit).repeat(run));
            numbers.extend(Random::new(seed + 10).integers(600, limit));
        }
        numbers
    }

    #[test]
    fn keys_are_numbered_inside_and_outside_the_window_in_any_shard() {
        let numbers = with_runs(1000);
        for window in [0..0, 0..1000, 300..600] {
            for (from, until) in [(0, None), (0, Some(400)), (400, Some(700)), (700, None)] {
                check_numbers::<u64>(&numbers, Shard { from, until }, window.clone());
            }
            check_numbers::<u128>(&numbers, Shard { from: 400, until: None }, window);
        }
    }

    #[test]
    fn ids_that_are_places_lead_to_the_same_keys() {
        let mut numbers: Vec<_> =
            Random::new(1).integers(9000, 20).iter().map(|own| own + 100).collect();
        // Once the window has no gap, keys come from beside it, from beyond, and a wrap away.
        for (index, stray) in
            [99, 120, 130, 5, 100 + (1 << 32), u64::MAX, 122].into_iter().enumerate()
        {
            numbers[1000 * (index + 1)] = stray;
            let columns = [Values::U64(&numbers).into()];
            let keys = Keys::new(&columns).unwrap();
            let mut table =
                KeyTable::<u64>::new(&keys, Shard::default(), 90..130, 20).numbering_by_place();
            let ids = routed(&mut table).1;
            let (contents, groups) = (table.finish(), rows_by_key(&numbers));
            assert!(contents.ascending.len() == groups.len() && ids[0] == numbers[0] as u32 - 90);
            for (rows, (word, id)) in groups.iter().zip(contents.ascending) {
                assert!(rows.iter().all(|&row| numbers[row] == word && ids[row] == id));
                assert_eq!(contents.first_rows[id as usize], rows[0] as u64);
            }
            numbers[1000 * (index + 1)] = 100;
        }
    }

    #[test]
    fn tables_too_large_for_the_cache_give_the_same_ids() {
        let limit = simd::CACHE_BYTES as u64;
        let numbers = Random::new(1).integers(30_000, limit).repeat(2);
        check_numbers::<u64>(&numbers, Shard::default(), 0..limit.into());
        check_numbers::<u64>(&numbers, Shard::default(), 0..0);
    }

    #[test]
    fn keys_whose_hashes_collide_stay_apart() {
        let numbers = with_runs(200);
        let texts = long_texts(&numbers);
        let wide: Vec<_> = numbers.iter().map(|number| number.hash()).collect();
        for columns in [vec![texts.text_column()], vec![Column::from(Values::U64(&wide)); 3]] {
            let keys = Keys::new(&columns).unwrap();
            assert!(rows_by_key(&keys.words_at::<u8>(0..numbers.len())).len() < 180);
            for window in [0..0, 50..150] {
                let mut table = KeyTable::<u8>::new(&keys, Shard::default(), window, 0);
                let ids = routed(&mut table).1;
                assert_eq!(ids, ids_by_appearance(&numbers));

                let mut block = KeyBlock::new(&keys);
                block.read(&keys, 0..BLOCK_ROWS);
                let mut found = [0; BLOCK_ROWS];
                table.find(&block, &mut found);
                assert_eq!(found, ids[..BLOCK_ROWS]);
            }
        }
    }

    #[test]
    fn a_long_run_of_one_hash_may_hold_two_keys() {
        let candidates = long_texts(&(0..257).collect::<Vec<_>>());
        let hashes = Keys::new(&[candidates.text_column()]).unwrap().words_at::<u8>(0..257);
        let pair = rows_by_key(&hashes).into_iter().find(|rows| rows.len() > 1).unwrap();
        let numbers: Vec<_> = (0..1000).map(|row| pair[row / 300 % 2] as u64).collect();
        let texts = long_texts(&numbers);
        let columns = [texts.text_column()];
        let keys = Keys::new(&columns).unwrap();
        let mut table = KeyTable::<u8>::new(&keys, Shard::default(), 0..0, 0);
        assert_eq!(routed(&mut table).1, ids_by_appearance(&numbers));
    }
}
