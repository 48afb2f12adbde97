//! The workspace's connection: reading, registering, patching and removing it, and rotating its secrets.

use domain::input::Invalid;
use domain::time::Timestamp;
use host::secret::Secrets;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Response;
use super::call::{Call, Reply};
use crate::config::{self, Notice};
use crate::service::Connection;
use crate::service::connection_changes::{ConnectionChanges, Edit};
use crate::service::connections::Connections;

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Registration {
    #[cfg_attr(test, schemars(with = "config::schema::ConfigDocument"))]
    config: Value,
    /// Encrypted, and never shown again. They replace the whole stored set, unless `keepSecrets` is true.
    #[cfg_attr(test, schemars(with = "Option<std::collections::BTreeMap<String, String>>"))]
    secrets: Option<Secrets>,
    /// Merges `secrets` over the stored ones. Those are dropped if the config's addresses change, so that they are
    /// never sent to another server.
    #[serde(default)]
    keep_secrets: bool,
}

/// A JSON merge patch (RFC 7386): objects are merged, `null` removes a key, and a list is replaced whole.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ConnectionPatch {
    /// Such as `{"kubernetes": {"maxRuns": 50}}`.
    config: Option<serde_json::Map<String, Value>>,
    /// Merged over the stored secrets. Those are dropped if the config's addresses change, so that they are never sent
    /// to another server.
    secrets: Option<IndexMap<String, Option<String>>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SecretRotation {
    /// The whole new set.
    #[cfg_attr(test, schemars(with = "std::collections::BTreeMap<String, String>"))]
    secrets: Secrets,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ImportRequest {
    /// The file's content, as YAML or JSON. It needs no credentials: `kubectl config view --minify` is enough.
    kubeconfig: String,
    /// Defaults to the file's current context.
    context: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ConnectionView {
    kind: String,
    provider_id: String,
    label: String,
    base_url: String,
    /// When it was first registered. Registering again keeps it.
    connected_at: Timestamp,
    /// Rises with each change, from 1.
    version: u64,
    /// As in the header `ETag`. Send it as `If-Match`, so that a write fails if another came first.
    etag: String,
    /// The names of the stored secrets, in the order given.
    secret_keys: Vec<String>,
    /// As stored: trimmed, without unknown keys and without defaults.
    #[cfg_attr(test, schemars(with = "config::schema::ConfigDocument"))]
    config: Value,
    /// Warnings about the config. Present in the answer to a write, and whenever the stored secrets cannot be
    /// decrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    notices: Option<Vec<Notice>>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CurrentConnection {
    /// `null` while there is none.
    connection: Option<ConnectionView>,
}

impl ConnectionView {
    pub fn new(connection: &Connection, notices: Option<Vec<Notice>>) -> Self {
        let summary = connection.config.summary();
        let unopenable = connection.secrets().err().map(|cause| {
            let message = format!("The stored secrets cannot be opened: {cause}. Set them again.");
            vec![Notice { code: "secrets_unopenable", message }]
        });
        Self {
            kind: connection.config.kind().to_owned(),
            provider_id: summary.provider_id.to_owned(),
            label: summary.label.to_owned(),
            base_url: summary.base_url.to_owned(),
            connected_at: connection.connected_at,
            version: connection.version,
            etag: connection.etag(),
            secret_keys: connection.secrets().into_iter().flat_map(Secrets::keys).map(str::to_owned).collect(),
            config: connection.config.document.clone(),
            notices: notices.or(unopenable),
        }
    }
}

pub fn read(connections: &Connections, call: &Call) -> Reply {
    let connection = connections.current(&call.caller)?.map(|connection| ConnectionView::new(&connection, None));
    let etag = connection.as_ref().map(|connection| ("etag", connection.etag.clone()));
    let mut response = Response::json(200, &CurrentConnection { connection });
    response.headers.extend(etag);
    Ok(response)
}

pub async fn register(changes: &ConnectionChanges, mut call: Call) -> Reply {
    let unknown_keys = config::unknown_keys(&call.json()?, &["config", "secrets", "keepSecrets"]);
    let Registration { mut config, secrets, keep_secrets } = call.take_json()?;
    config::builtin::default_registry(&mut config, &call.own_origin);
    let secrets = secrets.or_else(|| keep_secrets.then(Secrets::default));
    let secrets = secrets.ok_or_else(|| Invalid::at("secrets", "is required, unless keepSecrets is true"))?;
    write(changes, &call, Edit::Register { config, secrets, keeps_secrets: keep_secrets }, 201, unknown_keys).await
}

pub async fn patch(changes: &ConnectionChanges, mut call: Call) -> Reply {
    let ConnectionPatch { config, secrets } = call.take_json()?;
    let (config, secrets) = (config.map(Value::Object), secrets.unwrap_or_default());
    write(changes, &call, Edit::Patch { config, secrets, own_origin: call.own_origin.clone() }, 200, Vec::new()).await
}

pub async fn replace_secrets(changes: &ConnectionChanges, mut call: Call) -> Reply {
    let SecretRotation { secrets } = call.take_json()?;
    write(changes, &call, Edit::ReplaceSecrets(secrets), 200, Vec::new()).await
}

async fn write(changes: &ConnectionChanges, call: &Call, edit: Edit, status: u16, more: Vec<Notice>) -> Reply {
    let written = changes.write(&call.caller, edit, &call.precondition, call.query.flag("test")?);
    let (connection, notices) = Box::pin(written).await?;
    let view = ConnectionView::new(&connection, Some([notices, more].concat()));
    Ok(Response::json(status, &view).header("etag", connection.etag()))
}

pub async fn remove(connections: &Connections, call: Call) -> Reply {
    if call.query.flag("force")? {
        return Ok(Response::json(200, &connections.force_remove(&call.caller, &call.precondition).await?));
    }
    connections.remove(&call.caller, &call.precondition).await?;
    Ok(Response::empty(204))
}

pub fn import(_: &Connections, call: &Call) -> Reply {
    let ImportRequest { kubeconfig, context } = call.json()?;
    Ok(Response::json(200, &Connections::import(&call.caller, &kubeconfig, context.as_deref())?))
}
