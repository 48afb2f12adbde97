//! Persistent runs: what callers and the cluster do to them, and the promises about their claims.

use std::collections::BTreeSet;

use domain::text::encode_component;
use domain::time::Timestamp;
use kube::names::{OWNER_LABEL, RUN_ANNOTATION};
use serde_json::{Value, json};

use super::history::History;
use super::transcript::{Purpose, promise};
use super::{Counts, count};
use crate::cluster::{Claim, NAMESPACE, Pod, State, URL, Verb};
use crate::machine::secs;

pub const MAX_PAUSED: u64 = 60;
const FOREIGN: &str = "another-workspace";

/// A full run of the simulation must meet each of these.
pub const REASONS: [&str; 6] =
    ["VolumeLost", "ClaimUnbound", "deleted: paused", "claim deleted: released", "claim deleted: expired", "(resumes)"];

impl History<'_> {
    pub fn pause_or_resume(&mut self, id: &str) {
        let run = self.transcript.jobs[id].run.clone();
        let action = self.pick(&["pause", "pause?force=true", "pause?force=true", "resume", "resume?wait=5"]);
        if action.starts_with("pause") {
            self.transcript.expect_pause(self.machine.now(), &run, action.contains("force"));
        }
        self.ask("POST", &format!("/runs/{}/{action}", encode_component(&run)), &Value::Null, Purpose::Other);
    }

    /// Pauses a run that has files, and sends its next job. Random calls meet in this order too rarely.
    pub fn change_pods(&mut self) {
        let runs: Vec<_> = {
            let state = self.cluster.state();
            let has_files =
                |it: &&Claim| state.pods.iter().any(|pod| it.is_mounted_by(pod) && !pod.harness.jobs.is_empty());
            let claims = state.claims.iter().filter(|it| it.terminating_since.is_none() && !is_foreign(it));
            claims.filter(has_files).map(|claim| run_of(claim).to_owned()).collect()
        };
        let Some(run) = self.rng.choice(runs) else {
            self.dispatch_new();
            return self.pass(secs(3));
        };
        self.transcript.expect_pause(self.machine.now(), &run, true);
        self.ask("POST", &format!("/runs/{}/pause?force=true", encode_component(&run)), &Value::Null, Purpose::Other);
        let time = secs(self.pick(&[0, 0, 1, 5]));
        self.pass(time);
        match self.rng.u8(..6) {
            0 => self.disturb_claims(),
            1 | 2 => self.inject_fault(),
            _ => {}
        }
        self.dispatch_new_to(run);
        self.pass(secs(3));
    }

    pub fn disturb_claims(&mut self) {
        let claim =
            self.rng.choice(self.cluster.live_claims()).filter(|id| !is_foreign(&self.cluster.state().claims[*id]));
        let Some(id) = claim.filter(|_| self.rng.u8(..4) > 0) else {
            let lacks_class = !self.cluster.state().lacks_storage_class;
            self.note(|| format!("new claims are never bound: {lacks_class}"));
            return self.cluster.state().lacks_storage_class = lacks_class;
        };
        self.note(|| format!("claim {id} is deleted by somebody else"));
        self.cluster.terminate_claim(id);
        let (namespace, name, is_gone) = {
            let claim = &self.cluster.state().claims[id];
            (claim.namespace.clone(), claim.name.clone(), claim.gone_at.is_some())
        };
        if is_gone && self.rng.bool() {
            self.cluster.add_claim(&namespace, json!({"metadata": {"name": name, "labels": {OWNER_LABEL: FOREIGN}}}));
        }
    }

    pub fn check_claims(&self, counts: &mut Counts) {
        let state = self.cluster.state();
        for claim in &state.claims {
            let name = &claim.name;
            if is_foreign(claim) {
                promise!(
                    "a claim is deleted only under its owner and UID",
                    claim.delete_received_at.is_none(),
                    "{name}"
                );
                continue;
            }
            let is_unreachable = claim.namespace == NAMESPACE && state.dead_addresses.contains(URL);
            let is_given_up = is_unreachable || self.force_abandoned.contains(name);
            promise!("no claim is left behind", claim.gone_at.is_some() || is_given_up, "{name} exists");

            let pods: Vec<_> = state.pods.iter().filter(|pod| claim.is_mounted_by(pod)).collect();
            for (earlier, later) in pods.iter().zip(pods.iter().skip(1)) {
                let is_after = earlier.gone_at.is_some_and(|gone_at| gone_at <= later.created_at);
                promise!("two pods never share a claim", is_after, "{} and {}", earlier.name, later.name);
            }
            let used: Vec<_> = pods.iter().copied().filter(|pod| !pod.harness.jobs.is_empty()).collect();
            count(counts, "(resumes)", used.len().saturating_sub(1));
            let jobs = used.iter().flat_map(|pod| pod.harness.jobs.keys());
            let runs: BTreeSet<_> = jobs.map(|id| self.transcript.jobs[id].run.as_str()).collect();
            let run = run_of(claim);
            promise!("a claim serves one run", runs.iter().all(|served| *served == run), "{name} served {runs:?}");

            // A create that lands late makes an empty claim of the same name.
            let used = used.into_iter().rfind(|pod| pod.created_at >= claim.created_at);
            let deleted_at = claim.delete_received_at.filter(|at| Some(*at) == claim.terminating_since);
            if let Some((at, pod)) = deleted_at.zip(used) {
                let reason = self.reason_to_delete_claim(&state, (run, claim), pod, at);
                promise!("files are kept until a release or the end of a pause", reason.is_some(), "{name} at {at:?}");
                count(counts, reason.unwrap(), 1);
            }
        }
    }

    /// `pod` is the last that ran a job on it.
    fn reason_to_delete_claim(
        &self,
        state: &State,
        (run, claim): (&str, &Claim),
        pod: &Pod,
        at: Timestamp,
    ) -> Option<&'static str> {
        let first_call = state.calls.iter().find(|call| call.claim == claim.name)?.at;
        let is_asked =
            self.transcript.release_requests.iter().any(|(of, time)| of == run && (first_call..=at).contains(time));
        let is_done = self.transcript.jobs.values().any(|record| {
            let has_ended = record.is_erased || record.ended_at().is_some_and(|time| time <= at);
            record.run == run && record.body["options"]["releaseWhenDone"] == true && has_ended
        });
        let last_start = pod.harness.jobs.values().map(|job| job.started_at).max()?;
        // A slow send may start its job after the pause has begun.
        let last_send = state.calls.iter().rfind(|call| call.verb == Verb::Send && call.pod == pod.name)?.at;
        if is_asked || is_done {
            return Some("claim deleted: released");
        }
        (last_start.min(last_send) + secs(MAX_PAUSED) <= at).then_some("claim deleted: expired")
    }
}

fn is_foreign(claim: &Claim) -> bool {
    claim.manifest["metadata"]["labels"][OWNER_LABEL] == FOREIGN
}

fn run_of(claim: &Claim) -> &str {
    claim.manifest["metadata"]["annotations"][RUN_ANNOTATION].as_str().unwrap()
}
