//! One workspace's Durable Object, with the limits and the life cycle of a deployed one.
//!
//! ```ignore
//! let machine = Machine::new();
//! machine.on_fetch(|_| Served::json(200, &json!({})).after(secs(1)));
//! let held = machine.request("GET", "/jobs/a?wait=30").start();
//! machine.pass(secs(5));
//! assert_eq!(held.finish().expect(200)["state"], "done");
//! ```

mod bucket;
mod caller;
mod clock;
mod database;
mod memory;
mod network;
mod platform;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

pub use caller::{Held, Reply};
use clock::Side;
pub use clock::{Clock, START};
pub use database::Usage;
use domain::time::Timestamp;
use edgepool::config::Settings;
use edgepool::service::Workspace;
use host::{FetchRequest, Row, SqlError, SqlValue};
pub use network::{Fetch, RequestExt, Served};
use platform::{Platform, SimulatedHost};
use serde_json::Value;

pub const WORKSPACE_ID: &str = "test";
pub const ADMIN_TOKEN: &str = "admin-token-of-the-simulated-machine";
pub const SECRETS_KEY: &str = "AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE=";

const MAX_MEMORY_BYTES: usize = 128_000_000;
/// With no request or alarm, an object with no tasks hibernates after this long.
const HIBERNATION: Duration = secs(10);
/// Any other is evicted after this long, whatever its tasks are doing.
const EVICTION: Duration = secs(70);
const MAX_STEPS_PER_INSTANT: u32 = 200_000;

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

struct Object {
    host: Rc<SimulatedHost>,
    workspace: Rc<Workspace>,
}

pub struct Machine {
    platform: Rc<Platform>,
    variables: RefCell<BTreeMap<String, String>>,
    object: RefCell<Option<Object>>,
    last_event: Cell<Timestamp>,
    awaits_until_restart: Cell<Option<u32>>,
    /// When [`Self::restart_after_awaits`] struck. Such a restart can fall between two tasks of the same instant.
    pub crashes: RefCell<Vec<Timestamp>>,
}

impl Machine {
    /// With its workspace created.
    pub fn new() -> Self {
        let machine = Self::blank(0);
        machine.request("PUT", "").send().expect(201);
        machine
    }

    /// With nothing stored. The seed decides the object's random bytes.
    pub fn blank(seed: u64) -> Self {
        memory::reset();
        let variables = [("ADMIN_TOKEN", ADMIN_TOKEN), ("SECRETS_KEY", SECRETS_KEY)];
        Self {
            platform: Rc::new(Platform::new(seed)),
            variables: RefCell::new(variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into()),
            object: RefCell::default(),
            last_event: Cell::new(START),
            awaits_until_restart: Cell::default(),
            crashes: RefCell::default(),
        }
    }

    /// Answers every fetch from now on. Until then, a fetch fails the test.
    pub fn on_fetch(&self, network: impl FnMut(&FetchRequest) -> Served + 'static) {
        *self.platform.network.borrow_mut() = Box::new(network);
    }

    /// Kills the object: its tasks, requests and memory go; its database and alarm stay.
    pub fn restart(&self) {
        if let Some(object) = self.object.take() {
            object.host.is_alive.set(false);
        }
        self.platform.clock.drop_tasks(Side::Object);
    }

    /// Kills the object once its tasks have run up to an await this many more times.
    pub fn restart_after_awaits(&self, count: u32) {
        self.awaits_until_restart.set(Some(count));
    }

    pub fn cancel_restart(&self) {
        self.awaits_until_restart.set(None);
    }

    /// Deploys with a variable or secret changed, which restarts the object. An empty value unsets it.
    pub fn set_variable(&self, name: &str, value: &str) {
        self.variables.borrow_mut().insert(name.to_owned(), value.to_owned());
        self.restart();
    }

    /// Binds a new, empty bucket for output.
    pub fn bind_bucket(&self) -> Rc<bucket::SimulatedBucket> {
        self.platform.bucket.borrow_mut().insert(Rc::default()).clone()
    }

    pub fn fail_next_commits(&self, count: u32) {
        self.platform.commits_to_fail.set(count);
    }

    pub fn refuse_alarms(&self, refuses: bool) {
        self.platform.refuses_alarms.set(refuses);
    }

    pub fn shuffle_tasks(&self, seed: u64) {
        self.platform.clock.shuffle(seed);
    }

    /// The live object, for code that has no route. Reaching it counts as a request.
    pub fn workspace(&self) -> Rc<Workspace> {
        self.last_event.set(self.now());
        let construct = || {
            self.platform.usage.borrow_mut().starts += 1;
            let host = Rc::new(SimulatedHost { platform: self.platform.clone(), is_alive: Cell::new(true) });
            let settings = Settings::read(&|name| self.variables.borrow().get(name).cloned());
            Object { workspace: Workspace::new(host.clone(), settings), host }
        };
        self.object.borrow_mut().get_or_insert_with(construct).workspace.clone()
    }

    /// Runs `work` in the object as a request would, and lets time pass until it ends.
    pub fn run<T: 'static>(&self, work: impl Future<Output = T> + 'static) -> T {
        let (in_flight, result) = (self.platform.requests.enter(), Rc::new(RefCell::new(None)));
        let written = result.clone();
        self.workspace().host.spawn(Box::pin(async move {
            written.replace(Some(work.await));
            drop(in_flight);
        }));
        self.pass_until(secs(86_400), || result.borrow().is_some());
        result.take().unwrap()
    }
}

/// Time.
impl Machine {
    pub fn now(&self) -> Timestamp {
        self.platform.clock.now()
    }

    pub fn clock(&self) -> Clock {
        self.platform.clock.clone()
    }

    pub fn pass(&self, duration: Duration) {
        self.pass_while(duration, || true);
    }

    /// Lets time pass until the condition holds, and returns how long that took.
    #[track_caller]
    pub fn pass_until(&self, limit: Duration, mut condition: impl FnMut() -> bool) -> Duration {
        let start = self.now();
        assert!(self.pass_while(limit, || !condition()), "the condition did not hold within {limit:?}");
        self.now().since(start)
    }

    /// Returns whether the condition ended the wait.
    pub fn pass_while(&self, limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
        let end = self.now() + limit;
        loop {
            self.run_ready_tasks();
            if !condition() {
                return true;
            }
            if self.now() >= end {
                return false;
            }
            if self.platform.requests.count() > 0 {
                self.last_event.set(self.now());
            }
            let eviction = self.eviction_time();
            let events = [self.platform.clock.next_timer(), self.platform.alarm.get(), eviction];
            self.platform.clock.jump_to(events.into_iter().flatten().fold(end, Timestamp::min));
            if self.platform.requests.count() > 0 {
                self.last_event.set(self.now());
            } else if eviction.is_some_and(|at| at <= self.now()) {
                self.restart();
            }
        }
    }

    /// Does all that can be done with no time passing.
    fn run_ready_tasks(&self) {
        for _ in 0..MAX_STEPS_PER_INSTANT {
            match self.platform.clock.poll_one() {
                Some(Side::World) => {}
                Some(Side::Object) => self.after_await(),
                None if self.platform.alarm.get().is_some_and(|at| at <= self.now()) => self.fire_alarm(),
                None => return,
            }
        }
        panic!("the object spins: it ran {MAX_STEPS_PER_INSTANT} tasks or alarms without waiting");
    }

    fn fire_alarm(&self) {
        self.platform.alarm.set(None);
        self.platform.usage.borrow_mut().alarms_fired += 1;
        let workspace = self.workspace();
        memory::charged(true, move || workspace.alarm());
        self.after_await();
    }

    fn after_await(&self) {
        assert!(memory::peak() <= MAX_MEMORY_BYTES, "deployed limit: the object held {} bytes", memory::peak());
        self.platform.usage.borrow_mut().steps += 1;
        let left = self.awaits_until_restart.get();
        self.awaits_until_restart.set(left.and_then(|left| left.checked_sub(1)));
        if left == Some(0) {
            self.crashes.borrow_mut().push(self.now());
            self.restart();
        }
    }

    fn eviction_time(&self) -> Option<Timestamp> {
        // One task is the workspace's loop. It waits for no timer or I/O, so it does not keep the object awake.
        let idle_time = if self.platform.tasks.count() <= 1 { HIBERNATION } else { EVICTION };
        (self.is_awake() && self.platform.requests.count() == 0).then(|| self.last_event.get() + idle_time)
    }
}

/// What a test can observe.
impl Machine {
    pub fn is_awake(&self) -> bool {
        self.object.borrow().is_some()
    }

    pub fn alarm(&self) -> Option<Timestamp> {
        self.platform.alarm.get()
    }

    /// The most heap that the object has held, in bytes.
    #[expect(clippy::unused_self, reason = "the count belongs to the thread's one machine")]
    pub fn peak_memory(&self) -> usize {
        memory::peak()
    }

    pub fn usage(&self) -> Usage {
        *self.platform.usage.borrow()
    }

    /// Each line has the time as `loggedAt`, and `Usage::steps` as `loggedInStep`.
    pub fn logs(&self) -> Vec<Value> {
        self.platform.logs.borrow().clone()
    }

    pub fn take_logs(&self) -> Vec<Value> {
        self.platform.logs.take()
    }

    pub fn fetches(&self) -> Vec<Fetch> {
        self.platform.fetches.borrow().clone()
    }

    pub fn take_fetches(&self) -> Vec<Fetch> {
        self.platform.fetches.take()
    }

    pub fn sql_errors(&self) -> Vec<SqlError> {
        self.platform.sql_errors.borrow().clone()
    }

    /// Reads or changes the database directly.
    pub fn sql(&self, sql: &str) -> Vec<Row> {
        self.platform.database.borrow().inspect(sql)
    }

    pub fn tables(&self) -> Vec<String> {
        self.sql("SELECT name FROM sqlite_master WHERE type = 'table'").iter().flatten().map(as_text).collect()
    }

    /// Every stored value, to search for what must not be there.
    pub fn stored_text(&self) -> String {
        // These hold only pieces of ids, under keys that are too large for JavaScript.
        let tables = self.tables().into_iter().filter(|table| !table.ends_with("_search_data"));
        let rows = tables.flat_map(|table| self.sql(&format!("SELECT * FROM {table}")));
        rows.flatten().map(|value| as_text(&value) + "\n").collect()
    }
}

impl Drop for Machine {
    /// Tasks and the clock refer to each other, and would leak.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.restart();
            self.platform.clock.drop_tasks(Side::World);
            self.on_fetch(|_| Served::hang());
        }
    }
}

fn as_text(value: &SqlValue) -> String {
    match value {
        SqlValue::Null => String::new(),
        SqlValue::Integer(number) => number.to_string(),
        SqlValue::Text(text) => text.clone(),
        SqlValue::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
    }
}
