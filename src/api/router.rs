//! The workspace's router: it authenticates a request, finds its route, reads its body and calls the handler.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use domain::ids::WorkspaceId;
use domain::input::MAX_BODY_BYTES;
use http::Method;
use serde_json::json;

use super::admission::protocol;
use super::call::{Call, Parameters, Query, Reply, parse_segment};
use super::data::{
    self,
    messages::{GRANT_PATH, RENEWAL_PATH},
};
use super::error::ApiError;
use super::message::Envelope;
use super::routes::{ROUTES, Route};
use super::{Body, Request, Response, e2b, sign_in};
use crate::service::precondition::Precondition;
use crate::service::{Permission, Workspace};

/// The routes by path. A path that conflicts with another is left out, which the test below would show.
static PATHS: LazyLock<matchit::Router<Vec<&Route>>> = LazyLock::new(|| {
    let mut by_path = BTreeMap::<_, Vec<_>>::new();
    for route in ROUTES.iter().chain(e2b::ROUTES) {
        by_path.entry(route.path).or_default().push(route);
    }
    let mut router = matchit::Router::new();
    for (path, routes) in by_path {
        router.insert(format!("/workspaces/{{workspaceId}}{path}"), routes).ok();
    }
    router
});

/// Answers any request under `/workspaces/{workspaceId}`, and the gateway's own.
pub async fn serve(workspace: &Workspace, request: Request) -> Response {
    let envelope = Envelope::new(&request, &workspace.settings, || workspace.host.random());
    if [GRANT_PATH, RENEWAL_PATH].contains(&request.path.as_str()) {
        let reply = Box::pin(data::serve(workspace, request, &envelope.request_id)).await;
        return envelope.wrap_reply(reply);
    }
    let (method, path) = (request.method.clone(), request.path.clone());
    let (response, cause) = if let Some(below) = protocol::path_of(&path) {
        protocol::serve(workspace, below, request).await
    } else {
        let reply = route(workspace, request, &envelope.request_id).await;
        let cause = reply.as_ref().err().map(ToString::to_string);
        (reply.unwrap_or_else(|error| error.into_response(&envelope.request_id)), cause)
    };
    // Successful reads are most of the traffic, and change nothing. A dispatch has a line of its own.
    let is_dispatch = method == Method::POST && path.ends_with("/jobs");
    if !(method == Method::GET || is_dispatch) || cause.is_some() {
        let (method, status, id) = (method.as_str(), response.status, &envelope.request_id);
        workspace.log.write(
            "request",
            json!({"requestId": id, "method": method, "path": path, "status": status, "error": cause}),
        );
    }
    envelope.wrap(response)
}

/// Splits `/workspaces/{workspaceId}/rest` into the id and `/rest`.
pub fn split_workspace_path(path: &str) -> Result<(WorkspaceId, &str), ApiError> {
    let below = path.strip_prefix("/workspaces/").ok_or(ApiError::UnknownRoute)?;
    let (id, rest) = below.split_at(below.find('/').unwrap_or(below.len()));
    Ok((parse_segment("workspaceId", id)?, rest.strip_suffix('/').unwrap_or(rest)))
}

async fn route(workspace: &Workspace, mut request: Request, request_id: &str) -> Reply {
    let body = request.body.take();
    let (id, below) = split_workspace_path(&request.path)?;
    if (&request.method, below) == (&Method::POST, sign_in::EXCHANGE_PATH) {
        return Box::pin(sign_in::exchange(workspace, &request, body)).await;
    }
    let caller = workspace.tokens.authenticate(request.bearer_token())?;
    let (route, parameters) = find(&request.method, &format!("/workspaces/{id}{below}"))?;
    caller.require(route.permission)?;
    let handle = async {
        let body = workspace.uploads.read(body, MAX_BODY_BYTES).await?;
        // Only the admin's routes work without a workspace. This follows the upload, during which it may be deleted.
        if route.permission != Permission::Admin {
            workspace.workspaces.get(&caller)?;
            workspace.wake();
        }
        let (request_id, query) = (request_id.to_owned(), Query::parse(&request.query));
        let (caller, own_origin) = (caller.clone(), request.own_origin.clone());
        let header = |name| host::header(&request.headers, name).map(str::to_owned);
        let precondition = Precondition { if_match: header("if-match"), if_none_match: header("if-none-match") };
        (route.handler)(workspace, Call { caller, request_id, own_origin, parameters, query, precondition, body }).await
    };
    if route.permission == Permission::Admin {
        // Deleting the workspace ends every other request, and must not end itself.
        return handle.await;
    }
    let mut response = workspace.tokens.while_valid(&caller, handle).await??;
    if let Body::Stream(stream) = response.body {
        response.body = Body::Stream(workspace.tokens.clone().stream_while_valid(caller, stream));
    }
    Ok(response)
}

fn find(method: &Method, path: &str) -> Result<(&'static Route, Parameters), ApiError> {
    let matchit::Match { value: routes, params } = PATHS.at(path).map_err(|_| ApiError::UnknownRoute)?;
    let allowed = || routes.iter().map(|route| route.method.as_str()).collect::<Vec<_>>().join(", ");
    let route = routes.iter().find(|route| route.method == method).ok_or_else(|| ApiError::WrongMethod(allowed()))?;
    Ok((route, params.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()))
}

#[test]
fn every_route_is_found_by_its_path() {
    for route in ROUTES.iter().chain(e2b::ROUTES) {
        let (found, _) = find(&route.method, &format!("/workspaces/a{}", route.path)).unwrap();
        assert!(std::ptr::eq(found, route), "{} {}", route.method, route.path);
    }
}
