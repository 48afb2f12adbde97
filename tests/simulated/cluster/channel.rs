//! The harness's end of a channel.
//!
//! Each request on it is recorded as a [`Call`], and meets the same faults as one over HTTP. A fault that would break
//! the fetch cuts the channel.

use std::cell::Cell;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_channel::mpsc::{self, UnboundedSender};
use futures_channel::oneshot;
use futures_util::future::{Shared, pending, select};
use futures_util::{FutureExt, StreamExt};
use host::outbound::{Answer, read_answer};
use host::{FetchRequest, NetworkError};
use protocol::channel::{Ended, HEARTBEAT_SECONDS, Message, PATH, Request, Response, SMALL_OUTPUT_BYTES};

use super::harness::Job;
use super::{Call, Cluster, PodId, output};
use crate::machine::{Served, secs};

/// Marks the requests that the model makes up for those on a channel.
pub const CHANNEL_HEADER: &str = "x-model-channel";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelEnd {
    Cut,
    /// It stays open, and carries nothing in either direction.
    Stalled,
}

#[derive(Clone)]
pub struct Channel {
    pod: PodId,
    sender: UnboundedSender<Result<Vec<u8>, NetworkError>>,
    is_stalled: Rc<Cell<bool>>,
    /// Resolves when the object closes its end.
    closed: Shared<oneshot::Receiver<()>>,
}

impl Channel {
    fn is_working(&self) -> bool {
        !self.sender.is_closed() && !self.is_stalled.get()
    }

    fn send(&self, message: &Message) {
        if self.is_working() {
            drop(self.sender.unbounded_send(Ok(serde_json::to_vec(message).unwrap())));
        }
    }

    fn end(&self, end: ChannelEnd) {
        if end == ChannelEnd::Cut && self.is_working() {
            drop(self.sender.unbounded_send(Err(NetworkError("the WebSocket closed with code 1006".to_owned()))));
        }
        self.is_stalled.set(true);
    }
}

impl Cluster {
    /// Those that the object has not closed.
    pub fn open_channels(&self) -> usize {
        self.state().channels.iter().filter(|channel| !channel.sender.is_closed()).count()
    }

    pub fn end_channels(&self, end: ChannelEnd) {
        self.state().channels.iter().for_each(|channel| channel.end(end));
    }

    pub fn send_on_channels(&self, message: &str) {
        self.state().channels.iter().for_each(|channel| drop(channel.sender.unbounded_send(Ok(message.into()))));
    }

    pub(super) fn end_channels_of(&self, pod: PodId, end: ChannelEnd) {
        self.channels_of(pod).iter().for_each(|channel| channel.end(end));
    }

    fn channels_of(&self, pod: PodId) -> Vec<Channel> {
        self.state().channels.iter().filter(|channel| channel.pod == pod).cloned().collect()
    }

    pub(super) fn open_channel(&self, pod: PodId, upgrade: &FetchRequest) -> Served {
        let (sender, messages) = mpsc::unbounded();
        let (close_on_drop, closed) = oneshot::channel();
        let messages = messages.inspect(move |_| _ = &close_on_drop);
        let channel = Channel { pod, sender, is_stalled: Rc::default(), closed: closed.shared() };
        self.state().channels.retain(|channel| !channel.sender.is_closed());
        self.state().channels.push(channel.clone());
        let (clock, beating) = (self.clock.clone(), channel.clone());
        self.clock.spawn(async move {
            while beating.is_working() {
                clock.sleep(secs(HEARTBEAT_SECONDS)).await;
                beating.send(&Message::Heartbeat);
            }
        });
        let (cluster, upgrade) = (self.clone(), upgrade.clone());
        Served::socket(messages, move |text| cluster.carry(&channel, &upgrade, serde_json::from_str(text).unwrap()))
    }

    fn carry(&self, channel: &Channel, upgrade: &FetchRequest, Request { id, method, path, body }: Request) {
        let mut request = FetchRequest::new(method.parse().unwrap(), upgrade.url.replace(PATH, &path));
        (request.headers, request.body) = (upgrade.headers.clone(), Some(body.into_bytes()));
        request.headers.push((CHANNEL_HEADER.to_owned(), if channel.is_working() { "open" } else { "stalled" }.into()));
        let number = self.state().calls.len();
        let (arrival, channel, cluster) = (self.serve(&request).arrival(&self.clock), channel.clone(), self.clone());
        self.clock.spawn(async move {
            let exchange = Box::pin(async {
                match async { read_answer(arrival.await.ok()?, 4 << 20).await.ok() }.await {
                    Some(answer) if channel.is_working() => {
                        let (body, Answer { status, headers, .. }) = (answer.text().into_owned(), answer);
                        return channel.send(&Message::Response(Response { id, status, headers, body }));
                    }
                    Some(_) => cluster.state().calls[number].was_answered = false,
                    None => channel.end(ChannelEnd::Cut),
                }
                pending::<()>().await;
            });
            // The object waits for 10 s at most, and not past the channel's end.
            select(exchange, select(channel.closed.clone(), cluster.clock.sleep(secs(10)))).await;
            cluster.state().calls[number].closed_at = Some(cluster.clock.now());
        });
    }

    /// Call this after a job may have started or been stopped. A view with entries is never sent unasked.
    pub(super) fn report_end_when_due(&self, pod: PodId, id: String) {
        let end = self
            .pod(pod)
            .harness
            .jobs
            .get(&id)
            .filter(|job| job.spec["entries"].as_u64().unwrap_or(0) == 0)
            .and_then(Job::end);
        let Some(end) = end.filter(|_| self.pod(pod).harness.reports_ends()) else { return };
        let cluster = self.clone();
        self.clock.after(end.since(self.clock.now()), move || {
            let (channels, now) = (cluster.channels_of(pod), cluster.clock.now());
            let mut state = cluster.state();
            let (latency, is_alive) = (state.latency, state.pods[pod].death.is_none());
            let job = state.pods[pod].harness.jobs.get_mut(&id).unwrap();
            if !is_alive || std::mem::replace(&mut job.is_reported, true) {
                return;
            }
            let size = job.output_size(now);
            let small = size.filter(|size| *size <= SMALL_OUTPUT_BYTES && job.spec["spoolBytes"].is_null());
            let message = Message::Ended(Ended {
                view: job.read(&id, now, &mut Call::default()).to_string(),
                job_id: id,
                capabilities: Some(vec!["skills".to_owned()]),
                output_size: size.map(output::sizes),
                output: small.map(|size| BASE64_STANDARD.encode(output::frames(0..size))),
            });
            cluster.clock.after(latency, move || channels.iter().for_each(|channel| channel.send(&message)));
        });
    }
}
