//! What a caller does in a pod is in the event log.

use super::*;

#[test]
fn files_terminals_tunnels_and_signals_are_recorded_with_their_caller_and_no_secret() {
    let gateway = Gateway::new();
    let token = gateway.token(json!({"scopes": ["dispatch"]}));
    let before = gateway.get("/events")["nextCursor"].as_str().unwrap().to_owned();
    for line in [
        "PUT /runs/a/files?path=big&upload=1&offset=0",
        "PUT /runs/a/files?path=big&upload=1&offset=9&last=true",
        "GET /runs/a/files/list",
        "GET /runs/a/archive",
        "POST /runs/a/files/move?path=big&to=moved",
        "DELETE /runs/a/files?path=moved",
        "POST /jobs/a/signal",
        "GET /runs/a/ports/80/secret",
    ] {
        gateway.send_as(&token, line, &[]);
    }
    for line in ["GET /runs/a/terminal?command=secret", "GET /runs/a/tunnel?port=5432"] {
        gateway.send_as(&token, line, &[WEBSOCKET]).expect(101);
    }
    gateway.request("POST", "/runs/a/tickets").token(&token).json(json!({"port": 80})).send().expect(201);

    let events = gateway.events(&format!("after={before}"));
    assert!(events.iter().all(|event| event["actorName"] == "test" && event["runId"] == "a"), "{events:?}");
    let expected = json!([
        ["file.uploaded", {"path": "big"}],
        ["file.downloaded", {"path": "."}],
        ["file.moved", {"path": "big", "to": "moved"}],
        ["file.deleted", {"path": "moved"}],
        ["job.signalled", {}],
        ["terminal.opened", {}],
        ["tunnel.opened", {"port": 5432}],
        ["ticket.created", {"terminal": false, "port": 80}],
    ]);
    assert_eq!(events.iter().map(|event| json!([event["type"], event["data"]])).collect::<Value>(), expected);
}
