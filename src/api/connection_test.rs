//! The connection test's route.

use domain::input::Invalid;
use host::secret::Secrets;
use serde::Deserialize;
use serde_json::Value;

use super::Response;
use super::call::{Call, Reply};
use crate::config::builtin::default_registry;
use crate::config::unknown_keys;
use crate::service::TestResult;
use crate::service::connection_tests::ConnectionTests;

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TestRequest {
    /// As for registering. It is not stored.
    #[cfg_attr(test, schemars(with = "Option<crate::config::schema::ConfigDocument>"))]
    config: Option<Value>,
    /// For `config`.
    #[cfg_attr(test, schemars(with = "Option<std::collections::BTreeMap<String, String>>"))]
    secrets: Option<Secrets>,
    /// Adds the stored secrets to `secrets`, but only if `config` has the stored config's addresses, so that they are
    /// never sent to another server.
    #[serde(default, rename = "keepSecrets")]
    keep_secrets: bool,
    /// Tests the registered config with its stored secrets, in place of `config` and `secrets`.
    #[serde(default)]
    stored: bool,
    /// Also starts a real pod, calls it through the pod proxy and deletes it. This can take a minute.
    #[serde(default)]
    probe: bool,
}

pub async fn run(tests: &ConnectionTests, call: Call) -> Reply {
    let TestRequest { config, secrets, keep_secrets, stored, probe } = call.json()?;
    let mut result = match (stored, config, secrets.unwrap_or_default()) {
        (false, Some(mut config), secrets) => {
            default_registry(&mut config, &call.own_origin);
            tests.test(&call.caller, &config, (secrets, keep_secrets), probe).await?
        }
        (false, None, _) => {
            TestResult::of(Vec::new(), "Nothing was tested. Give `config` and `secrets`, or `stored: true`.".to_owned())
        }
        (true, None, secrets) if secrets.keys().next().is_none() => tests.test_stored(&call.caller, probe).await?,
        (true, ..) => return Err(Invalid::at("stored", "cannot be combined with `config` or `secrets`").into()),
    };
    result.notices.extend(unknown_keys(&call.json()?, &["config", "secrets", "keepSecrets", "stored", "probe"]));
    Ok(Response::json(200, &result))
}
