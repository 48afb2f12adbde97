//! The real router, SQL and engine on a simulated machine, whose clock moves only when a test lets time pass.

mod cluster;
mod machine;

mod admission;
mod apply;
mod connection;
mod connection_test;
mod connection_test_transport;
mod data;
mod directory;
mod gateway;
mod kubeconfig;
mod large_inputs;
mod manifest;
mod operating;
mod platform;
mod requests;
mod run_queue;
mod simulation;
mod stories;
mod upgrade;
mod workspaces;
