//! edgepool runs jobs on a Kubernetes cluster from a Cloudflare Worker.
//!
//! Only `edge` knows the Workers runtime. Everything else does its I/O through [`host::Host`], so the tests drive the
//! same router, SQL and engine on an ordinary machine.

// A panic hangs every other request in flight in the isolate.
#![deny(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::unreachable,
    clippy::indexing_slicing,
    clippy::string_slice,
    clippy::await_holding_refcell_ref
)]

pub mod admission;
pub mod api;
pub mod apply;
pub mod backend;
pub mod config;
#[cfg(target_arch = "wasm32")]
mod edge;
pub mod host;
pub mod ids;
pub mod input;
pub mod kube;
pub mod outbound;
pub mod run;
pub mod secret;
pub mod settings;
pub mod store;
pub mod time;
pub mod workspace;
pub mod yaml;
