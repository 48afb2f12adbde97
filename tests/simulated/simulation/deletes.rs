//! edgepool deletes a pod only for a reason, and abandons one only if it cannot delete it.

use std::collections::BTreeSet;

use domain::time::Timestamp;
use serde_json::Value;

use super::history::{History, IDLE_TIMEOUT, LIFETIME};
use super::transcript::{JobRecord, promise};
use super::{Counts, count};
use crate::cluster::{Call, Fault, HarnessBehaviour, NAMESPACE, Pod, State, URL, Verb};
use crate::machine::secs;

/// A full run of the simulation must meet each of these.
pub const REASONS: [&str; 6] = [
    "deleted: dead",
    "deleted: lifetime",
    "deleted: released",
    "deleted: idle",
    "deleted: ignored a stop",
    "abandoned",
];

impl History<'_> {
    /// A pod that was never sent a job is covered by the outcomes of the jobs that waited for it.
    pub fn check_deletes(&self, counts: &mut Counts) {
        let state = self.cluster.state();
        for pod in state.pods.iter().filter(|pod| pod.delete_received_at.is_some()) {
            let calls: Vec<_> = state.calls.iter().filter(|call| call.pod == pod.name).collect();
            let ids: BTreeSet<_> = calls.iter().filter(|call| call.verb == Verb::Send).map(|call| &call.job).collect();
            let jobs: Vec<_> = ids.into_iter().map(|id| (id, &self.transcript.jobs[id])).collect();
            if jobs.is_empty() || jobs.iter().any(|(_, record)| record.is_erased) {
                continue;
            }
            let at = calls.iter().find(|call| call.verb == Verb::Delete).unwrap().at;
            let reason = self.reason_to_delete(pod, at, &jobs, &calls);
            promise!("every delete has a reason", reason.is_some(), "{} at {at:?}", pod.name);
            count(counts, reason.unwrap(), 1);
        }
    }

    fn reason_to_delete(
        &self,
        pod: &Pod,
        at: Timestamp,
        jobs: &[(&String, &JobRecord)],
        calls: &[&Call],
    ) -> Option<&'static str> {
        let is_past = |time: Option<Timestamp>| time.is_some_and(|time| time <= at);
        let run = &jobs[0].1.run;
        let is_asked = |requests: &[(String, Timestamp)]| {
            requests.iter().any(|(of, time)| of == run && (pod.created_at..=at).contains(time))
        };
        let is_released_when_done = self.transcript.jobs.values().any(|record| {
            record.run == *run && record.body["options"]["releaseWhenDone"] == true && is_past(record.ended_at())
        });
        let have_ended_for =
            |seconds| jobs.iter().all(|(_, record)| is_past(record.ended_at().map(|time| time + secs(seconds))));
        if is_past(pod.death.map(|(time, _)| time))
            || is_past(pod.terminating_since.filter(|time| Some(*time) != pod.delete_received_at))
        {
            Some("deleted: dead")
        } else if is_past(pod.placed_at.map(|time| time + secs(LIFETIME))) {
            Some("deleted: lifetime")
        } else if is_asked(&self.transcript.release_requests) || (is_released_when_done && have_ended_for(0)) {
            Some("deleted: released")
        } else if pod.claim_name().is_some() && is_asked(&self.transcript.pause_requests) {
            Some("deleted: paused")
        } else if have_ended_for(IDLE_TIMEOUT) {
            Some("deleted: idle")
        } else {
            let has_ignored = jobs.iter().any(|(id, record)| self.has_ignored_a_stop(pod, at, id, record, calls));
            has_ignored.then_some("deleted: ignored a stop")
        }
    }

    /// After 15 s, and either three calls about the job that did not stop it or ten that were throttled.
    fn has_ignored_a_stop(&self, pod: &Pod, at: Timestamp, id: &str, record: &JobRecord, calls: &[&Call]) -> bool {
        let first_send = calls.iter().find(|call| call.job == id).map(|call| call.at);
        let timeout = first_send.zip(record.body["options"]["timeoutSeconds"].as_u64());
        let asked_at =
            timeout.map(|(sent, seconds)| sent + secs(seconds)).into_iter().chain(record.stop_asked_at).min();
        let Some(asked_at) = asked_at.filter(|time| *time + secs(15) <= at) else { return false };
        let since = calls.iter().filter(|call| call.at <= at && call.closed_at.is_none_or(|time| time >= asked_at));
        let (throttled, others): (Vec<&Call>, Vec<_>) =
            since.partition(|call| matches!(call.fault, Some(Fault::Throttled(_))));
        // A normal harness obeys every stop that reaches it, and its 404 means that there is nothing to stop.
        let has_failed = |call: &&Call| {
            call.verb != Verb::Send && (call.fault.is_some() || !matches!(call.status, Some(200..300 | 404)))
        };
        let could_fail = pod.harness.behaviour != HarnessBehaviour::Normal
            || others.iter().any(has_failed)
            || !self.storage_faults.is_empty();
        throttled.len() >= 10 || (could_fail && others.iter().filter(|call| call.job == id).count() >= 3)
    }

    /// Returns the pods that are still there and that edgepool has rightly given up on.
    pub fn check_abandoned(&mut self, counts: &mut Counts) -> Vec<usize> {
        if self.cluster.state().dead_addresses.is_empty() {
            return Vec::new();
        }
        let reply = self.ask_until_answered("GET", "/stats", &Value::Null);
        promise!(
            "edgepool gives up on a dead address",
            reply["overdueDeletes"] == Value::Array(vec![]),
            "{}",
            reply.text
        );
        let mut listed = self.force_abandoned.clone();
        for entry in reply["abandonedPods"].as_array().into_iter().flatten() {
            let was_forced = !listed.insert(entry["pod"].as_str().unwrap().to_owned());
            let is_unreachable = entry["namespace"].as_str().is_none_or(|namespace| namespace == NAMESPACE);
            promise!("only unreachable pods are abandoned", was_forced || is_unreachable, "{entry}");
        }
        count(counts, "abandoned", listed.len());
        let ours = self.cluster.live_pods().into_iter().filter(|id| !self.foreign_pods.contains(id));
        let state = self.cluster.state();
        let is_given_up = |id: &usize| {
            let (pod, is_dead) = (&state.pods[*id], is_unreachable(&state, *id));
            let is_listed = listed.contains(&pod.name);
            // A deleted workspace has nobody to show the list to.
            let needs_listing = is_dead && !self.connection.was_workspace_deleted;
            promise!("an abandoned pod is listed", is_listed || !needs_listing, "{} is not in {listed:?}", pod.name);
            is_listed || is_dead
        };
        ours.filter(is_given_up).collect()
    }
}

fn is_unreachable(state: &State, pod: usize) -> bool {
    state.pods[pod].namespace == NAMESPACE && state.dead_addresses.contains(URL)
}
