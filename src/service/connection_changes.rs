//! Registering and changing the workspace's connection, with a test first where the caller asks for one.

use std::rc::Rc;

use host::secret::Secrets;
use indexmap::IndexMap;
use serde_json::Value;

use super::connection_tests::ConnectionTests;
use super::connections::{Connections, Registered, over_stored};
use super::precondition::Precondition;
use super::{Caller, Connection, Permission, ServiceError};
use crate::backend::kubernetes::quota::Quotas;
use crate::config::{self, BackendConfig, Checked, Notice};

pub enum Edit {
    Register {
        config: Value,
        secrets: Secrets,
        keeps_secrets: bool,
    },
    /// A JSON merge patch of each. `own_origin` is the default for a `harnessRegistry` that becomes needed.
    Patch {
        config: Option<Value>,
        secrets: IndexMap<String, Option<String>>,
        own_origin: String,
    },
    ReplaceSecrets(Secrets),
}

pub struct ConnectionChanges {
    connections: Rc<Connections>,
    tests: Rc<ConnectionTests>,
}

impl ConnectionChanges {
    pub(super) fn new(connections: Rc<Connections>, tests: Rc<ConnectionTests>) -> Self {
        Self { connections, tests }
    }

    /// Live runs stay on the config that they started with. They do get the new secrets if the site is the same.
    pub async fn write(
        &self,
        caller: &Caller,
        edit: Edit,
        precondition: &Precondition,
        tests_first: bool,
    ) -> Result<Registered, ServiceError> {
        caller.require(Permission::Manage)?;
        let before = self.connections.current(caller)?;
        precondition.check(before.as_deref())?;
        let (Checked { config, mut notices }, secrets) = self.apply(edit, before.as_deref())?;
        if tests_first {
            config.check_secrets(&secrets)?;
            let test = self.tests.run(&config, secrets.clone(), false).await?;
            if !test.ok {
                return Err(ServiceError::TestFailed(Box::new(test)));
            }
            notices.extend(test.notices);
            // What was tested builds on `before`, and must not undo a write that came meanwhile.
            let current = self.connections.current(caller)?;
            if current.as_ref().map(|it| it.etag()) != before.as_ref().map(|it| it.etag()) {
                return Err(ServiceError::ConnectionChanged(current.map(|connection| connection.version)));
            }
        }
        let (connection, mut notices) = self.connections.save(caller, config, secrets, notices)?;
        if !tests_first && before.is_some_and(|before| needs_more_pods(&before, &connection)) {
            notices.extend(quota_notice(&connection).await);
        }
        Ok((connection, notices))
    }

    fn apply(&self, edit: Edit, stored: Option<&Connection>) -> Result<(Checked, Secrets), ServiceError> {
        match edit {
            Edit::Register { config, mut secrets, keeps_secrets } => {
                let mut checked = self.connections.check(&config)?;
                if let Some(stored) = stored.filter(|_| keeps_secrets) {
                    secrets = over_stored(stored, &checked.config, secrets, &mut checked.notices)?;
                }
                Ok((checked, secrets))
            }
            Edit::Patch { config: patch, secrets, own_origin } => {
                let mut config = stored.ok_or(ServiceError::NoConnection)?.config.document.clone();
                patch.inspect(|patch| json_patch::merge(&mut config, patch));
                config::builtin::default_registry(&mut config, &own_origin);
                let given = secrets.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))).collect();
                let (checked, merged) =
                    self.apply(Edit::Register { config, secrets: given, keeps_secrets: true }, stored)?;
                let removed = secrets.iter().filter(|(_, value)| value.is_none());
                Ok((checked, removed.fold(merged, |kept, (key, _)| kept.without(key))))
            }
            // The config is not checked again, so that a rotation works even if the policy has become stricter.
            Edit::ReplaceSecrets(secrets) => {
                let config = stored.ok_or(ServiceError::NoConnection)?.config.clone();
                Ok((Checked { config, notices: Vec::new() }, secrets))
            }
        }
    }
}

/// Only such a write waits for a look at the quota. A new site is not contacted unless the caller asks for a test.
fn needs_more_pods(before: &Connection, after: &Connection) -> bool {
    let has_grown = after.config.limits.max_runs > before.config.limits.max_runs
        || after.warm_variants.len() > before.warm_variants.len();
    has_grown && after.site == before.site
}

async fn quota_notice(connection: &Connection) -> Option<Notice> {
    let BackendConfig::Cluster(cluster) = &connection.config.backend else { return None };
    let quotas = Quotas::read(&connection.cluster()?.client, &cluster.namespace).await.ok()?;
    quotas.notice(cluster, connection.config.limits.max_runs)
}
