//! Writes `openapi.json` from the route tables and the wire types. Only tests compile this: the Worker serves the file.

mod admission;
mod data;
mod jobs;
mod operating;
mod operation;
mod pool;
mod schemas;
mod workspaces;

use std::collections::BTreeSet;

use domain::ids::{ApplyId, JobId, ResourceId, RunId, WorkspaceId};
use http::Method;
use serde_json::{Map, Value, json};

use self::operation::{Operation, usual_errors};
use self::schemas::Schemas;
use super::admission::protocol;
use super::data::routes as data_routes;
use super::documents::DOCUMENTS;
use super::routes::ROUTES;
use crate::service::Permission;

const WORKSPACE: &str = "/workspaces/{workspaceId}";
const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/api/openapi.json");

/// A tag, what it is about, the start of its paths, and its operations.
fn groups() -> Vec<(&'static str, &'static str, &'static str, Vec<Operation>)> {
    vec![
        ("Deployment", "Routes outside any workspace.", "", workspaces::deployment()),
        ("Workspaces", "A workspace has one pool, and its own runs and tokens.", WORKSPACE, workspaces::operations()),
        ("Sign-in", "Short-lived tokens, for callers that store none.", WORKSPACE, operating::signing_in()),
        ("Pool", "The connection to a cluster or to another scheduler.", WORKSPACE, pool::connection()),
        ("Jobs", "A job runs at most once, in the pod of its run.", WORKSPACE, jobs::jobs()),
        ("Runs", "A run is a sequence of jobs that share a pod.", WORKSPACE, jobs::runs()),
        (
            "Data",
            "Output, input, files, terminals and ports. They need the reference harness.",
            WORKSPACE,
            data::operations(),
        ),
        ("Monitoring", "What happened, and how the pool is doing.", WORKSPACE, operating::monitoring()),
        ("Apply", "Kubernetes objects, applied to the pool's cluster.", WORKSPACE, pool::apply()),
        (
            "Resources",
            "Shared resources of limited capacity, such as model servers.",
            WORKSPACE,
            admission::resources(),
        ),
        (
            "Admission",
            "Asking for a slot of a shared resource. These routes have their own error format.",
            WORKSPACE,
            admission::protocol(),
        ),
    ]
}

/// Every route that is served, with the token that it needs.
fn routes() -> Vec<(Method, String, Option<&'static str>)> {
    let ordinary = ROUTES.iter().map(|route| (route.method.clone(), route.path, Some(needs(route.permission))));
    let admission = protocol::ROUTES.iter().map(|(method, path, operation)| {
        (method.clone(), *path, (*operation != protocol::Operation::Health).then_some("the scope `admission`"))
    });
    // A route that takes any method is described once, as GET.
    let data = data_routes::ROUTES
        .iter()
        .map(|it| (it.method.clone().unwrap_or_default(), it.path, Some(needs(it.permission()))));
    let inside = ordinary
        .chain(admission)
        .chain(data)
        .chain([(Method::GET, data_routes::TICKET_PATH, None), (Method::POST, super::sign_in::EXCHANGE_PATH, None)]);
    let mut inside: Vec<_> =
        inside.map(|(method, path, needs)| (method, format!("{WORKSPACE}{path}"), needs)).collect();
    // Both the gateway and the object serve a job's output.
    inside.sort_by_key(|(method, path, _)| (path.clone(), method.to_string()));
    inside.dedup();
    let public = DOCUMENTS.iter().map(|(path, _)| (Method::GET, (*path).to_owned(), None));
    inside
        .into_iter()
        .chain(public)
        .chain([(Method::GET, "/workspaces".to_owned(), Some(needs(Permission::Admin)))])
        .collect()
}

fn needs(permission: Permission) -> &'static str {
    match permission {
        Permission::Admin => "the admin token",
        Permission::AnyToken => "any token of the workspace",
        Permission::Read | Permission::ReadEvents => "the scope `read`",
        Permission::ReadRuns => "the scope `read` or `dispatch`",
        Permission::Dispatch => "the scope `dispatch`",
        Permission::Manage => "the scope `manage`",
    }
}

fn path_parameters(schemas: &mut Schemas) -> Map<String, Value> {
    let types = &mut schemas.requests;
    let parameters = [
        ("workspaceId", types.subschema_for::<WorkspaceId>()),
        ("tokenId", schemars::json_schema!({ "type": "string", "minLength": 1 })),
        ("trustId", schemars::json_schema!({ "type": "string", "minLength": 1 })),
        ("webhookId", schemars::json_schema!({ "type": "string", "minLength": 1 })),
        ("jobId", types.subschema_for::<JobId>()),
        ("runId", types.subschema_for::<RunId>()),
        ("port", schemars::json_schema!({ "type": "integer", "minimum": 1, "maximum": 65535 })),
        ("ticket", schemars::json_schema!({ "type": "string", "minLength": 1 })),
        ("applyId", types.subschema_for::<ApplyId>()),
        ("resourceId", types.subschema_for::<ResourceId>()),
    ];
    let described = |name, schema| json!({ "in": "path", "name": name, "required": true, "schema": schema });
    parameters.into_iter().map(|(name, schema)| (name.to_owned(), described(name, schema))).collect()
}

fn document() -> Value {
    let (mut schemas, routes) = (Schemas::new(), routes());
    let (mut paths, mut tags) = (json!({}), Vec::new());
    for (tag, description, prefix, operations) in groups() {
        tags.push(json!({ "name": tag, "description": description }));
        for operation in operations {
            let (method, path) = (operation.method.clone(), format!("{prefix}{}", operation.path));
            let route = routes.iter().find(|route| route.0 == method && route.1 == path);
            let (.., needs) = route.unwrap_or_else(|| panic!("{method} {path} is described, but not served"));
            paths[&path][method.as_str().to_lowercase()] = operation.render(tag, &path, *needs, &mut schemas);
        }
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "edgepool",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Runs jobs on your own Kubernetes cluster, one pod per run. \
                Times are milliseconds since the Unix epoch. Every answer carries `X-Request-Id`.",
        },
        "servers": [{ "url": "/" }],
        "security": [{ "token": [] }],
        "tags": tags,
        "paths": paths,
        "components": {
            "securitySchemes": {
                "token": { "type": "http", "scheme": "bearer", "description": "`ADMIN_TOKEN`, or a workspace's token." },
            },
            "parameters": path_parameters(&mut schemas),
            "responses": usual_errors(&mut schemas),
            "schemas": schemas.into_components(),
        },
    })
}

#[test]
fn the_committed_document_is_current() {
    let text = format!("{:#}\n", document());
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(FILE, &text).unwrap();
    }
    assert!(std::fs::read_to_string(FILE).unwrap() == text, "src/api/openapi.json is out of date: run scripts/openapi");
}

#[test]
fn every_route_is_described_once() {
    let document = document();
    let mut ids = BTreeSet::new();
    for (method, path, _) in routes() {
        let id = document["paths"][&path][method.as_str().to_lowercase()]["operationId"].as_str();
        let id = id.unwrap_or_else(|| panic!("{method} {path} is served: describe it in src/api/openapi/"));
        assert!(ids.insert(id), "two operations are called {id}");
    }
}

/// schemars would number the second of two types that share a name, and the client would inherit that.
#[test]
fn no_two_types_share_a_name() {
    for name in document()["components"]["schemas"].as_object().unwrap().keys() {
        assert!(!name.ends_with(|last: char| last.is_ascii_digit()), "give {name} a `schemars(rename)`");
    }
}
