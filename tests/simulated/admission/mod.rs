//! Shared resources and the admission protocol.

mod histories;
mod leases;
mod resources;
mod tokens;
mod wire;

use serde_json::{Value, json};

use crate::machine::{ADMIN_TOKEN, Machine, Reply};

/// With the resource `gpu`, for the provider `llama` and the model `big`.
fn machine_with(settings: Value) -> Machine {
    let machine = Machine::new();
    configure(&machine, settings);
    machine
}

fn configure(machine: &Machine, settings: Value) {
    machine.put("/admission/resources/gpu", merged(json!({"backend": "llama", "model": "big"}), settings)).expect(200);
}

fn statistics(machine: &Machine) -> Value {
    machine.get("/admission/resources/gpu").expect(200).json
}

fn merged(mut base: Value, more: Value) -> Value {
    let Value::Object(more) = more else { panic!("not an object: {more}") };
    base.as_object_mut().unwrap().extend(more);
    base
}

/// A client of the protocol. The methods named after routes expect 200, and return what the envelope holds.
struct Agent<'a> {
    machine: &'a Machine,
    token: String,
    execution: &'a str,
}

impl<'a> Agent<'a> {
    fn new(machine: &'a Machine, execution: &'a str) -> Self {
        Self::with_token(machine, execution, json!({}))
    }

    fn with_token(machine: &'a Machine, execution: &'a str, more: Value) -> Self {
        let token = machine.token(merged(json!({"scopes": ["admission"], "executionId": execution}), more));
        Self { machine, token, execution }
    }

    fn admin(machine: &'a Machine, execution: &'a str) -> Self {
        Self { machine, token: ADMIN_TOKEN.to_owned(), execution }
    }

    fn post(&self, route: &str, fields: Value) -> Reply {
        let body = merged(json!({"protocolVersion": 1, "executionId": self.execution}), fields);
        self.machine.request("POST", &format!("/admission/v1/{route}")).token(&self.token).json(body).send()
    }

    fn try_request(&self, id: &str, more: Value) -> Reply {
        let fields = json!({"inferenceRequestId": id, "logicalAgentId": "agent", "provider": "llama", "model": "big"});
        self.post("request", merged(fields, more))
    }

    fn try_status(&self, id: &str) -> Reply {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        let query = query.extend_pairs([("inferenceRequestId", id), ("executionId", self.execution)]).finish();
        self.machine.request("GET", &format!("/admission/v1/status?{query}")).token(&self.token).send()
    }

    fn try_release(&self, admitted: &Value) -> Reply {
        self.post("release", json!({"admitted": admitted, "outcome": {"state": "COMPLETED"}}))
    }

    fn request(&self, id: &str) -> Value {
        self.try_request(id, json!({})).expect(200).json["outcome"].take()
    }

    /// Asks for a slot that must be free, and returns the grant.
    fn acquire(&self, id: &str) -> Value {
        let mut outcome = self.request(id);
        assert_eq!(outcome["status"], "admitted", "{outcome}");
        outcome["admitted"].take()
    }

    fn status(&self, id: &str) -> Value {
        self.try_status(id).expect(200).json["status"].take()
    }

    fn release(&self, admitted: &Value) -> Value {
        self.try_release(admitted).expect(200).json["outcome"]["status"].take()
    }

    fn renew(&self, admitted: &Value) -> Value {
        self.post("renew", json!({"admitted": admitted})).expect(200).json["outcome"].take()
    }

    fn cancel(&self, id: &str) -> Value {
        self.post("cancel", json!({"inferenceRequestId": id})).expect(200).json["outcome"]["status"].take()
    }
}

/// Asserts the protocol's error envelope, and returns its message.
#[track_caller]
fn refused(reply: Reply, status: u16, code: &str) -> String {
    let reply = reply.expect(status);
    let message = reply["message"].as_str().expect("a message").to_owned();
    assert_eq!(reply.json, json!({"kind": "error", "code": code, "message": message}));
    message
}

fn terminal(id: &str, state: &str, reason: &str) -> Value {
    json!({"status": "terminal", "inferenceRequestId": id, "state": state, "reason": reason})
}
