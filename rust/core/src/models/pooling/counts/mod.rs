//! Beta and Gamma priors from each group's events and its size, which is its trials or exposure.

mod beta;
mod gamma;
mod profile;
mod rising;

pub use beta::learn_beta;
pub use gamma::learn_gamma;

use super::require_groups;
use crate::Result;

/// The totals of one group, or of several together.
#[derive(Clone, Copy, Default)]
struct Counts {
    events: f64,
    size: f64,
}

/// The groups that have a positive size, and no NaN or infinity.
fn usable(events: &[f64], sizes: &[f64]) -> Result<Vec<Counts>> {
    let all = events.iter().zip(sizes).map(|(&events, &size)| Counts { events, size });
    let is_usable = |group: &Counts| group.size > 0.0 && (group.events + group.size).is_finite();
    let groups: Vec<_> = all.filter(is_usable).collect();
    require_groups(groups.len())?;
    Ok(groups)
}

fn total(groups: &[Counts]) -> Counts {
    let mut total = Counts::default();
    for group in groups {
        total.events += group.events;
        total.size += group.size;
    }
    total
}
