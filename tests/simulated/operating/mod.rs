//! What a team needs to run a pool together: events, search, webhooks, metrics, shares, drain and safe changes.

mod changes;
mod drain;
mod events;
mod metrics;
pub mod receiver;
mod search;
mod shares;
mod sign_in_codes;
mod trusts;
mod webhooks;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::machine::{ADMIN_TOKEN, Machine, Reply, SECRETS_KEY, millis, secs};
use crate::stories::{World, assert_mentions, outcome};

impl Machine {
    /// Returns its id and its secret.
    fn named_token(&self, name: &str, mut body: Value) -> (String, String) {
        body["name"] = name.into();
        let created = self.post("/tokens", body).expect(201);
        (text(&created["id"]), text(&created["token"]))
    }

    /// Unless `fields` says otherwise, the job has a run of its own, and runs for ever.
    fn dispatch_as(&self, token: &str, id: &str, mut fields: Value) -> Reply {
        fields["jobId"] = id.into();
        fields.as_object_mut().unwrap().entry("spec").or_insert(json!({}));
        self.request("POST", "/jobs").token(token).json(fields).send()
    }

    #[track_caller]
    pub fn events(&self, query: &str) -> Vec<Value> {
        self.get(&format!("/events?{query}")).expect(200)["events"].as_array().unwrap().clone()
    }

    /// Puts a new key first in `SECRETS_KEY`, waits until nothing needs the old one, and drops that.
    fn rotate_secrets_key(&self) {
        let key = BASE64_STANDARD.encode([7; 32]);
        self.set_variable("SECRETS_KEY", &format!("{key},{SECRETS_KEY}"));
        self.get("/stats").expect(200);
        self.pass(secs(1));
        assert_eq!(self.get("/stats")["secretsKey"]["sealedWithOtherKeys"], 0);
        self.set_variable("SECRETS_KEY", &key);
    }
}

/// A job that ends by itself, and releases its run.
fn brief(seconds: u64) -> Value {
    json!({"spec": {"seconds": seconds}, "options": {"releaseWhenDone": true}})
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).to_owned()
}

#[track_caller]
fn each(list: &[Value], pointer: &str) -> Vec<String> {
    list.iter().map(|item| text(item.pointer(pointer).unwrap_or(&Value::Null))).collect()
}
