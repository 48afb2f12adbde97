//! A terminal's latest output, and those who read it: at most one client, and any number of listeners.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::Terminal;
use crate::process::Exit;

pub const KEPT_BYTES: usize = 1 << 20;
pub const CHUNK_BYTES: usize = 32 << 10;
/// Further ahead of a reader than this, a command waits. The rest of `KEPT_BYTES` covers what a cut may lose.
const UNREAD_BYTES: u64 = 64 << 10;
/// A listener that makes the command wait this long is detached. A client can be replaced instead.
const STALL_TIME: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct State {
    /// The output that ends at the offset `end`.
    kept: VecDeque<u8>,
    end: u64,
    /// Set after the last output.
    pub exit: Option<Exit>,
    /// Each reader's offset, by its number.
    readers: BTreeMap<u64, u64>,
    /// The number of the latest client.
    client: Option<u64>,
    last_number: u64,
}

impl State {
    pub fn push(&mut self, bytes: &[u8]) {
        self.kept.drain(..(self.kept.len() + bytes.len()).saturating_sub(KEPT_BYTES));
        self.kept.extend(bytes);
        self.end += bytes.len() as u64;
    }

    pub fn has_readers(&self) -> bool {
        !self.readers.is_empty()
    }

    fn start(&self) -> u64 {
        self.end - self.kept.len() as u64
    }

    fn has_room(&self) -> bool {
        self.readers.values().all(|offset| self.end - offset < UNREAD_BYTES)
    }

    fn detach_stalled_listeners(&mut self) {
        self.readers.retain(|number, offset| self.client == Some(*number) || self.end - *offset < UNREAD_BYTES);
    }
}

impl Terminal {
    /// Takes the terminal over from any earlier client, whose connection may be dead without either side knowing.
    pub fn attach(self: &Arc<Self>, offset: u64) -> Attachment {
        let attachment = self.add_reader(offset);
        self.state.send_modify(|state| {
            if let Some(earlier) = state.client.replace(attachment.number) {
                state.readers.remove(&earlier);
            }
        });
        attachment
    }

    /// Reads the output from now on, beside the other readers.
    pub fn listen(self: &Arc<Self>) -> Attachment {
        self.add_reader(u64::MAX)
    }

    fn add_reader(self: &Arc<Self>, offset: u64) -> Attachment {
        let mut attachment = Attachment { terminal: Arc::clone(self), number: 0, offset };
        self.state.send_modify(|state| {
            state.last_number += 1;
            (attachment.number, attachment.offset) = (state.last_number, offset.clamp(state.start(), state.end));
            state.readers.insert(attachment.number, attachment.offset);
        });
        attachment
    }

    pub(super) async fn wait_for_readers(&self) {
        let mut state = self.state.subscribe();
        while timeout(STALL_TIME, state.wait_for(State::has_room)).await.is_err() {
            self.state.send_modify(State::detach_stalled_listeners);
        }
    }
}

pub struct Attachment {
    terminal: Arc<Terminal>,
    number: u64,
    pub offset: u64,
}

pub enum Event {
    Output(Vec<u8>),
    Exited(Exit),
    /// For a client, another has attached. For a listener, it stalled.
    Detached,
}

impl Attachment {
    pub async fn next(&mut self) -> Event {
        let has_event =
            |it: &State| !it.readers.contains_key(&self.number) || it.end > self.offset || it.exit.is_some();
        self.terminal.state.subscribe().wait_for(has_event).await.ok();
        let mut event = Event::Detached;
        self.terminal.state.send_if_modified(|state| {
            if !state.readers.contains_key(&self.number) {
                return false;
            }
            let skip = usize::try_from(self.offset.saturating_sub(state.start())).unwrap_or(KEPT_BYTES);
            let bytes: Vec<u8> = state.kept.range(skip..).take(CHUNK_BYTES).copied().collect();
            self.offset += bytes.len() as u64;
            state.readers.insert(self.number, self.offset);
            event = state.exit.filter(|_| bytes.is_empty()).map_or(Event::Output(bytes), Event::Exited);
            true
        });
        event
    }

    pub fn detached(&self) -> impl Future<Output = ()> + use<> {
        let (mut state, number) = (self.terminal.state.subscribe(), self.number);
        async move { drop(state.wait_for(|it| !it.readers.contains_key(&number)).await) }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.terminal.state.send_if_modified(|state| state.readers.remove(&self.number).is_some());
    }
}

#[test]
fn a_stalled_listener_is_detached_and_a_stalled_client_is_not() {
    let mut state = State { readers: [(1, 0), (2, 0), (3, UNREAD_BYTES)].into(), client: Some(1), ..State::default() };
    state.push(&vec![0; 2 * CHUNK_BYTES]);
    assert!(!state.has_room());
    state.detach_stalled_listeners();
    assert_eq!(state.readers.into_keys().collect::<Vec<_>>(), [1, 3]);
}
