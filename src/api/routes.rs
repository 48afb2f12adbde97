//! Every route of a workspace: who may call it, the service that it uses, and its handler.
//!
//! Those whose bytes the gateway carries are in `data/routes.rs`, the one that needs no token is in `sign_in.rs`, and
//! E2B's are in `e2b/`.

use futures_util::future::LocalBoxFuture;
use http::Method;

use super::admission::resources;
use super::call::{Call, Reply};
use super::{
    apply, connection, connection_form, connection_test, events, jobs, logs, output, pool, runs, setup, sign_in,
    tickets, tokens, trusts, webhooks, workspaces,
};
use crate::service::{Permission, Workspace};

pub struct Route {
    pub method: Method,
    /// Below `/workspaces/{workspaceId}`.
    pub path: &'static str,
    /// Checked before the body is read, and shown in the OpenAPI document. The service checks it again.
    pub permission: Permission,
    pub handler: for<'a> fn(&'a Workspace, Call) -> LocalBoxFuture<'a, Reply>,
}

/// A handler takes the named field of [`Workspace`], and `&Call`. One that is marked `async` takes `Call`.
macro_rules! route {
    ($method:ident $path:literal, $permission:ident, $service:ident, async $handler:path) => {
        route!(@ $method, $path, $permission, |workspace, call| Box::pin($handler(&workspace.$service, call)))
    };
    ($method:ident $path:literal, $permission:ident, $service:ident, $handler:path) => {
        route!(@ $method, $path, $permission, |workspace, call| Box::pin(async move { $handler(&workspace.$service, &call) }))
    };
    (@ $method:ident, $path:literal, $permission:ident, $handler:expr) => {
        Route { method: http::Method::$method, path: $path, permission: Permission::$permission, handler: $handler }
    };
}

pub(super) use route;

pub static ROUTES: &[Route] = &[
    route!(PUT "", Admin, workspaces, workspaces::create),
    route!(GET "", AnyToken, workspaces, workspaces::read),
    route!(DELETE "", Admin, workspaces, async workspaces::delete),
    route!(GET "/deletion", Admin, workspaces, workspaces::read_deletion),
    route!(POST "/tokens", Manage, tokens, tokens::create),
    route!(GET "/tokens", Manage, tokens, tokens::list),
    route!(DELETE "/tokens/{tokenId}", Manage, tokens, tokens::revoke),
    route!(GET "/whoami", AnyToken, tokens, tokens::who_am_i),
    route!(POST "/sign-in-codes", AnyToken, sign_in_codes, sign_in::create_code),
    route!(POST "/trusts", Manage, trusts, trusts::create),
    route!(GET "/trusts", Manage, trusts, trusts::list),
    route!(DELETE "/trusts/{trustId}", Manage, trusts, trusts::delete),
    // The connection.
    route!(GET "/runner-pool/connection", Read, connections, connection::read),
    route!(POST "/runner-pool/connection", Manage, connection_changes, async connection::register),
    route!(PATCH "/runner-pool/connection", Manage, connection_changes, async connection::patch),
    route!(DELETE "/runner-pool/connection", Manage, connections, async connection::remove),
    route!(PUT "/runner-pool/connection/secrets", Manage, connection_changes, async connection::replace_secrets),
    route!(POST "/runner-pool/connection/test", Manage, connection_tests, async connection_test::run),
    route!(GET "/runner-pool/provider", Read, connections, connection_form::describe),
    route!(POST "/runner-pool/import", Manage, connections, connection::import),
    route!(GET "/runner-pool/drain", Read, drains, pool::read_drain),
    route!(POST "/runner-pool/drain", Manage, drains, pool::start_drain),
    route!(DELETE "/runner-pool/drain", Manage, drains, pool::end_drain),
    // Jobs and runs.
    route!(GET "/jobs", ReadRuns, jobs, jobs::list),
    route!(POST "/jobs", Dispatch, jobs, async jobs::dispatch),
    route!(GET "/jobs/{jobId}", ReadRuns, jobs, async jobs::poll),
    route!(DELETE "/jobs/{jobId}", Dispatch, jobs, async jobs::stop),
    route!(GET "/jobs/{jobId}/output", ReadRuns, outputs, async output::read),
    route!(GET "/runs", ReadRuns, runs, runs::list),
    route!(PUT "/runs/{runId}", Dispatch, runs, async runs::open),
    route!(GET "/runs/{runId}", ReadRuns, runs, async runs::read),
    route!(POST "/runs/{runId}/keepalive", Dispatch, runs, runs::keep_alive),
    route!(POST "/runs/{runId}/pause", Dispatch, runs, async runs::pause),
    route!(POST "/runs/{runId}/resume", Dispatch, runs, async runs::resume),
    route!(GET "/runs/{runId}/logs", ReadRuns, logs, async logs::read),
    route!(POST "/runs/{runId}/tickets", Dispatch, tickets, tickets::create),
    route!(DELETE "/runs/{runId}", Dispatch, runs, runs::release),
    // Monitoring.
    route!(GET "/stats", Read, stats, pool::stats),
    route!(GET "/metrics", Read, metrics, pool::metrics),
    route!(GET "/events", ReadEvents, events, async events::list),
    route!(POST "/webhooks", Manage, webhooks, webhooks::create),
    route!(GET "/webhooks", Manage, webhooks, webhooks::list),
    route!(DELETE "/webhooks/{webhookId}", Manage, webhooks, webhooks::delete),
    // Admission. The protocol under `/admission/v1` has its own routing and errors.
    route!(GET "/admission/resources", Read, admission, resources::list),
    route!(PUT "/admission/resources/{resourceId}", Manage, admission, resources::put),
    route!(GET "/admission/resources/{resourceId}", Read, admission, resources::read),
    route!(DELETE "/admission/resources/{resourceId}", Manage, admission, resources::delete),
    route!(GET "/admission/resources/{resourceId}/requests", Read, admission, resources::requests),
    // Apply and set-up.
    route!(POST "/apply", Manage, applies, async apply::apply),
    route!(DELETE "/apply/{applyId}", Manage, applies, apply::cancel),
    route!(POST "/runner-pool/setup", Manage, setup, async setup::set_up),
];
