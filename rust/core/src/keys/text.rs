//! Hashing and comparing text, with no call and no loop for the usual keys.

use xxhash_rust::xxh3::xxh3_64;

use super::word::folded_product;

/// The first and last `N` bytes, which cover a text of up to twice as many.
#[inline(always)]
fn ends<const N: usize>(text: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
    if text.len() > 2 * N { None } else { text.first_chunk().zip(text.last_chunk()) }
}

#[inline(always)]
fn mix(a: u64, b: u64, seed: u64) -> u64 {
    folded_product(a ^ 0xA076_1D64_78BD_64FF, b ^ 0xE703_7ED1_A0B4_28FF ^ seed)
}

#[inline(always)]
fn mix_all(bytes: &[u8], mut seed: u64) -> u64 {
    for &some in bytes.as_chunks::<16>().0 {
        let [a, b] = bytemuck::cast(some);
        seed = mix(a, b, seed);
    }
    seed
}

/// A hash of all of `text`.
#[inline(always)]
pub fn hash(text: &[u8]) -> u64 {
    let seed = (text.len() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    if let Some((first, last)) = ends::<16>(text) {
        mix_all(last, mix_all(first, seed))
    } else if let Some((&first, &last)) = ends::<8>(text) {
        mix(u64::from_ne_bytes(first), u64::from_ne_bytes(last), seed)
    } else if let Some((first, last)) = ends::<32>(text) {
        mix_all(last, mix_all(first, seed))
    } else {
        xxh3_64(text)
    }
}

/// Whether two texts are equal in every byte.
#[inline(always)]
pub fn are_equal(a: &[u8], b: &[u8]) -> bool {
    if a.len() != b.len() {
        false
    } else if let (Some(a), Some(b)) = (ends::<16>(a), ends::<16>(b)) {
        (a.0 == b.0) & (a.1 == b.1)
    } else if let (Some(a), Some(b)) = (ends::<8>(a), ends::<8>(b)) {
        (a.0 == b.0) & (a.1 == b.1)
    } else {
        a == b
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
