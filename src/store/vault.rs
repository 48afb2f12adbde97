//! Sealing a workspace's secrets. Each value is bound to its workspace and its purpose, and opens nowhere else.

use std::rc::Rc;

use domain::ids::{JobId, RunId, WorkspaceId};
use domain::job_spec::JobSpec;
use domain::variables::Variables;
use host::Host;
use host::secret::{Keyring, Sealed, Secrets, Unopenable};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::details::Command;
use super::records::{v1, v2, v3};
use super::webhooks::Endpoint;

/// The key from which each pod's `HARNESS_SHARED_SECRET` is derived.
pub type HarnessKey = [u8; 32];

/// All that is secret about a connection.
#[derive(Clone)]
pub struct Credentials {
    pub secrets: Secrets,
    pub harness_key: HarnessKey,
}

#[derive(Clone)]
pub struct Vault {
    host: Rc<dyn Host>,
    keyring: Keyring,
    workspace: String,
}

impl Vault {
    pub fn new(host: Rc<dyn Host>, keyring: Keyring, workspace: &WorkspaceId, owner_label: &str) -> Self {
        Self { host, keyring, workspace: format!("{workspace}/{owner_label}") }
    }

    /// The bytes that every value sealed with the current key starts with.
    pub fn key_id(&self) -> [u8; 4] {
        self.keyring.current_key_id()
    }

    pub fn older_key_ids(&self) -> impl Iterator<Item = [u8; 4]> {
        self.keyring.older_key_ids()
    }

    pub fn seal_credentials(&self, credentials: &Credentials) -> Sealed {
        let secrets = credentials.secrets.exposed().map(|(key, value)| (key.to_owned(), value.to_owned()));
        let record: v1::Credentials = (secrets.collect(), credentials.harness_key);
        self.seal("connection", &record)
    }

    pub fn open_credentials(&self, sealed: &Sealed) -> Result<Credentials, Unopenable> {
        let (secrets, harness_key): v1::Credentials = self.open("connection", sealed)?;
        Ok(Credentials { secrets: secrets.into_iter().collect(), harness_key })
    }

    pub fn seal_spec(&self, spec: JobSpec) -> Sealed {
        self.seal(&format!("job/{}", spec.job), &v1::JobSpec::from(spec))
    }

    pub fn open_spec(&self, job: &JobId, sealed: &Sealed) -> Result<JobSpec, Unopenable> {
        self.open::<v1::JobSpec>(&format!("job/{job}"), sealed).map(Into::into)
    }

    pub fn seal_variables(&self, run: &RunId, variables: Variables) -> Sealed {
        self.seal(&format!("run/{run}"), &v2::Variables::from(variables))
    }

    pub fn open_variables(&self, run: &RunId, sealed: &Sealed) -> Result<Variables, Unopenable> {
        self.open::<v2::Variables>(&format!("run/{run}"), sealed).map(Into::into)
    }

    pub fn seal_command(&self, job: &JobId, command: Command) -> Sealed {
        self.seal(&format!("command/{job}"), &v3::Command::from(command))
    }

    pub fn open_command(&self, job: &JobId, sealed: &Sealed) -> Result<Command, Unopenable> {
        self.open::<v3::Command>(&format!("command/{job}"), sealed).map(Into::into)
    }

    pub fn seal_endpoint(&self, webhook: &str, endpoint: Endpoint) -> Sealed {
        self.seal(&format!("webhook/{webhook}"), &v3::Endpoint::from(endpoint))
    }

    pub fn open_endpoint(&self, webhook: &str, sealed: &Sealed) -> Result<Endpoint, Unopenable> {
        self.open::<v3::Endpoint>(&format!("webhook/{webhook}"), sealed).map(Into::into)
    }

    fn seal(&self, purpose: &str, record: &impl Serialize) -> Sealed {
        // Maps with string keys always serialise.
        let plain = serde_json::to_vec(record).unwrap_or_default();
        self.keyring.seal(&format!("{}/{purpose}", self.workspace), &plain, self.host.random())
    }

    fn open<T: DeserializeOwned>(&self, purpose: &str, sealed: &Sealed) -> Result<T, Unopenable> {
        let plain = self.keyring.open(&format!("{}/{purpose}", self.workspace), sealed)?;
        serde_json::from_slice(&plain).map_err(|_| Unopenable::Damaged)
    }
}
