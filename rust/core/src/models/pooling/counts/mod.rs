//! Beta and Gamma priors from each group's events and its size, which is its trials or exposure.
//!
//! The prior is first learned by likelihood, as if rows were binomial or Poisson. If the rows of a
//! group vary more than that by over one standard error, it is learned again by moments, together
//! with that dispersion.

mod beta;
mod beta_dispersion;
#[cfg(test)]
mod examples;
mod gamma;
mod gamma_dispersion;
mod moments;
mod profile;
mod rising;

use super::require_groups;
use super::sums::sum_over;
use crate::dist::{Beta, Gamma};
use crate::{Error, Result};

/// Sums for each group, over its rows of positive size.
#[derive(Debug, Clone, Copy)]
pub struct CountSums<'a> {
    /// How many such rows there are.
    pub rows: &'a [f64],
    /// Of their events or successes.
    pub events: &'a [f64],
    /// Of their sizes.
    pub sizes: &'a [f64],
    /// Of size².
    pub squared_sizes: &'a [f64],
    /// Of events² / size.
    pub squared_events_over_sizes: &'a [f64],
}

/// A prior for each group's chance of success.
#[derive(Debug, Clone, Copy)]
pub struct LearnedBeta {
    /// The spread of the chances between groups.
    pub prior: Beta,
    /// `None` unless the rows vary more than binomial ones.
    pub overdispersion: Option<BetaDispersion>,
}

/// A row of t trials with chance p has variance t p (1 - p) (1 + `dispersion` (t - 1)).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BetaDispersion {
    /// The correlation between two trials of one row, up to 1.
    pub dispersion: f64,
    /// The typical trials of a row: Σ size² / Σ size.
    pub row_size: f64,
}

/// A prior for each group's rate of events.
#[derive(Debug, Clone, Copy)]
pub struct LearnedGamma {
    /// The spread of the rates between groups.
    pub prior: Gamma,
    /// `None` unless the rows vary more than Poisson ones.
    pub overdispersion: Option<GammaDispersion>,
}

/// A row with mean μ has variance (1 + `burst`) μ + `dispersion` μ².
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GammaDispersion {
    /// From rates that differ between rows, as in the negative binomial.
    pub dispersion: f64,
    /// From events that come in clumps.
    pub burst: f64,
    /// The typical exposure of a row: Σ size² / Σ size.
    pub row_size: f64,
}

/// Learns a Beta prior from successes, with trials as the sizes.
pub fn learn_beta(sums: &CountSums) -> Result<LearnedBeta> {
    let groups = sums.usable()?;
    beta_dispersion::allow_for(&groups, beta::learn(&groups)?)
}

/// Learns a Gamma prior from events, with exposures as the sizes.
pub fn learn_gamma(sums: &CountSums) -> Result<LearnedGamma> {
    let groups = sums.usable()?;
    gamma_dispersion::allow_for(&groups, gamma::learn(&groups)?)
}

/// What the [`CountSums`] say of one group, in forms that do not depend on the unit of size.
#[derive(Clone, Copy)]
struct Group {
    rows: f64,
    events: f64,
    size: f64,
    /// Σ size² / (Σ size)²: one over the number of rows, if they are of equal size.
    lumpiness: f64,
    /// Σ size (row's rate - group's rate)², times the group's size.
    scatter: f64,
}

impl Group {
    fn rate(&self) -> f64 {
        self.events / self.size
    }
}

impl CountSums<'_> {
    /// The groups that have a positive size, and no NaN or infinity in it or in their events.
    fn usable(&self) -> Result<Vec<Group>> {
        let others = [self.events, self.sizes, self.squared_sizes, self.squared_events_over_sizes];
        if others.iter().any(|sums| sums.len() != self.rows.len()) {
            return Err(Error::Size("the sums are of different numbers of groups"));
        }
        let mut groups = Vec::with_capacity(self.rows.len());
        let all = (0..self.rows.len()).map(|index| self.group(index));
        groups.extend(
            all.filter(|group| group.size > 0.0 && (group.events + group.size).is_finite()),
        );
        require_groups(groups.len())?;
        Ok(groups)
    }

    fn group(&self, index: usize) -> Group {
        let events = self.events[index];
        let size = self.sizes[index];
        let lumpiness = self.squared_sizes[index] / (size * size);
        let scatter = self.squared_events_over_sizes[index] * size - events * events;
        if (lumpiness + scatter).is_finite() {
            Group { rows: self.rows[index], events, size, lumpiness, scatter }
        } else {
            // The squares are out of range, so only the totals are known.
            Group { rows: 1.0, events, size, lumpiness: 1.0, scatter: 0.0 }
        }
    }
}

/// The events and the size of one group, or of several together.
#[derive(Clone, Copy, Default)]
struct Total {
    events: f64,
    size: f64,
}

fn total(groups: &[Group]) -> Total {
    let mut total = Total::default();
    for group in groups {
        total.events += group.events;
        total.size += group.size;
    }
    total
}

/// Σ size² / Σ size, over the rows of all groups.
fn row_size(groups: &[Group]) -> Result<f64> {
    let all = total(groups).size;
    let [row_size] = sum_over(groups, |group| [group.lumpiness * group.size * (group.size / all)])?;
    Ok(row_size)
}
