//! Keeps a channel open to each ready pod whose harness has one. A pod without an open channel is polled.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use async_lock::Semaphore;
use domain::lifecycle::Owner;
use host::outbound::Lane;
use host::{Host, Task};

use super::connections::Connections;
use super::{Connection, Input, Inputs};
use crate::backend::BackendContext;
use crate::backend::kubernetes::{JobEnd, OpenChannels, OpenError};

/// Each takes about 60 KiB of workerd's memory, outside wasm. Further pods are polled until one closes.
const MAX_OPEN: usize = 750;
/// A handshake needs one of the connections that polls use too.
const MAX_OPENING: usize = 2;
/// The first try waits a moment, so that the pod's first job gets the idle connection to the apiserver.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// The pause before a further try doubles from the first to the second.
const RETRY_PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_mins(5));
/// A channel that closes sooner than this counts as a failed try.
const STABLE_TIME: Duration = Duration::from_mins(1);

pub enum ChannelUpdate {
    Opened,
    JobEnded(Box<JobEnd>),
    /// The try is over. `failures` counts those in a row.
    Closed {
        failures: u32,
    },
    Refused,
}

struct Shared {
    host: Rc<dyn Host>,
    inputs: Inputs,
    open: Semaphore,
    opening: Semaphore,
}

pub struct Channels {
    shared: Rc<Shared>,
    open: OpenChannels,
    /// By pod name. Each task is one try, so that the next one gets the connection's current secrets.
    tasks: BTreeMap<String, Task>,
}

impl Channels {
    pub fn new(context: &BackendContext, inputs: Inputs) -> Self {
        let (host, open, opening) =
            (context.outbound.host.clone(), Semaphore::new(MAX_OPEN), Semaphore::new(MAX_OPENING));
        let shared = Rc::new(Shared { host, inputs, open, opening });
        Self { shared, open: context.channels.clone(), tasks: BTreeMap::new() }
    }

    pub fn is_open(&self, pod_name: &str) -> bool {
        self.open.is_open(pod_name)
    }

    /// Call this after each commit of an owner. `before` has its earlier self, and any warm pod that it claimed.
    pub fn note_change<'a>(
        &mut self,
        before: impl Iterator<Item = &'a Rc<Owner>>,
        after: &Owner,
        connections: &Connections,
    ) {
        let wanted = || after.pods().filter(|(.., pod)| pod.wants_channel());
        for (.., old) in before.flat_map(|owner| owner.pods()) {
            if wanted().all(|(.., pod)| pod.name != old.name) {
                self.tasks.remove(&old.name);
            }
        }
        for (_, spec, pod) in wanted() {
            if let Some(connection) = connections.get(spec.connection).filter(|_| !self.tasks.contains_key(&pod.name)) {
                self.start(&pod.name, connection, 0);
            }
        }
    }

    /// Begins the next try, unless the channel is no longer wanted.
    pub fn retry(&mut self, pod_name: &str, connection: &Rc<Connection>, failures: u32) {
        if self.tasks.contains_key(pod_name) {
            self.start(pod_name, connection, failures);
        }
    }

    fn start(&mut self, pod_name: &str, connection: &Rc<Connection>, failures: u32) {
        let (shared, connection, pod) = (self.shared.clone(), connection.clone(), pod_name.to_owned());
        let task = self.shared.host.spawn_owned(async move {
            let report = |update| shared.inputs.send(Input::Channel { pod: pod.clone(), update });
            report(shared.keep_open(&pod, connection, failures, &report).await);
        });
        self.tasks.insert(pod_name.to_owned(), task);
    }
}

impl Shared {
    /// Returns the last update.
    async fn keep_open(
        &self,
        pod_name: &str,
        connection: Rc<Connection>,
        failures: u32,
        report: &impl Fn(ChannelUpdate),
    ) -> ChannelUpdate {
        let failed = ChannelUpdate::Closed { failures: failures.saturating_add(1) };
        self.host.sleep(pause(failures, self.host.random::<1>()[0])).await;
        let _place = self.open.acquire().await;
        let opening = self.opening.acquire().await;
        let Some(cluster) = connection.cluster() else { return failed };
        let lane = if failures <= 1 { Lane::Read } else { Lane::Suspect };
        let listener = match Box::pin(cluster.open_channel(pod_name, lane)).await {
            Ok(listener) => listener,
            Err(OpenError::Refused) => return ChannelUpdate::Refused,
            Err(OpenError::Failed) => return failed,
        };
        drop((opening, connection));
        let opened_at = self.host.now();
        report(ChannelUpdate::Opened);
        listener.listen(|end| report(ChannelUpdate::JobEnded(Box::new(end)))).await;
        if self.host.now().since(opened_at) < STABLE_TIME { failed } else { ChannelUpdate::Closed { failures: 1 } }
    }
}

fn pause(failures: u32, random: u8) -> Duration {
    failures.checked_sub(1).map_or(FIRST_PAUSE, |doublings| domain::backoff::doubling(RETRY_PAUSES, doublings, random))
}
