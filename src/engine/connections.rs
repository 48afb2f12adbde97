//! The current connection, and the earlier ones whose pods still need their credentials.

use std::collections::BTreeMap;
use std::rc::Rc;

use domain::event::{Actor, Event, EventKind};
use domain::lifecycle::{PodVariant, RunnerSpec};
use domain::time::Timestamp;
use host::Statement;
use host::secret::{Secrets, Unopenable};

use crate::backend::kubernetes::Cluster;
use crate::backend::{Backend, BackendContext};
use crate::config::{self, PoolConfig, PoolLimits};
use crate::store::connections::{self, ConnectionRecord};
use crate::store::vault::{Credentials, HarnessKey, Vault};
use crate::store::{Store, StoreError};

pub struct Connection {
    pub number: u64,
    pub config: PoolConfig,
    pub connected_at: Timestamp,
    /// Rises with each change, from 1 at `connected_at`.
    pub version: u64,
    /// Connections with the same site reach the same namespace or pool in the same way, and share their secrets.
    pub site: String,
    pub warm_variants: Vec<PodVariant>,
    credentials: Result<Credentials, Unopenable>,
    backend: Result<Backend, String>,
}

impl Connection {
    /// An error while `SECRETS_KEY` lacks the key that sealed them.
    pub fn secrets(&self) -> Result<&Secrets, Unopenable> {
        self.credentials.as_ref().map(|credentials| &credentials.secrets).map_err(Clone::clone)
    }

    /// The error says why nothing can be sent.
    pub fn backend(&self) -> Result<&Backend, &str> {
        self.backend.as_ref().map_err(String::as_str)
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        self.backend().ok()?.cluster()
    }

    /// For a pod that has neither a claim nor a checkout.
    pub(super) fn runner_spec(&self, variant: PodVariant) -> RunnerSpec {
        let timeouts = self.config.limits.timeouts;
        RunnerSpec { connection: self.number, variant, timeouts, is_persistent: false, source: None }
    }

    /// The time keeps a tag from matching a connection that was removed and registered again.
    pub fn etag(&self) -> String {
        format!("\"{}-{}\"", self.version, self.connected_at.0)
    }

    fn harness_key(&self) -> Option<HarnessKey> {
        self.credentials.as_ref().ok().map(|credentials| credentials.harness_key)
    }
}

pub struct Connections {
    context: BackendContext,
    store: Store,
    vault: Vault,
    by_number: BTreeMap<u64, Rc<Connection>>,
    current: Option<u64>,
}

impl Connections {
    /// Also seals again whatever an older key of `SECRETS_KEY` sealed.
    pub(super) fn load(context: BackendContext, store: Store, vault: Vault) -> Result<Self, StoreError> {
        let mut all = Self { context, store, vault, by_number: BTreeMap::new(), current: None };
        for mut record in all.store.connections()? {
            let credentials = all.vault.open_credentials(&record.secrets);
            if let Some(opened) =
                credentials.as_ref().ok().filter(|_| !record.secrets.0.starts_with(&all.vault.key_id()))
            {
                record.secrets = all.vault.seal_credentials(opened);
                all.store.commit(vec![connections::save(&record)], &[])?;
            }
            let config = PoolConfig::from_stored(record.config).map_err(|it| StoreError::Unreadable(it.to_string()))?;
            let connection = all.build(record.number, config, (record.connected_at, record.version), credentials);
            all.by_number.insert(record.number, connection);
            all.current = record.is_current.then_some(record.number).or(all.current);
        }
        Ok(all)
    }

    /// The one that new runs use.
    pub fn current(&self) -> Option<&Rc<Connection>> {
        self.get(self.current?)
    }

    pub fn get(&self, number: u64) -> Option<&Rc<Connection>> {
        self.by_number.get(&number)
    }

    /// Oldest first.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Rc<Connection>> {
        self.by_number.values()
    }

    /// Those of the current connection. The pods of earlier ones count against them too.
    pub fn limits(&self) -> PoolLimits {
        self.current().map(|connection| connection.config.limits).unwrap_or_default()
    }

    /// Makes the config the current connection. Earlier connections to the same site get the new secrets too.
    pub(super) fn connect(
        &mut self,
        config: PoolConfig,
        secrets: Secrets,
        actor: &Actor,
    ) -> Result<Rc<Connection>, StoreError> {
        let (before, now) = (self.current(), self.context.outbound.host.now());
        let fields = config.fields_changed_from(before.map(|before| &before.config));
        let keys = config::secrets::changed_keys(before.and_then(|before| before.secrets().ok()), &secrets);
        // A write that changes nothing must not make other writers' `If-Match` fail.
        let has_changed = !(fields.is_empty() && keys.is_empty());
        let (connected_at, version) =
            before.map_or((now, 1), |it| (it.connected_at, it.version + u64::from(has_changed)));
        let updated = EventKind::ConnectionUpdated { version, fields, secrets: keys };
        let event = has_changed.then(|| Event::by(actor, now, updated));
        let unchanged = self.current().filter(|current| current.config.document == config.document);
        let (number, site) = (unchanged.map_or(self.next_number(), |current| current.number), config.site());
        let harness_key = self.shared_harness_key();
        let earlier = self.all().filter(|old| old.number != number && old.site == site).map(|old| {
            // It keeps any secret that only its own config uses.
            let secrets = config::secrets::merge(old.secrets().unwrap_or(&Secrets::default()), secrets.clone());
            let credentials = Credentials { secrets, harness_key: old.harness_key().unwrap_or(harness_key) };
            self.build(old.number, old.config.clone(), (old.connected_at, old.version), Ok(credentials))
        });
        let mut changed: Vec<_> = earlier.collect();
        let connection = self.build(number, config, (connected_at, version), Ok(Credentials { secrets, harness_key }));
        changed.push(connection.clone());
        self.save(changed, vec![connections::clear_current(), connections::make_current(number)], event.as_slice())?;
        self.current = Some(number);
        Ok(connection)
    }

    /// Stores a connection that no run will use, for a connection test's pod. It is dropped once that pod is gone.
    pub(super) fn add_temporary(&mut self, config: PoolConfig, secrets: Secrets) -> Result<Rc<Connection>, StoreError> {
        let credentials = Credentials { secrets, harness_key: self.shared_harness_key() };
        let connection = self.build(self.next_number(), config, (self.context.outbound.host.now(), 1), Ok(credentials));
        self.save(vec![connection.clone()], Vec::new(), &[])?;
        Ok(connection)
    }

    pub(super) fn remove_current(&mut self, event: Event) -> Result<(), StoreError> {
        if self.current.is_some() {
            self.store.commit(vec![connections::clear_current()], &[event])?;
            self.current = None;
        }
        Ok(())
    }

    /// Erases every earlier connection that is no longer used, with its credentials.
    pub(super) fn drop_unused(&mut self, is_used: impl Fn(u64) -> bool) -> Result<(), StoreError> {
        let is_needed = |number: u64| Some(number) == self.current || is_used(number);
        let unused = self.by_number.keys().copied().filter(|number| !is_needed(*number));
        self.store.commit(unused.map(connections::delete).collect(), &[])?;
        self.by_number.retain(|number, _| is_needed(*number));
        Ok(())
    }

    fn next_number(&self) -> u64 {
        self.all().next_back().map_or(1, |last| last.number + 1)
    }

    /// Connections share one key where they can, so that a warm pod can move from one to the next.
    fn shared_harness_key(&self) -> HarnessKey {
        self.all().filter_map(|it| it.harness_key()).next_back().unwrap_or_else(|| self.context.outbound.host.random())
    }

    fn build(
        &self,
        number: u64,
        config: PoolConfig,
        (connected_at, version): (Timestamp, u64),
        credentials: Result<Credentials, Unopenable>,
    ) -> Rc<Connection> {
        let backend = match &credentials {
            Ok(it) => Backend::new(&config.backend, it.secrets.clone(), it.harness_key, &self.context),
            Err(cause) => Err(format!("the connection's secrets cannot be opened: {cause}")),
        };
        let (site, warm_variants) = (config.site(), Backend::warm_variants(&config.backend));
        Rc::new(Connection { number, config, connected_at, version, site, warm_variants, credentials, backend })
    }

    fn save(&mut self, changed: Vec<Rc<Connection>>, then: Vec<Statement>, events: &[Event]) -> Result<(), StoreError> {
        let rows = changed.iter().filter_map(|connection| {
            Some(connections::save(&ConnectionRecord {
                number: connection.number,
                is_current: false,
                connected_at: connection.connected_at,
                version: connection.version,
                config: connection.config.document.clone(),
                secrets: self.vault.seal_credentials(connection.credentials.as_ref().ok()?),
            }))
        });
        self.store.commit(rows.chain(then).collect(), events)?;
        self.by_number.extend(changed.into_iter().map(|connection| (connection.number, connection)));
        Ok(())
    }
}
