//! The deployment's variables and secrets, read once per object.

use domain::ids::WorkspaceId;
use host::outbound::UrlPolicy;
use host::secret::{Keyring, KeyringError, TokenHash};
use indexmap::IndexMap;

use super::location::{self, JURISDICTIONS, UnknownName};

const MIN_ADMIN_TOKEN_CHARS: usize = 32;
const DEFAULT_SAVED_OUTPUT_MIB: u32 = 1024;

pub struct Settings {
    /// `None` while `ADMIN_TOKEN` is unset or too short.
    pub admin_token: Option<TokenHash>,
    pub keyring: Result<Keyring, KeyringError>,
    pub allowed_origins: Vec<String>,
    /// Which URLs manifest pools, webhooks and trusts may use.
    pub url_policy: UrlPolicy,
    /// How much of jobs' output each workspace keeps in its own database.
    pub saved_output_bytes: u64,
    pub jurisdiction: Result<Option<&'static str>, UnknownName>,
    cluster_bindings: Result<IndexMap<String, Vec<String>>, String>,
}

impl Settings {
    pub fn read(variable: &dyn Fn(&str) -> Option<String>) -> Self {
        let text = |name| variable(name).map(|value| value.trim().to_owned()).unwrap_or_default();
        let list = |name| -> Vec<String> {
            let entries = text(name).to_ascii_lowercase();
            let entries = entries.split(',').map(|entry| entry.trim().trim_end_matches('/'));
            entries.filter(|entry| !entry.is_empty()).map(str::to_owned).collect()
        };
        let admin_token = text("ADMIN_TOKEN");
        let cluster_bindings = match text("CLUSTER_BINDINGS").as_str() {
            "" => Ok(IndexMap::new()),
            json => serde_json::from_str(json).map_err(|error| error.to_string()),
        };
        Self {
            admin_token: (admin_token.chars().count() >= MIN_ADMIN_TOKEN_CHARS).then(|| TokenHash::of(&admin_token)),
            keyring: Keyring::parse(&text("SECRETS_KEY")),
            allowed_origins: list("CORS_ALLOWED_ORIGINS"),
            url_policy: UrlPolicy::new(
                text("RUNNERS_ALLOW_HTTP_URLS").eq_ignore_ascii_case("true"),
                list("RUNNERS_ALLOW_URL_HOSTS"),
            ),
            saved_output_bytes: u64::from(text("SAVED_OUTPUT_MIB").parse().unwrap_or(DEFAULT_SAVED_OUTPUT_MIB)) << 20,
            jurisdiction: location::parse(&text("JURISDICTION"), &JURISDICTIONS),
            cluster_bindings,
        }
    }

    /// Whether `CLUSTER_BINDINGS` lets the workspace fetch through the binding, and if not, why.
    pub fn check_binding(&self, binding: &str, workspace: &WorkspaceId) -> Result<(), String> {
        let bindings = self.cluster_bindings.as_ref().map_err(|cause| {
            format!("CLUSTER_BINDINGS must map binding names to lists of workspace ids, as JSON: {cause}")
        })?;
        if bindings.get(binding).is_some_and(|allowed| allowed.iter().any(|id| id == workspace.as_str())) {
            return Ok(());
        }
        Err(format!("CLUSTER_BINDINGS does not list workspace {workspace} under the binding {binding}"))
    }
}
