//! One-time links into the console.

use super::*;

fn code(machine: &Machine, token: &str) -> Value {
    machine.request("POST", "/sign-in-codes").token(token).send().expect(201)["code"].clone()
}

pub(super) fn exchange(machine: &Machine, body: Value) -> Reply {
    machine.request("POST", "/tokens/exchange").with(|request| request.authorization = None).json(body).send()
}

#[test]
fn a_code_works_once_and_gives_the_admin_only_this_workspace() {
    let machine = Machine::new();
    let link = machine.post("/sign-in-codes", json!({"runId": "a&b"})).expect(201);
    assert_eq!(
        link["url"],
        format!("https://edgepool.example.com/#code={}&workspace=test&run=a%26b", text(&link["code"]))
    );
    assert!(!machine.stored_text().contains(&text(&link["code"])));
    machine.restart();
    let session = exchange(&machine, json!({"code": link["code"]})).expect(201);
    assert_eq!(
        (&session["scopes"], session["expiresAt"].as_i64()),
        (&json!(["manage"]), Some((machine.now() + secs(43_200)).0))
    );
    machine.request("DELETE", "").token(&text(&session["token"])).send().expect(403);
    exchange(&machine, json!({"code": link["code"]})).expect_error(401, "invalid_code");

    let late = code(&machine, ADMIN_TOKEN);
    machine.pass(secs(300));
    exchange(&machine, json!({"code": late})).expect_error(401, "invalid_code");
}

#[test]
fn a_session_has_its_makers_limits_and_ends_with_it() {
    let world = World::new();
    let (id, token) = world.named_token("ci", json!({"scopes": ["dispatch"], "maxRuns": 1, "ttlSeconds": 600}));
    let first = text(&exchange(&world, json!({"code": code(&world, &token)}))["token"]);
    let second = exchange(&world, json!({"code": code(&world, &first)})).expect(201);
    assert_eq!((&second["parent"], second["expiresAt"].as_i64()), (&json!(id), Some((world.now() + secs(600)).0)));
    world.dispatch_as(&token, "a", json!({})).expect(202);
    assert_eq!(world.dispatch_as(&text(&second["token"]), "b", json!({}))["waiting"]["on"], "share");

    let (unused, held) = (code(&world, &token), world.request("GET", "/jobs/b?wait=55").token(&first).start());
    world.delete(&format!("/tokens/{id}")).expect(204);
    held.finish().expect(401);
    exchange(&world, json!({"code": unused})).expect_error(401, "invalid_code");
    assert_eq!(world.get("/tokens")["tokens"], json!([]));
}

#[test]
fn revoking_a_session_ends_those_that_came_from_it_and_no_other() {
    let machine = Machine::new();
    for root in [ADMIN_TOKEN.to_owned(), machine.token(json!({"scopes": ["read"]}))] {
        let session_of = |token: &str| exchange(&machine, json!({"code": code(&machine, token)})).expect(201);
        let (revoked, sibling) = (session_of(&root), session_of(&root));
        let child = session_of(&text(&revoked["token"]));
        let grandchild = session_of(&text(&child["token"]));
        let held = machine.request("GET", "/events?type=job.ended&wait=55").token(&text(&grandchild["token"])).start();
        machine.delete(&format!("/tokens/{}", text(&revoked["id"]))).expect(204);
        held.finish().expect(401);
        let status = |token: &str| machine.request("GET", "").token(token).send().status;
        assert_eq!([revoked, child, grandchild, sibling].map(|it| status(&text(&it["token"]))), [401, 401, 401, 200]);
        assert_eq!(status(&root), 200);
    }
}

#[test]
fn an_exchange_leaves_nothing_in_a_workspace_that_does_not_exist() {
    let machine = Machine::blank(1);
    exchange(&machine, json!({"code": "guess"})).expect_error(401, "invalid_code");
    exchange(&machine, json!({})).expect(400);
    exchange(&machine, json!({"jwt": "x".repeat(40_000)})).expect(413);
    assert_eq!((machine.tables(), machine.alarm()), (vec![], None));
}
