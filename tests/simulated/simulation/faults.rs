//! The faults that a history injects.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::admin::OTHER_NAMESPACE;
use super::history::History;
use crate::cluster::{Boot, ChannelEnd, Death, Fault, HarnessBehaviour, NAMESPACE, POOL_URL, URL, Verb, WatchEnd};
use crate::machine::{millis, secs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Kubernetes,
    Eks,
    ManifestPool,
}

/// The kinds of fault and input that one history has. Leaving some out lets the history get further with the others.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is drawn independently")]
pub struct FaultMix {
    pub backend: Backend,
    pub round_trip: Duration,
    /// How many runs are dispatched together at the start.
    pub burst: usize,
    /// Of a hundred calls, how many go wrong.
    pub fault_percent: u8,
    pub has_long_retry_after: bool,
    pub has_outages: bool,
    /// An address may stop answering for good.
    pub has_dead_address: bool,
    pub has_restarts: bool,
    pub has_lost_keys: bool,
    pub has_deaths: bool,
    pub has_bad_pods: bool,
    /// Commits fail, and alarms are refused.
    pub has_bad_storage: bool,
    pub has_full_cluster: bool,
    pub lacks_watch_verb: bool,
    pub has_warm_pool: bool,
    pub has_reconfiguration: bool,
    pub has_tokens: bool,
    pub has_reused_ids: bool,
    pub has_channels: bool,
    pub has_shares: bool,
    pub has_drains: bool,
    pub has_webhook: bool,
    pub has_volumes: bool,
}

impl FaultMix {
    pub fn pick(rng: &mut Rng) -> Self {
        use Backend::{Eks, Kubernetes, ManifestPool};
        let backend = rng.choice([Kubernetes, Kubernetes, Kubernetes, Kubernetes, Eks, ManifestPool]).unwrap();
        let round_trip = millis(rng.choice([4, 4, 4, 50, 150, 300]).unwrap());
        // A burst takes as long to simulate as dozens of other histories.
        let burst = if rng.u8(..200) == 0 { rng.usize(30..=300) } else { 0 };
        let fault_percent = rng.choice([0, 0, 4, 15, 35]).unwrap();
        let mut one_in = |count| rng.u8(..count) == 0;
        let has_restarts = one_in(2);
        Self {
            backend,
            round_trip,
            burst,
            fault_percent,
            has_long_retry_after: one_in(4),
            has_outages: one_in(3),
            has_dead_address: one_in(8) && burst == 0,
            has_restarts,
            has_lost_keys: one_in(3) && has_restarts,
            has_deaths: one_in(2),
            has_bad_pods: one_in(3),
            has_bad_storage: one_in(4),
            has_full_cluster: one_in(3),
            lacks_watch_verb: one_in(8),
            has_warm_pool: one_in(3) && backend != ManifestPool,
            has_reconfiguration: one_in(2),
            has_tokens: one_in(4),
            has_reused_ids: one_in(12),
            has_channels: one_in(2),
            has_shares: one_in(4),
            has_drains: one_in(5),
            has_webhook: one_in(4),
            has_volumes: one_in(3) && backend != ManifestPool,
        }
    }

    /// Whether every call that is made gets its true answer in good time.
    pub fn is_reliable(self) -> bool {
        let has_failing_calls = self.fault_percent > 0 || self.has_long_retry_after || self.has_outages;
        !(has_failing_calls || self.has_dead_address || self.has_bad_storage || self.burst > 0)
    }
}

fn any_fault(rng: &mut Rng, verb: Verb) -> Fault {
    let longest = if matches!(verb, Verb::Create | Verb::CreateClaim) {
        rng.choice([100, 20_000, 240_000])
    } else {
        rng.choice([100, 3000, 20_000])
    };
    let delay = millis(rng.u64(..longest.unwrap()));
    let faults = [
        Fault::Unreachable,
        Fault::Swallowed,
        Fault::ReplyLost,
        Fault::ReplyLost,
        Fault::ReplySwallowed,
        Fault::LandsLate(delay),
        Fault::LandsLate(delay),
        Fault::SlowRequest(delay),
        Fault::SlowReply(delay),
        Fault::SlowReply(delay),
        Fault::BodyCut,
        Fault::BodyStalls,
        Fault::Throttled(rng.u64(1..8)),
        Fault::Refused(500, "etcdserver: leader changed"),
        Fault::Page(502, "<html>Bad gateway</html>"),
    ];
    rng.choice(faults).unwrap()
}

fn any_pod(rng: &mut Rng) -> (Boot, HarnessBehaviour) {
    use Boot::{
        InitKilled, InvalidImage, ListensLate, MissingSecret, MissingVolume, NeverListens, PullFails, PullFailsOnce,
        Rejected,
    };
    use HarnessBehaviour::{
        ForgetsJobs, Hangs, IgnoresStop, ImitatesApiserver, Refuses, SendsEndlessBody, SendsGarbage,
    };
    let boots = [
        ListensLate,
        NeverListens,
        PullFailsOnce,
        PullFails,
        InvalidImage,
        MissingSecret,
        MissingVolume,
        InitKilled,
        Rejected,
    ];
    let behaviours = [
        Refuses(400),
        IgnoresStop,
        IgnoresStop,
        Hangs,
        Hangs,
        ImitatesApiserver(404),
        ImitatesApiserver(401),
        SendsGarbage,
        ForgetsJobs,
    ];
    match rng.u8(..100) {
        0..25 => (rng.choice(boots).unwrap(), HarnessBehaviour::Normal),
        25..50 => (Boot::Normal, rng.choice(behaviours).unwrap()),
        50 => (Boot::Normal, SendsEndlessBody),
        _ => (Boot::Normal, HarnessBehaviour::Normal),
    }
}

impl History<'_> {
    pub fn start_faults(&mut self) {
        let mix = self.mix;
        self.note(|| format!("{mix:?}"));
        self.transcript.allows_storage_errors = mix.has_bad_storage;
        self.cluster.state().page_size = self.pick(&[1, 2, 500]);
        self.cluster.state().latency = mix.round_trip / 2;
        self.cluster.state().has_channels = mix.has_channels;
        self.add_foreign_pod(NAMESPACE, "cf-run-run-a-0123456789abcdef");
        self.fail_random_calls();
        if mix.lacks_watch_verb {
            self.cluster.state().denied.insert(Verb::Watch);
        }
        if mix.has_bad_pods {
            let mut rng = self.rng.fork();
            self.cluster.set_new_pods(move || any_pod(&mut rng));
        }
    }

    pub fn end_faults(&mut self) {
        self.note(|| "faults end".to_owned());
        self.cluster.heal();
        self.cluster.set_new_pods(|| (Boot::Normal, HarnessBehaviour::Normal));
        self.cluster.set_nodes_full(false);
        self.cluster.state().quota = None;
        // The current connection's token can be rotated. The cluster must accept the others' again.
        for (namespace, token) in self.connection.tokens.clone() {
            if Some(namespace) != self.connection.namespace {
                self.cluster.state().tokens.insert(token, namespace.to_owned());
            } else if !self.cluster.state().tokens.contains_key(&token) {
                self.rotate_credentials();
            }
        }
        if self.connection.namespace == Some(NAMESPACE) && !self.cluster.state().dead_addresses.is_empty() {
            match self.rng.u8(..4) {
                0 => self.remove("/runner-pool/connection?force=true"),
                1 | 2 if self.mix.backend != Backend::ManifestPool => self.register(OTHER_NAMESPACE),
                _ => self.remove("/runner-pool/connection"),
            }
        }
        // No caller is left to wake the object after these.
        if self.mix.has_bad_storage {
            self.fail_commits();
        }
    }

    pub fn inject_fault(&mut self) {
        let mix = self.mix;
        match self.rng.u8(..16) {
            4..9 if mix.has_volumes && self.rng.u8(..3) == 0 => self.disturb_claims(),
            0 if mix.has_restarts => {
                self.note(|| "the object restarts".to_owned());
                self.machine.restart();
            }
            1..4 if mix.has_restarts => {
                let count = self.pick(&[0, 1, 2, 3, 5, 8, 13, 21]) + self.rng.u32(..2);
                self.note(|| format!("the object will restart after {count} awaits"));
                self.machine.restart_after_awaits(count);
            }
            4..7 if mix.has_deaths => self.kill_a_pod(),
            7 if mix.has_bad_storage => self.fail_commits(),
            8 if mix.has_full_cluster => {
                let (quota, are_nodes_full) = (self.pick(&[None, Some(0), Some(1), Some(2)]), self.rng.u8(..3) == 0);
                self.note(|| format!("quota {quota:?}, nodes full: {are_nodes_full}"));
                self.cluster.state().quota = quota;
                self.cluster.set_nodes_full(are_nodes_full);
            }
            9 | 10 if mix.has_outages => self.start_outage(),
            12 if mix.has_bad_storage => self.dispatch_while_alarms_are_refused(),
            13 if mix.has_lost_keys => self.lose_key(),
            14 | 15 if mix.has_dead_address => {
                let address = if mix.backend == Backend::ManifestPool { POOL_URL } else { URL };
                self.note(|| format!("{address} dies for good"));
                self.cluster.kill_address(address);
            }
            15 if mix.fault_percent > 0 => self.stop_a_job_whose_post_hangs(),
            11 if !mix.is_reliable() && mix.has_channels && self.rng.bool() => {
                let end = self.pick(&[ChannelEnd::Cut, ChannelEnd::Stalled]);
                self.note(|| format!("channels end: {end:?}"));
                self.cluster.end_channels(end);
            }
            11 if !mix.is_reliable() => {
                let end = self.pick(&[WatchEnd::Closed, WatchEnd::Broken, WatchEnd::Silent, WatchEnd::Expired]);
                self.note(|| format!("watches end: {end:?}"));
                self.cluster.end_watches(end);
            }
            _ => {}
        }
    }

    fn fail_commits(&mut self) {
        let count = self.rng.u32(1..9);
        self.note(|| format!("the next {count} commits fail"));
        self.machine.fail_next_commits(count);
        self.storage_faults.push(self.machine.now());
    }

    fn dispatch_while_alarms_are_refused(&mut self) {
        self.note(|| "alarms are refused".to_owned());
        self.storage_faults.push(self.machine.now());
        self.machine.refuse_alarms(true);
        self.dispatch_new();
        let time = secs(self.pick(&[0, 1, 12]));
        self.pass(time);
        self.with_job(Self::dispatch);
        self.note(|| "alarms are accepted again".to_owned());
        self.machine.refuse_alarms(false);
        // If the object restarted meanwhile, only a request can wake it.
        self.ask_until_answered("GET", "/stats", &Value::Null);
    }

    /// Random calls and faults meet in this order too rarely.
    fn stop_a_job_whose_post_hangs(&mut self) {
        let id = format!("job/{}", self.transcript.jobs.len());
        let fault = self.pick(&[Fault::Swallowed, Fault::SlowRequest(secs(20))]);
        self.cluster.fail_next(Verb::Send, fault);
        self.dispatch_new();
        self.pass(secs(3));
        self.stop(&id);
        let time = secs(self.pick(&[0, 30]));
        self.pass(time);
        self.fail_random_calls();
    }

    fn fail_random_calls(&mut self) {
        let (mut rng, percent) = (self.rng.fork(), self.mix.fault_percent);
        // Creates and sends are few, and matter most.
        let weight = |verb| if matches!(verb, Verb::Create | Verb::CreateClaim | Verb::Send) { 2 } else { 1 };
        let FaultMix { has_deaths, has_long_retry_after, .. } = self.mix;
        self.cluster.set_faults(move |call| {
            if has_deaths && call.verb == Verb::Send && rng.u8(..12) == 0 {
                return rng.choice([Death::OutOfMemory, Death::Exit(3), Death::Vanished]).map(Fault::PodDies);
            }
            if has_long_retry_after && matches!(call.verb, Verb::Read | Verb::Stop) && rng.u8(..5) == 0 {
                return rng.choice([Fault::HarnessBusy(300), Fault::Throttled(20), Fault::Throttled(60)]);
            }
            (rng.u8(..100) < percent * weight(call.verb)).then(|| any_fault(&mut rng, call.verb))
        });
    }

    fn start_outage(&mut self) {
        let faults =
            [Fault::Unreachable, Fault::Swallowed, Fault::ReplyLost, Fault::Throttled(5), Fault::Page(526, "")];
        let (fault, time) = (self.pick(&faults), secs(self.pick(&[2, 10, 40, 200])));
        if self.rng.u8(..3) == 0 {
            self.note(|| "every token expires".to_owned());
            self.cluster.state().tokens.clear();
            return self.cluster.end_watches(WatchEnd::Closed);
        }
        self.note(|| format!("outage of {time:?}: {fault:?}"));
        self.cluster.fail_all(fault);
        for _ in 0..3 {
            self.call();
            self.pass(time / 3);
        }
        self.fail_random_calls();
    }

    fn kill_a_pod(&mut self) {
        use Death::{
            Deleted, Drained, Evicted, Exit, ExitBesideSidecar, NodeRemoved, OutOfMemory, OverStorageLimit, Vanished,
        };
        let ours = self.cluster.live_pods().into_iter().filter(|id| !self.foreign_pods.contains(id));
        let Some(id) = self.rng.choice(ours.collect::<Vec<_>>()) else { return };
        let deaths = [
            OutOfMemory,
            Exit(0),
            Exit(3),
            ExitBesideSidecar,
            Evicted,
            OverStorageLimit,
            Drained,
            Deleted,
            NodeRemoved,
            Vanished,
        ];
        let (death, lag) = (self.pick(&deaths), secs(self.pick(&[0, 2, 2, 20])));
        self.note(|| format!("pod {id} dies: {death:?}, shown after {lag:?}"));
        self.cluster.kill(id, death, lag);
        if death == Vanished && self.rng.bool() {
            let (namespace, name) = (self.cluster.pod(id).namespace.clone(), self.cluster.pod(id).name.clone());
            self.add_foreign_pod(&namespace, &name);
        }
    }

    fn add_foreign_pod(&mut self, namespace: &str, name: &str) {
        let labels = json!({kube::names::OWNER_LABEL: "another-workspace"});
        let manifest =
            json!({"metadata": {"name": name, "labels": labels}, "spec": {"containers": [{"name": "executor"}]}});
        self.foreign_pods.push(self.cluster.add_pod(namespace, manifest));
    }
}
