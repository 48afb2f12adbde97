//! How long to wait before trying again.

use std::time::Duration;

use super::Answer;
use crate::time::Timestamp;

const FIRST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(20);
/// A server, or a pod that poses as one, cannot make us wait longer than this.
const LONGEST_REQUESTED: Duration = Duration::from_mins(5);
const MONTHS: &str = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec";

/// Doubles with each failure in a row. `random` picks a point in the upper half, so that retries do not fall together.
pub fn backoff(failures: u32, random: u8, requested: Option<Duration>) -> Duration {
    let ceiling = FIRST.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST);
    let delay = ceiling / 2 + ceiling / 2 * u32::from(random) / 255;
    delay.max(requested.unwrap_or_default().min(LONGEST_REQUESTED))
}

/// The answer's `Retry-After`, given in seconds or as a date.
pub fn retry_after(answer: &Answer, now: Timestamp) -> Option<Duration> {
    let text = answer.header("retry-after")?.trim();
    let seconds = text.parse().ok().map(Duration::from_secs);
    seconds.or_else(|| Some(http_date(text)?.since(now)))
}

/// Such as `Sun, 06 Nov 1994 08:49:37 GMT`, the one form that a server may send.
fn http_date(text: &str) -> Option<Timestamp> {
    let [_, day, month, year, time, "GMT"] = text.split(' ').collect::<Vec<_>>()[..] else { return None };
    let month = 1 + MONTHS.split(' ').position(|name| name == month)?;
    Timestamp::from_rfc3339(&format!("{year}-{month:02}-{day}T{time}Z"))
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
    fn retry_after_is_a_floor_with_its_own_ceiling() {
        let delay = |value: &str| {
            let answer = Answer { status: 429, headers: vec![("retry-after".into(), value.into())], body: vec![] };
            backoff(1, 255, retry_after(&answer, Timestamp(0))).as_millis()
        };
        assert_eq!(delay("7"), 7000);
        assert_eq!(delay("Thu, 01 Jan 1970 00:00:09 GMT"), 9000);
        assert_eq!(delay("99999999"), 300_000);
        assert_eq!(delay("soon"), 250);
    }

    #[test]
    fn a_date_is_read_in_its_standard_form() {
        assert_eq!(http_date("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Timestamp(784_111_777_000)));
        assert_eq!(http_date("Sun, 31 Nov 1994 08:49:37 GMT"), None);
    }
}
