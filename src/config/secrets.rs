//! The secrets that go with a config: their names for a cluster, and what is checked when they are written.

use super::{BackendConfig, ConfigError, Notice, PoolConfig};
use domain::input::Invalid;
use domain::time::Timestamp;
use host::secret::Secrets;
use kube::Identity;
pub use kube::secret_keys::*;

/// They share one SQL row with the config.
const MAX_SECRETS_BYTES: usize = 256 * 1024;
const MAX_SECRETS: usize = 256;
const MAX_SECRET_KEY_BYTES: usize = 256;

/// The stored secrets with the new ones over them. An AWS session token belongs to its keys, so it goes with them.
pub fn merge(stored: &Secrets, new: Secrets) -> Secrets {
    let has_new_keys = new.get(AWS_KEY_ID).or(new.get(AWS_SECRET_KEY)).is_some();
    let kept = stored.exposed().filter(|(key, _)| !(has_new_keys && *key == AWS_SESSION_TOKEN));
    kept.map(|(key, value)| (key.to_owned(), value.to_owned())).collect::<Secrets>().merged(new)
}

/// The keys of the secrets that were set, changed or removed.
pub fn changed_keys(old: Option<&Secrets>, new: &Secrets) -> Vec<String> {
    let keys = old.into_iter().flat_map(Secrets::keys).filter(|key| new.get(key).is_none()).chain(new.keys());
    keys.filter(|key| old.and_then(|old| old.get(key)) != new.get(key)).map(str::to_owned).collect()
}

impl PoolConfig {
    /// Only the keys count: whether a value works is the connection test's to say.
    pub fn check_secrets(&self, secrets: &Secrets) -> Result<(), ConfigError> {
        let bytes: usize = secrets.exposed().map(|(key, value)| key.len() + value.len()).sum();
        if secrets.keys().count() > MAX_SECRETS || bytes > MAX_SECRETS_BYTES {
            let fault = format!("must be at most {MAX_SECRETS}, of {MAX_SECRETS_BYTES} bytes in all");
            return Err(Invalid::at("secrets", fault).into());
        }
        if secrets.keys().any(|key| key.len() > MAX_SECRET_KEY_BYTES) {
            let fault = format!("has a key of more than {MAX_SECRET_KEY_BYTES} bytes; keys are shown, unlike values");
            return Err(Invalid::at("secrets", fault).into());
        }
        let missing = self.summary().secret_keys.into_iter().filter(|key| secrets.get(key).is_none());
        let missing: Vec<_> = missing.map(str::to_owned).collect();
        if missing.is_empty() { Ok(()) } else { Err(ConfigError::MissingSecrets(missing)) }
    }

    /// What the values show without a call to the cluster.
    pub fn secret_notices(&self, secrets: &Secrets, now: Timestamp) -> Vec<Notice> {
        const USE_A_LASTING_ONE: &str = "The Secret in deploy/rbac.yaml holds a token that does not expire.";
        let BackendConfig::Cluster(cluster) = &self.backend else { return Vec::new() };
        let credentials = cluster.endpoint(secrets.clone()).credentials;
        let mut notices = Vec::new();
        let mut notice = |code, message| notices.push(Notice { code, message });
        if let Err(fault) = credentials.check(now) {
            notice("unusable_secret", format!("No request can be sent, as {fault}."));
        } else if credentials.is_still_encoded() {
            notice(
                "unusable_secret",
                "The secret apiToken looks like a Secret's data.token: decode its base64.".into(),
            );
        }
        match credentials.expiry().map(|expiry| (expiry > now, expiry.rfc3339())) {
            Some((true, when)) => notice("token_expires", format!("apiToken expires at {when}. {USE_A_LASTING_ONE}")),
            Some((false, when)) => notice("token_expired", format!("apiToken expired at {when}. {USE_A_LASTING_ONE}")),
            None => {}
        }
        if matches!(cluster.identity, Identity::Eks(_)) && credentials.has_session_token() {
            let message = "Keys that come with an awsSessionToken expire within hours; rotate them before.";
            notice("token_expires", message.into());
        }
        if !cluster.access && secrets.get(ACCESS_CLIENT_ID).is_some() {
            notice("unused_secret", "accessClientId and accessClientSecret are sent only with access: true.".into());
        }
        notices
    }
}
