//! How long to wait before trying again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(20);
/// A server cannot make us wait longer than this.
const LONGEST_REQUESTED: Duration = Duration::from_mins(5);

/// Doubles with each failure in a row.
pub fn backoff(failures: u32, random: u8, requested: Option<Duration>) -> Duration {
    let delay = doubling((FIRST, LONGEST), failures.saturating_sub(1), random);
    delay.max(requested.unwrap_or_default().min(LONGEST_REQUESTED))
}

/// `random` picks a point in the upper half, so that retries do not fall together.
pub fn doubling((first, longest): (Duration, Duration), doublings: u32, random: u8) -> Duration {
    let ceiling = first.saturating_mul(2_u32.saturating_pow(doublings)).min(longest);
    ceiling / 2 + ceiling / 2 * u32::from(random) / 255
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_with_jitter_up_to_a_ceiling() {
        let range = |failures| [0, 255].map(|random| backoff(failures, random, None).as_millis());
        assert_eq!([range(1), range(3), range(u32::MAX)], [[125, 250], [500, 1000], [10_000, 20_000]]);
    }

    #[test]
    fn a_requested_delay_is_a_floor_with_its_own_ceiling() {
        let delay = |seconds| backoff(1, 255, Some(Duration::from_secs(seconds))).as_millis();
        assert_eq!([0, 7, 99_999_999].map(delay), [250, 7000, 300_000]);
    }
}
