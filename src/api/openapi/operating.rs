//! Events, webhooks, metrics and signing in.

use serde_json::json;

use super::jobs::{number, text};
use super::operation::{Operation, operation};
use crate::api::events::EventList;
use crate::api::jobs::MAX_VERSION;
use crate::api::page::MAX_PAGE;
use crate::api::sign_in::{SignInCode, TokenExchange};
use crate::api::tokens::CreatedToken;
use crate::api::trusts::{TrustList, TrustView};
use crate::api::webhooks::{CreatedWebhook, WebhookList};
use crate::service::sign_in_codes::NewSignInCode;
use crate::service::trusts::NewTrust;
use crate::service::webhooks::NewWebhook;

const UNSAFE_URL: &str = "The URL is not allowed. `details.remedy` says what to do.";

pub fn monitoring() -> Vec<Operation> {
    vec![
        operation("GET /events", "listEvents", "List the events, oldest first")
            .about("They are kept for 7 days. A token that is limited to a run sees only that run's.")
            .query("after", &text(), "An event's id, or the `nextCursor` of the page before.")
            .query("since", &number(0, MAX_VERSION), "Only the events from this time on.")
            .query(
                "tail",
                &number(0, MAX_VERSION),
                "Skips all but the last this many. Give it for the first page only.",
            )
            .query("type", &text(), "Types such as `job.ended`, or groups such as `job.*`, with commas between them.")
            .query("runId", &text(), "Only this run's.")
            .query("limit", &number(1, MAX_PAGE.into()), "The most events in the page.")
            .waits("there is an event to show")
            .answers::<EventList>(200, "One page. It is empty when there are no more."),
        operation("POST /webhooks", "createWebhook", "Create a webhook")
            .about("Each later event is posted to it, at least once and in order, with a Standard Webhooks signature.")
            .takes::<NewWebhook>()
            .example(json!({ "url": "https://hooks.example.com/edgepool", "events": ["job.ended"] }))
            .answers::<CreatedWebhook>(201, "The webhook, with its secret, shown only this once.")
            .fails(409, "The workspace has too many webhooks.")
            .fails(422, UNSAFE_URL),
        operation("GET /webhooks", "listWebhooks", "List the webhooks")
            .answers::<WebhookList>(200, "Each with its last delivery and its last error."),
        operation("DELETE /webhooks/{webhookId}", "deleteWebhook", "Delete a webhook")
            .answers_nothing("Nothing more is sent to it. An unknown id gets the same answer."),
        operation("GET /metrics", "getMetrics", "Read the metrics").answers_text("In Prometheus's text format."),
    ]
}

pub fn signing_in() -> Vec<Operation> {
    vec![
        operation("POST /trusts", "createTrust", "Trust an OIDC issuer")
            .about("The issuer is not contacted. A trust expires no later than the token that creates it.")
            .takes::<NewTrust>()
            .example(json!({
                "issuer": "https://token.actions.githubusercontent.com",
                "audience": "https://edgepool.example.com",
                "claims": { "repository_id": "123456" },
                "scopes": ["dispatch"],
            }))
            .answers::<TrustView>(201, "The trust.")
            .fails(409, "The workspace has too many trusts.")
            .fails(422, UNSAFE_URL),
        operation("GET /trusts", "listTrusts", "List the trusts").answers::<TrustList>(200, "Oldest first."),
        operation("DELETE /trusts/{trustId}", "deleteTrust", "Delete a trust")
            .answers_nothing("Its tokens are revoked. An unknown id gets the same answer."),
        operation("POST /sign-in-codes", "createSignInCode", "Create a one-time link into the console")
            .about("Whoever opens it gets the caller's rights in this workspace, for up to 12 hours.")
            .takes::<NewSignInCode>()
            .example(json!({ "ttlSeconds": 600 }))
            .answers::<SignInCode>(201, "The link.")
            .fails(409, "The token has too many unused codes."),
        operation("POST /tokens/exchange", "exchangeToken", "Exchange a JWT or a one-time code for a token")
            .takes::<TokenExchange>()
            .example(json!({ "jwt": "HEADER.CLAIMS.SIGNATURE" }))
            .answers::<CreatedToken>(201, "A short-lived token.")
            .fails(401, "The JWT matches no trust, or the code is used or has expired. The message says which.")
            .fails(403, "Access's header came with a request from another origin.")
            .fails(409, "The trust has too many live tokens.")
            .fails(502, "The issuer's keys could not be fetched.")
            .fails(503, "The workspace is restarting or overloaded, or the deployment lacks a valid setting."),
    ]
}
