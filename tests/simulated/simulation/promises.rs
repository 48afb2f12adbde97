//! The checks at the end of a history.

use std::collections::BTreeSet;

use domain::text::encode_component;
use serde_json::{Value, json};

use super::faults::Backend;
use super::history::{History, RETENTION};
use super::transcript::{Purpose, SECRET_MARK, entry_numbers, has_ended, promise, time};
use super::{Counts, count};
use crate::cluster::{Call, HarnessBehaviour, Verb};
use crate::machine::secs;

impl History<'_> {
    pub fn check_promises(&mut self, counts: &mut Counts) {
        self.check_starts();
        self.check_pool_starts();
        let abandoned = self.check_abandoned(counts);
        self.check_no_pod_is_left(self.connection.warm_pods, &abandoned);
        let waiting: Vec<_> = self.in_flight.iter().map(|(asked, _)| &asked.line).collect();
        promise!("every wait has a deadline", waiting.is_empty(), "{waiting:?} are still held");
        for id in self.transcript.jobs.keys().cloned().collect::<Vec<_>>() {
            self.check_job(&id, counts);
        }
        self.check_pods();
        self.check_deletes(counts);
        self.check_claims(counts);
        self.check_releases();
        self.check_calls();
        self.check_capacity();
        self.check_events(counts);
        self.check_recovery();
        if self.mix.has_reused_ids {
            self.reuse_ids();
        }
        self.check_secrets();
        self.check_sleep(&abandoned);
        promise!("no input panics", self.machine.sql_errors().is_empty(), "{:?}", self.machine.sql_errors());

        let state = self.cluster.state();
        let faults = state.calls.iter().filter(|call| call.fault.is_some()).count();
        let used_warm =
            state.pods.iter().filter(|pod| pod.name.starts_with("cf-run-warm-") && !pod.harness.jobs.is_empty());
        let totals = [
            ("pods", state.pods.len()),
            ("claims", state.claims.len()),
            ("warm pods used", used_warm.count()),
            ("pool jobs", state.pool_jobs.len()),
            ("bursts", usize::from(self.mix.burst > 0)),
            ("calls", state.calls.len()),
            ("faults", faults),
        ];
        for (name, total) in totals {
            count(counts, &format!("({name})"), total);
        }
    }

    fn check_starts(&self) {
        let sends = self.cluster.calls(Verb::Send);
        for (id, record) in &self.transcript.jobs {
            let pods = self.cluster.pods_of(id);
            promise!("a job starts at most once", pods.len() <= 1, "{id} started in the pods {pods:?}");
            let targets: BTreeSet<_> = sends.iter().filter(|call| call.job == *id).map(|call| &call.pod).collect();
            promise!("a job starts at most once", targets.len() <= 1, "{id} was sent to {targets:?}");
            let Some(pod) = pods.first().map(|pod| self.cluster.pod(*pod)) else { continue };
            record.check_start(id, &pod.harness.jobs[id].spec);
        }
    }

    fn check_no_pod_is_left(&self, warm_pods: usize, abandoned: &[usize]) {
        let left: Vec<_> = self
            .cluster
            .live_pods()
            .into_iter()
            .filter(|id| !self.foreign_pods.contains(id) && !abandoned.contains(id))
            .collect();
        let is_spare = |id: &usize| {
            let pod = self.cluster.pod(*id);
            pod.name.starts_with("cf-run-warm-") && pod.harness.jobs.is_empty()
        };
        let staying = left.iter().filter(|id| self.cluster.pod(**id).delete_received_at.is_none()).count();
        promise!("no pod is left behind", left.iter().all(is_spare) && staying <= warm_pods, "the pods {left:?} exist");
        promise!("the warm pool refills", left.len() >= warm_pods, "it has the pods {left:?}, not {warm_pods}");
    }

    fn check_job(&mut self, id: &str, counts: &mut Counts) {
        if self.transcript.jobs[id].is_erased {
            return;
        }
        let (target, now) = (format!("/jobs/{}?after=0", encode_component(id)), self.machine.now());
        let purpose = Purpose::Poll { job: id.to_owned(), drains: false };
        let reply = (0..2).find_map(|_| self.ask("GET", &target, &Value::Null, purpose.clone()));
        promise!("accepted means stored", reply.is_some(), "{id} has not ended");
        let Some(view) = reply.filter(|reply| reply.status == 200).map(|reply| reply.json) else { return };
        // It must have ended by itself, and not because this request woke the object.
        promise!("accepted means stored", has_ended(&view) && time(&view["endedAt"]) < now, "{view}");
        self.check_outcome(id);
        self.check_stop_delay(id);
        self.check_send_delay(id);
        let shown_at = self.cluster.pods_of(id).first().and_then(|pod| self.cluster.pod(*pod).end_shown_at);
        if let Some(shown_at) = shown_at.filter(|_| self.mix.is_reliable() && !self.mix.has_restarts) {
            let delay = time(&view["endedAt"]).since(shown_at);
            // Without a watch, the 3 s between lists come on top of the 2 s that an eviction's report may take.
            let limit = secs(if self.mix.lacks_watch_verb { 7 } else { 5 });
            promise!("a death is reported promptly", delay <= limit, "{id} ended {delay:?} after it was shown");
        }
        if self.mix.backend != Backend::ManifestPool {
            self.check_reads(id, &view);
            self.check_drains(id, &view);
            self.check_output(id, &view, counts);
        }
        let outcome = view["failure"]["reason"].as_str().or(view["state"].as_str());
        count(counts, outcome.unwrap(), 1);
    }

    /// Whatever no caller has been given is still there to drain.
    fn check_drains(&mut self, id: &str, view: &Value) {
        self.machine.cancel_restart();
        let target = format!("/jobs/{}?drain=true", encode_component(id));
        self.ask("GET", &target, &Value::Null, Purpose::Poll { job: id.to_owned(), drains: true });
        let drained = &self.transcript.jobs[id].drained;
        let is_whole = entry_numbers(view).all(|number| drained.contains(&number));
        promise!("a drain loses no entry", is_whole, "{id} drained only {drained:?} of {view}");
    }

    fn check_reads(&self, id: &str, view: &Value) {
        let state = self.cluster.state();
        let reads: Vec<_> = state.calls.iter().filter(|call| call.verb == Verb::Read && call.job == id).collect();
        for pair in reads.windows(2) {
            let [earlier, later] = pair else { continue };
            promise!("one read per job is in flight", earlier.closed_at <= Some(later.at), "{id} at {:?}", later.at);
        }
        let ended_at = time(&view["endedAt"]);
        let kept: Vec<_> = entry_numbers(view).collect();
        let distinct: BTreeSet<_> = kept.iter().copied().collect();
        promise!("what a harness told us is kept", kept.len() == distinct.len(), "{id} has the entries {kept:?}");
        // What arrives while storage is failing, or at the instant of a crash, cannot be stored.
        let is_storable = |call: &Call| {
            self.storage_faults.first().is_none_or(|first| call.closed_at < Some(*first))
                && self.machine.crashes.borrow().iter().all(|at| call.closed_at != Some(*at))
        };
        for call in reads.iter().filter(|call| call.was_answered && is_storable(call)) {
            let is_in_time = call.closed_at < Some(ended_at) || self.transcript.jobs[id].cancellable_from.is_none();
            let is_kept = call.entries.clone().all(|number| distinct.contains(&number));
            let is_final = call.reported != Some("done") || view["state"] == "done";
            promise!(
                "what a harness told us is kept",
                (is_kept && is_final) || !is_in_time || self.ended_as_pod_was_lost(call),
                "{call:?} is not in {view}"
            );
        }

        let pod = state.pods.iter().find(|pod| pod.harness.jobs.contains_key(id));
        let is_undisturbed = self.mix.is_reliable() && !self.mix.has_bad_pods && !self.mix.has_deaths;
        if let Some(pod) = pod.filter(|pod| is_undisturbed && pod.harness.behaviour == HarnessBehaviour::Normal) {
            let times = [pod.harness.jobs[id].started_at].into_iter().chain(reads.iter().map(|call| call.at));
            let times: Vec<_> = times.chain([ended_at]).collect();
            let gap = times.windows(2).map(|pair| pair[1].since(pair[0])).max();
            promise!("a running job is read every 30 s", gap <= Some(secs(30)), "{id} was not read for {gap:?}");
        }
    }

    /// A pod's loss cancels its reads, including one whose answer arrives in the same millisecond.
    fn ended_as_pod_was_lost(&self, call: &Call) -> bool {
        let is_loss =
            |line: &&Value| line["pod"] == call.pod && line["stage"] == "Deleting" && line["reason"].is_string();
        self.machine.logs().iter().find(is_loss).is_some_and(|line| Some(time(&line["loggedAt"])) == call.closed_at)
    }

    fn check_pods(&self) {
        let (mut names, mut secrets) = (BTreeSet::new(), BTreeSet::new());
        for (number, pod) in self.cluster.state().pods.iter().enumerate() {
            if self.foreign_pods.contains(&number) {
                let is_untouched = pod.delete_received_at.is_none() && pod.harness.jobs.is_empty();
                promise!("a pod is used or deleted only under its owner and UID", is_untouched, "pod {number}");
                continue;
            }
            let runs: BTreeSet<_> = pod.harness.jobs.keys().map(|id| &self.transcript.jobs[id].run).collect();
            promise!("a pod serves one run", runs.len() <= 1, "pod {number} served {runs:?}");
            let is_new = pod.name.starts_with("cf-run-") && names.insert(pod.name.clone());
            promise!("a pod's name is never reused", is_new, "pod {number} is {}", pod.name);
            promise!(
                "a job starts at most once",
                pod.manifest["spec"]["restartPolicy"] == "Never",
                "pod {number} restarts"
            );
            let is_own = pod.harness.secret.len() >= 32 && secrets.insert(pod.harness.secret.clone());
            promise!("each pod has its own secret", is_own, "pod {number}");
        }
    }

    /// A release ends the jobs that came before it, and no later job uses their pod.
    fn check_releases(&self) {
        for release in &self.transcript.releases {
            let jobs = || self.transcript.jobs.iter().filter(|(_, record)| record.run == release.run);
            for (id, record) in jobs().filter(|(_, record)| record.accepted.is_some_and(|(_, at)| at < release.number))
            {
                let has_ended = record.is_erased || time(&record.view["endedAt"]) <= release.at;
                promise!("accepted means stored", has_ended, "{id} outlived the release #{}", release.number);
                let pods = self.cluster.pods_of(id);
                let mut later = jobs().filter(|(_, other)| other.first_request > release.number);
                let sharer = later.find(|(other, _)| !pods.is_empty() && self.cluster.pods_of(other) == pods);
                promise!("a released pod is not used again", sharer.is_none(), "the pod of {id}");
            }
        }
    }

    fn check_calls(&self) {
        let now = self.machine.now();
        for call in self.cluster.state().calls.iter().filter(|call| !call.verb.stays_open()) {
            promise!("a pod is deleted only under its UID", call.precondition.as_deref() != Some(""), "{call:?}");
            promise!("every call has a budget", call.closed_at.unwrap_or(now).since(call.at) <= secs(30), "{call:?}");
        }
    }

    fn check_secrets(&self) {
        let (answers, logs, stored) =
            (&self.transcript.answers, Value::from(self.machine.logs()).to_string(), self.machine.stored_text());
        let state = self.cluster.state();
        let specs: String = state.pods.iter().map(|pod| pod.manifest.to_string()).collect();
        for (place, text) in
            [("an answer", answers), ("the log", &logs), ("storage", &stored), ("a pod's spec", &specs)]
        {
            promise!("secrets never come out", !text.contains(SECRET_MARK), "{place} holds one");
        }
        for secret in state.pods.iter().map(|pod| &pod.harness.secret).filter(|secret| !secret.is_empty()) {
            let is_out = [answers, &logs, &stored].iter().any(|text| text.contains(secret));
            promise!("secrets never come out", !is_out, "a pod's shared secret is out");
        }
        let sealed = self.machine.sql("SELECT 1 FROM jobs WHERE spec NOT NULL").len();
        promise!("a spec is erased once its job is delivered or ended", sealed == 0, "{sealed} are stored");
    }

    /// Whatever went before, no slot has leaked and the next job runs.
    fn check_recovery(&mut self) {
        let stats = self.ask_until_answered("GET", "/stats", &Value::Null);
        let is_clear = stats["queue"]["waiting"] == 0 && stats["overdueDeletes"] == json!([]);
        promise!("no slot leaks", is_clear && stats["slots"]["used"] == self.connection.warm_pods, "{}", stats.text);
        if self.connection.namespace.is_none() {
            return;
        }
        self.machine.cancel_restart();
        self.cluster.state().pods.iter_mut().for_each(|pod| pod.harness.behaviour = HarnessBehaviour::Normal);
        let body = json!({"jobId": "job/last", "spec": {"seconds": 0}, "options": {"releaseWhenDone": true}});
        self.ask_until_answered("POST", "/jobs", &body);
        self.pass(secs(60));
        let last = self.ask_until_answered("GET", "/jobs/job%2Flast", &Value::Null);
        promise!("the pool recovers", last["state"] == "done", "{}", last.text);
    }

    /// With nothing to do, the object makes no request, and in the end keeps nothing of its runs.
    fn check_sleep(&mut self, abandoned: &[usize]) {
        if self.connection.warm_pods > 0 {
            self.remove("/runner-pool/connection");
            self.pass(secs(400));
            self.check_no_pod_is_left(0, abandoned);
        } else {
            // A restart that was still pending may have left the create of the last job's pod unconfirmed.
            self.pass(secs(300));
        }
        let calls = self.cluster.state().calls.len();
        // Events and abandoned pods are kept for a week.
        self.pass(secs(RETENTION + 9 * 86_400));
        let later = self.cluster.state().calls.get(calls).cloned();
        promise!("an idle workspace makes no request", later.is_none(), "{later:?}");
        promise!("an idle workspace sleeps", self.machine.alarm().is_none(), "the alarm is {:?}", self.machine.alarm());
        promise!("retention ends", !self.machine.stored_text().contains("job/"), "{}", self.machine.stored_text());
    }
}
