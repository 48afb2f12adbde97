//! E2B's API, for its SDKs: the control plane, and the calls into a sandbox, which the gateway carries to the harness.
//!
//! The object answers with its usual errors. The gateway gives them E2B's forms, with [`error::translate`].

mod calls;
mod control;
pub mod error;
mod list;
mod views;

pub(super) use self::calls::authorise;
pub use self::calls::{CALLS, METRICS};
use super::routes::{Route, route};
use super::split_workspace_path;
use crate::service::Permission;

/// Below a workspace's path.
pub const PREFIX: &str = "/e2b";

pub(super) static ROUTES: &[Route] = &[
    route!(POST "/e2b/sandboxes", Dispatch, sandboxes, async control::create),
    route!(GET "/e2b/sandboxes", ReadRuns, sandboxes, list::list),
    route!(GET "/e2b/sandboxes/{sandboxId}", ReadRuns, sandboxes, control::read),
    route!(DELETE "/e2b/sandboxes/{sandboxId}", Dispatch, sandboxes, control::kill),
    route!(POST "/e2b/sandboxes/{sandboxId}/connect", Dispatch, sandboxes, async control::connect),
    route!(POST "/e2b/sandboxes/{sandboxId}/timeout", Dispatch, sandboxes, control::set_timeout),
    route!(POST "/e2b/sandboxes/{sandboxId}/pause", Dispatch, sandboxes, async control::pause),
];

/// What follows [`PREFIX`], without E2B's `/v2`: newer SDKs use that for the same routes.
pub fn path_of(path: &str) -> Option<&str> {
    let below = split_workspace_path(path).ok()?.1.strip_prefix(PREFIX).filter(|below| below.starts_with('/'))?;
    Some(below.strip_prefix("/v2").filter(|rest| rest.starts_with('/')).unwrap_or(below))
}
