//! A checksum of which rows a fit used, to tell whether two fits are of the same data.

/// A checksum of rows. Each part is a wrapping sum, so it does not depend on how the work was
/// divided.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Footprint {
    /// The sum of a hash of each response used, times its count. The order of rows does not matter.
    pub responses: u64,
    /// The number of rows dropped.
    pub dropped: u64,
    /// The sum of the positions of the dropped rows.
    pub positions: u64,
    /// The sum of the squares of those positions.
    pub squared_positions: u64,
}

impl Footprint {
    /// Adds the responses of rows that are used.
    #[inline(always)]
    pub(super) fn add_responses(&mut self, responses: &[f64], counts: Option<&[f64]>) {
        let mut sum = self.responses;
        match counts {
            None => {
                for &value in responses {
                    sum = sum.wrapping_add(hash(value));
                }
            }
            Some(counts) => {
                for (&value, &count) in responses.iter().zip(counts) {
                    sum = sum.wrapping_add(hash(value).wrapping_mul(count.ceil() as u64));
                }
            }
        }
        self.responses = sum;
    }

    /// Counts the row at `position` if it `is_dropped`, with no branch.
    #[inline(always)]
    pub(super) fn add_row(&mut self, position: usize, is_dropped: bool) {
        let position = if is_dropped { position as u64 } else { 0 };
        self.dropped += u64::from(is_dropped);
        self.positions = self.positions.wrapping_add(position);
        self.squared_positions =
            self.squared_positions.wrapping_add(position.wrapping_mul(position));
    }

    /// The footprint of both sets of rows together.
    pub(super) fn join(self, other: Self) -> Self {
        Self {
            responses: self.responses.wrapping_add(other.responses),
            dropped: self.dropped + other.dropped,
            positions: self.positions.wrapping_add(other.positions),
            squared_positions: self.squared_positions.wrapping_add(other.squared_positions),
        }
    }
}

/// A hash that is not linear in the bits of `value`, yet takes only a few vector instructions. It
/// is saved with fits, so it must not change.
#[inline(always)]
fn hash(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits() ^ 0x9E37_79B9_7F4A_7C15;
    let high = bits >> 32;
    high * u64::from((bits ^ high) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;
    fn of(responses: &[f64], counts: Option<&[f64]>) -> Footprint {
        let mut footprint = Footprint::default();
        footprint.add_responses(responses, counts);
        footprint
    }

    #[test]
    fn responses_count_however_they_are_ordered_split_or_repeated() {
        let whole = of(&[0.0, 2.5, 2.5, -7.0], None);
        assert_eq!(of(&[-7.0, 2.5], None).join(of(&[2.5, -0.0], None)), whole);
        assert_eq!(of(&[2.5, -7.0, 0.0], Some(&[2.0, 1.0, 1.0])), whole);
        assert_ne!(of(&[0.0, 2.0, 3.0, -7.0], None), whole);
    }

    #[test]
    fn the_saved_hash_does_not_change() {
        assert_eq!(hash(1.0), 0xA1C7_79B9 * 0xDE8D_05AC);
    }
}
