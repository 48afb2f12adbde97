//! The scheduler. It does no I/O, and takes the time as an argument.
//!
//! [`Queue`] orders waiters by priority: runs that wait for a pod, and requests that wait for a shared resource such as
//! a model server. [`Ledger`] grants a shared resource's slots, and [`protocol`] has the messages for that.

mod ledger;
mod priority;
pub mod protocol;
mod queue;
mod request;
mod resource;
mod statistics;

pub use ledger::{Change, Ledger, Moment, Refusal};
pub use priority::{Dependency, MAX_BASE, Priority, Ticket};
pub use queue::Queue;
pub use request::{EndReason, EndState, Ended, Grant, Key, Label, Request};
pub use resource::{Counters, Resource, ResourceConfig, ResourceState};
pub use statistics::{LiveRequest, ResourceView};
