//! The object's side of a call into a sandbox. The harness reads the call, and answers in E2B's forms itself.

use std::time::Duration;

use domain::event::{EventKind, FileAction};
use domain::text::encode_component;
use http::Method;
use protocol::e2b::PATH_PREFIX;

use crate::api::call::parse_segment;
use crate::api::data::audit::file_event;
use crate::api::data::messages::{Decision, Exchange, GrantRequest};
use crate::api::data::{check_query, granted};
use crate::api::jobs::MAX_WAIT_SECONDS;
use crate::api::{ApiError, Query};
use crate::service::Workspace;
use crate::service::grants::HarnessCall;

const FILES: &str = "/files";
const HEALTH: &str = "/health";
const START: &str = "/process.Process/Start";
/// Of the control plane, so it comes with the API key. Only the harness has the figures.
pub const METRICS: &str = "/metrics";

/// The paths that come with an access token. They are listed, as no text of a caller's may enter the pod proxy's path.
pub const CALLS: [&str; 19] = [
    FILES,
    HEALTH,
    START,
    "/process.Process/Connect",
    "/process.Process/List",
    "/process.Process/SendInput",
    "/process.Process/StreamInput",
    "/process.Process/CloseStdin",
    "/process.Process/SendSignal",
    "/process.Process/Update",
    "/filesystem.Filesystem/Stat",
    "/filesystem.Filesystem/MakeDir",
    "/filesystem.Filesystem/Move",
    "/filesystem.Filesystem/ListDir",
    "/filesystem.Filesystem/Remove",
    "/filesystem.Filesystem/WatchDir",
    "/filesystem.Filesystem/CreateWatcher",
    "/filesystem.Filesystem/GetWatcherEvents",
    "/filesystem.Filesystem/RemoveWatcher",
];

/// `path` is `/sandboxes/{sandboxId}`, followed by [`METRICS`] or one of [`CALLS`].
pub async fn authorise(
    workspace: &Workspace,
    asked: &GrantRequest,
    path: &str,
    bearer: Option<&str>,
) -> Result<Decision, ApiError> {
    let below = path.strip_prefix("/sandboxes/").ok_or(ApiError::UnknownRoute)?;
    let (id, rest) = below.split_at(below.find('/').ok_or(ApiError::UnknownRoute)?);
    let path = CALLS.into_iter().chain([METRICS]).find(|known| *known == rest).ok_or(ApiError::UnknownRoute)?;
    let id = parse_segment("sandboxId", id)?;
    let caller = match path {
        METRICS => workspace.tokens.authenticate(bearer)?,
        _ => workspace.tickets.redeem_access_token(bearer.unwrap_or_default(), &id)?,
    };
    workspace.workspaces.get(&caller)?;
    workspace.wake();
    let wait = Duration::from_secs(MAX_WAIT_SECONDS);
    let grant = workspace.sandboxes.grant(&caller, &id, wait, harness_call(asked, path)?);
    Ok(granted(workspace.tokens.while_valid(&caller, Box::pin(grant)).await??, Exchange::Json))
}

fn harness_call(asked: &GrantRequest, path: &str) -> Result<HarnessCall, ApiError> {
    check_query(&asked.query)?;
    let query = Query::parse(&asked.query);
    let (method, event) = match (asked.method.as_str(), path) {
        ("GET", FILES) => (Method::GET, Some(file_event(FileAction::Download, &query))),
        ("POST", FILES) => (Method::POST, Some(file_event(FileAction::Upload, &query))),
        ("GET", HEALTH | METRICS) => (Method::GET, None),
        ("POST", _) => (Method::POST, (path == START).then_some(EventKind::ProcessStarted)),
        _ => return Err(ApiError::UnknownRoute),
    };
    let passed_on = |name| Some(format!("{name}={}", encode_component(query.text(name)?)));
    let parameters = ["path", "username", "start", "end", "size"].into_iter().filter_map(passed_on).collect();
    let call = HarnessCall::new(method, &format!("{PATH_PREFIX}{path}"));
    let resumes = ![HEALTH, METRICS].contains(&path);
    Ok(HarnessCall { parameters, event, resumes, needs_variables: path == START, ..call })
}
