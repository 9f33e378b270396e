//! Refuses work that cannot fit in memory, which would otherwise abort the process.

use std::sync::OnceLock;

use crate::{Error, Result};

/// The bytes of memory that this machine, or its container, has.
pub fn total() -> u64 {
    static TOTAL: OnceLock<u64> = OnceLock::new();
    *TOTAL.get_or_init(|| {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
    })
}

/// Whether `count` items of `floats` values each could be held at once.
pub(crate) fn can_hold(count: usize, floats: usize) -> bool {
    // Small work is spared the millisecond that it takes to ask the system.
    const SURELY_FITS: u64 = 1 << 27;
    bytes(count, floats) <= SURELY_FITS || bytes(count, floats) <= total()
}

/// [`can_hold`], as an error that calls the items by the name that `describe` gives.
pub(crate) fn require(count: usize, floats: usize, describe: impl Fn() -> String) -> Result<()> {
    if can_hold(count, floats) {
        return Ok(());
    }
    let gigabytes = |bytes: u64| bytes / 1_000_000_000;
    Err(Error::Memory {
        what: describe(),
        needed: gigabytes(bytes(count, floats)) + 1,
        available: gigabytes(total()),
    })
}

fn bytes(count: usize, floats: usize) -> u64 {
    (count as u64).saturating_mul(floats as u64).saturating_mul(size_of::<f64>() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn only_what_exceeds_the_memory_is_refused() {
        assert_eq!(require(1000, 1000, String::new), Ok(()));
        assert!(can_hold(total() as usize / 8, 1));
        assert!(!can_hold(total() as usize / 8 + 1, 1));
        let refusal = require(usize::MAX, usize::MAX, || "everything".into());
        assert!(refusal.unwrap_err().to_string().starts_with("everything would need"));
    }
}
