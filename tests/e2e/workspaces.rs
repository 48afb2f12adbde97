//! Workspaces and tokens in real Durable Objects.

use serde_json::json;

use crate::support::Worker;

#[test]
fn a_workspace_and_its_token_survive_kill_9() {
    let mut worker = Worker::with(&[]);
    let workspace = worker.workspace();
    let token = workspace.post("/tokens", &json!({ "name": "ci", "scopes": ["read"] })).expect(201);
    let reader = workspace.with_token(token["token"].as_str().unwrap());

    worker.start();
    assert_eq!(reader.get("").expect(200)["id"], workspace.workspace_id());
    assert!(worker.admin().get("/workspaces").text.contains(workspace.workspace_id()));
    reader.get("/tokens").expect(403);
    workspace.delete(&format!("/tokens/{}", token["id"].as_str().unwrap())).expect(204);
    reader.get("").expect(401);
}
