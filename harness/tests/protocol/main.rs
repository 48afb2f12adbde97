//! The harness as a local process, driven over HTTP. Tests that need a container are in `tests/e2e`.

mod archives;
mod channel;
mod client;
mod connections;
mod e2b;
mod files;
mod harness;
mod input;
mod jobs;
mod output;
mod output_limit;
mod ports;
mod probe;
mod processes;
mod repos;
mod terminals;
