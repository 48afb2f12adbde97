//! What Prometheus scrapes. `docs/monitoring.md` lists each metric.

#![expect(clippy::cast_precision_loss, reason = "counts and times stay far below 2^53")]

mod text;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use domain::lifecycle::{JobState, QueueReason, Stage};
use domain::time::Timestamp;
use host::Host;

use self::text::{Labels, Sample, Snapshot};
use super::{Caller, Permission, ServiceError};
use crate::engine::{Engine, State};
use crate::store::counters::{
    Counter, JOB_BUCKETS, JOB_DURATION, JOBS_ENDED, SLOT_TIME, START_BUCKETS, START_DURATION,
};
use crate::store::{Store, StoreError};

/// Each is a series, and Prometheus is slow with very many.
const MAX_TOKENS_SHOWN: usize = 200;
const MAX_ABANDONED_COUNTED: usize = 10_000;
/// A token with a shorter life was made to expire.
const LASTING_TOKEN_LIFE: Duration = Duration::from_hours(7 * 24);

pub struct Metrics {
    host: Rc<dyn Host>,
    store: Store,
    engine: Rc<Engine>,
}

impl Metrics {
    pub(super) fn new(host: Rc<dyn Host>, store: Store, engine: Rc<Engine>) -> Self {
        Self { host, store, engine }
    }

    pub fn read(&self, caller: &Caller) -> Result<String, ServiceError> {
        caller.require(Permission::Read)?;
        Ok(self.engine.read(|state| {
            let (mut out, counters, now) = (Snapshot::default(), self.store.counters()?, self.host.now());
            add_capacity(&mut out, state, now);
            add_starts_and_ends(&mut out, &counters);
            add_pod_seconds(&mut out, &counters, state, now);
            self.add_problems(&mut out, state, now)?;
            Ok(out.into_text())
        })?)
    }

    fn add_problems(&self, out: &mut Snapshot, state: &State, now: Timestamp) -> Result<(), StoreError> {
        let overdue = state.leftovers().filter(|(.., leftover)| leftover.problem.is_some()).count();
        out.add_gauge(
            "overdue_deletes",
            "Pods and claims whose deletion is refused, or has taken a minute.",
            overdue as f64,
        );
        let abandoned = self.store.abandoned_pods(now, MAX_ABANDONED_COUNTED)?.len();
        out.add_gauge(
            "abandoned_pods",
            "Pods and claims whose deletion was given up in the last 7 days.",
            abandoned as f64,
        );

        let seconds = |time: Timestamp| time.0 as f64 / 1000.0;
        let expiry = state.connections().current().and_then(|it| it.cluster()?.client.token_expiry());
        out.add_gauge(
            "cluster_token_expiry_timestamp_seconds",
            "When the cluster's token expires.",
            expiry.map(seconds),
        );
        let expiries = self.store.tokens(now)?.into_iter().filter_map(|token| {
            let expiry = token.expires_at.filter(|at| at.since(token.created_at) > LASTING_TOKEN_LIFE)?;
            Some((labels([("token", &token.id), ("name", &token.name)]), Sample::Gauge(seconds(expiry))))
        });
        let help = "When a workspace token that was made for over 7 days expires.";
        out.add("token_expiry_timestamp_seconds", help, expiries.take(MAX_TOKENS_SHOWN));

        let webhooks = self.store.webhooks()?;
        let each = || webhooks.iter().map(|webhook| (labels([("webhook", &webhook.id)]), &webhook.progress));
        let failing =
            each().map(|(id, it)| (id, Sample::Gauge(now.since(it.failing_since.unwrap_or(now)).as_secs_f64())));
        out.add("webhook_failing_seconds", "How long every delivery to the webhook has failed.", failing);
        let dropped = each().map(|(id, progress)| (id, Sample::Counter(progress.dropped as f64)));
        out.add("webhook_dropped_events", "Events that were given up after a day of failures.", dropped);
        Ok(())
    }
}

fn add_capacity(out: &mut Snapshot, state: &State, now: Timestamp) {
    let (index, limits, current) = (state.runs().index(), state.connections().limits(), state.connections().current());
    out.add_gauge("connected", "1 while the workspace has a connection.", f64::from(current.is_some()));
    out.add_gauge("draining", "1 while the pool is being drained.", f64::from(state.drain().is_some()));
    out.add_gauge("slots_used", "Slots in use, by runs, warm pods and pods being deleted.", index.slots_used() as f64);
    out.add_gauge("slots_max", "The connection's maxRuns.", limits.max_runs as f64);
    out.add_gauge("paused_runs", "Runs that hold a claim and no slot.", index.paused_runs() as f64);

    let queue = index.queue();
    let (eligible, excess) = (queue.eligible_len(), queue.len() - queue.eligible_len());
    let arrivals = [false, true].map(|of_full_shares| queue.earliest_arrival(of_full_shares).unwrap_or(now));
    let by_reason = QueueReason::ALL.map(|reason| {
        let (depth, since) = match (reason, state.drain()) {
            (QueueReason::PoolFull, None) => (eligible, arrivals[0]),
            (QueueReason::ShareFull, None) => (excess, arrivals[1]),
            (QueueReason::Drain, Some(_)) => (queue.len(), arrivals[0].min(arrivals[1])),
            _ => (0, now),
        };
        (labels([("on", reason.wait_on().as_str())]), depth as f64, now.since(since).as_secs_f64())
    });
    let depths = by_reason.clone().map(|(on, depth, _)| (on, Sample::Gauge(depth)));
    out.add("queue_depth", "Runs that wait for a slot, by what they wait on.", depths);
    let ages = by_reason.map(|(on, _, age)| (on, Sample::Gauge(age)));
    out.add("queue_oldest_age_seconds", "How long the oldest of those has waited.", ages);
    out.add_gauge("queue_max", "The connection's maxQueuedRuns.", limits.max_queued_runs as f64);

    let ready = state.runs().warm_pods().filter(|warm| warm.pod.stage == Stage::Ready).count();
    out.add_gauge("warm_pods_ready", "Warm pods that a run can take.", ready as f64);
    out.add_gauge("warm_pods_wanted", "The warm pool's size.", current.map_or(0, |it| it.warm_variants.len()) as f64);
}

fn add_starts_and_ends(out: &mut Snapshot, counters: &[Counter]) {
    let named = |name| counters.iter().filter(move |counter| counter.name == name);
    let starts = |kind| named(START_DURATION).filter(move |counter| counter.labels == [kind]);
    let histograms = ["cold", "warm"].map(|kind| (labels([("start", kind)]), histogram(starts(kind), &START_BUCKETS)));
    out.add("start_duration_seconds", "From getting a slot until the pod's harness answered.", histograms);
    let hits = Sample::Counter(starts("warm").map(|counter| counter.count).sum::<u64>() as f64);
    out.add("warm_hits", "Starts that took a warm pod.", [(Labels::new(), hits)]);

    let durations = histogram(named(JOB_DURATION), &JOB_BUCKETS);
    out.add(
        "job_duration_seconds",
        "From a job's acceptance by its harness until its end.",
        [(Labels::new(), durations)],
    );
    // A series that starts at 0 lets Prometheus see its first increase.
    let states = JobState::ALL.into_iter().filter(|state| state.has_ended());
    let mut ends: BTreeMap<_, _> = states.map(|state| (vec![state.as_str().to_owned(), String::new()], 0)).collect();
    ends.extend(named(JOBS_ENDED).map(|counter| (counter.labels.clone(), counter.count)));
    let ends = ends
        .into_iter()
        .map(|(values, count)| (name_labels(["state", "reason"], values), Sample::Counter(count as f64)));
    out.add("jobs_ended", "Jobs that have ended.", ends);
}

/// A slot's time is stored when it is freed, so that of the slots in use is added here.
fn add_pod_seconds(out: &mut Snapshot, counters: &[Counter], state: &State, now: Timestamp) {
    let stored = counters.iter().filter(|counter| counter.name == SLOT_TIME);
    let mut times: BTreeMap<_, _> = stored.map(|counter| (counter.labels.clone(), counter.total)).collect();
    for runner in state.runs().in_memory().filter_map(|owner| owner.run()).flat_map(|run| &run.runners) {
        if let Some((share, since)) = runner.share.as_ref().zip(runner.placement.holds_slot_since()) {
            *times.entry(vec![share.holder.id.clone(), share.holder.name.clone()]).or_default() += now.since(since);
        }
    }
    let series = times
        .into_iter()
        .map(|(holder, time)| (name_labels(["token", "name"], holder), Sample::Counter(time.as_secs_f64())));
    out.add("pod_seconds", "How long runs held their slots, by the token or trust that started them.", series);
}

fn histogram<'a>(rows: impl Iterator<Item = &'a Counter>, bounds_ms: &[u64]) -> Sample {
    let rows: Vec<_> = rows.collect();
    let count_in = |bound| rows.iter().filter(|row| row.bucket == bound).map(|row| row.count).sum();
    Sample::Histogram {
        sum: rows.iter().map(|row| row.total).sum::<Duration>().as_secs_f64(),
        count: rows.iter().map(|row| row.count).sum(),
        buckets: bounds_ms.iter().map(|bound| (*bound as f64 / 1000.0, count_in(*bound))).collect(),
    }
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

fn name_labels(names: [&'static str; 2], values: Vec<String>) -> Labels {
    names.into_iter().zip(values).collect()
}
