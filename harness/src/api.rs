//! The four routes of the harness protocol.

use std::io;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use crate::http::{Request, Response, Status};
use crate::jobs::Jobs;
use crate::spec::Spec;

const KIND: &str = "exec";
/// The protocol's optional features, all of which are for coding agents.
const CAPABILITIES: [&str; 0] = [];

pub struct Api {
    jobs: Arc<Jobs>,
    secret: Option<String>,
}

impl Api {
    pub fn new(jobs: Arc<Jobs>, secret: Option<String>) -> Self {
        Self { jobs, secret }
    }

    /// A job's process is spawned after its answer, which need not wait for that, and even if the caller has gone.
    pub fn serve(&self, request: &Request, send: impl FnOnce(Response) -> io::Result<()>) -> io::Result<()> {
        let outcome = send(self.answer(request));
        if request.method == "POST" {
            self.jobs.launch_accepted();
        }
        outcome
    }

    fn answer(&self, request: &Request) -> Response {
        let job_id = request.path.strip_prefix("/jobs/").map(|id| percent_decode_str(id).decode_utf8_lossy());
        match (request.method.as_str(), request.path.as_str(), job_id) {
            ("GET" | "HEAD", "/health", _) => Response(
                Status::Ok,
                json!({
                    "status": "ok",
                    "version": env!("CARGO_PKG_VERSION"),
                    "capabilities": CAPABILITIES,
                    // Lets a connection test see whether a Cloudflare Access credential gets as far as the pod.
                    "accessHeaders": request.access_headers(),
                }),
            ),
            _ if !self.admits(request) => Response::error(Status::Unauthorized, "x-harness-secret is missing or wrong"),
            ("POST", "/jobs", _) => self.accept(&request.body).unwrap_or_else(|refusal| refusal),
            ("GET", _, Some(id)) => found(self.jobs.view(&id)),
            ("DELETE", _, Some(id)) => found(self.jobs.stop(&id).map(|state| json!({ "jobId": id, "state": state }))),
            _ => Response::error(Status::NotFound, "no such route"),
        }
    }

    fn admits(&self, request: &Request) -> bool {
        let given = request.header("x-harness-secret").unwrap_or_default();
        self.secret.as_ref().is_none_or(|secret| secret.as_bytes().ct_eq(given).into())
    }

    fn accept(&self, body: &[u8]) -> Result<Response, Response> {
        let bad = |message: &str| Response::error(Status::BadRequest, message);
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let body: Value = serde_json::from_slice(body).map_err(|error| bad(&format!("invalid JSON: {error}")))?;
        let fields = body.as_object().ok_or_else(|| bad("the body must be a JSON object"))?;

        let kind = fields.get("kind").unwrap_or(&Value::Null);
        if kind != KIND {
            let message = format!("unknown kind {kind}: this harness serves only \"kind\": \"{KIND}\"");
            return Err(Response::error(Status::NotFound, &message));
        }
        let id = fields.get("jobId").and_then(Value::as_str).filter(|id| !id.is_empty());
        let id = id.ok_or_else(|| bad("jobId: must be a non-empty string"))?;

        let state = match self.jobs.state(id) {
            Some(state) => state,
            None => self.jobs.accept(id, Spec::parse(&body).map_err(|message| bad(&message))?),
        };
        Ok(Response(Status::Accepted, json!({ "jobId": id, "state": state, "capabilities": CAPABILITIES })))
    }
}

fn found(answer: Option<Value>) -> Response {
    answer.map_or_else(|| Response::error(Status::NotFound, "job not found"), |body| Response(Status::Ok, body))
}
