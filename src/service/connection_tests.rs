//! Trying a connection, stored or not.

use std::rc::Rc;
use std::time::Duration;

use domain::ids::RunId;
use domain::lifecycle::{PodVariant, pod_name};
use host::outbound::{Outbound, UrlPolicy};
use host::secret::Secrets;
use kube::KubeClient;
use serde_json::Value;

use super::connections::{Connections, over_stored};
use super::workspaces::existing;
use super::{Caller, Permission, ServiceError, TestResult};
use crate::backend::kubernetes::check::ClusterTest;
use crate::backend::kubernetes::pod_spec::NewPod;
use crate::backend::manifest::PoolClient;
use crate::config::{BackendConfig, Checked, ConfigError, PoolConfig};
use crate::engine::{Engine, EngineError};
use crate::store::workspace::WorkspaceRow;

/// The caller's request stays open during the probe.
const LONGEST_PROBE: Duration = Duration::from_mins(1);
/// After this the probe's pod stops, and is deleted even if the test has not ended.
const PROBE_LIFETIME: Duration = Duration::from_mins(2);

pub struct ConnectionTests {
    outbound: Outbound,
    url_policy: UrlPolicy,
    row: Rc<WorkspaceRow>,
    engine: Rc<Engine>,
    connections: Rc<Connections>,
}

impl ConnectionTests {
    pub(super) fn new(
        outbound: Outbound,
        url_policy: UrlPolicy,
        row: Rc<WorkspaceRow>,
        engine: Rc<Engine>,
        connections: Rc<Connections>,
    ) -> Self {
        Self { outbound, url_policy, row, engine, connections }
    }

    /// The stored config is checked again too, as the deployment's policy may have become stricter.
    pub async fn test_stored(&self, caller: &Caller, probe: bool) -> Result<TestResult, ServiceError> {
        let stored = self.connections.current(caller)?.ok_or(ServiceError::NoConnection)?;
        self.test(caller, &stored.config.document, (stored.secrets()?.clone(), false), probe).await
    }

    /// `probe` also starts a real pod. The credentials are then stored until that pod is gone.
    pub async fn test(
        &self,
        caller: &Caller,
        document: &Value,
        (mut secrets, keeps_secrets): (Secrets, bool),
        probe: bool,
    ) -> Result<TestResult, ServiceError> {
        caller.require(Permission::Manage)?;
        let Checked { config, mut notices } = self.connections.check(document)?;
        if let Some(stored) = self.connections.current(caller)?.filter(|_| keeps_secrets) {
            secrets = over_stored(&stored, &config, secrets, &mut notices)?;
        }
        match config.check_secrets(&secrets) {
            // A missing secret is one of the test's findings.
            Ok(()) | Err(ConfigError::MissingSecrets(_)) => {
                let mut result = self.run(&config, secrets, probe).await?;
                notices.append(&mut result.notices);
                Ok(TestResult { notices, ..result })
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn run(
        &self,
        config: &PoolConfig,
        secrets: Secrets,
        probe: bool,
    ) -> Result<TestResult, ServiceError> {
        let (outbound, host) = (self.outbound.clone(), &self.outbound.host);
        let cluster = match &config.backend {
            BackendConfig::Cluster(cluster) => cluster,
            BackendConfig::Manifest(manifest) => {
                return Ok(PoolClient::new(outbound, self.url_policy.clone(), manifest.clone(), secrets).test().await);
            }
        };
        // The pod gets a run's label, as admission rules and network policies may select on that.
        let run = RunId::try_from("connection-test".to_owned()).ok();
        let pod = NewPod {
            claim: None,
            name: &pod_name(run.as_ref(), host.random()),
            owner_label: &existing(&self.row)?.owner_label,
            run: run.as_ref(),
            variant: &PodVariant::default(),
            harness_secret: &hex::encode(host.random::<32>()),
            lifetime: PROBE_LIFETIME,
            preferred_nodes: &[],
        };
        let client = KubeClient::new(outbound, cluster.endpoint(secrets.clone()));
        let mut test = ClusterTest::begin(client, cluster, &pod).await;
        let probe = probe && test.has_passed_so_far();
        if probe {
            // The workspace may have been deleted during the other checks.
            existing(&self.row)?;
            self.engine.update(|state| {
                state.expect_probe(config.clone(), secrets, pod.name, PROBE_LIFETIME).map_err(EngineError::from)
            })?;
            let create = test.probe(config.limits.timeouts.start.min(LONGEST_PROBE)).await;
            // If this fails, the pod is still deleted after `PROBE_LIFETIME`.
            self.engine.update(|state| state.end_probe(pod.name, create).map_err(EngineError::from)).ok();
        }
        Ok(test.result(config.limits.max_runs, probe).await)
    }
}
