//! HTTP: the routes, who may call them, and the one mapping from errors to statuses.

mod admission;
mod apply;
mod call;
mod connection;
mod connection_form;
mod connection_test;
pub mod directory;
mod error;
mod fit;
pub mod front;
mod jobs;
mod logs;
mod message;
#[cfg(test)]
mod openapi;
mod page;
mod router;
mod routes;
mod run_view;
mod runs;
mod setup;
mod tokens;
mod workspaces;

pub use message::{Body, Request, Response};
pub use router::serve;
