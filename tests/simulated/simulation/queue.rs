//! The queue's rules.

use domain::text::encode_component;
use domain::time::Timestamp;
use serde_json::Value;

use super::history::History;
use super::transcript::{JobRecord, Purpose, has_ended, promise, time};

/// A job that is its run's only one, so that the run's place in the queue is the job's.
struct Waiter {
    id: String,
    number: usize,
    connection: u32,
    /// Its points at a fixed instant, in thousandths. All waiters age alike, so this orders them at any instant.
    score: i64,
    position: Option<u64>,
    seen_at: Timestamp,
    has_always_waited: bool,
    needs_only_a_slot: bool,
}

impl Waiter {
    /// Ageing counts whole seconds, so the order of waiters within one point of each other changes back and forth.
    fn outranks(&self, other: &Self) -> bool {
        self.score > other.score + 1000
    }
}

impl History<'_> {
    /// Looks at up to 20 waiting jobs at one instant.
    pub fn check_queue(&mut self) {
        // What is due at this instant must not happen between two of the reads.
        self.pass(std::time::Duration::ZERO);
        let is_alone = |id: &String, record: &JobRecord| record.run == *id && record.attempts == 1 && !record.is_erased;
        let open = self.transcript.jobs.iter().filter(|(id, record)| is_alone(id, record) && !has_ended(&record.view));
        let ids: Vec<_> = open.map(|(id, _)| id.clone()).take(20).collect();
        let waiters: Vec<_> = ids.into_iter().filter_map(|id| self.waiter(id)).collect();
        // A full share lets others pass, and counts its own places.
        let pairs = waiters.iter().flat_map(|one| waiters.iter().map(move |other| (one, other)));
        for (better, worse) in pairs.filter(|_| !self.mix.has_shares) {
            let (Some(place), true) = (better.position, better.outranks(worse)) else { continue };
            if better.seen_at != worse.seen_at {
                // A poll of a running job came between the two, and the queue may have moved meanwhile.
                continue;
            }
            let came_in_time = better.number < worse.number && better.connection == worse.connection;
            let is_in_order = worse.position.map_or(!(came_in_time && better.has_always_waited), |other| place < other);
            promise!("the best waiter goes first", is_in_order, "{} is ahead of {}", worse.id, better.id);
        }
        let stats = self.ask_until_answered("GET", "/stats", &Value::Null);
        let count = |value: &Value| usize::try_from(value.as_u64().unwrap()).unwrap();
        let is_waiting = waiters.iter().any(|waiter| waiter.position.is_some() && waiter.needs_only_a_slot);
        if is_waiting && self.storage_faults.is_empty() && !self.mix.has_restarts {
            let is_full = count(&stats["slots"]["used"]) >= self.connection.max_runs;
            promise!("no slot is idle while a run waits", is_full, "{}", stats.text);
        }
    }

    fn waiter(&mut self, id: String) -> Option<Waiter> {
        let purpose = Purpose::Poll { job: id.clone(), drains: false };
        let view = self.ask("GET", &format!("/jobs/{}", encode_component(&id)), &Value::Null, purpose)?;
        if view.status != 200 || has_ended(&view.json) {
            return None;
        }
        let (record, position) = (&self.transcript.jobs[&id], view["waiting"]["position"].as_u64());
        promise!("a queued job shows its position", position.is_some() == (view["state"] == "queued"), "{}", view.text);
        Some(Waiter {
            number: record.first_request,
            connection: record.connection,
            score: record.points * 1000 - time(&view["createdAt"]).0,
            has_always_waited: view["waiting"]["since"] == view["createdAt"] && !self.mix.has_warm_pool,
            needs_only_a_slot: view["waiting"]["on"] == "slot",
            position,
            seen_at: view.at,
            id,
        })
    }

    /// A pod that cannot be deleted, or that nobody knows of, holds no slot. So under faults only pods with a job count.
    pub fn check_capacity(&self) {
        let counts_every_pod = self.mix.is_reliable() && !self.mix.has_restarts;
        let state = self.cluster.state();
        let ours = state.pods.iter().enumerate().filter(|(id, _)| !self.foreign_pods.contains(id));
        let spans = ours.filter_map(|(_, pod)| {
            if counts_every_pod {
                return Some(pod.created_at..pod.gone_at.unwrap_or(Timestamp(i64::MAX)));
            }
            let views = || pod.harness.jobs.keys().map(|id| &self.transcript.jobs[id].view);
            let starts = views().filter_map(|view| view["acceptedAt"].as_i64());
            let reads =
                state.calls.iter().filter(|call| call.pod == pod.name && call.was_answered && call.reported.is_some());
            Some(Timestamp(starts.min()?)..reads.map(|call| call.at).max()?)
        });
        let spans: Vec<_> = spans.collect();
        let most = spans.iter().map(|span| spans.iter().filter(|other| other.contains(&span.start)).count()).max();
        let limit = self.connection.highest_max_runs;
        promise!("pods never exceed maxRuns", most <= Some(limit), "{most:?} at once, and the limit was {limit}");
    }
}
