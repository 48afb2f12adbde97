//! One seed's history: its set-up, its random steps, and the time to recover after them.

use std::collections::BTreeSet;
use std::time::Duration;

use domain::time::Timestamp;
use fastrand::Rng;
use serde_json::Value;

use super::Counts;
use super::admin::Connection;
use super::faults::FaultMix;
use super::operating::Team;
use super::transcript::{Asked, Purpose, Transcript};
use crate::cluster::{Call, Cluster, NAMESPACE, PodId, Verb};
use crate::machine::{ADMIN_TOKEN, Held, Machine, Reply, SECRETS_KEY, millis, secs};
use crate::operating::receiver::Receiver;

/// The connection's limits, in seconds.
pub const QUEUE_TIMEOUT: u64 = 40;
pub const START_TIMEOUT: u64 = 20;
pub const IDLE_TIMEOUT: u64 = 30;
pub const LIFETIME: u64 = 100;
pub const RETENTION: u64 = 86_400;
/// Long enough for every timeout above to pass, and then the five minutes in which an unanswered create may arrive.
const RECOVERY_TIME: Duration = secs(720);
/// edgepool abandons a pod this long after it began to delete it.
const GIVE_UP_TIME: Duration = secs(LIFETIME + 3600);
/// How long an answer may take beyond its `wait`. A stop waits for the harness, and a forced delete for the cluster.
const ANSWER_TIME: Duration = secs(10);
const FORCED_ANSWER_TIME: Duration = secs(16);

pub struct History<'a> {
    pub machine: &'a Machine,
    pub cluster: Cluster,
    pub receiver: Receiver,
    pub team: Team,
    pub rng: Rng,
    pub mix: FaultMix,
    pub transcript: Transcript,
    pub in_flight: Vec<(Asked, Held<'a>)>,
    /// How many requests callers have made.
    pub requests: usize,
    pub connection: Connection,
    /// The value of `SECRETS_KEY`.
    pub keys: String,
    /// Pods of other owners.
    pub foreign_pods: Vec<PodId>,
    /// The names of the pods that a forced delete said it had abandoned.
    pub force_abandoned: BTreeSet<String>,
    /// When a commit or an alarm was made to fail.
    pub storage_faults: Vec<Timestamp>,
    pub trace: Option<Vec<(Timestamp, String)>>,
}

impl<'a> History<'a> {
    pub fn new(machine: &'a Machine, seed: u64, is_traced: bool) -> Self {
        let mut rng = Rng::with_seed(!seed);
        let cluster = Cluster::behind(machine);
        cluster.state().trace = is_traced.then(Vec::new);
        machine.shuffle_tasks(rng.u64(..));
        Self {
            machine,
            receiver: Receiver::beside(&cluster, machine),
            team: Team::default(),
            cluster,
            mix: FaultMix::pick(&mut rng),
            rng,
            transcript: Transcript::default(),
            in_flight: Vec::new(),
            requests: 0,
            connection: Connection::default(),
            keys: SECRETS_KEY.to_owned(),
            foreign_pods: Vec::new(),
            force_abandoned: BTreeSet::new(),
            storage_faults: Vec::new(),
            trace: is_traced.then(Vec::new),
        }
    }

    pub fn play(&mut self, counts: &mut Counts) {
        self.ask_until_answered("PUT", "", &Value::Null);
        self.set_up_team();
        self.start_faults();
        self.register(NAMESPACE);
        for _ in 0..self.mix.burst {
            self.dispatch_new();
        }
        for _ in 0..self.rng.usize(5..22) {
            if self.rng.u8(..3) == 0 {
                self.inject_fault();
            }
            self.call();
            let longest = self.pick(&[0, 0, 5, 5, 100, 1500, 1500, 2500, 6000, 6000, 15_000, 30_000]);
            let pause = millis(self.rng.u64(..=longest));
            self.pass(pause);
        }
        self.end_operating();
        self.end_faults();
        self.pass(RECOVERY_TIME);
        if !self.cluster.state().dead_addresses.is_empty() {
            self.pass(GIVE_UP_TIME);
        }
        self.machine.fail_next_commits(0);
        self.check_promises(counts);
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())].clone()
    }

    pub fn note(&mut self, line: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.push((self.machine.now(), line()));
        }
    }

    pub fn pass(&mut self, duration: Duration) {
        self.machine.pass(duration);
        self.collect_replies();
    }

    /// Returns the reply if it came at once. Otherwise the request is held, and its reply recorded when it comes.
    pub fn ask(&mut self, method: &str, target: &str, body: &Value, purpose: Purpose) -> Option<Reply> {
        self.ask_as(ADMIN_TOKEN, method, target, body, purpose)
    }

    pub fn ask_as(&mut self, token: &str, method: &str, target: &str, body: &Value, purpose: Purpose) -> Option<Reply> {
        let reply = self.start(token, method, target, body, purpose).reply();
        self.collect_replies();
        reply
    }

    /// Waits for the reply, and repeats the request if a restart cuts it off or its commit fails.
    pub fn ask_until_answered(&mut self, method: &str, target: &str, body: &Value) -> Reply {
        self.ask_until_answered_as(ADMIN_TOKEN, method, target, body)
    }

    pub fn ask_until_answered_as(&mut self, token: &str, method: &str, target: &str, body: &Value) -> Reply {
        let machine = self.machine;
        let mut replies = (0..20).filter_map(|_| {
            let held = self.start(token, method, target, body, Purpose::Other);
            machine.pass_until(secs(60), || held.is_over());
            let reply = held.reply();
            self.collect_replies();
            reply
        });
        replies.find(|reply| reply.status != 500).unwrap_or_else(|| panic!("{method} {target} never got through"))
    }

    fn start(&mut self, token: &str, method: &str, target: &str, body: &Value, purpose: Purpose) -> &Held<'a> {
        let body =
            if body.is_null() { String::new() } else { body.as_str().map_or_else(|| body.to_string(), str::to_owned) };
        let wait = target.split_once("wait=").and_then(|(_, rest)| rest.split('&').next()?.parse().ok());
        let time_limit =
            if target.contains("force=true") { FORCED_ANSWER_TIME } else { secs(wait.unwrap_or(0)) + ANSWER_TIME };
        self.requests += 1;
        let number = self.requests;
        let asked = Asked { line: format!("{method} {target}"), purpose, number, at: self.machine.now(), time_limit };
        self.note(|| format!("caller #{number} {method} {target} {body}"));
        let held = self.machine.request(method, target).token(token).body(body).start();
        self.in_flight.push((asked, held));
        &self.in_flight.last().unwrap().1
    }

    fn collect_replies(&mut self) {
        let over: Vec<_> = self.in_flight.extract_if(.., |(_, held)| held.is_over()).collect();
        for (mut asked, held) in over {
            let Some(reply) = held.reply() else {
                self.note(|| format!("caller #{} was cut off", asked.number));
                continue;
            };
            if let Some(trace) = &mut self.trace {
                trace.push((reply.at, format!("caller #{} <- {} {}", asked.number, reply.status, reply.text)));
            }
            if asked.line.starts_with("DELETE") && asked.line.contains("force=true") {
                asked.time_limit += self.last_deletion_before(reply.at).since(asked.at);
            }
            self.transcript.record(&asked, &reply);
        }
    }

    /// A forced delete starts its wait again when a delete is accepted, or a pod is found to be gone.
    fn last_deletion_before(&self, end: Timestamp) -> Timestamp {
        let is_progress = |call: &&Call| match call.status.filter(|_| call.was_answered) {
            Some(200) => matches!(call.verb, Verb::Delete | Verb::DeleteClaim),
            status => status == Some(404),
        };
        let state = self.cluster.state();
        let times = state.calls.iter().filter(is_progress).filter_map(|call| call.closed_at);
        times.filter(|at| *at <= end).max().unwrap_or_default()
    }
}
