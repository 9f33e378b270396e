//! A table with one place for each hash, in front of the buckets of a few keys.

use super::word::Word;

/// With more keys than this, a table sparse enough for them would not stay in cache.
const MOST_KEYS: usize = 1024;

/// The places for each key that is expected. Few keys then find theirs taken.
const SPARSITY: usize = 32;

/// Some words with their nonzero ids, each found in a few instructions.
pub struct Shortcuts<W> {
    /// An empty place holds zeros. Their number is a power of two.
    places: Vec<(W, u32)>,
    /// How many more words may be offered before too many of them are turned away.
    room: usize,
}

impl<W: Word> Shortcuts<W> {
    /// A table for about `expected` words, unless they are too many or their number is unknown.
    pub fn new(expected: usize) -> Option<Self> {
        (1..=MOST_KEYS).contains(&expected).then(|| {
            let size = (SPARSITY * expected).next_power_of_two().min(16 * MOST_KEYS);
            Self { places: vec![(W::default(), 0); size], room: size / 8 }
        })
    }

    #[inline(always)]
    fn place(&self, word: W) -> usize {
        let hash = word.quick_hash() >> (u64::BITS - (16 * MOST_KEYS).ilog2());
        hash as usize & (self.places.len() - 1)
    }

    /// The id of `word`, or else what `otherwise` gives.
    #[inline(always)]
    pub fn get_or_else(&self, word: W, otherwise: impl FnOnce() -> u32) -> u32 {
        let (known, id) = self.places[self.place(word)];
        if known == word {
            return id;
        }
        std::hint::cold_path();
        otherwise()
    }

    /// Keeps a new word if its place is free. It gives `None` once the table is too full to help.
    pub fn offered(mut self, word: W, id: u32) -> Option<Self> {
        let place = self.place(word);
        if self.places[place].1 == 0 {
            self.places[place] = (word, id);
        }
        self.room = self.room.checked_sub(1)?;
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_has_its_own_id_or_none() {
        let mut table = Shortcuts::<u64>::new(100).unwrap();
        assert_eq!(table.get_or_else(0, || 0), 0);
        let word = |id: u32| u64::from(id).hash();
        for id in 1..=400 {
            table = table.offered(word(id), id).unwrap();
        }
        let found: Vec<_> = (1..=800).map(|id| table.get_or_else(word(id), || 0)).collect();
        assert!(found.iter().zip(1..).all(|(&own, id)| own == 0 || own == id));
        assert!((350..400).contains(&found.iter().filter(|&&own| own != 0).count()));
    }
}
