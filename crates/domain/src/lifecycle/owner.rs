//! The things that can own a pod or a claim. Each is one row in storage, and one unit of change in the engine.

use super::{
    Calls, Claim, ClaimRemoval, Cleanup, EffectResult, Leftover, Placement, Pod, Run, RunnerSpec, StageName, Step,
    WarmPod,
};
use crate::ids::RunId;
use crate::time::Timestamp;

#[derive(Clone, Debug)]
pub enum Owner {
    Run(Run),
    WarmPod(WarmPod),
    Cleanup(Cleanup),
    ClaimRemoval(ClaimRemoval),
}

/// Names one runner in a workspace. The only pod of a warm pod or a clean-up counts as its runner 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunnerId {
    pub owner: u64,
    pub runner: u32,
}

impl Owner {
    /// Unique among the workspace's stored owners. Newer ones have higher numbers.
    pub fn number(&self) -> u64 {
        let (Self::Run(Run { number, .. })
        | Self::WarmPod(WarmPod { number, .. })
        | Self::Cleanup(Cleanup { number, .. })
        | Self::ClaimRemoval(ClaimRemoval { number, .. })) = self;
        *number
    }

    pub fn run(&self) -> Option<&Run> {
        if let Self::Run(run) = self { Some(run) } else { None }
    }

    pub fn run_mut(&mut self) -> Option<&mut Run> {
        if let Self::Run(run) = self { Some(run) } else { None }
    }

    /// Whether any of its runners is queued, or any of its pods or its claim is not yet gone.
    pub fn is_live(&self) -> bool {
        match self {
            Self::Run(run) => run.ended_at.is_none(),
            Self::WarmPod(_) => true,
            Self::Cleanup(cleanup) => cleanup.placement.stage() != StageName::Gone,
            Self::ClaimRemoval(removal) => !removal.is_over,
        }
    }

    /// The run that its events are about.
    pub fn run_id(&self) -> Option<&RunId> {
        if let Self::ClaimRemoval(removal) = self { removal.run.as_ref() } else { Some(&self.run()?.id) }
    }

    pub fn claim(&self) -> Option<&Claim> {
        if let Self::ClaimRemoval(removal) = self {
            Some(&removal.claim)
        } else {
            Some(&self.run()?.volume.as_ref()?.claim)
        }
    }

    /// What is being removed, each with its runner's number.
    pub fn leftovers(&self) -> impl Iterator<Item = (u32, Leftover<'_>)> {
        let claim = if let Self::ClaimRemoval(removal) = self { Some((1, removal.leftover())) } else { None };
        self.placements().filter_map(|(runner, _, placement)| Some((runner, placement.leftover()?))).chain(claim)
    }

    /// Those of a run or a clean-up, each with its runner's number. A warm pod has only a pod: see [`Self::pods`].
    pub fn placements(&self) -> impl Iterator<Item = (u32, &RunnerSpec, &Placement)> {
        let runners = self.run().into_iter().flat_map(|run| &run.runners);
        let cleanup =
            if let Self::Cleanup(cleanup) = self { Some((1, &cleanup.spec, &cleanup.placement)) } else { None };
        runners.map(|runner| (runner.number, &runner.spec, &runner.placement)).chain(cleanup)
    }

    /// Its Kubernetes pods, each with its runner's number.
    pub fn pods(&self) -> impl Iterator<Item = (u32, &RunnerSpec, &Pod)> {
        let warm = if let Self::WarmPod(warm) = self { Some((1, &warm.spec, &warm.pod)) } else { None };
        self.placements().filter_map(|(number, spec, placement)| Some((number, spec, placement.pod()?))).chain(warm)
    }

    pub fn pod(&self, runner: u32) -> Option<&Pod> {
        self.pods().find(|(number, ..)| *number == runner).map(|(.., pod)| pod)
    }

    pub fn pod_mut(&mut self, runner: u32) -> Option<(&RunnerSpec, &mut Pod)> {
        match self {
            Self::Run(run) => {
                run.runner_mut(runner).and_then(|runner| Some((&runner.spec, runner.placement.pod_mut()?)))
            }
            Self::WarmPod(warm) => Some((&warm.spec, &mut warm.pod)),
            Self::Cleanup(cleanup) => Some((&cleanup.spec, cleanup.placement.pod_mut()?)),
            Self::ClaimRemoval(_) => None,
        }
    }

    /// The name of the runner's pod or pool slot.
    pub fn name_of(&self, runner: u32) -> Option<&str> {
        let placement = self.placements().find(|(number, ..)| *number == runner);
        placement.map(|(.., placement)| placement.name()).or_else(|| Some(&self.pod(runner)?.name))
    }

    pub fn calls(&self, runner: u32) -> Option<&Calls> {
        match self {
            Self::Run(run) => run.runner(runner)?.placement.calls(),
            Self::WarmPod(warm) => Some(&warm.pod.calls),
            Self::Cleanup(cleanup) => cleanup.placement.calls(),
            Self::ClaimRemoval(removal) => Some(&removal.calls),
        }
    }

    /// Takes in the results of the effect that this runner has in flight.
    pub fn finish_effect(&mut self, runner: u32, results: Vec<EffectResult>, step: &mut Step) {
        match self {
            Self::Run(run) => run.finish_effect(runner, results, step),
            Self::WarmPod(warm) => warm.pod.finish_effect(results, &warm.spec, step),
            Self::Cleanup(cleanup) => cleanup.placement.finish_effect(results, &cleanup.spec, step),
            Self::ClaimRemoval(removal) => removal.finish_effect(results, step),
        }
    }

    pub fn is_backing_off(&self) -> bool {
        let pods = self.pods().map(|(.., pod)| &pod.calls).chain(self.placements().filter_map(|(.., it)| it.calls()));
        let jobs = self.run().into_iter().flat_map(Run::jobs).map(|job| &job.polling.retry);
        pods.chain(self.calls(1)).map(|calls| &calls.retry).chain(jobs).any(|retry| retry.failures > 0)
    }

    /// Ends every backoff, for when the credentials have changed.
    pub fn retry_now(&mut self) {
        let retries: Vec<_> = match self {
            Self::Run(run) => run.runners.iter_mut().flat_map(super::Runner::retries_mut).collect(),
            Self::WarmPod(warm) => vec![&mut warm.pod.calls.retry],
            Self::Cleanup(cleanup) => cleanup.placement.calls_mut().map(|calls| &mut calls.retry).into_iter().collect(),
            Self::ClaimRemoval(removal) => vec![&mut removal.calls.retry],
        };
        for retry in retries {
            retry.at = Timestamp::default();
        }
    }

    /// Gives up on this runner's pod, pool slot or claim, if it is being removed.
    pub fn abandon(&mut self, runner: u32, step: &mut Step) {
        match self {
            Self::Run(run) => {
                if let Some(runner) = run.runner_mut(runner) {
                    runner.placement.abandon(runner.spec.connection, step);
                }
            }
            Self::WarmPod(_) => {}
            Self::Cleanup(cleanup) => cleanup.placement.abandon(cleanup.spec.connection, step),
            Self::ClaimRemoval(removal) => removal.abandon(step),
        }
    }

    /// Applies the deadlines that have passed and the consequences of the last edit, and picks the effects to start.
    pub fn reconcile(&mut self, step: &mut Step) {
        match self {
            Self::Run(run) => run.reconcile(step),
            Self::WarmPod(warm) => {
                warm.pod.apply_deadline(&warm.spec, step);
                if warm.pod.is_active() {
                    return warm.start_effect(step);
                }
                let placement = Placement::Pod(warm.pod.clone());
                *self = Self::Cleanup(Cleanup::new(warm.number, warm.spec.clone(), placement, step.now));
                self.reconcile(step);
            }
            Self::Cleanup(cleanup) => cleanup.reconcile(step),
            Self::ClaimRemoval(removal) => removal.reconcile(step),
        }
    }

    /// When [`Self::reconcile`] next has something to do.
    pub fn wake_at(&self) -> Option<Timestamp> {
        match self {
            Self::Run(run) => run.wake_at(),
            Self::WarmPod(warm) => warm.wake_at(),
            Self::Cleanup(cleanup) => cleanup.wake_at(),
            Self::ClaimRemoval(removal) => removal.wake_at(),
        }
    }
}
