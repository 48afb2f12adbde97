//! Draining the pool: no new pod starts, so that the cluster can be upgraded once the live runs have ended.

use std::rc::Rc;

use domain::lifecycle::{Owner, StageName};
use domain::time::Timestamp;
use serde::Serialize;

use super::{Caller, Permission, ServiceError};
use crate::engine::{Engine, State};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Drain"))]
#[serde(rename_all = "camelCase")]
pub struct DrainStatus {
    draining: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<Timestamp>,
    /// The id of the token that began it, or `admin`.
    #[serde(skip_serializing_if = "Option::is_none")]
    started_by: Option<String>,
    /// Pods that exist or are being created, or runs in a manifest pool. At 0 the drain is complete.
    remaining: usize,
    /// Unfinished jobs in the remaining pods.
    jobs: usize,
    /// Runs that wait for a slot.
    queued: usize,
}

impl DrainStatus {
    pub(super) fn of(state: &State) -> Self {
        let is_placed = |stage| !matches!(stage, StageName::Queued | StageName::CreateUnconfirmed | StageName::Gone);
        let (live, drain) = (state.runs(), state.drain());
        let placements = live.in_memory().flat_map(|owner| owner.placements()).map(|(.., placement)| placement.stage());
        let runners = live.in_memory().filter_map(|owner| Owner::run(owner)).flat_map(|run| &run.runners);
        Self {
            draining: drain.is_some(),
            since: drain.map(|drain| drain.since),
            started_by: drain.map(|drain| drain.by.id.clone()),
            remaining: placements.filter(|stage| is_placed(*stage)).count() + live.warm_pods().count(),
            jobs: runners.filter(|runner| is_placed(runner.placement.stage())).map(|runner| runner.jobs.len()).sum(),
            queued: live.index().queue().len(),
        }
    }
}

pub struct Drains {
    engine: Rc<Engine>,
}

impl Drains {
    pub(super) fn new(engine: Rc<Engine>) -> Self {
        Self { engine }
    }

    pub fn status(&self, caller: &Caller) -> Result<DrainStatus, ServiceError> {
        caller.require(Permission::Read)?;
        Ok(self.engine.read(|state| Ok(DrainStatus::of(state)))?)
    }

    /// A drain outlasts a change or a removal of the connection.
    pub fn set(&self, caller: &Caller, is_draining: bool) -> Result<DrainStatus, ServiceError> {
        caller.require(Permission::Manage)?;
        self.engine.update(|state| Ok::<_, ServiceError>(state.set_draining(&caller.actor(), is_draining)?))?;
        self.status(caller)
    }
}
