//! What happened in a workspace. The code that makes a change states its event, and both are stored in one commit.

use std::time::Duration;

use crate::ids::{ApplyId, JobId, RunId};
use crate::lifecycle::{JobState, StageName};
use crate::time::Timestamp;
use crate::token::Scope;

/// Who did something. The name is kept with the id, as a token's record is deleted when it expires.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Actor {
    /// `admin`, or the id of a token or a trust.
    pub id: String,
    pub name: String,
}

impl Actor {
    pub fn admin() -> Self {
        Self { id: "admin".to_owned(), name: "admin".to_owned() }
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub at: Timestamp,
    /// `None` where edgepool acted by itself.
    pub actor: Option<Actor>,
    pub run: Option<RunId>,
    pub kind: EventKind,
}

/// No variant holds a secret. That is why failures appear by reason only: a harness's message may quote a job's spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventKind {
    JobDispatched {
        job: JobId,
        state: JobState,
    },
    JobStateChanged {
        job: JobId,
        state: JobState,
    },
    JobStopRequested {
        job: JobId,
    },
    JobSignalled {
        job: JobId,
    },
    JobEnded {
        job: JobId,
        state: JobState,
        reason: Option<String>,
        /// From its acceptance. `None` if its harness never took it.
        duration: Option<Duration>,
    },
    /// A run got a runner without a job.
    RunOpened,
    RunPaused,
    RunResumed,
    RunReleased,
    PodStageChanged {
        pod: String,
        stage: StageName,
        reason: Option<String>,
    },
    /// edgepool gave up deleting the pod, which may still exist.
    PodAbandoned {
        pod: String,
        connection: u64,
        message: String,
    },
    ClaimCreated {
        claim: String,
    },
    /// It has been seen gone.
    ClaimDeleted {
        claim: String,
    },
    /// edgepool gave up deleting the claim, which may still exist.
    ClaimAbandoned {
        claim: String,
        connection: u64,
        message: String,
    },
    /// A caller was let through to the pod. Whether the harness then did as asked is not known.
    FileAccessed {
        action: FileAction,
        path: String,
        to: Option<String>,
    },
    /// Through E2B's API, where a command is no job.
    ProcessStarted,
    TerminalOpened,
    TunnelOpened {
        port: Option<u16>,
    },
    /// For the terminal, if there is no port.
    TicketCreated {
        port: Option<u16>,
    },
    TokenCreated {
        token: Actor,
        scopes: Vec<Scope>,
        expires_at: Option<Timestamp>,
    },
    TokenRevoked {
        token: String,
    },
    TrustCreated {
        trust: Actor,
        issuer: String,
        scopes: Vec<Scope>,
    },
    TrustDeleted {
        trust: String,
    },
    /// The rest of its URL may be a secret.
    WebhookCreated {
        webhook: String,
        host: String,
    },
    WebhookDeleted {
        webhook: String,
    },
    /// With the names, not the values, of what differs from the version before.
    ConnectionUpdated {
        version: u64,
        fields: Vec<String>,
        secrets: Vec<String>,
    },
    ConnectionRemoved,
    DrainStarted,
    DrainEnded,
    ApplyStarted {
        apply: Option<ApplyId>,
        dry_run: bool,
    },
    ApplyEnded(Box<ApplySummary>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileAction {
    Upload,
    Download,
    Move,
    Delete,
}

/// It leaves out messages and drift, which can quote an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApplySummary {
    pub apply: Option<ApplyId>,
    pub dry_run: bool,
    pub objects: usize,
    pub unchanged: usize,
    pub preserved: usize,
    /// The first few objects that were written, each as `KIND NAMESPACE/NAME`.
    pub changed: Vec<String>,
    pub error: Option<String>,
}

impl Event {
    /// For a change that concerns no run.
    pub fn by(actor: &Actor, at: Timestamp, kind: EventKind) -> Self {
        Self { at, actor: Some(actor.clone()), run: None, kind }
    }
}
