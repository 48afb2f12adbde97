//! Any HTTP scheduler as a pool.

mod auth;
mod client;
mod connection_test;
mod effects;
mod error;
mod http;
mod mapping;
mod shapes;
mod template;

pub use client::PoolClient;
pub use error::PoolError;
pub use mapping::{Reading, lookup, read};
pub use template::{Variables, render};
