//! HTTP: the routes, who may call them, and the one mapping from errors to statuses.

pub mod admission;
mod apply;
mod call;
mod connection;
mod connection_form;
mod connection_test;
pub mod data;
pub mod directory;
pub mod documents;
pub mod e2b;
mod error;
mod events;
mod filter;
mod fit;
mod harness_error;
mod jobs;
mod logs;
mod message;
#[cfg(test)]
mod openapi;
mod output;
mod page;
mod pool;
mod router;
mod routes;
mod run_view;
mod runs;
mod setup;
mod sign_in;
mod tickets;
mod tokens;
mod trusts;
mod views;
mod webhooks;
mod workspaces;

pub use call::Query;
pub use error::ApiError;
pub use harness_error::HarnessError;
pub use message::{Body, Envelope, ROUTE_HEADERS, Request, Response};
pub use router::{serve, split_workspace_path};
