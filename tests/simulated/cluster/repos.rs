//! The harness's route for the repository cache.
//!
//! The ref says what happens: `slow` takes 30 s, `stale` gives a notice, and a failure's reason gives that failure.

use domain::time::Timestamp;
use serde_json::{Value, json};

use crate::machine::secs;

#[derive(Default)]
pub struct Repos {
    /// The last one that was asked for.
    pub checkout: Value,
    since: Timestamp,
}

impl Repos {
    pub(super) fn status(&mut self, request: &Value, now: Timestamp) -> Value {
        if self.checkout != request["checkout"] {
            (self.checkout, self.since) = (request["checkout"].clone(), now);
        }
        let commit = self.checkout.is_object().then_some("abc");
        match self.checkout["ref"].as_str().unwrap_or_default() {
            "slow" if now < self.since + secs(30) => json!({"state": "waiting", "message": "cloning"}),
            reason @ ("clone" | "unknown-ref" | "checkout") => {
                json!({"state": "failed", "reason": reason, "message": "no"})
            }
            name => {
                json!({"state": "ready", "commit": commit, "notices": Vec::from_iter((name == "stale").then_some(name))})
            }
        }
    }
}
