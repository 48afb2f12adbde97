//! Trying a connection, stored or not.

use std::rc::Rc;
use std::time::Duration;

use super::{Workspace, WorkspaceError};
use crate::backend::TestResult;
use crate::backend::kubernetes::check::{Probe, check_cluster};
use crate::backend::kubernetes::pod_spec::PodOrder;
use crate::backend::manifest::PoolClient;
use crate::config::{BackendConfig, PoolConfig, Shape};
use crate::ids::RunId;
use crate::kube::KubeClient;
use crate::kube::names::pod_name;
use crate::outbound::UrlPolicy;
use crate::secret::Secrets;

/// A caller holds a request open meanwhile.
const LONGEST_PROBE: Duration = Duration::from_mins(1);
/// Stops a probe's pod that a restart has left behind.
const PROBE_LIFETIME: Duration = Duration::from_mins(2);

impl Workspace {
    /// Tests a checked config, and stores nothing. `probe` also starts a real pod, on a cluster.
    pub async fn test_connection(
        self: &Rc<Self>,
        config: &PoolConfig,
        secrets: Secrets,
        probe: bool,
    ) -> Result<TestResult, WorkspaceError> {
        let outbound = self.outbound.clone();
        let cluster = match &config.backend {
            BackendConfig::Cluster(cluster) => cluster,
            BackendConfig::Manifest(manifest) => {
                let policy = UrlPolicy::of(&self.settings);
                return Ok(PoolClient::new(outbound, policy, manifest.clone(), secrets).test().await);
            }
        };
        // Under a run's label, as admission rules and network policies may select on it.
        let run = RunId::try_from("connection-test".to_owned()).ok();
        let order = PodOrder {
            name: &pod_name(run.as_ref(), self.host.random()),
            owner: &self.record()?.owner,
            run: run.as_ref(),
            shape: &Shape::default(),
            harness_secret: &hex::encode(self.host.random::<32>()),
            lifetime: PROBE_LIFETIME,
        };
        let patience = config.limits.start_timeout.min(LONGEST_PROBE);
        let probe = probe.then(|| Probe { patience, guard: Box::new(self.shield_pod(order.name)) });
        Ok(check_cluster(&KubeClient::new(outbound, cluster, secrets), cluster, &order, probe).await)
    }
}
