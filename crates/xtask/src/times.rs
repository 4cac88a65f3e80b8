//! What is said of many measured times.

use std::time::Duration;

/// For each of `percents`, the least time that so many of `times` do not exceed. Without times no goal is met.
pub fn percentiles<const N: usize>(times: &mut [Duration], percents: [usize; N]) -> [Duration; N] {
    times.sort_unstable();
    let rank = |percent: usize| (times.len() * percent).div_ceil(100).saturating_sub(1);
    percents.map(|percent| times.get(rank(percent)).copied().unwrap_or(Duration::MAX))
}
