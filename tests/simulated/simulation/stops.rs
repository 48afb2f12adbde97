//! A stop does not wait for a backoff, and neither a stop nor a send waits for polls.

use std::time::Duration;

use domain::time::Timestamp;

use super::faults::{Backend, FaultMix};
use super::history::History;
use super::transcript::{promise, time};
use crate::cluster::{Call, Verb};
use crate::machine::secs;

impl History<'_> {
    /// Counts only the time in which no call was in flight, as a stop may have to wait for a connection.
    pub fn check_stop_delay(&self, id: &str) {
        let record = &self.transcript.jobs[id];
        if self.mix.has_restarts || !self.storage_faults.is_empty() {
            return;
        }
        let Some(accepted_at) = record.view["acceptedAt"].as_i64().map(Timestamp) else { return };
        let timeout = record.body["options"]["timeoutSeconds"].as_u64().map(|seconds| accepted_at + secs(seconds));
        let Some(due) = record.stop_asked_at.into_iter().chain(timeout).min().map(|at| at.max(accepted_at)) else {
            return;
        };

        let state = self.cluster.state();
        let is_attempt =
            |call: &&Call| (call.verb == Verb::Stop && call.job == id) || (call.verb == Verb::SignIn && call.at >= due);
        let pod = state.pods.iter().find(|pod| pod.harness.jobs.contains_key(id));
        let pod_ends = pod.into_iter().flat_map(|pod| {
            let delete =
                state.calls.iter().find(|call| call.pod == pod.name && matches!(call.verb, Verb::Log | Verb::Delete));
            [pod.end_shown_at, delete.map(|call| call.at)]
        });
        let ends = [state.calls.iter().find(is_attempt).map(|call| call.at), record.ended_at()];
        let until = ends.into_iter().chain(pod_ends).flatten().min().unwrap();
        let delay = time_without_calls(&state.calls, due, until);
        promise!("a stop is sent at once", delay <= secs(1), "{id} waited {delay:?} from {due:?}");
        if let Some(stop) = state.calls.iter().find(|call| call.verb == Verb::Stop && call.job == id) {
            self.check_not_overtaken(&state.calls, stop, due);
        }
    }

    pub fn check_send_delay(&self, id: &str) {
        let state = self.cluster.state();
        let Some(send) = state.calls.iter().find(|call| call.verb == Verb::Send && call.job == id) else { return };
        let checks = state.calls.iter().filter(|call| call.verb == Verb::Health && call.pod == send.pod);
        let ready_at = checks.filter(|call| call.at < send.at).filter_map(|call| call.closed_at).max();
        // A warm pod was healthy long before its run got a slot.
        if let Some(ready_at) = ready_at.filter(|_| !self.mix.has_warm_pool) {
            self.check_not_overtaken(
                &state.calls,
                send,
                ready_at.max(time(&self.transcript.jobs[id].view["createdAt"])),
            );
        }
    }

    /// No poll may take a connection while the call is due, unless the call's own pod is busy with an earlier one.
    fn check_not_overtaken(&self, calls: &[Call], call: &Call, due: Timestamp) {
        let mix = FaultMix { burst: 0, ..self.mix };
        if !mix.is_reliable() || mix.has_restarts || mix.has_bad_pods || mix.backend == Backend::ManifestPool {
            return;
        }
        let own: Vec<_> = calls.iter().filter(|it| it.pod == call.pod && !it.verb.stays_open()).collect();
        let is_pod_busy = |at| own.iter().any(|it| it.at <= at && it.closed_at.is_none_or(|closed| at <= closed));
        let mut polls = calls.iter().filter(|it| it.verb == Verb::Read && !it.is_on_channel);
        let overtaker = polls.find(|poll| due < poll.at && poll.at < call.at && !is_pod_busy(poll.at));
        promise!("sends and stops go ahead of polls", overtaker.is_none(), "{overtaker:?} went before {call:?}");
    }
}

fn time_without_calls(calls: &[Call], from: Timestamp, until: Timestamp) -> Duration {
    let (mut total, mut busy_until) = (Duration::ZERO, from);
    for call in calls.iter().filter(|call| !call.verb.stays_open() && call.at < until) {
        total += call.at.since(busy_until);
        busy_until = busy_until.max(call.closed_at.unwrap_or(until));
    }
    total + until.since(busy_until)
}
