//! A hash table of words in which nearly every one is found at the first look, with no branch.

use super::words::Word;

const SLOTS: usize = 4;

/// Words, each with a nonzero id. They fill from the front, and overflow into the next bucket.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Bucket<W: Word> {
    low: [u64; SLOTS],
    ids: [u32; SLOTS],
    high: [W::High; SLOTS],
}

impl<W: Word> Bucket<W> {
    #[inline(always)]
    fn holds(&self, slot: usize, word: W) -> bool {
        let (low, high) = word.split();
        (self.low[slot] == low) & (self.high[slot] == high)
    }

    /// Zero if `word` is not here.
    #[inline(always)]
    pub fn id_of(&self, word: W) -> u32 {
        let mut id = 0;
        for slot in 0..SLOTS {
            id |= self.ids[slot] & u32::from(self.holds(slot, word)).wrapping_neg();
        }
        id
    }
}

/// A map from words to nonzero ids.
pub struct Buckets<W: Word> {
    buckets: Vec<Bucket<W>>,
    count: usize,
}

impl<W: Word> Buckets<W> {
    /// A table that stays in cache is kept sparse, and a larger one half full.
    pub fn new(expected: usize) -> Self {
        let buckets = (2 * expected / SLOTS).max((2 * expected).min(1 << 12)).max(16);
        Self { buckets: vec![Bucket::default(); buckets.next_power_of_two()], count: 0 }
    }

    #[inline(always)]
    pub fn all(&self) -> &[Bucket<W>] {
        &self.buckets
    }

    /// The bucket where `word` is looked for first.
    #[inline(always)]
    pub fn home(&self, word: W) -> usize {
        (word.hash() >> (64 - self.buckets.len().trailing_zeros())) as usize
    }

    /// The bucket and slot that hold `word`, or else the empty ones where it belongs.
    #[inline(always)]
    fn place_of(&self, word: W) -> (usize, usize) {
        let mut index = self.home(word);
        loop {
            let bucket = &self.buckets[index];
            let mut open = 0u32;
            for slot in 0..SLOTS {
                open |= u32::from(bucket.holds(slot, word) | (bucket.ids[slot] == 0)) << slot;
            }
            if open != 0 {
                return (index, open.trailing_zeros() as usize % SLOTS);
            }
            index = (index + 1) & (self.buckets.len() - 1);
        }
    }

    /// The id of `word`, or zero.
    #[inline(always)]
    pub fn get(&self, word: W) -> u32 {
        let (index, slot) = self.place_of(word);
        self.buckets[index].ids[slot]
    }

    /// Adds a word that the table lacks.
    #[inline(always)]
    pub fn add(&mut self, word: W, id: u32) {
        if 8 * self.count > 5 * SLOTS * self.buckets.len() {
            self.grow();
        }
        let (index, slot) = self.place_of(word);
        let bucket = &mut self.buckets[index];
        (bucket.low[slot], bucket.high[slot]) = word.split();
        bucket.ids[slot] = id;
        self.count += 1;
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self) {
        for (word, id) in std::mem::replace(self, Self::new(self.count)).into_entries() {
            self.add(word, id);
        }
    }

    fn into_entries(self) -> Vec<(W, u32)> {
        let (mut entries, mut count) = (vec![(W::default(), 0); self.count + SLOTS], 0);
        for bucket in &self.buckets {
            for (slot, id) in bucket.ids.into_iter().enumerate() {
                entries[count] = (W::join(bucket.low[slot], bucket.high[slot]), id);
                count += usize::from(id != 0);
            }
        }
        entries.truncate(count);
        entries
    }

    /// Each word with its id, in the order of the words.
    pub fn into_sorted(self) -> Vec<(W, u32)> {
        let mut entries = self.into_entries();
        entries.sort_unstable_by_key(|entry| entry.0);
        entries
    }
}
