//! Keeps one watch on each namespace that has pods of ours. The watches send what they see to the workspace's loop.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::future::join;
use host::{Host, Task};

use super::{Connection, Input, Inputs};

pub struct Watcher {
    host: Rc<dyn Host>,
    inputs: Inputs,
    expects_change: Rc<Cell<bool>>,
    watches: Vec<(Rc<Connection>, Task)>,
}

impl Watcher {
    pub fn new(host: Rc<dyn Host>, inputs: Inputs) -> Self {
        Self { host, inputs, expects_change: Rc::default(), watches: Vec::new() }
    }

    /// Starts and stops watches to match `with_pods`. New secrets make a new `Connection`, which restarts its watch.
    pub fn reconcile<'a>(&mut self, with_pods: impl Iterator<Item = &'a Rc<Connection>>, expects_change: bool) {
        self.expects_change.set(expects_change);
        let mut running = std::mem::take(&mut self.watches);
        for connection in with_pods {
            // Connections to one site share their secrets, so any of them can watch for all.
            if self.watches.iter().all(|(watched, _)| watched.site != connection.site) {
                let kept = running.extract_if(.., |(watched, _)| Rc::ptr_eq(watched, connection)).next();
                self.watches.push(kept.unwrap_or_else(|| (connection.clone(), self.start(connection.clone()))));
            }
        }
    }

    fn start(&self, connection: Rc<Connection>) -> Task {
        let (inputs, expects_change) = (self.inputs.clone(), self.expects_change.clone());
        self.host.spawn_owned(async move {
            let report = |update| {
                inputs.send(Input::Watch { connection: connection.number, site: connection.site.clone(), update });
            };
            if let Some(cluster) = connection.cluster() {
                Box::pin(join(cluster.watch_pods(&report, &expects_change), cluster.list_claims(&report))).await;
            }
        })
    }
}
