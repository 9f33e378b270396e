//! Hashing and comparing text, with no call and no branch on the length for the usual keys.

use xxhash_rust::xxh3::xxh3_64;

use super::word::folded_product;

/// Four words that overlap to cover a text of 8 to 32 bytes.
#[inline(always)]
fn cover(text: &[u8]) -> [u64; 4] {
    let word = |start: usize| text[start..].first_chunk().map_or(0, |&own| u64::from_le_bytes(own));
    let last = text.len() - 8;
    let step = last.min(8);
    [word(0), word(step), word(last - step), word(last)]
}

/// The first and last 32 bytes of a text of 33 to 64, which cover it.
#[inline(always)]
fn halves(text: &[u8]) -> [&[u8]; 2] {
    [&text[..32], &text[text.len() - 32..]]
}

#[inline(always)]
fn mix([a, b, c, d]: [u64; 4], seed: u64) -> u64 {
    // No UTF-8 text holds these constants, so none makes a factor zero.
    folded_product(a ^ 0xA076_1D64_78BD_64FF, b ^ 0xE703_7ED1_A0B4_28FF ^ seed)
        .wrapping_add(folded_product(c ^ 0x8EBC_6AF0_9C88_C6FF, d ^ 0x5899_65CC_7537_4CFF))
}

/// A hash of all of `text`.
#[inline(always)]
pub fn hash(text: &[u8]) -> u64 {
    let length = (text.len() as u64) << 8;
    match text.len() {
        8..=32 => mix(cover(text), length),
        33..=64 => {
            let [first, last] = halves(text);
            mix(cover(first), mix(cover(last), length))
        }
        _ => xxh3_64(text),
    }
}

#[inline(always)]
fn difference(a: &[u8], b: &[u8]) -> u64 {
    let (a, b) = (cover(a), cover(b));
    (a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3])
}

/// Whether two texts are equal in every byte.
#[inline(always)]
pub fn are_equal(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            8..=32 => difference(a, b) == 0,
            33..=64 => {
                let (a, b) = (halves(a), halves(b));
                difference(a[0], b[0]) | difference(a[1], b[1]) == 0
            }
            _ => a == b,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_every_length_counts() {
        for length in 0..80 {
            let text = vec![b'a'; length];
            assert!(are_equal(&text, &text.clone()));
            let longer = vec![b'a'; length + 1];
            assert!(!are_equal(&text, &longer) && hash(&text) != hash(&longer));
            for place in 0..length {
                let mut other = text.clone();
                other[place] = b'b';
                assert!(!are_equal(&text, &other) && hash(&text) != hash(&other));
            }
        }
    }
}
