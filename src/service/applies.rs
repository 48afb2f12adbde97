//! Applies to the workspace's cluster. Only its events are stored: an apply ends with its request.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use domain::event::{Event, EventKind};
use domain::ids::ApplyId;
use domain::input::Invalid;
use futures_channel::oneshot;
use host::outbound::Outbound;
use kube::apply;
pub use kube::apply::{ApplyReport, ApplyRequest, ApplyResult};
use kube::{KubeClient, header_word};

use super::connections::Connections;
use super::{Caller, Permission, ServiceError};
use crate::config::BackendConfig;
use crate::engine::Engine;

const MAX_IN_FLIGHT: usize = 16;
/// What all applies in flight may hold in memory together.
const MAX_BYTES_IN_FLIGHT: usize = 16 << 20;

struct InFlight {
    id: Option<ApplyId>,
    bytes: usize,
    /// Dropping this cancels the apply.
    cancel: RefCell<Option<oneshot::Sender<()>>>,
}

/// Cancels the apply if its request is dropped, as when its token is revoked.
struct CancelOnDrop(Rc<InFlight>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel.take();
    }
}

pub struct Applies {
    outbound: Outbound,
    engine: Rc<Engine>,
    connections: Rc<Connections>,
    in_flight: RefCell<Vec<Weak<InFlight>>>,
}

impl Applies {
    pub(super) fn new(outbound: Outbound, engine: Rc<Engine>, connections: Rc<Connections>) -> Self {
        Self { outbound, engine, connections, in_flight: RefCell::default() }
    }

    pub async fn apply(&self, caller: &Caller, mut request: ApplyRequest) -> Result<ApplyReport, ServiceError> {
        caller.require(Permission::Manage)?;
        let (id, token) = (request.apply_id.take(), one_off_token(request.token.take().as_deref())?);
        let plan = request.check()?;
        let connection = self.connections.current(caller)?.ok_or(ServiceError::NoConnection)?;
        let BackendConfig::Cluster(cluster) = &connection.config.backend else { return Err(ServiceError::NotACluster) };
        let client = match connection.cluster() {
            // It shares the engine's cached token.
            Some(backend) => backend.client.clone(),
            None => KubeClient::new(self.outbound.clone(), cluster.endpoint(connection.secrets()?.clone())),
        };
        let client = token.map_or_else(|| client.clone(), |token| client.with_token(&token));
        let (dry_run, bytes) = (plan.options.dry_run, plan.weight());
        let work = async move |cancelled| (apply::run(client, &plan, cancelled).await, ());
        Ok(self.run(caller, id, (bytes, dry_run), work).await?.0)
    }

    /// Does nothing for an apply that is not in flight.
    pub fn cancel(&self, caller: &Caller, id: &ApplyId) -> Result<(), ServiceError> {
        caller.require(Permission::Manage)?;
        let apply =
            self.in_flight.borrow().iter().filter_map(Weak::upgrade).find(|apply| apply.id.as_ref() == Some(id));
        drop(apply.map(CancelOnDrop));
        Ok(())
    }

    /// Runs the work as a task of its own. A dropped request then only cancels it, so that it can still create again an
    /// object that it has just deleted to replace it.
    pub(super) async fn run<T: 'static>(
        &self,
        caller: &Caller,
        id: Option<ApplyId>,
        (bytes, dry_run): (usize, bool),
        work: impl AsyncFnOnce(oneshot::Receiver<()>) -> (ApplyReport, T) + 'static,
    ) -> Result<(ApplyReport, T), ServiceError> {
        let (cancel, cancelled) = oneshot::channel();
        let apply = self.admit(InFlight { id, bytes, cancel: RefCell::new(Some(cancel)) })?;
        let _cancel_on_drop = CancelOnDrop(apply.clone());
        let (host, engine, actor) = (self.outbound.host.clone(), self.engine.clone(), caller.actor());
        let record = move |kind| engine.commit(Vec::new(), &[Event::by(&actor, host.now(), kind)]);
        // This comes first, so that an apply that a restart cuts off is in the log too.
        record(EventKind::ApplyStarted { apply: apply.id.clone(), dry_run })?;
        let (sender, result) = oneshot::channel();
        self.outbound.host.spawn(Box::pin(async move {
            let (report, rest) = work(cancelled).await;
            // The cluster has been changed, so the caller gets the report even if this cannot be stored.
            record(EventKind::ApplyEnded(Box::new(report.summary(apply.id.clone(), dry_run)))).ok();
            sender.send((report, rest)).ok();
        }));
        match result.await {
            Ok(result) => Ok(result),
            // The task is dropped only with the whole object.
            Err(oneshot::Canceled) => std::future::pending().await,
        }
    }

    fn admit(&self, apply: InFlight) -> Result<Rc<InFlight>, ServiceError> {
        let others: Vec<_> = self.in_flight.borrow().iter().filter_map(Weak::upgrade).collect();
        if apply.id.is_some() && others.iter().any(|other| other.id == apply.id) {
            return Err(ServiceError::ApplyInFlight);
        }
        let bytes = apply.bytes + others.iter().map(|other| other.bytes).sum::<usize>();
        if others.len() >= MAX_IN_FLIGHT || (bytes > MAX_BYTES_IN_FLIGHT && !others.is_empty()) {
            return Err(ServiceError::TooManyApplies(others.len()));
        }
        let apply = Rc::new(apply);
        self.in_flight.replace(others.iter().chain([&apply]).map(Rc::downgrade).collect());
        Ok(apply)
    }
}

/// An empty token is refused, not taken for none: it usually comes from an unset variable.
pub(super) fn one_off_token(token: Option<&str>) -> Result<Option<String>, Invalid> {
    let word = token.map(header_word).transpose().map_err(|fault| Invalid::at("token", fault))?;
    Ok(word.map(str::to_owned))
}
