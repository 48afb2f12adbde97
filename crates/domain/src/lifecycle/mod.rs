//! The lifecycles of runs, runners, pods and jobs. `docs/architecture.md` defines these words and draws the states.
//!
//! Nothing here does I/O. The engine edits a copy of an [`Owner`], calls [`Owner::reconcile`], and commits the result
//! together with what the [`Step`] collected. Only then does it start the effects.

mod claim_removal;
mod cleanup;
mod effect;
mod job;
mod observation;
mod outcome;
mod owner;
mod placement;
mod pod;
mod pod_name;
mod pool_slot;
mod report;
mod run;
mod runner;
mod sandbox;
pub mod source;
mod spec;
mod step;
mod volume;
mod warm_pod;

pub use claim_removal::ClaimRemoval;
pub use cleanup::{Cleanup, Leftover};
pub use effect::{CallFailure, Calls, ClaimRequest, Effect, EffectRequest, EffectResult};
pub use job::{Delivery, EntryTotals, Job, JobState, Polling, Stop, StopCause, StopProgress, WaitOn, Waiting};
pub use observation::{
    Condition, ContainerStatus, PodEvents, PodFailure, PodObservation, PodStatus, StartBlocker, Termination,
    WaitingContainer,
};
pub use outcome::{Failure, JobOutcome};
pub use owner::{Owner, RunnerId};
pub use placement::{Placement, QueuePlace, QueueReason, StageName, Target};
pub use pod::{Deletion, LATE_CREATE_TIME, Pod, Stage, Tracking};
pub use pod_name::pod_name;
pub use pool_slot::{PoolSlot, SlotStage};
pub use report::{EntryList, Report};
pub use run::{Phase, Run};
pub use runner::{QueuedCall, Runner};
pub use sandbox::Sandbox;
pub use spec::{DEFAULT_IMAGE, PodVariant, RunnerSpec, Timeouts};
pub use step::{Attachment, Step};
pub use volume::{Claim, ClaimNeed, Volume};
pub use warm_pod::WarmPod;
