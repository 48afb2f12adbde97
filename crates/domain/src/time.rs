//! Points in time. `std::time::SystemTime` panics on wasm, so the time always comes from the host.

use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// The time that has passed since `earlier`; zero if it lies ahead.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }

    pub fn from_rfc3339(text: &str) -> Option<Self> {
        chrono::DateTime::parse_from_rfc3339(text).ok().map(|time| Self(time.timestamp_millis()))
    }

    /// Such as `2026-01-02T03:04:05Z`.
    pub fn rfc3339(self) -> String {
        self.format(chrono::SecondsFormat::Secs)
    }

    /// Such as `2026-01-02T03:04:05.678Z`.
    pub fn rfc3339_millis(self) -> String {
        self.format(chrono::SecondsFormat::Millis)
    }

    fn format(self, seconds: chrono::SecondsFormat) -> String {
        chrono::DateTime::from_timestamp_millis(self.0).unwrap_or_default().to_rfc3339_opts(seconds, true)
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)))
    }
}
