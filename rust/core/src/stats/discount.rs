//! Forgetting: statistics whose rows count for less.

use super::{Stats, Tally};
use crate::numeric::{DoubleDouble, Real, triangle};
use crate::{Error, Result};

impl Stats {
    /// The statistics of the same rows, with the count of each multiplied by `share`.
    pub fn discounted(&self, share: f64) -> Result<Self> {
        if !(0.0..=1.0).contains(&share) {
            return Err(Error::value("discount", "from 0 to 1", share));
        }
        if share == 0.0 {
            return self.take(std::iter::repeat_n(None, self.groups()));
        }
        let mut stats = self.clone();
        let m = self.layout.width();
        let mut precise =
            self.low.groups.iter().zip(stats.low.values.chunks_mut(triangle::size(m))).peekable();
        // Of U'DU, only the diagonal D depends on the scale of the counts.
        for (record, group) in stats.records.chunks_exact_mut(self.layout.stride()).zip(0..) {
            let high = &mut record[self.layout.terms..];
            let mut low = precise.next_if(|&(&own, _)| own == group).map(|(_, low)| low);
            for place in (0..m).map(|i| triangle::diagonal(m, i)) {
                match &mut low {
                    Some(low) if high[place].is_finite() => {
                        let pivot =
                            DoubleDouble::from_parts(high[place], low[place]) * share.into();
                        (high[place], low[place]) = (pivot.high, pivot.low);
                    }
                    _ => high[place] *= share,
                }
            }
        }
        for Tally { n, log_weights } in stats.tallies.iter_mut().flatten() {
            *n *= share;
            *log_weights *= share;
        }
        Ok(stats)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::testing::{Shape, Table};
    use crate::testing::assert_close;

    #[test]
    fn two_halves_of_the_rows_make_the_whole() {
        for shape in Shape::examples() {
            let table = Table::new(shape, 60);
            let half = Stats::of(&table.rows()).unwrap().discounted(0.5).unwrap();
            let whole = Stats::regroup(&[&half, &half], &[&[0], &[0]], 1).unwrap();
            table.assert_group(&whole, 0, 0..60);
            assert_close(2.0 * half.group(0).n, whole.group(0).n, 1e-15);
            assert_eq!(whole.discounted(0.0).unwrap().group(0).n, 0.0);
            assert!(whole.discounted(1.5).is_err());
        }
    }
}
