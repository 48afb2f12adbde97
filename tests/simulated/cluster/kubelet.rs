//! The scheduler and the kubelet: what happens to a pod as time passes.

use std::time::Duration;

use super::pod::{Boot, Death, Stage};
use super::{ChannelEnd, Cluster, PodId};
use crate::machine::{millis, secs};

const SCHEDULING: Duration = millis(30);
const STARTING: Duration = millis(930);
const STOPPING: Duration = millis(2000);

const CREATING: Stage = Stage::Waiting { reason: "ContainerCreating", message: "" };
const PULL_ERROR: Stage =
    Stage::Waiting { reason: "ErrImagePull", message: "failed to pull and unpack image: not found" };
const PULL_BACKOFF: Stage = Stage::Waiting { reason: "ImagePullBackOff", message: "Back-off pulling image" };
const BAD_IMAGE: Stage = Stage::Waiting { reason: "InvalidImageName", message: "invalid reference format" };
const NO_SECRET: Stage =
    Stage::Waiting { reason: "CreateContainerConfigError", message: "secret \"absent\" not found" };

const FAILED_MOUNT: (&str, &str) =
    ("FailedMount", "MountVolume.SetUp failed for volume \"edgepool-git-0\" : secret \"misspelt\" not found");
const FAILED_SANDBOX: (&str, &str) = ("FailedCreatePodSandBox", "failed to assign an IP address to container");
const PULLING: (&str, &str) = ("Pulling", "Pulling image \"runner:1\"");
const OVER_LIMIT: (&str, &str) =
    ("Evicted", "Pod ephemeral local storage usage exceeds the total limit of containers 20Mi.");

impl Cluster {
    /// Ends the pod's processes now. Its status shows that after `lag`.
    pub fn kill(&self, id: PodId, death: Death, lag: Duration) {
        let is_running = self.pod(id).placed_at.is_some() && self.pod(id).is_active() && self.pod(id).death.is_none();
        match death {
            Death::Vanished => self.remove(id),
            Death::Deleted => self.terminate(id, death),
            Death::Drained if is_running => {
                self.end_processes(id, death);
                self.terminate(id, death);
            }
            _ if is_running => {
                self.state().pods[id].events.extend((death == Death::OverStorageLimit).then_some(OVER_LIMIT));
                self.end_processes(id, death);
                self.later(id, lag, move |cluster| {
                    cluster.set_stage(id, Stage::Ended(death));
                    if death == Death::NodeRemoved {
                        cluster.later(id, millis(5), move |cluster| cluster.remove(id));
                    }
                });
            }
            _ => {}
        }
    }

    pub fn restart_sidecar(&self, id: PodId) {
        self.state().pods[id].sidecar_restarts += 1;
        self.publish(id, "MODIFIED");
    }

    /// While the nodes are full, new pods stay unscheduled.
    pub fn set_nodes_full(&self, are_full: bool) {
        self.state().are_nodes_full = are_full;
        for id in self.live_pods() {
            if matches!(self.pod(id).stage, Stage::Unschedulable { .. }) {
                self.schedule(id);
            }
        }
    }

    pub(super) fn schedule(&self, id: PodId) {
        self.later(id, SCHEDULING, move |cluster| {
            if cluster.pod(id).placed_at.is_some() {
                return;
            }
            if !cluster.has_usable_claim(id) || cluster.state().are_nodes_full {
                let has_unbound_claim = cluster.has_unbound_claim(id);
                return cluster.set_stage(id, Stage::Unschedulable { has_unbound_claim });
            }
            cluster.state().pods[id].placed_at = Some(cluster.clock.now());
            if cluster.pod(id).boot == Boot::Rejected {
                return cluster.set_stage(id, Stage::Rejected);
            }
            cluster.set_stage(id, CREATING);
            cluster.boot(id);
        });
    }

    fn boot(&self, id: PodId) {
        let boot = self.pod(id).boot;
        let steps: &[(Duration, Stage)] = match boot {
            Boot::Normal | Boot::ListensLate | Boot::NeverListens | Boot::Rejected => &[(STARTING, Stage::Running)],
            Boot::PullFailsOnce => &[(STARTING, PULL_ERROR), (secs(12), Stage::Running)],
            Boot::PullFails => &[(STARTING, PULL_ERROR), (secs(15), PULL_BACKOFF), (secs(28), PULL_ERROR)],
            Boot::InvalidImage => &[(STARTING, BAD_IMAGE)],
            Boot::MissingSecret => &[(STARTING, NO_SECRET)],
            Boot::InitKilled => &[(STARTING, Stage::InitKilled)],
            Boot::MissingVolume | Boot::NoSandbox => &[],
            Boot::VolumeAppears | Boot::SlowPull => &[(secs(65), Stage::Running)],
        };
        self.state().pods[id].events.push(match boot {
            Boot::MissingVolume | Boot::VolumeAppears => FAILED_MOUNT,
            Boot::NoSandbox => FAILED_SANDBOX,
            _ => PULLING,
        });
        if boot == Boot::VolumeAppears {
            self.later(id, secs(5), move |cluster| cluster.state().pods[id].events.push(PULLING));
        }
        for &(delay, stage) in steps {
            self.later(id, delay, move |cluster| {
                if cluster.pod(id).death.is_some() || cluster.pod(id).terminating_since.is_some() {
                    return;
                }
                if stage == Stage::Running && boot != Boot::NeverListens {
                    let delay = if boot == Boot::ListensLate { secs(4) } else { Duration::ZERO };
                    cluster.state().pods[id].harness.listens_from = Some(cluster.clock.now() + delay);
                }
                cluster.set_stage(id, stage);
            });
        }
        let deadline = self.pod(id).manifest["spec"]["activeDeadlineSeconds"].as_u64();
        if let Some(seconds) = deadline {
            self.later(id, secs(seconds), move |cluster| cluster.kill(id, Death::Deadline, millis(1100)));
        }
    }

    /// A graceful delete. The harness exits with 0 on SIGTERM, so the pod passes through `Succeeded`.
    pub(super) fn terminate(&self, id: PodId, death: Death) {
        if self.pod(id).gone_at.is_some() || self.pod(id).terminating_since.is_some() {
            return;
        }
        self.state().pods[id].terminating_since = Some(self.clock.now());
        self.publish(id, "MODIFIED");
        if self.pod(id).placed_at.is_none() || !self.pod(id).is_active() {
            return self.remove(id);
        }
        self.later(id, STOPPING / 4, move |cluster| cluster.end_processes(id, death));
        self.later(id, STOPPING / 2, move |cluster| {
            let (_, death) = cluster.pod(id).death.unwrap();
            cluster.set_stage(id, Stage::Ended(death));
        });
        self.later(id, STOPPING, move |cluster| cluster.remove(id));
    }

    pub(super) fn remove(&self, id: PodId) {
        if self.pod(id).gone_at.is_none() {
            self.end_processes(id, Death::Vanished);
            self.state().pods[id].terminating_since.get_or_insert(self.clock.now());
            self.publish(id, "DELETED");
            self.state().pods[id].gone_at = Some(self.clock.now());
            self.finalize_claims();
        }
    }

    fn end_processes(&self, id: PodId, death: Death) {
        self.state().pods[id].death.get_or_insert((self.clock.now(), death));
        // Without its node, nothing closes the pod's connections.
        self.end_channels_of(id, if death == Death::NodeRemoved { ChannelEnd::Stalled } else { ChannelEnd::Cut });
    }

    fn set_stage(&self, id: PodId, stage: Stage) {
        if std::mem::replace(&mut self.state().pods[id].stage, stage) != stage {
            self.publish(id, "MODIFIED");
        }
    }

    /// Does nothing if the pod is gone by then.
    fn later(&self, id: PodId, delay: Duration, action: impl FnOnce(&Self) + 'static) {
        let cluster = self.clone();
        self.clock.after(delay, move || {
            if cluster.pod(id).gone_at.is_none() {
                action(&cluster);
            }
        });
    }
}
