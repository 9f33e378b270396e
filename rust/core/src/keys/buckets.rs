//! A hash table of words in which nearly every one is found at the first look, with no branch.

use super::word::Word;
use crate::runtime::simd::mask;

/// The words in a bucket, which then fills one cache line, or two if they are wide.
const SLOTS: usize = 4;

/// A few words, each with a nonzero id. A word is kept as its [tag](Word::tag), so that all the
/// slots are compared at once, and its high part. Slots fill from the front, and overflow into the
/// next bucket.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Bucket<W: Word> {
    tags: [u64; SLOTS],
    /// These have one more than the slots, which stays zero.
    ids: [u32; SLOTS + 1],
    high: [W::High; SLOTS + 1],
}

impl<W: Word> Bucket<W> {
    /// The id of `word` if it is the first here with its tag, and otherwise zero.
    #[inline(always)]
    pub fn id_of(&self, word: W) -> u32 {
        let tag = word.tag();
        let slot = (mask(&self.tags, |own| own == tag) | 1 << SLOTS).trailing_zeros() as usize;
        if self.high[slot] == word.split().1 { self.ids[slot] } else { 0 }
    }

    /// The word in `slot`. Taking a tag twice gives the low part back.
    #[inline(always)]
    fn word(&self, slot: usize) -> W {
        W::join(W::join(self.tags[slot], self.high[slot]).tag(), self.high[slot])
    }
}

/// A map from words to nonzero ids.
pub struct Buckets<W: Word> {
    buckets: Vec<Bucket<W>>,
    count: usize,
}

impl<W: Word> Buckets<W> {
    /// A table for about `expected` words. One that stays in cache is kept sparse, so that few
    /// buckets overflow, and a larger one is a third full.
    pub fn new(expected: usize) -> Self {
        let third_full = 3 * expected / SLOTS;
        let sparse = (2 * expected).min(1 << 12);
        let buckets = third_full.max(sparse).max(16);
        Self { buckets: vec![Bucket::default(); buckets], count: 0 }
    }

    /// Every bucket, for a caller that looks in many [homes](Self::home) at once.
    #[inline(always)]
    pub fn all(&self) -> &[Bucket<W>] {
        &self.buckets
    }

    /// The bucket where `word` is looked for first.
    #[inline(always)]
    pub fn home(&self, word: W) -> usize {
        ((u128::from(word.hash()) * self.buckets.len() as u128) >> 64) as usize
    }

    /// The bucket and slot that hold `word`, or else the empty ones where it belongs.
    #[inline(always)]
    fn place_of(&self, word: W) -> (usize, usize) {
        let mut index = self.home(word);
        loop {
            let bucket = &self.buckets[index];
            let mut open = 0u32;
            for slot in 0..SLOTS {
                let holds =
                    (bucket.tags[slot] == word.tag()) & (bucket.high[slot] == word.split().1);
                open |= u32::from(holds | (bucket.ids[slot] == 0)) << slot;
            }
            if open != 0 {
                return (index, open.trailing_zeros() as usize % SLOTS);
            }
            index = if index + 1 < self.buckets.len() { index + 1 } else { 0 };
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
        // The table grows once it is five eighths full.
        if 8 * self.count > 5 * SLOTS * self.buckets.len() {
            self.grow();
        }
        let (index, slot) = self.place_of(word);
        let bucket = &mut self.buckets[index];
        (bucket.tags[slot], bucket.high[slot]) = (word.tag(), word.split().1);
        bucket.ids[slot] = id;
        self.count += 1;
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self) {
        for (word, id) in
            std::mem::replace(self, Self::new(self.count + self.count / 2)).into_pairs()
        {
            self.add(word, id);
        }
    }

    /// Each word with its id, in no order.
    fn into_pairs(self) -> Vec<(W, u32)> {
        // Every slot is written, with no branch, and an empty one is overwritten by the next.
        let mut pairs = vec![(W::default(), 0); self.count + SLOTS];
        let mut count = 0;
        for bucket in &self.buckets {
            for (slot, id) in bucket.ids.into_iter().enumerate().take(SLOTS) {
                pairs[count] = (bucket.word(slot), id);
                count += usize::from(id != 0);
            }
        }
        pairs.truncate(count);
        pairs
    }

    /// Each word with its id, in the order of the words.
    pub fn into_sorted(self) -> Vec<(W, u32)> {
        let mut pairs = self.into_pairs();
        pairs.sort_unstable_by_key(|&(word, _)| word);
        pairs
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    /// Adds the ascending `words`, last first, and looks for each before and after.
    fn check<W: Word>(words: impl Iterator<Item = W>) {
        let pairs: Vec<(W, u32)> = words.zip(1..).collect();
        let mut table = Buckets::new(0);
        for &(word, id) in pairs.iter().rev() {
            assert_eq!(table.get(word), 0);
            table.add(word, id);
        }
        for &(word, id) in &pairs {
            assert_eq!(table.get(word), id);
            assert!([0, id].contains(&table.all()[table.home(word)].id_of(word)));
        }
        assert!(table.into_sorted() == pairs);
    }

    #[test]
    fn words_survive_growth() {
        check(0..30_000u64);
        check((0..3000u128).map(|high| high << 64));
    }

    #[test]
    fn wide_words_with_one_tag_stay_apart() {
        check((0..9).map(|high| u128::join(u128::join(7, high).tag(), high)));
    }

    #[test]
    fn the_last_bucket_overflows_into_the_first() {
        let empty = Buckets::<u64>::new(0);
        check((0..).filter(|&word| empty.home(word) == empty.all().len() - 1).take(3 * SLOTS + 1));
    }
}
