//! A waiter's priority, which grows by one point for each second that it waits.

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::time::Timestamp;

/// The base priority is bounded, so that ageing lets every waiter reach the front in the end.
pub const MAX_BASE: i64 = 10_000;
const INTERACTIVE_BOOST: i64 = 100;
const VERIFICATION_BOOST: i64 = 200;
const POINTS_PER_UNBLOCKED: i64 = 50;
const MAX_DEPENDENCY_POINTS: i64 = 500;
const AGEING_STEP_MS: i64 = 1000;

/// How urgent a request is. Each whole second of waiting adds one point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Priority {
    /// Higher goes first.
    #[serde(deserialize_with = "bounded_base")]
    #[cfg_attr(feature = "schema", schemars(range(min = -MAX_BASE, max = MAX_BASE)))]
    pub base: i64,
    /// Adds 100 points.
    #[serde(default)]
    pub interactive: bool,
    /// Adds 200 points.
    #[serde(default)]
    pub verification: bool,
}

impl Priority {
    /// Replaces both by a base of `most` if they add up to more. Ageing still comes on top.
    pub fn capped(self, dependency: Dependency, most: Option<i64>) -> (Self, Dependency) {
        match most.filter(|most| self.points(dependency) > *most) {
            Some(base) => (Self { base, ..Self::default() }, Dependency::default()),
            None => (self, dependency),
        }
    }

    fn points(self, dependency: Dependency) -> i64 {
        let boosts =
            i64::from(self.interactive) * INTERACTIVE_BOOST + i64::from(self.verification) * VERIFICATION_BOOST;
        self.base.saturating_add(boosts + dependency.points())
    }
}

fn bounded_base<'de, D: Deserializer<'de>>(input: D) -> Result<i64, D::Error> {
    let base = i64::deserialize(input)?;
    if (-MAX_BASE..=MAX_BASE).contains(&base) {
        Ok(base)
    } else {
        Err(de::Error::custom(format_args!("must be a whole number from -{MAX_BASE} to {MAX_BASE}")))
    }
}

/// How much other work waits for a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Dependency {
    /// Each adds 50 points, up to 500.
    pub unblocks_count: u32,
}

impl Dependency {
    pub fn points(&self) -> i64 {
        (i64::from(self.unblocks_count) * POINTS_PER_UNBLOCKED).min(MAX_DEPENDENCY_POINTS)
    }
}

/// What decides a waiter's position in the queue. Its id breaks any remaining tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// Base, boosts and dependency together.
    pub priority: i64,
    pub enqueued_at: Timestamp,
}

impl Ticket {
    pub fn new(priority: &Priority, dependency: &Dependency, now: Timestamp) -> Self {
        Self { priority: priority.points(*dependency), enqueued_at: now }
    }

    /// The points earned by waiting.
    pub fn ageing(&self, now: Timestamp) -> i64 {
        now.0.saturating_sub(self.enqueued_at.0).max(0) / AGEING_STEP_MS
    }

    pub fn effective(&self, now: Timestamp) -> i64 {
        self.priority.saturating_add(self.ageing(now))
    }

    /// The arrival time at which a waiter of priority zero would have the same effective priority. It never changes,
    /// and a ticket with an earlier origin never has a lower effective priority.
    pub(super) fn origin(&self) -> i64 {
        self.enqueued_at.0.saturating_sub(self.priority.saturating_mul(AGEING_STEP_MS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::parse_body;

    #[test]
    fn base_boosts_capped_dependency_and_whole_seconds_add_up() {
        let priority = Priority { base: 10, interactive: true, verification: false };
        let ticket = Ticket::new(&priority, &Dependency { unblocks_count: 12 }, Timestamp(5000));
        assert_eq!(ticket.effective(Timestamp(12_900)), 617);
        assert_eq!(ticket.effective(Timestamp(0)), 610);
        let both = Priority { base: -1, interactive: true, verification: true };
        assert_eq!(Ticket::new(&both, &Dependency { unblocks_count: 2 }, Timestamp(0)).priority, 399);
    }

    #[test]
    fn a_base_out_of_range_is_refused_with_the_range() {
        assert_eq!(parse_body::<Priority>(br#"{"base":-10000}"#).unwrap().base, -10_000);
        let error = parse_body::<Priority>(br#"{"base":10001}"#).unwrap_err();
        assert_eq!(error.to_string(), "base: must be a whole number from -10000 to 10000");
    }
}
