//! One job: how far its delivery got, and what its harness reported.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::effect::Retry;
use super::{Attachment, CallFailure, Failure, JobOutcome, Report, Step, Timeouts};
use crate::event::EventKind;
use crate::ids::{JobId, RunId};
use crate::time::Timestamp;

/// An SQL row holds at most 2 MB.
const MAX_ENTRY_BYTES: usize = 1_500_000;
const MAX_BYTES_OF_ENTRIES: usize = 8 << 20;
/// A harness takes up to 6 s to stop a job.
const STOP_GRACE: Duration = Duration::from_secs(15);
const STOP_UNCONFIRMED_CALLS: u32 = 3;
/// A 429 is usually the apiserver's, but a pod can forge one. So 10 of them also count as ignoring a stop.
const STOP_THROTTLED_CALLS: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    Queued,
    Starting,
    Running,
    Done,
    Failed,
    Lost,
    Cancelled,
}

impl JobState {
    pub const ALL: [Self; 7] =
        [Self::Queued, Self::Starting, Self::Running, Self::Done, Self::Failed, Self::Lost, Self::Cancelled];

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Starting | Self::Running)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Lost => "lost",
            Self::Cancelled => "cancelled",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitOn {
    Slot,
    Share,
    Drain,
    Quota,
    Volume,
    Repository,
    Node,
    Image,
    Harness,
    Cluster,
}

impl WaitOn {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Slot => "slot",
            Self::Share => "share",
            Self::Drain => "drain",
            Self::Quota => "quota",
            Self::Volume => "volume",
            Self::Repository => "repository",
            Self::Node => "node",
            Self::Image => "image",
            Self::Harness => "harness",
            Self::Cluster => "cluster",
        }
    }
}

/// Why a job is not making progress. On a running job: why its view may be out of date.
#[derive(Clone, Debug)]
pub struct Waiting {
    pub on: WaitOn,
    pub message: String,
    pub since: Timestamp,
    /// The place in the queue, from 1. It is filled in when the job is read.
    pub position: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Unsent,
    /// Stored just before the first post. From then on the job never goes to another pod.
    MaybeSent,
    Accepted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    Caller,
    Timeout,
}

#[derive(Clone, Debug)]
pub struct Stop {
    pub cause: StopCause,
    pub is_delivered: bool,
    /// When a call first left the job running after the stop was tried. A failure that is not the harness's clears it.
    pub unconfirmed_since: Option<Timestamp>,
    pub progress: StopProgress,
}

/// The calls made since a stop was requested. It is not stored.
#[derive(Clone, Debug, Default)]
pub struct StopProgress {
    pub was_tried: bool,
    unconfirmed_calls: u32,
    throttled_calls: u32,
}

impl Stop {
    /// Counts a call that did not show the job ended. A failure that is not the harness's resets the counts.
    pub(super) fn note_unconfirmed(&mut self, failure: Option<&CallFailure>, now: Timestamp) {
        let progress = &mut self.progress;
        match failure {
            Some(failure) if failure.on != WaitOn::Harness => {
                (self.unconfirmed_since, progress.unconfirmed_calls, progress.throttled_calls) = (None, 0, 0);
                return;
            }
            Some(failure) if failure.is_throttled => progress.throttled_calls += 1,
            _ => progress.unconfirmed_calls += 1,
        }
        self.unconfirmed_since.get_or_insert(now);
    }

    /// When the harness counts as ignoring the stop: 15 s after `unconfirmed_since`, given 3 calls, or 10 with a 429.
    pub(super) fn ignored_at(&self) -> Option<Timestamp> {
        let StopProgress { unconfirmed_calls, throttled_calls, .. } = self.progress;
        let has_had_calls = unconfirmed_calls >= STOP_UNCONFIRMED_CALLS || throttled_calls >= STOP_THROTTLED_CALLS;
        self.unconfirmed_since.filter(|_| has_had_calls).map(|since| since + STOP_GRACE)
    }
}

/// Totals of a job's spans, follow-ups and call metrics.
#[derive(Clone, Debug, Default)]
pub struct EntryTotals {
    pub count: usize,
    pub bytes: usize,
    pub dropped: usize,
}

/// The state of the calls about one job. It is not stored.
#[derive(Clone, Debug, Default)]
pub struct Polling {
    pub retry: Retry,
    /// How many answers in a row made no sense.
    pub bad_answers: u32,
    pub last_call_at: Timestamp,
    /// Counts finished calls, so that a request can wait for the next one.
    pub calls: u64,
    /// When a request asked for a fresh view.
    pub wanted_at: Option<Timestamp>,
    /// A request is waiting for news of the job until this time.
    pub watched_until: Timestamp,
    /// The last call began on a channel that is still open, so the harness will report the job's end unasked.
    pub is_followed: bool,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub run: RunId,
    /// Its runner's number in the run.
    pub runner: u32,
    pub version: u64,
    pub state: JobState,
    pub delivery: Delivery,
    pub waiting: Option<Waiting>,
    pub stop: Option<Stop>,
    pub outcome: Option<JobOutcome>,
    pub capabilities: Option<Vec<String>>,
    pub created_at: Timestamp,
    pub accepted_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub queue_timeout: Duration,
    /// Counted from `accepted_at`.
    pub timeout: Option<Duration>,
    pub retention: Duration,
    /// The caller set `releaseWhenDone`.
    pub releases_run: bool,
    /// A hash of the stored view, so that an unchanged view is not written again.
    pub view_digest: Option<String>,
    pub entries: EntryTotals,
    /// Since when a manifest pool has denied knowing this maybe-sent job, and why its post failed.
    pub missing_since: Option<(Timestamp, String)>,
    pub polling: Polling,
}

impl Job {
    pub fn new(id: JobId, run: RunId, timeouts: &Timeouts, now: Timestamp) -> Self {
        Self {
            id,
            run,
            runner: 0,
            version: 0,
            state: JobState::Queued,
            delivery: Delivery::Unsent,
            waiting: None,
            stop: None,
            outcome: None,
            capabilities: None,
            created_at: now,
            accepted_at: None,
            ended_at: None,
            queue_timeout: timeouts.queue,
            timeout: None,
            retention: timeouts.retention,
            releases_run: false,
            view_digest: None,
            entries: EntryTotals::default(),
            missing_since: None,
            polling: Polling::default(),
        }
    }

    pub fn request_stop(&mut self, cause: StopCause) {
        let progress = StopProgress::default();
        self.stop.get_or_insert(Stop { cause, is_delivered: false, unconfirmed_since: None, progress });
    }

    /// Whether a stop was requested, and the job has not ended yet.
    pub fn is_stopping(&self) -> bool {
        self.stop.is_some() && self.outcome.is_none()
    }

    /// Notes that a request waits for the job until then, so that it is polled at least once a second.
    pub fn watch_until(&mut self, until: Timestamp) {
        self.polling.watched_until = self.polling.watched_until.max(until);
    }

    pub(super) fn accept(&mut self, now: Timestamp) {
        self.delivery = Delivery::Accepted;
        self.accepted_at.get_or_insert(now);
    }

    /// A job that was asked to stop ends as stopped or timed out, unless it succeeded or its outcome is unknown.
    pub(super) fn end(mut self, outcome: JobOutcome, step: &mut Step) {
        let outcome = match self.stop.as_ref().map(|stop| stop.cause) {
            _ if outcome.state == JobState::Done || outcome.is_unknown() => outcome,
            Some(StopCause::Caller) => JobOutcome::stopped(),
            Some(StopCause::Timeout) if outcome.state != JobState::Cancelled => {
                let seconds = self.timeout.unwrap_or_default().as_secs();
                let message = format!("the job was stopped after its timeoutSeconds of {seconds}");
                JobOutcome::failed(Failure::permanent("JobTimeout", &message))
            }
            Some(StopCause::Timeout) | None => outcome,
        };
        let reason = outcome.reason().map(str::to_owned);
        let duration = self.accepted_at.map(|at| step.now.since(at));
        step.events.push(EventKind::JobEnded { job: self.id.clone(), state: outcome.state, reason, duration });
        self.state = outcome.state;
        self.outcome = Some(outcome);
        self.ended_at = Some(step.now);
        self.waiting = None;
        step.ended_jobs.push(self);
    }

    /// Stores the view and the entries. Each entry gets its own version, so that a reader can resume after any of them.
    pub(super) fn take_report(&mut self, report: Report, step: &mut Step) {
        let digest = hex::encode(Sha256::digest(&report.view).first_chunk::<16>().unwrap_or(&[0; 16]));
        if self.view_digest.as_ref() != Some(&digest) {
            self.view_digest = Some(digest);
            step.attachments.push(Attachment::View { job: self.id.clone(), text: report.view });
        }
        self.entries.dropped += report.overflow;
        for (list, text) in report.entries {
            let bytes = self.entries.bytes + text.len();
            if text.len() > MAX_ENTRY_BYTES || bytes > MAX_BYTES_OF_ENTRIES || self.entries.count >= Report::MAX_ENTRIES
            {
                self.entries.dropped += 1;
                continue;
            }
            self.entries.count += 1;
            self.entries.bytes = bytes;
            self.version += 1;
            step.attachments.push(Attachment::Entry { job: self.id.clone(), version: self.version, list, text });
        }
    }
}
