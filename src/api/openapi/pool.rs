//! The connection, and applying objects to its cluster.

use serde_json::{Value, json};

use super::operation::{Operation, operation};
use crate::api::connection::{
    ConnectionPatch, ConnectionView, CurrentConnection, ImportRequest, Registration, SecretRotation,
};
use crate::api::connection_form::Descriptor;
use crate::api::connection_test::TestRequest;
use crate::api::setup::SetupReport;
use crate::config::kubeconfig::Import;
use crate::service::TestResult;
use crate::service::applies::{ApplyReport, ApplyRequest};
use crate::service::drains::DrainStatus;
use crate::service::setup::SetupRequest;

const BUSY: &str = "Too many applies are under way. `Retry-After` says when to try again.";
const REFUSED: &str = "A Worker cannot use this config, a secret is missing, or the requested test failed.";

const KUBECONFIG: &str = "clusters: [{name: ci, cluster: {server: 'https://k8s.example.com'}}]\n\
    contexts: [{name: ci, context: {cluster: ci, namespace: runners}}]\n";

fn config() -> Value {
    let kubernetes = json!({
        "label": "CI",
        "apiServerUrl": "https://k8s.example.com",
        "namespace": "runners",
        "image": "registry.example.com/runner:1",
    });
    json!({ "kind": "kubernetes", "kubernetes": kubernetes })
}

impl Operation {
    fn conditional(self) -> Self {
        let header =
            |name, about| json!({ "in": "header", "name": name, "schema": { "type": "string" }, "description": about });
        self.parameter(header("If-Match", "The `etag` that the connection must still have."))
            .parameter(header("If-None-Match", "`*` if there must be no connection yet."))
            .fails(412, "`If-Match` or `If-None-Match` does not hold, so nothing was written.")
    }

    fn can_be_tested(self) -> Self {
        self.query("test", &json!({ "type": "boolean" }), "Writes only if the new connection passes its test.")
            .conditional()
    }
}

pub fn connection() -> Vec<Operation> {
    vec![
        operation("GET /runner-pool/connection", "getConnection", "Read the connection")
            .answers::<CurrentConnection>(200, "The connection, without its secrets."),
        operation("POST /runner-pool/connection", "connect", "Register or replace the connection")
            .about("It replaces the whole config. Live runs stay on the one that they started with.")
            .can_be_tested()
            .takes::<Registration>()
            .example(json!({ "config": config(), "secrets": { "apiToken": "TOKEN" } }))
            .answers::<ConnectionView>(201, "The stored connection.")
            .fails(422, REFUSED),
        operation("PATCH /runner-pool/connection", "patchConnection", "Change a part of the connection")
            .can_be_tested()
            .takes::<ConnectionPatch>()
            .example(json!({ "config": { "kubernetes": { "maxRuns": 50 } } }))
            .answers::<ConnectionView>(200, "The stored connection.")
            .fails(409, "There is no connection.")
            .fails(422, REFUSED),
        operation("DELETE /runner-pool/connection", "disconnect", "Remove the connection")
            .conditional()
            .can_be_forced()
            .answers_nothing("It is removed and its live runs are released, or there was none."),
        operation("PUT /runner-pool/connection/secrets", "replaceSecrets", "Replace the connection's secrets")
            .about("Live runs use the new ones at once.")
            .can_be_tested()
            .takes::<SecretRotation>()
            .example(json!({ "secrets": { "apiToken": "TOKEN" } }))
            .answers::<ConnectionView>(200, "The stored connection.")
            .fails(409, "There is no connection.")
            .fails(422, "A secret that the config needs is missing, or the test that was asked for failed."),
        operation("GET /runner-pool/provider", "describeProvider", "Describe the form for a kind of pool")
            .query("kind", &json!({ "type": "string" }), "Defaults to the stored kind, then to `manifest`.")
            .answers::<Descriptor>(200, "The form's fields and stored values.")
            .fails(422, "There is no such kind."),
        operation("POST /runner-pool/connection/test", "testConnection", "Test a connection")
            .takes::<TestRequest>()
            .example(json!({ "stored": true }))
            .answers::<TestResult>(200, "The checks, whether they passed or not.")
            .fails(409, "`stored` was asked for, and there is no connection.")
            .fails(422, REFUSED),
        operation("POST /runner-pool/drain", "drain", "Stop the start of new pods")
            .about("Live runs go on, new ones queue, and warm pods are deleted at once.")
            .answers::<DrainStatus>(200, "The pods and jobs that remain."),
        operation("GET /runner-pool/drain", "getDrain", "Read a drain's progress")
            .answers::<DrainStatus>(200, "The pods and jobs that remain, even if no drain is in progress."),
        operation("DELETE /runner-pool/drain", "endDrain", "Allow new pods again")
            .answers::<DrainStatus>(200, "The drain has ended, or there was none."),
        operation("POST /runner-pool/import", "importKubeconfig", "Turn a kubeconfig into a config to review")
            .takes::<ImportRequest>()
            .example(json!({ "kubeconfig": KUBECONFIG }))
            .answers::<Import>(200, "The config, and any problems with it. Nothing was stored."),
        operation("POST /runner-pool/setup", "setUp", "Set a pool up in one step")
            .about("Applies a namespace with least-privilege access, then registers and tests a connection to it.")
            .conditional()
            .takes::<SetupRequest>()
            .example(json!({ "config": config(), "token": "TOKEN" }))
            .answers::<SetupReport>(200, "What was done or, without a token, the YAML to apply by hand.")
            .fails(422, REFUSED)
            .fails(429, BUSY),
    ]
}

pub fn apply() -> Vec<Operation> {
    vec![
        operation("POST /apply", "apply", "Apply objects, in order")
            .about("An apply stops at its first error, and is cancelled if the caller disconnects.")
            .takes::<ApplyRequest>()
            .example(
                json!({ "yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}", "timeoutMs": 5000 }),
            )
            .answers::<ApplyReport>(200, "What became of each object, whether it was applied or not.")
            .fails(409, "The workspace has no cluster, or an apply with this id is under way.")
            .fails(429, BUSY),
        operation("DELETE /apply/{applyId}", "cancelApply", "Cancel an apply").answers_nothing(
            "It is cancelled, once any object that it is replacing is done. An unknown id gets the same answer.",
        ),
    ]
}
