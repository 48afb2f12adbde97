//! Every route of a workspace, with who may call it.

use futures_util::future::LocalBoxFuture;
use http::Method;

use super::admission::resources;
use super::call::{Call, Reply};
use super::{apply, connection, connection_form, connection_test, jobs, logs, runs, setup, tokens, workspaces};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The admin, whether or not the workspace exists.
    Admin,
    AnyToken,
    Read,
    /// `read` or `dispatch`. The handler keeps a pinned token to its run.
    ReadRuns,
    /// The handler keeps a pinned token to its run.
    Dispatch,
    Manage,
}

pub struct Route {
    pub method: Method,
    /// Below `/workspaces/{workspaceId}`.
    pub path: &'static str,
    pub access: Access,
    pub handler: fn(Call) -> LocalBoxFuture<'static, Reply>,
}

/// `now` marks a handler that takes `&Call` and never waits; `held`, an `async` one that takes `Call`.
macro_rules! route {
    ($method:ident $path:literal, $access:ident, now $handler:path) => {
        route!(@ $method, $path, $access, |call| Box::pin(std::future::ready($handler(&call))))
    };
    ($method:ident $path:literal, $access:ident, held $handler:path) => {
        route!(@ $method, $path, $access, |call| Box::pin($handler(call)))
    };
    (@ $method:ident, $path:literal, $access:ident, $handler:expr) => {
        Route { method: Method::$method, path: $path, access: Access::$access, handler: $handler }
    };
}

pub static ROUTES: &[Route] = &[
    route!(PUT "", Admin, now workspaces::create),
    route!(GET "", AnyToken, now workspaces::read),
    route!(DELETE "", Admin, now workspaces::delete),
    route!(POST "/tokens", Manage, now tokens::create),
    route!(GET "/tokens", Manage, now tokens::list),
    route!(DELETE "/tokens/{tokenId}", Manage, now tokens::revoke),
    // The connection.
    route!(GET "/runner-pool/connection", Read, now connection::read),
    route!(POST "/runner-pool/connection", Manage, now connection::register),
    route!(DELETE "/runner-pool/connection", Manage, now connection::remove),
    route!(PUT "/runner-pool/connection/secrets", Manage, now connection::replace_secrets),
    route!(POST "/runner-pool/connection/test", Manage, held connection_test::run),
    route!(GET "/runner-pool/provider", Read, now connection_form::describe),
    route!(POST "/runner-pool/import", Manage, now connection::import),
    // Jobs and runs.
    route!(POST "/jobs", Dispatch, held jobs::dispatch),
    route!(GET "/jobs/{jobId}", ReadRuns, held jobs::poll),
    route!(DELETE "/jobs/{jobId}", Dispatch, held jobs::stop),
    route!(GET "/runs", ReadRuns, now runs::list),
    route!(GET "/runs/{runId}", ReadRuns, held runs::read),
    route!(POST "/runs/{runId}/keepalive", Dispatch, now runs::keep_alive),
    route!(GET "/runs/{runId}/logs", ReadRuns, held logs::read),
    route!(DELETE "/runs/{runId}", Dispatch, now runs::release),
    route!(GET "/stats", Read, now runs::stats),
    // Admission. The protocol under `/admission/v1` has its own routing and errors.
    route!(GET "/admission/resources", Read, now resources::list),
    route!(PUT "/admission/resources/{resourceId}", Manage, now resources::put),
    route!(GET "/admission/resources/{resourceId}", Read, now resources::read),
    route!(DELETE "/admission/resources/{resourceId}", Manage, now resources::delete),
    route!(GET "/admission/resources/{resourceId}/requests", Read, now resources::requests),
    // Apply and set-up.
    route!(POST "/apply", Manage, held apply::apply),
    route!(DELETE "/apply/{applyId}", Manage, now apply::cancel),
    route!(POST "/runner-pool/setup", Manage, held setup::set_up),
];

impl Route {
    /// The parameter's name and still encoded value if `path` fits; empty ones where the route has no parameter.
    pub fn matches<'a>(&self, path: &'a str) -> Option<(&'static str, &'a str)> {
        // Nearly every route is told apart by its first letter.
        if self.path.as_bytes().get(1) != path.as_bytes().get(1) {
            return None;
        }
        let Some((before, rest)) = self.path.split_once('{') else { return (self.path == path).then_some(("", "")) };
        let (name, after) = rest.split_once('}')?;
        let value = path.strip_prefix(before)?.strip_suffix(after)?;
        (!value.is_empty() && !value.contains('/')).then_some((name, value))
    }
}
