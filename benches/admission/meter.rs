//! Measures the time and the row writes of operations on a simulated Durable Object.

use std::time::{Duration, Instant};

use edgepool::api::{self, Body, Request};
use fastrand::Rng;
use futures_util::{FutureExt, StreamExt, stream};
use http::Method;
use serde_json::{Value, json};

use crate::machine::{Machine, START, WORKSPACE_ID};

/// Picks a request's base priority, given the whole seconds since the first request.
pub type Priorities = fn(&mut Rng, i64) -> i64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Enqueue,
    Poll,
    Promotion,
    /// Keeps the benchmark going, and is not reported.
    Other,
}

struct Sample {
    operation: Operation,
    time: Duration,
    /// Rows, and settings of the alarm.
    writes: u64,
}

pub struct Meter {
    pub machine: Machine,
    pub random: Rng,
    token: String,
    priorities: Priorities,
    samples: Vec<Sample>,
}

impl Meter {
    pub fn new(priorities: Priorities) -> Self {
        let machine = Machine::new();
        let token = machine.token(json!({"scopes": ["admission", "dispatch"]}));
        Self { machine, random: Rng::with_seed(1), token, priorities, samples: Vec::new() }
    }

    pub fn next_waiter(&mut self) -> (String, i64) {
        let id = format!("waiter-{:032x}", self.random.u128(..));
        (id, (self.priorities)(&mut self.random, (self.machine.now().0 - START.0) / 1000))
    }

    pub fn measure<T>(&mut self, operation: Operation, work: impl FnOnce(&Machine) -> T) -> T {
        let (before, start) = (self.machine.usage(), Instant::now());
        let value = work(&self.machine);
        let (time, after) = (start.elapsed(), self.machine.usage());
        let writes = after.rows_written - before.rows_written + after.alarms_set - before.alarms_set;
        self.samples.push(Sample { operation, time, writes });
        self.machine.take_logs();
        value
    }

    /// A POST with a body, a GET without. It times the router alone: neither making the request nor reading the answer.
    pub fn call(&mut self, operation: Operation, target: &str, body: Option<Value>) -> Value {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let request = Request {
            method: if body.is_some() { Method::POST } else { Method::GET },
            path: format!("/workspaces/{WORKSPACE_ID}{path}"),
            query: query.to_owned(),
            authorization: Some(format!("Bearer {}", self.token)),
            origin: None,
            own_origin: "https://edgepool.example.com".to_owned(),
            request_id: None,
            headers: Vec::new(),
            body: body.map(|body| stream::iter([Ok(body.to_string().into_bytes())]).boxed_local()),
        };
        let response = self.measure(operation, |machine| api::serve(&machine.workspace(), request).now_or_never());
        let response = response.expect("the request was held");
        let Body::Text(text) = response.body else { panic!("no body") };
        assert!(response.status < 300, "{text}");
        serde_json::from_str(&text).unwrap()
    }

    pub fn reset(&mut self) {
        self.samples.clear();
    }

    pub fn median_micros(&self, operation: Operation) -> f64 {
        let mut times: Vec<_> = self.samples_of(operation).map(|sample| sample.time).collect();
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1e6
    }

    pub fn writes(&self, operation: Operation) -> u64 {
        self.samples_of(operation).map(|sample| sample.writes).sum()
    }

    fn samples_of(&self, operation: Operation) -> impl Iterator<Item = &Sample> {
        self.samples.iter().filter(move |sample| sample.operation == operation)
    }
}
