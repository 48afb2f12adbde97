//! The Directory object: its list of workspaces, and the formats of its database.
//!
//! `tests/fixtures/storage/` has a dump of each released format, which is never edited, beside the list that its own
//! code gave. After adding a migration: `cargo test --test simulated -- --ignored dump_the_directory`.

use std::fs;
use std::path::PathBuf;

use edgepool::api::{self, Body, Request};
use edgepool::store::directory::MIGRATIONS;
use serde_json::{Value, json};

use crate::machine::{ADMIN_TOKEN, Machine, Reply};
use crate::upgrade::{dump, holds_all_of, load};

/// The machine stands in for the Directory object here, so it must not get a workspace's requests too.
fn send_as(machine: &Machine, token: &str, method: &str, target: &str) -> Reply {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let request = Request {
        method: method.parse().unwrap(),
        path: format!("/workspaces{path}"),
        query: query.to_owned(),
        authorization: Some(format!("Bearer {token}")),
        origin: None,
        own_origin: "https://edgepool.example.com".to_owned(),
        request_id: None,
        headers: Vec::new(),
        body: None,
    };
    let object = machine.workspace();
    let response = api::directory::serve(&object.host, &object.settings, &request);
    let text = if let Body::Text(text) = response.body { text } else { String::new() };
    Reply { status: response.status, json: serde_json::from_str(&text).unwrap_or_default(), text, ..Reply::default() }
}

fn send(machine: &Machine, method: &str, target: &str) -> Reply {
    send_as(machine, ADMIN_TOKEN, method, target)
}

/// Lists `Team_1.eu-west`, `ci` and `staging`.
fn filled() -> Machine {
    let machine = Machine::blank(0);
    for (id, created_at) in ["staging", "deleted", "ci", "Team_1.eu-west"].into_iter().zip(1_767_323_045_000_i64..) {
        send(&machine, "PUT", &format!("/{id}?createdAt={created_at}")).expect(204);
    }
    send(&machine, "DELETE", "/deleted").expect(204);
    machine
}

fn fixture(format: usize, extension: &str) -> PathBuf {
    PathBuf::from(format!("{}/tests/fixtures/storage/directory-{format}.{extension}", env!("CARGO_MANIFEST_DIR")))
}

fn restore(format: usize) -> Machine {
    let machine = Machine::blank(0);
    load(&machine, &fixture(format, "sql"));
    machine
}

#[test]
fn workspaces_are_listed_by_id_a_page_at_a_time() {
    let machine = filled();
    let page = |query: &str| {
        let page = send(&machine, "GET", query).expect(200);
        let ids: Value = page["workspaces"].as_array().unwrap().iter().map(|entry| entry["id"].clone()).collect();
        json!([ids, page["nextCursor"]])
    };
    assert_eq!(page("?limit=2"), json!([["Team_1.eu-west", "ci"], "ci"]));
    assert_eq!(page("?limit=1&cursor=ci"), json!([["staging"], null]));
    send(&machine, "GET", "?limit=201").expect_error(400, "invalid_input");
}

#[test]
fn a_request_without_the_admin_s_token_stores_nothing() {
    let machine = Machine::blank(0);
    for (method, target) in [("GET", ""), ("PUT", "/a"), ("DELETE", "/a")] {
        send_as(&machine, "wrong", method, target).expect_error(401, "invalid_token");
    }
    assert!(machine.tables().is_empty());
}

#[test]
#[ignore = "writes a fixture"]
fn dump_the_directory() {
    let (machine, format) = (filled(), MIGRATIONS.len());
    assert!(!fixture(format, "sql").exists(), "format {format} has its dump, which must stay as it is");
    fs::write(fixture(format, "sql"), dump(&machine)).unwrap();
    fs::write(fixture(format, "json"), format!("{:#}\n", send(&machine, "GET", "").expect(200).json)).unwrap();
}

#[test]
fn every_released_format_opens_whole_and_takes_changes() {
    for format in 1..=MIGRATIONS.len() {
        let machine = restore(format);
        let then: Value = serde_json::from_slice(&fs::read(fixture(format, "json")).unwrap()).unwrap();
        let now = send(&machine, "GET", "").expect(200).json;
        assert!(holds_all_of(&now, &then), "format {format}:\n{then}\n{now}");

        send(&machine, "DELETE", "/staging").expect(204);
        send(&machine, "PUT", "/new?createdAt=7").expect(204);
        let after = send(&machine, "GET", "?cursor=ci").expect(200).json;
        assert!(holds_all_of(&after, &json!({"workspaces": [{"id": "new", "createdAt": 7}]})), "{after}");
    }
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let (machine, newer) = (restore(MIGRATIONS.len()), MIGRATIONS.len() + 1);
    machine.sql(&format!("INSERT INTO migrations VALUES ({newer})"));
    let before = dump(&machine);
    for (method, target) in [("GET", ""), ("PUT", "/new?createdAt=7"), ("DELETE", "/ci")] {
        let refusal = send(&machine, method, target).expect_error(503, "storage_newer");
        assert!(refusal.text.contains(&format!("format {newer}")), "{}", refusal.text);
    }
    assert_eq!(dump(&machine), before);
}
