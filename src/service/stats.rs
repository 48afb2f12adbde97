//! How the pool is doing.

use std::collections::BTreeMap;
use std::rc::Rc;

use domain::convert::each;
use domain::ids::RunId;
use domain::lifecycle::{Owner, Stage};
use domain::time::Timestamp;
use host::Host;
use serde::Serialize;

use super::drains::DrainStatus;
use super::removal::{AbandonedPod, ObjectKind};
use super::{Caller, Permission, ServiceError};
use crate::engine::{Engine, State};
use crate::store::{self, Store};

const MAX_PODS_LISTED: usize = 200;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Stats"))]
#[serde(rename_all = "camelCase")]
pub struct PoolStats {
    slots: Slots,
    queue: QueueStats,
    /// They hold a claim each, and no slot.
    paused_runs: usize,
    /// Present while the pool is being drained.
    #[serde(skip_serializing_if = "Option::is_none")]
    drain: Option<DrainStatus>,
    warm_pods: WarmStats,
    start_times: StartTimes,
    /// Jobs that ended in the last 24 hours, by state.
    ended_jobs: BTreeMap<String, u64>,
    /// Those that failed or were lost, by reason.
    failures: BTreeMap<String, u64>,
    /// Pods and claims that the cluster refuses to delete, or has not removed within a minute. At most 200 are listed.
    overdue_deletes: Vec<OverdueDelete>,
    /// Pods and claims that edgepool gave up deleting in the last 7 days, newest first. At most 200 are listed.
    abandoned_pods: Vec<AbandonedPod>,
    /// Where the connection's token states an expiry.
    #[serde(skip_serializing_if = "Option::is_none")]
    token_expires_at: Option<Timestamp>,
    secrets_key: KeyStats,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Slots {
    /// Warm pods and pods that are being deleted count too.
    used: usize,
    max: usize,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct QueueStats {
    waiting: usize,
    max: usize,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct WarmStats {
    ready: usize,
    starting: usize,
    wanted: usize,
    /// Why the last warm pod failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct StartTimes {
    #[serde(skip_serializing_if = "Option::is_none")]
    p50_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    p99_ms: Option<u64>,
    /// Up to 200, oldest first.
    recent: Vec<Start>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct OverdueDelete {
    /// The name of the pod, or of the claim.
    pod: String,
    /// Absent for a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<ObjectKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    run_id: Option<RunId>,
    since: Timestamp,
    message: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct KeyStats {
    /// Identifies the first key of `SECRETS_KEY`, and tells nothing of it.
    id: String,
    /// How many stored values are still encrypted with an older key. At 0, this workspace needs only the first key.
    sealed_with_other_keys: usize,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
struct Start {
    at: Timestamp,
    /// From getting a slot until the harness answered.
    duration_ms: u64,
    warm: bool,
}

domain::same_fields!(Start, store::stats::Start: at, duration_ms, warm);

pub struct Stats {
    host: Rc<dyn Host>,
    store: Store,
    engine: Rc<Engine>,
}

impl Stats {
    pub(super) fn new(host: Rc<dyn Host>, store: Store, engine: Rc<Engine>) -> Self {
        Self { host, store, engine }
    }

    pub fn read(&self, caller: &Caller) -> Result<PoolStats, ServiceError> {
        caller.require(Permission::Read)?;
        let now = self.host.now();
        let (mut ended_jobs, mut failures) = (BTreeMap::new(), BTreeMap::new());
        for outcome in self.store.recent_outcomes(now)? {
            *ended_jobs.entry(outcome.state).or_default() += outcome.count;
            if !outcome.reason.is_empty() {
                *failures.entry(outcome.reason).or_default() += outcome.count;
            }
        }
        Ok(self.engine.read(|state| {
            let (index, limits, current) =
                (state.runs().index(), state.connections().limits(), state.connections().current());
            Ok(PoolStats {
                slots: Slots { used: index.slots_used(), max: limits.max_runs },
                queue: QueueStats { waiting: index.queue().len(), max: limits.max_queued_runs },
                paused_runs: index.paused_runs(),
                drain: state.drain().map(|_| DrainStatus::of(state)),
                warm_pods: warm_stats(state),
                start_times: start_times(each(self.store.starts()?)),
                ended_jobs,
                failures,
                overdue_deletes: overdue_deletes(state),
                abandoned_pods: each(self.store.abandoned_pods(now, MAX_PODS_LISTED)?),
                token_expires_at: current.and_then(|connection| connection.cluster()?.client.token_expiry()),
                secrets_key: KeyStats {
                    id: hex::encode(state.vault().key_id()),
                    sealed_with_other_keys: state.sealed_with_other_keys()?,
                },
            })
        })?)
    }
}

fn warm_stats(state: &State) -> WarmStats {
    let ready = state.runs().warm_pods().filter(|warm| warm.pod.stage == Stage::Ready).count();
    WarmStats {
        ready,
        starting: state.runs().warm_pods().count() - ready,
        wanted: state.connections().current().map_or(0, |connection| connection.warm_variants.len()),
        error: state.warm_pool().last_error().map(str::to_owned),
    }
}

fn start_times(recent: Vec<Start>) -> StartTimes {
    let mut durations: Vec<_> = recent.iter().map(|start| start.duration_ms).collect();
    durations.sort_unstable();
    let percentile = |percent: usize| durations.get((durations.len() * percent).div_ceil(100).checked_sub(1)?).copied();
    StartTimes { p50_ms: percentile(50), p99_ms: percentile(99), recent }
}

fn overdue_deletes(state: &State) -> Vec<OverdueDelete> {
    let overdue = state.leftovers().filter_map(|(_, owner, leftover)| {
        Some(OverdueDelete {
            message: leftover.problem?.to_owned(),
            pod: leftover.name.to_owned(),
            kind: matches!(owner, Owner::ClaimRemoval(_)).then_some(ObjectKind::Claim),
            run_id: owner.run_id().cloned(),
            since: leftover.since,
        })
    });
    overdue.take(MAX_PODS_LISTED).collect()
}
