//! The changes that start a clean-up, and the record of the pods and claims that were given up.
//!
//! The deleting itself is the same for every pod, and is in `domain::lifecycle`.

use std::time::Duration;

use domain::event::EventKind;
use domain::lifecycle::{
    Claim, ClaimRemoval, Cleanup, LATE_CREATE_TIME, Leftover, Owner, Placement, Pod, PodObservation, PodVariant,
    RunnerId, Step,
};
use host::Statement;

use super::connections::{Connection, Connections};
use super::live_runs::{Change, LiveRuns};
use crate::store::abandoned::{self, AbandonedPod};

/// For a stray: a pod that has the workspace's label, and no record.
pub fn adopt_stray(live: &mut LiveRuns, connection: &Connection, name: String, seen: PodObservation) -> Change {
    let not_abandoned = abandoned::delete(&name);
    let mut change = begin(live, connection, |step| {
        let mut pod = Pod::unconfirmed(name, step.now, step);
        pod.observe(seen, step);
        pod
    });
    change.other_writes.push(not_abandoned);
    change
}

/// For a claim that has the workspace's label, and no record.
pub fn adopt_stray_claim(live: &mut LiveRuns, connection: &Connection, name: String, uid: String) -> Change {
    let (not_abandoned, lifetime) = (abandoned::delete(&name), connection.config.limits.timeouts.max_lifetime);
    let claim = Claim { name, uid: Some(uid), connection: connection.number, unanswered_creates: 0 };
    let mut change = live.create(None, |number, step| {
        Owner::ClaimRemoval(ClaimRemoval { number, ..ClaimRemoval::new(claim, None, lifetime, step.now) })
    });
    change.other_writes.push(not_abandoned);
    change
}

/// For a connection test's pod, before it is created. It is left alone for `time`, or until a restart ends the test.
pub fn expect_probe(live: &mut LiveRuns, connection: &Connection, name: &str, time: Duration) -> Change {
    begin(live, connection, |step| {
        let mut pod = Pod::unconfirmed(name.to_owned(), step.now + time + LATE_CREATE_TIME, step);
        pod.tracking.in_use_until = step.now + time;
        pod
    })
}

fn begin(live: &mut LiveRuns, connection: &Connection, pod: impl FnOnce(&mut Step) -> Pod) -> Change {
    let spec = connection.runner_spec(PodVariant::default());
    live.create(None, |number, step| Owner::Cleanup(Cleanup::new(number, spec, Placement::Pod(pod(step)), step.now)))
}

/// Every pod, pool slot and claim that is being removed.
pub fn leftovers(live: &LiveRuns) -> impl Iterator<Item = (RunnerId, &Owner, Leftover<'_>)> {
    live.in_memory().flat_map(|owner| {
        owner
            .leftovers()
            .map(move |(runner, leftover)| (RunnerId { owner: owner.number(), runner }, &**owner, leftover))
    })
}

/// Lists the pods and claims that the step gave up.
pub fn record_abandoned(step: &Step, connections: &Connections) -> Vec<Statement> {
    let rows = step.events.iter().filter_map(|event| {
        let (EventKind::PodAbandoned { pod: name, connection, message }
        | EventKind::ClaimAbandoned { claim: name, connection, message }) = event
        else {
            return None;
        };
        let is_claim = matches!(event, EventKind::ClaimAbandoned { .. });
        let namespace = connections.get(*connection)?.config.cluster().map(|cluster| cluster.namespace.clone());
        let (name, message) = (name.clone(), message.clone());
        Some(abandoned::insert(&AbandonedPod {
            name,
            namespace,
            run: step.run.clone(),
            at: step.now,
            message,
            is_claim,
        }))
    });
    rows.collect()
}
