//! How the pool is doing, and draining it.

use super::call::{Call, Reply};
use super::{Body, Response};
use crate::service::drains::Drains;
use crate::service::metrics::Metrics;
use crate::service::stats::Stats;

pub fn stats(stats: &Stats, call: &Call) -> Reply {
    Ok(Response::json(200, &stats.read(&call.caller)?))
}

pub fn metrics(metrics: &Metrics, call: &Call) -> Reply {
    let response = Response { body: Body::Text(metrics.read(&call.caller)?), ..Response::empty(200) };
    Ok(response.header("content-type", "text/plain; version=0.0.4; charset=utf-8"))
}

pub fn read_drain(drains: &Drains, call: &Call) -> Reply {
    Ok(Response::json(200, &drains.status(&call.caller)?))
}

pub fn start_drain(drains: &Drains, call: &Call) -> Reply {
    Ok(Response::json(200, &drains.set(&call.caller, true)?))
}

pub fn end_drain(drains: &Drains, call: &Call) -> Reply {
    Ok(Response::json(200, &drains.set(&call.caller, false)?))
}
