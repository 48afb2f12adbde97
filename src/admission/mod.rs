//! The scheduler, pure: time is an argument and nothing here does I/O.

mod priority;
mod queue;

pub use priority::{Dependency, Priority, Ticket};
pub use queue::Queue;
