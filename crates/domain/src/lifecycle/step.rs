//! The inputs and outputs of one change.

use std::time::Duration;

use super::{ClaimRemoval, EffectRequest, EntryList, Job, Pod, PodFailure, RunnerSpec, StageName, pod_name};
use crate::event::EventKind;
use crate::ids::{JobId, RunId};
use crate::time::Timestamp;

/// One change to one [`super::Owner`]: the time and randomness that go in, and all that comes out.
#[derive(Debug)]
pub struct Step {
    pub now: Timestamp,
    pub random: [u8; 8],
    /// The run that is being changed. `None` for a warm pod or a clean-up.
    pub run: Option<RunId>,
    pub events: Vec<EventKind>,
    /// Jobs that ended in this step. They are no longer in their runners.
    pub ended_jobs: Vec<Job>,
    pub attachments: Vec<Attachment>,
    /// Pod names whose create got no answer. Each becomes a [`super::Cleanup`].
    pub unconfirmed_creates: Vec<(RunnerSpec, Pod)>,
    /// Claims that their run no longer has. Each becomes an owner of its own.
    pub removed_claims: Vec<ClaimRemoval>,
    /// The effects to start after the commit, each with its runner's number.
    pub effects: Vec<(u32, EffectRequest)>,
}

/// Data that is stored in the same commit as its step, and is not kept in memory.
#[derive(Debug, PartialEq, Eq)]
pub enum Attachment {
    View { job: JobId, text: String },
    Entry { job: JobId, version: u64, list: EntryList, text: String },
    StaleMirror { job: JobId, message: String },
    LogTail { runner: u32, text: String },
    StartTime { took: Duration, was_warm: bool },
}

impl Step {
    pub fn new(now: Timestamp, random: [u8; 8], run: Option<RunId>) -> Self {
        Self {
            now,
            random,
            run,
            events: Vec::new(),
            ended_jobs: Vec::new(),
            attachments: Vec::new(),
            unconfirmed_creates: Vec::new(),
            removed_claims: Vec::new(),
            effects: Vec::new(),
        }
    }

    pub fn new_pod_name(&self) -> String {
        pod_name(self.run.as_ref(), self.random)
    }

    pub(super) fn note_stage(&mut self, pod: &str, stage: StageName, failure: Option<&PodFailure>) {
        let reason = failure.and_then(|failure| failure.outcome.reason()).map(str::to_owned);
        self.events.push(EventKind::PodStageChanged { pod: pod.to_owned(), stage, reason });
    }
}
