//! Reading the event log.

use std::rc::Rc;
use std::time::Duration;

use domain::input::Invalid;
use domain::spelling::closest;
use domain::text::excerpt;
use host::Host;

use super::{Caller, Permission, ServiceError};
use crate::store::Store;
use crate::store::events::TYPES;
pub use crate::store::events::{EventFilter, StoredEvent};

#[derive(Clone, Copy)]
pub struct EventPage {
    pub after: u64,
    /// The page starts this many events before the end, if that is later.
    pub tail: Option<u64>,
    pub limit: usize,
}

pub struct Events {
    host: Rc<dyn Host>,
    store: Store,
}

impl Events {
    pub(super) fn new(host: Rc<dyn Host>, store: Store) -> Self {
        Self { host, store }
    }

    /// Waits up to `wait` for there to be any. Also returns the id after which the next page starts.
    pub async fn list(
        &self,
        caller: &Caller,
        mut filter: EventFilter,
        EventPage { mut after, tail, limit }: EventPage,
        wait: Duration,
    ) -> Result<(Vec<StoredEvent>, u64), ServiceError> {
        filter.run = filter.run.or_else(|| caller.pinned_run().cloned());
        caller.require(Permission::ReadEvents)?;
        filter.run.iter().try_for_each(|run| caller.require_for(Permission::ReadEvents, run))?;
        if let Some(count) = tail {
            after = self.store.id_before_last(&filter, after, count)?;
        }
        let deadline = self.host.now() + wait;
        loop {
            let (events, time_left) = (self.store.events(&filter, after, limit)?, deadline.since(self.host.now()));
            after = match events.get(limit - 1) {
                Some(last) => last.id,
                // The events that the filter skipped need not be read again.
                None => after.max(self.store.last_event_id()?),
            };
            if !events.is_empty() || time_left.is_zero() {
                return Ok((events, after));
            }
            self.host.within(time_left, self.store.next_event()).await;
        }
    }
}

/// Each must be a type, or a group such as `job.*` or `job`. They are returned as patterns, and as none for all.
pub fn check_types<'a>(field: &str, given: impl Iterator<Item = &'a str>) -> Result<Vec<String>, Invalid> {
    let mut patterns = Vec::new();
    for written in given.map(str::trim) {
        let text = &*written.to_ascii_lowercase();
        let group = format!("{}.", text.strip_suffix(".*").unwrap_or(text));
        if text == "*" || TYPES.contains(&text) {
            patterns.push(text.to_owned());
        } else if TYPES.iter().any(|known| known.starts_with(&group)) {
            patterns.push(group + "*");
        } else {
            let hint = closest(text, &TYPES).map_or_else(
                || format!("the types are {}", TYPES.join(", ")),
                |known| format!("did you mean {known}?"),
            );
            return Err(Invalid::at(field, format!("\"{}\" is no type of event; {hint}", excerpt(written, 60))));
        }
    }
    patterns.sort();
    patterns.dedup();
    Ok(patterns)
}
