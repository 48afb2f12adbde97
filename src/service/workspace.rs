//! One workspace's Durable Object. It only builds the parts, and runs the loop that feeds the engine.

use std::rc::{Rc, Weak};

use futures_util::{Stream, StreamExt};
use host::outbound::Outbound;
use host::{Host, Log};

use super::admission::Admission;
use super::applies::Applies;
use super::connection_changes::ConnectionChanges;
use super::connection_tests::ConnectionTests;
use super::connections::Connections;
use super::drains::Drains;
use super::events::Events;
use super::grants::Grants;
use super::jobs::Jobs;
use super::logs::Logs;
use super::metrics::Metrics;
use super::removal::Removal;
use super::runs::Runs;
use super::sandboxes::Sandboxes;
use super::saved_output::SavedOutputs;
use super::setup::Setup;
use super::sign_in_codes::SignInCodes;
use super::stats::Stats;
use super::tickets::Tickets;
use super::tokens::Tokens;
use super::trusts::Trusts;
use super::uploads::Uploads;
use super::webhooks::Webhooks;
use super::workspaces::Workspaces;
use crate::config::Settings;
use crate::engine::{Alarm, Engine, EngineParts, Input, Inputs};
use crate::store::Store;
use crate::store::workspace::WorkspaceRow;

pub struct Workspace {
    pub host: Rc<dyn Host>,
    pub settings: Rc<Settings>,
    pub log: Log,
    pub uploads: Uploads,
    pub workspaces: Workspaces,
    pub tokens: Rc<Tokens>,
    pub trusts: Trusts,
    pub sign_in_codes: SignInCodes,
    pub connections: Rc<Connections>,
    pub connection_changes: ConnectionChanges,
    pub connection_tests: Rc<ConnectionTests>,
    pub setup: Setup,
    pub jobs: Rc<Jobs>,
    pub runs: Rc<Runs>,
    pub logs: Logs,
    pub outputs: SavedOutputs,
    pub grants: Rc<Grants>,
    pub tickets: Rc<Tickets>,
    pub sandboxes: Sandboxes,
    pub stats: Stats,
    pub metrics: Metrics,
    pub drains: Drains,
    pub events: Events,
    pub webhooks: Webhooks,
    pub applies: Rc<Applies>,
    pub admission: Admission,
    engine: Rc<Engine>,
    alarm: Rc<Alarm>,
}

impl Workspace {
    /// Touches no storage, because a request without a valid token must leave nothing behind.
    pub fn new(host: Rc<dyn Host>, settings: Settings) -> Rc<Self> {
        let (settings, log, outbound) = (Rc::new(settings), Log::new(host.clone()), Outbound::new(host.clone()));
        let store = Store::new(host.clone(), log.clone());
        let row = Rc::new(WorkspaceRow::new(store.clone()));
        let (inputs, receiver) = Inputs::channel();
        let alarm = Rc::new(Alarm::new(host.clone(), log.clone(), inputs.clone()));
        let engine = Rc::new(Engine::new(EngineParts {
            outbound: outbound.clone(),
            settings: settings.clone(),
            store: store.clone(),
            row: row.clone(),
            log: log.clone(),
            alarm: alarm.clone(),
            inputs,
        }));
        let tokens = Rc::new(Tokens::new(host.clone(), store.clone(), row.clone(), engine.clone(), &settings));
        let removal = Removal::new(host.clone(), store.clone(), engine.clone());
        let connections =
            Rc::new(Connections::new(host.clone(), settings.clone(), row.clone(), engine.clone(), removal.clone()));
        let policy = settings.url_policy.clone();
        let connection_tests = Rc::new(ConnectionTests::new(
            outbound.clone(),
            policy.clone(),
            row.clone(),
            engine.clone(),
            connections.clone(),
        ));
        let applies = Rc::new(Applies::new(outbound.clone(), engine.clone(), connections.clone()));
        let runs = Rc::new(Runs::new(host.clone(), store.clone(), engine.clone()));
        let jobs = Rc::new(Jobs::new(host.clone(), store.clone(), log.clone(), engine.clone(), runs.clone()));
        let grants = Rc::new(Grants::new(host.clone(), engine.clone(), tokens.clone(), runs.clone(), jobs.clone()));
        let tickets =
            Rc::new(Tickets::new(host.clone(), settings.clone(), row.clone(), engine.clone(), tokens.clone()));
        let workspace = Rc::new(Self {
            uploads: Uploads::new(host.clone()),
            workspaces: Workspaces::new(host.clone(), row.clone(), engine.clone(), tokens.clone(), removal),
            outputs: SavedOutputs::new(outbound.clone(), store.clone(), engine.clone(), jobs.clone()),
            trusts: Trusts::new(
                outbound.clone(),
                policy.clone(),
                store.clone(),
                row.clone(),
                engine.clone(),
                tokens.clone(),
            ),
            sign_in_codes: SignInCodes::new(host.clone(), store.clone(), row.clone(), tokens.clone()),
            connection_changes: ConnectionChanges::new(connections.clone(), connection_tests.clone()),
            setup: Setup::new(outbound, applies.clone(), connections.clone(), connection_tests.clone()),
            sandboxes: Sandboxes::new(
                host.clone(),
                store.clone(),
                engine.clone(),
                runs.clone(),
                grants.clone(),
                tickets.clone(),
            ),
            logs: Logs::new(host.clone(), store.clone(), engine.clone()),
            stats: Stats::new(host.clone(), store.clone(), engine.clone()),
            metrics: Metrics::new(host.clone(), store.clone(), engine.clone()),
            drains: Drains::new(engine.clone()),
            events: Events::new(host.clone(), store.clone()),
            webhooks: Webhooks::new(host.clone(), store.clone(), engine.clone(), policy),
            admission: Admission::new(host.clone(), store, log.clone(), row, alarm.clone()),
            host,
            settings,
            log,
            tokens,
            connections,
            connection_tests,
            jobs,
            runs,
            grants,
            tickets,
            applies,
            engine,
            alarm,
        });
        workspace.host.spawn(Box::pin(run_loop(Rc::downgrade(&workspace), receiver)));
        workspace
    }

    /// Resumes the work of an object that has just been started.
    pub fn wake(&self) {
        if !self.engine.is_loaded() {
            self.advance();
        }
    }

    /// The handler of the object's alarm. It never fails, as the platform retries an alarm only six times.
    pub fn alarm(&self) {
        self.alarm.alarm_fired();
        self.advance();
        self.engine.check_index();
    }

    fn advance(&self) {
        self.engine.advance();
        self.admission.advance();
    }
}

/// The reference is weak, so that the loop does not keep an evicted object in memory.
async fn run_loop(workspace: Weak<Workspace>, mut inputs: impl Stream<Item = Input> + Unpin) {
    while let Some(input) = inputs.next().await
        && let Some(workspace) = workspace.upgrade()
    {
        if let Input::Timer = input {
            workspace.alarm.timer_fired();
            workspace.advance();
        } else {
            workspace.engine.handle(input);
        }
    }
}
