//! A row of `runs`. A warm pod or a clean-up is stored as a run without an id, with one pod.

use std::rc::Rc;
use std::time::Duration;

use domain::ids::{JobId, RunId};
use domain::lifecycle::{self as live, Owner, Placement, SlotStage, Target};
use domain::same_fields;
use domain::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::pod::{Obstacle, PodStatus, Verdict};

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Run {
    number: u64,
    id: Option<RunId>,
    version: u64,
    generation: u32,
    created_at: Timestamp,
    active_at: Timestamp,
    ended_at: Option<Timestamp>,
    is_released: bool,
    releases_when_idle: bool,
    pods: Vec<Pod>,
}

/// A runner with its placement, whichever that is.
#[derive(PartialEq, Serialize, Deserialize)]
struct Pod {
    number: u32,
    generation: u32,
    connection: u64,
    hosting: Hosting,
    shape: Shape,
    limits: Limits,
    ticket: Ticket,
    name: String,
    uid: Option<String>,
    stage: Stage,
    status: PodStatus,
    obstacle: Option<(Obstacle, Timestamp)>,
    loss: Option<Verdict>,
    is_retired: bool,
    was_warm: bool,
    granted_at: Option<Timestamp>,
    placed_at: Option<Timestamp>,
    ready_at: Option<Timestamp>,
    gone_at: Option<Timestamp>,
    unreleased: Vec<JobId>,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Hosting {
    Pod,
    Pool { can_release: bool },
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Shape {
    variant: String,
    size: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Limits {
    queue_timeout: Duration,
    start_timeout: Duration,
    idle_timeout: Duration,
    max_lifetime: Duration,
    retention: Duration,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ticket {
    priority: i64,
    enqueued_at: Timestamp,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Stage {
    Queued,
    Creating,
    Starting,
    Ready,
    Closing { since: Timestamp, is_log_saved: bool, is_delete_accepted: bool, is_confirmed: bool, is_late: bool },
    Doubted { until: Timestamp },
    Gone,
}

same_fields!(Ticket, domain::admission::Ticket: priority, enqueued_at);

impl From<&Owner> for Run {
    fn from(owner: &Owner) -> Self {
        let without_id = |pods, created_at| Self {
            number: owner.number(),
            id: None,
            version: 0,
            generation: 1,
            created_at,
            active_at: created_at,
            ended_at: None,
            is_released: false,
            releases_when_idle: false,
            pods,
        };
        match owner {
            Owner::WarmPod(warm) => without_id(
                vec![Pod::new(&warm.spec, Placement::Pod(warm.pod.clone()))],
                warm.pod.granted_at.unwrap_or_default(),
            ),
            Owner::Cleanup(cleanup) => {
                without_id(vec![Pod::new(&cleanup.spec, cleanup.placement.clone())], cleanup.created_at)
            }
            Owner::ClaimRemoval(removal) => without_id(Vec::new(), removal.since),
            Owner::Run(run) => Self {
                number: run.number,
                id: Some(run.id.clone()),
                version: run.version,
                generation: run.generation,
                created_at: run.created_at,
                active_at: run.active_at,
                ended_at: run.ended_at,
                is_released: run.is_released,
                releases_when_idle: run.releases_when_idle,
                pods: run.runners.iter().map(Pod::from).collect(),
            },
        }
    }
}

impl Run {
    /// Without its jobs, which have rows of their own. `None` for a record that has neither an id nor a pod.
    pub fn into_owner(self) -> Option<Owner> {
        let (number, mut runners) = (self.number, self.pods.into_iter().map(live::Runner::from));
        let Some(id) = self.id else {
            let live::Runner { spec, placement, .. } = runners.next()?;
            return Some(match placement {
                Placement::Pod(pod) if pod.is_active() => Owner::WarmPod(live::WarmPod { number, spec, pod }),
                placement => Owner::Cleanup(live::Cleanup::new(number, spec, placement, self.created_at)),
            });
        };
        let mut runners: Vec<_> = runners.collect();
        runners.shrink_to_fit();
        Some(Owner::Run(live::Run {
            number,
            id,
            version: self.version,
            generation: self.generation,
            created_at: self.created_at,
            active_at: self.active_at,
            ended_at: self.ended_at,
            is_released: self.is_released,
            releases_when_idle: self.releases_when_idle,
            runners,
            volume: None,
            sandbox: None,
            repos: None,
        }))
    }
}

impl Pod {
    fn new(spec: &live::RunnerSpec, placement: Placement) -> Self {
        let live::Timeouts { queue, start, idle, max_lifetime, retention } = spec.timeouts;
        let common = Self {
            number: 1,
            generation: 1,
            connection: spec.connection,
            hosting: match placement.target() {
                Target::Pod => Hosting::Pod,
                Target::ManifestPool { can_release, .. } => Hosting::Pool { can_release },
            },
            shape: Shape { variant: spec.variant.image.clone(), size: spec.variant.size.clone() },
            limits: Limits { queue_timeout: queue, start_timeout: start, idle_timeout: idle, max_lifetime, retention },
            ticket: Ticket::default(),
            name: placement.name().to_owned(),
            uid: None,
            stage: Stage::Gone,
            status: PodStatus::default(),
            obstacle: None,
            loss: placement.failure().cloned().map(Into::into),
            is_retired: false,
            was_warm: false,
            granted_at: placement.placed_at(),
            placed_at: placement.placed_at(),
            ready_at: placement.ready_at(),
            gone_at: None,
            unreleased: Vec::new(),
        };
        match placement {
            Placement::Queue(place) => {
                Self { stage: place.left_at.map_or(Stage::Queued, |_| Stage::Gone), gone_at: place.left_at, ..common }
            }
            Placement::Pod(pod) => Self {
                uid: pod.uid,
                stage: pod.stage.into(),
                status: Rc::unwrap_or_clone(pod.status).into(),
                obstacle: pod.blocker.map(|blocker| (blocker.0.into(), blocker.1)),
                was_warm: pod.was_warm,
                granted_at: pod.granted_at,
                gone_at: pod.gone_at,
                ..common
            },
            Placement::ManifestPool(slot) => {
                let (stage, gone_at) = match slot.stage {
                    SlotStage::Ready => (Stage::Ready, None),
                    SlotStage::Releasing { since, is_overdue: is_late } => {
                        let (is_log_saved, is_delete_accepted, is_confirmed) = (true, false, false);
                        (Stage::Closing { since, is_log_saved, is_delete_accepted, is_confirmed, is_late }, None)
                    }
                    SlotStage::Gone { at } => (Stage::Gone, Some(at)),
                };
                Self { stage, gone_at, unreleased: slot.unreleased, ..common }
            }
        }
    }
}

impl From<&live::Runner> for Pod {
    fn from(runner: &live::Runner) -> Self {
        Self {
            number: runner.number,
            generation: runner.generation,
            ticket: runner.ticket.into(),
            is_retired: runner.is_retired,
            ..Self::new(&runner.spec, runner.placement.clone())
        }
    }
}

impl From<Pod> for live::Runner {
    fn from(pod: Pod) -> Self {
        let (name, failure, calls) = (pod.name, pod.loss.map(|loss| Box::new(loss.into())), live::Calls::default());
        let target = match pod.hosting {
            Hosting::Pod => Target::Pod,
            Hosting::Pool { can_release } => Target::ManifestPool { can_release, has_folder: false },
        };
        let placement = match (target, pod.granted_at) {
            (_, None) if matches!(pod.stage, Stage::Queued | Stage::Gone) => {
                let reason = live::QueueReason::default();
                Placement::Queue(live::QueuePlace { name, target, left_at: pod.gone_at, failure, reason })
            }
            (Target::ManifestPool { can_release, has_folder }, granted_at) => Placement::ManifestPool(live::PoolSlot {
                name,
                can_release,
                has_folder,
                stage: match pod.stage {
                    Stage::Closing { since, is_late, .. } => SlotStage::Releasing { since, is_overdue: is_late },
                    _ => pod.gone_at.map_or(SlotStage::Ready, |at| SlotStage::Gone { at }),
                },
                failure,
                granted_at: granted_at.unwrap_or_default(),
                unreleased: pod.unreleased,
                calls,
            }),
            (Target::Pod, granted_at) => Placement::Pod(live::Pod {
                name,
                uid: pod.uid,
                stage: pod.stage.into(),
                status: Rc::new(pod.status.into()),
                blocker: pod.obstacle.map(|(obstacle, since)| Box::new((obstacle.into(), since))),
                failure,
                was_warm: pod.was_warm,
                granted_at,
                placed_at: pod.placed_at,
                ready_at: pod.ready_at,
                gone_at: pod.gone_at,
                calls,
                tracking: live::Tracking::default(),
            }),
        };
        let Limits { queue_timeout: queue, start_timeout: start, idle_timeout: idle, max_lifetime, retention } =
            pod.limits;
        let spec = live::RunnerSpec {
            source: None,
            connection: pod.connection,
            variant: live::PodVariant { image: pod.shape.variant, size: pod.shape.size },
            timeouts: live::Timeouts { queue, start, idle, max_lifetime, retention },
            is_persistent: false,
        };
        let (number, generation, ticket) = (pod.number, pod.generation, pod.ticket.into());
        Self {
            number,
            generation,
            spec,
            ticket,
            share: None,
            placement,
            is_retired: pod.is_retired,
            is_opened: false,
            has_unsaved_output: false,
            queued_call: None,
            jobs: Vec::new(),
        }
    }
}

impl From<live::Stage> for Stage {
    fn from(stage: live::Stage) -> Self {
        match stage {
            live::Stage::Creating => Self::Creating,
            live::Stage::Starting => Self::Starting,
            live::Stage::Ready => Self::Ready,
            live::Stage::Deleting(live::Deletion { since, is_log_saved, is_accepted, is_confirmed, is_overdue }) => {
                Self::Closing {
                    since,
                    is_log_saved,
                    is_delete_accepted: is_accepted,
                    is_confirmed,
                    is_late: is_overdue,
                }
            }
            live::Stage::CreateUnconfirmed { until } => Self::Doubted { until },
            live::Stage::Gone => Self::Gone,
        }
    }
}

impl From<Stage> for live::Stage {
    fn from(stage: Stage) -> Self {
        match stage {
            // A queued record becomes a `QueuePlace`, so `Queued` never gets here.
            Stage::Queued | Stage::Creating => Self::Creating,
            Stage::Starting => Self::Starting,
            Stage::Ready => Self::Ready,
            Stage::Closing {
                since,
                is_log_saved,
                is_delete_accepted: is_accepted,
                is_confirmed,
                is_late: is_overdue,
            } => Self::Deleting(live::Deletion { since, is_log_saved, is_accepted, is_confirmed, is_overdue }),
            Stage::Doubted { until } => Self::CreateUnconfirmed { until },
            Stage::Gone => Self::Gone,
        }
    }
}
