//! Models of a Kubernetes cluster, of the harnesses in its pods and of a manifest pool, behind one unreliable network.
//! They record everything, so that a test can compare what edgepool says with what happened.

mod apiserver;
mod channel;
mod claims;
mod harness;
mod kubelet;
pub mod oauth;
pub mod output;
mod pod;
mod pool;
mod repos;
mod watch;
mod wire;

use std::cell::{Ref, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

pub use channel::ChannelEnd;
pub use claims::{Claim, NO_CLASS};
use domain::time::Timestamp;
pub use harness::{HarnessBehaviour, LISTS};
pub use pod::{Boot, Death, NO_ROOM, Pod};
pub use pool::POOL_URL;
use serde_json::{Value, json};
pub use watch::WatchEnd;
pub use wire::{Call, Fault, Verb};

use crate::machine::{Clock, Machine, millis};

pub const URL: &str = "https://cluster.test";
/// A second address of the same cluster, which can be dead while the first works.
pub const OTHER_URL: &str = "https://other.test";
pub const NAMESPACE: &str = "runners";
pub const TOKEN: &str = "SECRET-token-of-the-model-cluster";

/// Pods are numbered in the order of their creation.
pub type PodId = usize;

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "these are independent")]
pub struct State {
    /// Every pod ever created, deleted ones included.
    pub pods: Vec<Pod>,
    /// Every claim ever created, deleted ones included.
    pub claims: Vec<Claim>,
    /// New claims are never bound.
    pub lacks_storage_class: bool,
    /// Every start of a job on the manifest pool, with the job's id.
    pub pool_jobs: Vec<(String, harness::Job)>,
    pub calls: Vec<Call>,
    /// How long a request takes to arrive, and its answer to return.
    pub latency: Duration,
    /// Every call to one of these URLs fails.
    pub dead_addresses: BTreeSet<&'static str>,
    /// The valid tokens, each with the namespace that it may use. For EKS: `KEY_ID`, or `KEY_ID+SESSION_TOKEN`.
    pub tokens: BTreeMap<String, String>,
    /// What RBAC forbids.
    pub denied: BTreeSet<Verb>,
    /// Whether the harnesses of new pods have a channel.
    pub has_channels: bool,
    /// The most pods that each namespace may hold.
    pub quota: Option<usize>,
    /// A server may return fewer items than were asked for.
    pub page_size: usize,
    /// An apiserver without its watch cache sends no bookmarks.
    pub lacks_bookmarks: bool,
    /// If set, gains a line for each change of a pod.
    pub trace: Option<Vec<(Timestamp, String)>>,
    are_nodes_full: bool,
    /// The newest pod of each namespace and name.
    by_name: BTreeMap<(String, String), PodId>,
    /// One for each resource version.
    events: Vec<Option<(PodId, String)>>,
    oldest_version: u64,
    channels: Vec<channel::Channel>,
    watchers: Vec<watch::Watcher>,
    continuations: Vec<(u64, Vec<String>)>,
}

impl State {
    fn version(&self) -> u64 {
        self.events.len() as u64
    }
}

type Faults = Box<dyn FnMut(&Call) -> Option<Fault>>;
type NewPods = Box<dyn FnMut() -> (Boot, HarnessBehaviour)>;

#[derive(Clone)]
pub struct Cluster {
    clock: Clock,
    state: Rc<RefCell<State>>,
    faults: Rc<RefCell<Faults>>,
    new_pods: Rc<RefCell<NewPods>>,
}

impl Cluster {
    /// Answers the machine's fetches from now on.
    pub fn behind(machine: &Machine) -> Self {
        let tokens = [(TOKEN.to_owned(), NAMESPACE.to_owned())].into();
        let cluster = Self {
            clock: machine.clock(),
            state: Rc::new(RefCell::new(State {
                tokens,
                latency: millis(2),
                page_size: usize::MAX,
                events: vec![None],
                ..State::default()
            })),
            faults: Rc::new(RefCell::new(Box::new(|_| None))),
            new_pods: Rc::new(RefCell::new(Box::new(|| (Boot::Normal, HarnessBehaviour::Normal)))),
        };
        let network = cluster.clone();
        machine.on_fetch(move |request| network.serve(request));
        cluster
    }

    /// The body of `POST /runner-pool/connection`, with `fields` added to its config.
    pub fn registration(fields: &Value, token: &str) -> Value {
        let mut config = json!({"label": "model", "apiServerUrl": URL, "namespace": NAMESPACE, "image": "runner:1"});
        config.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        json!({"config": {"kind": "kubernetes", "kubernetes": config}, "secrets": {"apiToken": token}})
    }

    /// The same for the kind `eks`.
    pub fn eks_registration(fields: &Value, secrets: &Value) -> Value {
        let mut config = Self::registration(fields, "")["config"]["kubernetes"].take();
        (config["region"], config["clusterName"]) = ("eu-west-1".into(), "model".into());
        json!({"config": {"kind": "eks", "eks": config}, "secrets": secrets})
    }

    pub fn state(&self) -> RefMut<'_, State> {
        self.state.borrow_mut()
    }

    pub fn pod(&self, id: PodId) -> Ref<'_, Pod> {
        Ref::map(self.state.borrow(), |state| &state.pods[id])
    }

    /// The pods that exist now.
    pub fn live_pods(&self) -> Vec<PodId> {
        self.pods_where(|pod| pod.gone_at.is_none())
    }

    /// The pods that have started the job.
    pub fn pods_of(&self, job: &str) -> Vec<PodId> {
        self.pods_where(|pod| pod.harness.jobs.contains_key(job))
    }

    pub fn pods_where(&self, is_wanted: impl Fn(&Pod) -> bool) -> Vec<PodId> {
        self.state.borrow().pods.iter().enumerate().filter(|(_, pod)| is_wanted(pod)).map(|(id, _)| id).collect()
    }

    pub fn calls(&self, verb: Verb) -> Vec<Call> {
        self.state.borrow().calls.iter().filter(|call| call.verb == verb).cloned().collect()
    }

    /// Decides the fault, if any, of each call from now on.
    pub fn set_faults(&self, faults: impl FnMut(&Call) -> Option<Fault> + 'static) {
        *self.faults.borrow_mut() = Box::new(faults);
    }

    pub fn fail_next(&self, verb: Verb, fault: Fault) {
        let mut fault = Some(fault);
        self.set_faults(move |call| fault.take_if(|_| call.verb == verb));
    }

    pub fn fail_all(&self, fault: Fault) {
        self.end_watches(WatchEnd::Broken);
        self.end_channels(ChannelEnd::Cut);
        self.set_faults(move |_| Some(fault));
    }

    pub fn kill_address(&self, url: &'static str) {
        self.state().dead_addresses.insert(url);
        self.end_watches(WatchEnd::Broken);
        self.end_channels(ChannelEnd::Cut);
    }

    pub fn heal(&self) {
        self.set_faults(|_| None);
    }

    /// Decides how each pod from now on starts and behaves.
    pub fn set_new_pods(&self, choose: impl FnMut() -> (Boot, HarnessBehaviour) + 'static) {
        *self.new_pods.borrow_mut() = Box::new(choose);
    }

    pub fn next_pod(&self, boot: Boot, behaviour: HarnessBehaviour) {
        let mut next = Some((boot, behaviour));
        self.set_new_pods(move || next.take().unwrap_or((Boot::Normal, HarnessBehaviour::Normal)));
    }
}
