//! Each event's `type` and `data`. These names are a stored format, and callers read them too.

use domain::event::{ApplySummary, EventKind, FileAction};
use domain::ids::JobId;
use domain::lifecycle::JobState;
use serde_json::{Value, json};

use super::values::millis;

pub const TYPES: [&str; 36] = [
    "job.dispatched",
    "job.queued",
    "job.starting",
    "job.running",
    "job.stop_requested",
    "job.signalled",
    "job.ended",
    "run.opened",
    "run.paused",
    "run.resumed",
    "run.released",
    "pod.changed",
    "pod.abandoned",
    "claim.created",
    "claim.deleted",
    "claim.abandoned",
    "process.started",
    "file.uploaded",
    "file.downloaded",
    "file.moved",
    "file.deleted",
    "terminal.opened",
    "tunnel.opened",
    "ticket.created",
    "token.created",
    "token.revoked",
    "trust.created",
    "trust.deleted",
    "webhook.created",
    "webhook.deleted",
    "connection.updated",
    "connection.removed",
    "drain.started",
    "drain.ended",
    "apply.started",
    "apply.ended",
];

pub(super) fn job_of(kind: &EventKind) -> Option<&JobId> {
    match kind {
        EventKind::JobDispatched { job, .. }
        | EventKind::JobStateChanged { job, .. }
        | EventKind::JobStopRequested { job }
        | EventKind::JobSignalled { job }
        | EventKind::JobEnded { job, .. } => Some(job),
        _ => None,
    }
}

pub(super) fn describe(kind: &EventKind) -> (&'static str, Value) {
    let (name, data) = match kind {
        EventKind::JobDispatched { state, .. } => ("job.dispatched", json!({"state": state.as_str()})),
        EventKind::JobStateChanged { state, .. } => (state_type(*state), json!({"state": state.as_str()})),
        EventKind::JobStopRequested { .. } => ("job.stop_requested", json!({})),
        EventKind::JobSignalled { .. } => ("job.signalled", json!({})),
        EventKind::JobEnded { state, reason, duration, .. } => {
            ("job.ended", json!({"state": state.as_str(), "reason": reason, "durationMs": duration.map(millis)}))
        }
        EventKind::RunOpened => ("run.opened", json!({})),
        EventKind::RunPaused => ("run.paused", json!({})),
        EventKind::RunResumed => ("run.resumed", json!({})),
        EventKind::RunReleased => ("run.released", json!({})),
        EventKind::PodStageChanged { pod, stage, reason } => {
            ("pod.changed", json!({"pod": pod, "stage": stage.as_str(), "reason": reason}))
        }
        EventKind::PodAbandoned { pod, message, .. } => ("pod.abandoned", json!({"pod": pod, "message": message})),
        EventKind::ClaimCreated { claim } => ("claim.created", json!({"claim": claim})),
        EventKind::ClaimDeleted { claim } => ("claim.deleted", json!({"claim": claim})),
        EventKind::ClaimAbandoned { claim, message, .. } => {
            ("claim.abandoned", json!({"claim": claim, "message": message}))
        }
        EventKind::ProcessStarted => ("process.started", json!({})),
        EventKind::FileAccessed { action, path, to } => match action {
            FileAction::Upload => ("file.uploaded", json!({"path": path})),
            FileAction::Download => ("file.downloaded", json!({"path": path})),
            FileAction::Move => ("file.moved", json!({"path": path, "to": to})),
            FileAction::Delete => ("file.deleted", json!({"path": path})),
        },
        EventKind::TerminalOpened => ("terminal.opened", json!({})),
        EventKind::TunnelOpened { port } => ("tunnel.opened", json!({"port": port})),
        EventKind::TicketCreated { port } => ("ticket.created", json!({"terminal": port.is_none(), "port": port})),
        EventKind::TokenCreated { token, scopes, expires_at } => (
            "token.created",
            json!({"tokenId": token.id, "name": token.name, "scopes": scopes, "expiresAt": expires_at}),
        ),
        EventKind::TokenRevoked { token } => ("token.revoked", json!({"tokenId": token})),
        EventKind::TrustCreated { trust, issuer, scopes } => {
            ("trust.created", json!({"trustId": trust.id, "name": trust.name, "issuer": issuer, "scopes": scopes}))
        }
        EventKind::TrustDeleted { trust } => ("trust.deleted", json!({"trustId": trust})),
        EventKind::WebhookCreated { webhook, host } => ("webhook.created", json!({"webhookId": webhook, "host": host})),
        EventKind::WebhookDeleted { webhook } => ("webhook.deleted", json!({"webhookId": webhook})),
        EventKind::ConnectionUpdated { version, fields, secrets } => {
            ("connection.updated", json!({"version": version, "changed": fields, "changedSecrets": secrets}))
        }
        EventKind::ConnectionRemoved => ("connection.removed", json!({})),
        EventKind::DrainStarted => ("drain.started", json!({})),
        EventKind::DrainEnded => ("drain.ended", json!({})),
        EventKind::ApplyStarted { apply, dry_run } => ("apply.started", json!({"applyId": apply, "dryRun": dry_run})),
        EventKind::ApplyEnded(summary) => {
            let ApplySummary { apply, dry_run, objects, unchanged, preserved, changed, error } = &**summary;
            let data = json!({
                "applyId": apply, "dryRun": dry_run, "objects": objects, "unchanged": unchanged, "preserved": preserved,
                "changed": changed, "error": error,
            });
            ("apply.ended", data)
        }
    };
    debug_assert!(TYPES.contains(&name), "add {name} to TYPES");
    (name, data)
}

fn state_type(state: JobState) -> &'static str {
    match state {
        JobState::Queued => "job.queued",
        JobState::Starting => "job.starting",
        _ => "job.running",
    }
}
