//! Following all of a workspace's pods with one list and one watch.
//!
//! Each list also finds stray pods, as it shows every pod with the workspace's label. When the watch ends, for any
//! reason, the pods are listed again. If the watch does not work at all, those lists take its place.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use domain::backoff::backoff;
use domain::lifecycle::PodObservation;
use domain::text::encode_component;
use domain::time::Timestamp;
use futures_util::StreamExt;
use host::outbound::{Budget, Lane};
use kube::list::List;
use kube::names::OWNER_LABEL;
use kube::pod::{Metadata, Pod};
use kube::watch::{Frame, Frames};
use kube::{ApiCall, KubeError};
use serde::de::DeserializeOwned;

use super::observe::observe;
use super::pods::cluster_failure;
use super::{CONTROL, Cluster, pods_path};

const PAGE_SIZE: usize = 100;
const LIST: Budget = CONTROL.max_bytes(16 << 20);
const OPEN_WATCH: Budget = Budget::new(Lane::Control, Duration::from_secs(4));
const WATCH_SECONDS: u64 = 240;
/// A watch that is still open after its own timeout has lost its connection.
const WATCH_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS + 15);
/// An apiserver that sends bookmarks at all sends one about every minute.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);
const FASTEST_POLL: Duration = Duration::from_millis(500);
/// Keeps a pod's death reported within five seconds.
const SLOWEST_POLL: Duration = Duration::from_secs(3);
const PAUSE_AFTER_FORBIDDEN_WATCH: Duration = Duration::from_mins(5);
const PAUSE_AFTER_FAILED_WATCH: Duration = Duration::from_secs(10);

pub enum WatchUpdate {
    Seen {
        name: String,
        pod: Box<PodObservation>,
    },
    /// The pod has left the watch. It is certainly gone only if it was being deleted.
    Removed {
        name: String,
        last: Box<PodObservation>,
    },
    /// A list has ended. `names` has every pod that existed from `began` until now.
    Listed {
        names: BTreeSet<String>,
        began: Timestamp,
    },
    /// A claim that has the workspace's label.
    Claim {
        name: String,
        uid: String,
    },
}

impl Cluster {
    /// Runs until it is dropped. Without a working watch, it lists more often while `expects_change` is set.
    pub async fn watch_pods(&self, report: &dyn Fn(WatchUpdate), expects_change: &Cell<bool>) {
        let host = &self.client.outbound.host;
        let (mut failures, mut quiet_rounds, mut watch_from) = (0, 0_u32, Timestamp::default());
        let sends_bookmarks = Cell::new(false);
        loop {
            let version = match self.list(report).await {
                Ok(version) => version,
                Err(error) => {
                    failures += 1;
                    host.sleep(backoff(failures, host.random::<1>()[0], cluster_failure(&error).retry_after)).await;
                    continue;
                }
            };
            failures = 0;
            let began = host.now();
            if began >= watch_from
                && let Err(error) = self.watch(&version, report, &sends_bookmarks).await
            {
                let pause = if error.is(403) { PAUSE_AFTER_FORBIDDEN_WATCH } else { PAUSE_AFTER_FAILED_WATCH };
                watch_from = host.now() + pause.max(backoff(1, 0, cluster_failure(&error).retry_after));
            }
            quiet_rounds = if expects_change.get() { 1 } else { quiet_rounds.saturating_add(1) };
            // The pause counts from the start of the watch, so after a long watch the next list follows at once.
            while host.now().since(began) < FASTEST_POLL.saturating_mul(quiet_rounds).min(SLOWEST_POLL) {
                host.sleep(FASTEST_POLL).await;
                if expects_change.get() {
                    break;
                }
            }
        }
    }

    /// Returns the resource version to watch from.
    async fn list(&self, report: &dyn Fn(WatchUpdate)) -> Result<String, KubeError> {
        let began = self.client.outbound.host.now();
        let mut names = BTreeSet::new();
        let take = |pod: Pod| {
            if self.has_our_label(&pod.metadata) {
                report(seen(&pod));
                names.insert(pod.metadata.name);
            }
        };
        let version = self.list_labelled(&pods_path(&self.config.namespace), take).await?;
        report(WatchUpdate::Listed { names, began });
        Ok(version)
    }

    /// Lists the objects at `path` by the workspace's label, page by page. Returns the list's resource version.
    pub(super) async fn list_labelled<T: DeserializeOwned>(
        &self,
        path: &str,
        mut take: impl FnMut(T),
    ) -> Result<String, KubeError> {
        let mut page = String::new();
        loop {
            let call = ApiCall::get(format!("{}&limit={PAGE_SIZE}{page}", self.with_selector(path)));
            let List { metadata, items } = self.client.json::<List<T>>(call, LIST).await?;
            items.into_iter().for_each(&mut take);
            if metadata.next_page.is_empty() {
                return Ok(metadata.resource_version);
            }
            page = format!("&continue={}", encode_component(&metadata.next_page));
        }
    }

    /// Fails only if the watch could not be opened.
    async fn watch(
        &self,
        version: &str,
        report: &dyn Fn(WatchUpdate),
        sends_bookmarks: &Cell<bool>,
    ) -> Result<(), KubeError> {
        let host = &self.client.outbound.host;
        let (pods, version) = (self.with_selector(&pods_path(&self.config.namespace)), encode_component(version));
        let call = ApiCall::get(format!(
            "{pods}&watch=true&allowWatchBookmarks=true&resourceVersion={version}&timeoutSeconds={WATCH_SECONDS}"
        ));
        let (_, mut body) = self.client.stream(call, OPEN_WATCH).await?;
        let pass_on = |frame| match frame {
            Frame::Changed(pod) if self.has_our_label(&pod.metadata) => {
                report(seen(&pod));
            }
            Frame::Changed(_) => {}
            Frame::Bookmark => sends_bookmarks.set(true),
            Frame::Removed(pod) => {
                report(WatchUpdate::Removed { last: Box::new(observe(&pod)), name: pod.metadata.name });
            }
        };
        let follow = async {
            let mut frames = Frames::default();
            // Bookmarks are not promised, so silence means nothing until one has come.
            let longest_silence = || if sends_bookmarks.get() { LONGEST_SILENCE } else { WATCH_LIMIT };
            while let Some(Some(Ok(chunk))) = host.within(longest_silence(), body.next()).await
                && frames.push(&chunk, pass_on).is_ok()
            {}
        };
        host.within(WATCH_LIMIT, follow).await;
        Ok(())
    }

    fn with_selector(&self, path: &str) -> String {
        format!("{path}?labelSelector={}", encode_component(&format!("{OWNER_LABEL}={}", self.owner_label)))
    }

    /// A stray pod is deleted, so the label is checked here too, in case a gateway dropped the selector.
    pub(super) fn has_our_label(&self, object: &Metadata) -> bool {
        object.labels.get(OWNER_LABEL) == Some(&self.owner_label)
    }
}

fn seen(pod: &Pod) -> WatchUpdate {
    WatchUpdate::Seen { name: pod.metadata.name.clone(), pod: Box::new(observe(pod)) }
}
