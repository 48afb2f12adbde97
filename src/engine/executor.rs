//! Runs effects as tasks, and sends their results to the workspace's loop.
//!
//! A task takes several kilobytes, so only a few of each priority run at once and the rest wait here. That also lets a
//! send overtake thousands of waiting polls.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use domain::lifecycle::{CallFailure, Effect, EffectRequest, EffectResult, QueuedCall, RunnerId, WaitOn};
use futures_channel::oneshot;
use host::{Host, Task};

use super::{Connection, Input, Inputs};

/// Random, so that a result from before a reload of the engine matches no later effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EffectId([u8; 8]);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Apiserver,
    /// Sends, stops, health checks and releases.
    Command,
    /// One that a request waits for.
    Poll,
    IdlePoll,
    /// A call to a harness or pool whose last call failed.
    Retry,
    /// Those on a channel need no connection, so they do not wait behind calls that do.
    ChannelCommand,
    ChannelPoll,
}

impl Priority {
    fn max_running(self) -> usize {
        match self {
            // As many as get a connection. The others wait here, where a send or a stop can take their place.
            Self::Poll | Self::IdlePoll => 3,
            Self::ChannelPoll => 64,
            // Enough to keep the connections in use. Each send on a channel holds its spec, of up to 1 MiB.
            Self::Apiserver | Self::Command | Self::Retry | Self::ChannelCommand => 16,
        }
    }

    fn of(request: &EffectRequest) -> Self {
        match request.effect {
            Effect::CreatePod
            | Effect::GetPod
            | Effect::ReadEvents
            | Effect::DeletePod
            | Effect::SaveLog { .. }
            | Effect::CreateClaim
            | Effect::GetClaim
            | Effect::DeleteClaim => Self::Apiserver,
            _ if request.is_retry => Self::Retry,
            Effect::PollJob(_) if request.has_channel => Self::ChannelPoll,
            _ if request.has_channel => Self::ChannelCommand,
            Effect::PollJob(_) if request.is_watched => Self::Poll,
            Effect::PollJob(_) => Self::IdlePoll,
            Effect::CheckHealth
            | Effect::SendJob { .. }
            | Effect::StopJob(_)
            | Effect::ReleaseJob(_)
            | Effect::RemoveFolder => Self::Command,
        }
    }
}

struct Entry {
    runner: RunnerId,
    priority: Priority,
    /// Taken when its task starts.
    request: Option<Box<EffectRequest>>,
    task: Option<Task>,
}

#[derive(Default)]
struct Line {
    /// May hold effects that have been cancelled since.
    waiting: VecDeque<EffectId>,
    running: usize,
}

pub struct Executor {
    host: Rc<dyn Host>,
    inputs: Inputs,
    effects: BTreeMap<EffectId, Entry>,
    by_runner: BTreeMap<RunnerId, EffectId>,
    lines: BTreeMap<Priority, Line>,
}

impl Executor {
    pub fn new(host: Rc<dyn Host>, inputs: Inputs) -> Self {
        Self { host, inputs, effects: BTreeMap::new(), by_runner: BTreeMap::new(), lines: BTreeMap::new() }
    }

    /// Queues the effect, in place of any other of the runner.
    pub fn submit(&mut self, runner: RunnerId, request: EffectRequest) {
        self.cancel(runner);
        let (id, priority) = (EffectId(self.host.random()), Priority::of(&request));
        self.effects.insert(id, Entry { runner, priority, request: Some(Box::new(request)), task: None });
        self.by_runner.insert(runner, id);
        self.lines.entry(priority).or_default().waiting.push_back(id);
    }

    /// Aborts the runner's effect, if it has one.
    pub fn cancel(&mut self, runner: RunnerId) {
        let entry = self.by_runner.remove(&runner).and_then(|id| self.effects.remove(&id));
        if let Some(entry) = entry.filter(|entry| entry.task.is_some()) {
            self.lines.entry(entry.priority).or_default().running -= 1;
        }
    }

    /// The runner's effect, if it has one that has not started yet.
    pub fn queued_call(&self, runner: RunnerId) -> Option<QueuedCall> {
        let entry = self.effects.get(self.by_runner.get(&runner)?).filter(|entry| entry.task.is_none())?;
        Some(if entry.priority == Priority::IdlePoll { QueuedCall::IdlePoll } else { QueuedCall::Other })
    }

    /// `None` for an effect that was cancelled, whose results must be dropped.
    pub fn runner_of(&self, effect: EffectId) -> Option<RunnerId> {
        self.effects.get(&effect).map(|entry| entry.runner)
    }

    /// Keeps an effect going when its pod moves to another owner.
    pub fn reassign(&mut self, from: RunnerId, to: RunnerId) {
        let Some(id) = self.by_runner.remove(&from) else { return };
        self.by_runner.insert(to, id);
        self.effects.entry(id).and_modify(|entry| entry.runner = to);
    }

    pub fn start_waiting(&mut self, connection: impl Fn(u64) -> Option<Rc<Connection>>) {
        for (priority, line) in &mut self.lines {
            while line.running < priority.max_running()
                && let Some(id) = line.waiting.pop_front()
            {
                let Some(entry) = self.effects.get_mut(&id) else { continue };
                let Some(request) = entry.request.take() else { continue };
                let work = perform(id, connection(request.connection), request, self.inputs.clone());
                entry.task = Some(self.host.spawn_owned(work));
                line.running += 1;
            }
        }
    }
}

async fn perform(effect: EffectId, connection: Option<Rc<Connection>>, request: Box<EffectRequest>, inputs: Inputs) {
    let to_engine = inputs.clone();
    let begin_send = Box::pin(async move {
        let (reply, spec) = oneshot::channel();
        to_engine.send(Input::BeginSend { effect, reply });
        match spec.await {
            Ok(spec) => spec,
            // No reply means that the engine has cancelled this effect, and the task is about to be dropped.
            Err(oneshot::Canceled) => std::future::pending().await,
        }
    });
    let results = match connection.as_ref().map_or(Err("its connection is gone"), |connection| connection.backend()) {
        Ok(backend) => backend.perform(&request, begin_send).await,
        Err(cause) => vec![EffectResult::NotSent(CallFailure::new(WaitOn::Cluster, cause))],
    };
    inputs.send(Input::EffectDone { effect, results });
}
