//! A shared resource with a limited number of slots, such as a model server.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{EndState, Label};
use crate::ids::ResourceId;
use crate::input::{Invalid, Issue};

const CAPACITY: RangeInclusive<u32> = 1..=10_000;
const LEASE_MS: RangeInclusive<u32> = 100..=86_400_000;
const MAX_QUEUE: RangeInclusive<u32> = 0..=20_000;
/// The time of the last poll is not stored, so this must be under the 70 s after which an idle Durable Object is
/// evicted.
const ABANDON_AFTER_MS: RangeInclusive<u32> = 1000..=60_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum ResourceState {
    #[default]
    Available,
    /// Informational: slots are granted as usual.
    Degraded,
    /// Grants nothing new. Leases run on, and requests wait.
    Unavailable,
}

/// A shared resource's settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ResourceConfig {
    /// Matched exactly against a request's `provider`.
    #[serde(deserialize_with = "Label::trimmed")]
    pub backend: Label,
    /// Matched exactly against a request's `model`.
    #[serde(deserialize_with = "Label::trimmed")]
    pub model: Label,
    /// Grants at once, 1 to 10,000. Lowering it ends no lease.
    pub capacity: u32,
    #[serde(default)]
    pub state: ResourceState,
    /// How long a grant lasts unless it is renewed, from 100 ms to a day.
    #[serde(default = "default::<600_000>")]
    pub lease_ms: u32,
    /// Requests that may wait, up to 20,000.
    #[serde(default = "default::<100>")]
    pub max_queue: u32,
    /// A waiter that has not polled for this long drops out: 1000 to 60,000.
    #[serde(default = "default::<30_000>")]
    pub abandon_after_ms: u32,
}

fn default<const VALUE: u32>() -> u32 {
    VALUE
}

impl ResourceConfig {
    pub fn check(&self) -> Result<(), Invalid> {
        let fields = [
            ("capacity", self.capacity, CAPACITY),
            ("leaseMs", self.lease_ms, LEASE_MS),
            ("maxQueue", self.max_queue, MAX_QUEUE),
            ("abandonAfterMs", self.abandon_after_ms, ABANDON_AFTER_MS),
        ];
        let issues = fields.into_iter().filter(|(_, value, range)| !range.contains(value)).map(|(field, _, range)| {
            Issue::new(field, format!("must be a whole number from {} to {}", range.start(), range.end()))
        });
        let issues: Vec<_> = issues.collect();
        if issues.is_empty() { Ok(()) } else { Err(Invalid(issues)) }
    }

    pub(super) fn serves(&self, backend: &Label, model: &Label) -> bool {
        self.backend == *backend && self.model == *model
    }

    pub(super) fn is_paused(&self) -> bool {
        self.state == ResourceState::Unavailable
    }

    pub(super) fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms.into())
    }

    pub(super) fn abandon_after(&self) -> Duration {
        Duration::from_millis(self.abandon_after_ms.into())
    }
}

/// Totals since the resource was first registered.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Counters {
    /// The longest that the queue has been.
    pub max_queue_depth: usize,
    pub completed_count: u64,
    pub failed_count: u64,
    /// Includes waiters that stopped polling.
    pub cancelled_count: u64,
    /// Includes leases that expired.
    pub interrupted_count: u64,
    /// From arrival to grant.
    pub total_queue_wait_ms: u64,
    /// From grant to release or expiry, for grants that reached their caller.
    pub total_inference_ms: u64,
    pub total_input_tokens: u64,
    pub total_output_tokens: u64,
    /// How long requests waited behind expired leases that had not been freed yet, as during an outage.
    pub avoidable_idle_ms: u64,
}

impl Counters {
    pub(super) fn count(&mut self, state: EndState) {
        *match state {
            EndState::Completed => &mut self.completed_count,
            EndState::Failed => &mut self.failed_count,
            EndState::Cancelled => &mut self.cancelled_count,
            EndState::Interrupted => &mut self.interrupted_count,
        } += 1;
    }
}

pub(super) fn add_time(total_ms: &mut u64, time: Duration) {
    *total_ms = total_ms.saturating_add(u64::try_from(time.as_millis()).unwrap_or(u64::MAX));
}

/// What is stored of a resource.
#[derive(Clone, Debug)]
pub struct Resource {
    pub id: ResourceId,
    pub config: ResourceConfig,
    pub counters: Counters,
}
