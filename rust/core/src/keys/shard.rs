//! A range of keys, so that threads can divide the groups among them.

use super::word::Word;

/// The words that one task answers for. The default is all of them.
#[derive(Clone, Copy, Default)]
pub struct Shard<W> {
    /// The least word.
    pub from: W,
    /// The word after the greatest, unless the shard runs to the end.
    pub until: Option<W>,
}

impl<W: Word> Shard<W> {
    /// A test for membership that takes one comparison: words below `from` wrap around.
    #[inline(always)]
    pub fn membership(self) -> impl Fn(W) -> bool + Copy {
        let last = self.until.unwrap_or_default().minus(W::truncate(1)).minus(self.from);
        move |word| word.minus(self.from) <= last
    }

    /// Whether every word is in the shard.
    pub fn is_everything(self) -> bool {
        self.from == W::default() && self.until.is_none()
    }
}
