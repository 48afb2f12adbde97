//! Setting a pool up in one step.

use serde::Serialize;

use super::Response;
use super::call::{Call, Reply};
use super::connection::ConnectionView;
use crate::config::builtin::default_registry;
use crate::service::TestResult;
use crate::service::applies::ApplyResult;
use crate::service::setup::{Setup, SetupOutcome, SetupRequest};

/// Without a token, only `yaml`.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SetupReport {
    /// For `kubectl apply -f -`.
    #[serde(skip_serializing_if = "Option::is_none")]
    yaml: Option<String>,
    /// Whether every object was applied and, unless this is a dry run, the test passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    ok: Option<bool>,
    /// One for each object, as from an apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    results: Option<Vec<ApplyResult>>,
    /// Registered once every object is applied, even if the test then fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    connection: Option<ConnectionView>,
    /// Of the new connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    test: Option<TestResult>,
}

pub async fn set_up(setup: &Setup, call: Call) -> Reply {
    let mut request: SetupRequest = call.json()?;
    default_registry(&mut request.config, &call.own_origin);
    let report = match setup.run(&call.caller, request, &call.precondition).await? {
        SetupOutcome::Yaml(yaml) => SetupReport { yaml: Some(yaml), ..SetupReport::default() },
        SetupOutcome::NotConnected(apply) => {
            SetupReport { ok: Some(apply.ok), results: Some(apply.results), ..SetupReport::default() }
        }
        SetupOutcome::Connected(apply, (connection, notices), test) => SetupReport {
            yaml: None,
            ok: Some(apply.ok && test.ok),
            results: Some(apply.results),
            connection: Some(ConnectionView::new(&connection, Some(notices))),
            test: Some(test),
        },
    };
    Ok(Response::json(200, &report))
}
