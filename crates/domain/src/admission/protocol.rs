//! The admission protocol's messages, version 1. Unknown fields are ignored, as its clients expect.

use serde::{Deserialize, Serialize};

use super::{Dependency, EndReason, EndState, Label, Priority};
use crate::ids::{ResourceId, WorkspaceId};
use crate::input::Invalid;
use crate::time::Timestamp;

pub const VERSION: u8 = 1;

/// Asks for a slot.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct SlotRequest {
    pub logical_agent_id: Label,
    /// With `model`, picks the resource whose `backend` and `model` match exactly.
    pub provider: Label,
    pub model: Label,
    /// Makes the call safe to repeat. Defaults to `inference_<uuid>`.
    #[serde(default, deserialize_with = "Label::optional")]
    pub inference_request_id: Option<Label>,
    /// For correlation only.
    #[serde(default, deserialize_with = "Label::optional")]
    pub mission_id: Option<Label>,
    /// For correlation only.
    #[serde(default, deserialize_with = "Label::optional")]
    pub assignment_id: Option<Label>,
    pub priority: Option<Priority>,
    pub dependency: Option<Dependency>,
    /// For statistics only.
    pub estimated_input_tokens: Option<u32>,
    /// For statistics only.
    pub max_output_tokens: Option<u32>,
}

/// Gives a slot back.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ReleaseRequest {
    pub admitted: HeldGrant,
    pub outcome: WorkOutcome,
}

/// Extends a lease by the resource's `leaseMs`, counted from now.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RenewRequest {
    pub admitted: HeldGrant,
}

/// Leaves the queue.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct CancelRequest {
    pub inference_request_id: Label,
}

/// The grant, handed back as it was received.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct HeldGrant {
    pub inference_request_id: Label,
    pub resource_id: String,
    pub lease: HeldLease,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct HeldLease {
    pub lease_id: String,
    pub owner_id: String,
}

/// How the work under a grant went.
#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct WorkOutcome {
    pub state: EndState,
    pub usage: Option<Usage>,
    /// Not kept: it may quote a prompt or a credential.
    pub error_message: Option<String>,
}

/// Model tokens used, added to the resource's totals.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Usage {
    pub input: Option<f64>,
    pub output: Option<f64>,
}

impl WorkOutcome {
    /// Input and output tokens. The protocol allows fractions, which are rounded.
    pub fn tokens(&self) -> Result<(u32, u32), Invalid> {
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the range is checked first")]
        let whole = |field, count: Option<f64>| match count.unwrap_or(0.0) {
            count if (0.0..=f64::from(u32::MAX)).contains(&count) => Ok(count.round() as u32),
            _ => Err(Invalid::at(field, format!("must be a number from 0 to {}", u32::MAX)).under("outcome.usage")),
        };
        let usage = self.usage.unwrap_or_default();
        Ok((whole("input", usage.input)?, whole("output", usage.output)?))
    }
}

/// A grant: the right to use one slot until the lease ends.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Admitted {
    pub inference_request_id: Label,
    pub resource_id: ResourceId,
    pub logical_agent_id: Label,
    /// From 0. No two live grants of a resource share one, and it never changes.
    pub slot: usize,
    pub lease: Lease,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    /// The workspace's id.
    pub owner_id: WorkspaceId,
    pub lease_id: String,
    pub slot: usize,
    pub acquired_at_ms: Timestamp,
    pub expires_at_ms: Timestamp,
}

/// A request's state. Asking for a slot answers only `admitted` or `queued`.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "status", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Standing {
    Admitted {
        admitted: Admitted,
    },
    Queued {
        inference_request_id: Label,
        /// The position in the queue, from 1.
        position: usize,
        /// Present while the resource is unavailable, and so the queue does not move.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        paused: bool,
    },
    Terminal {
        inference_request_id: Label,
        state: EndState,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<EndReason>,
    },
    Unknown {
        inference_request_id: Label,
    },
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "status", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum ReleaseOutcome {
    Released {
        inference_request_id: Label,
    },
    /// No such lease is live: it was released before, or has expired.
    NotFound,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "status", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum RenewOutcome {
    Renewed { admitted: Admitted, expires_at_ms: Timestamp },
    NotFound { inference_request_id: Label },
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct CancelOutcome {
    pub status: CancelStatus,
    pub inference_request_id: Label,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum CancelStatus {
    /// The request was waiting, or the client had not yet been told of its grant.
    Cancelled,
    /// The client has been told of the grant, so it must release the slot instead.
    Running,
    NotFound,
}

/// The body of every answer of the admission protocol, but for health.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum AdmissionAnswer {
    RequestResult { outcome: Standing },
    StatusResult { status: Standing },
    ReleaseResult { outcome: ReleaseOutcome },
    RenewResult { outcome: RenewOutcome },
    CancelResult { outcome: CancelOutcome },
    Error { code: &'static str, message: String },
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct AdmissionHealth {
    pub ok: bool,
    pub protocol_version: u8,
}
