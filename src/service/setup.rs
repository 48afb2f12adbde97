//! Setting a pool up with an administrator's token: its objects, then its connection, then a test of that.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use domain::input::Invalid;
use futures_util::future::OptionFuture;
use host::outbound::Outbound;
use host::secret::Secrets;
use kube::KubeClient;
use kube::apply::ApplyReport;
use kube::apply::setup::{PoolObjects, QUOTA_NAME};
use kube::secret_keys::API_TOKEN;
use serde::Deserialize;
use serde_json::Value;

use super::applies::{Applies, one_off_token};
use super::connection_tests::ConnectionTests;
use super::connections::{Connections, Registered};
use super::precondition::Precondition;
use super::{Caller, Permission, ServiceError, TestResult};
use crate::backend::kubernetes::quota::Quotas;
use crate::config::{BackendConfig, Checked};

/// A new RoleBinding and a new namespace's default ServiceAccount take a moment to reach every apiserver.
const PAUSES_BETWEEN_TESTS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SetupRequest {
    /// As for registering, of the kind `kubernetes`.
    #[cfg_attr(test, schemars(with = "crate::config::schema::ConfigDocument"))]
    pub config: Value,
    /// Those that the config needs besides `apiToken`, which set-up makes itself.
    #[cfg_attr(test, schemars(with = "Option<BTreeMap<String, String>>"))]
    secrets: Option<Secrets>,
    /// An administrator's bearer token, which is never stored. Without it, the answer is the YAML to apply by hand.
    token: Option<String>,
    /// The ResourceQuota's amounts by resource. Those that it has and that are not given stay. For a new one, `pods`
    /// defaults to twice the sum of `maxRuns` and the warm pods.
    quota: Option<BTreeMap<String, Value>>,
    /// Predicts each operation, and neither changes the cluster nor registers a connection.
    dry_run: Option<bool>,
}

pub enum SetupOutcome {
    /// No token was given, so these objects must be applied by hand.
    Yaml(String),
    /// A dry run, or an apply that failed.
    NotConnected(ApplyReport),
    Connected(ApplyReport, Registered, TestResult),
}

pub struct Setup {
    outbound: Outbound,
    applies: Rc<Applies>,
    connections: Rc<Connections>,
    tests: Rc<ConnectionTests>,
}

impl Setup {
    pub(super) fn new(
        outbound: Outbound,
        applies: Rc<Applies>,
        connections: Rc<Connections>,
        tests: Rc<ConnectionTests>,
    ) -> Self {
        Self { outbound, applies, connections, tests }
    }

    pub async fn run(
        &self,
        caller: &Caller,
        request: SetupRequest,
        precondition: &Precondition,
    ) -> Result<SetupOutcome, ServiceError> {
        caller.require(Permission::Manage)?;
        let stored = self.connections.current(caller)?;
        precondition.check(stored.as_deref())?;
        let Checked { config, notices } = self.connections.check(&request.config)?;
        let (BackendConfig::Cluster(cluster), "kubernetes") = (&config.backend, config.kind()) else {
            let message = "must be kubernetes, as set-up connects with a ServiceAccount's token";
            return Err(Invalid::at("config.kind", message).into());
        };
        let (needs, given) = (cluster.needs(config.limits.max_runs), request.quota.unwrap_or_default());
        // Bad amounts are refused before the cluster is asked.
        PoolObjects::new(&needs, &given)?;
        let objects_for = async |client: Option<&KubeClient>| {
            let quotas = OptionFuture::from(client.map(|client| Quotas::read(client, &cluster.namespace))).await;
            let quotas = quotas.and_then(Result::ok);
            let mut amounts = quotas.as_ref().map(|quotas| quotas.amounts_of(QUOTA_NAME)).unwrap_or_default();
            amounts.extend(given.clone());
            let mut objects = PoolObjects::new(&needs, &amounts)?;
            objects.preserves_quota = quotas.is_none() && given.is_empty();
            Ok::<_, Invalid>(objects)
        };
        let Some(admin_token) = one_off_token(request.token.as_deref())? else {
            let same_site = stored.as_ref().filter(|stored| stored.site == config.site());
            return Ok(SetupOutcome::Yaml(
                objects_for(same_site.and_then(|it| Some(&it.cluster()?.client))).await?.yaml,
            ));
        };
        let (secrets, dry_run) = (request.secrets.unwrap_or_default(), request.dry_run.unwrap_or_default());
        let admin_secrets = secrets.clone().with(API_TOKEN, &admin_token);
        config.check_secrets(&admin_secrets)?;
        let admin = KubeClient::new(self.outbound.clone(), cluster.endpoint(admin_secrets));
        let objects = objects_for(Some(&admin)).await?;
        let apply = async move |cancelled| objects.apply(admin, dry_run, cancelled).await;
        let (report, token) = self.applies.run(caller, None, (0, dry_run), apply).await?;
        let Some(token) = token else { return Ok(SetupOutcome::NotConnected(report)) };

        let secrets = secrets.with(API_TOKEN, &token);
        precondition.check(self.connections.current(caller)?.as_deref())?;
        let mut registered = self.connections.save(caller, config, secrets.clone(), notices)?;
        let mut pauses = PAUSES_BETWEEN_TESTS.into_iter();
        loop {
            let test = self.tests.run(&registered.0.config, secrets.clone(), false).await?;
            let Some(pause) = pauses.next().filter(|_| !test.ok) else {
                registered.1.extend(test.notices.clone());
                return Ok(SetupOutcome::Connected(report, registered, test));
            };
            self.outbound.host.sleep(pause).await;
        }
    }
}
