//! The integers that stand for keys.

use std::ops::{BitOr, Shl};

/// An unsigned integer that stands for a key. Null is zero.
pub trait Word:
    Copy + Default + Ord + Send + Sync + Into<u128> + Shl<u32, Output = Self> + BitOr<Output = Self>
{
    /// What the word holds above its low 64 bits.
    type High: Copy + Default + Eq + Send + Sync;

    /// The low 64 bits, and the rest.
    fn split(self) -> (u64, Self::High);

    /// The inverse of [`Self::split`].
    fn join(low: u64, high: Self::High) -> Self;

    /// 64 bits that depend on all of the word, and that determine it together with its high part.
    #[inline(always)]
    fn tag(self) -> u64 {
        self.split().0
    }

    /// The low bits of `word`.
    fn truncate(word: u128) -> Self;

    /// A hash whose high bits are well mixed.
    fn hash(self) -> u64;

    /// A cheaper one, for a table that can afford to turn words away.
    #[inline(always)]
    fn quick_hash(self) -> u64 {
        let (low, high) = (self.into() as u64, (self.into() >> 64) as u64);
        let mixed = low ^ high.wrapping_mul(0xA076_1D64_78BD_642F);
        (mixed ^ mixed >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }

    /// The difference, which wraps around. Working in the word's own width lets loops use SIMD.
    fn minus(self, other: Self) -> Self;
}

/// The two halves of a full product, mixed, so that every bit of each factor reaches the rest.
#[inline(always)]
pub fn folded_product(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

impl Word for u64 {
    type High = ();

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        self.wrapping_sub(other)
    }

    #[inline(always)]
    fn split(self) -> (u64, ()) {
        (self, ())
    }

    fn join(low: u64, (): ()) -> Self {
        low
    }

    #[inline(always)]
    fn truncate(word: u128) -> Self {
        word as Self
    }

    #[inline(always)]
    fn hash(self) -> u64 {
        folded_product(self, 0x9E37_79B9_7F4A_7C15).wrapping_mul(0xD6E8_FEB8_6659_FD93)
    }
}

impl Word for u128 {
    type High = u64;

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        self.wrapping_sub(other)
    }

    #[inline(always)]
    fn split(self) -> (u64, u64) {
        (self as u64, (self >> 64) as u64)
    }

    fn join(low: u64, high: u64) -> Self {
        Self::from(high) << 64 | Self::from(low)
    }

    #[inline(always)]
    fn truncate(word: u128) -> Self {
        word
    }

    #[inline(always)]
    fn tag(self) -> u64 {
        folded_product((self >> 64) as u64, 0xA076_1D64_78BD_642F) ^ self as u64
    }

    #[inline(always)]
    fn hash(self) -> u64 {
        self.tag().hash()
    }
}

/// Evaluates `$body` with the type `$word` being the narrowest [`Word`] that serves `$keys`.
macro_rules! with_word {
    ($keys:expr, $word:ident => $body:expr) => {
        if $keys.needs_wide_words() {
            type $word = u128;
            $body
        } else {
            type $word = u64;
            $body
        }
    };
}
pub(crate) use with_word;

#[cfg(test)]
mod tests {
    use super::*;
    /// A word so narrow that the hashes of long keys often collide. It serves up to 256 keys.
    impl Word for u8 {
        type High = ();

        fn minus(self, other: Self) -> Self {
            self.wrapping_sub(other)
        }

        fn split(self) -> (u64, ()) {
            (self.into(), ())
        }

        fn join(low: u64, (): ()) -> Self {
            low as Self
        }

        fn truncate(word: u128) -> Self {
            word as Self
        }

        fn hash(self) -> u64 {
            u64::from(self).hash()
        }
    }

    #[test]
    fn keys_that_differ_in_any_stretch_of_bits_spread_over_the_buckets() {
        for shift in 0..=116 {
            let mut counts = [0; 16];
            for key in 0..4096u128 {
                counts[((key << shift).hash() >> 60) as usize] += 1;
            }
            assert!(counts.iter().all(|count| (170..350).contains(count)), "{shift}: {counts:?}");
        }
    }
}
