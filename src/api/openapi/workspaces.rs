//! The deployment, its workspaces and their tokens.

use serde_json::{Map, Value, json};

use super::operation::{Operation, operation};
use crate::api::directory::WorkspaceList;
use crate::api::documents::Health;
use crate::api::tokens::{CreatedToken, Identity, TokenList};
use crate::config::location::LOCATION_HINTS;
use crate::service::tokens::NewToken;
use crate::service::workspaces::{Deletion, WorkspaceDetails, WorkspaceSummary};

pub fn deployment() -> Vec<Operation> {
    vec![
        operation("GET /healthz", "getHealth", "Check that the Worker is up")
            .answers::<Health>(200, "The Worker is up."),
        operation("GET /openapi.json", "getOpenApi", "Read this document")
            .answers::<Map<String, Value>>(200, "OpenAPI 3.1."),
        operation("GET /workspaces", "listWorkspaces", "List the workspaces")
            .paged()
            .answers::<WorkspaceList>(200, "One page, in the order of their ids."),
    ]
}

pub fn operations() -> Vec<Operation> {
    vec![
        operation("PUT", "createWorkspace", "Create a workspace")
            .query(
                "locationHint",
                &json!({ "type": "string", "enum": LOCATION_HINTS }),
                "The Cloudflare region nearest to the cluster. It is ignored if any earlier request has used this id.",
            )
            .answers::<WorkspaceSummary>(201, "The workspace was created.")
            .answers::<WorkspaceSummary>(200, "The workspace already existed."),
        operation("GET", "getWorkspace", "Read a workspace")
            .answers::<WorkspaceDetails>(200, "The workspace, with the names of its pool's images and sizes."),
        operation("DELETE", "deleteWorkspace", "Delete a workspace")
            .can_be_forced()
            .answers_nothing("Its pods will be deleted, and then its data."),
        operation("GET /deletion", "getDeletion", "Read the progress of a workspace's deletion")
            .answers::<Deletion>(200, "The workspace was deleted, and still has pods or claims.")
            .fails(404, "The workspace is not being deleted, or its deletion is complete."),
        operation("GET /whoami", "whoami", "Read who the caller is")
            .answers::<Identity>(200, "Its name and its rights."),
        operation("POST /tokens", "createToken", "Create a token")
            .takes::<NewToken>()
            .example(json!({ "name": "ci", "scopes": ["dispatch"], "ttlSeconds": 86400 }))
            .answers::<CreatedToken>(201, "The token, shown only this once.")
            .fails(409, "The workspace has too many tokens."),
        operation("GET /tokens", "listTokens", "List the live tokens").answers::<TokenList>(200, "Their records."),
        operation("DELETE /tokens/{tokenId}", "revokeToken", "Revoke a token")
            .answers_nothing("It is refused from now on. An unknown id gets the same answer."),
    ]
}
