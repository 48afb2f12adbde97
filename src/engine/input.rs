//! What background tasks send to the workspace's loop. A channel carries it, so no task refers back to its owner.

use domain::job_spec::JobSpec;
use domain::lifecycle::EffectResult;
use futures_channel::{mpsc, oneshot};
use host::NetworkError;
use protocol::frames::Sizes;

use super::channels::ChannelUpdate;
use super::executor::EffectId;
use super::outputs::{Fetched, OutputId};
use crate::backend::kubernetes::WatchUpdate;
use crate::backend::output::OutputError;
use crate::backend::webhook::DeliveryError;

pub enum Input {
    EffectDone {
        effect: EffectId,
        results: Vec<EffectResult>,
    },
    /// A post is about to leave. The engine stores "maybe sent", and replies with the job's spec.
    BeginSend {
        effect: EffectId,
        reply: oneshot::Sender<Option<JobSpec>>,
    },
    /// A connection's number can be reused, so the update is dropped unless that connection still has this `site`.
    Watch {
        connection: u64,
        site: String,
        update: WatchUpdate,
    },
    Channel {
        pod: String,
        update: ChannelUpdate,
    },
    OutputFetched {
        id: OutputId,
        from: Sizes,
        result: Result<Fetched, OutputError>,
    },
    BucketDeleted(Result<(), NetworkError>),
    WebhookAnswered {
        webhook: String,
        event: u64,
        result: Result<(), DeliveryError>,
    },
    Timer,
}

#[derive(Clone)]
pub struct Inputs(mpsc::UnboundedSender<Input>);

impl Inputs {
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<Input>) {
        let (sender, receiver) = mpsc::unbounded();
        (Self(sender), receiver)
    }

    pub(super) fn send(&self, input: Input) {
        // This fails only once the workspace has been dropped.
        self.0.unbounded_send(input).ok();
    }
}
