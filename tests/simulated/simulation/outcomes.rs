//! Compares each job's final view with what happened to it.

use domain::time::Timestamp;
use serde_json::Value;

use super::faults::Backend;
use super::history::{History, LIFETIME, QUEUE_TIMEOUT, START_TIMEOUT};
use super::transcript::{promise, time};
use crate::cluster::{Death, HarnessBehaviour, Pod, Verb};
use crate::machine::secs;

/// A full run of the simulation must meet each of these.
pub const REASONS: [&str; 17] = [
    "OOMKilled",
    "Evicted",
    "NodeLost",
    "PodDeleted",
    "DeadlineExceeded",
    "HarnessExited",
    "InvalidImage",
    "ImagePull",
    "ContainerConfig",
    "TlsUntrusted",
    "QueueTimeout",
    "StartTimeout",
    "HarnessRejected",
    "OutcomeUnknown",
    "JobFailed",
    "JobTimeout",
    "cancelled",
];

/// Seconds for confirming a pod's end, and for the calls that were under way.
const SLACK: u64 = 120;

impl History<'_> {
    pub fn check_outcome(&self, id: &str) {
        let record = &self.transcript.jobs[id];
        let (view, ended_at) = (&record.view, record.ended_at().unwrap());
        let took = ended_at.since(time(&view["createdAt"]));
        let longest = secs(QUEUE_TIMEOUT + START_TIMEOUT + LIFETIME + SLACK);
        promise!("every wait has a deadline", took <= longest, "{id} took {took:?}");
        let is_cancelled = view["state"] == "cancelled";
        let was_asked = record.cancellable_from.is_some_and(|from| from <= ended_at);
        promise!("only a caller cancels", was_asked || !is_cancelled, "{view}");
        if self.mix.backend == Backend::ManifestPool {
            return self.check_pool_outcome(id);
        }
        let Some(pod) = self.cluster.pods_of(id).first().map(|pod| self.cluster.pod(*pod)) else {
            return promise!(
                "an outcome is what happened",
                self.is_true_of_unstarted(id, view),
                "{view}, never started"
            );
        };
        let death = pod.death;
        if is_cancelled {
            let ends =
                [pod.harness.jobs[id].end(), pod.terminating_since, death.map(|(at, _)| at), record.released_from];
            let has_stopped = ends.iter().flatten().any(|at| *at <= ended_at);
            return promise!("a stopped job has stopped", has_stopped || misbehaves(&pod), "{view}");
        }
        promise!(
            "unknown is never lost",
            is_true_of_started(id, view, &pod),
            "{view}, but its pod's death is {death:?}"
        );
        let is_readable = self.mix.is_reliable()
            && pod.harness.behaviour == HarnessBehaviour::Normal
            && death.is_none_or(|(_, death)| death == Death::Deleted);
        let is_unknown = view["failure"]["reason"] == "OutcomeUnknown";
        promise!("a job that can be read has a known outcome", !(is_readable && is_unknown), "{view}");
    }

    fn is_true_of_unstarted(&self, id: &str, view: &Value) -> bool {
        let state = self.cluster.state();
        let sent_to = state.calls.iter().find(|call| call.verb == Verb::Send && call.job == id).map(|call| &call.pod);
        let pod = state.pods.iter().find(|pod| Some(&pod.name) == sent_to);
        match view["failure"]["reason"].as_str().unwrap_or_default() {
            "HarnessRejected" => pod.is_some_and(misbehaves),
            "OutcomeUnknown" => sent_to.is_some(),
            "JobFailed" | "JobTimeout" => false,
            _ => view["state"] != "done",
        }
    }
}

fn misbehaves(pod: &Pod) -> bool {
    !matches!(pod.harness.behaviour, HarnessBehaviour::Normal | HarnessBehaviour::IgnoresStop | HarnessBehaviour::Hangs)
}

fn is_true_of_started(id: &str, view: &Value, pod: &Pod) -> bool {
    let (job, ended_at) = (&pod.harness.jobs[id], time(&view["endedAt"]));
    let is_past = |at: Option<Timestamp>| at.is_some_and(|at| at <= ended_at);
    let death = pod.death.filter(|(at, _)| *at <= ended_at).map(|(_, death)| death);
    let has_outlived = is_past(pod.placed_at.map(|at| at + secs(LIFETIME)));
    let misbehaves = misbehaves(pod);
    let is_retryable = view["failure"]["retryable"] == true;
    match (view["state"].as_str().unwrap(), view["failure"]["reason"].as_str().unwrap_or_default()) {
        ("done", _) => job.state(ended_at) == "done" && view["result"]["summary"] == format!("{id} is done"),
        ("failed", "JobFailed") => job.state(ended_at) == "failed",
        ("failed", "JobTimeout") => ended_at.since(job.started_at) >= secs(5),
        ("failed", "OutcomeUnknown") => !is_retryable && (has_outlived || misbehaves),
        ("failed", _) => !is_retryable && misbehaves,
        ("lost", "OOMKilled") => death == Some(Death::OutOfMemory),
        ("lost", "Evicted") => matches!(death, Some(Death::Evicted | Death::OverStorageLimit | Death::Drained)),
        ("lost", "NodeLost") => death == Some(Death::NodeRemoved),
        // The read of the pod's Events may have failed.
        ("lost", "HarnessExited") => {
            matches!(death, Some(Death::Exit(_) | Death::ExitBesideSidecar | Death::OverStorageLimit))
        }
        // A harness that has died unseen does not answer a stop either.
        ("lost", "PodDeleted") if death.is_some() && view["error"].to_string().contains("did not stop") => true,
        ("lost", "PodDeleted") => is_past(pod.terminating_since) || is_past(pod.gone_at),
        ("lost", "DeadlineExceeded") => has_outlived && (death.is_some() || is_past(pod.terminating_since)),
        _ => false,
    }
}
